"""The function table that PMML's expressions are evaluated with.

Most rows are the formula language's own, under PMML's name. `_applied` puts PMML's rules for
missing and invalid values around each.
"""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from tildefit.formula.functions import FUNCTIONS as FORMULA
from tildefit.formula.functions.kinds import NA, Kind, logical, numbers
from tildefit.formula.functions.operators import OPERATORS, PREFIXES
from tildefit.formula.functions.signature import Function, Parameter
from tildefit.pmml.values import DAY, Value, either, marked, replaced, unmarked, where
from tildefit.runtime.arrays import Floats
from tildefit.runtime.errors import DataError, LimitError
from tildefit.runtime.libraries import pa, pc, special
from tildefit.tables.columns import Column, Factor, Level, Logical, is_missing
from tildefit.tables.levels import as_factor, as_texts, relabel
from tildefit.tables.table import Rows

MANY = 10**9

_LONGEST_TEXT = 10_000  # each step of a model could otherwise double a string


class Builtin(NamedTuple):
    apply: Callable[..., Any]
    takes: str
    """The type of its arguments: "number", "string", "boolean", "date" or "any"."""
    gives: str
    """A type, or "common" for the least restrictive of its arguments'."""
    counts: tuple[int, int] = (1, 1)
    constants: int = 0
    """How many of its last arguments must be constant."""
    can_fail: bool = False
    """Whether it can be undefined where its arguments are present."""


def _numeric(
    apply: Callable[..., Any], gives: str = "double", count: int = 1, most: int = 0
) -> Builtin:
    def on_numbers(*columns: Column) -> Any:
        return apply(*map(numbers, columns))

    return Builtin(on_numbers, "number", gives, (count, most or count), can_fail=True)


def _same(name: str, gives: str = "double", count: int = 1) -> Builtin:
    return _numeric((OPERATORS.get(name) or FORMULA[name]).evaluate, gives, count)


def _normal(method: str, count: int) -> Builtin:
    flags = {"log": False} if method == "d" else {"lower_tail": True, "log_p": False}
    apply = partial(FORMULA[f"{method}norm"].evaluate, **flags)
    return _numeric(apply if count == 3 else lambda x: apply(x, 0.0, 1.0), count=count)


def _aggregate(summarise: Callable[..., Any], gives: str = "common") -> Builtin:
    """Over the arguments that are present."""

    def apply(*values: Floats) -> Floats:
        stack = np.ma.masked_array(stacked := np.array(np.broadcast_arrays(*values)))
        stack[np.isnan(stacked)] = np.ma.masked
        return np.asarray(np.ma.filled(summarise(stack[..., None], axis=0), np.nan))[..., 0]

    return _numeric(apply, gives, most=MANY)


def _relation(symbol: str) -> Builtin:
    def compare(left: Column, right: Column) -> Any:
        apply = OPERATORS[symbol].evaluate
        if left is NA or right is NA:
            return NA
        if symbol not in ("==", "!=") and isinstance(left, Factor):
            return logical(apply(*_ranks(left, as_factor(right))).values, _any_missing(left, right))
        return apply(left, right)

    return Builtin(compare, "any", "boolean", (2, 2))


def _ranks(*factors: Factor) -> list[Floats]:
    every = np.unique([text for x in factors for text in as_texts(x.levels)])
    return [x.per_row(every.searchsorted(as_texts(x.levels)), np.nan) for x in factors]


def _connective(symbol: str) -> Builtin:
    """Unlike R's, it is missing if any argument is."""

    def apply(*columns: Column) -> Logical:
        truths = (numbers(column) == 1 for column in columns)
        return logical(reduce(getattr(np, symbol), truths), _any_missing(*columns))

    return Builtin(apply, "boolean", "boolean", (1, MANY))


def _any_missing(*columns: Column) -> Any:
    return either(map(is_missing, columns))


