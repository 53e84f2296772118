"""The four kinds of residual, as in R. Each takes the family, a batch, eta and mu."""

from collections.abc import Callable

import numpy as np

from tildefit.matrix.batch import Batch
from tildefit.runtime.arrays import Floats
from tildefit.stats.families import Family
from tildefit.stats.response import as_shares

Residual = Callable[[Family, Batch, Floats, Floats], Floats]


def residuals_of(kind: Residual, family: Family, coefficients: Floats, batch: Batch) -> Floats:
    """From coefficients for the columns of Z."""
    batch = as_shares(batch) if batch.response.ndim == 2 else batch
    eta = batch.predictor(coefficients)
    return kind(family, batch, eta, family.link.mu(eta))


def _deviance(family: Family, batch: Batch, eta: Floats, mu: Floats) -> Floats:
    squares = np.maximum(batch.weighted(family.unit_deviance(batch.response, mu)), 0)
    return np.copysign(np.sqrt(squares), batch.response - mu)


def _pearson(family: Family, batch: Batch, eta: Floats, mu: Floats) -> Floats:
    return (batch.response - mu) * np.sqrt(batch.weighted(1 / family.variance(mu)))


def _working(family: Family, batch: Batch, eta: Floats, mu: Floats) -> Floats:
    return (batch.response - mu) / family.link.slope(eta, mu)


def _response(family: Family, batch: Batch, eta: Floats, mu: Floats) -> Floats:
    return batch.response - mu


RESIDUALS: dict[str, Residual] = {
    "deviance": _deviance,
    "pearson": _pearson,
    "working": _working,
    "response": _response,
}
