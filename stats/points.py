"""Rows as points for k-means: shifted, scaled, and laid out a row at a time.

Dense columns are subtracted from a center directly, so nothing cancels. For the rest,
|x - c|² = |x|² - 2 x·c + |c|², which takes time in proportion to the non-zeros.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tildefit.matrix import kernels
from tildefit.matrix.batch import Batch, Encoded
from tildefit.matrix.block import csr_parts
from tildefit.matrix.column_map import ColumnMap
from tildefit.runtime.arrays import Codes, Floats, Ints

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_LANES = 8  # the kernel reads centers this many at a time


@dataclass(frozen=True, eq=False)
class Points:
    dense: Floats
    rest: "csr_array"
    """The other columns of Z."""
    norms: Floats
    """The squared length of what `rest` adds to each point."""
    weights: Floats
    positions: Ints

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def parts(self) -> tuple[Ints, Codes, Floats]:
        return csr_parts(self.rest)

    def take(self, rows: Ints) -> "Points":
        dense, rest = self.dense[rows], self.rest[rows]
        return Points(dense, rest, self.norms[rows], self.weights[rows], self.positions[rows])

    def followed_by(self, other: "Points") -> "Points":
        from scipy.sparse import csr_array, vstack

        return Points(
            np.concatenate([self.dense, other.dense]),
            csr_array(vstack([self.rest, other.rest], "csr")),
            np.append(self.norms, other.norms),
            np.append(self.weights, other.weights),
            np.append(self.positions, other.positions),
        )


class Tables(NamedTuple):
    """Centers as the kernel reads them."""

    means: Floats
    table: Floats
    base: Floats


class Assignment(NamedTuple):
    labels: Ints
    gaps: Floats
    nearest: Floats
    """Squared distances, for the rows that were not skipped."""
    sums: Floats
    """For each cluster, the change in its weighted sums of Z, its weight and its count."""


@dataclass(frozen=True, eq=False)
class Space:
    """A point is (x - shifts) / divisors."""

    dense: Ints
    """The columns of X that are dense in Z."""
    rest: ColumnMap
    """From the other columns of Z, with the divisors applied."""
    shifts: Floats
    divisors: Floats

    @staticmethod
    def of(encoded: Encoded, shifts: Floats, divisors: Floats) -> "Space":
        columns, dense = encoded.columns, encoded.dense_columns()
        others = columns.sources >= len(dense)
        targets, shape = columns.targets[others], (columns.shape[0] - len(dense), encoded.width)
        values = columns.values[others] / divisors[targets]
        return Space(
            dense,
            ColumnMap(columns.sources[others] - len(dense), targets, values, shape),
            shifts,
            divisors,
        )

    @cached_property
    def _lengths(self) -> Floats:
        return self.rest.squared().times(np.ones(self.rest.shape[1]))

    @cached_property
    def _is_rest(self) -> Floats:
        result = np.ones(len(self.shifts))
        result[self.dense] = 0
        return result

    def points(self, batch: Batch) -> Points:
        dense = np.empty(batch.z.dense.shape[::-1])
        if len(self.dense):
            shifts, divisors = self.shifts[self.dense], self.divisors[self.dense]
            kernels.transpose_scaled(batch.z.dense, shifts, divisors, dense)
        rest = batch.z.beyond_dense()
        norms, weights = np.empty(len(dense)), batch.weighted(np.ones(len(dense)))
        kernels.row_squares(*csr_parts(rest), self._lengths, norms)
        return Points(dense, rest, norms, weights, batch.all_positions())

    def from_z(self, sums: Floats) -> Floats:
        """Rows over the columns of Z, as rows over those of X."""
        count = len(self.dense)
        result = np.zeros((len(sums), len(self.shifts)))
        if self.rest.values.size:
            result[:] = [self.rest.transposed_times(row[count:]) for row in sums]
        result[:, self.dense] = sums[:, :count]
        return result

    def written_out(self, points: Points, rows: Sequence[int]) -> Floats:
        starts, columns, values = points.parts
        z = np.zeros((len(rows), len(self.dense) + self.rest.shape[0]))
        z[:, : len(self.dense)] = points.dense[rows]
        for own, row in zip(z[:, len(self.dense) :], rows if values.size else (), strict=False):
            own[columns[starts[row] : starts[row + 1]]] = values[starts[row] : starts[row + 1]]
        return self.from_z(z)

    def tables(self, centers: Floats) -> Tables:
        k, padded = len(centers), -(-len(centers) // _LANES) * _LANES
        means, table = np.zeros((len(self.dense), padded)), np.zeros((self.rest.shape[0], padded))
        base = np.zeros((1, padded))
        means[:, :k] = centers[:, self.dense].T
        if table.size:
            table.T[:k], base[0, :k] = (
                [self.rest.times(-2 * x) for x in centers],
                centers**2 @ self._is_rest,
            )
        return Tables(means, table, base)

    def distances(self, centers: Floats, batch: Batch) -> Floats:
        """Squared, centers by rows. For scoring, which does without the kernels."""
        tables, k = self.tables(centers), len(centers)
        dense = (batch.z.dense - self.shifts[self.dense, None]) / self.divisors[self.dense, None]
        middle = np.median(centers[:, self.dense], axis=0)
        dense, means = dense - middle[:, None], centers[:, self.dense] - middle
        own = np.einsum("ji,ji->i", dense, dense)
        result: Floats = (-2 * means) @ dense + own + (means**2).sum(axis=1)[:, None]
        close, rows = np.nonzero(result < 1e-3 * own)  # where that expansion has cancelled
        gaps = (batch.z.dense[:, rows].T - self.shifts[self.dense]) / self.divisors[self.dense]
        result[close, rows] = ((gaps - centers[:, self.dense][close]) ** 2).sum(axis=1)
        if tables.table.size:
            rest = batch.z.beyond_dense()
            result += (
                (rest @ tables.table[:, :k]).T + rest.power(2) @ self._lengths + tables.base.T[:k]
            )
        return np.maximum(result, 0, out=result)


def assign(
    points: Points,
    tables: Tables,
    k: int,
    before: Assignment | None = None,
    drifts: Floats | None = None,
    every: Floats | None = None,
) -> Assignment:
    """Without an earlier assignment and the drifts since, every row is measured afresh."""
    from tildefit.matrix.nearest import assign_nearest

    rows, width = len(points), points.dense.shape[1] + points.rest.shape[1]
    labels = np.full(rows, -1, np.int32) if before is None else before.labels.copy()
    gaps = np.zeros(rows) if before is None or drifts is None else before.gaps.copy()
    result = Assignment(labels, gaps, np.zeros(rows), np.zeros((k, width + 2)))
    assign_nearest(
        points.dense,
        points.parts,
        points.norms,
        points.weights,
        (tables.means, tables.table, tables.base),
        np.zeros(k) if drifts is None else drifts,
        *result,
        np.empty((0, 0)) if every is None else every,
    )
    return result


def all_distances(space: Space, points: Points, centers: Floats) -> Floats:
    """Squared, centers by points."""
    every = np.empty((len(centers), len(points)))
    assign(points, space.tables(centers), len(centers), every=every)
    return every


@dataclass(frozen=True)
class Top:
    """The points of highest priority, which merge across blocks."""

    size: int
    points: Points
    priorities: Floats
    scores: Floats

    @staticmethod
    def of(size: int, points: Points, priorities: Floats, scores: Floats) -> "Top":
        if len(points) <= size:
            return Top(size, points, priorities, scores)
        kept = np.sort(np.argpartition(priorities, -size)[-size:])
        return Top(size, points.take(kept), priorities[kept], scores[kept])

    def merge(self, other: "Top") -> "Top":
        priorities, scores = (
            np.append(self.priorities, other.priorities),
            np.append(self.scores, other.scores),
        )
        return Top.of(self.size, self.points.followed_by(other.points), priorities, scores)

    def as_sample(self) -> Points:
        """Priority sampling: weights that make every weighted sum right on average."""
        if len(self.points) < self.size:
            return self.points
        kept = np.flatnonzero(self.priorities > (threshold := self.priorities.min()))
        points = self.points.take(kept)
        return replace(
            points, weights=points.weights * np.maximum(threshold / self.scores[kept], 1)
        )
