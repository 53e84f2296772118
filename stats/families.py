"""The response distributions of a GLM. The solver never asks which one it has."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tildefit.matrix.batch import Batch
from tildefit.runtime.arrays import Floats
from tildefit.runtime.errors import OptionError, choose
from tildefit.runtime.libraries import special
from tildefit.runtime.options import positive
from tildefit.runtime.plain import fields_of, from_plain
from tildefit.stats.links import LINKS, Link, link_named

_TINY = 1e-300
_PRIOR_SHAPE = 3.0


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
    canonical_link: ClassVar[str | None] = None
    """The link whose slope is the variance itself, if there is one."""
    is_share: ClassVar[bool] = False
    """Whether the response is a share of successes."""
    counts: ClassVar[bool] = False
    """Whether its likelihood is that of whole numbers."""

    @property
    def support(self) -> Support:
        return Support("any number")

    def to_plain(self) -> dict[str, Any]:
        return vars(self) | {"name": self.name, "link": self.link.name}

    @staticmethod
    def from_plain(plain: dict[str, Any]) -> "Family":
        family: Any = FAMILIES[plain["name"]]
        link = LINKS[plain["link"]]
        result: Family = family(
            link,
            *(from_plain(kind, plain[name]) for name, kind in list(fields_of(family).items())[1:]),
        )
        return result

    @property
    def parameters(self) -> int:
        """Those that are estimated besides the coefficients."""
        return int(self.has_dispersion)

    def variance(self, mu: Floats) -> Floats:
        raise NotImplementedError

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        raise NotImplementedError

    def deviance(self, batch: Batch, eta: Floats, mu: Floats) -> float:
        """The weighted sum of unit deviances. Some families have a way with fewer logarithms."""
        return batch.total(self.unit_deviance(batch.response, mu))

    def excess_power(self, mu: Floats) -> Floats | float | None:
        """d log(variance) / d log(mu) - 1, if that always lies above 0 and is at most 1."""
        return None

    def starting_mean(self, y: Floats, weights: Floats | None, mean: float) -> Floats:
        """The response, nudged away from the edge of the support."""
        return np.maximum(y, mean / 20 or 0.1) if self.support.low == 0 else y

    def constant(self, y: Floats, weights: Floats, trials: Floats | None) -> float:
        """The part of -2 log likelihood that the fit does not change."""
        return 0.0

    def minus_two_log_likelihood(self, deviance: float, totals: Totals) -> float:
        return math.nan


@dataclass(frozen=True)
class Gaussian(Family):
    name = "gaussian"
    default_link = canonical_link = "identity"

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
    default_link = canonical_link = "logit"
    is_share = True

    @property
    def support(self) -> Support:
        return Support("from 0 to 1", 0, 1)

    def variance(self, mu: Floats) -> Floats:
        return mu * (1 - mu)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return 2 * (y * _log1p((y - mu) / mu) + (1 - y) * _log1p((mu - y) / (1 - mu)))

    def deviance(self, batch: Batch, eta: Floats, mu: Floats) -> float:
        if np.dot(y := batch.response, failures := 1 - y) != 0:
            return super().deviance(batch, eta, mu)
        chances = np.abs(failures - mu)
        if batch.weights is not None:
            return -2 * batch.total(np.log(chances))
        # No chance is below 1e-16, so sixteen can share one logarithm.
        grouped, rest = chances[len(y) % 16 :].reshape(16, -1), chances[: len(y) % 16]
        return -2 * float(np.log(grouped.prod(axis=0)).sum() + np.log(rest).sum())

    def starting_mean(self, y: Floats, weights: Floats | None, mean: float) -> Floats:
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
        best = _stirling(trials) - _stirling(trials * y) - _stirling(trials * (1 - y))
        return -2 * float(weights @ (best / trials))

    def minus_two_log_likelihood(self, deviance: float, totals: Totals) -> float:
        return deviance + totals.constant


@dataclass(frozen=True)
class QuasiPoisson(Family):
    name = "quasipoisson"
    default_link = "log"
    canonical_link: ClassVar[str | None] = "log"

    @property
    def support(self) -> Support:
        return _NOT_NEGATIVE

    def variance(self, mu: Floats) -> Floats:
        return mu

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return 2 * (_log_ratio(y, mu) - (y - mu))

    def deviance(self, batch: Batch, eta: Floats, mu: Floats) -> float:
        if batch.log_y is None or self.link.name != self.canonical_link:
            return super().deviance(batch, eta, mu)
        units = batch.log_y - eta
        units *= batch.response
        units += mu
        return 2 * batch.total(np.subtract(units, batch.response, out=units))

    def starting_mean(self, y: Floats, weights: Floats | None, mean: float) -> Floats:
        # The mean of a gamma prior, updated by the count.
        return (y + _PRIOR_SHAPE) * (mean / (mean + _PRIOR_SHAPE) or 0.1)


@dataclass(frozen=True)
class Poisson(QuasiPoisson):
    name = "poisson"
    has_dispersion = False
    counts = True

    def constant(self, y: Floats, weights: Floats, trials: Floats | None) -> float:
        y, weights = tallied(y, weights)
        return 2 * float(weights @ _stirling(y))

    def minus_two_log_likelihood(self, deviance: float, totals: Totals) -> float:
        return deviance + totals.constant


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    theta: float = math.inf
    """The shape. The variance is mu + mu² / theta."""
    is_estimated: bool = True

    name = "negative_binomial"
    canonical_link = None

    def variance(self, mu: Floats) -> Floats:
        return mu + mu**2 / self.theta

    def excess_power(self, mu: Floats) -> Floats:
        return mu / (mu + self.theta)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        # Arranged so that no two terms of the size of y cancel.
        theta = self.theta
        return 2 * (
            y * _log1p(theta * (y - mu) / (mu * (y + theta)))
            - theta * _log1p((y - mu) / (mu + theta))
        )

    def constant(self, y: Floats, weights: Floats, trials: Floats | None) -> float:
        y, weights = tallied(y, weights)
        best = _stirling(y + self.theta) - _stirling(self.theta) - _stirling(y)
        return -2 * float(weights @ (best - np.log1p(y / self.theta)))

    @property
    def parameters(self) -> int:
        return int(self.is_estimated)


@dataclass(frozen=True)
class Gamma(Family):
    name = "gamma"
    default_link = "inverse"

    @property
    def support(self) -> Support:
        return _POSITIVE

    def variance(self, mu: Floats) -> Floats:
        return mu**2

    def excess_power(self, mu: Floats) -> float:
        return 1.0

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        ratio = y / mu
        return 2 * (ratio - 1 - np.log(ratio))

    def constant(self, y: Floats, weights: Floats, trials: Floats | None) -> float:
        return 2 * float(weights @ np.log(y))

    def minus_two_log_likelihood(self, deviance: float, totals: Totals) -> float:
        if deviance <= 0:
            return -math.inf
        shape = totals.weight / deviance
        normaliser = float(_stirling(shape)) - math.log(shape)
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

    def excess_power(self, mu: Floats) -> float | None:
        return self.power - 1 if 1 < self.power <= 2 else None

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


def _log1p(x: Floats) -> Floats:
    """Finite at -1, where it is multiplied by 0."""
    return np.log1p(np.maximum(x, 2.0**-53 - 1))


def _log_ratio(y: Floats, mu: Floats) -> Floats:
    """y log(y / mu), and 0 at y = 0. SciPy's xlogy is not vectorised."""
    if y.max(initial=0) > 1e6:  # the rounding of the ratio would show
        return y * _log1p((y - mu) / mu)
    return y * np.log(np.maximum(y / mu, _TINY))


