"""A formula on its own, before there are any data."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
import pyarrow as pa
from pandas.api.types import is_list_like

from tildefit.formula.checking import problems
from tildefit.formula.evaluator import columns_of
from tildefit.formula.learning import function_table, named_constants, resolved
from tildefit.formula.parser import parse_formula
from tildefit.formula.syntax import Dot
from tildefit.formula.terms import expand
from tildefit.formula.training import Context
from tildefit.runtime.errors import Error, FormulaError, OptionError
from tildefit.runtime.limits import DEFAULT_LIMITS, Limits
from tildefit.runtime.options import refuse_unknown
from tildefit.tables.decoding import is_from
from tildefit.tables.table import Table


class Formula:
    """A formula whose syntax, functions and arguments have been checked.

    >>> formula = Formula("log(y) ~ a * x + offset(z)")
    >>> formula.terms, formula.columns
    (('a', 'x', 'a:x'), ('y', 'a', 'x', 'z'))

    Without data, `.` stands for itself, and `pi`, `T` and `F` are taken for R's constants.
    """

    @refuse_unknown
    def __init__(
        self,
        text: str,
        *,
        params: Mapping[str, Any] | None = None,
        functions: Mapping[str, Callable[..., Any]] | None = None,
        limits: Limits = DEFAULT_LIMITS,
    ) -> None:
        self.text = text_of(text)
        self.params, self.functions, self.limits = params, functions, limits
        left, right = parse_formula(self.text, Context(limits=limits).limits)
        terms = expand(left, right, None, limits)
        constants, table = named_constants(params, ()), function_table(functions)
        named = (*terms.variables, *terms.offsets, *terms.removed)
        typed = (left, *(node for node in named if not isinstance(node, Dot)))
        nodes = [resolved(node, constants, table) for node in typed if node]
        self.response = left.label if left else None
        self.terms = tuple(terms.labels())
        self.intercept = terms.intercept
        self.offsets = tuple(offset.label for offset in terms.offsets)
        self.columns = tuple(columns_of(nodes))

    def problems(self, columns: Any) -> list[Error]:
        """Every fault that shows without rows: absent columns, wrong types, bad arguments.

        `columns` is a table, whose rows are not looked at; a list of names; or a mapping from names
        to dtypes or to "number", "text", "logical" or "time".

        >>> Formula("y ~ log(a)").problems({"y": "number", "a": "text"})[0].message
        'a is text, but log() needs numbers'
        """
        context = Context(params=self.params, functions=self.functions, limits=self.limits)
        if isinstance(columns, list | tuple | set | pd.Index):
            return problems(self.text, Table(dict.fromkeys(columns, ())), context, typed=False)
        return problems(self.text, _typed_table(columns), context)

    def check(self, columns: Any) -> None:
        """Raise the first of `problems`."""
        if found := self.problems(columns):
            raise found[0]

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Formula({self.text!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Formula) and other._meaning() == self._meaning()

    def _meaning(self) -> tuple[object, ...]:
        return self.text, named_constants(self.params, ()), self.functions or {}

    def __hash__(self) -> int:
        return hash(self.text)


_DTYPES = {"number": "float64", "text": "string", "logical": "bool", "time": "datetime64[us]"}


def _typed_table(columns: Any) -> Table:
    if isinstance(columns, pa.Schema):
        return Table(columns.empty_table())
    if isinstance(columns, Mapping) and is_from("polars", columns):
        return Table(columns.to_frame())  # type: ignore[attr-defined]
    if not isinstance(columns, Mapping | pd.Series):
        return Table.of(columns)
    return Table({name: _empty(name, kind) for name, kind in columns.items()})


def _empty(name: object, kind: Any) -> Any:
    """No rows of the named type or, given a column, of its type."""
    if is_list_like(kind) and not isinstance(kind, type):
        return kind
    try:
        dtype = pd.api.types.pandas_dtype(_DTYPES.get(kind, kind))
    except TypeError:
        raise OptionError(
            f"column {name!r} has no type {kind!r}; use {', '.join(_DTYPES)}"
        ) from None
    is_text = pd.api.types.is_string_dtype(dtype) or dtype == "category"
    return pd.Series(
        [], dtype="string" if is_text and not getattr(dtype, "ordered", False) else dtype
    )


def text_of(formula: object) -> str:
    if not isinstance(formula, str | Formula):
        raise FormulaError(f"a formula is text such as 'y ~ x', not a {type(formula).__name__}")
    return str(formula)
