"""The algebra of terms: what `+ - : * ^ / %in%` and `.` make of a formula, in R's order.

In `y ~ (a + b)^2 - b + log(x)` the variables are a, b and log(x), numbered as they appear.
A term is a set of them, held as the bits of an integer, so that `:` is `|`:

    a + b           001 010
    (a + b)^2       001 011 010
    ... - b         001 011
    ... + log(x)    001 011 100

A stable sort by the number of bits then gives a, log(x), a:b.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

from tildefit.formula.functions.vectors import generated_bytes
from tildefit.formula.syntax import Call, Chain, Dot, Group, Literal, Name, Node, Prefix, ungrouped
from tildefit.runtime.errors import FormulaError, LimitError, Span
from tildefit.runtime.limits import Limits
from tildefit.runtime.progress import checkpoint

_PRODUCTS_PER_TERM = 100  # work allowed for each term of the limit, since most products repeat

_Set = dict[int, None]  # keeps its order


@dataclass(frozen=True)
class Terms:
    variables: tuple[Node, ...]
    terms: tuple[tuple[int, ...], ...]
    """Each as the positions of its variables. The intercept and offsets are not among them."""
    intercept: bool
    offsets: tuple[Node, ...]
    removed: tuple[Node, ...]
    """Variables that were named, but are left in no term."""
    remarks: tuple[str, ...]
    """What the user is likely to have meant otherwise."""
    quotients: tuple[tuple[Node, Node], ...]
    """The operands of each `a / b`, which is a slip if both turn out to be numbers."""

    def labels(self) -> list[str]:
        return [":".join(self.variables[i].label for i in term) for term in self.terms]


def expand(response: Node | None, right: Node, dot: Sequence[str] | None, limits: Limits) -> Terms:
    """The terms of a formula. `.` stands for the columns in `dot`, or for itself without them."""
    algebra = _Algebra(dot, limits)
    own = algebra.variable(response) if response else {}
    terms = algebra.terms(right, adding=True)
    limits.check("memory", generated_bytes(algebra.nodes), "the sequences and breaks could take {}")
    if response and own.keys() & terms:
        algebra.remarks.append(f"the response {response.label} is also a term, and was dropped")
    offsets = [term for term in terms if term & algebra.offsets]
    for term in offsets:
        if term.bit_count() > 1:
            offset = algebra.nodes[next(_bits(term & algebra.offsets))]
            raise FormulaError("an offset cannot be part of an interaction", offset.span)
    kept = [term for term in terms if not term & algebra.offsets and term not in own]
    kept.sort(key=int.bit_count)
    used = {bit: position for position, bit in enumerate(_bits(_union(kept)))}
    idle = (1 << len(algebra.nodes)) - 1 & ~_union([*terms, *own])
    return Terms(
        tuple(algebra.nodes[bit] for bit in used),
        tuple(tuple(used[bit] for bit in _bits(term)) for term in kept),
        algebra.intercept,
        tuple(algebra.nodes[term.bit_length() - 1] for term in offsets),
        tuple(algebra.nodes[bit] for bit in _bits(idle)),
        tuple(algebra.remarks),
        tuple(algebra.quotients),
    )


def is_offset(node: Node) -> bool:
    return isinstance(node, Call) and node.function == "offset"


def _union(terms: Iterable[int]) -> int:
    return reduce(or_, terms, 0)


def _bits(term: int) -> Iterator[int]:
    while term:
        lowest = term & -term
        yield lowest.bit_length() - 1
        term ^= lowest


class _Algebra:
    def __init__(self, dot: Sequence[str] | None, limits: Limits) -> None:
        self.dot, self.limits = dot, limits
        self.nodes: list[Node] = []
        self.intercept = True
        self.offsets = 0
        self.remarks: list[str] = []
        self.quotients: list[tuple[Node, Node]] = []
        self._numbers: dict[str, int] = {}
        self._work = 0

    def variable(self, node: Node) -> _Set:
        if node.text not in self._numbers:
            self.limits.check("terms", len(self.nodes), "the formula has {} variables", node.span)
            self._numbers[node.text] = len(self.nodes)
            self.nodes.append(node)
        term = 1 << self._numbers[node.text]
        if is_offset(node):
            self.offsets |= term
        return {term: None}

    def terms(self, node: Node, adding: bool) -> _Set:
        """`adding` is false under a minus, where `1` removes the intercept and `0` restores it."""
        match node:
            case Group():
                return self.terms(node.inner, adding)
            case Literal(value=0 | 1 as value):
                self.intercept = (value == 1) == adding
                return {}
            case Literal():
                hint = "put a name in backticks" if isinstance(node.value, str) else "only 0 or 1"
                raise FormulaError(f"{node.label} cannot be a term; {hint}", node.span)
            case Dot() if self.dot is not None:
                self._spend(len(self.dot), node.span)
                return {t: None for name in self.dot for t in self.variable(Name(node.span, name))}
            case Prefix(operator="+"):
                return self.terms(node.operand, adding)
            case Prefix(operator="-"):
                self.terms(node.operand, not adding)
                return {}
            case Chain(operators=("^",)):
                return self._power(node, adding)
            case Chain() if set(node.operators) <= {"+", "-", "*", "/", ":", "%in%"}:
                if node.operators == ("%in%",) and _is_vector(node.operands[1]):
                    raise FormulaError(f"among terms, %in% nests; write I({node.label})", node.span)
                return self._chain(node, adding)
            case Chain(operators=("|", *_)) if any(map(_is_sum, node.operands)):
                raise FormulaError(
                    "'|' is the logical or, and does not divide terms into parts;"
                    " for an effect of each group, write '+ F(group)'",
                    node.span,
                )
            case _:
                return self.variable(node)

    def _chain(self, node: Chain, adding: bool) -> _Set:
        left = self.terms(node.operands[0], adding)
        for previous, (operator, operand) in zip(node.operands, node.steps(), strict=False):
            right = self.terms(operand, adding != (operator == "-"))
            if operator not in "+-" and not (left and right):
                empty = operand if left else previous
                raise FormulaError(
                    f"{empty.label} has no terms for {operator!r} to combine;"
                    " arithmetic belongs inside I()",
                    empty.span,
                )
            self._spend(len(right), node.span)
            match operator:
                case "+":
                    left |= right
                case "-":
                    for term in right:
                        left.pop(term, None)
                case ":":
                    left = self._products(left, right, node.span)
                case "*":
                    left = left | right | self._products(left, right, node.span)
                case "/":
                    self.quotients.append((ungrouped(previous), ungrouped(operand)))
                    left |= self._products([_union(left)], right, node.span)
                case _:
                    left = self._products(left, [_union(right)], node.span)
            self._count(left, node.span)
        return left

    def _power(self, node: Chain, adding: bool) -> _Set:
        base, exponent = node.operands[0], ungrouped(node.operands[1])
        order = exponent.value if isinstance(exponent, Literal) else None
        if not isinstance(order, int | float) or order < 1 or not float(order).is_integer():
            raise FormulaError(
                f"among terms, the power must be a whole number from 1, not {exponent.label};"
                f" for arithmetic write I({node.label})",
                exponent.span,
            )
        terms = result = self.terms(base, adding)
        if len(terms) == 1 and not isinstance(ungrouped(base), Dot):
            self.remarks.append(
                f"among terms, {node.label} is just {base.label}; for a power write I({node.label})"
            )
        for _ in range(int(order) - 1):
            previous, result = result, self._products(terms, result, node.span)
            if list(result) == list(previous):
                break
        return result

    def _products(self, left: Iterable[int], right: Iterable[int], span: Span) -> _Set:
        products: _Set = {}
        right = list(right)
        for term in left:
            self._spend(len(right), span)
            products |= dict.fromkeys([term | other for other in right])
            self._count(products, span)
        return products

    def _count(self, terms: _Set, span: Span) -> None:
        self.limits.check("terms", len(terms), "this expands to at least {} terms", span)

    def _spend(self, products: int, span: Span) -> None:
        checkpoint()
        self._work += products * (1 + len(self.nodes) // 256)  # long integers are slower
        if self._work > max(_PRODUCTS_PER_TERM * self.limits.terms, 10_000):
            raise LimitError(
                "this takes too long to expand; limits=tildefit.Limits(terms=...) allows more", span
            )


def _is_sum(node: Node) -> bool:
    return isinstance(node, Chain) and "+" in node.operators


def _is_vector(node: Node) -> bool:
    return isinstance(node, Call) and node.function == "c"


def with_all_levels(
    terms: Sequence[Sequence[int]], is_factor: Sequence[bool], intercept: bool
) -> list[frozenset[int]]:
    """For each term, the factors that take a column for every level instead of contrasts.

    This is R's rule. A factor takes contrasts when the rest of its term lies within an earlier
    term. Without an intercept, the first factor to be met takes all its levels regardless.
    """
    holders = [0] * len(is_factor)  # for each variable, the earlier terms that hold it, as bits
    result = []
    owed = not intercept
    for position, term in enumerate(terms):
        full = set()
        for factor in filter(is_factor.__getitem__, term):
            around_the_rest = -1
            for other in term:
                if other != factor:
                    around_the_rest &= holders[other]
            if owed or not around_the_rest:
                full.add(factor)
            owed = False
        result.append(frozenset(full))
        for variable in term:
            holders[variable] |= 1 << position
    return result