def _stirling(x: Any) -> Any:
    """log(x!) - x log(x) + x, by Stirling's series where those terms would cancel."""
    large = np.maximum(x, 1e3)
    series = np.log(2 * np.pi * large) / 2 + (1 - 1 / (30 * large**2)) / (12 * large)
    return np.where(x < 1e3, special.gammaln(x + 1) - special.xlogy(x, x) + x, series)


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
        NegativeBinomial,
    )
}
_R_SPELLINGS = {"Gamma": "gamma", "inverse.gaussian": "inverse_gaussian"}


def family_named(
    name: object, link: object = None, power: float | None = None, theta: float | None = None
) -> Family:
    choose("family", name := _R_SPELLINGS.get(str(name), name), {**FAMILIES, "multinomial": Family})
    family = FAMILIES[str(name)]
    chosen = link_named(family.default_link if link is None else link)
    for option, value, owner in ("power", power, Tweedie), ("theta", theta, NegativeBinomial):
        if value is not None and family is not owner:
            raise OptionError(f"{option}= is for the {owner.name} family, not {family.name}")
    if theta is not None:
        return NegativeBinomial(chosen, positive("theta", theta), is_estimated=False)
    if family is not Tweedie:
        return family(chosen)
    if (
        isinstance(power, bool)
        or not isinstance(power, Real)
        or not (power == 0 or 1 <= float(power) < math.inf)
    ):
        raise OptionError(
            f"the tweedie family needs power=, 0 or at least 1, not {power!r};"
            " between 1 and 2 suits amounts that can be zero"
        )
    return Tweedie(chosen, float(power))
