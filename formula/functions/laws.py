"""The mathematics of each distribution. `Law` says what each method may take for granted."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tildefit.formula.functions.probability import ByHazard, Discrete, Inverted, Law
from tildefit.formula.functions.special import (
    incomplete_beta,
    incomplete_gamma,
    lbeta,
    lchoose,
    log_beta_density,
    log_binomial,
    log_poisson,
    patched,
)
from tildefit.runtime.arrays import Floats, Mask
from tildefit.runtime.libraries import special


@dataclass(frozen=True)
class _Symmetric(Law):
    centre: Floats
    scale: Floats

    def support(self) -> tuple[Any, Any]:
        return -np.inf, np.inf

    def standard(self, x: Floats, lower: bool = True) -> Floats:
        """Mirrored for an upper tail, which makes it a lower one."""
        return (x - self.centre) / (self.scale if lower else -self.scale)

    def located(self, z: Floats, lower: bool) -> Floats:
        return self.centre + z * (self.scale if lower else -self.scale)


class Normal(_Symmetric):
    def log_density(self, x: Floats) -> Floats:
        return -0.5 * self.standard(x) ** 2 - np.log(self.scale) - math.log(math.tau) / 2

    def tail(self, x: Floats, lower: bool) -> Floats:
        return special.ndtr(self.standard(x, lower))

    def log_tail(self, x: Floats, lower: bool) -> Floats:
        return special.log_ndtr(self.standard(x, lower))

    def quantile(self, p: Floats, lower: bool) -> Floats:
        return self.located(special.ndtri(p), lower)

    def log_quantile(self, log_p: Floats, lower: bool) -> Floats:
        return self.located(special.ndtri_exp(log_p), lower)


class LogNormal(Normal):
    def support(self) -> tuple[Any, Any]:
        return 0.0, np.inf

    def standard(self, x: Floats, lower: bool = True) -> Floats:
        return super().standard(np.log(x), lower)

    def located(self, z: Floats, lower: bool) -> Floats:
        return np.exp(super().located(z, lower))

    def log_density(self, x: Floats) -> Floats:
        return np.where(x > 0, super().log_density(x) - np.log(x), -np.inf)


class Cauchy(_Symmetric):
    def log_density(self, x: Floats) -> Floats:
        return -_log1p_square(x - self.centre, self.scale) - np.log(np.pi * self.scale)

    def tail(self, x: Floats, lower: bool) -> Floats:
        return np.arctan2(1, self.standard(x, not lower)) / np.pi

    def quantile(self, p: Floats, lower: bool) -> Floats:
        # tan(π·(p - ½)), in a form that is exact at both ends as well as in the middle.
        z = np.sin(np.pi * (p - 0.5)) / np.sin(np.pi * np.minimum(p, 1 - p))
        return self.located(z, lower)


def _log1p_square(x: Floats, scale: Floats) -> Floats:
    """log(1 + (x / scale)²), even if the square overflows."""
    logs = np.log1p((x / scale) ** 2)
    return patched(logs, logs == np.inf, lambda x, s: 2 * (np.log(np.abs(x)) - np.log(s)), x, scale)


@dataclass(frozen=True)
class Student(Inverted):
    df: Floats

    def support(self) -> tuple[Any, Any]:
        return -np.inf, np.inf

    def log_density(self, x: Floats) -> Floats:
        df = self.df
        at_zero = -lbeta(df / 2, np.asarray(0.5)) - np.log(df) / 2
        return at_zero - (df + 1) / 2 * _log1p_square(x, np.sqrt(df))

    def tail(self, x: Floats, lower: bool) -> Floats:
        def near(law: Student, x: Floats) -> Floats:  # SciPy's is flat within 1e-8 of 0
            return 0.5 + x * law.density(x)

        def far(law: Student, x: Floats) -> Floats:  # SciPy's squares x, which overflows
            beyond = np.exp(law.log_density(x) + np.log(np.abs(x)) - np.log(law.df))
            return np.where(x < 0, beyond, 1 - beyond)

        x, size = x if lower else -x, np.abs(x)
        tails = self.where(size < 1e-5, near, x, rest=special.stdtr(self.df, x))
        return self.where(size > 1e100, far, x, rest=tails)

    def quantile(self, p: Floats, lower: bool) -> Floats:
        def near(law: Student, p: Floats) -> Floats:  # SciPy's loses digits toward the median
            share = special.betaincinv(0.5, law.df / 2, 1 - 2 * p)
            return np.sqrt(law.df * share / (1 - share))

        smaller = np.minimum(p, 1 - p)
        size = self.confirmed(-special.stdtrit(self.df, smaller), smaller, False, self.df)
        size = self.where((smaller > 0.499) & (size < 1), near, smaller, rest=size)
        return np.copysign(size, p - 0.5 if lower else 0.5 - p)


@dataclass(frozen=True)
class Gamma(Inverted):
    shape: Floats
    scale: Floats

    def log_density(self, x: Floats) -> Floats:
        z = x / self.scale
        logs = log_poisson(self.shape - 1, z)
        # A small shape does not survive the subtraction.
        small = (self.shape < 1e-3) & (z > 0)
        logs = patched(logs, small, lambda a, z: log_poisson(a, z) + np.log(a / z), self.shape, z)
        return logs - np.log(self.scale)

    def tail(self, x: Floats, lower: bool) -> Floats:
        return incomplete_gamma(self.shape, x / self.scale, lower)

    def quantile(self, p: Floats, lower: bool) -> Floats:
        inverse = special.gammaincinv if lower else special.gammainccinv
        return self.confirmed(self.scale * inverse(self.shape, p), p, lower, self.shape)


def _beta_quantile(a: Floats, b: Floats, p: Floats, lower: bool) -> Floats:
    return np.asarray((special.betaincinv if lower else special.betainccinv)(a, b, p))


@dataclass(frozen=True)
class Beta(Inverted):
    a: Floats
    b: Floats

    def support(self) -> tuple[Any, Any]:
        return 0.0, 1.0

    def log_density(self, x: Floats) -> Floats:
        return log_beta_density(self.a, self.b, x, 1 - x)

    def tail(self, x: Floats, lower: bool) -> Floats:
        return incomplete_beta(self.a, self.b, x, 1 - x, lower)

    def quantile(self, p: Floats, lower: bool) -> Floats:
        return self.confirmed(_beta_quantile(self.a, self.b, p, lower), p, lower, self.a, self.b)


@dataclass(frozen=True)
class Fisher(Inverted):
    """X / (X + n/m) has the beta distribution with shapes m/2 and n/2."""

    m: Floats
    n: Floats

    def _shares(self, x: Floats) -> tuple[Floats, Floats]:
        ratio = self.n / self.m
        return x / (x + ratio), ratio / (x + ratio)

    def log_density(self, x: Floats) -> Floats:
        share, rest = self._shares(x)
        slope: Floats = 2 * np.log(rest) + np.log(self.m / self.n)
        return log_beta_density(self.m / 2, self.n / 2, share, rest) + slope

    def tail(self, x: Floats, lower: bool) -> Floats:
        return incomplete_beta(self.m / 2, self.n / 2, *self._shares(x), lower)

    def quantile(self, p: Floats, lower: bool) -> Floats:
        a, b = self.m / 2, self.n / 2
        share = _beta_quantile(a, b, p, lower)
        rest = patched(1 - share, share > 0.999, _beta_quantile, b, a, p, not lower)
        return self.confirmed(share / rest * (b / a), p, lower, a, b)


@dataclass(frozen=True)
class Exponential(ByHazard):
    rate: Floats

    def log_density(self, x: Floats) -> Floats:
        return np.log(self.rate) - self.hazard(x)

    def hazard(self, x: Floats) -> Floats:
        return self.rate * x

    def at_hazard(self, hazard: Floats) -> Floats:
        return hazard / self.rate


@dataclass(frozen=True)
class Weibull(ByHazard):
    shape: Floats
    scale: Floats

    def log_density(self, x: Floats) -> Floats:
        power = special.xlogy(self.shape - 1, x / self.scale)
        return np.log(self.shape / self.scale) + power - self.hazard(x)

    def hazard(self, x: Floats) -> Floats:
        return np.power(x / self.scale, self.shape)

    def at_hazard(self, hazard: Floats) -> Floats:
        return self.scale * np.power(hazard, 1 / self.shape)


@dataclass(frozen=True)
class Pareto(ByHazard):
    scale: Floats
    shape: Floats

    def support(self) -> tuple[Any, Any]:
        return self.scale, np.inf

    def log_density(self, x: Floats) -> Floats:
        return np.log(self.shape / x) - self.hazard(x)

    def hazard(self, x: Floats) -> Floats:
        return self.shape * np.log1p((x - self.scale) / self.scale)

    def at_hazard(self, hazard: Floats) -> Floats:
        return self.scale * np.exp(hazard / self.shape)


@dataclass(frozen=True)
class Uniform(Law):
    low: Floats
    high: Floats

    def support(self) -> tuple[Any, Any]:
        return self.low, self.high

    def rules(self) -> Mapping[str, Mask]:
        return {"lower < upper": self.low < self.high}

    def density(self, x: Floats) -> Floats:
        return np.ones_like(x) / (self.high - self.low)

    def log_density(self, x: Floats) -> Floats:
        return np.log(self.density(x))

    def tail(self, x: Floats, lower: bool) -> Floats:
        return (x - self.low if lower else self.high - x) / (self.high - self.low)

    def quantile(self, p: Floats, lower: bool) -> Floats:
        start, end = (self.low, self.high) if lower else (self.high, self.low)
        return np.where(p < 0.5, start + p * (end - start), end - (1 - p) * (end - start))


@dataclass(frozen=True)
class Triangular(Law):
    low: Floats
    mode: Floats
    high: Floats

    def support(self) -> tuple[Any, Any]:
        return self.low, self.high

    def rules(self) -> Mapping[str, Mask]:
        return {
            "lower < upper": self.low < self.high,
            "lower <= mode": self.low <= self.mode,
            "mode <= upper": self.mode <= self.high,
        }

    def _widths(self) -> tuple[Floats, Floats, Floats]:
        return self.mode - self.low, self.high - self.mode, self.high - self.low

    def _mirrored(self) -> "Triangular":
        return Triangular(-self.high, -self.mode, -self.low)

    def density(self, x: Floats) -> Floats:
        rise, fall, width = self._widths()
        # A side of no width gives infinity, or NaN at its foot. The other side wins both.
        return 2 / width * np.fmin((x - self.low) / rise, (self.high - x) / fall)

    def log_density(self, x: Floats) -> Floats:
        return np.log(self.density(x))

    def tail(self, x: Floats, lower: bool) -> Floats:
        if not lower:
            return self._mirrored().tail(-x, True)
        rise, fall, width = self._widths()
        beyond = rise + (x - self.mode) * (1 + (self.high - x) / fall)
        before = (x - self.low) / rise * (x - self.low)
        return np.minimum(np.where(x <= self.mode, before, beyond) / width, 1)

    def quantile(self, p: Floats, lower: bool) -> Floats:
        if not lower:
            return -self._mirrored().quantile(p, True)
        rise, fall, width = self._widths()
        beyond = self.mode + (p * width - rise) / (1 + np.sqrt((1 - p) * width / fall))
        return np.where(p * width <= rise, self.low + np.sqrt(p * width * rise), beyond)


@dataclass(frozen=True)
class Geometric(Discrete, ByHazard):
    chance: Floats

    def support(self) -> tuple[Any, Any]:
        return 0.0, np.where(self.chance == 1, 0.0, np.inf)

    def log_density(self, x: Floats) -> Floats:
        return np.log(self.chance) + special.xlog1py(x, -self.chance)

    def hazard(self, x: Floats) -> Floats:
        return -(x + 1) * np.log1p(-self.chance)

    def at_hazard(self, hazard: Floats) -> Floats:
        trials: Floats = hazard / -np.log1p(-self.chance) * (1 - 1e-15)  # forgive its rounding
        return np.where(trials > 1, np.ceil(trials) - 1, 0.0)

    def least_count(self, p: Floats, lower: bool) -> Floats:
        return ByHazard.quantile(self, p, lower)


def _near_normal(
    p: Floats, lower: bool, mean: Floats, variance: Floats, lean: Floats | int
) -> Floats:
    """Cornish and Fisher's guess at a quantile. `lean` is the third cumulant over the second."""
    z = special.ndtri(p) * (1 if lower else -1)
    return mean + np.sqrt(variance) * z + lean * (z * z - 1) / 6


