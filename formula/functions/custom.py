"""An application's own functions, as rows of the table."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tildefit.formula.functions.kinds import Kind, constant_of, numbers
from tildefit.formula.functions.signature import Function, Parameter, Site
from tildefit.formula.syntax import Call, Literal, Node
from tildefit.runtime.errors import DataError, Error
from tildefit.tables.blocks import Sums
from tildefit.tables.columns import Column, Factor, Logical, Matrix, Times, take
from tildefit.tables.decoding import decode, length_of, store
from tildefit.tables.plans import Plan, ask
from tildefit.tables.table import Rows

_ARGUMENTS = Parameter("x", Kind("a column", lambda c: c), repeats=True, takes_any_name=True)


def custom(name: str, function: Callable[..., Any]) -> Function:
    return Function(_Custom(name, function), (_ARGUMENTS,), "", _check_row_by_row, sees_call=True)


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


@dataclass(frozen=True)
class _Custom:
    name: str
    function: Callable[..., Any]

    def __call__(self, call: Call, *columns: Column) -> Column:
        given: list[Any] = [
            constant_of(column) if isinstance(node, Literal) else _plain(column)
            for node, column in zip(call.arguments, columns, strict=True)
        ]
        named = {key: value for key, value in zip(call.keywords, given, strict=True) if key}
        unnamed = [value for key, value in zip(call.keywords, given, strict=True) if not key]
        rows = next((value.shape[0] for value in given if hasattr(value, "shape")), 1)
        try:
            result = self.function(*unnamed, **named)
            stored = store(np.atleast_1d(result) if np.isscalar(result) else result)
        except Error:
            raise
        except Exception as error:
            raise DataError(f"{self.name}() failed: {type(error).__name__}: {error}") from error
        if length_of(stored) != rows:
            raise DataError(f"{self.name}() must give one value for each row")
        column = decode(stored, slice(None))
        return column if any(map(_has_rows, columns)) else take(column, 0)


def _has_rows(column: Column) -> bool:
    values: Any = column.codes if isinstance(column, Factor) else getattr(column, "values", column)
    return np.ndim(values) > isinstance(column, Matrix)


def _check_row_by_row(site: Site) -> Plan[Node]:
    """A function such as `x - x.mean()` would give answers that depend on the blocks."""
    if (yield from ask(partial(_depends_on_other_rows, site.compiled(None)))).totals.any():
        raise site.error(
            "gives another value for a row when it is alone; a function must work row by row,"
            " with aggregates such as mean(x) passed in as arguments"
        )
    return site.call


def _depends_on_other_rows(evaluate: Callable[[Rows], Column], rows: Rows) -> Sums:
    if rows.start or rows.count < 2:
        return Sums(np.zeros(1))
    some, picked = rows.part(0, min(rows.count, 1000)), min(rows.count, 1000) // 2
    among, alone = take(evaluate(some), slice(picked, picked + 1)), some.part(picked, picked + 1)
    return Sums(np.array([not _same(among, evaluate(alone))], dtype=np.float64))


def _same(a: Column, b: Column) -> bool:
    if isinstance(a, Factor | Times | Logical):
        return pd.Series(_plain(a)).equals(pd.Series(_plain(b)))
    left, right = (_plain(column) for column in (a, b))
    if not isinstance(left, np.ndarray):
        left, right = left.toarray(), right.toarray()
    return left.shape == right.shape and np.allclose(left, right, 1e-9, 1e-12, equal_nan=True)
