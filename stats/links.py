"""Link functions: from the mean `mu` to the linear predictor `eta`, and back.

As in R, the inverses stay a rounding error away from the edge of their range, so that a fitted
probability is never exactly 0 or 1.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from tildefit.runtime.arrays import Floats
from tildefit.runtime.errors import choose

EPSILON = float(np.finfo(np.float64).eps)
_LOG_EPSILON = float(np.log(EPSILON))


@dataclass(frozen=True)
class Link:
    name: str
    eta: Callable[[Floats], Floats]
    mu: Callable[[Floats], Floats]
    slope: Callable[[Floats, Floats], Floats]
    """d mu / d eta, given eta and mu."""
    is_safe: bool = False
    """Whether every eta has a mean, and the means keep one sign."""

    def __reduce__(self) -> tuple[object, ...]:
        return link_named, (self.name,)


def _probability(mu: Floats) -> Floats:
    return np.minimum(np.maximum(mu, EPSILON), 1 - EPSILON)


def _floored(slope: Floats) -> Floats:
    return np.maximum(slope, EPSILON)


def _logistic(eta: Floats) -> Floats:
    odds: Floats = np.exp(eta.clip(_LOG_EPSILON, -_LOG_EPSILON))
    return odds / (1 + odds)


def _positive(eta: Floats) -> Floats:
    return np.where(eta > 0, eta, np.nan)


_ALL = (
    Link("identity", np.positive, np.positive, lambda eta, mu: np.ones_like(eta)),
    Link("log", np.log, lambda eta: np.maximum(np.exp(eta), 1e-150), lambda eta, mu: mu, True),
    Link("logit", special.logit, _logistic, lambda eta, mu: mu * (1 - mu), True),
    Link(
        "probit",
        special.ndtri,
        lambda eta: _probability(special.ndtr(eta)),
        lambda eta, mu: _floored(np.exp(-0.5 * eta**2) / np.sqrt(2 * np.pi)),
        True,
    ),
    Link(
        "cauchit",
        lambda mu: np.tan(np.pi * (mu - 0.5)),
        lambda eta: _probability(np.arctan2(1, -eta) / np.pi),
        lambda eta, mu: _floored(1 / (np.pi * (1 + eta**2))),
    ),
    Link(
        "cloglog",
        lambda mu: np.log(-np.log1p(-mu)),
        lambda eta: _probability(-np.expm1(-np.exp(eta))),
        lambda eta, mu: _floored(np.exp(eta - np.exp(eta))),
        True,
    ),
    Link("sqrt", np.sqrt, np.square, lambda eta, mu: 2 * _positive(eta)),
    Link("inverse", np.reciprocal, np.reciprocal, lambda eta, mu: -(mu**2)),
    Link("inverse_squared", lambda mu: mu**-2, lambda eta: eta**-0.5, lambda eta, mu: -(mu**3) / 2),
)

LINKS = {link.name: link for link in _ALL}


def link_named(name: object) -> Link:
    return choose("link", "inverse_squared" if name == "1/mu^2" else name, LINKS)
