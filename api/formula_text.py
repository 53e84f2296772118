"""A formula on its own, before there are any data."""

from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any

import numpy as np

from tildefit.formula.checking import problems
from tildefit.formula.evaluator import columns_of
from tildefit.formula.learning import function_table, named_constants, resolved
from tildefit.formula.parser import parse_formula
from tildefit.formula.syntax import Dot
from tildefit.formula.terms import expand
from tildefit.formula.training import Context
from tildefit.runtime.errors import Error, FormulaError, OptionError
from tildefit.runtime.libraries import pa, pd
from tildefit.runtime.limits import DEFAULT_LIMITS, Limits
from tildefit.runtime.options import refuse_unknown
from tildefit.runtime.progress import within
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
        constants, table = named_constants(params, ()), function_table(functions)
        with within(Context(limits=limits).limits.seconds):
            left, right = parse_formula(self.text, limits)
            terms = expand(left, right, None, limits)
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
        if isinstance(columns, list | tuple | Set | pd.Index):
            if not all(isinstance(name, str | int) for name in columns):
                raise OptionError("a list of columns must hold their names")
            table = _table_of_types((name, "number") for name in columns)
            return problems(self.text, table, context, typed=False)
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
    if isinstance(columns, pd.Series) or (
        isinstance(columns, Mapping) and not any(map(_is_column, columns.values()))
    ):
        return _table_of_types(columns.items())
    return Table(columns)


def _is_column(value: Any) -> bool:
    return pd.api.types.is_list_like(value) and not isinstance(value, type | pa.DataType)


def _table_of_types(pairs: Iterable[tuple[Any, Any]]) -> Table:
    """A name may repeat, as it can in the data."""
    columns = [_empty(name, kind) for name, kind in pairs]
    return Table(pd.concat(columns, axis=1) if columns else {})


def _empty(name: Any, kind: Any) -> "pd.Series[Any]":
    if isinstance(kind, pa.DataType):  # made from its dtype, a Series can forget that it is ordered
        return pd.Series(pd.arrays.ArrowExtensionArray(pa.nulls(0, kind)), name=str(name))
    try:
        dtype = pd.api.types.pandas_dtype(_DTYPES.get(kind, kind))
        if isinstance(dtype, pd.CategoricalDtype) and dtype.categories is None:
            dtype = pd.CategoricalDtype(pd.Index([], "string"), dtype.ordered)
        # With no rows, Python objects would pass for numbers.
        is_text = isinstance(dtype, np.dtype) and dtype.kind in "OSU"
        return pd.Series(dtype="string" if is_text else dtype, name=str(name))
    except (TypeError, ValueError, SyntaxError):
        raise OptionError(
            f"column {name!r} has no type {kind!r}; use {', '.join(_DTYPES)}"
        ) from None


def text_of(formula: object) -> str:
    if not isinstance(formula, str | Formula):
        raise FormulaError(f"a formula is text such as 'y ~ x', not a {type(formula).__name__}")
    return str(formula)
