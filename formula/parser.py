"""Text to syntax tree. No type or exception of Lark's leaves this module."""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any, NamedTuple

from lark import Lark, Token, Transformer_NonRecursive, UnexpectedInput, UnexpectedToken, v_args

from tildefit.formula.syntax import (
    KEYWORDS,
    Call,
    Chain,
    Dot,
    Group,
    Literal,
    Name,
    Node,
    Prefix,
    is_identifier,
)
from tildefit.runtime.errors import FormulaError, Span
from tildefit.runtime.limits import Limits
from tildefit.runtime.progress import checkpoint

_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r"} | {c: c for c in "\\'\"`"}
_SYNONYMS = {"**": "^"}
_WATCHED = ("NAME", "QUOTED_NAME", "NUMBER", "STRING", "OPEN", "CLOSE")
_HINTS = {
    "=": "write '==' to compare",
    "~": "a formula has only one",
    "[": "a formula cannot index; name a column, in backticks if need be",
    "$": "name the column alone",
    "%": "write '%%' for a remainder",
}


class Sides(NamedTuple):
    left: Node | None
    right: Node


@lru_cache(maxsize=256)
def parse_formula(text: str, limits: Limits) -> Sides:
    sides: Sides = _parse(text, "formula", limits)
    return sides


def parse_expression(text: str, limits: Limits) -> Node:
    node: Node = _parse(text, "expression", limits)
    return node


@cache
def _lark() -> Lark:
    grammar = (files("tildefit.grammars") / "formula.lark").read_text("utf-8")
    starts, watch = ["formula", "expression"], dict.fromkeys(_WATCHED, _watched)
    return Lark(grammar, parser="lalr", lexer="basic", start=starts, lexer_callbacks=watch)


def _watched(token: Token) -> Token:
    checkpoint()
    return token


def _parse(text: str, start: str, limits: Limits) -> Any:
    limits.check("length", len(text), "the formula has {} characters")
    try:
        tree = _lark().parse(text, start)
    except UnexpectedInput as error:
        raise _explain(text, error) from None
    return _Builder(text, limits).transform(tree)


@v_args(inline=True)
class _Builder(Transformer_NonRecursive[Token, Any]):
    """A method for each named alternative of the grammar."""

    def __init__(self, text: str, limits: Limits) -> None:
        super().__init__(visit_tokens=False)
        self._text, self._limits = text, limits

    def _call_userfunc(self, tree: Any, new_children: Any = None) -> Any:
        # Lark's own version would wrap our errors in its own.
        checkpoint()
        build: Callable[..., Any] = getattr(self, tree.data)
        node = build(*new_children)
        if isinstance(node, Node):
            self._limits.check("nesting", node.depth, "the formula nests {} deep", node.span)
        return node

    def _span(self, token: Token) -> Span:
        return _span_of(self._text, token)

    def formula(self, left: Node | None, _tilde: Token, right: Node) -> Sides:
        return Sides(left, right)

    def expression(self, node: Node) -> Node:
        return node

    def chain(self, first: Node, *rest: Any) -> Node:
        if not rest:
            return first
        operators = tuple(_SYNONYMS.get(token, str(token)) for token in rest[::2])
        return Chain(first.span.to(rest[-1].span), (first, *rest[1::2]), operators)

    def prefix(self, operator: Token, operand: Node) -> Node:
        return Prefix(self._span(operator).to(operand.span), str(operator), operand)

    def group(self, opening: Token, inner: Node, closing: Token) -> Node:
        return Group(self._span(opening).to(self._span(closing)), inner)

    def number(self, token: Token) -> Node:
        digits = token.removesuffix("L")
        if len(digits) > 400:
            raise FormulaError("this number has too many digits", self._span(token))
        if digits[:2].lower() == "0x":
            digits = str(int(digits, 16))
        value = float(digits)
        if digits.isdigit() and is_identifier(int(digits)):
            return Literal(self._span(token), int(digits))
        whole = token.endswith("L") and value.is_integer() and value <= 2**53
        return Literal(self._span(token), int(value) if whole else value)

    def string(self, token: Token) -> Node:
        return Literal(self._span(token), self._unquoted(token))

    def name(self, token: Token) -> Node:
        span = self._span(token)
        if token.type == "QUOTED_NAME":
            return Name(span, self._unquoted(token))
        if token in KEYWORDS:
            return Literal(span, KEYWORDS[token])
        return Dot(span) if token == "." else Name(span, str(token))

    def argument(self, keyword: Node | None, value: Node) -> tuple[str | None, Node]:
        return _name_of(keyword) if keyword else None, value

    def call(self, function: Node, _opening: Token, *rest: Any) -> Node:
        arguments = [argument for argument in rest[:-1] if argument]
        return Call(
            function.span.to(self._span(rest[-1])),
            _name_of(function),
            tuple(value for _, value in arguments),
            tuple(keyword for keyword, _ in arguments),
        )

    def _unquoted(self, token: Token) -> str:
        def unescape(match: re.Match[str]) -> str:
            if match[1] in _ESCAPED:
                return _ESCAPED[match[1]]
            if len(match[1]) == 1:
                raise FormulaError(f"unknown escape '{match[0]}'", self._span(token))
            return chr(int(match[1][1:], 16))

        return _ESCAPE.sub(unescape, token[1:-1])


def _name_of(node: Node) -> str:
    if not isinstance(node, Name) or not node.name:
        raise FormulaError(f"{node.label} cannot name a function or an argument", node.span)
    return node.name


def _span_of(text: str, token: Token) -> Span:
    return Span(text, token.start_pos or 0, token.end_pos or 0)


def _explain(text: str, error: UnexpectedInput) -> FormulaError:
    """Say what is wrong in the user's terms, not the grammar's."""
    if not isinstance(error, UnexpectedToken):
        start = error.pos_in_stream or 0
        character, span = text[start], Span(text, start, start + 1)
        if character in "`'\"":
            return FormulaError(f"this {character} is never closed", span)
        return _unexpected(character, span)
    token = error.token
    if token.type != "$END":
        span = _span_of(text, token)
        if token.type in ("NAME", "QUOTED_NAME", "NUMBER", "STRING"):
            hint = "an operator is missing, or a name needs backticks"
            return FormulaError(f"unexpected {str(token)!r}; {hint}", span)
        if text[: span.end].endswith("::"):
            return FormulaError("unexpected '::'; name the function without its package", span)
        if token.type == "RELATION" and "NAME" not in error.expected:
            return FormulaError(f"unexpected {str(token)!r}; join comparisons with '&'", span)
        return _unexpected(str(token), span)
    tokens = list(_lark().lex(text))
    if not tokens:
        return FormulaError("the formula is empty; it should read like 'y ~ x'")
    if "NAME" in error.expected:
        last = tokens[-1]
        return FormulaError(f"the formula ends after {str(last)!r}", _span_of(text, last))
    opened: list[Token] = []
    for token in tokens:
        if token.type == "OPEN":
            opened.append(token)
        elif token.type == "CLOSE":
            opened.pop()
    if opened:
        return FormulaError("this '(' is never closed", _span_of(text, opened[-1]))
    return FormulaError("a formula needs a '~', as in 'y ~ x'", Span(text, 0, len(text)))


def _unexpected(found: str, span: Span) -> FormulaError:
    hint = f"; {_HINTS[found]}" if found in _HINTS else ""
    return FormulaError(f"unexpected {found!r}{hint}", span)
