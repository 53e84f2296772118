"""Files that are never seen half written, and the JSON document that holds a saved model."""

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any, TypeAlias

from tildefit.runtime.errors import Error, FileError, OptionError

FORMAT_VERSION = 1

Target: TypeAlias = str | os.PathLike[str] | IO[Any]

_MALFORMED = ValueError, TypeError, LookupError, ArithmeticError, RecursionError


@contextmanager
def atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path to write to, which takes the place of `path` if all goes well."""
    if "\0" in os.fspath(path):
        raise FileError(f"cannot write {os.fspath(path)!r}: no file can have that name")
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


def write_document(target: Target, kind: str, content: Any) -> None:
    """Save plain data as JSON, with its format's version and a checksum."""
    head = {"format": "tildefit", "version": FORMAT_VERSION, "kind": kind}
    document = head | {"sha256": _digest(content), "content": content}
    write_bytes(target, f"{json.dumps(document, allow_nan=False)}\n".encode())


def write_bytes(target: Target, content: bytes) -> None:
    """To a path or an open file. The content is UTF-8, in case the file takes text."""
    if isinstance(target, str | os.PathLike):
        with atomically(target) as temporary:
            temporary.write_bytes(content)
        return
    write = _stream(target, "write")
    try:
        try:
            write(content.decode())
        except TypeError:  # many wrappers of files show in no other way that they take bytes
            write(content)
    except (OSError, ValueError) as error:
        raise FileError(f"cannot write to the stream: {error}") from error


def name_of(source: Target) -> str:
    return str(source) if isinstance(source, str | os.PathLike) else "the stream"


def read_bytes(source: Target, most: int | None = None) -> bytes:
    """From a path or an open file, stopping once there are `most`."""
    is_path, parts, size = isinstance(source, str | os.PathLike), [], 0
    try:
        with open(name_of(source), "rb") if is_path else nullcontext(source) as stream:
            while (most is None or size < most) and (part := _stream(stream, "read")(2**24)):
                parts.append(part.encode() if isinstance(part, str) else part)
                size += len(part)
    except Error:
        raise
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise FileError(f"cannot read {name_of(source)}: {cause}") from error
    return b"".join(parts)


@contextmanager
def read_document(source: Target) -> Iterator[tuple[str, Any]]:
    """The kind and the content. Whatever is found malformed within this is reported as damage."""
    name = name_of(source)
    try:
        document = json.loads(read_bytes(source))
        if not isinstance(document, dict) or document.get("format") != "tildefit":
            raise FileError(f"{name} was not saved by tildefit")
        if document["version"] > FORMAT_VERSION:
            raise FileError(
                f"{name} has format version {document['version']}, and this tildefit reads up to"
                f" {FORMAT_VERSION}; upgrade tildefit"
            )
        if document["version"] < 1:
            raise ValueError("there is no such version")
        if document["sha256"] != _digest(document["content"]):
            raise FileError(f"{name} is damaged: it does not match its checksum")
        yield document["kind"], document["content"]
    except Error:
        raise
    except _MALFORMED as error:
        cause = f"found no {error}" if isinstance(error, KeyError) else str(error)
        raise FileError(f"{name} is damaged, or is not a saved model: {cause:.200}") from error


def _digest(content: Any) -> str:
    """Of the content, not of the text, so that a file may be indented or have its keys sorted."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _stream(stream: object, method: str) -> Any:
    if not hasattr(stream, method):
        raise OptionError(f"give a path or an open file, not a {type(stream).__name__}")
    return getattr(stream, method)
