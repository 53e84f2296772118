"""What a fitter is given: blocks of a design matrix, each with what goes beside its rows."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tildefit.matrix.block import Block
from tildefit.matrix.column_map import ColumnMap
from tildefit.runtime.arrays import Floats, Ints
from tildefit.tables.blocks import Blocks


@dataclass(frozen=True, eq=False)
class Batch:
    z: Block
    positions: Ints | range
    """Where its rows stand in the user's table."""
    y: Floats | None = None
    weights: Floats | None = None
    offset: Floats | None = None

    @property
    def response(self) -> Floats:
        assert self.y is not None
        return self.y

    def take(self, rows: Ints) -> "Batch":
        beside = (x if x is None else x[rows] for x in (self.y, self.weights, self.offset))
        return Batch(self.z.take(rows), self.all_positions()[rows], *beside)

    def all_positions(self) -> Ints:
        positions = self.positions
        return (
            np.arange(positions.start, positions.stop)
            if isinstance(positions, range)
            else positions
        )

    def predictor(self, coefficients: Floats) -> Floats:
        """The linear predictor, given coefficients for the columns of Z."""
        eta = self.z.times(coefficients)
        if self.offset is not None:
            eta += self.offset
        return eta

    def weighted(self, values: Floats) -> Floats:
        return values if self.weights is None else self.weights * values

    def total(self, values: Floats) -> float:
        """The weighted sum."""
        return float(values.sum() if self.weights is None else np.dot(self.weights, values))


@dataclass(frozen=True, eq=False)
class Encoded:
    """A whole design matrix."""

    batches: Blocks[Batch]
    columns: ColumnMap
    rows: int
    intercept: bool
    """Whether the first column is an intercept."""
    weighted: bool = False
    has_offset: bool = False

    @property
    def width(self) -> int:
        return self.columns.shape[1]

    def is_small(self) -> bool:
        """Whether it is quicker to multiply it out than to load the kernels."""
        cells = self.rows * self.columns.shape[0]
        return cells <= 300_000 and cells * self.width <= 20_000_000

    def written_out(self) -> "Encoded":
        batches = self.batches.map(partial(_written_out, self.columns.toarray()))
        return replace(self, batches=batches, columns=ColumnMap.identity(self.width))


def _written_out(columns: Floats, batch: Batch) -> Batch:
    return replace(batch, z=Block(columns.T @ batch.z.transposed()))
