"""Newton steps from Xᵀ W X, with the accuracy and the aliasing of R's QR decomposition.

Xᵀ W X squares the condition number, which `year + I(year^2)` cannot afford. So a column that lies
near the span of the earlier ones is replaced by its residual from them, computed from the rows in
every pass:

    year²   →   year² - 4020 year + 4040067

The new columns span the same space and are well conditioned. A residual that comes to nothing
shows that its column is aliased. Most models have no such column, and pay nothing for this.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain, compress
from typing import Any, NamedTuple, Self

import numpy as np

from tildefit.matrix.batch import Batch, Encoded, extended
from tildefit.matrix.cholesky import orthonormalise, well_conditioned
from tildefit.matrix.covariance import Covariance, latest_pivots, without_noise
from tildefit.matrix.elimination import Eliminator, Reduced
from tildefit.matrix.gram import Gram
from tildefit.runtime.arrays import Floats, Ints, Mask
from tildefit.runtime.errors import FitError
from tildefit.stats.newton import Linearised, Newton
from tildefit.stats.working import Loss, Weigh

_ALIASED = 1e-11  # of a column's norm, as in R's glm
_NOISE = 4e-15  # of the terms that cancel in a residual
_FEW = 8  # more doubtful columns than this are tested in groups
_RESIDUAL_CELLS = 2**22


@dataclass(frozen=True)
class Products:
    """One pass: the loss, Zᵀ scores and perhaps Zᵀ W Z."""

    loss: Loss
    scores: Floats
    gram: Gram | None
    weight: float

    def merge(self, other: Self) -> "Products":
        gram = self.gram and other.gram and self.gram.merge(other.gram)
        loss, weight = self.loss.merge(other.loss), self.weight + other.weight
        return Products(loss, self.scores + other.scores, gram, weight)


def products(weigh: Weigh, residuals: Sequence[Floats], with_gram: bool, batch: Batch) -> Products:
    """`residuals` combine the columns of Z into more columns, which are put in front."""
    if residuals and batch.z.rows * len(residuals) > _RESIDUAL_CELLS:
        halves = map(batch.take, np.array_split(np.arange(batch.z.rows), 2))
        return reduce(Products.merge, map(partial(products, weigh, residuals, with_gram), halves))
    weights, scores, loss, _ = weigh(batch)
    z = extended(residuals, batch).z
    gram = z.gram(weights) if with_gram else None
    return Products(loss, z.transposed_times(scores), gram, float(weights.sum()))


class _Factor(NamedTuple):
    """The columns in use, orthonormalised. Positions count the residuals, then the columns of X."""

    reduced: Reduced
    used: Ints
    """Positions within `reduced.rest`, in the order of the columns that they stand for."""
    root: Floats
    residuals: Floats

    def in_x(self, vectors: Floats) -> Floats:
        """Combinations of the columns in use, as combinations of the columns of X."""
        if len(self.used) < len(self.reduced.rest):
            vectors, used = np.zeros((*vectors.shape[:-1], len(self.reduced.rest))), vectors
            vectors[..., self.used] = used
        whole, count = self.reduced.expand(vectors), len(self.residuals)
        return whole[..., count:] + whole[..., :count] @ self.residuals if count else whole

    def covariance(self) -> Covariance:
        if (loadings := self.reduced.loadings()) is None:
            return Covariance(self.in_x(self.root))
        from scipy.sparse import csr_array

        count, root = len(self.residuals), np.zeros((len(self.root), loadings.shape[1]))
        root[:, self.used] = self.root
        if count:
            loadings = csr_array(loadings[count:] + csr_array(self.residuals.T) @ loadings[:count])
        return Covariance(root, loadings, self.reduced.own_variances()[count:])


class Solved(NamedTuple):
    coefficients: Floats
    aliased: Mask
    probe: Floats
    """A random direction that changes no fitted value. A row that sees it is not estimable."""
    covariance: Covariance | None


class TooWide(Exception):
    """An exact solution would take too much memory."""


class NormalEquations:
    """Linearises a model on the data, and remembers which columns needed care."""

    def __init__(
        self,
        encoded: Encoded,
        eliminator: Eliminator | None = None,
        constant_weights: bool = False,
        most_cells: float = math.inf,
    ) -> None:
        self.encoded = encoded
        self._eliminator, self._constant_weights = eliminator, constant_weights
        self._aliased: Mask = np.zeros(encoded.width, dtype=bool)
        self._probe, self._norms = np.zeros((2, encoded.width))
        self._nulls: dict[int, Floats] = {}
        self.residuals: dict[int, Floats] = {}
        self._factor: _Factor | None = None
        self._weight = 1.0
        self.stalled = self._aliased.copy()
        """The columns of any direction that only rows with no weight left can see."""
        self._most_cells = most_cells
        self._knows_rank = False

    def linearised(self, weigh: Weigh, coefficients: Floats) -> Linearised:
        lines_up = self._factor and len(self._factor.residuals) == len(self.residuals)
        found = self._pass(weigh, with_gram=not (self._constant_weights and lines_up))
        return Linearised(found.loss, partial(self._newton, weigh, coefficients, found))

    def solved(self, coefficients: Floats) -> Solved:
        """The coefficients with the covariance at the last step, and aliased as R would have it."""
        assert self._factor
        aliased, covariance = self._aliased.copy(), self._factor.covariance()
        if self._nulls:  # the eliminated factor went first, whatever its place in the formula
            from scipy.sparse import csr_array

            nulls, pivots = latest_pivots(np.array(list(self._nulls.values())), self._norms)
            aliased[list(self._nulls)], aliased[pivots] = False, True
            coefficients = coefficients - coefficients[pivots] @ nulls
            covariance = covariance.moved(
                csr_array(nulls * (without_noise(nulls * self._norms) != 0)), pivots
            )
        return Solved(coefficients, aliased, self._probe, covariance)

    def rebased(self) -> tuple[Encoded, Floats]:
        """The data on the columns in use, and the matrix whose rows give each in terms of X."""
        assert self._factor
        columns, (_, used, root, residuals) = self.encoded.columns, self._factor
        kept = root.any(axis=0)
        extend = partial(extended, [columns.times(vector) for vector in residuals])
        encoded = replace(
            self.encoded,
            batches=self.encoded.batches.map(extend),
            columns=columns.preceded_by(len(residuals)).restricted(used[kept]),
        )
        return encoded, self._factor.in_x(np.eye(len(used))[kept])

    def _pass(self, weigh: Weigh, more: Sequence[Floats] = (), with_gram: bool = True) -> Products:
        in_z = [self.encoded.columns.times(x) for x in (*more, *self.residuals.values())]
        return self.encoded.batches.reduce(partial(products, weigh, in_z, with_gram))

    def _reduced(self, gram: Gram, added: int) -> Reduced:
        columns = self.encoded.columns.preceded_by(added)
        if self._eliminator:
            return self._eliminator.reduce(gram, columns, added)
        return Reduced.of(gram, columns)

    def _newton(self, weigh: Weigh, origin: Floats, found: Products) -> Newton:
        origin, self._weight = origin.copy(), found.weight
        while found.gram and not self._settled(weigh, found.gram, origin):
            found = self._pass(weigh)
        self._knows_rank = True
        assert self._factor
        reduced, used, root, residuals = self._factor
        count = len(residuals)
        gradient = self.encoded.columns.preceded_by(count).transposed_times(found.scores)
        coordinates = root @ reduced.project(gradient)[used]
        step, decrement = self._factor.in_x(coordinates @ root), float(coordinates @ coordinates)
        if self._eliminator:
            direct = reduced.own_variances() * gradient
            step, decrement = step + direct[count:], decrement + float(direct @ gradient)
        return Newton(origin, step, decrement, decrement, gradient[count:], self._norms)

    def _settled(self, weigh: Weigh, gram: Gram, origin: Floats) -> bool:
        """Factorise, or choose new residuals and ask for another pass."""
        replaced, width = list(self.residuals), self.encoded.width
        residuals = np.array(list(self.residuals.values())).reshape(len(replaced), width)
        reduced = self._reduced(gram, len(replaced))
        if not (replaced or self._eliminator or self._aliased.any()) and (
            plain := well_conditioned(reduced.gram)
        ):
            self._norms, self._factor = (
                plain.norms,
                _Factor(reduced, reduced.rest, plain.root, residuals),
            )
            return True
        if not np.isfinite(reduced.squares).all():
            raise FitError("the columns are too large to multiply; scale them")
        self._norms = np.sqrt(np.maximum(reduced.squares[len(replaced) :], 0))
        source = np.arange(width) + len(replaced)
        source[replaced] = np.arange(len(replaced))
        empty = ~self._aliased & (reduced.squares[source] <= 0)
        for column in empty[replaced].nonzero()[0].tolist():
            self._alias(replaced[column], residuals[column], origin)
        self._alias_empty(np.flatnonzero(empty & ~self._aliased), origin)

        place = np.full(len(reduced.squares), -1)
        place[reduced.rest] = np.arange(len(reduced.rest))
        columns = np.flatnonzero(~self._aliased & ~empty & (place[source] >= 0))
        used, floors = place[source[columns]], np.zeros(width)
        floors[list(self.residuals)] = [self._floor(*pair) for pair in self.residuals.items()]
        floors, squares = floors[columns], reduced.squares[source[columns]]
        own = reduced.gram if len(used) == len(reduced.rest) else reduced.gram[np.ix_(used, used)]
        found = orthonormalise(own, floors, np.sqrt(squares))
        if len(found.doubtful) * width > self._most_cells:  # each takes a vector that wide
            raise TooWide
        self._factor = factor = _Factor(reduced, used, found.root, residuals)

        suspects = {}
        for j, vector in zip(found.doubtful, factor.in_x(found.residuals), strict=True):
            # A remainder is only known to half the digits of its own column's norm.
            if max(found.remainders[j], 1e-7 * math.sqrt(squares[j])) <= floors[j]:
                self._alias(int(columns[j]), vector, origin)
            else:
                suspects[int(columns[j])] = vector
        if len(self.residuals) == len(replaced) and not self._knows_rank:
            for column in self._vanishing(weigh, suspects, factor):
                self._alias(column, suspects.pop(column), origin)
        self.residuals |= suspects
        return not suspects

    def _floor(self, column: int, vector: Floats) -> float:
        return max(_ALIASED * self._norms[column], _NOISE * float(np.abs(vector) @ self._norms))

    def _alias(self, column: int, null: Floats, origin: Floats) -> None:
        sizes = np.abs(null) * self._norms
        matters = (sizes > 1e-10 * sizes.max()) | (np.arange(len(null)) == column)
        if self._knows_rank:  # the weights have vanished, and not the column
            self.stalled |= matters
            return
        self._aliased[column] = True
        self.residuals.pop(column, None)
        origin -= origin[column] * null
        origin[column] = 0
        typical = float(sizes.sum()) / math.sqrt(self._weight)
        self._probe += irregular(column) * null * matters / (typical or 1.0)
        if self._eliminator:
            self._nulls[column] = null

    def _alias_empty(self, columns: Ints, origin: Floats) -> None:
        if self._knows_rank:
            self.stalled[columns] = True
        else:
            self._aliased[columns], origin[columns] = True, 0
            self._probe[columns] += irregular(columns)

    def _vanishing(self, weigh: Weigh, suspects: dict[int, Floats], factor: _Factor) -> list[int]:
        """Find aliased columns in bulk: if a random sum of residuals vanishes, then each does."""
        vanishing: list[int] = []
        weights = {j: irregular(j) / self._floor(j, vector) for j, vector in suspects.items()}
        groups = [list(suspects)] if len(suspects) > _FEW else []
        while 0 < len(groups) <= _FEW**2:
            sums = [reduce(np.add, (suspects[j] * weights[j] for j in group)) for group in groups]
            gram = self._pass(weigh, sums).gram
            assert gram
            rows = self._reduced(gram, len(sums) + len(factor.residuals)).gram[: len(sums)]
            explained = ((rows[:, len(sums) + factor.used] @ factor.root.T) ** 2).sum(axis=1)
            gone = (rows.diagonal() - explained <= 1) & (rows.diagonal() <= 1e8)
            vanishing += chain.from_iterable(compress(groups, gone))
            failed = (group for group in compress(groups, ~gone) if len(group) > _FEW)
            groups = [piece.tolist() for group in failed for piece in np.array_split(group, _FEW)]
        return vanishing


def irregular(column: Any) -> Any:
    """A weight from 1 to 2. Unlike multiples of a constant, these obey no small linear relation."""
    return 1.5 + np.sin(np.square(column, dtype=np.float64) + 1) / 2
