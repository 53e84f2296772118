"""Fisher scoring with step halving, which is Newton's method for a canonical link.

The Newton decrement is the squared length of a step in standard errors, times the dispersion. The
ratio of one step to the last then tells how much would be left after this one.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np

from tildefit.matrix.batch import Encoded
from tildefit.matrix.column_moments import column_sizes
from tildefit.runtime.arrays import Floats, Mask
from tildefit.runtime.errors import FitError
from tildefit.stats.links import EPSILON
from tildefit.stats.working import Likelihood, Loss, Weigh

_HALVINGS = 40
_SEPARATED = 1e-8  # of a badly fitted row: the deviance that runaway rows may still have left
_MOST_STRETCHES = 12
_STILL = 2e-4  # no standard error changes by more than half of what the rows move
_LEAST_RUN = 0.01  # a runaway row moves further than this in every step
_LONGEST_STRETCH = 20.0


@dataclass(frozen=True, kw_only=True)
class Stopping:
    tol: float = 1e-7
    """The error left in the coefficients, in standard errors."""
    max_iter: int = 100


class Newton(NamedTuple):
    origin: Floats
    """The coefficients, moved so that those of aliased columns are zero."""
    step: Floats
    decrement: float
    fall: float
    """What the step promises to take off the deviance. With no penalty, it is the decrement."""
    gradient: Floats
    """Points downhill."""
    norms: Floats
    """Of the weighted columns."""


@dataclass(frozen=True)
class Linearised:
    loss: Loss
    solve: Callable[[], Newton]
    penalty: float = 0.0

    @property
    def is_valid(self) -> bool:
        return math.isfinite(self.loss.deviance)

    @cached_property
    def newton(self) -> Newton:
        """Only worked out for a point that is worth stepping from."""
        return self.solve()


class Equations(Protocol):
    """A way to find Newton steps."""

    encoded: Encoded

    def linearised(self, weigh: Weigh, coefficients: Floats) -> Linearised: ...


class Optimum(NamedTuple):
    coefficients: Floats
    loss: Loss
    iterations: int
    converged: bool
    last: Newton
    separated: bool = False
    """Whether the fit would improve for ever along the last step."""


def runaway_columns(step: Floats, encoded: Encoded) -> Mask:
    """Those through which a step still moves some row, when the rest of the fit has settled."""
    reach = np.abs(step) * column_sizes(encoded)
    return np.asarray(reach > _LEAST_RUN * min(reach.max(), 1.0))


@dataclass(frozen=True)
class Minimiser:
    """One model on one set of data. With several linear predictors, coefficients are stacked."""

    equations: Equations
    likelihood: Likelihood

    def minimise(self, guess: Floats | None, stopping: Stopping) -> Optimum:
        point, previous, iteration, stretches = self._start(guess), math.nan, 0, 0
        unit = self.likelihood.unit
        for iteration in range(1, stopping.max_iter + 1):
            newton, length = point.newton, 1.0
            decrement, enough = newton.decrement, self._negligible(point, stopping.tol)
            rate = math.sqrt(min(decrement / previous, 1.0)) if previous > 0 else 1.0
            has_converged = decrement * max(rate**2, 1e-8) <= enough
            # Newton's own error is of second order. The weights lag by a step.
            if self.likelihood.is_canonical and decrement <= _STILL**2 * point.loss.least_weight:
                has_converged |= decrement * rate**4 <= enough and rate < 0.01
                has_converged |= decrement**2 <= enough * point.loss.least_weight
            may_run = decrement > _LEAST_RUN**2 * point.loss.least_weight and not point.penalty
            is_suspect = may_run and (has_converged or (rate > 0.5 and iteration > 1))
            if is_suspect and (rest := self._decrement_apart_from_runaways(newton)) is not None:
                is_far = decrement <= max(_SEPARATED * unit, enough) or stretches >= _MOST_STRETCHES
                if is_far and rest <= max(enough, stopping.tol**2 * unit):
                    return _stepped(point, iteration)._replace(separated=True)
                length = 1.0 if is_far else _stretch(decrement / unit, rest / unit)
                stretches += length > 4
            elif has_converged:
                return _stepped(point, iteration)
            if (better := self._line_search(point, length)) is None:
                break
            point, previous = better, decrement if length == 1 else 0.0
        return Optimum(point.newton.origin, point.loss, iteration, False, point.newton)

    def _in_z(self, coefficients: Floats) -> Floats:
        columns = self.equations.encoded.columns
        rows = coefficients.reshape(self.likelihood.predictors, columns.shape[1])
        return np.concatenate([columns.times(row) for row in rows])

    def _at(self, coefficients: Floats) -> Linearised:
        weigh = partial(self.likelihood.at, self._in_z(coefficients))
        return self.equations.linearised(weigh, coefficients)

    def _start(self, guess: Floats | None) -> Linearised:
        if guess is not None and (point := self._at(guess)).is_valid:
            return point
        size = self.likelihood.predictors * self.equations.encoded.width
        for weigh in self.likelihood.starts():
            rough = self.equations.linearised(weigh, np.zeros(size))
            if rough.is_valid and (point := self._at(rough.newton.step)).is_valid:
                return point
        raise FitError(self.likelihood.no_start())

    def _negligible(self, point: Linearised, tol: float) -> float:
        """A decrement that is within the tolerance, or within rounding."""
        newton = point.newton
        size = float(np.abs(newton.origin) @ newton.norms) + math.sqrt(self.likelihood.magnitude)
        return max(tol**2 * self.likelihood.dispersion(point.loss), (4 * EPSILON * size) ** 2)

    def _line_search(self, point: Linearised, length: float) -> Linearised | None:
        newton, objective = point.newton, point.loss.deviance + point.penalty
        noise = 1e-11 * abs(objective) + 1e-14 * self.likelihood.magnitude
        noise += math.sqrt(abs(objective) * self._negligible(point, 0.0))
        for _ in range(_HALVINGS):
            trial = self._at(newton.origin + length * newton.step)
            fall = objective - trial.loss.deviance - trial.penalty
            if fall >= 0.3 * min(length, 1) * newton.decrement + noise:
                return trial
            # The deviance cannot tell, so ask the gradient whether the step went too far.
            if fall >= -noise:
                beyond = trial.newton
                if beyond.gradient @ newton.step >= 0 or beyond.decrement <= 0.4 * newton.decrement:
                    return trial
            length /= 2
        return None

    def _decrement_apart_from_runaways(self, newton: Newton) -> float | None:
        """None unless some rows are fitted almost exactly, and would still move a long way."""
        count = partial(
            self.likelihood.runaways, self._in_z(newton.origin), self._in_z(newton.step)
        )
        runaways, rest = self.equations.encoded.batches.reduce(count).totals
        return float(rest) if runaways else None


def _stretch(decrement: float, rest: float) -> float:
    """Each step takes runaways only one unit further, so take as many as the rest can bear."""
    if rest > 1e-3 * decrement:
        return 1.0
    bearable = math.sqrt(0.1 * decrement / rest) if rest else math.inf
    return min(math.log(decrement / _SEPARATED) + 1, bearable, _LONGEST_STRETCH)


def _stepped(point: Linearised, iterations: int) -> Optimum:
    """The last step is too short to need checking, and its effect on the deviance is known."""
    newton = point.newton
    loss = Loss(max(point.loss.deviance - newton.fall, 0.0), point.loss.pearson)
    return Optimum(newton.origin + newton.step, loss, iterations, True, newton)
