"""Functions of numbers, one row at a time."""

from collections.abc import Callable
from functools import reduce
from typing import Annotated, Any

import numpy as np

from tildefit.formula.functions.kinds import NUMBERS, Flag, Numbers, whole
from tildefit.formula.functions.signature import Function, Parameter
from tildefit.runtime.arrays import Floats
from tildefit.runtime.libraries import special


def elementwise(apply: Callable[..., Any], doc: str, *names: str) -> Function:
    return Function(apply, tuple(Parameter(name, NUMBERS) for name in names or "x"), doc)


def _log(x: Numbers, base: Numbers | None = None) -> Floats:
    """Logarithm: the natural one, unless a base is given."""
    if base is None:
        return np.log(x)
    # As in R, so that log(1000, 10) is 3 and not a hair below.
    if not np.ndim(base) and base in (2, 10):
        return np.log2(x) if base == 2 else np.log10(x)
    return np.log(x) / np.log(base)


def _round(x: Numbers, digits: Annotated[int, whole(-300, 300)] = 0) -> Floats:
    """The nearest number with so many decimals. A tie goes to the even one."""
    if digits == 0:
        return np.rint(x)
    # R measures the two candidates against x itself: 0.15 is below the half, though 1.5 is not.
    size, scale = np.abs(x), 10.0**digits
    floor = np.floor(size * scale)
    down, up = floor / scale, np.ceil(size * scale) / scale
    lower = (size - down < up - size) | ((size - down == up - size) & (floor % 2 == 0))
    return np.where(size * scale < 1e15, np.copysign(np.where(lower, down, up), x), x)


def _least(*x: Numbers, na_rm: Flag = False) -> Floats:
    """The least of its arguments in each row."""
    return reduce(np.fmin if na_rm else np.minimum, x)


def _greatest(*x: Numbers, na_rm: Flag = False) -> Floats:
    """The greatest of its arguments in each row."""
    return reduce(np.fmax if na_rm else np.maximum, x)


FUNCTIONS = {
    "abs": elementwise(np.abs, "Absolute value."),
    **dict.fromkeys(("sign", "signum"), elementwise(np.sign, "-1, 0 or 1.")),
    "sqrt": elementwise(np.sqrt, "Square root."),
    "cbrt": elementwise(np.cbrt, "Cube root."),
    "exp": elementwise(np.exp, "Exponential."),
    "expm1": elementwise(np.expm1, "exp(x) - 1, accurate near 0."),
    "log": Function.of(_log),
    "log2": elementwise(np.log2, "Logarithm to base 2."),
    "log10": elementwise(np.log10, "Logarithm to base 10."),
    "log1p": elementwise(np.log1p, "log(1 + x), accurate near 0."),
    "plogis": elementwise(lambda q: special.expit(q), "The logistic function.", "q"),
    "qlogis": elementwise(lambda p: special.logit(p), "Log odds.", "p"),
    "floor": elementwise(np.floor, "Rounded down."),
    **dict.fromkeys(("ceiling", "ceil"), elementwise(np.ceil, "Rounded up.")),
    "trunc": elementwise(np.trunc, "Rounded toward 0."),
    "rint": elementwise(np.rint, "The nearest whole number. A tie goes to the even one."),
    "round": Function.of(_round),
    "pmin": Function.of(_least),
    "pmax": Function.of(_greatest),
    "sin": elementwise(np.sin, "Sine."),
    "cos": elementwise(np.cos, "Cosine."),
    "tan": elementwise(np.tan, "Tangent."),
    "asin": elementwise(np.arcsin, "Arc sine."),
    "acos": elementwise(np.arccos, "Arc cosine."),
    "atan": elementwise(np.arctan, "Arc tangent."),
    "atan2": elementwise(np.arctan2, "The angle of the point (x, y).", "y", "x"),
    "sinh": elementwise(np.sinh, "Hyperbolic sine."),
    "cosh": elementwise(np.cosh, "Hyperbolic cosine."),
    "tanh": elementwise(np.tanh, "Hyperbolic tangent."),
    "asinh": elementwise(np.arcsinh, "Inverse hyperbolic sine."),
    "acosh": elementwise(np.arccosh, "Inverse hyperbolic cosine."),
    "atanh": elementwise(np.arctanh, "Inverse hyperbolic tangent."),
    "toDegrees": elementwise(np.degrees, "Radians to degrees."),
    "toRadians": elementwise(np.radians, "Degrees to radians."),
}
