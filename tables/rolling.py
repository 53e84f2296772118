"""From (row, column, value) records, a block at a time, to the cells of one matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csr_array

from tildefit.runtime.arrays import Ints
from tildefit.tables.columns import Column, Integers, is_missing, take
from tildefit.tables.levels import as_factor
from tildefit.tables.table import Rows


class _Tile(NamedTuple):
    """One block's sums, under the ids and keys that occur in it."""

    ids: np.ndarray
    keys: np.ndarray
    cells: Any


@dataclass(frozen=True)
class Cells:
    """Merging only gathers tiles: to renumber at every merge would take quadratic time."""

    tiles: list[_Tile]
    unplaced: int
    """Records that lack an id or a key."""

    @staticmethod
    def of(row: str, column: str, value: str | None, block: Rows) -> "Cells":
        columns: Any = block.columns
        lacks = is_missing(columns[row]) | is_missing(columns[column])
        if lacks.any():
            columns = {name: take(x, np.flatnonzero(~lacks)) for name, x in columns.items()}
        (rows, ids), (places, keys) = _coded(columns[row]), _coded(columns[column])
        values: Any = np.ones(len(rows)) if value is None else columns[value]
        values = values.as_floats() if isinstance(values, Integers) else values
        cells = csr_array((values, (rows, places)), (len(ids), len(keys))).tocoo()
        return Cells([_Tile(ids, keys, cells)], int(lacks.sum()))

    def merge(self, other: Self) -> "Cells":
        self.tiles.extend(other.tiles)
        return Cells(self.tiles, self.unplaced + other.unplaced)

    def assembled(self) -> tuple[Any, pd.Index, pd.Index]:
        """The matrix, its ids and its keys. Both are sorted, so that order cannot matter."""
        tiles = self.tiles
        rows, ids = _renumbered([x.ids for x in tiles], [x.cells.row for x in tiles])
        places, keys = _renumbered([x.keys for x in tiles], [x.cells.col for x in tiles])
        values = np.concatenate([x.cells.data for x in tiles])
        matrix = coo_array((values, (rows, places)), (len(ids), len(keys))).tocsr()
        matrix.eliminate_zeros()
        return matrix, ids, keys


def _coded(column: Column) -> tuple[Ints, np.ndarray]:
    if isinstance(column, Integers):
        codes, distinct = pd.factorize(column.values)
        return codes.astype(np.int32), distinct
    factor = as_factor(column)
    codes, used = pd.factorize(factor.codes)
    return codes.astype(np.int32), np.array(factor.levels, object)[used]


def _renumbered(labels: Sequence[np.ndarray], codes: Sequence[Ints]) -> tuple[Ints, pd.Index]:
    every = np.concatenate([x for x in labels if len(x)] or labels)
    numbers, distinct = pd.factorize(every, sort=True)
    own = np.split(numbers.astype(np.int32), np.cumsum([len(x) for x in labels[:-1]], dtype=int))
    index = pd.Index(distinct).infer_objects()
    # One missing id is enough for pandas to hold them all as floats.
    if index.dtype.kind == "f" and ((index % 1 == 0) & (abs(index) <= 2**53)).all():
        index = index.astype(np.int64)
    return np.concatenate([x[y] for x, y in zip(own, codes, strict=True)]), index
