"""Count, extremes and moments of a column, in one pass."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from tildefit.runtime.arrays import Floats


def present(values: Floats) -> Floats:
    """The values that are not missing."""
    return values[~np.isnan(values)] if np.isnan(values.sum()) else values


def finite(values: Floats) -> Floats:
    return values if np.isfinite(values.sum()) else values[np.isfinite(values)]


@dataclass(frozen=True)
class Moments:
    """Sums of the powers of `x - origin`, from the 0th up, of the values that are not missing.

    The origin stays within rounding of the mean, so nothing cancels even at a mean of 1e9. Unlike
    a rounded mean it is exact, and the first power carries the difference.
    """

    origin: float
    powers: tuple[float, ...]
    sum: float
    min: float
    max: float

    @classmethod
    def of(cls, values: Floats, order: int = 2) -> Self:
        values = present(np.ascontiguousarray(values))
        if not values.size:
            return cls(0.0, (0.0,) * (order + 1), 0.0, math.inf, -math.inf)
        total, low, high = float(values.sum()), float(values.min()), float(values.max())
        origin = min(max(total / values.size, low), high)
        deviations = power = values - origin
        powers = [float(values.size), float(deviations.sum())]
        for exponent in range(2, order + 1):
            powers.append(float(np.einsum("i,i", power, deviations)))
            power = power * deviations if exponent < order else power
        return cls(origin, tuple(powers), total, low, high)

    @classmethod
    def up_to_fourth(cls, values: Floats) -> Self:
        return cls.of(values, 4)

    def merge(self, other: Self) -> "Moments":
        if not (self.count and other.count):
            return self if self.count else other
        share = other.count / (self.count + other.count)
        origin = self.origin + (other.origin - self.origin) * share
        ours, theirs = self._about(origin - self.origin), other._about(origin - other.origin)
        return Moments(
            origin,
            tuple(a + b for a, b in zip(ours, theirs, strict=True)),
            self.sum + other.sum,
            min(self.min, other.min),
            max(self.max, other.max),
        )

    def _about(self, shift: float) -> list[float]:
        """The sums of powers about `origin + shift`, by the binomial theorem."""
        powers = list(self.powers)
        for done in range(1, len(powers)):
            for k in range(len(powers) - 1, done - 1, -1):
                powers[k] -= shift * powers[k - 1]
        return powers

    def _central(self, order: int) -> float:
        return self._about(self.powers[1] / self.count)[order] if self.count else math.nan

    @property
    def count(self) -> int:
        return int(self.powers[0])

    @property
    def mean(self) -> float:
        return self.origin + self.powers[1] / self.count if self.count else math.nan

    @property
    def squared_deviations(self) -> float:
        return max(self._central(2), 0.0)

    @property
    def variance(self) -> float:
        return self.squared_deviations / (self.count - 1) if self.count > 1 else math.nan

    @property
    def sd(self) -> float:
        return math.sqrt(self.variance)

    @property
    def range(self) -> float:
        return self.max - self.min

    def norm_about(self, center: float) -> float:
        """The root of the sum of squares of `x - center`."""
        between = math.sqrt(self.count) * (self.mean - center)
        return math.hypot(math.sqrt(self.squared_deviations), between)

    def standardized(self, order: int) -> float:
        """The population moment of `(x - mean) / sd`."""
        spread = np.float64(self.squared_deviations / self.count) ** (order / 2)
        return float(self._central(order) / self.count / spread) if spread else math.nan