def _textual(
    change: Callable[..., Sequence[Any]], gives: str = "string", constants: int = 0
) -> Builtin:
    """`change` takes the distinct texts, and gives a result for each.

    It is given one more, so that a bad setting is found on no rows, while loading.
    """

    def apply(column: Column, *settings: Any) -> Column:
        factor = as_factor(column)
        results = change([*as_texts(factor.levels), ""], *settings)[:-1]
        if gives == "string":
            return relabel(Factor(factor.codes, factor.levels), _short(results))
        values = factor.per_row(results, np.nan)
        return Logical(values) if gives == "boolean" else values

    return Builtin(apply, "string", gives, (1 + constants,) * 2, constants)


def _short(texts: Sequence[str]) -> Sequence[str]:
    if max(map(len, texts), default=0) > _LONGEST_TEXT:
        raise LimitError(f"the model makes text of more than {_LONGEST_TEXT:,} characters")
    return texts


def _each(change: Callable[..., Any], texts: Sequence[str], *settings: Any) -> list[Any]:
    return [change(text, *settings) for text in texts]


def _substring(text: str, start: float, length: float) -> str:
    if start < 1 or length < 0:
        raise DataError("substring needs a start from 1, and a length from 0")
    return text[int(start) - 1 : int(start + length) - 1]


def _matches(texts: Sequence[str], pattern: str) -> Any:
    """Arrow's regular expressions take linear time, whatever the pattern."""
    return pc.match_substring_regex(pa.array(texts), pattern).to_pylist()


def _replace(texts: Sequence[str], pattern: str, by: str) -> Any:
    by = re.sub(r"\\(.)|\$(\d)", lambda x: x[1].replace("\\", r"\\") if x[1] else f"\\{x[2]}", by)
    return pc.replace_substring_regex(pa.array(texts), pattern, by).to_pylist()


def _concat(*columns: Column) -> Factor:
    """A missing argument adds nothing."""
    factors = [as_factor(replaced(column, is_missing(column), "")) for column in columns]
    codes = np.array(np.broadcast_arrays(*(x.codes for x in factors)))
    found, places = np.unique(codes.reshape(len(codes), -1), axis=1, return_inverse=True)
    texts = [as_texts(x.levels) for x in factors]
    joined = ["".join(x[i] for x, i in zip(texts, row, strict=True)) for row in found.T.tolist()]
    return relabel(Factor(places.reshape(codes.shape[1:]), joined), _short(joined))


def _since(unit: int) -> Builtin:
    def apply(seconds: Column, year: float) -> Floats:
        return np.floor(
            (numbers(seconds) - datetime(int(year), 1, 1, tzinfo=UTC).timestamp()) / unit
        )

    return Builtin(apply, "date", "integer", (2, 2), constants=1)


def _presence(is_wanted: bool) -> Builtin:
    return Builtin(lambda x: Logical((is_missing(x) != is_wanted) * 1.0), "any", "boolean")


_ANGLES = ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh")
_RELATIONS = {"equal": "==", "notEqual": "!=", "lessThan": "<", "lessOrEqual": "<="}
_RELATIONS |= {"greaterThan": ">", "greaterOrEqual": ">="}

RELATION_NAMES = {symbol: name for name, symbol in _RELATIONS.items()}

