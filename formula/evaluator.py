"""The one evaluator. A syntax tree is compiled once, into closures over NumPy.

The closures serve a block of rows or, given columns with no dimensions, a single record.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from tildefit.formula.functions.kinds import Kind, Unsuitable, column_of, constant_of
from tildefit.formula.functions.operators import OPERATORS, PREFIXES
from tildefit.formula.functions.signature import Function, Parameter
from tildefit.formula.syntax import Call, Chain, Group, Literal, Name, Node, Prefix, is_identifier
from tildefit.runtime.arrays import Mask
from tildefit.runtime.errors import DataError, Error, FormulaError, KindError, suggestion
from tildefit.runtime.progress import checkpoint
from tildefit.tables.columns import Column, Matrix, describe_kind
from tildefit.tables.table import Rows

Functions: TypeAlias = Mapping[str, Function]
Closure: TypeAlias = Callable[[Rows], Any]

_NO_ROWS = Rows(0, 0, {})


class Expression:
    """A compiled expression with nothing left to learn. Equal text makes equal expressions."""

    def __init__(
        self, node: Node, functions: Functions, kind: Kind | None = None, owner: str = ""
    ) -> None:
        self.node, self.functions, self.kind = node, functions, kind
        self._folded = folded(node, functions)
        compiler = _Compiler(functions)
        self.evaluate: Closure = (
            compiler.argument(self._folded, kind, owner) if kind else compiler.closure(self._folded)
        )

    def __call__(self, rows: Rows) -> Any:
        return self.evaluate(rows)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Expression):
            return NotImplemented
        return (other.node.text, other.kind) == (self.node.text, self.kind)

    def __hash__(self) -> int:
        return hash(self.node.text)

    def is_constant(self) -> bool:
        return not self._folded.varies()

    def excuses(self, rows: Rows) -> Iterator[tuple[str, Mask]]:
        """The rows that some function within leaves missing on purpose, with its reason."""
        compiler = _Compiler(self.functions)
        for node in self._folded.walk():
            if isinstance(node, Call) and (excuse := self.functions[node.function].excuse):
                readers, _ = compiler.arguments(node)
                arguments = (read(rows) for read in readers)
                yield excuse.reason, excuse.rows(compiler.closure(node)(rows), *arguments)


def columns_of(nodes: Sequence[Node]) -> list[str]:
    names = (part.name for node in nodes for part in node.walk() if isinstance(part, Name))
    return list(dict.fromkeys(names))


def function_of(call: Call, functions: Functions) -> Function:
    if call.function not in functions:
        bare = call.function.rpartition(".")[2]  # np.log is a habit from other libraries
        hint = suggestion(bare if bare in functions else call.function, functions)
        raise FormulaError(f"no function {call.function!r}{hint}", call.span)
    return functions[call.function]


def operator_of(symbol: str, chain: Chain) -> Function:
    if symbol not in OPERATORS:
        raise FormulaError(f"no operator {symbol!r}; there are %in%, %% and %/%", chain.span)
    return OPERATORS[symbol]


def setting(node: Node, parameter: Parameter, owner: str) -> Any:
    """The value of an argument that must be constant. `node` is folded already."""
    try:
        if isinstance(node, Literal):
            return parameter.kind.read(node.value)
    except Unsuitable:
        pass
    needs = f"{parameter.kind.needs} for {parameter.name!r}"
    raise FormulaError(f"{owner} needs {needs}, not {_as_typed(node)}", node.span)


def folded(node: Node, functions: Functions) -> Node:
    """The expression with each constant part replaced by its value."""
    checkpoint()
    if not node.children and not isinstance(node, Call):
        return node
    node = node.with_children([folded(child, functions) for child in node.children])
    if any(child.varies() for child in node.children):
        return node
    if isinstance(node, Group):
        return node.inner
    match node:
        case Prefix(operator="-", operand=Literal(value=int(whole))) if is_identifier(-whole):
            return Literal(node.span, -whole)  # arithmetic would round it
    if isinstance(node, Call):
        function = function_of(node, functions)
        if function.apply is None or function.by_position:
            return node
    closure = _Compiler(functions, vectors=True).closure(node)
    try:
        with np.errstate(all="ignore"):
            value = closure(_NO_ROWS)
        return Literal(node.span, value if isinstance(value, tuple) else constant_of(value))
    except Error:
        raise
    except (Unsuitable, ValueError):  # a matrix, or vectors whose lengths differ
        raise FormulaError(
            f"{_as_typed(node)} cannot be made of these constants", node.span
        ) from None


class _Compiler:
    def __init__(self, functions: Functions, vectors: bool = False) -> None:
        self.functions = functions
        self.vectors = vectors  # they may meet each other, but never a column

    def closure(self, node: Node) -> Closure:
        checkpoint()
        match node:
            case Name(name=name):
                return lambda rows: rows.columns[name]
            case Literal():
                value = self._constant(node)
                return lambda rows: value
            case Group():
                return self.closure(node.inner)
            case Prefix():
                prefix = PREFIXES[node.operator]
                operand = self.argument(
                    node.operand, prefix.parameters[0].kind, repr(node.operator)
                )
                return _applied(prefix.apply, [operand], node)
            case Chain():
                return self._chain(node)
            case Call():
                return self._call(node)
        raise FormulaError("'.' can only stand among terms", node.span)

    def _constant(self, node: Literal) -> Column:
        try:
            if not isinstance(node.value, tuple) or self.vectors:
                return column_of(node.value)
            if len(node.value) == 1:
                return column_of(node.value[0])
        except Unsuitable:
            pass
        raise FormulaError(
            "several constants cannot stand for a column here; to test for any of them, use %in%",
            node.span,
        )

    def argument(self, node: Node, kind: Kind, owner: str) -> Closure:
        if kind.takes_constants and isinstance(node, Literal):
            return partial(_always, node.value)
        evaluate, read = self.closure(node), kind.read

        def argument(rows: Rows) -> Any:
            column = evaluate(rows)
            try:
                return read(column)
            except Unsuitable as problem:
                raise _unsuitable(node, column, kind, owner, problem) from None

        if isinstance(node, Literal):
            value = argument(_NO_ROWS)
            return lambda rows: value
        return argument

    def _chain(self, node: Chain) -> Closure:
        """A loop, not a nest of closures, so that a long sum cannot exhaust the stack."""
        steps: list[tuple[Any, Kind, Closure, str]] = []
        for symbol, operand in node.steps():
            operator = operator_of(symbol, node)
            left, right = operator.parameters
            if left.kind.is_setting:  # `:`, which makes a vector
                return self._call(Call(node.span, symbol, node.operands, (None, None)), operator)
            if right.kind.is_setting:
                second = partial(_always, setting(operand, right, repr(symbol)))
                steps.append((operator.apply, left.kind, second, symbol))
            else:
                read = self.argument(operand, right.kind, repr(symbol))
                steps.append((operator.apply, left.kind, read, symbol))
        first = self.closure(node.operands[0])

        def chain(rows: Rows) -> Any:
            value = first(rows)
            try:
                for apply, kind, second, symbol in steps:  # noqa: B007
                    checkpoint()
                    value = apply(kind.read(value), second(rows))
            except Unsuitable as problem:
                raise _unsuitable(node.operands[0], value, kind, repr(symbol), problem) from None
            except Error as error:
                raise error.at(node.span) from None
            return value

        return chain

    def arguments(
        self, call: Call, function: Function | None = None
    ) -> tuple[list[Closure], dict[str, Any]]:
        """Readers for what is passed in order, and the settings that are passed by name."""
        function = function or function_of(call, self.functions)
        owner = f"{call.function}()"
        bound = list(zip(function.bind(call), call.arguments, strict=True))
        readers: list[Closure] = []
        settings = {}
        for parameter in function.parameters:
            nodes = [node for chosen, node in bound if chosen is parameter]
            if not parameter.kind.is_setting and nodes:
                readers += [self.argument(node, parameter.kind, owner) for node in nodes]
            elif not parameter.kind.is_setting and not parameter.repeats:
                readers.append(partial(_always, parameter.default))
            elif parameter.repeats:
                readers += [partial(_always, setting(node, parameter, owner)) for node in nodes]
            else:
                value = setting(nodes[0], parameter, owner) if nodes else parameter.default
                settings[_python_name(parameter.name)] = value
        return readers, settings

    def _call(self, call: Call, function: Function | None = None) -> Closure:
        function = function or function_of(call, self.functions)
        if function.apply is None:
            raise FormulaError(f"{call.function}() must be learned from data first", call.span)
        if len(call.arguments) != len(call.keywords):
            raise FormulaError("':' joins two numbers here", call.span)
        readers, settings = self.arguments(call, function)
        if function.by_position:
            readers.insert(0, lambda rows: rows)
        if function.sees_call:
            readers.insert(0, partial(_always, call))
        apply = partial(function.apply, **settings) if settings else function.apply
        return _applied(apply, readers, call)


def _as_typed(node: Node) -> str:
    """For a message: the user's own words, without what training has written into them."""
    text, start, end = node.span
    if isinstance(node, Name):
        return node.label
    return text[start:end] if end - start < 60 else "this"


def _python_name(name: str) -> str:
    return "from_" if name == "from" else name.replace(".", "_")


def _always(value: Any, _rows: Rows) -> Any:
    return value


def _applied(apply: Any, readers: Sequence[Closure], node: Node) -> Closure:
    def applied(rows: Rows) -> Any:
        checkpoint()
        try:
            return apply(*[read(rows) for read in readers])
        except Error as error:
            raise error.at(node.span) from error.__cause__

    return applied


def _unsuitable(node: Node, column: Column, kind: Kind, owner: str, problem: Unsuitable) -> Error:
    needs = "single columns" if isinstance(column, Matrix) else kind.needs
    found = f"{_as_typed(node)} is {describe_kind(column)}, but {owner} needs {needs}"
    return (DataError if problem.args else KindError)(
        problem.args[0].replace("{}", _as_typed(node)) if problem.args else found,
        node.span,
        column=node.name if isinstance(node, Name) else None,
    )
