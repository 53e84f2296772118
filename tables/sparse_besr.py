"""BESR, the Base64-encoded sparse row, in text columns beside a table's others.

Row 5 with 2.5 in column 3 is the doubles [5, 1, 3, 2.5]: its number, its number of pairs, and the
pairs. SAS's description gives no byte order, so each row's count of pairs has to show it.
"""

import base64
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from tildefit.runtime.errors import DataError
from tildefit.tables.files import FEATURES, File, Kinds, Source
from tildefit.tables.sparse_formats import besr_names
from tildefit.tables.sparse_lines import runs
from tildefit.tables.sparse_source import Indexing, Piece, SparseSource

# Under SAS's 32,767, and a whole number of pairs. So no cell starts with "+", which would have to
# be kept from a spreadsheet, and none is short enough to spell NULL.
CELL = 511 * 64


def encoded(matrix: Any, first_index: int) -> dict[str, list[str | None]]:
    rows, counts = matrix.shape[0], np.diff(matrix.indptr)
    starts = 2 * (matrix.indptr.astype(np.int64) + np.arange(rows + 1))
    doubles = np.empty(starts[-1], "<f8")
    doubles[starts[:-1]], doubles[starts[:-1] + 1] = np.arange(rows) + first_index, counts
    at = runs(starts[:-1] + 2, counts, 2)
    doubles[at], doubles[at + 1] = matrix.indices + first_index, matrix.data
    texts = [base64.b64encode(doubles[a:b].data).decode() for a, b in pairwise(starts.tolist())]
    cuts = enumerate(range(0, max(map(len, texts), default=1), CELL), 1)
    return {f"SPARSE_ROW_{n}": [text[at : at + CELL] or None for text in texts] for n, at in cuts}


def decoded(cells: Sequence[Sequence[Any]], indexing: Indexing, place: Callable[[int], str]) -> Any:
    """From the cells of each encoded column. A row with none is missing, and so holds a NaN."""
    missing = np.array([indexing.first, np.nan], "<f8").tobytes()
    rows = []
    for row, own in enumerate(zip(*cells, strict=True)):
        text = "".join(cell.strip() for cell in own if isinstance(cell, str))
        try:
            rows.append(_pairs(text) if text else missing)
        except ValueError as error:
            raise DataError(f"{place(row)}: it is not a BESR row: {error}") from None
    pairs = np.frombuffer(b"".join(rows), "<f8")
    counts = np.fromiter(map(len, rows), np.int64, len(rows)) // 16
    return indexing.matrix(pairs[::2], pairs[1::2].astype(np.float64), counts, place)


def _pairs(text: str) -> bytes:
    # Cells that were encoded one by one may each end in padding.
    parts = re.findall("[^=]+=*", text) if "=" in text[:-2] else [text]
    content = b"".join([base64.b64decode(part, validate=True) for part in parts])
    if content and not len(content) % 16:
        for order in "<f8", ">f8":
            doubles = np.frombuffer(content, order)
            if doubles[1] == len(doubles) // 2 - 1:
                return doubles[2:].astype("<f8", copy=False).tobytes()
    raise ValueError("its length does not agree with its count of pairs; was it cut short?")


def names_with_matrix(names: list[str]) -> list[str]:
    """The matrix takes the place of the encoded columns."""
    if FEATURES in names:
        raise DataError(f"the encoded rows become {FEATURES!r}, but a column has that name already")
    first, *rest = besr_names(names)
    return [FEATURES if name == first else name for name in names if name not in rest]


class BesrSource(SparseSource):
    stores_width = False

    def __init__(self, file: File, table: Source) -> None:
        self._table, self._encoded = table, besr_names(table.names)
        super().__init__(file, table.paths, [names_with_matrix(table.names)] * len(table.paths))

    def count(self) -> int:
        return self._table.count()

    def read(self, columns: Sequence[str], kinds: Kinds | None = None) -> pa.Table:
        read = super().read if FEATURES in columns else self._table.read
        return read(columns, kinds)

    def read_to_copy(self, columns: Sequence[str]) -> pa.Table:
        table = self._table.read_to_copy([name for name in columns if name != FEATURES])
        found = {x: self.read([x])[x] if x == FEATURES else table[x] for x in columns}
        return pa.table(found)

    def _types(self, others: Sequence[str], kinds: Kinds | None) -> dict[str, pa.DataType]:
        return {field.name: field.type for field in self._table.schema(others, kinds)}

    def _pieces(self, others: Sequence[str], kinds: Kinds | None) -> Iterator[Piece]:
        kinds, start = {**(kinds or {}), **dict.fromkeys(self._encoded, "text")}, 0
        for batch in self._table.batches([*others, *self._encoded], kinds):
            cells = [batch[name].to_pylist() for name in self._encoded]
            matrix = decoded(cells, self.indexing, partial(self._place, start))
            yield Piece(matrix, {name: batch[name] for name in others})
            start += len(batch)

    def _place(self, start: int, row: int) -> str:
        more = " and the files after it" if len(self.paths) > 1 else ""
        return f"{self.paths[0]}{more}, row {start + row}"
