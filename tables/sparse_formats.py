"""Telling a sparse format by a file's name, or by its first lines."""

import os
import re
from contextlib import suppress

from tildefit.runtime.errors import FileError
from tildefit.tables.files import PathLike

# Both `re` and Arrow read these patterns.
NUMBER = r"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?|(?i:nan|inf|infinity))"
PAIR = rf"\d+:{NUMBER}"
_COMMA = r"\s*,\s*"
DENSE = rf"\[\s*{NUMBER}(?:{_COMMA}{NUMBER})*\s*\]"
_ENTRIES = rf"\[\s*\d+(?:{_COMMA}\d+)*\s*\]{_COMMA}{DENSE}|\[\s*\]{_COMMA}\[\s*\]"
SPARSE = rf"\(\s*\d+{_COMMA}(?:{_ENTRIES})\s*\)"
OLD_POINT = rf"{NUMBER}{_COMMA}{NUMBER}(?:\s+{NUMBER})*"

EXTENSIONS = {
    **dict.fromkeys([".svm", ".libsvm", ".svmlight"], "libsvm"),
    **{f".{name}": name for name in ("mllib", "mtx", "npz", "besr")},
}
_STARTS = {
    "libsvm": rf"(?:{NUMBER}\s+)+(?:qid:|{PAIR}\s)",  # rows that are only a label may come first
    "mllib": rf"\(\s*{NUMBER}{_COMMA}[(\[]|{DENSE}[ \t]*\n",
    "mtx": r"(?i:%%MatrixMarket)",
}
_BESR_NAME = re.compile(r"_?sparse_row_(\d+)_?", re.IGNORECASE)


def point(vector: str) -> str:
    """The pattern of a labelled point."""
    return rf"\(\s*{NUMBER}{_COMMA}{vector}\s*\)"


def extension_of(path: PathLike) -> str:
    """In lower case, and before any that stands for compression."""
    name = re.sub(r"\.(gz|bz2|xz|zst)$", "", os.fspath(path).lower())
    return os.path.splitext(name)[1]


def format_named(path: PathLike) -> str | None:
    return EXTENSIONS.get(extension_of(path))


def format_of(path: str) -> str | None:
    """LIBSVM's own data sets and Spark's parts have no extension to go by."""
    if (named := format_named(path)) or extension_of(path) in (".csv", ".tsv", ".parquet"):
        return named
    from tildefit.tables.sparse_source import opened

    head = ""
    with suppress(FileError), opened(path) as stream:  # the reader of tables will say what is wrong
        head = re.sub("#.*", "", stream.read(2**16).decode("utf-8-sig", "replace")).strip() + "\n"
    return next((name for name, start in _STARTS.items() if re.match(start, head)), None)


def besr_names(names: list[str]) -> list[str]:
    """The columns that hold encoded rows, in their order. A database may change their case."""
    found = {name: int(match[1]) for name in names if (match := _BESR_NAME.fullmatch(name))}
    return sorted(found, key=found.__getitem__)