BUILTINS = {
    **{symbol: _same(symbol, "common", 2) for symbol in "+-*"},
    "/": _numeric(np.divide, "common", 2),
    "modulo": _numeric(lambda a, b: a - np.floor(a / b) * b, "common", 2),
    "pow": _same("^", "common", 2),
    "threshold": _numeric(lambda a, b: logical(a > b, np.isnan(a + b)).values, "common", 2),
    "abs": _same("abs", "common"),
    **{name: _same(name) for name in ("sqrt", "exp", "expm1", "log10", *_ANGLES)},
    "ln": _same("log"),
    "ln1p": _same("log1p"),
    "atan2": _same("atan2", count=2),
    "hypot": _numeric(np.hypot, count=2),
    "floor": _same("floor", "integer"),
    "ceil": _same("ceil", "integer"),
    "rint": _same("rint", "common"),
    "round": _numeric(lambda x: np.floor(x) + (x - np.floor(x) >= 0.5), "integer"),
    "erf": _numeric(lambda x: special.erf(x)),
    **{
        f"{law}{part}": _normal(method, count)
        for law, count in (("normal", 3), ("stdNormal", 1))
        for part, method in (("PDF", "d"), ("CDF", "p"), ("IDF", "q"))
    },
    "min": _numeric(lambda *x: reduce(np.fmin, x), "common", most=MANY),
    "max": _numeric(lambda *x: reduce(np.fmax, x), "common", most=MANY),
    "sum": _aggregate(np.ma.sum),
    "product": _aggregate(np.ma.prod),
    "avg": _aggregate(np.ma.mean, "double"),
    "median": _aggregate(np.ma.median, "double"),
    **{name: _relation(symbol) for name, symbol in _RELATIONS.items()},
    "and": _connective("logical_and"),
    "or": _connective("logical_or"),
    "not": _numeric(PREFIXES["!"].evaluate, "boolean")._replace(takes="boolean"),
    "isMissing": _presence(False),
    "isNotMissing": _presence(True),
    "uppercase": _textual(partial(_each, str.upper)),
    "lowercase": _textual(partial(_each, str.lower)),
    "trimBlanks": _textual(partial(_each, str.strip)),
    "stringLength": _textual(partial(_each, len), "integer"),
    "substring": _textual(partial(_each, _substring), constants=2),
    "matches": _textual(_matches, "boolean", constants=1),
    "replace": _textual(_replace, constants=2),
    "concat": Builtin(_concat, "any", "string", (1, MANY)),
    "dateDaysSinceYear": _since(DAY),
    "dateSecondsSinceYear": _since(1),
    "dateSecondsSinceMidnight": Builtin(lambda x: np.floor(x % DAY), "date", "integer"),
}


def _applied(
    apply: Callable[..., Value],
    can_fail: bool,
    _rows: Rows,
    *values: Value,
    using: Sequence[Any] = (),
    missing: Level | None = None,
    default: Level | None = None,
    lenient: bool = False,
) -> Value:
    """`missing` is the result for a missing argument, and `default` stands for a missing result.

    An undefined result is invalid or, if `lenient`, missing.
    """
    columns, invalid = unmarked(values)
    (result,), spoilt = unmarked([apply(*columns, *using)])
    invalid = invalid | spoilt
    if can_fail and not lenient and (undefined := is_missing(result)).any():
        invalid = invalid | (undefined & ~_any_missing(*columns))
    if missing is not None:
        result = replaced(result, _any_missing(*columns), missing)
    if default is not None:
        result = replaced(result, is_missing(result), default)
    return marked(result, invalid)


def _if(_rows: Rows, test: Value, yes: Value, no: Value = NA) -> Value:
    """Only the branch that is taken can spoil the result."""
    (condition,), invalid = unmarked([test])
    result: Column = NA
    for truth, branch in enumerate((no, yes)):
        (column,), spoilt = unmarked([branch])
        taken = numbers(condition) == truth
        result, invalid = where(taken, column, result), invalid | (taken & spoilt)
    return marked(result, invalid)


def _row(apply: Callable[..., Any]) -> Function:
    """No row is folded into a constant, as a constant cannot be invalid."""
    settings = (
        Parameter(name, Kind("a constant", lambda x: x, is_setting=True), default, (), True)
        for name, default in {"using": (), "missing": None, "default": None, "lenient": 0}.items()
    )
    values = Parameter("values", Kind("a column", lambda x: x), repeats=True)
    return Function(apply, (values, *(() if apply is _if else settings)), "", by_position=True)


def _by_rule(*arguments: Any) -> Any:
    *columns, rule = arguments
    return rule(*columns)


FUNCTIONS = {
    **{name: _row(partial(_applied, x.apply, x.can_fail)) for name, x in BUILTINS.items()},
    "if": _row(_if),
    "rule": _row(partial(_applied, _by_rule, False)),
}
"""A `rule` applies a function that was built from the file's own tables, such as a Discretize."""
