"""What the sparse formats share: a table in which one column, `features`, is a matrix."""

import io
import lzma
import os
import zlib
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from tildefit.runtime.arrays import Floats, Ints
from tildefit.runtime.errors import DataError, FileError, LimitError, counted, warn
from tildefit.runtime.limits import DEFAULT_LIMITS
from tildefit.tables.files import FEATURES, File, Kinds, Source, reading, width_in
from tildefit.tables.files_layout import _OPENERS
from tildefit.tables.sparse_arrow import packed


class Piece(NamedTuple):
    """Some rows. Where a format stores no width, the matrix is as wide as these rows need."""

    matrix: Any
    others: Mapping[str, Any]


@dataclass(frozen=True)
class Indexing:
    """How a file numbers its columns, and how many it may have."""

    first: int = 1
    width: int | None = None

    @staticmethod
    def of(file: File) -> "Indexing":
        return Indexing(1 if file.first_index is None else file.first_index, file.width)

    def check_width(self, width: float, place: str) -> None:
        if self.width is not None and width > self.width:
            raise DataError(f"{place}: it needs {width:,.0f} columns, but width is {self.width:,}")
        if self.width is None and width > DEFAULT_LIMITS.columns:
            raise LimitError(
                f"{place}: it needs {width:,.20g} columns, and the limit is"
                f" {DEFAULT_LIMITS.columns:,}; give width= to read a wider matrix"
            )

    def matrix(
        self, indices: Floats, values: Floats, counts: Ints, place: Callable[[int], str]
    ) -> Any:
        """From each row's number of entries. `place` says where in the file a row is."""
        starts = np.append(0, np.cumsum(counts))

        def place_of(entry: Any) -> str:
            return place(int(np.searchsorted(starts, entry, "right")) - 1)

        if (odd := np.flatnonzero((indices < self.first) | (indices != np.floor(indices)))).size:
            index = indices[odd[0]]
            hint = "; give first_index=0 if they start from 0" if index == 0 else ""
            raise DataError(
                f"{place_of(odd[0])}: indices are whole numbers from {self.first},"
                f" not {index:g}{hint}"
            )
        width = 0
        if indices.size:
            last = indices.argmax()
            self.check_width(indices[last] - self.first + 1, place_of(last))
            width = int(indices[last]) - self.first + 1
        columns = (indices - self.first).astype(np.int32)
        matrix = csr_array((values, columns, starts.astype(np.int32)), (len(counts), width))
        if not matrix.has_canonical_format:
            matrix.sort_indices()
            repeats = np.flatnonzero(np.diff(matrix.indices) == 0) + 1
            if (repeats := repeats[~np.isin(repeats, starts)]).size:
                index = matrix.indices[repeats[0]] + self.first
                raise DataError(f"{place_of(repeats[0])}: index {index} is there twice")
        matrix.eliminate_zeros()
        return matrix


def widened(matrix: Any, width: int) -> Any:
    """The same rows with columns added or cut off."""
    if matrix.shape[1] > width:
        return matrix[:, :width]
    return csr_array((matrix.data, matrix.indices, matrix.indptr), (matrix.shape[0], width))


class SparseSource(Source):
    stores_width = True
    """If not, a model's matrix is as wide as it was in training."""

    def __init__(self, file: File, paths: Sequence[str], names: Sequence[Sequence[str]]) -> None:
        super().__init__(file, paths, names)
        self.indexing = Indexing.of(file)
        self._own_width = file.width

    @abstractmethod
    def _pieces(self, others: Sequence[str], kinds: Kinds | None) -> Iterator[Piece]:
        """All the rows, with at least these columns beside the matrix."""

    def _types(self, others: Sequence[str], kinds: Kinds | None) -> dict[str, pa.DataType]:
        return dict.fromkeys(others, pa.float64())

    def count(self) -> int:
        self._check()
        return sum(piece.matrix.shape[0] for piece in self._pieces([], None))

    def schema(self, columns: Sequence[str], kinds: Kinds | None = None) -> pa.Schema:
        self._check(columns)
        return self._schema(columns, kinds, self._pieces([], None))[0]

    def read(self, columns: Sequence[str], kinds: Kinds | None = None) -> pa.Table:
        self._check(columns)
        pieces = list(self._pieces(_others(columns), kinds))
        schema, width = self._schema(columns, kinds, pieces)
        return pa.Table.from_batches(list(self._batches(pieces, schema, width)), schema)

    def batches(
        self, columns: Sequence[str], kinds: Kinds | None = None
    ) -> Iterator[pa.RecordBatch]:
        self._check(columns)
        schema, width = self._schema(columns, kinds, self._pieces([], None))
        return self._batches(self._pieces(_others(columns), kinds), schema, width)

    def _schema(
        self, columns: Sequence[str], kinds: Kinds | None, pieces: Iterable[Piece]
    ) -> tuple[pa.Schema, int]:
        """`pieces` are gone through only if nothing else tells the width."""
        types, width = self._types(_others(columns), kinds), None
        if FEATURES in columns:
            width = None if self.stores_width else width_in((kinds or {}).get(FEATURES))
            if width is None and self._own_width is None:
                self._own_width = max((x.matrix.shape[1] for x in pieces), default=0)
            width = self._own_width if width is None else width
            types[FEATURES] = packed(csr_array((0, width or 0))).type
        return pa.schema({name: types[name] for name in columns}), width or 0

    def _batches(
        self, pieces: Iterable[Piece], schema: pa.Schema, width: int
    ) -> Iterator[pa.RecordBatch]:
        rows_cut = 0
        for matrix, others in pieces:
            arrays = dict(others)
            if FEATURES in schema.names:
                if self.stores_width and self.file.width is None and matrix.shape[1] != width:
                    raise DataError(
                        f"{self.paths[0]} and the files with it hold rows of both"
                        f" {matrix.shape[1]:,} and {width:,} columns; give width= to pad them"
                    )
                kept = widened(matrix, width)
                rows_cut += int((np.diff(kept.indptr) != np.diff(matrix.indptr)).sum())
                arrays[FEATURES] = packed(kept)
            yield pa.record_batch([arrays[name] for name in schema.names], schema=schema)
        if rows_cut:
            warn(
                f"{self.paths[0]}: ignored features beyond the {width:,} that training saw,"
                f" in {counted(rows_cut, 'row')}"
            )


def _others(columns: Sequence[str]) -> list[str]:
    return [name for name in columns if name != FEATURES]


@contextmanager
def opened(path: str) -> Iterator[IO[bytes]]:
    """A file's bytes, unpacked if its name says so."""
    unpack = _OPENERS.get(os.path.splitext(path)[1].lower())
    try:
        with reading(path), unpack(path) if unpack else open(path, "rb") as stream:
            yield stream
    except (lzma.LZMAError, zlib.error) as error:
        raise FileError(f"cannot read {path}: {error}") from error


def stretches(path: str, encoding: str, size: int) -> Iterator[tuple[str, int]]:
    """A file's text, cut after whole lines, with the number of each stretch's first line."""
    line = 1
    # A byte that is not text does no harm in a comment, and elsewhere is refused with its line.
    with opened(path) as stream, io.TextIOWrapper(stream, encoding, "replace") as text:
        try:
            while stretch := text.read(size) + text.readline():
                yield stretch.removeprefix("\ufeff"), line
                line += stretch.count("\n")
        except UnicodeError as error:
            raise FileError(f"cannot read {path}: {error}") from error
