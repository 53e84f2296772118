"""A row of the function table, and how the arguments of a call find their parameters."""

import hashlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar, get_args

import numpy as np

from tildefit.formula.functions.kinds import Kind
from tildefit.formula.syntax import Call, Constant, Learned, Literal, Node
from tildefit.runtime.arrays import Mask
from tildefit.runtime.errors import DataError, FormulaError, suggestion
from tildefit.runtime.limits import Limits
from tildefit.tables.columns import Column
from tildefit.tables.plans import Plan, through
from tildefit.tables.table import Rows

R = TypeVar("R")

REQUIRED: Any = inspect.Parameter.empty


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Kind
    default: Any = REQUIRED
    aliases: tuple[str, ...] = ()
    by_name_only: bool = False
    repeats: bool = False
    takes_any_name: bool = False


class Excuse(NamedTuple):
    """Rows that a function leaves missing on purpose. They are dropped, and are no error."""

    reason: str
    rows: Callable[..., Mask]
    """Given the function's result, then its column arguments."""


@dataclass(frozen=True)
class Function:
    """Something that a formula can call.

    `apply` is given the column arguments in order, and the settings by name (`_` for `.`). Its
    columns may have one dimension or none, and it works row by row. Whatever depends on other rows
    is left to `learn`, which runs once, in training, and rewrites the call with constants.
    """

    apply: Callable[..., Any] | None
    parameters: tuple[Parameter, ...]
    doc: str
    learn: "Callable[[Site], Plan[Node]] | None" = None
    excuse: Excuse | None = None
    by_position: bool = False
    """Whether `apply` takes the block itself first, for the positions of its rows."""
    sees_call: bool = False
    """Whether `apply` takes the call itself first, for the names of its arguments."""

    @property
    def evaluate(self) -> Callable[..., Any]:
        """`apply`, of a function that is known to have one."""
        assert self.apply
        return self.apply

    @staticmethod
    def of(apply: Callable[..., Any], **more: Any) -> "Function":
        """The row for a Python function, from its annotations and its docstring."""
        doc = " ".join((apply.__doc__ or "").split())
        return Function(apply, parameters_of(apply), doc, **more)

    @staticmethod
    def learned(
        signature: Callable[..., None], learn: "Callable[[Site], Plan[Node]]"
    ) -> "Function":
        """The row for a function that training always rewrites as something else."""
        described = Function.of(signature)
        return Function(None, described.parameters, described.doc, learn)

    def bind(self, call: Call) -> list[Parameter]:
        """The parameter of each argument. As in R, names are matched first, then positions."""
        bound: dict[int, Parameter] = {}
        for number, keyword in enumerate(call.keywords):
            if keyword is not None:
                parameter = self._named(keyword, call, call.arguments[number])
                if not parameter.repeats and parameter in bound.values():
                    raise FormulaError(
                        f"{call.function}() is given {parameter.name!r} twice", call.span
                    )
                bound[number] = parameter
        free = [p for p in self.parameters if p.repeats or p not in bound.values()]
        free = [p for p in free if not p.by_name_only]
        for number, argument in enumerate(call.arguments):
            if number not in bound:
                if not free:
                    hint = f"; for each row, use p{call.function}()"
                    raise FormulaError(
                        f"too many arguments for {self.usage(call.function)}"
                        + hint * (call.function in ("min", "max")),
                        argument.span,
                    )
                bound[number] = free[0] if free[0].repeats else free.pop(0)
        for parameter in self.parameters:
            if parameter.default is REQUIRED and parameter not in bound.values():
                absent = "an argument" if parameter.repeats else repr(parameter.name)
                raise FormulaError(f"{self.usage(call.function)} needs {absent}", call.span)
        return [bound[number] for number in range(len(call.arguments))]

    def _named(self, keyword: str, call: Call, argument: Node) -> Parameter:
        known = {n: p for p in self.parameters if not p.repeats for n in (p.name, *p.aliases)}
        spelled = keyword.replace("_", ".")
        if spelled in known:
            return known[spelled]
        if self.parameters and self.parameters[0].takes_any_name:
            return self.parameters[0]
        if len(abbreviated := {p for n, p in known.items() if n.startswith(spelled)}) == 1:
            return abbreviated.pop()
        hint = suggestion(keyword, known) or f"; it is {self.usage(call.function)}"
        raise FormulaError(f"{call.function}() has no argument {keyword!r}{hint}", argument.span)

    def usage(self, name: str) -> str:
        def shown(parameter: Parameter) -> str:
            if parameter.repeats:
                return "..."
            if parameter.default is REQUIRED:
                return parameter.name
            if parameter.default in (None, ()):
                return f"[{parameter.name}]"
            return f"{parameter.name} = {Literal.spell(parameter.default).removesuffix('L')}"

        return f"{name}({', '.join(map(shown, self.parameters))})"


