"""Robust and clustered covariances, with the corrections of R's sandwich package.

The covariance is B Uᵀ U B. U has the scores of a row of the data, or of a cluster, in each row.
B, the bread, is the model's own covariance, D + L Rᵀ R Lᵀ, in which D is diagonal and R is only as
wide as the columns that were not eliminated. So with K = U L, three small sums are enough:

    B Uᵀ U B  =  own  +  cross Rᵀ R Lᵀ  +  its transpose  +  L Rᵀ core R Lᵀ

    own = D Uᵀ U D        cross = D Uᵀ K        core = R Kᵀ K Rᵀ
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import combinations
from typing import Any, Self

import numpy as np

from tildefit.matrix.batch import Batch, Encoded
from tildefit.matrix.block import sparse_gram
from tildefit.matrix.covariance import Covariance
from tildefit.runtime.arrays import Floats, Ints
from tildefit.runtime.errors import DataError
from tildefit.stats.glm import Solution
from tildefit.stats.variances import design_rows
from tildefit.stats.working import linearise
from tildefit.tables.blocks import Blocks, Sums

LEVERAGE_POWERS = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}
"""Each kind divides a row's score by this power of 1 - leverage."""

_CELLS = 2**22  # of a dense intermediate
_MOST_AMPLIFIED = 1e3  # rounding in Kᵀ K grows by the square of this


@dataclass(frozen=True, eq=False)
class _Meat:
    own: Any
    cross: Any
    core: Floats

    def merge(self, other: Self) -> "_Meat":
        return _Meat(self.own + other.own, self.cross + other.cross, self.core + other.core)

    def scaled(self, factor: float) -> "_Meat":
        return _Meat(self.own * factor, self.cross * factor, self.core * factor)