@dataclass(frozen=True)
class Poisson(Discrete):
    mean: Floats

    def log_density(self, x: Floats) -> Floats:
        return log_poisson(x, self.mean)

    def tail(self, x: Floats, lower: bool) -> Floats:
        return incomplete_gamma(x + 1, self.mean, not lower)

    def least_count(self, p: Floats, lower: bool) -> Floats:
        return self.search(_near_normal(p, lower, self.mean, self.mean, 1), p, lower)


@dataclass(frozen=True)
class Binomial(Discrete):
    trials: Floats
    chance: Floats

    def support(self) -> tuple[Any, Any]:
        return 0.0, self.trials

    def log_density(self, x: Floats) -> Floats:
        return _log_successes(x, self.trials, self.chance, 1 - self.chance)

    def tail(self, x: Floats, lower: bool) -> Floats:
        return incomplete_beta(x + 1, self.trials - x, self.chance, 1 - self.chance, not lower)

    def least_count(self, p: Floats, lower: bool) -> Floats:
        mean, miss = self.trials * self.chance, 1 - self.chance
        return self.search(_near_normal(p, lower, mean, mean * miss, 2 * miss - 1), p, lower)


def _log_successes(k: Floats, trials: Floats, chance: Floats, miss: Floats) -> Floats:
    return log_binomial(k, trials - k, chance, miss, lchoose(trials, np.minimum(k, trials - k)))


