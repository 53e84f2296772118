"""Link functions: from the mean `mu` to the linear predictor `eta`, and back.

As in R, a fitted probability stays a rounding error away from 0 and 1. The solver needs more than
that in the tails, and takes it from `logarithms`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tildefit.runtime.arrays import Floats
from tildefit.runtime.errors import choose
from tildefit.runtime.libraries import special

EPSILON = float(np.finfo(np.float64).eps)
_LOG_EPSILON = float(np.log(EPSILON))


class Logarithms(NamedTuple):
    mu: Floats
    complement: Floats
    """Of 1 - mu."""
    slope: Floats


@dataclass(frozen=True)
class Link:
    name: str
    eta: Callable[[Floats], Floats]
    mu: Callable[[Floats], Floats]
    slope: Callable[[Floats, Floats], Floats]
    """d mu / d eta, given eta and mu."""
    logarithms: Callable[[Floats], Logarithms] | None = None
    """For the links whose means are probabilities."""

    @property
    def is_positive(self) -> bool:
        """Whether every eta has a mean, and that mean is above 0."""
        return self.name == "log" or self.logarithms is not None

    def __reduce__(self) -> tuple[object, ...]:
        return link_named, (self.name,)


def _probability(mu: Floats) -> Floats:
    return np.minimum(np.maximum(mu, EPSILON), 1 - EPSILON)


def _logistic(eta: Floats) -> Floats:
    odds: Floats = np.exp(eta.clip(_LOG_EPSILON, -_LOG_EPSILON))
    return odds / (1 + odds)


def _logit_logarithms(eta: Floats) -> Logarithms:
    mu, complement = special.log_expit(eta), special.log_expit(-eta)
    return Logarithms(mu, complement, mu + complement)


def _probit_logarithms(eta: Floats) -> Logarithms:
    slope = -(eta**2 + np.log(2 * np.pi)) / 2
    return Logarithms(special.log_ndtr(eta), special.log_ndtr(-eta), slope)


def _cauchit_logarithms(eta: Floats) -> Logarithms:
    mu, complement = (np.log(np.arctan2(1, x) / np.pi) for x in (-eta, eta))
    return Logarithms(mu, complement, -np.log(np.pi * (1 + eta**2)))


def _cloglog_logarithms(eta: Floats) -> Logarithms:
    hazard = np.exp(eta := np.minimum(eta, 20.0))
    return Logarithms(np.where(eta < -40, eta, np.log(-np.expm1(-hazard))), -hazard, eta - hazard)


_ALL = (
    Link("identity", np.positive, np.positive, lambda eta, mu: np.ones_like(eta)),
    Link("log", np.log, lambda eta: np.maximum(np.exp(eta), 1e-150), lambda eta, mu: mu),
    Link(
        "logit",
        lambda mu: np.log(mu / (1 - mu)),
        _logistic,
        lambda eta, mu: mu * (1 - mu),
        _logit_logarithms,
    ),
    Link(
        "probit",
        lambda mu: special.ndtri(mu),
        lambda eta: _probability(special.ndtr(eta)),
        lambda eta, mu: np.exp(-0.5 * eta**2) / np.sqrt(2 * np.pi),
        _probit_logarithms,
    ),
    Link(
        "cauchit",
        lambda mu: np.tan(np.pi * (mu - 0.5)),
        lambda eta: _probability(np.arctan2(1, -eta) / np.pi),
        lambda eta, mu: 1 / (np.pi * (1 + eta**2)),
        _cauchit_logarithms,
    ),
    Link(
        "cloglog",
        lambda mu: np.log(-np.log1p(-mu)),
        lambda eta: _probability(-np.expm1(-np.exp(eta))),
        lambda eta, mu: np.exp(eta - np.exp(eta)),
        _cloglog_logarithms,
    ),
    Link("sqrt", np.sqrt, np.square, lambda eta, mu: np.where(eta > 0, 2 * eta, np.nan)),
    Link("inverse", np.reciprocal, np.reciprocal, lambda eta, mu: -(mu**2)),
    Link("inverse_squared", lambda mu: mu**-2, lambda eta: eta**-0.5, lambda eta, mu: -(mu**3) / 2),
)

LINKS = {link.name: link for link in _ALL}


def link_named(name: object) -> Link:
    return choose("link", "inverse_squared" if name == "1/mu^2" else name, LINKS)
