"""An application's own functions, as rows of the table."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from tildefit.formula.functions.kinds import Kind, numbers
from tildefit.formula.functions.signature import Function, Parameter, Site
from tildefit.formula.syntax import Call, Constant, Literal, Node
from tildefit.runtime.errors import DataError
from tildefit.runtime.libraries import pd
from tildefit.tables.columns import Column, Factor, Matrix, Times, is_missing, take
from tildefit.tables.decoding import decode, length_of, store
from tildefit.tables.plans import Plan, ask
from tildefit.tables.table import Rows

_ANY = Kind("a column", lambda column: column, takes_constants=True)
_ARGUMENTS = Parameter("x", _ANY, repeats=True, takes_any_name=True)


def custom(name: str, function: Callable[..., Any]) -> Function:
    apply = _Custom(name, function)
    return Function(apply, (_ARGUMENTS,), "", apply.learn, sees_call=True)


def _plain(column: Column) -> Any:
    """A read-only array, so that the function cannot change the user's data."""
    values: Any
    match column:
        case Factor():
            values = column.per_row(list(column.levels), None, object)
        case Matrix(values) if not isinstance(values, np.ndarray):
            return values.copy()
        case Times() | Matrix():
            values = column.values
        case _:
            values = numbers(column)
    view = np.atleast_1d(values).view()
    view.flags.writeable = False
    return view


def _plain_constant(value: Constant) -> Any:
    """Whole numbers as Python would have typed them, so that they can count and index."""
    if isinstance(value, tuple):
        return tuple(map(_plain_constant, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


@dataclass(frozen=True)
class _Custom:
    name: str
    function: Callable[..., Any]
    empties: dict[str, Column] = field(default_factory=dict)
    """Each call's result with no rows. Many functions fail on none, or give another type."""

    def __call__(self, call: Call, *arguments: Any) -> Column:
        pairs = list(zip(call.arguments, arguments, strict=True))
        given = [
            _plain_constant(x) if isinstance(node, Literal) else _plain(x) for node, x in pairs
        ]
        rows = next((value.shape[0] for value in given if hasattr(value, "shape")), 1)
        if not rows and call.text in self.empties:
            return self.empties[call.text]
        named = {key: value for key, value in zip(call.keywords, given, strict=True) if key}
        unnamed = [value for key, value in zip(call.keywords, given, strict=True) if not key]
        try:
            result = self.function(*unnamed, **named)
        except Exception as error:
            raise DataError(f"{self.name}() failed: {type(error).__name__}: {error}") from error
        try:
            stored = store(np.atleast_1d(result) if np.isscalar(result) else result)
        except DataError as error:
            raise DataError(f"the result of {self.name}(): {error.message}") from None
        if length_of(stored) != rows:
            raise DataError(f"{self.name}() must give one value for each row")
        column = decode(stored, slice(None))
        is_block = any(_has_rows(x) for node, x in pairs if not isinstance(node, Literal))
        return column if is_block else take(column, 0)

    def learn(self, site: Site) -> Plan[Node]:
        if not any(argument.varies() for argument in site.call.arguments):
            return site.call
        trial = yield from ask(partial(_Trial.of, site.compiled(None)))
        if not trial.row_by_row:
            raise site.error(
                "gives another value for a row when it is alone; a function must work row by row,"
                " with aggregates such as mean(x) passed in as arguments"
            )
        if trial.empty is not None:
            self.empties[site.call.text] = trial.empty
        return site.call


def _has_rows(column: Column) -> bool:
    values: Any = column.codes if isinstance(column, Factor) else getattr(column, "values", column)
    return np.ndim(values) > isinstance(column, Matrix)


class _Trial(NamedTuple):
    """What a function does with the first block."""

    empty: Column | None = None
    row_by_row: bool = True
    """`x - x.mean()` does not, and would give answers that depend on the blocks."""

    @staticmethod
    def of(evaluate: Callable[[Rows], Column], rows: Rows) -> "_Trial":
        if rows.start or not rows.count:
            return _Trial()
        result = evaluate(rows)
        agrees = all(
            _same(take(result, slice(row, row + 1)), evaluate(rows.part(row, row + 1)))
            for row in (0, rows.count // 2, rows.count - 1)
        )
        return _Trial(take(result, np.arange(0)), agrees)

    def merge(self, other: Self) -> Self:
        return other if self.empty is None else self


def _same(a: Column, b: Column) -> bool:
    if is_missing(a).all() and is_missing(b).all():  # a lone None has no type
        return True
    if isinstance(a, Factor | Times) or isinstance(b, Factor | Times):
        return pd.Series(_plain(a)).equals(pd.Series(_plain(b)))
    left, right = (_plain(column) for column in (a, b))
    if not isinstance(left, np.ndarray):
        left, right = left.toarray(), right.toarray()
    return left.shape == right.shape and np.allclose(left, right, 1e-9, 1e-12, equal_nan=True)
