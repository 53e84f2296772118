"""The response distributions of a GLM. The solver never asks which one it has."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import special

from tildefit.runtime.arrays import Floats
from tildefit.runtime.errors import OptionError, choose
from tildefit.stats.links import Link, link_named

_TINY = 1e-300


class Support(NamedTuple):
    """The values that a response may take."""

    described: str
    low: float = -math.inf
    high: float = math.inf
    includes_low: bool = True

    def excludes(self, y: Floats) -> np.ndarray:
        return (y < self.low if self.includes_low else y <= self.low) | (y > self.high)


_NOT_NEGATIVE = Support("0 or more", 0)
_POSITIVE = Support("above 0", 0, includes_low=False)


class Totals(NamedTuple):
    """What the likelihood needs of the data, besides the deviance."""

    rows: float
    weight: float
    constant: float
    """The sum of `Family.constant`."""


@dataclass(frozen=True)
class Family:
    link: Link

    name: ClassVar[str]
    default_link: ClassVar[str]
    has_dispersion: ClassVar[bool] = True
    """Whether the dispersion is estimated. If not, it is 1."""
    counts: ClassVar[bool] = False
    """Whether its likelihood is that of whole numbers."""

    @property
    def support(self) -> Support:
        return Support("any number")

    def variance(self, mu: Floats) -> Floats:
        raise NotImplementedError

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        raise NotImplementedError

    def starting_mean(self, y: Floats, weights: Floats | None) -> Floats:
        return y

    def constant(self, y: Floats, weights: Floats, trials: Floats | None) -> float:
        """The part of -2 log likelihood that the fit does not change."""
        return 0.0

    def minus_two_log_likelihood(self, deviance: float, totals: Totals) -> float:
        return math.nan


@dataclass(frozen=True)
class Gaussian(Family):
    name = "gaussian"
    default_link = "identity"

    def variance(self, mu: Floats) -> Floats:
        return np.ones_like(mu)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return (y - mu) ** 2

    def constant(self, y: Floats, weights: Floats, trials: Floats | None) -> float:
        return -float(np.log(weights, out=np.zeros(len(y)), where=weights > 0).sum())

    def minus_two_log_likelihood(self, deviance: float, totals: Totals) -> float:
        return totals.rows * (_log(2 * math.pi * deviance / totals.rows) + 1) + totals.constant


@dataclass(frozen=True)
class QuasiBinomial(Family):
    name = "quasibinomial"
    default_link = "logit"

    @property
    def support(self) -> Support:
        return Support("from 0 to 1", 0, 1)

    def variance(self, mu: Floats) -> Floats:
        return mu * (1 - mu)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        if np.dot(y, 1 - y) == 0:  # all 0 or 1, which needs only one logarithm
            return -2 * np.log(np.abs(1 - y - mu))
        return 2 * (_log_ratio(y, mu) + _log_ratio(1 - y, 1 - mu))

    def starting_mean(self, y: Floats, weights: Floats | None) -> Floats:
        return (y + 0.5) / 2 if weights is None else (weights * y + 0.5) / (weights + 1)


@dataclass(frozen=True)
class Binomial(QuasiBinomial):
    name = "binomial"
    has_dispersion = False
    counts = True

    def constant(self, y: Floats, weights: Floats, trials: Floats | None) -> float:
        mixed = np.flatnonzero((y > 0) & (y < 1) & (weights > 0))
        y, weights = y[mixed], weights[mixed]
        trials = weights if trials is None else trials[mixed]
        ways = -np.log1p(trials) - special.betaln(trials * y + 1, trials * (1 - y) + 1)
        return -2 * float(weights @ (ways / trials - special.entr(y) - special.entr(1 - y)))

    def minus_two_log_likelihood(self, deviance: float, totals: Totals) -> float:
        return deviance + totals.constant


@dataclass(frozen=True)
class QuasiPoisson(Family):
    name = "quasipoisson"
    default_link = "log"

    @property
    def support(self) -> Support:
        return _NOT_NEGATIVE

    def variance(self, mu: Floats) -> Floats:
        return mu

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return 2 * (_log_ratio(y, mu) - (y - mu))

    def starting_mean(self, y: Floats, weights: Floats | None) -> Floats:
        return y + 0.1


@dataclass(frozen=True)
class Poisson(QuasiPoisson):
    name = "poisson"
    has_dispersion = False
    counts = True

    def constant(self, y: Floats, weights: Floats, trials: Floats | None) -> float:
        y, weights = tallied(y, weights)
        return 2 * float(weights @ (special.gammaln(y + 1) + y - special.xlogy(y, y)))

    def minus_two_log_likelihood(self, deviance: float, totals: Totals) -> float:
        return deviance + totals.constant


@dataclass(frozen=True)
class Gamma(Family):
    name = "gamma"
    default_link = "inverse"

    @property
    def support(self) -> Support:
        return _POSITIVE

    def variance(self, mu: Floats) -> Floats:
        return mu**2

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        ratio = y / mu
        return 2 * (ratio - 1 - np.log(ratio))

    def constant(self, y: Floats, weights: Floats, trials: Floats | None) -> float:
        return 2 * float(weights @ np.log(y))

    def minus_two_log_likelihood(self, deviance: float, totals: Totals) -> float:
        if deviance <= 0:
            return -math.inf
        shape = totals.weight / deviance
        if shape < 1e4:
            normaliser = math.lgamma(shape) - shape * (math.log(shape) - 1)
        else:  # the same by Stirling's series, where those terms would cancel
            normaliser = math.log(2 * math.pi / shape) / 2 + 1 / (12 * shape)
        return totals.weight * (1 + 2 * normaliser) + totals.constant


@dataclass(frozen=True)
class InverseGaussian(Family):
    name = "inverse_gaussian"
    default_link = "inverse_squared"

    @property
    def support(self) -> Support:
        return _POSITIVE

    def variance(self, mu: Floats) -> Floats:
        return mu**2 * mu

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return (y / mu - 1) ** 2 / y

    def constant(self, y: Floats, weights: Floats, trials: Floats | None) -> float:
        return 3 * float(weights @ np.log(y))

    def minus_two_log_likelihood(self, deviance: float, totals: Totals) -> float:
        return totals.weight * (1 + _log(2 * math.pi * deviance / totals.weight)) + totals.constant


@dataclass(frozen=True)
class Tweedie(Family):
    power: float

    name = "tweedie"
    default_link = "log"

    @property
    def support(self) -> Support:
        return (
            Support("any number")
            if not self.power
            else _NOT_NEGATIVE
            if self.power < 2
            else _POSITIVE
        )

    def variance(self, mu: Floats) -> Floats:
        return np.exp(self.power * np.log(mu)) if self.power else np.ones_like(mu)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        if limit := {0.0: Gaussian, 1.0: QuasiPoisson, 2.0: Gamma}.get(self.power):
            return limit(self.link).unit_deviance(y, mu)
        # In terms of y / mu, by expm1, so that a power near 1 or 2 loses nothing.
        a, b, ratio = 1 - self.power, 2 - self.power, y / mu
        logarithm = np.log(np.where(ratio > 0, ratio, 1.0))
        second = np.where(ratio > 0, np.expm1(b * logarithm), -1.0) / b
        first = ratio * np.expm1(a * logarithm) / a
        return np.asarray(2 * np.exp(b * np.log(mu)) * (first - second))


def _log(x: float) -> float:
    return math.log(x) if x > 0 else -math.inf


def _log_ratio(y: Floats, mu: Floats) -> Floats:
    """y log(y / mu), and 0 at y = 0. SciPy's xlogy is not vectorised."""
    return y * np.log(np.maximum(y / mu, _TINY))


