"""Learning a design from data, in R's order.

Aggregates, knots and scales come from all the rows. Then incomplete rows go. Then levels are fixed.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from tildefit.formula.contrasts import MOST_POLYNOMIAL_LEVELS
from tildefit.formula.encoder import Encoder
from tildefit.formula.evaluator import Expression, Functions, columns_of
from tildefit.formula.frames import Frame, Gaps, Slot, evaluate
from tildefit.formula.functions.kinds import NUMBERS
from tildefit.formula.learning import Learner, function_table, named_constants, resolved
from tildefit.formula.parser import parse_formula
from tildefit.formula.schema import Schema, Slots, Variable
from tildefit.formula.syntax import Call, Dot, Learned, Name, Node
from tildefit.formula.terms import Terms, expand, is_offset
from tildefit.runtime.errors import (
    DataError,
    Error,
    FormulaError,
    MissingValueWarning,
    OptionError,
    Span,
    counted,
    warn,
)
from tildefit.runtime.limits import DEFAULT_LIMITS, Limits
from tildefit.runtime.options import whole_number
from tildefit.runtime.progress import Callback, reporting, stage, within
from tildefit.scaling.counts import LevelCounts
from tildefit.tables.blocks import Blocks, Several
from tildefit.tables.columns import Column, Factor, Level, Logical, Matrix, Times
from tildefit.tables.levels import LevelIndex, as_factor, read_number, spell
from tildefit.tables.plans import carry_out, together
from tildefit.tables.table import BLOCK_ROWS, Table


@dataclass(frozen=True, kw_only=True)
class Context:
    """All that a formula's meaning depends on, besides the data."""

    params: Mapping[str, Any] | None = None
    functions: Mapping[str, Callable[..., Any]] | None = None
    seed: int = 0
    threads: int | None = None
    limits: Limits = DEFAULT_LIMITS
    progress: Callback | None = None

    @contextmanager
    def watched(self) -> Iterator[None]:
        """For the whole of one call."""
        with reporting(self.progress), within(self.limits.seconds):
            yield

    def __post_init__(self) -> None:
        whole_number("seed", self.seed, 0)
        if not isinstance(self.limits, Limits):
            raise OptionError(f"limits must be a tildefit.Limits, not {self.limits!r}")


class Trained(NamedTuple):
    encoder: Encoder
    frames: Blocks[Frame]
    rows: int
    dropped: int


@stage("preparing")
def train(
    text: str,
    table: Table,
    context: Context,
    weights: str | None = None,
    *,
    one_hot: bool = False,
    classes: bool = False,
    identifiers: bool = False,
    whole: Schema | None = None,
) -> Trained:
    """`weights` names a column. With `one_hot` there is no intercept, and no level is left out.

    With `classes`, the response is a factor even if it is made of numbers, and with
    `identifiers` every term is one, however many levels it has. `whole` is the
    schema of a larger table, which lends its levels to a factor that has only one here.
    """
    limits, functions = context.limits, function_table(context.functions)
    terms, typed, nodes = _bound(text, table, weights, context, functions)
    table.load(columns_of(nodes))
    roles = {name: table.role(name) for name in columns_of(nodes)}
    no_rows, blocks = table.no_rows(roles), table.blocks(roles, context.threads)
    if not table.rows:
        raise DataError("the data have no rows")
    held = 8 * _most_arguments(nodes) * min(table.rows, BLOCK_ROWS)
    limits.check("memory", held, "the arguments of one call would take {}")
    response = typed.filled(zip(nodes, typed.flat(), strict=True)).response
    learner = Learner(
        functions, no_rows, context.seed, limits, blocks.rows_held(table.rows), response
    )
    nodes = carry_out(together(map(learner.learn, nodes, typed.flat())), blocks)
    slots = _compiled(typed, nodes, functions)
    with np.errstate(all="ignore"):
        kinds = [slot.expression(no_rows) for slot in slots]
    computed = (kind for kind, node in zip(kinds, nodes, strict=True) if not isinstance(node, Name))
    width = sum(len(x.suffixes) if isinstance(x, Matrix) and _is_dense(x) else 1 for x in computed)
    limits.check("memory", 8 * width * blocks.rows_held(table.rows), "the variables would take {}")

    # A logical is a factor among the terms, and a number anywhere else.
    is_factor = [
        isinstance(kind, Factor | Times) or (isinstance(kind, Logical) and n < len(typed.variables))
        for n, kind in enumerate(kinds)
    ]
    if classes and typed.response:
        is_factor[typed.flat().index(typed.response)] = True
    if identifiers:
        count = len(typed.variables)
        is_factor[:count], kinds[:count] = [True] * count, map(_as_identifier, kinds[:count])
    frames = blocks.map(partial(evaluate, slots, is_factor))
    census = frames.reduce(partial(_Census.of, is_factor))
    rows, levels = _check_rows(census.gaps, table.rows, slots), iter(census.levels.parts)
    spare = {x.label: x.levels for x in whole.variables} if whole else {}
    learned = typed.filled(
        _factor(slot, kind, next(levels), rows, spare.get(slot.label))
        if factor
        else _numeric(slot, kind)
        for slot, kind, factor in zip(slots, kinds, is_factor, strict=True)
    )
    schema = Schema(
        formula=text,
        roles=roles,
        variables=tuple(learned.variables),
        interactions=terms.terms,
        intercept=terms.intercept and not one_hot,
        offsets=tuple(learned.offsets),
        response=learned.response,
        weights=learned.weights,
        one_hot=one_hot,
        arrays={x.name: x.value for node in nodes for x in node.walk() if isinstance(x, Learned)},
    )
    _check_size(schema, terms, limits)
    for remark in dict.fromkeys(
        [*terms.remarks, *_nested_numbers(terms, schema), *learner.remarks]
    ):
        warn(remark)
    if census.gaps.missing:
        warn(f"dropped {census.gaps.described()}", MissingValueWarning)
    encoder = Encoder(schema, context.functions, limits, slots)
    return Trained(encoder, frames, rows, table.rows - rows)


