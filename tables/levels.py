"""The levels of a factor: how any column gets them, how they are spelled, and when two match."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import repeat

import numpy as np

from tildefit.runtime.arrays import Floats, Ints
from tildefit.runtime.errors import DataError
from tildefit.runtime.libraries import pd
from tildefit.tables.columns import Column, Factor, Integers, Level, Logical, Matrix, Times

_NUMBER = re.compile(r"\s*[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?\s*", re.ASCII)
_INTEGER = re.compile(r"\s*[+-]?\d{1,40}\s*", re.ASCII)
_TRUTHS = {"TRUE": True, "True": True, "true": True, "FALSE": False, "False": False, "false": False}
_NARROW = 2048  # integers this close together are their own codes, with no hashing
_EXACT = 2.0**53


def spell_number(number: float) -> str:
    """A number as R prints it: 15 digits at most, and an exponent only where that is shorter."""
    if not math.isfinite(number):
        return {math.inf: "Inf", -math.inf: "-Inf"}.get(number, "NaN")
    mantissa, exponent = f"{number + 0.0:.14e}".split("e")
    mantissa = mantissa.rstrip("0").rstrip(".")
    decimals = len(mantissa.partition(".")[2]) - int(exponent)
    return min(f"{number + 0.0:.{max(decimals, 0)}f}", f"{mantissa}e{exponent}", key=len)


def spell(level: Level) -> str:
    """A level as it appears in the name of a column."""
    if isinstance(level, bool):
        return "TRUE" if level else "FALSE"
    if not isinstance(level, float):
        return str(level)
    text = spell_number(level)
    if level.is_integer() and float(text) != level:  # identifiers must keep different names
        return str(int(level)) if abs(level) < 2**64 else repr(level)
    return text


def as_texts(levels: Iterable[Level]) -> list[str]:
    """Text that does not depend on whether whole numbers arrive as integers or as floats."""
    return [
        spell(int(x) if isinstance(x, float) and x.is_integer() and abs(x) <= _EXACT else x)
        for x in levels
    ]


def read_number(text: str) -> int | float | None:
    """The number that a piece of text spells, if it does."""
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _NUMBER.fullmatch(text) else None


def read_value(text: str) -> Level | None:
    """The number or truth value that a piece of text spells, if it does."""
    return _TRUTHS[text] if text in _TRUTHS else read_number(text)


class LevelIndex:
    """Finds levels by value. 1, 1.0 and "1" are the same, but text against text must be exact."""

    def __init__(self, levels: Sequence[Level]) -> None:
        self.levels = levels
        self._exact = dict(zip(levels, range(len(levels)), strict=True))
        self._last: tuple[Sequence[Level], Ints] = (), np.empty(0, dtype=np.int32)

    @cached_property
    def _by_number(self) -> dict[Level, int]:
        """The text levels that spell numbers. A number that two of them spell finds neither."""
        found: dict[Level, int] = {}
        for position, level in enumerate(self.levels):
            if isinstance(level, str) and (number := read_value(level)) is not None:
                found[number] = -1 if number in found else position
        return found

    def position(self, value: Level) -> int:
        """Where the value stands among the levels, or -1."""
        if value in self._exact:
            return self._exact[value]
        if not isinstance(value, str):
            return self._exact.get(spell(value), self._by_number.get(value, -1))
        number = read_value(value)
        return -1 if number is None else self._exact.get(_settled(number), -1)

    def positions(self, values: Sequence[Level]) -> Ints:
        asked, found = self._last
        if values is not asked:  # the blocks of a categorical column all share their levels
            found = np.fromiter(map(self._exact.get, values, repeat(-1)), np.int32, len(values))
            for place in np.flatnonzero(found < 0).tolist():
                found[place] = self.position(values[place])
            self._last = values, found
        return found


def _settled(level: Level) -> Level:
    """R tells fractions apart by 15 digits, so that 0.1 + 0.2 and 0.3 are one level."""
    if isinstance(level, float) and not level.is_integer():
        return float(f"{level:.15g}")
    return level


def as_factor(column: Column) -> Factor:
    """The column with a level for each distinct value."""
    match column:
        case Factor():
            return column
        case Logical():
            return Factor(np.nan_to_num(column.values, nan=-1).astype(np.int8), (False, True))
        case Integers():
            return _factor_of_integers(column)
        case Times():
            codes, moments = pd.factorize(column.values.ravel())
            return Factor(codes.reshape(column.values.shape), spell_times(moments))
        case Matrix():
            raise DataError("a matrix cannot be a factor")
        case _:
            return _factor_of_floats(np.asarray(column))


def _factor_of_integers(column: Integers) -> Factor:
    values = column.values
    low, high = (int(values.min()), int(values.max())) if values.size else (0, 0)
    levels: Sequence[Level]
    if high - low < min(_NARROW, 64 + values.size):
        codes = np.subtract(values, values.dtype.type(low), dtype=np.int16, casting="unsafe")
        levels = range(low, high + 1)
    else:
        codes, distinct = pd.factorize(values)
        levels = distinct.tolist()
    if column.missing is not None:
        codes = np.asarray(codes)  # a single record's is a scalar
        codes[column.missing] = -1
    return Factor(codes, levels)


def _factor_of_floats(values: Floats) -> Factor:
    if values.size <= 1:  # scoring one record need not load pandas
        codes, distinct = np.zeros(values.size, np.intp), values.ravel()
    else:
        codes, distinct = pd.factorize(values.ravel())
    factor = Factor(codes.reshape(values.shape), distinct.tolist())
    return relabel(factor, [_settled(x) if math.isfinite(x) else None for x in distinct.tolist()])


def spell_times(moments: np.ndarray) -> list[Level]:
    """ISO dates, with as much of the time of day as each has. They sort as the moments do."""
    texts = np.datetime_as_string(moments, unit="auto").tolist()
    return [text.replace("T", " ") + ":00" * (len(text) == 16) for text in texts]


def relabel(factor: Factor, labels: Iterable[Level | None]) -> Factor:
    """Rename each level. Those given one name become one level, and None makes a level missing."""
    seen: dict[Level, int] = {}
    moved = [-1 if label is None else seen.setdefault(label, len(seen)) for label in labels]
    if len(seen) == len(moved):
        return replace(factor, levels=tuple(seen))
    ranks = None
    if factor.ranks is not None:
        first = dict(zip(reversed(moved), reversed(factor.ranks), strict=True))
        ranks = [first[position] for position in range(len(seen))]
    codes = factor.per_row(moved, -1, np.int32)
    return replace(factor, codes=codes, levels=tuple(seen), ranks=ranks)
