"""Zᵀ W Z, as the tiles that can differ from zero. It merges across blocks."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from tildefit.matrix import kernels
from tildefit.runtime.arrays import Codes, Floats

_LARGEST_TABLE = 2**19  # cells; past this, most of a block's table would be empty


class Tile(NamedTuple):
    """A piece on or below the diagonal. A vector lies along the diagonal."""

    row: int
    column: int
    values: Floats


class Scattered(NamedTuple):
    """A tile below the diagonal, as entries that are yet to be summed."""

    row: int
    column: int
    rows: list[Codes]
    columns: list[Codes]
    values: list[Floats]


@dataclass(frozen=True)
class Gram:
    tiles: list[Tile]
    scattered: list[Scattered]

    def add_cross(
        self,
        at: tuple[int, int],
        shape: tuple[int, int],
        rows: Codes,
        columns: Codes,
        values: Floats,
    ) -> None:
        if shape[0] * shape[1] > _LARGEST_TABLE:
            self.scattered.append(Scattered(*at, [rows], [columns], [values]))
        else:
            self.tiles.append(Tile(*at, np.zeros(shape)))
            kernels.add_cross_table(rows, columns, values, self.tiles[-1].values)

    def merge(self, other: Self) -> Self:
        for ours, theirs in zip(self.tiles, other.tiles, strict=True):
            np.add(ours.values, theirs.values, out=ours.values)
        for first, second in zip(self.scattered, other.scattered, strict=True):
            first.rows.extend(second.rows)
            first.columns.extend(second.columns)
            first.values.extend(second.values)
        return self

    def diagonal(self, size: int) -> Floats:
        result = np.zeros(size)
        for row, column, values in self.tiles:
            if row == column:
                result[row : row + len(values)] = values if values.ndim == 1 else values.diagonal()
        return result

    def half(self, size: int) -> Floats:
        """A matrix which, added to its transpose, gives Zᵀ W Z."""
        result = np.zeros((size, size))
        for row, column, values in self.tiles:
            if values.ndim == 1:
                np.fill_diagonal(result[row : row + len(values), column:], values / 2)
            else:
                place = result[row : row + values.shape[0], column : column + values.shape[1]]
                np.multiply(values, 0.5 if row == column else 1.0, out=place)
        for row, column, *chunks in self.scattered:
            for rows, columns, values in zip(*chunks, strict=True):
                kernels.add_cross_table(rows, columns + np.uint32(column), values, result[row:])
        return result

    def without(self, gone: range) -> "Gram":
        """For Z with the columns of one part taken out."""

        def moved(place: int) -> int:
            return place - len(gone) * (place >= gone.stop)

        tiles, scattered = (
            [
                x._replace(row=moved(x.row), column=moved(x.column))
                for x in pieces
                if gone.start not in x[:2]
            ]
            for pieces in (self.tiles, self.scattered)
        )
        return Gram(tiles, scattered)  # type: ignore[arg-type]
