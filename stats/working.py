"""A GLM's likelihood near a point, as a weighted least-squares problem on each block."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from tildefit.matrix.batch import Batch
from tildefit.runtime.arrays import Floats
from tildefit.stats.families import Family


@dataclass(frozen=True)
class Loss:
    deviance: float
    """NaN if some mean is out of the family's range."""
    pearson: float

    def merge(self, other: Self) -> "Loss":
        return Loss(self.deviance + other.deviance, self.pearson + other.pearson)


class Working(NamedTuple):
    """The Newton step solves Xᵀ diag(weights) X step = Xᵀ scores."""

    weights: Floats
    scores: Floats
    loss: Loss


_CANONICAL = {("binomial", "logit"), ("poisson", "log"), ("gaussian", "identity")}


def linearise(family: Family, eta: Floats, batch: Batch) -> Working:
    y, mu = batch.response, family.link.mu(eta)
    residuals, variance = y - mu, family.variance(mu)
    if (family.name.removeprefix("quasi"), family.link.name) in _CANONICAL:
        weights, scores = batch.weighted(variance), batch.weighted(residuals)
        pearson = float(np.dot(scores, residuals / variance))
    else:
        slope, precision = family.link.slope(eta, mu), batch.weighted(1 / variance)
        scaled = precision * residuals
        weights, scores = precision * slope**2, scaled * slope
        pearson = float(np.dot(scaled, residuals))
        low, high = family.support.low, family.support.high
        if len(y) and not (low < mu.min() and mu.max() < high and np.isfinite(weights.sum())):
            return Working(weights, scores, Loss(np.nan, np.nan))
    return Working(weights, scores, Loss(batch.total(family.unit_deviance(y, mu)), pearson))


def at_coefficients(family: Family, coefficients: Floats, batch: Batch) -> Working:
    """`coefficients` are for the columns of Z."""
    return linearise(family, batch.predictor(coefficients), batch)


def near_the_data(family: Family, mean: float, batch: Batch) -> Working:
    """R's start: each row's mean is its own response, nudged. The step leads from zero."""
    eta = family.link.eta(family.starting_mean(batch.response, batch.weights))
    usable = np.isfinite(eta) & (family.link.mu(eta) > family.support.low)
    eta = np.where(usable, eta, family.link.eta(np.asarray(mean)))
    weights, scores, loss = linearise(family, eta, batch)
    return Working(weights, scores + weights * _less_offset(eta, batch), loss)


def near_the_mean(family: Family, mean: float, batch: Batch) -> Working:
    """A safer start: the step leads from zero to the nearest thing to a constant mean."""
    eta = np.full(batch.z.rows, family.link.eta(np.asarray(mean)))
    weights, _, loss = linearise(family, eta, batch)
    return Working(weights, weights * _less_offset(eta, batch), loss)


def _less_offset(eta: Floats, batch: Batch) -> Floats:
    return eta if batch.offset is None else eta - batch.offset
