"""Naming data files, and what every kind of file offers once it is open."""

from __future__ import annotations

import glob
import os
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypeAlias

from tildefit.runtime.errors import DataError, FileError, OptionError, choose, listing, suggestion
from tildefit.runtime.libraries import pa
from tildefit.runtime.options import refuse_unknown, whole_number
from tildefit.runtime.threads import usable_cpus

PathLike: TypeAlias = str | os.PathLike[str]
Kinds: TypeAlias = Mapping[str, str]
"""For some columns, one of `KINDS` or a `matrix_kind`."""

KINDS = ("text", "number", "date")
FORMATS = ("libsvm", "mllib", "mtx", "npz", "besr")
LABEL, FEATURES = "label", "features"
BATCH_ROWS = 2**17


def matrix_kind(width: int) -> str:
    """For `Kinds`, since some formats do not store how wide a matrix is."""
    return f"matrix {width}"


def width_in(kind: str | None) -> int | None:
    return int(kind.split()[1]) if kind and kind.startswith("matrix ") else None


@dataclass(frozen=True)
class File:
    """A data file, a glob or a list of them, with what a file cannot say itself.

    An option left out is worked out from the file, and asked for if the file is ambiguous.
    """

    path: PathLike | Sequence[PathLike]
    _: KW_ONLY
    delimiter: str | None = None
    quote: str = '"'
    decimal: str | None = None
    skip: int | None = None
    """The number of lines above the header."""
    header: bool | None = None
    missing: str | Sequence[str] | None = None
    """The cells that stand for a missing value, besides an empty one."""
    date_format: str | None = None
    encoding: str = "utf-8"
    types: Kinds = field(default_factory=dict, hash=False)
    """For any column, "text", "number" or "date"."""
    format: str | None = None
    """One of the sparse `FORMATS`."""
    width: int | None = None
    """The number of columns of a sparse matrix."""
    first_index: int | None = None
    """Whether LIBSVM or BESR columns count from 1, as they do by default, or from 0."""

    def __post_init__(self) -> None:
        if not is_path(self.path):
            raise OptionError(f"path must be a path, a glob or a list of them, not {self.path!r}")
        if self.delimiter in ("tab", r"\t"):  # a tab is hard to type in a shell
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None:
            self._require("delimiter", r"[^\r\n\0]", "one character")
        self._require("quote", r"[!-~]?", "one character, or empty")
        if self.decimal is not None:
            self._require("decimal", r"[.,]", '"." or ","')
        if self.date_format is not None:
            self._require("date_format", r".*%.+", 'a pattern such as "%d/%m/%Y"')
        if self.skip is not None:
            whole_number("skip", self.skip, 0)
        if self.format is not None:
            choose("sparse format", self.format, dict.fromkeys(FORMATS))
        if self.width is not None and whole_number("width", self.width, 1) >= 2**31:
            raise OptionError(f"width must be below 2^31, not {self.width:,}")
        if self.first_index is not None and whole_number("first_index", self.first_index, 0) > 1:
            raise OptionError(f"first_index must be 0 or 1, not {self.first_index}")
        if not isinstance(self.header, bool | None):
            raise OptionError(f"header must be true or false, not {self.header!r}")
        try:
            "".encode(self.encoding)
        except (LookupError, TypeError, ValueError):
            raise OptionError(f"no encoding {self.encoding!r}") from None
        if not isinstance(self.types, Mapping):
            raise OptionError(f'types must be like {{"zip": "text"}}, not {self.types!r}')
        for kind in self.types.values():
            choose("column type", kind, dict.fromkeys(KINDS))
        object.__setattr__(self, "types", dict(self.types))
        if self.missing is not None:
            cells = self.missing if isinstance(self.missing, list | tuple) else [self.missing]
            if not all(type(cell) in (str, int, float) for cell in cells):
                raise OptionError(f"missing must be text or a list of it, not {self.missing!r}")
            object.__setattr__(self, "missing", tuple(str(cell).strip() for cell in cells))
        if isinstance(self.path, list):
            object.__setattr__(self, "path", tuple(self.path))

    def _require(self, option: str, pattern: str, expected: str) -> None:
        value = getattr(self, option)
        if not isinstance(value, str) or not re.fullmatch(pattern, value):
            raise OptionError(f"{option} must be {expected}, not {value!r}")

    def paths(self) -> list[str]:
        """The files that are meant, in reading order."""
        given = [self.path] if isinstance(self.path, str | os.PathLike) else self.path
        return [path for pattern in given for path in _matches(os.fspath(pattern))]


