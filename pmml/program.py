"""A document, compiled: named steps, each worked out for a block of rows when first asked for."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tildefit.formula.evaluator import Expression, columns_of
from tildefit.formula.syntax import Call, Learned, Literal, Name, Node, Scalar
from tildefit.pmml.builtins import FUNCTIONS
from tildefit.pmml.scores import Scores
from tildefit.pmml.values import Marked
from tildefit.runtime.arrays import Ints
from tildefit.runtime.errors import Error, Span
from tildefit.runtime.limits import Limits
from tildefit.tables.columns import Factor, Logical, take
from tildefit.tables.table import Rows

_NOWHERE = Span("", 0, 0)


class _Step(NamedTuple):
    compute: Callable[["Fields"], Any]
    needs: Sequence[str]
    is_lazy: bool
    """Whether it fetches what it needs itself, perhaps for only some of the rows."""


def literal(value: Scalar) -> Node:
    return Literal(_NOWHERE, value)


def call(function: str, *arguments: Node, using: Sequence[Any] = (), **settings: Scalar) -> Node:
    named = {key: literal(value) for key, value in settings.items() if value is not None}
    if using:
        key = " ".join(str(id(x)) if callable(x) else repr(x) for x in using)
        named["using"] = Learned(_NOWHERE, using, key)
    keywords = (*[None] * len(arguments), *named)
    return Call(_NOWHERE, function, (*arguments, *named.values()), keywords)


def input_name(column: str) -> str:
    return f"<{column}"


def name_node(name: str) -> Node:
    return Name(_NOWHERE, name)


class Program:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.steps: dict[str, _Step] = {}
        self.width = 0
        """About how many numbers its steps hold for each row."""
        self._by_text: dict[str, str] = {}

    def add(
        self,
        compute: Callable[["Fields"], Any],
        needs: Iterable[str],
        width: int = 1,
        is_lazy: bool = False,
    ) -> str:
        name = f"#{len(self.steps)}"
        self.steps[name] = _Step(compute, list(needs), is_lazy)
        self.width += width
        return name

    def define(self, node: Node) -> str:
        """The step for an expression. The trees of a forest often define the same ones."""
        if isinstance(node, Name):
            return node.name
        if node.text not in self._by_text:
            expression = Expression(node, FUNCTIONS)
            self._by_text[node.text] = self.add(partial(_evaluated, expression), columns_of([node]))
        return self._by_text[node.text]

    def reached(self, names: Iterable[str]) -> set[str]:
        """These steps, and all that they depend on, inputs included."""
        found = set(pending := list(names))
        while pending:
            if step := self.steps.get(pending.pop()):
                pending += (new := set(step.needs) - found)
                found |= new
        return found


class Fields(dict[str, Any]):
    """The inputs and the steps' results, for a block of rows or for some of another's rows."""

    def __init__(
        self,
        program: Program,
        count: int,
        inputs: Mapping[str, Any],
        origin: "tuple[Fields, Ints] | None" = None,
    ) -> None:
        super().__init__(inputs)
        self.program, self.count, self._origin = program, count, origin

    def within(self, rows: Ints) -> "Fields":
        whole = len(rows) == self.count
        return self if whole else Fields(self.program, len(rows), {}, (self, rows))

    def __missing__(self, name: str) -> Any:
        pending = [name]  # a loop, so that a long chain of fields cannot exhaust the stack
        while pending:
            if not self._has(last := pending[-1]):
                step = self.program.steps[last]
                if not step.is_lazy and (absent := [x for x in step.needs if not self._has(x)]):
                    pending += absent
                    continue
                self[last] = step.compute(self)
            pending.pop()
        return self[name]

    def _has(self, name: str) -> bool:
        if name not in self and self._origin and self._origin[0]._has(name):
            self[name] = _taken(self._origin[0][name], self._origin[1])
        return name in self


def _evaluated(expression: Expression, fields: Fields) -> Any:
    try:
        return _spread(expression(Rows(0, fields.count, fields)), fields.count)
    except Error as error:
        error.span = None  # there is no formula to point into
        raise


def _taken(value: Any, rows: Ints) -> Any:
    if isinstance(value, Marked):
        return Marked(take(value.column, rows), value.invalid[rows])
    return value.take(rows) if isinstance(value, Scores) else take(value, rows)


def _spread(value: Any, count: int) -> Any:
    """An expression of constants has no dimensions, and a model needs a value for each row."""
    match value:
        case Marked():
            return Marked(_spread(value.column, count), _spread(value.invalid, count))
        case Factor():
            return (
                value if np.ndim(value.codes) else Factor(np.full(count, value.codes), value.levels)
            )
        case Logical():
            return Logical(_spread(value.values, count))
    return value if np.ndim(value) else np.full(count, value)
