"""The parts of a date or a timestamp, as whole numbers. `F(month(x))` makes a factor of one."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tildefit.formula.functions.kinds import Times
from tildefit.formula.functions.signature import Function, parameters_of
from tildefit.runtime.arrays import Floats, Ints
from tildefit.tables.columns import Integers


def _count(x: Times, unit: str) -> Ints:
    """Whole units since 1970."""
    count: Ints = x.astype(f"datetime64[{unit}]").astype(np.int64)
    return count


def _day_of(x: Times, period: str) -> Ints:
    return _count(x, "D") - _count(x.astype(f"datetime64[{period}]"), "D") + 1


_PARTS: dict[str, tuple[Callable[[Any], Ints], str]] = {
    "year": (lambda x: _count(x, "Y") + 1970, "The year."),
    "quarter": (lambda x: _count(x, "M") % 12 // 3 + 1, "The quarter, from 1 to 4."),
    "month": (lambda x: _count(x, "M") % 12 + 1, "The month, from 1 to 12."),
    "yday": (lambda x: _day_of(x, "Y"), "The day of the year, from 1."),
    "day": (lambda x: _day_of(x, "M"), "The day of the month."),
    "weekday": (lambda x: (_count(x, "D") + 3) % 7 + 1, "From 1 for Monday to 7 for Sunday."),
    "hour": (lambda x: _count(x, "h") % 24, "The hour on the local clock, from 0 to 23."),
    "minute": (lambda x: _count(x, "m") % 60, "The minute, from 0 to 59."),
}


def _part(name: str, x: Times) -> Integers:
    missing = np.isnat(x)
    return Integers(np.asarray(np.where(missing, 1, _PARTS[name][0](x))), missing)


def _days(x: Times) -> Floats:
    """Days since 1 January 1970, with the time of day as a fraction."""
    days: Floats = (x - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
    return days


FUNCTIONS = {
    name: Function(partial(_part, name), parameters_of(_days), doc)
    for name, (_, doc) in _PARTS.items()
} | {"days": Function.of(_days)}
