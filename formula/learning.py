"""From an expression as it was typed to one that holds everything it needs from the data.

`resolved` needs no rows: it checks each call and puts in the constants that have names.
`Learner` then lets each function rewrite itself, innermost first:

    mean(abs(x - mean(x)))   →   mean(abs(x - 3.2))   →   0.98
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from typing import Any

import numpy as np

from tildefit.formula.evaluator import (
    Expression,
    Functions,
    folded,
    function_of,
    operator_of,
    setting,
)
from tildefit.formula.functions import FUNCTIONS
from tildefit.formula.functions.custom import custom
from tildefit.formula.functions.signature import Function, Site
from tildefit.formula.syntax import (
    Call,
    Chain,
    Constant,
    Dot,
    Literal,
    Name,
    Node,
    Scalar,
    is_identifier,
)
from tildefit.runtime.errors import Error, FormulaError, OptionError
from tildefit.runtime.limits import DEFAULT_LIMITS, Limits
from tildefit.runtime.progress import checkpoint
from tildefit.runtime.randomness import random_key
from tildefit.tables.plans import Plan, together
from tildefit.tables.table import Rows

_BUILT_IN: dict[str, Constant] = {"pi": math.pi, "T": True, "F": False}


def function_table(own: Mapping[str, Callable[..., Any]] | None) -> Functions:
    """The library's functions and the application's."""
    if own is None:
        return FUNCTIONS
    if not isinstance(own, Mapping) or not all(
        isinstance(name, str) and callable(function) for name, function in own.items()
    ):
        raise OptionError("functions must map names to functions")
    # Learning writes calls of its own, which must keep their meaning.
    if taken := own.keys() & FUNCTIONS.keys():
        raise OptionError(f"{min(taken)}() is built in; give your function another name")
    return FUNCTIONS | {name: custom(name, function) for name, function in own.items()}


def named_constants(
    params: Mapping[str, Any] | None, columns: Collection[str]
) -> dict[str, Constant]:
    """What a name means when it is not a column."""
    if not isinstance(params, Mapping | None):
        raise OptionError("params must map names to constants")
    constants = {name: value for name, value in _BUILT_IN.items() if name not in columns}
    for name, value in (params or {}).items():
        if name in columns:
            raise OptionError(f"{name!r} is both a column and in params; rename one", column=name)
        if isinstance(value, list | tuple | range) or len(getattr(value, "shape", ())) == 1:
            constants[name] = tuple(_scalar(name, item) for item in value)
        else:
            constants[name] = _scalar(name, value)
    return constants


def _scalar(name: str, value: Any) -> Scalar:
    """What the value would be if it were typed into the formula."""
    if isinstance(value, date | np.datetime64):
        return str(value)
    if isinstance(value, np.generic | np.ndarray) and not value.ndim:
        value = value.item()
    if type(value) is int and not is_identifier(value):
        return float(value) if abs(value) < 1e308 else math.inf * (1 if value > 0 else -1)
    if not isinstance(value, str | int | float | None):
        raise OptionError(f"params[{name!r}] must be a number, text, a date, or a list of them")
    return value if value == value else None


def resolved(node: Node, constants: Mapping[str, Constant], functions: Functions) -> Node:
    """The expression with only columns left as names."""
    checkpoint()
    words: set[int] = set()
    match node:
        case Name(name=name) if name in constants:
            return Literal(node.span, constants[name])
        case Dot():
            raise FormulaError("'.' can only stand among terms", node.span)
        case Call():
            parameters = function_of(node, functions).bind(node)
            words = {i for i, parameter in enumerate(parameters) if parameter.kind.is_word}
        case Chain():
            for symbol in node.operators:
                operator_of(symbol, node)
            if node.operators[0] == "|" and _has_intercept(node.operands[0]):
                raise FormulaError(
                    "random effects are not supported, and '|' is the logical or;"
                    " for an effect of each group, write '+ F(group)'",
                    node.span,
                )
    return node.with_children(
        [
            Literal(child.span, child.name)
            if i in words and isinstance(child, Name) and child.name not in constants
            else resolved(child, constants, functions)
            for i, child in enumerate(node.children)
        ]
    )


def _has_intercept(node: Node) -> bool:
    return isinstance(node, Literal) and node.label in ("0", "1")


@dataclass
class Learner:
    functions: Functions
    no_rows: Rows
    seed: int
    limits: Limits = DEFAULT_LIMITS
    rows: int = 0
    response: tuple[Node, Node] | None = None
    """Resolved, and as typed."""
    remarks: list[str] = field(default_factory=list)
    streams: Counter[str] = field(default_factory=Counter)

    def learn(self, node: Node, typed: Node) -> Plan[Node]:
        """`typed` is the same expression before it was resolved."""
        checkpoint()
        if node.children:
            pairs = zip(node.children, typed.children, strict=True)
            node = node.with_children((yield from together(self.learn(*pair) for pair in pairs)))
        if isinstance(node, Call) and (function := self.functions[node.function]).learn:
            assert isinstance(typed, Call)
            try:
                return (yield from function.learn(self._site(function, node, typed)))
            except Error as error:
                raise error.at(node.span) from None
        return node

    def _site(self, function: Function, call: Call, typed: Call) -> Site:
        call = call.with_children([folded(argument, self.functions) for argument in call.arguments])
        owner, parameters = f"{call.function}()", function.bind(call)
        bound = list(zip(parameters, call.arguments, strict=True))
        settings = {p.name: p.default for p in function.parameters if p.kind.is_setting}
        settings |= {p.name: setting(node, p, owner) for p, node in bound if p.kind.is_setting}
        unnamed = (p.name for p, key in zip(parameters, call.keywords, strict=True) if not key)
        kinds = {p.name: p.kind for p in parameters}
        arguments = {p.name: node for p, node in bound}

        def compiled(name: str | None) -> Expression:
            if name is None:
                return Expression(call, self.functions)
            return Expression(arguments[name], self.functions, kinds[name], owner)

        return Site(
            call,
            typed,
            arguments,
            frozenset(unnamed),
            settings,
            compiled,
            self.no_rows,
            self.remarks.append,
            partial(self._new_key, typed),
            self.limits,
            self.rows,
            self._learned_response
            if self.response and call.span.start >= self.response[1].span.end
            else None,
        )

    def _learned_response(self) -> Plan[Expression]:
        assert self.response
        afresh = replace(self, remarks=[], streams=Counter())  # so that its deviates are the same
        return Expression((yield from afresh.learn(*self.response)), self.functions)

    def _new_key(self, call: Call) -> int:
        """Counted by function, so that adding another kind of deviate leaves these alone."""
        self.streams[call.function] += 1
        return random_key(self.seed, f"{call.function} {self.streams[call.function]}")