def parameters_of(function: Callable[..., Any]) -> tuple[Parameter, ...]:
    def kind(annotation: Any) -> Kind:
        """From `Annotated[T, kind]`, which may be joined with `None`."""
        first, last = get_args(annotation)
        return last if isinstance(last, Kind) else kind(first)

    return tuple(
        Parameter(
            name.strip("_").replace("_", "."),
            kind(declared.annotation),
            declared.default,
            by_name_only=declared.kind is declared.KEYWORD_ONLY,
            repeats=declared.kind is declared.VAR_POSITIONAL,
        )
        for name, declared in inspect.signature(function).parameters.items()
        if declared.annotation is not Rows
    )


@dataclass(frozen=True)
class _Pair:
    first: Callable[[Rows], Any]
    second: Callable[[Rows], Any]

    def __call__(self, rows: Rows) -> tuple[Any, Any]:
        return self.first(rows), self.second(rows)


@dataclass(frozen=True)
class Site:
    """One call, as its function's `learn` sees it. Its arguments are learned already."""

    call: Call
    typed: Call
    """The call as the user wrote it, for messages."""
    arguments: Mapping[str, Node]
    by_position: frozenset[str]
    """The parameters whose argument had no name."""
    settings: Mapping[str, Any]
    """Every setting's value, given or default."""
    compiled: Callable[[str | None], Callable[[Rows], Any]]
    """Compiles the argument of a parameter or, for None, the call as it stands."""
    no_rows: Rows
    remark: Callable[[str], None]
    """Warns the user, once training has succeeded."""
    new_key: Callable[[], int]
    """Gives a key for a stream of random numbers that no other call has."""
    limits: Limits
    rows: int
    """How many are in memory at a time."""
    response: Callable[[], Plan[Callable[[Rows], Column]]] | None
    """Learns and compiles the left side, if there is one and this call is not within it."""

    def over(self, plan: Plan[R], parameter: str = "x") -> Plan[R]:
        """Carry out a plan on the values of an argument."""
        if not self.arguments[parameter].varies():
            raise self.error("needs a column, not a constant")
        return through(self.compiled(parameter), plan)

    def with_response(self, plan: Plan[R]) -> Plan[R]:
        """Carry out a plan on pairs: the values of `x`, and those of the response."""
        if self.response is None:
            raise DataError(f"{self.typed.label} needs a response", self.call.span)
        response = yield from self.response()
        return (yield from through(_Pair(self.compiled("x"), response), plan))

    def array(self, values: np.ndarray) -> Node:
        values = np.ascontiguousarray(values)
        name = f"(learned {hashlib.sha256(values.data).hexdigest()[:12]})"
        return Learned(self.call.span, values, name)

    def empty(self, parameter: str = "x") -> Column:
        """An argument with no rows, for the sake of its type."""
        column: Column = self.compiled(parameter)(self.no_rows)
        return column

    def constant(self, value: Constant) -> Node:
        if any(item != item for item in (value if isinstance(value, tuple) else [value])):
            raise DataError(
                f"{self.typed.label} cannot be learned: the column is empty, or its values are"
                " too large or too small",
                self.call.span,
            )
        return Literal(self.call.span, value)

    def rewritten(self, function: str, *arguments: Node, **named: Node | Constant) -> Call:
        """Another call in this one's place. Named arguments that are None are left out."""
        given = {name.replace("_", "."): v for name, v in named.items() if v is not None}
        nodes = (v if isinstance(v, Node) else self.constant(v) for v in given.values())
        keywords = (*[None] * len(arguments), *given)
        return Call(self.call.span, function, (*arguments, *nodes), keywords)

    def error(self, problem: str) -> FormulaError:
        return FormulaError(f"{self.typed.label} {problem}", self.call.span)
