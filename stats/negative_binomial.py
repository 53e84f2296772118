"""The shape of a negative binomial, by maximum likelihood with the means held."""

import math
from functools import partial

import numpy as np

from tildefit.matrix.batch import Batch, Encoded
from tildefit.runtime.arrays import Floats
from tildefit.runtime.libraries import special
from tildefit.stats.families import tallied
from tildefit.stats.links import Link
from tildefit.tables.blocks import Sums

LARGEST_THETA = 1e6  # times the mean; beyond this, rounding hides the difference from a Poisson
_SMALLEST_THETA = 1e-8


def estimate_theta(
    encoded: Encoded, link: Link, coefficients: Floats, theta: float, largest: float
) -> tuple[float, float]:
    """Theta and its standard error, by Newton's method on its logarithm, kept within a bracket."""
    means = encoded.batches.map(partial(_means, link, encoded.columns.times(coefficients)))
    low, high, information = _SMALLEST_THETA, largest * 1.001, math.nan
    for _ in range(100):
        score, information = means.reduce(partial(_derivatives, theta)).totals.tolist()
        low, high = (theta, high) if score > 0 else (low, theta)
        bend = theta * information - score
        step = score / bend if bend > abs(score) / 2 else math.copysign(2.0, score)
        previous, theta = theta, min(theta * math.exp(step), largest)
        if abs(math.log(theta / previous)) < 1e-7:
            break
        if not low < theta < high:
            theta = math.sqrt(low * high)
    return theta, information**-0.5 if information > 0 and theta < largest else math.inf


def _means(link: Link, coefficients: Floats, batch: Batch) -> tuple[Batch, Floats]:
    return batch, link.mu(batch.predictor(coefficients))


def _derivatives(theta: float, fitted: tuple[Batch, Floats]) -> Sums:
    """The log likelihood's first derivative in theta, and minus its second."""
    batch, mu = fitted
    counts, weights = tallied(batch.response, batch.weighted(np.ones(len(mu))))
    surplus = (mu - batch.response) / (mu + theta)
    score = weights @ (special.digamma(theta + counts) - special.digamma(theta))
    information = weights @ (special.zeta(2, theta) - special.zeta(2, theta + counts))
    score += batch.total(surplus - np.log1p(mu / theta))
    information += batch.total((surplus - mu / theta) / (mu + theta))
    return Sums(np.array([score, information]))
