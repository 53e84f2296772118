"""Fisher scoring with step halving, which is Newton's method for a canonical link.

The Newton decrement is the squared length of a step in standard errors, times the dispersion. The
ratio of one step to the last then tells how much would be left after this one.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from tildefit.matrix.batch import Batch, Encoded
from tildefit.runtime.arrays import Floats
from tildefit.runtime.errors import FitError
from tildefit.stats.families import Family
from tildefit.stats.links import EPSILON
from tildefit.stats.normal_equations import Linearised, Newton, NormalEquations
from tildefit.stats.response import Response
from tildefit.stats.working import Loss, at_coefficients, near_the_data, near_the_mean
from tildefit.tables.blocks import Sums

_HALVINGS = 40
_SEPARATED = 1e-8  # the deviance that rows running off to infinity may still have left
_LONGEST_STRETCH = 8.0


@dataclass(frozen=True, kw_only=True)
class Stopping:
    tol: float = 1e-7
    """The error left in the coefficients, in standard errors."""
    max_iter: int = 100


class Optimum(NamedTuple):
    coefficients: Floats
    loss: Loss
    iterations: int
    converged: bool
    runaway: Newton | None = None
    """Under separation, the step along which the fit would improve for ever."""


@dataclass(frozen=True)
class Scoring:
    """One model on one set of data."""

    equations: NormalEquations
    family: Family
    response: Response

    @property
    def encoded(self) -> Encoded:
        return self.equations.encoded

    def at(self, coefficients: Floats) -> Linearised:
        in_z = self.encoded.columns.times(coefficients)
        return self.equations.linearised(partial(at_coefficients, self.family, in_z), coefficients)

    def start(self, guess: Floats | None) -> Linearised:
        """A valid point: the guess, a step from the data, or the nearest to a constant mean."""
        if guess is not None and (point := self.at(guess)).is_valid:
            return point
        for near in near_the_data, near_the_mean:
            weigh = partial(near, self.family, self.response.mean)
            rough = self.equations.linearised(weigh, np.zeros(self.encoded.width))
            if rough.is_valid and (point := self.at(rough.newton.step)).is_valid:
                return point
        raise FitError(
            f"found no coefficients for which the {self.family.link.name} link gives valid means"
            f" of {self.response.label}; try another link, or add an intercept"
        )

    def minimise(self, guess: Floats | None, stopping: Stopping) -> Optimum:
        point, last, iteration = self.start(guess), math.nan, 0
        for iteration in range(1, stopping.max_iter + 1):
            newton, length = point.newton, 1.0
            rate = math.sqrt(min(newton.decrement / last, 1.0)) if last > 0 else 1.0
            enough = self._negligible(point, stopping.tol)
            if newton.decrement * max(rate**2, 1e-8) <= enough:
                return _stepped(point, iteration)
            if rate > 0.5 and (rest := self._decrement_apart_from_runaways(newton)) is not None:
                if newton.decrement <= _SEPARATED and rest <= max(enough, stopping.tol**2):
                    return _stepped(point, iteration)._replace(runaway=newton)
                # Each step takes runaway rows only one unit further, so take several at once.
                if rest < 1e-3 * newton.decrement:
                    length = min(
                        max(math.log(newton.decrement / _SEPARATED) + 1, 1), _LONGEST_STRETCH
                    )
            if (better := self._line_search(point, length)) is None:
                break
            point, last = better, newton.decrement if length == 1 else _SEPARATED**2
        return Optimum(point.newton.origin, point.loss, iteration, converged=False)

    def _magnitude(self) -> float:
        """The response's sum of squares about zero, in the units of the deviance."""
        mean = np.asarray(self.response.mean)
        variance = float(self.family.variance(mean))
        return self.response.totals.weight * (float(mean) ** 2 / variance if variance else 1.0)

    def _negligible(self, point: Linearised, tol: float) -> float:
        """A decrement that is within the tolerance, or within rounding."""
        dispersion = (
            max(min(point.loss.deviance, point.loss.pearson), 0) / self.response.totals.rows
        )
        if not self.family.has_dispersion:
            dispersion = min(dispersion, 1.0)
        size = np.abs(point.newton.origin) @ self.equations.norms + math.sqrt(self._magnitude())
        return max(tol**2 * dispersion, float(4 * EPSILON * size) ** 2)

    def _line_search(self, point: Linearised, length: float) -> Linearised | None:
        origin, step, decrement, _ = point.newton
        noise = 1e-11 * abs(point.loss.deviance) + 1e-14 * self._magnitude()
        noise += math.sqrt(abs(point.loss.deviance) * self._negligible(point, 0.0))
        for _ in range(_HALVINGS):
            trial = self.at(origin + length * step)
            fall = point.loss.deviance - trial.loss.deviance
            if fall >= 0.3 * min(length, 1) * decrement + noise:
                return trial
            # The deviance cannot tell, so ask the gradient whether the step went too far.
            if fall >= -noise:
                beyond = trial.newton
                if beyond.gradient @ step >= 0 or beyond.decrement <= 0.4 * decrement:
                    return trial
            length /= 2
        return None

    def _decrement_apart_from_runaways(self, newton: Newton) -> float | None:
        """None unless some rows are fitted almost exactly, and would still move a long way."""
        support = self.family.support
        if math.isinf(support.low) or not support.includes_low or newton.decrement > 100:
            return None
        origin, step = (self.encoded.columns.times(v) for v in (newton.origin, newton.step))
        runaways, rest = self.encoded.batches.reduce(
            partial(_runaways, self.family, origin, step)
        ).totals
        return float(rest) if runaways else None


def _runaways(family: Family, origin: Floats, step: Floats, batch: Batch) -> Sums:
    """How many rows run to the edge where their response lies, and the others' decrement."""
    y, eta, change = batch.response, batch.predictor(origin), batch.z.times(step)
    mu = family.link.mu(eta)
    slope = family.link.slope(eta, mu)
    weights = batch.weighted(slope**2 / family.variance(mu))
    at_edge = (y == family.support.low) | (y == family.support.high)
    runs = at_edge & (np.abs(change) > 1e-3) & (change * slope * (y - mu) > 0) & (weights > 0)
    return Sums(np.array([np.count_nonzero(runs), np.dot(weights * ~runs, change**2)]))


def _stepped(point: Linearised, iterations: int) -> Optimum:
    """The last step is too short to need checking, and its effect on the deviance is known."""
    origin, step, decrement, _ = point.newton
    loss = Loss(max(point.loss.deviance - decrement, 0.0), point.loss.pearson)
    return Optimum(origin + step, loss, iterations, converged=True)
