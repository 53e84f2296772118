"""A formula on its own, before there are any data."""

from collections.abc import Callable, Mapping
from typing import Any

from tildefit.formula.evaluator import columns_of
from tildefit.formula.learning import function_table, named_constants, resolved
from tildefit.formula.parser import parse_formula
from tildefit.formula.syntax import Dot
from tildefit.formula.terms import expand
from tildefit.formula.training import Context
from tildefit.runtime.errors import FormulaError
from tildefit.runtime.limits import DEFAULT_LIMITS, Limits
from tildefit.runtime.options import refuse_unknown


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


def text_of(formula: object) -> str:
    if not isinstance(formula, str | Formula):
        raise FormulaError(f"a formula is text such as 'y ~ x', not a {type(formula).__name__}")
    return str(formula)
