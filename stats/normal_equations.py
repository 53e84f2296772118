"""Newton steps from Xᵀ W X, with the accuracy and the aliasing of R's QR decomposition.

Xᵀ W X squares the condition number, which `year + I(year^2)` cannot afford. So a column that lies
near the span of the earlier ones is replaced by its residual from them, computed from the rows in
every pass:

    year²   →   year² - 4020 year + 4040067

The new columns span the same space and are well conditioned. A residual that comes to nothing
shows that its column is aliased. Most models have no such column, and pay nothing for this.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from tildefit.matrix.batch import Batch, Encoded
from tildefit.matrix.block import Block, Gram
from tildefit.matrix.cholesky import Orthonormal, orthonormalise
from tildefit.runtime.arrays import Floats, Ints, Mask
from tildefit.runtime.errors import FitError
from tildefit.stats.working import Loss, Working

Weigh: TypeAlias = Callable[[Batch], Working]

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

    def merge(self, other: Self) -> "Products":
        gram = self.gram and other.gram and self.gram.merge(other.gram)
        return Products(self.loss.merge(other.loss), self.scores + other.scores, gram)


def products(weigh: Weigh, residuals: Sequence[Floats], with_gram: bool, batch: Batch) -> Products:
    """`residuals` combine the columns of Z into more columns, which are put in front."""
    if residuals and batch.z.rows * len(residuals) > _RESIDUAL_CELLS:
        halves = map(batch.take, np.array_split(np.arange(batch.z.rows), 2))
        return reduce(Products.merge, map(partial(products, weigh, residuals, with_gram), halves))
    weights, scores, loss = weigh(batch)
    z = with_residuals(batch.z, residuals)
    return Products(loss, z.transposed_times(scores), z.gram(weights) if with_gram else None)


def with_residuals(z: Block, residuals: Sequence[Floats]) -> Block:
    return z.preceded_by(np.array([z.times(vector) for vector in residuals])) if residuals else z


class Newton(NamedTuple):
    origin: Floats
    """The coefficients, moved so that those of aliased columns are zero."""
    step: Floats
    decrement: float
    """The fall in deviance that the step promises."""
    gradient: Floats
    """Xᵀ scores."""


class _Factor(NamedTuple):
    sources: Ints
    """Where the columns in use stand among the residuals followed by the columns of X."""
    root: Floats
    combinations: dict[int, Floats]
    """The residuals, by their place among the columns in use."""
    kept: Ints


class NormalEquations:
    """Linearises a model on the data, and remembers which columns needed care."""

    def __init__(self, encoded: Encoded, constant_weights: bool = False) -> None:
        self.encoded, self.constant_weights = encoded, constant_weights
        self.aliased: Mask = np.zeros(encoded.width, dtype=bool)
        self.probe: Floats = np.zeros(encoded.width)
        """A random direction that changes no fitted value. A row that sees it is not estimable."""
        self.norms: Floats = np.zeros(encoded.width)
        self.residuals: dict[int, Floats] = {}
        self._factor: _Factor | None = None

    def linearised(self, weigh: Weigh, coefficients: Floats) -> "Linearised":
        fresh = not (self.constant_weights and self._factor)
        found = self._pass(weigh, list(self.residuals.values()), fresh)
        return Linearised(found.loss, partial(self._newton, weigh, coefficients, found))

    def covariance_root(self) -> Floats:
        """R such that Rᵀ R inverts Xᵀ W X at the last step, with zeros for aliased columns."""
        assert self._factor
        return self._for_x(self._factor, self._factor.root)

    def variances(self) -> Floats:
        root = self.covariance_root()
        variances: Floats = np.einsum("ij,ij->j", root, root)
        return variances

    def _pass(self, weigh: Weigh, combinations: Sequence[Floats], with_gram: bool) -> Products:
        in_z = [self.encoded.columns.times(vector) for vector in combinations]
        return self.encoded.batches.reduce(partial(products, weigh, in_z, with_gram))

    def _newton(self, weigh: Weigh, origin: Floats, found: Products) -> Newton:
        origin = origin.copy()
        while True:
            columns = self.encoded.columns.preceded_by(count := len(self.residuals))
            if found.gram is None or self._settled(weigh, columns.sandwich(found.gram), origin):
                break
            found = self._pass(weigh, list(self.residuals.values()), True)
        assert self._factor
        gradient = columns.transposed_times(found.scores)
        if len(self.residuals) != count:  # the next pass will not line up with this factor
            self.constant_weights = False
        coordinates = self._factor.root @ gradient[self._factor.sources]
        step = self._for_x(self._factor, coordinates @ self._factor.root)
        return Newton(origin, step, float(coordinates @ coordinates), gradient[count:])

    def _for_x(self, factor: _Factor, vectors: Floats) -> Floats:
        """Combinations of the columns in use, as combinations of the columns of X."""
        if len(factor.kept) == self.encoded.width and not factor.combinations:
            return vectors
        result = np.zeros((*vectors.shape[:-1], self.encoded.width))
        result[..., factor.kept] = vectors
        if places := list(factor.combinations):
            result[..., factor.kept[places]] = 0
            result += vectors[..., places] @ np.array(list(factor.combinations.values()))
        return result

    def _settled(self, weigh: Weigh, gram: Floats, origin: Floats) -> bool:
        """Factorise, or choose new residuals and ask for another pass."""
        if not np.isfinite(gram.diagonal()).all():
            raise FitError("the columns are too large to multiply; scale them")
        count = len(self.residuals)
        self.norms = np.sqrt(np.maximum(gram.diagonal()[count:], 0))
        source = np.arange(self.encoded.width) + count
        source[list(self.residuals)] = np.arange(count)
        for column in np.flatnonzero(~self.aliased & (gram.diagonal()[source] <= 0)).tolist():
            self._alias(column, self.residuals.get(column, _unit(column, len(source))), origin)

        kept = np.flatnonzero(~self.aliased)
        combinations = {int(kept.searchsorted(j)): vector for j, vector in self.residuals.items()}
        floors = np.zeros(len(kept))
        floors[list(combinations)] = [self._floor(j, v) for j, v in self.residuals.items()]
        used = gram if len(kept) == len(gram) else gram[np.ix_(source[kept], source[kept])]
        found = orthonormalise(used, floors)
        factor = _Factor(source[kept], found.root, combinations, kept)

        suspects = {}
        for place, vector in zip(found.doubtful, self._for_x(factor, found.residuals), strict=True):
            # A remainder is only known to half the digits of its own column's norm.
            trusted = 1e-14 * used[place, place] <= floors[place] ** 2
            if trusted and found.remainders[place] <= floors[place]:
                self._alias(int(kept[place]), vector, origin)
            else:
                suspects[int(kept[place])] = vector
        for column in self._vanishing(weigh, suspects, factor, found):
            self._alias(column, suspects.pop(column), origin)
        self.residuals |= suspects
        self._factor = factor
        return not suspects

    def _floor(self, column: int, vector: Floats) -> float:
        return max(_ALIASED * self.norms[column], _NOISE * float(np.abs(vector) @ self.norms))

    def _alias(self, column: int, null: Floats, origin: Floats) -> None:
        self.aliased[column] = True
        self.residuals.pop(column, None)
        origin -= origin[column] * null
        origin[column] = 0
        size = float(np.abs(null) @ self.norms) / float(
            self.norms[0] if self.encoded.intercept else 1
        )
        self.probe += _irregular(column) * null / (size or 1.0)

    def _vanishing(
        self, weigh: Weigh, suspects: dict[int, Floats], factor: _Factor, found: Orthonormal
    ) -> list[int]:
        """Find aliased columns in bulk: if a random sum of residuals vanishes, then each does."""
        vanishing: list[int] = []
        groups = [list(suspects)] if len(suspects) > _FEW else []
        root = self._for_x(factor, found.root) if groups else found.root
        while groups:
            sums = [
                sum(
                    (suspects[j] * _irregular(j) / self._floor(j, suspects[j]) for j in group),
                    np.zeros(len(self.norms)),
                )
                for group in groups
            ]
            gram = self._pass(weigh, sums, True).gram
            assert gram
            rows = self.encoded.columns.preceded_by(len(sums)).sandwich(gram)[: len(sums)]
            squares = rows.diagonal()
            left = squares - ((rows[:, len(sums) :] @ root.T) ** 2).sum(axis=1)
            gone = (left <= 1) & (squares <= 1e8)
            vanishing += [j for group, yes in zip(groups, gone, strict=True) if yes for j in group]
            failed = [g for g, yes in zip(groups, gone, strict=True) if not yes and len(g) > _FEW]
            pieces = [np.array_split(group, min(_FEW, len(group) // 2)) for group in failed]
            groups = (
                [piece.tolist() for some in pieces for piece in some] if len(failed) <= _FEW else []
            )
        return vanishing


@dataclass(frozen=True)
class Linearised:
    loss: Loss
    solve: Callable[[], Newton]

    @property
    def is_valid(self) -> bool:
        return math.isfinite(self.loss.deviance)

    @cached_property
    def newton(self) -> Newton:
        """Only worked out for a point that is worth stepping from."""
        return self.solve()


def _unit(column: int, size: int) -> Floats:
    vector = np.zeros(size)
    vector[column] = 1
    return vector


def _irregular(column: int) -> float:
    """A weight from 1 to 2. Unlike multiples of a constant, these obey no small linear relation."""
    return 1.5 + math.sin(column**2 + 1.0) / 2
