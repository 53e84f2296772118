"""Writing a file so that nobody ever sees half of it."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tildefit.runtime.errors import FileError


@contextmanager
def atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path to write to, which takes the place of `path` if all goes well."""
    final = Path(os.path.realpath(path))
    if final.exists() and not final.is_file():
        raise FileError(f"cannot write {os.fspath(path)}: it is not an ordinary file")
    temporary = final.with_name(f".{secrets.token_hex(6)}.{final.name[-100:]}")
    try:
        try:
            temporary.touch(exist_ok=False)
            if final.exists():
                shutil.copymode(final, temporary)
            yield temporary
            with temporary.open("r+b") as written:
                os.fsync(written.fileno())
            temporary.replace(final)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise FileError(f"cannot write {os.fspath(path)}: {error.strerror or error}") from error