def _bound(
    text: str, table: Table, weights: str | None, context: Context, functions: Functions
) -> tuple[Terms, Slots[Node], list[Node]]:
    """The terms, their expressions as typed, and those again with only columns left as names."""
    constants = named_constants(context.params, set(table.names))
    resolve = partial(resolved, constants=constants, functions=functions)
    left, right = parse_formula(text, context.limits)
    beside = Slots((), (), left, None if weights is None else _weights_column(weights, table))
    terms = expand(left, right, dot_columns(right, beside.flat(), table, resolve), context.limits)
    characters = sum(len(terms.variables[i].label) for term in terms.terms for i in term)
    context.limits.check("memory", 2 * characters, "the names of the terms would take {}")
    typed = beside._replace(variables=terms.variables, offsets=terms.offsets)
    nodes = [resolve(node) for node in typed.flat()]
    require_columns([*nodes, *map(resolve, terms.removed)], table)
    return terms, typed, nodes


def _as_identifier(kind: Column) -> Factor:
    """With ranks, as `F()` would leave it."""
    return replace(factor := as_factor(kind), ranks=factor.sort_keys(), ordered=False)


def _most_arguments(nodes: Sequence[Node]) -> int:
    calls = (part for node in nodes for part in node.walk() if isinstance(part, Call))
    return max((sum(bool(x.children) for x in call.arguments) for call in calls), default=0)


def _weights_column(weights: str, table: Table) -> Node:
    try:
        table.require(weights)
    except DataError as error:
        raise DataError(f"weights: {error.message}", column=weights) from None
    return Name(Span(f"weights={weights}", 8, 8 + len(weights)), weights)


def dot_columns(
    right: Node, beside: Sequence[Node], table: Table, resolve: Callable[[Node], Node]
) -> list[str]:
    """Every column that the response, the weights and the offsets do not use."""
    if not any(isinstance(node, Dot) for node in right.walk()):
        return []
    used = set(columns_of([resolve(node) for node in (*beside, *filter(is_offset, right.walk()))]))
    return [name for name in table.names if name not in used]


def require_columns(nodes: Sequence[Node], table: Table) -> None:
    for name in (part for node in nodes for part in node.walk() if isinstance(part, Name)):
        try:
            table.require(name.name)
        except Error as error:
            raise error.at(name.span) from None


def _compiled(typed: Slots[Node], nodes: Sequence[Node], functions: Functions) -> list[Slot]:
    slots = []
    for original, node in zip(typed.flat(), nodes, strict=True):
        kind = NUMBERS if original is typed.weights else None
        slots.append(Slot(original.label, Expression(node, functions, kind, "weighting")))
        require_varying(slots[-1].expression, original)
    return slots


def require_varying(expression: Expression, typed: Node) -> None:
    if expression.is_constant():
        raise FormulaError(
            f"{typed.label} is a constant, so it can only be part of a calculation", typed.span
        )


def _is_dense(column: Column) -> bool:
    return isinstance(column, Matrix) and isinstance(column.values, np.ndarray)


@dataclass(frozen=True)
class _Census:
    gaps: Gaps
    levels: Several[LevelCounts]

    @classmethod
    def of(cls, is_factor: Sequence[bool], frame: Frame) -> Self:
        factors = (x for x, wanted in zip(frame.values, is_factor, strict=True) if wanted)
        return cls(frame.gaps, Several([LevelCounts.of(as_factor(x)) for x in factors]))

    def merge(self, other: Self) -> "_Census":
        return _Census(self.gaps.merge(other.gaps), self.levels.merge(other.levels))