@dataclass(frozen=True, eq=False)
class Sandwich:
    """A solution on its training rows."""

    encoded: Encoded
    solution: Solution
    kind: str
    clusters: Sequence[Ints]
    """For each way of clustering, a code for each row of the table."""

    def diagonal(self) -> Floats:
        meat, root = self._meat(whole=False), self._bread.root
        variances: Floats = meat.own.diagonal()
        for some in _slices(self._bread.size, len(root)):
            shared = self._loadings[some] @ root.T
            partners = shared @ meat.core + 2 * (meat.cross[some] @ root.T)
            variances[some] += np.einsum("ij,ij->i", shared, partners)
        # With one way of clustering these are sums of squares, and only rounding is negative.
        return variances if len(self.clusters) > 1 else np.maximum(variances, 0)

    def matrix(self) -> Floats:
        meat, root = self._meat(whole=True), self._bread.root
        shared = self._loadings @ root.T
        half = (shared @ meat.core / 2 + meat.cross @ root.T) @ shared.T
        return np.asarray(half + half.T + meat.own.toarray())

    @property
    def _bread(self) -> Covariance:
        assert self.solution.covariance
        return self.solution.covariance

    @cached_property
    def _loadings(self) -> Any:
        from scipy.sparse import eye_array

        loadings = self._bread.loadings
        return eye_array(self._bread.size, format="csr") if loadings is None else loadings

    def _meat(self, whole: bool) -> _Meat:
        """Unless the `whole` is wanted, `own` has only its diagonal."""
        rows, freedom = self.solution.rows, self.solution.df_residual or np.nan
        scores, square = self.encoded.batches.map(self._scores), partial(self._squared, whole)
        if not self.clusters:
            meat = scores.reduce(lambda block: square(block[1]))
            return meat.scaled(rows / freedom) if self.kind == "HC1" else meat
        meats = []
        for sign, codes in _intersections(self.clusters):
            sums: Any = scores.reduce(partial(_by_cluster, codes, int(codes.max()) + 1)).totals
            used = np.concatenate(list(scores.each(lambda block: block[0])))
            if (count := np.count_nonzero(np.bincount(codes[used]))) < 2:
                raise DataError("clustered standard errors need at least two clusters")
            pieces = Blocks([sums[x] for x in _slices(sums.shape[0], 64)], scores.threads)
            meats.append(pieces.reduce(square).scaled(sign * count / (count - 1)))
        meat = reduce(_Meat.merge, meats)
        return meat.scaled((rows - 1) / freedom) if self.kind == "HC1" else meat

    def _scores(self, batch: Batch) -> tuple[Ints, Any]:
        """The positions of a batch's rows, and their rows of U."""
        columns, positions = self.encoded.columns, batch.all_positions()
        eta = batch.predictor(columns.times(self.solution.coefficients))
        weights, scores, _, _ = linearise(self.solution.family, eta, batch)
        rows = design_rows(batch.z, columns)
        if power := LEVERAGE_POWERS[self.kind]:
            room = 1 - weights * self._bread.of_rows(rows)
            if room.min(initial=1) < 1e-8:
                row = int(positions[room.argmin()])
                raise DataError(
                    f"{self.kind} is undefined, as row {row} (from 0) has a leverage of 1: it alone"
                    ' decides a coefficient; use "HC1"',
                    row=row,
                )
            scores = scores / room**power
        rows.data *= scores.repeat(np.diff(rows.indptr))
        return positions, rows

    def _squared(self, whole: bool, scores: Any) -> _Meat:
        from scipy.sparse import csr_array, diags_array

        bread, size = self._bread, self._bread.size
        if bread.loadings is None:
            return _Meat(csr_array((size, size)), csr_array((size, size)), self._core(scores))
        direct = scores @ diags_array(bread.own)
        own = direct.T @ direct if whole else diags_array(direct.power(2).sum(axis=0))
        meat = _Meat(csr_array(own), csr_array(bread.loadings.shape), np.zeros(()))
        for some in _slices(scores.shape[0], bread.loadings.shape[1] // 4):
            shared = scores[some] @ bread.loadings
            meat = meat.merge(_Meat(0, csr_array(direct[some].T @ shared), self._core(shared)))
        return meat

    def _core(self, shared: Any) -> Floats:
        """Kᵀ K is quick if K is thin, but squares the condition number, as K Rᵀ does not."""
        root, (rows, width) = self._bread.root, shared.shape
        if 8 * shared.nnz < rows * width and not self.encoded.is_small():
            gram = sparse_gram(shared, np.ones(rows))
            core: Floats = root @ gram @ root.T
            sizes = np.abs(root) @ np.sqrt(gram.diagonal())
            if sizes.max() <= _MOST_AMPLIFIED * np.sqrt(np.median(np.abs(core.diagonal()))):
                return core
        core = np.zeros((len(root), len(root)))
        for some in _slices(rows, len(root)):
            coordinates = shared[some] @ root.T
            core += coordinates.T @ coordinates
        return core


def _slices(rows: int, width: int) -> Iterator[slice]:
    step = _CELLS // max(width, 1)
    return (slice(start, start + step) for start in range(0, rows, step))


def _intersections(clusters: Sequence[Ints]) -> Iterator[tuple[int, Ints]]:
    """Inclusion and exclusion: by firm, plus by year, less by firm and year."""
    for count in range(1, len(clusters) + 1):
        for ways in combinations(clusters, count):
            yield (-1) ** (count + 1), reduce(_paired, ways)


def _paired(first: Ints, second: Ints) -> Ints:
    pairs = first.astype(np.int64) * (int(second.max()) + 1) + second
    return np.unique(pairs, return_inverse=True)[1]


def _by_cluster(codes: Ints, count: int, block: tuple[Ints, Any]) -> Sums:
    from scipy.sparse import csr_array

    positions, scores = block
    places = codes[positions], np.arange(len(positions))
    return Sums(csr_array((np.ones(len(positions)), places), (count, len(positions))) @ scores)
