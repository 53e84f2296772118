"""k-means, from encoded blocks to a bare solution."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from tildefit.matrix import kernels
from tildefit.matrix.batch import Batch, Encoded
from tildefit.matrix.column_moments import column_sizes
from tildefit.runtime.arrays import Floats, Ints
from tildefit.runtime.errors import DataError
from tildefit.runtime.randomness import random_key
from tildefit.scaling.methods import Method
from tildefit.scaling.moments import Moments
from tildefit.stats.lloyd import lloyd
from tildefit.stats.newton import Stopping
from tildefit.stats.points import Points, Space, all_distances
from tildefit.stats.response import with_positive_weights
from tildefit.stats.seeding import drawn, starting_centers
from tildefit.tables.blocks import Blocks, Several, Sums

SILHOUETTE_ROWS = 3_000
_LARGE = 1e4  # the square of a value this large is rounded to about 1e-8
_MOST_MADE_DENSE = 64


@dataclass(frozen=True, eq=False)
class KMeansSolution:
    centers: Floats
    """Clusters by columns, as points: (x - shifts) / divisors."""
    shifts: Floats
    divisors: Floats
    made_dense: Ints
    """The columns whose values are too large to be left sparse."""
    counts: Ints
    weights: Floats
    inertias: Floats
    total_inertia: float
    """About the one mean."""
    iterations: int
    converged: bool


@dataclass(frozen=True, eq=False)
class Cloud:
    """The points of a design matrix, ready to be clustered for any k."""

    space: Space
    points: Blocks[Points]
    rows: int
    made_dense: Ints

    @staticmethod
    def of(encoded: Encoded, scale: Method | None, names: Sequence[str]) -> "Cloud":
        """`scale` applies to every column but those of factors."""
        encoded = with_positive_weights(encoded)
        encoded = encoded.with_dense(made_dense := _too_large_to_expand(encoded))
        dense = encoded.dense_columns()
        shifts, divisors = np.zeros(encoded.width), np.ones(encoded.width)
        shifts[dense] = _exact_shifts(encoded.batches.reduce(_dense_extent))
        if scale:
            others = np.setdiff1d(np.flatnonzero(~encoded.level_columns()), dense)
            moments = zip(dense.tolist(), encoded.batches.reduce(_dense_moments).parts, strict=True)
            for column, found in (*moments, *_sparse_moments(encoded, others)):
                if found.range:  # a constant adds nothing to any distance
                    divisors[column] = scale.learn(names[column], found)[1]
        space = Space.of(encoded, shifts, np.abs(divisors))
        return Cloud(space, encoded.batches.map(space.points).kept(), encoded.rows, made_dense)

    @cached_property
    def spreads(self) -> Floats:
        """Each column's weighted sum of squares about its mean."""
        weight, sums, squares = self.points.reduce(partial(_spread, self.space)).totals
        if not np.isfinite(squares).all():
            raise DataError("some values are too large to square")
        return np.asarray(np.maximum(squares - sums**2 / weight, 0))

    def cluster(
        self, k: int, init: Floats | None, starts: int, seed: int, stopping: Stopping
    ) -> KMeansSolution:
        """Clusters are numbered as `init` has them or, without it, from the heaviest down."""
        if k > self.rows:
            raise DataError(
                f"the data have {self.rows:,} rows, too few distinct points for k={k:,}"
            )
        space, total = self.space, float(self.spreads.sum())
        if init is None:
            start = starting_centers(space, self.points, self.rows, k, starts, seed)
        else:
            start = (init - space.shifts) / space.divisors
        found = lloyd(space, self.points, start, stopping)
        order = np.arange(k)
        if init is None:
            order = np.lexsort([found.centers.sum(axis=1), -found.weights.astype(np.float32)])
        return KMeansSolution(
            found.centers[order],
            space.shifts,
            space.divisors,
            self.made_dense,
            found.counts[order].astype(np.int64),
            found.weights[order],
            found.inertias[order],
            total,
            found.iterations,
            found.converged,
        )

    def silhouettes(self, solutions: Sequence[KMeansSolution], seed: int) -> list[float]:
        """The mean silhouette of each, on one sample of the rows if there are many."""
        key = random_key(seed, "silhouette")
        sample = self.points.reduce(partial(drawn, SILHOUETTE_ROWS + 1, key, None)).as_sample()
        step = max(2**21 // len(self.space.shifts), 1)
        between = np.empty((len(sample), len(sample)))
        for start in range(0, len(sample), step := min(step, 64)):
            rows = range(start, min(start + step, len(sample)))
            between[rows] = all_distances(self.space, sample, self.space.written_out(sample, rows))
        np.fill_diagonal(between := np.sqrt(between), 0)
        labels = (all_distances(self.space, sample, x.centers).argmin(axis=0) for x in solutions)
        return [_silhouette(between, own, sample.weights) for own in labels]


def _silhouette(between: Floats, labels: Ints, weights: Floats) -> float:
    members = labels[:, None] == np.unique(labels)
    if members.shape[1] < 2:
        return np.nan
    totals, sizes = between @ (members * weights[:, None]), weights @ members
    company = members @ sizes - weights
    has_company = members @ members.sum(axis=0) > 1
    inside = totals[members] / np.where(has_company, company, 1)
    outside = np.where(members, np.inf, totals / sizes).min(axis=1)
    widths = (outside - inside) / np.maximum(np.maximum(inside, outside), 1e-300)
    return float(np.average(widths * has_company, weights=weights))


def _exact_shifts(extremes: "_Extent") -> Floats:
    """Only a column that lies within a factor of 2 needs a shift, and then it loses no digit."""
    low, high = extremes.low, extremes.high
    return np.where(
        (low > 0) & (high <= 2 * low), low, np.where((high < 0) & (low >= 2 * high), high, 0.0)
    )


def _dense_extent(batch: Batch) -> "_Extent":
    dense, zero = batch.z.dense, np.zeros(())
    return _Extent(
        zero, zero, dense.min(axis=1, initial=np.inf), dense.max(axis=1, initial=-np.inf)
    )


def _large_values(batch: Batch) -> Sums:
    z = batch.z
    values = [part.values for part in z.coded] + ([] if z.sparse is None else [z.sparse.data])
    return Sums(
        np.asarray(sum(max(x.max(), -x.min()) > _LARGE for x in values if x is not None and x.size))
    )


def _too_large_to_expand(encoded: Encoded) -> Ints:
    """The sparse columns in which |x|² - 2 x·c + |c|² would cancel, such as timestamps."""
    if not encoded.batches.reduce(_large_values).totals:
        return np.arange(0)
    sizes = column_sizes(encoded)
    sizes[encoded.dense_columns()] = 0
    largest = np.argsort(-sizes, kind="stable")[:_MOST_MADE_DENSE]
    return np.sort(largest[sizes[largest] > _LARGE])


def _dense_moments(batch: Batch) -> Several[Moments]:
    return Several([Moments.of(column) for column in batch.z.dense])


def _spread(space: Space, points: Points) -> Sums:
    weights, result = points.weights, np.empty((3, len(space.shifts)))
    powers = np.zeros((points.rest.shape[1], 2))
    kernels.add_column_powers(*points.parts, weights, powers)
    result[0] = weights.sum()
    result[1] = space.rest.transposed_times(powers[:, 0])
    result[2] = space.rest.squared().transposed_times(powers[:, 1])
    result[1, space.dense] = weights @ points.dense
    result[2, space.dense] = np.einsum("i,ij,ij->j", weights, points.dense, points.dense)
    return Sums(result)


@dataclass(frozen=True)
class _Extent:
    sums: Floats
    squares: Floats
    low: Floats
    high: Floats

    def merge(self, other: Self) -> "_Extent":
        extremes = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return _Extent(self.sums + other.sums, self.squares + other.squares, *extremes)


def _extent(encoded: Encoded, columns: Ints, batch: Batch) -> _Extent:
    if not batch.z.rows:
        zeros = np.zeros(len(columns))
        return _Extent(zeros, zeros, zeros + np.inf, zeros - np.inf)
    mapping = encoded.columns.restricted(columns).csr[len(batch.z.dense) :]
    x = (batch.z.beyond_dense() @ mapping).tocsc()
    low, high = (np.ravel(extreme.toarray()) for extreme in (x.min(axis=0), x.max(axis=0)))
    return _Extent(x.sum(axis=0), x.power(2).sum(axis=0), low, high)


def _sparse_moments(encoded: Encoded, columns: Ints) -> list[tuple[int, Moments]]:
    if not columns.size:
        return []
    x = encoded.batches.reduce(partial(_extent, encoded, columns))
    rows = zip(
        columns.tolist(), *(v.tolist() for v in (x.sums, x.squares, x.low, x.high)), strict=True
    )
    return [
        (column, Moments(0.0, (encoded.rows, total, square), total, low, high))
        for column, total, square, low, high in rows
    ]
