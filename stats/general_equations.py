"""Newton steps for what `NormalEquations` cannot take: penalties, several predictors, great width.

These find no aliased columns. A trace of damping keeps a singular problem solvable.
"""

from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from tildefit.matrix.batch import Encoded
from tildefit.runtime.arrays import Floats, Ints, Mask
from tildefit.stats.curvature import Expansion, Implicit, expand
from tildefit.stats.newton import Linearised, Newton
from tildefit.stats.quadratic import Explicit, Operator, minimise
from tildefit.stats.working import Weigh

_DAMPING = 1e-12
_RIDGE_ACCURACY = 0.03  # a ridge leaves no direction flat, so rough steps converge
_LARGEST_CORNER = 500


class Shrinkage(NamedTuple):
    """Adds sum(ridge b² + 2 lasso |b|) to the deviance."""

    ridge: Floats
    lasso: Floats
    fixed: Mask
    """The coefficients that are held at zero."""

    @staticmethod
    def none(size: int) -> "Shrinkage":
        return Shrinkage(np.zeros(size), np.zeros(size), np.zeros(size, dtype=bool))

    def at(self, coefficients: Floats) -> float:
        return float(self.ridge @ coefficients**2 + 2 * self.lasso @ np.abs(coefficients))


@dataclass(frozen=True, eq=False)
class _Profiled:
    """The curvature once the intercepts follow the others, which centres the columns."""

    form: Explicit | Operator
    intercepts: Ints
    inverse: Floats
    """Of the intercepts' own curvature."""
    cross: Floats
    moving: Mask

    def to_within(self, accuracy: float) -> Self:
        if isinstance(self.form, Explicit):
            return self
        return replace(self, form=replace(self.form, accuracy=accuracy))

    def step(self, pull: Floats, lasso: Floats, origin: Floats) -> Floats:
        reduced = (pull - self.cross.T @ (self.inverse @ pull[self.intercepts])) * self.moving
        step = minimise(self.form, reduced, lasso * self.moving, origin) * self.moving
        step[self.intercepts] = self.inverse @ (pull[self.intercepts] - self.cross @ step)
        return step


class GeneralEquations:
    def __init__(self, encoded: Encoded, predictors: int, written_out: bool) -> None:
        self.encoded, self._written_out = encoded, written_out
        self._shrinkage = Shrinkage.none(predictors * encoded.width)
        self._intercepts = np.arange(predictors * encoded.intercept) * encoded.width
        self._last: tuple[Floats, Expansion] | None = None
        self._inherited: tuple[Floats, Expansion] | None = None

    def under(self, shrinkage: Shrinkage) -> Self:
        """The same likelihood with another penalty. Its last pass need not be made again."""
        result = copy(self)
        result._shrinkage, result._inherited = shrinkage, self._last
        return result

    @property
    def expansion(self) -> Expansion:
        """At the last point from which a step was found."""
        assert self._last
        return self._last[1]

    def linearised(self, weigh: Weigh, coefficients: Floats) -> Linearised:
        if self._inherited and np.array_equal(self._inherited[0], coefficients):
            found = self._inherited[1]
        else:
            found = expand(self.encoded, weigh, self._written_out)
        solve = partial(self._newton, coefficients, found)
        return Linearised(found.loss, solve, self._shrinkage.at(coefficients))

    def _newton(self, origin: Floats, found: Expansion) -> Newton:
        self._last = origin, found
        ridge, lasso, _ = self._shrinkage
        squares = found.curvature.diagonal()
        pull = found.gradient - ridge * origin
        profiled = self._profiled(squares)
        is_ridge = ridge.any() and not lasso.any()
        step = (profiled.to_within(_RIDGE_ACCURACY) if is_ridge else profiled).step(
            pull, lasso, origin
        )
        # A rough solve misses directions of little curvature, such as a rare baseline level.
        if not (ridge.any() or lasso.any()) and pull @ step < 1e-5 * found.loss.deviance:
            step = profiled.to_within(1e-8).step(pull, lasso, origin)
        # With no lasso the step solves its equations, which spares a product.
        bend = max(
            float(step @ (found.curvature @ step if lasso.any() else pull - ridge * step)), 0.0
        )
        decrement, fall = bend + float(ridge @ step**2), 2 * float(found.gradient @ step) - bend
        return Newton(
            origin, step, decrement, fall, pull - lasso * np.sign(origin), np.sqrt(squares)
        )

    def _profiled(self, squares: Floats) -> _Profiled:
        curvature, intercepts = self.expansion.curvature, self._intercepts
        units = (np.arange(len(squares)) == intercepts[:, None]).astype(np.float64)
        cross = np.array([curvature @ unit for unit in units]).reshape(units.shape)
        inverse = np.linalg.pinv(cross[:, intercepts], 1e-13, hermitian=True)
        moving = ~self._shrinkage.fixed & (squares > 0) & ~units.any(axis=0)
        answers = inverse @ cross
        centred = np.maximum(squares - (cross * answers).sum(axis=0), 1e-13 * squares)
        added = np.where(moving, self._shrinkage.ridge + _DAMPING * centred + 1e-16 * squares, 1.0)
        if not isinstance(curvature, Implicit):
            matrix = curvature - cross.T @ answers
            matrix[~moving] = matrix[:, ~moving] = 0
            np.fill_diagonal(matrix, np.maximum(matrix.diagonal(), 0) + added)
            return _Profiled(Explicit(matrix), intercepts, inverse, cross, moving)

        def times(vector: Floats) -> Floats:
            free = vector * moving
            product = curvature @ free - cross.T @ (answers @ free)
            return np.asarray(product * moving + added * vector)

        diagonal = centred * moving + added
        corner, columns = None, self.encoded.dense_columns()
        if 1 < len(columns) <= _LARGEST_CORNER:
            block = curvature.among_dense_columns() - cross[:, columns].T @ answers[:, columns]
            block *= np.outer(moving[columns], moving[columns])
            np.fill_diagonal(block, diagonal[columns] * (1 + 1e-10))
            corner = columns, np.linalg.inv(block).astype(np.float64)
        return _Profiled(Operator(times, diagonal, corner), intercepts, inverse, cross, moving)

    def solve(self, vector: Floats) -> Floats:
        """The inverse of the last curvature, times a vector, to full accuracy."""
        profiled = self._profiled(self.expansion.curvature.diagonal())
        return profiled.to_within(1e-10).step(vector, np.zeros(len(vector)), np.zeros(len(vector)))
