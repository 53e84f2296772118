"""A likelihood near a point, as a weighted least-squares problem on each block."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from tildefit.matrix.batch import Batch
from tildefit.runtime.arrays import Floats, Ints
from tildefit.stats.families import Family
from tildefit.stats.links import Logarithms
from tildefit.stats.response import Response
from tildefit.tables.blocks import Sums

RUNNING = 1e-3  # a change in the linear predictor this large, near the optimum, is a runaway's


@dataclass(frozen=True)
class Loss:
    deviance: float
    """NaN if some mean is out of the family's range."""
    pearson: float
    least_weight: float = 0.0
    """Of any row. A step can move that row by the root of the decrement over this, at most."""

    def merge(self, other: Self) -> "Loss":
        least = min(self.least_weight, other.least_weight)
        return Loss(self.deviance + other.deviance, self.pearson + other.pearson, least)


class Working(NamedTuple):
    """The Newton step solves Xᵀ diag(weights) X step = Xᵀ scores.

    With several linear predictors each array has a row for each, and a row of the data has the
    weight matrix diag(weights) - coupling couplingᵀ.
    """

    weights: Floats
    scores: Floats
    loss: Loss
    coupling: Floats | None = None


Weigh: TypeAlias = Callable[[Batch], Working]


class Likelihood(Protocol):
    """What the solver needs of a model. Coefficients here are for the columns of Z."""

    @property
    def predictors(self) -> int: ...

    @property
    def magnitude(self) -> float:
        """The response's sum of squares about zero, in units of deviance, to judge rounding by."""

    @property
    def unit(self) -> float:
        """The order of the deviance of one row that is fitted badly."""

    @property
    def is_canonical(self) -> bool:
        """Whether the weights are the true curvature."""

    def dispersion(self, loss: Loss) -> float:
        """A low estimate, to judge the length of a step by."""

    def at(self, coefficients: Floats, batch: Batch) -> Working: ...

    def starts(self) -> Sequence[Weigh]:
        """Problems whose step from zero may be a good start, the best first."""

    def runaways(self, origin: Floats, step: Floats, batch: Batch) -> Sums:
        """How many rows a step takes toward an exact fit, and the decrement of all the others."""

    def no_start(self) -> str: ...


_TAIL = 1e-10  # the variance of a probability whose distance from 0 or 1 has lost its digits


@dataclass(frozen=True)
class Scalar:
    """The likelihood of a GLM, which has one linear predictor."""

    family: Family
    response: Response
    predictors = 1

    @property
    def magnitude(self) -> float:
        mean = self.response.mean
        variance = float(self.family.variance(np.asarray(mean)))
        return self.response.totals.weight * (mean * mean / variance if variance else 1.0)

    @property
    def unit(self) -> float:
        is_share, totals = self.family.is_share, self.response.totals
        return (totals.weight if is_share else self.magnitude or totals.weight) / totals.rows

    @property
    def is_canonical(self) -> bool:
        return self.family.link.name == self.family.canonical_link

    def dispersion(self, loss: Loss) -> float:
        estimate = max(min(loss.deviance, loss.pearson), 0) / self.response.totals.rows
        return estimate if self.family.has_dispersion else min(estimate, 1.0)

    def at(self, coefficients: Floats, batch: Batch) -> Working:
        return linearise(self.family, batch.predictor(coefficients), batch, self.is_observed)

    def expected(self, coefficients: Floats, batch: Batch) -> Working:
        return linearise(self.family, batch.predictor(coefficients), batch)

    @property
    def is_observed(self) -> bool:
        """Whether steps use the observed information, which is faster where it is positive."""
        return self.family.link.name == "log" and self.family.excess_power(np.ones(1)) is not None

    def starts(self) -> Sequence[Weigh]:
        return [
            partial(x, self.family, self.response.mean) for x in (_near_the_data, _near_the_mean)
        ]

    def runaways(self, origin: Floats, step: Floats, batch: Batch) -> Sums:
        y, support, link = batch.response, self.family.support, self.family.link
        low = 0 if link.is_positive else support.low
        if math.isinf(low) or not support.includes_low:
            return Sums(np.zeros(2))
        weights, scores, _, _ = self.at(origin, batch)
        change = batch.z.times(step)
        far = np.flatnonzero(np.abs(change) > RUNNING)
        runs = far[((y[far] <= low) | (y[far] == support.high)) & (change[far] * scores[far] > 0)]
        change[runs] = 0
        return Sums(np.array([len(runs), np.dot(weights, change**2)]))

    def no_start(self) -> str:
        return (
            f"found no coefficients for which the {self.family.link.name} link gives valid means"
            f" of {self.response.label}; try another link, or add an intercept"
        )


