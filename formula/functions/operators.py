"""Arithmetic, comparisons and logic, with R's treatment of missing values."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import numpy as np

from tildefit.formula.functions.kinds import (
    NA,
    Kind,
    Numbers,
    Single,
    Truths,
    Unsuitable,
    Values,
    logical,
    moments,
    numbers,
)
from tildefit.formula.functions.signature import Function, parameters_of
from tildefit.formula.functions.vectors import colon
from tildefit.runtime.arrays import Floats
from tildefit.runtime.errors import DataError, KindError
from tildefit.tables.columns import (
    Column,
    Factor,
    Integers,
    Logical,
    Times,
    describe_kind,
    is_missing,
)
from tildefit.tables.levels import LevelIndex, as_factor, spell


def _compare(relation: Callable[[Any, Any], Any], left: Single, right: Single) -> Logical:
    if left is NA or right is NA:
        raise DataError("a comparison with NA is always missing; use is.na()")
    a, b = _comparable(left, right, ordering=relation not in (np.equal, np.not_equal))
    unknown = is_missing(left) | is_missing(right)
    if a.dtype.kind == "f":  # a level that has no place in the order
        unknown = unknown | np.isnan(a) | np.isnan(b)
    return logical(relation(a, b), unknown)


def _comparable(left: Column, right: Column, ordering: bool) -> tuple[Any, Any]:
    """Two arrays that compare as the columns should."""
    if isinstance(left, Times) or isinstance(right, Times):
        return _on_one_clock(left, right)
    if isinstance(left, Integers) and isinstance(right, Integers):
        return left.values, right.values
    if not isinstance(left, Factor) and not isinstance(right, Factor):
        return numbers(left), numbers(right)
    a, b = as_factor(left), as_factor(right)
    if not ordering:
        return a.per_row(LevelIndex(b.levels).positions(a.levels), -1, np.intp), b.codes
    if not (a.ordered or b.ordered):
        found = describe_kind(left if isinstance(left, Factor) else right)
        raise KindError(f"{found} has no order to compare by; use ordered() or as.numeric()")
    scale = a if a.ordered else b
    return _places(a, scale), _places(b, scale)


def _on_one_clock(left: Column, right: Column) -> tuple[Any, Any]:
    zones = sorted({x.zone for x in (left, right) if isinstance(x, Times) and x.zone})
    if len(zones) > 1:
        raise DataError(f"these times are in {' and '.join(zones)}; convert them to one zone")
    try:
        return moments(left, *zones), moments(right, *zones)
    except Unsuitable:
        raise DataError('compare a date with a date, or with text like "2024-01-31"') from None


def _places(factor: Factor, scale: Factor) -> Floats:
    positions = LevelIndex(scale.levels).positions(factor.levels)
    if not factor.ordered and not np.ndim(factor.codes) and (positions < 0).any():
        raise DataError(f"the ordered factor has no level {spell(factor.levels[0])!r}")
    return factor.per_row(np.append(scale.sort_keys(), np.nan)[positions], np.nan)


def _among(x: Single, table: Values) -> Logical:
    """Whether the value is one of the constants. Never missing."""
    present = [value for value in table if value is not None]
    if isinstance(x, np.ndarray | float) and not any(isinstance(v, str) for v in present):
        return Logical((np.isin(x, present) | (np.isnan(x) & (None in table))).astype(np.float64))
    if isinstance(x, Times):
        _, wanted = _on_one_clock(x, Factor(np.arange(len(present)), present))
        among = np.isin(x.values, wanted) | (np.isnat(x.values) & (None in table))
        return Logical(among.astype(np.float64))
    factor = as_factor(x)
    found = LevelIndex(present).positions(factor.levels) >= 0
    return Logical(factor.per_row(found, None in table))


def _strict_truths(column: Column) -> Floats:
    """`y ~ x | firm` means something else to other libraries, so `|` takes no other numbers."""
    if isinstance(column, Logical):
        return column.values
    if not isinstance(column, Factor | Times):
        values = numbers(column)
        if ((values == 0) | (values == 1) | np.isnan(values)).all():
            return values
    raise Unsuitable(
        "'|' is the logical or, and {} is neither logical nor 0/1;"
        " for an effect of each group, write '+ F(group)'"
    )


StrictTruths = Annotated[Floats, Kind("conditions", _strict_truths)]


def _either(left: StrictTruths, right: StrictTruths) -> Logical:
    """Or. True if either is, even when the other is missing."""
    return Logical(np.where((left == 1) | (right == 1), 1.0, left + right))


def _both(left: Truths, right: Truths) -> Logical:
    """And. False if either is, even when the other is missing."""
    return Logical(np.where((left == 0) | (right == 0), 0.0, left * right))


def _not(x: Truths) -> Logical:
    """Not."""
    return Logical(1 - x)


def _one(x: Numbers) -> None: ...
def _two(left: Numbers, right: Numbers) -> None: ...


def _arithmetic(ufunc: Callable[..., Any], doc: str) -> Function:
    return Function(ufunc, parameters_of(_two), doc)


def _comparison(ufunc: Callable[..., Any], doc: str) -> Function:
    return Function(partial(_compare, ufunc), parameters_of(partial(_compare, ufunc)), doc)


OPERATORS = {
    "^": _arithmetic(np.power, "Power."),
    ":": Function.of(colon),
    "%%": _arithmetic(np.mod, "Remainder, with the sign of the divisor."),
    "%/%": _arithmetic(np.floor_divide, "Quotient, rounded down."),
    "%in%": Function.of(_among),
    "*": _arithmetic(np.multiply, "Product."),
    "/": _arithmetic(np.divide, "Quotient."),
    "+": _arithmetic(np.add, "Sum."),
    "-": _arithmetic(np.subtract, "Difference."),
    "==": _comparison(np.equal, "Equal."),
    "!=": _comparison(np.not_equal, "Not equal."),
    "<": _comparison(np.less, "Less."),
    "<=": _comparison(np.less_equal, "Less or equal."),
    ">": _comparison(np.greater, "Greater."),
    ">=": _comparison(np.greater_equal, "Greater or equal."),
    **dict.fromkeys(("&", "&&"), Function.of(_both)),
    **dict.fromkeys(("|", "||"), Function.of(_either)),
}

PREFIXES = {
    "-": Function(np.negative, parameters_of(_one), "Negative."),
    "+": Function(np.positive, parameters_of(_one), "The number itself."),
    "!": Function.of(_not),
}