def _check_rows(gaps: Gaps, given: int, slots: Sequence[Slot]) -> int:
    if gaps.first_broken:
        row, number = gaps.first_broken
        node = slots[number].expression.node
        raise DataError(
            gaps.described_broken(slots),
            node.span,
            column=node.name if isinstance(node, Name) else None,
            row=row,
        )
    if given == gaps.missing:
        raise DataError(f"no rows are left after dropping {gaps.described()}")
    return given - gaps.missing


def _numeric(slot: Slot, kind: Column) -> Variable:
    variable = Variable(slot.label, slot.expression.node.text, is_logical=isinstance(kind, Logical))
    if not isinstance(kind, Matrix):
        return variable
    if not kind.suffixes:
        raise DataError(f"{slot.label} has no columns", slot.expression.node.span)
    return replace(variable, suffixes=tuple(kind.suffixes), sparse=not _is_dense(kind))


def _factor(
    slot: Slot, kind: Column, counts: LevelCounts, rows: int, spare: tuple[Level, ...] | None
) -> Variable:
    label, node = slot.label, slot.expression.node
    levels = (False, True) if isinstance(kind, Logical) else tuple(counts.occurring())
    column = node.name if isinstance(node, Name) else None
    refuse = partial(DataError, span=node.span, column=column)
    levels = spare if spare and len(levels) == 1 else levels
    if len(levels) == 1:
        raise refuse(f"{label} has only one level, {spell(levels[0])!r}, in the rows that are used")
    factor = as_factor(kind)
    if (
        column
        and isinstance(kind, Factor | Times)
        and factor.ranks is None
        and (doubt := _doubt(label, levels, rows, kind))
    ):
        raise refuse(f"{doubt}; F({label}) makes it a factor all the same")

    contrast = factor.contrast or ("poly" if factor.ordered else "treatment")
    if contrast == "poly" and len(levels) > MOST_POLYNOMIAL_LEVELS:
        raise refuse(
            f"{label} has {len(levels):,} levels, too many for polynomial contrasts;"
            f" use C({label}, treatment)"
        )
    base = len(levels) - 1 if contrast == "SAS" else 0
    if factor.base is not None:
        by_name = isinstance(factor.base, str | bool)
        base = LevelIndex(levels if by_name else range(1, len(levels) + 1)).position(factor.base)
        if base < 0:
            raise refuse(f"{label}: its base is not among the {len(levels)} levels that occur")
    return Variable(label, node.text, levels, contrast, base)


def _doubt(label: str, levels: Sequence[Level], rows: int, kind: Column) -> str | None:
    """Why a column of text or dates is unlikely to be meant as a factor."""
    if len(levels) > 20:
        strays = [level for level in levels if read_number(str(level).replace(",", "")) is None]
        if len(strays) <= 0.1 * len(levels):
            odd = strays or [level for level in levels if read_number(str(level)) is None]
            cause = f"because of cells such as {odd[0]!r}" if odd else f"such as {levels[0]!r}"
            return f"{label} looks numeric, but is text, {cause}. Convert it to numbers"
    if len(levels) > max(100, 0.9 * rows):
        hint = (
            f"use month({label}) or the like" if isinstance(kind, Times) else f"write '- {label}'"
        )
        found = f"{label} has {len(levels):,} values in {counted(rows, 'row')}"
        return f"{found}, like an identifier. Leave it out or {hint}"
    return None


def _check_size(schema: Schema, terms: Terms, limits: Limits) -> None:
    products = characters = 0
    longest = [
        max(map(len, map(str, x.levels or x.suffixes or "")), default=0) for x in schema.variables
    ]
    for term in schema.terms:
        span = terms.variables[term.variables[-1]].span
        sizes = [
            x.size for i in term.variables if (x := schema.variables[i]).suffixes and not x.sparse
        ]
        products += math.prod(sizes)
        limits.check(
            "terms", products, "there are {} terms, counting each column of a matrix", span
        )
        limits.check(
            "columns", term.columns.stop, f"with {term.label[:200]} there are {{}} columns", span
        )
        characters += len(term.columns) * (
            len(term.label) + sum(longest[i] for i in term.variables)
        )
        limits.check("memory", 2 * characters, "the names of the columns would take {}", span)
        if sum(schema.variables[i].sparse for i in term.variables) > 1:
            raise FormulaError("two sparse matrices cannot interact", span)


def _nested_numbers(terms: Terms, schema: Schema) -> list[str]:
    numeric = {variable.label for variable in schema.variables if variable.levels is None}
    return [
        f"among terms, {a.label}/{b.label} means {a.label} + {a.label}:{b.label};"
        f" for a ratio write I({a.label}/{b.label})"
        for a, b in terms.quotients
        if {a.label, b.label} <= numeric
    ]
