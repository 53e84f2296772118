"""Checks on the options that users pass."""

import inspect
import math
from collections.abc import Callable
from functools import wraps
from numbers import Integral, Real
from typing import ParamSpec, TypeVar

from tildefit.runtime.errors import OptionError, suggestion

P = ParamSpec("P")
R = TypeVar("R")


def refuse_unknown(function: Callable[P, R]) -> Callable[P, R]:
    """Make a misspelt keyword an `OptionError` that offers the nearest, and not a `TypeError`."""
    known = inspect.signature(function).parameters.keys()

    @wraps(function)
    def checked(*args: P.args, **options: P.kwargs) -> R:
        for name in sorted(options.keys() - known):
            raise OptionError(
                f"{function.__name__}() has no option {name!r}{suggestion(name, known)}"
            )
        return function(*args, **options)

    return checked


def whole_number(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise OptionError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)


def positive(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise OptionError(f"{name} must be a number above 0, not {value!r}")
    return float(value)