File.__init__ = refuse_unknown(File.__init__)  # type: ignore[method-assign]


def is_path(data: object) -> bool:
    """Whether this is a path, or a list of them."""
    parts = data if isinstance(data, list | tuple) and data else [data]
    return all(isinstance(part, str | os.PathLike) for part in parts)


def _matches(pattern: str) -> list[str]:
    if re.match(r"[A-Za-z][\w+.-]+://", pattern):
        raise FileError(f"cannot read {pattern}: only local files are read; download it first")
    if "\0" in pattern:
        raise FileError(f"cannot read {pattern!r}: there is no such file")
    path = os.path.expanduser(pattern)
    if os.path.isfile(path):
        return [path]
    if os.path.isdir(path):
        if parts := glob.glob(os.path.join(glob.escape(path), "part-*")):  # as Spark saves
            return sorted(parts)
        example = os.path.join(pattern, "*.csv")
        raise FileError(f"cannot read {pattern}: it is a folder; give a glob such as {example}")
    if os.path.exists(path):
        raise FileError(f"cannot read {pattern}: it is not an ordinary file; save it to one")
    if found := sorted(filter(os.path.isfile, glob.glob(path, recursive=True))):
        return found
    cause = "no file matches" if glob.escape(path) != path else "there is no such file"
    raise FileError(f"cannot read {pattern}: {cause}")


class Source(ABC):
    """Files that are open: their column names are known, and no rows are held.

    `kinds` says what training found a column to be. It guides the reading of text, in which
    `007` could be either a number or a name.
    """

    is_typed = False
    """Whether the files declare their types, so that `kinds` changes nothing."""

    def __init__(self, file: File, paths: Sequence[str], names: Sequence[Sequence[str]]) -> None:
        self.file, self.paths, self.names = file, paths, list(names[0])
        self._stamps = [_stamp(path) for path in paths]
        for path, own in zip(paths, names, strict=True):
            first, this = Counter(self.names), Counter(own)
            differences = {"lacks": first - this, "adds": this - first}
            if found := [f"{how} {listing(map(repr, x))}" for how, x in differences.items() if x]:
                raise DataError(
                    f"{path} has other columns than {paths[0]}: it {' and '.join(found)}"
                )
        if name := next((name for name in file.types if name not in self.names), None):
            raise OptionError(f"types: no column {name!r}{suggestion(str(name), self.names)}")

    @abstractmethod
    def count(self) -> int:
        """The number of rows."""

    @abstractmethod
    def schema(self, columns: Sequence[str], kinds: Kinds | None = None) -> pa.Schema:
        """The types that `batches` gives. For text, the first call is a pass over the files."""

    @abstractmethod
    def read(self, columns: Sequence[str], kinds: Kinds | None = None) -> pa.Table:
        """Some columns, whole."""

    @abstractmethod
    def batches(
        self, columns: Sequence[str], kinds: Kinds | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Some columns, in the files' order. Each call starts from the first row again."""

    def read_to_copy(self, columns: Sequence[str]) -> pa.Table:
        """Columns that are only passed along, so that no doubt about them need be settled."""
        return self.read(columns)

    def _check(self, columns: Sequence[str] = ()) -> None:
        counts = Counter(self.names)
        for name in columns:
            if counts[name] > 1:
                raise DataError(f"more than one column is named {name!r}", column=name)
            if not counts[name]:
                raise DataError(f"no column {name!r}{suggestion(name, self.names)}", column=name)
        # Columns that are read at different times must be of the same rows.
        for path, stamp in zip(self.paths, self._stamps, strict=True):
            if _stamp(path) != stamp:
                raise FileError(f"{path} changed while it was in use")


def _stamp(path: str) -> tuple[int, int]:
    with reading(path):
        status = os.stat(path)
    return status.st_size, status.st_mtime_ns


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Make a library's failure to read a file one of ours."""
    import duckdb

    try:
        yield
    except (OSError, EOFError, duckdb.Error, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise FileError(f"cannot read {path}: {cause}") from error


@contextmanager
def connection() -> Iterator[Any]:
    """A database of our own that fetches nothing, prints nothing and leaves nothing on disk."""
    import duckdb

    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "temp_directory": "",
        "threads": usable_cpus(),
    }
    with duckdb.connect(":memory:", config=settings) as database:
        database.execute("SET enable_progress_bar = false")
        yield database


def literally(path: str) -> str:
    """The path in a form that DuckDB cannot take for a glob or an address."""
    return glob.escape(os.path.abspath(path))