@dataclass(frozen=True)
class Hypergeometric(Discrete):
    population: Floats
    hits: Floats
    drawn: Floats

    def support(self) -> tuple[Any, Any]:
        forced = self.drawn + self.hits - self.population
        return np.maximum(forced, 0.0), np.minimum(self.hits, self.drawn)

    def rules(self) -> Mapping[str, Mask]:
        low, high = self.support()
        return {
            "nSuccesses <= populationSize": self.hits <= self.population,
            "sampleSize <= populationSize": self.drawn <= self.population,
            # A tail is a sum of up to nine times the square root of this many terms.
            "its least and greatest outcomes to be at most 1,000,000 apart": high - low <= 1e6,
        }

    def log_density(self, x: Floats) -> Floats:
        # Two binomial counts, given their sum. Any chance would do; this one keeps each term small.
        shares = self.drawn / self.population, (self.population - self.drawn) / self.population
        return (
            _log_successes(x, self.hits, *shares)
            + _log_successes(self.drawn - x, self.population - self.hits, *shares)
            - _log_successes(self.drawn, self.population, *shares)
        )

    def tail(self, x: Floats, lower: bool) -> Floats:
        # Sum the tail that leads away from the mean. Many hits are few misses.
        is_low = x + 0.5 < self.drawn * self.hits / self.population
        hits = np.where(is_low, self.hits, self.population - self.hits)
        law = Hypergeometric(self.population, hits, self.drawn)
        tails = law._sum_down(np.where(is_low, x, self.drawn - x - 1))
        return np.where(is_low == lower, tails, 1 - tails)

    def _sum_down(self, x: Floats) -> Floats:
        """P(X ≤ x), from the ratios of neighbouring terms, 16 at a time until they vanish."""
        total, term, rows = np.ones_like(x), np.ones_like(x), np.arange(len(x))
        steps = np.arange(16.0)[:, None]
        while len(rows):
            law, k = self.take(rows), x[rows] - steps
            misses_left = law.population - law.hits - law.drawn + k
            ratios = k * misses_left / ((law.hits + 1 - k) * (law.drawn + 1 - k))
            terms = term * np.cumprod(ratios, axis=0)
            total[rows] += terms.sum(axis=0)
            going = terms[-1] > 1e-17 * total[rows]
            rows, term, steps = rows[going], terms[-1, going], steps + len(steps)
        return np.exp(self.log_density(x) + np.log(total))

    def least_count(self, p: Floats, lower: bool) -> Floats:
        share, left = self.hits / self.population, 1 - self.drawn / self.population
        mean, lean = self.drawn * share, (1 - 2 * share) * (2 * left - 1)
        return self.search(_near_normal(p, lower, mean, mean * (1 - share) * left, lean), p, lower)