def linearise(family: Family, eta: Floats, batch: Batch, observed: bool = False) -> Working:
    y, mu = batch.response, family.link.mu(eta)
    residuals, variance = y - mu, family.variance(mu)
    if family.link.name == family.canonical_link:
        weights, scores = batch.weighted(variance), batch.weighted(residuals)
        pearson = float(np.dot(scores, residuals / variance))
    else:
        slope, precision = family.link.slope(eta, mu), batch.weighted(1 / variance)
        scaled = precision * residuals
        weights, scores = precision * slope**2, scaled * slope
        pearson = float(np.dot(scaled, residuals))
        if observed and (excess := family.excess_power(mu)) is not None:
            weights *= 1 - excess + excess * y / mu
        low, high = family.support.low, family.support.high
        if len(y) and not (low < mu.min() and mu.max() < high and np.isfinite(weights.sum())):
            return Working(weights, scores, Loss(np.nan, np.nan))
    deviance, least = family.deviance(batch, eta, mu), float(weights.min(initial=np.inf))
    working = Working(weights, scores, Loss(deviance, pearson, least))
    if family.is_share and family.link.logarithms and variance.min(initial=1) < _TAIL:
        tails = np.flatnonzero(variance < _TAIL)
        return _with_exact_tails(
            working, family.link.logarithms(eta[tails]), mu[tails], tails, batch
        )
    return working


def _with_exact_tails(
    working: Working, logs: Logarithms, mu: Floats, tails: Ints, batch: Batch
) -> Working:
    """Redo the rows whose probability has rounded toward 0 or 1, as separated rows do."""
    y, weights = batch.response[tails], 1.0 if batch.weights is None else batch.weights[tails]
    up, down = (np.exp(np.maximum(logs.slope - x, -300)) for x in (logs.mu, logs.complement))
    working.weights[tails] = weights * np.maximum(up * down, 1e-131)
    working.scores[tails] = weights * (y * up - (1 - y) * down)
    lost = y * (np.log(mu) - logs.mu) + (1 - y) * (np.log1p(-mu) - logs.complement)
    deviance = max(working.loss.deviance + 2 * float(np.sum(weights * lost)), 0.0)
    return working._replace(loss=Loss(deviance, working.loss.pearson))


def _near_the_data(family: Family, mean: float, batch: Batch) -> Working:
    """R's start: each row's mean is its own response, nudged."""
    eta = family.link.eta(family.starting_mean(batch.response, batch.weights, mean))
    usable = np.isfinite(eta)
    if not usable.all():
        eta = np.where(usable, eta, family.link.eta(np.asarray(mean)))
    working = linearise(family, eta, batch)
    return working._replace(scores=working.scores + working.weights * _less_offset(eta, batch))


def _near_the_mean(family: Family, mean: float, batch: Batch) -> Working:
    """A safer start: the nearest thing to a constant mean."""
    eta = np.full(batch.z.rows, family.link.eta(np.asarray(mean)))
    working = linearise(family, eta, batch)
    return working._replace(scores=working.weights * _less_offset(eta, batch))


def _less_offset(eta: Floats, batch: Batch) -> Floats:
    return eta if batch.offset is None else eta - batch.offset
