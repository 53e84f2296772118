"""Checks on the options that users pass."""

import inspect
import math
from collections.abc import Callable, Collection, Iterable
from functools import wraps
from numbers import Integral, Real
from typing import ParamSpec, TypeVar

from tildefit.runtime.errors import OptionError, suggestion

P = ParamSpec("P")
R = TypeVar("R")

_R_NAMES = {"type": "scale", "alpha": "l1_ratio", "lambda": "penalty", "nstart": "starts"}


def require_known(owner: str, given: Iterable[str], known: Collection[str]) -> None:
    if name := min(set(given) - set(known), default=None):
        hint = suggestion(_R_NAMES.get(name, name), known)
        raise OptionError(f"{owner}() has no option {name!r}{hint}")


def refuse_unknown(function: Callable[P, R]) -> Callable[P, R]:
    """Make a misspelt keyword an `OptionError` that offers the nearest, and not a `TypeError`."""
    known = inspect.signature(function).parameters.keys()

    @wraps(function)
    def checked(*args: P.args, **options: P.kwargs) -> R:
        require_known(function.__qualname__.removesuffix(".__init__"), options, known)
        return function(*args, **options)

    return checked


def whole_number(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise OptionError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)


def between(name: str, value: object, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise OptionError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}")
    return float(value)


def positive(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise OptionError(f"{name} must be a number above 0, not {value!r}")
    return float(value)
