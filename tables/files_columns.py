"""The columns of files, read when they are first asked for and then kept."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from tildefit.runtime.errors import FileError, OptionError
from tildefit.runtime.libraries import pa
from tildefit.tables.decoding import is_vectors
from tildefit.tables.files import File, Kinds, Source, matrix_kind, reading
from tildefit.tables.sparse_formats import besr_names, format_of


def open_source(data: Any) -> Source:
    """Open a `File`, a path, a glob or a list of paths."""
    file = data if isinstance(data, File) else File(data)
    paths = file.paths()
    # Spark leaves an empty part for an empty partition, and it shows no format.
    format = file.format or format_of(next(filter(os.path.getsize, paths), paths[0]))
    if format not in (None, "besr"):
        return _open_sparse(file, paths, format)
    plain = replace(file, format=None, width=None, first_index=None)
    table = _open_table(plain, paths)
    if besr_names(table.names):
        from tildefit.tables.sparse_besr import BesrSource

        return BesrSource(file, table)
    if format or file != plain:
        raise FileError(
            f"{paths[0]} is not in a sparse format that shows, and has no column such as"
            " SPARSE_ROW_1; format, width and first_index are for sparse matrices"
        )
    return table


def _open_sparse(file: File, paths: list[str], format: str) -> Source:
    from tildefit.tables.sparse_lines import LibsvmSource, MllibSource
    from tildefit.tables.sparse_whole import MarketSource, NpzSource

    taken = ["path", "format", "width", "encoding"] + ["first_index"] * (format == "libsvm")
    blank = vars(File(file.path))
    if name := next((x for x in blank if x not in taken and vars(file)[x] != blank[x]), None):
        raise OptionError(f"{paths[0]} is {format}, which takes no option {name}")
    sources: dict[str, Callable[[File, list[str]], Source]] = {
        "libsvm": LibsvmSource,
        "mllib": MllibSource,
        "mtx": MarketSource,
        "npz": NpzSource,
    }
    return sources[format](file, paths)


def _open_table(file: File, paths: list[str]) -> Source:
    # Imported here, so that those who read no file do not wait for the readers.
    from tildefit.tables.files_parquet import ParquetSource
    from tildefit.tables.files_text import TextSource

    formats = {_is_parquet(path): path for path in paths}
    if len(formats) > 1:
        raise FileError(f"{formats[True]} is Parquet and {formats[False]} is not; give one kind")
    return ParquetSource(file, paths) if True in formats else TextSource(file, paths)


def _is_parquet(path: str) -> bool:
    with reading(path), open(path, "rb") as stream:
        start = stream.read(5)
    if start.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise FileError(f"cannot read {path}: it is a workbook or an archive; save it as CSV")
    # A header may begin with PAR1, too.
    return path.lower().endswith(".parquet") or (start[:4] == b"PAR1" and start[4:] < b" ")


class FileColumns:
    """Several tables, and several threads, may share one of these."""

    def __init__(self, data: Any) -> None:
        self.source = open_source(data)
        self._arrays: dict[tuple[str, str | None], Any] = {}
        self._rows: int | None = None
        self._lock = threading.Lock()

    def __len__(self) -> int:
        if self._rows is None:
            self._rows = self.source.count()
        return self._rows

    def __getitem__(self, name: str) -> Any:
        return self.load([name])[name]

    def load(self, names: Iterable[str], kinds: Kinds | None = None) -> dict[str, Any]:
        """These columns, of which those that are lacking are read in one go."""
        with self._lock:
            keys = {name: self._key(name, (kinds or {}).get(name)) for name in names}
            if lacking := [name for name, key in keys.items() if key not in self._arrays]:
                table = self.source.read(lacking, kinds)
                self._arrays |= {keys[name]: table[name] for name in lacking}
                self._rows = len(table)
            return {name: self._arrays[key] for name, key in keys.items()}

    def _key(self, name: str, kind: str | None) -> tuple[str, str | None]:
        """A column that was read with no kind in mind serves for the kind that it proved to be."""
        if self.source.is_typed or name in self.source.file.types:
            return name, None
        known = self._arrays.get((name, None))
        return name, None if known is not None and _kind_of(known.type) == kind else kind

    def to_copy(self, names: Iterable[str]) -> dict[str, Any]:
        """Columns that are only to be passed along."""
        arrays = {name: self._arrays.get((name, None)) for name in names}
        if lacking := [name for name, array in arrays.items() if array is None]:
            arrays |= zip(lacking, self.source.read_to_copy(lacking).columns, strict=True)
        return arrays


def _kind_of(kind: pa.DataType) -> str:
    if is_vectors(kind):
        from tildefit.tables.sparse_arrow import noted_width

        return matrix_kind(noted_width(kind) or 0)
    return "text" if kind == pa.string() else "date" if pa.types.is_timestamp(kind) else "number"
