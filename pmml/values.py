"""PMML's values as our columns.

Text is a factor, a boolean is a logical, a date is its seconds since 1970, and any number is a
float64. A value can be missing, as in any column, or *invalid*, which spoils whatever reads it.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import reduce
from typing import Any, NamedTuple, TypeAlias
from xml.etree.ElementTree import Element

import numpy as np

from tildefit.formula.functions import FUNCTIONS
from tildefit.formula.functions.intervals import edges_passed
from tildefit.formula.functions.kinds import column_of, numbers
from tildefit.pmml.elements import choice, malformed, numbers_in
from tildefit.runtime.arrays import Floats, Ints, Mask
from tildefit.tables.columns import Column, Factor, Level, Logical, Times
from tildefit.tables.levels import LevelIndex, as_factor, as_texts, read_value, relabel

NUMERIC = ("integer", "float", "double")
"""The most restrictive first."""
TEMPORAL = ("date", "dateTime")
TYPES = ("string", "boolean", *NUMERIC, *TEMPORAL)
DAY = 86_400
TRUTHS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}

_CLOSURES = ("openOpen", "openClosed", "closedOpen", "closedClosed")


@dataclass(frozen=True, eq=False)
class Marked:
    """A column with some invalid rows. One that has none goes bare."""

    column: Column
    invalid: Mask


Value: TypeAlias = Column | Marked


def marked(column: Column, invalid: Any) -> Value:
    return Marked(column, invalid) if invalid is not False and invalid.any() else column


def unmarked(values: Iterable[Value]) -> tuple[list[Column], Any]:
    """The bare columns, and the rows in which any is invalid, or just False."""
    columns, invalid = [], False
    for value in values:
        if isinstance(value, Marked):
            invalid, value = invalid | value.invalid, value.column  # type: ignore[assignment]
        columns.append(value)
    return columns, invalid


def either(masks: Iterable[Any]) -> Any:
    return reduce(np.logical_or, masks, np.False_)


def where(rows: Any, yes: Column, no: Column) -> Column:
    chosen: Column = FUNCTIONS["ifelse"].evaluate(rows, yes, no) if rows.any() else no
    return chosen


def replaced(column: Column, rows: Any, value: Level | None) -> Column:
    return where(rows, column_of(value), column)


def type_of(item: Element, default: str) -> str:
    return choice(item, "dataType", TYPES, default)


def constant(item: Element, text: str | None, type_: str) -> Any:
    """The value that some text of an element spells, or None for no text."""
    if text is None or type_ == "string":
        return text
    try:
        if type_ == "boolean":
            return TRUTHS[text.strip().lower()]
        if type_ in TEMPORAL:
            return datetime.fromisoformat(text.strip()).replace(tzinfo=UTC).timestamp()
    except (KeyError, ValueError):
        raise malformed(item, f"has {text!r:.80}, which is not a {type_}") from None
    (value,) = numbers_in(item, [text])
    return float(np.float32(value)) if type_ == "float" else value


def converted(column: Column, type_: str, source: str = "") -> tuple[Column, Any]:
    """The column in a type, and the rows that cannot have that type."""
    if type_ == "string":
        return _as_text(column, source), False
    unfit: Any = False
    if isinstance(column, Factor):
        read = [read_value(x) if isinstance(x, str) else x for x in column.levels]
        values = column.per_row(np.array(read, float), np.nan)
        unfit = np.isnan(values) & (column.codes >= 0)
    elif isinstance(column, Times):
        values = (column.values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    else:
        values = numbers(column)
    if type_ == "boolean":
        return Logical(values), unfit | (np.abs(values * (values - 1)) > 0)
    if type_ == "integer" and (isinstance(column, Factor) or values is column):
        unfit = unfit | (values > np.floor(values))
    if type_ == "float":
        values = as_floats(values)
    return np.floor(values / DAY) * DAY if type_ == "date" else values, unfit


def as_floats(values: Floats) -> Floats:
    return values.astype(np.float32).astype(np.float64)


def _as_text(column: Column, source: str) -> Factor:
    """A number that a model computed is spelled as Java would. An input's keeps its value."""
    factor = as_factor(column)
    if source in ("", "string"):
        return factor
    if source in ("float", "double"):
        kind = np.float32 if source == "float" else np.float64
        return relabel(factor, [_as_java(kind(x)) for x in factor.levels])
    return relabel(factor, [text.lower() for text in as_texts(factor.levels)])


def _as_java(x: Any) -> str:
    if x == 0 or 1e-3 <= abs(x) < 1e7:
        return np.format_float_positional(x, trim="0")
    text = np.format_float_scientific(x, trim="0", exp_digits=1)
    return text.replace("e", "E").replace("+", "").replace("inf", "Infinity")


class Lookup:
    """Finds the values of one or more columns among the rows of a table of constants."""

    def __init__(self, *keys: Sequence[Level]) -> None:
        """`keys` are the table's columns. Of rows that are alike, the first is found."""
        self._distinct = [_Distinct(column) for column in keys]
        self._pairs: list[Ints] = []
        codes = self._distinct[0].codes
        for distinct in self._distinct[1:]:
            pairs, codes = np.unique(codes * distinct.size + distinct.codes, return_inverse=True)
            self._pairs.append(pairs)
        self._rows = np.append(np.unique(codes, return_index=True)[1], -1)

    def __call__(self, *columns: Column) -> Ints:
        """For each row the table's row, or -1."""
        codes = self._distinct[0].find(columns[0])
        for distinct, pairs, column in zip(
            self._distinct[1:], self._pairs, columns[1:], strict=True
        ):
            own = distinct.find(column)
            codes = np.where(own < 0, -1, _places(pairs, codes * distinct.size + own))
        rows: Ints = self._rows.take(codes)
        return rows


class _Distinct:
    def __init__(self, keys: Sequence[Level]) -> None:
        numeric = sorted({key for key in keys if not isinstance(key, str)})
        self._numbers = np.array(numeric, float)
        self._index = LevelIndex(list(dict.fromkeys([*numeric, *keys])))
        self.size = len(self._index.levels)
        self.codes = self._index.positions(keys).astype(np.intp)

    def find(self, column: Column) -> Ints:
        if isinstance(column, Factor):
            return column.per_row(self._index.positions(column.levels), -1, np.intp)
        return _places(self._numbers, numbers(column))


def _places(ordered: Any, values: Any) -> Ints:
    if not len(ordered):
        return np.full(np.shape(values), -1)
    places = edges_passed(ordered, values, inclusive=False)
    return np.where(ordered.take(places, mode="clip") == values, places, -1)


class Interval(NamedTuple):
    """Both ends belong to it. An open end is moved to the next float."""

    low: float
    high: float

    @staticmethod
    def of(item: Element, type_: str) -> "Interval":
        closure = choice(item, "closure", _CLOSURES)
        low, high = (constant(item, item.get(f"{x}Margin"), type_) for x in ("left", "right"))
        if low is not None and closure.startswith("open"):
            low = math.nextafter(low, math.inf)
        if high is not None and closure.endswith("Open"):
            high = math.nextafter(high, -math.inf)
        return Interval(-math.inf if low is None else low, math.inf if high is None else high)

    def holds(self, values: Floats) -> Mask:
        return (values >= self.low) & (values <= self.high)
