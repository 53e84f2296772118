"""What a fitter is given: blocks of a design matrix, each with what goes beside its rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from tildefit.matrix.block import Block
from tildefit.matrix.column_map import ColumnMap
from tildefit.runtime.arrays import Floats, Ints, Mask
from tildefit.tables.blocks import Blocks


@dataclass(frozen=True, eq=False)
class Batch:
    z: Block
    positions: Ints | range
    """Where its rows stand in the user's table."""
    y: Floats | None = None
    weights: Floats | None = None
    offset: Floats | None = None
    log_y: Floats | None = None
    """Kept, with 0 for 0, where it spares every pass a logarithm."""

    @property
    def response(self) -> Floats:
        assert self.y is not None
        return self.y

    def take(self, rows: Ints) -> "Batch":
        beside = (
            x if x is None else x[rows] for x in (self.y, self.weights, self.offset, self.log_y)
        )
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

    @cached_property
    def empty(self) -> Block:
        """A block with no rows, which shows the parts that every block has."""
        return self.batches.first(_no_rows)

    def level_columns(self) -> Mask:
        """Which columns stand for levels of factors alone."""
        of_z = np.zeros(self.empty.width)
        for part, offset in zip(self.empty.coded, self.empty.offsets, strict=False):
            of_z[offset : offset + part.size] = part.values is None
        result = self.columns.squared().transposed_times(of_z) > 0
        result[: self.intercept] = False
        return result

    def dense_columns(self) -> Ints:
        """The column of X that each dense column of Z is."""
        own = self.columns.sources < len(self.empty.dense)
        return self.columns.targets[own][np.argsort(self.columns.sources[own])]

    def with_dense(self, columns: Ints) -> "Encoded":
        """The same matrix, with these columns of X made dense columns of Z."""
        if not len(columns):
            return self
        old, count = self.columns, len(columns)
        kept = ~np.isin(old.targets, columns)
        sources, targets = (
            np.append(np.arange(count), old.sources[kept] + count),
            np.append(columns, old.targets[kept]),
        )
        new = ColumnMap(
            sources,
            targets,
            np.append(np.ones(count), old.values[kept]),
            (old.shape[0] + count, self.width),
        )
        combinations = list(old.restricted(columns).toarray().T)
        return replace(self, batches=self.batches.map(partial(extended, combinations)), columns=new)

    def is_small(self) -> bool:
        """Whether it is quicker to multiply it out than to load the kernels."""
        cells = self.rows * self.columns.shape[0]
        return cells <= 300_000 and cells * self.width <= 20_000_000

    def written_out(self) -> "Encoded":
        batches = self.batches.map(partial(_written_out, self.columns.toarray()))
        return replace(self, batches=batches, columns=ColumnMap.identity(self.width))


def extended(combinations: Sequence[Floats], batch: Batch) -> Batch:
    """With these combinations of its columns as more columns, in front."""
    if not len(combinations):
        return batch
    return replace(batch, z=batch.z.preceded_by(np.array([batch.z.times(x) for x in combinations])))


def _no_rows(batch: Batch) -> Block:
    return batch.z.take(slice(0, 0))


def _written_out(columns: Floats, batch: Batch) -> Batch:
    return replace(batch, z=Block(columns.T @ batch.z.transposed()))
