"""The twelve ways to scale a column. Each is `(x - center) / divisor`."""

import math
from collections.abc import Callable
from typing import NamedTuple

from tildefit.runtime.errors import DataError, choose
from tildefit.scaling.moments import Moments


class Quantity(NamedTuple):
    name: str
    of: Callable[[Moments], float]


class Method(NamedTuple):
    center: Quantity
    divisor: Quantity

    def learn(self, column: str, moments: Moments) -> tuple[float, float]:
        """The center and the divisor for a column."""
        if not moments.count:
            raise DataError(f"{column} cannot be scaled: it has no values", column=column)
        if not math.isfinite(moments.range):
            raise DataError(f"{column} cannot be scaled: it holds an infinity", column=column)
        center, divisor = self.center.of(moments), self.divisor.of(moments)
        # The mean of 0.1, 0.2 and -0.3 is only rounding error.
        noise = 2**-51 * moments.norm_about(0) * math.sqrt(moments.count)
        cancelled = self.divisor in (_MEAN, _SUM) and abs(moments.sum) <= noise
        if cancelled or divisor == 0 or not math.isfinite(divisor):
            found = "0" if math.isfinite(divisor) else "undefined"
            raise DataError(
                f"{column} cannot be scaled: its {self.divisor.name} is {found}", column=column
            )
        return center, divisor


_ZERO = Quantity("0", lambda m: 0.0)
_MEAN = Quantity("mean", lambda m: m.mean)
_SUM = Quantity("sum", lambda m: m.sum)
_SD = Quantity("standard deviation", lambda m: m.sd)
_RANGE = Quantity("range", lambda m: m.range)

METHODS = {
    "standardization": Method(_MEAN, _SD),
    "unitization": Method(_MEAN, _RANGE),
    "unitization_zero_minimum": Method(Quantity("minimum", lambda m: m.min), _RANGE),
    "normalization": Method(
        Quantity("midrange", lambda m: m.min / 2 + m.max / 2),
        Quantity("half range", lambda m: m.range / 2),
    ),
    "normalization_2": Method(
        _MEAN, Quantity("largest deviation", lambda m: max(m.max - m.mean, m.mean - m.min))
    ),
    "normalization_3": Method(
        _MEAN, Quantity("root sum of squared deviations", lambda m: m.norm_about(m.mean))
    ),
    "quotient_sd": Method(_ZERO, _SD),
    "quotient_range": Method(_ZERO, _RANGE),
    "quotient_max": Method(_ZERO, Quantity("maximum", lambda m: m.max)),
    "quotient_mean": Method(_ZERO, _MEAN),
    "quotient_sum": Method(_ZERO, _SUM),
    "quotient_sqrt_ssq": Method(_ZERO, Quantity("root sum of squares", lambda m: m.norm_about(0))),
}


def method_named(name: object) -> Method:
    return choose("scaling method", name, METHODS)