def tallied(y: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Small counts as their distinct values with summed weights, to spare a costly function."""
    if len(y) > 1000 and y.max() < len(y) / 8 and ((whole := y.astype(np.intp)) == y).all():
        totals = np.bincount(whole, weights).astype(np.float64)
        return np.arange(float(len(totals))), totals
    return y, weights


FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        Gaussian,
        Binomial,
        Poisson,
        Gamma,
        InverseGaussian,
        QuasiBinomial,
        QuasiPoisson,
        Tweedie,
    )
}
_R_SPELLINGS = {"Gamma": "gamma", "inverse.gaussian": "inverse_gaussian"}


def family_named(name: object, link: object = None, power: float | None = None) -> Family:
    family = choose("family", _R_SPELLINGS.get(str(name), name), FAMILIES)
    chosen = link_named(family.default_link if link is None else link)
    if family is not Tweedie:
        if power is not None:
            raise OptionError(f"power= is for the tweedie family, not {family.name}")
        return family(chosen)
    if not isinstance(power, Real) or not (power == 0 or 1 <= float(power) < math.inf):
        raise OptionError(
            f"the tweedie family needs power=, 0 or at least 1, not {power!r};"
            " between 1 and 2 suits amounts that can be zero"
        )
    return Tweedie(chosen, float(power))
