"""The syntax tree, and its spelling as text.

Nodes are immutable and keep their place in the formula. A run of operators of one precedence is
a single `Chain`, so a sum of 5,000 terms is one level deep.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

from tildefit.runtime.errors import Span
from tildefit.tables.columns import Level
from tildefit.tables.levels import spell, spell_number

Scalar: TypeAlias = Level | None
Constant: TypeAlias = Scalar | tuple[Scalar, ...]

KEYWORDS: dict[str, Scalar] = {"TRUE": True, "FALSE": False, "NA": None, "Inf": math.inf}

_RESERVED = {*KEYWORDS, "NULL", "NaN", "if", "else", "in", "for", "while", "repeat", "function"}
_RESERVED |= {"next", "break", "."}
_PLAIN_NAME = re.compile(r"([^\W\d_]|\.(?!\d))[\w.]*")
_TIGHT = {"/", "^", ":", "%%", "%/%"}  # R writes these without spaces
_ESCAPES = str.maketrans({"\\": "\\\\", "\n": "\\n", "\t": "\\t", "\r": "\\r"})


@dataclass(frozen=True, eq=False)
class Node:
    span: Span = field(repr=False)

    @property
    def children(self) -> Sequence["Node"]:
        return ()

    def with_children(self, children: Sequence["Node"]) -> "Node":
        return self

    def spelled(self, write: Callable[["Node"], str]) -> str:
        """This node as text, given how to write its children."""
        raise NotImplementedError

    @cached_property
    def label(self) -> str:
        """As R would write it, with numbers to 15 digits. Columns are named by this."""
        return self.spelled(lambda child: child.label)

    @cached_property
    def text(self) -> str:
        """Text that parses back to the very same expression."""
        return self.spelled(lambda child: child.text)

    @cached_property
    def depth(self) -> int:
        return 1 + max((child.depth for child in self.children), default=0)

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def varies(self) -> bool:
        """Whether it can differ from row to row, once its constant parts are folded."""
        return not isinstance(self, Literal)


@dataclass(frozen=True, eq=False)
class Name(Node):
    name: str

    def spelled(self, write: Callable[[Node], str]) -> str:
        return quote_name(self.name)


@dataclass(frozen=True, eq=False)
class Dot(Node):
    """All the other columns."""

    def spelled(self, write: Callable[[Node], str]) -> str:
        return "."


@dataclass(frozen=True, eq=False)
class Literal(Node):
    """A constant: typed by the user, or learned from the data. None is R's NA."""

    value: Constant

    @staticmethod
    def spell(value: Constant) -> str:
        return _spell_constant(value, spell_number)

    @cached_property
    def label(self) -> str:
        return self.spell(self.value)

    @cached_property
    def text(self) -> str:
        return _spell_constant(self.value, _spell_exactly)


@dataclass(frozen=True, eq=False)
class Learned(Literal):
    """An array too large to spell out. As text it is a name, under which the design keeps it."""

    value: Any
    name: str

    @cached_property
    def label(self) -> str:
        return quote_name(self.name)

    @cached_property
    def text(self) -> str:
        return self.label


@dataclass(frozen=True, eq=False)
class Group(Node):
    inner: Node

    @property
    def children(self) -> Sequence[Node]:
        return (self.inner,)

    def with_children(self, children: Sequence[Node]) -> Node:
        return Group(self.span, children[0])

    def spelled(self, write: Callable[[Node], str]) -> str:
        return f"({write(self.inner)})"


@dataclass(frozen=True, eq=False)
class Prefix(Node):
    operator: str
    operand: Node

    @property
    def children(self) -> Sequence[Node]:
        return (self.operand,)

    def with_children(self, children: Sequence[Node]) -> Node:
        return Prefix(self.span, self.operator, children[0])

    def spelled(self, write: Callable[[Node], str]) -> str:
        return self.operator + write(self.operand)


@dataclass(frozen=True, eq=False)
class Chain(Node):
    """Operands with operators of one precedence between them, applied from the left."""

    operands: tuple[Node, ...]
    operators: tuple[str, ...]

    @property
    def children(self) -> Sequence[Node]:
        return self.operands

    def with_children(self, children: Sequence[Node]) -> Node:
        return Chain(self.span, tuple(children), self.operators)

    def steps(self) -> Iterator[tuple[str, Node]]:
        return zip(self.operators, self.operands[1:], strict=True)

    def spelled(self, write: Callable[[Node], str]) -> str:
        first = write(self.operands[0])
        if self.operators[0] == "^" and first.startswith("-"):  # a learned constant
            first = f"({first})"
        rest = ((op if op in _TIGHT else f" {op} ") + write(node) for op, node in self.steps())
        return first + "".join(rest)


@dataclass(frozen=True, eq=False)
class Call(Node):
    function: str
    arguments: tuple[Node, ...]
    keywords: tuple[str | None, ...]
    """The name that each argument was given, if any."""

    @property
    def children(self) -> Sequence[Node]:
        return self.arguments

    def with_children(self, children: Sequence[Node]) -> "Call":
        return Call(self.span, self.function, tuple(children), self.keywords)

    def spelled(self, write: Callable[[Node], str]) -> str:
        arguments = (
            f"{quote_name(keyword)} = {write(node)}" if keyword else write(node)
            for keyword, node in zip(self.keywords, self.arguments, strict=True)
        )
        return f"{quote_name(self.function)}({', '.join(arguments)})"


def ungrouped(node: Node) -> Node:
    while isinstance(node, Group):
        node = node.inner
    return node


def is_identifier(number: int) -> bool:
    """Whether a column can hold this whole number exactly, though a float would round it."""
    return abs(number) > 2**53 and -(2**63) <= number < 2**64


def with_arrays(node: Node, arrays: Mapping[str, Any]) -> Node:
    """Put back what `Learned` nodes held, in an expression that was parsed from their text."""
    if isinstance(node, Name) and node.name in arrays:
        return Learned(node.span, arrays[node.name], node.name)
    return node.with_children([with_arrays(x, arrays) for x in node.children]) if arrays else node


def quote_name(name: str) -> str:
    """A name as it must be typed: in backticks, unless it is a plain one."""
    if _PLAIN_NAME.fullmatch(name) and name not in _RESERVED:
        return name
    return _quoted(name, "`")


def _quoted(text: str, quote: str) -> str:
    return quote + text.translate(_ESCAPES).replace(quote, "\\" + quote) + quote


def _spell_exactly(number: float) -> str:
    short = spell_number(number)
    return short if float(short) == number else repr(number)


def _spell_constant(value: Constant, write_number: Callable[[float], str]) -> str:
    if isinstance(value, tuple):
        return f"c({', '.join(_spell_constant(item, write_number) for item in value)})"
    if value is None or value != value:
        return "NA"
    if isinstance(value, str):
        return _quoted(value, '"')
    if isinstance(value, float):
        return write_number(value)
    return spell(value) if isinstance(value, bool) or abs(value) > 2**53 else f"{value}L"
