"""What training learned about a formula, as plain data. Fitting and predicting both read it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, islice, product
from typing import Generic, NamedTuple, TypeVar

from tildefit.formula.contrasts import CONTRASTS
from tildefit.formula.parser import parse_expression
from tildefit.formula.syntax import Call, Name
from tildefit.formula.terms import with_all_levels
from tildefit.matrix.column_map import ColumnMap
from tildefit.runtime.arrays import Floats
from tildefit.runtime.limits import LEARNED_TEXT
from tildefit.tables.columns import Level
from tildefit.tables.levels import LevelIndex, spell
from tildefit.tables.roles import Role

T = TypeVar("T")
U = TypeVar("U")

INTERCEPT = "(Intercept)"


@dataclass(frozen=True)
class Variable:
    label: str
    """As it was typed, in R's spelling."""
    expression: str
    """With what was learned written in."""
    levels: tuple[Level, ...] | None = None
    """A factor's. Anything else is numeric."""
    contrast: str = "treatment"
    base: int = 0
    suffixes: tuple[str, ...] | None = None
    """A matrix's."""
    sparse: bool = False
    is_logical: bool = False

    @cached_property
    def index(self) -> LevelIndex:
        return LevelIndex(self.levels or ())

    @property
    def size(self) -> int:
        """Its levels or its columns."""
        names = self.levels or self.suffixes
        return len(names) if names else 1

    def width(self, all_levels: bool) -> int:
        return self.size - (self.levels is not None and not all_levels)

    def coding(self, all_levels: bool) -> ColumnMap:
        """A factor's levels by its columns."""
        if all_levels:
            return ColumnMap.identity(self.size)
        return CONTRASTS[self.contrast].matrix(self.size, self.base)

    def column_suffixes(self, all_levels: bool) -> Sequence[str]:
        if self.levels is None:
            return self.suffixes if self.suffixes and self.size > 1 else [""]
        names = [x if isinstance(x, str) else spell(x) for x in self.levels]
        return names if all_levels else CONTRASTS[self.contrast].suffixes(names, self.base)


@dataclass(frozen=True)
class Term:
    label: str
    variables: tuple[int, ...]
    all_levels: frozenset[int]
    """The factors that take a column for every level, and not contrasts."""
    columns: range


class Slots(NamedTuple, Generic[T]):
    """Something for each expression of a formula. Flattened, they stand in this order."""

    variables: Sequence[T]
    offsets: Sequence[T]
    response: T | None
    weights: T | None

    def flat(self) -> list[T]:
        beside = (x for x in (self.response, self.weights) if x is not None)
        return [*self.variables, *self.offsets, *beside]

    def filled(self, values: Iterable[U]) -> "Slots[U]":
        """The same shape around other values, which may stop before the response or the weights."""
        remaining = iter(values)
        variables, offsets = (tuple(islice(remaining, len(x))) for x in self[:2])
        response, weights = (None if x is None else next(remaining, None) for x in self[2:])
        return Slots(variables, offsets, response, weights)


@dataclass(frozen=True)
class Schema:
    formula: str
    roles: Mapping[str, Role]
    """Of each column that is read."""
    variables: tuple[Variable, ...]
    interactions: tuple[tuple[int, ...], ...]
    """The variables of each term."""
    intercept: bool
    offsets: tuple[Variable, ...] = ()
    response: Variable | None = None
    weights: Variable | None = None
    one_hot: bool = False
    """Whether every factor takes all its levels in every term."""
    arrays: Mapping[str, Floats] = field(default_factory=dict, compare=False)
    """What the expressions name, being too large to spell out."""

    @property
    def slots(self) -> Slots[Variable]:
        return Slots(self.variables, self.offsets, self.response, self.weights)

    @cached_property
    def terms(self) -> list[Term]:
        if self.one_hot:
            full = [frozenset(term) for term in self.interactions]
        else:
            is_factor = [variable.levels is not None for variable in self.variables]
            full = with_all_levels(self.interactions, is_factor, self.intercept)
        pairs = list(zip(self.interactions, full, strict=True))
        widths = [
            math.prod(self.variables[i].width(i in all_) for i in term) for term, all_ in pairs
        ]
        starts = accumulate(widths, initial=int(self.intercept))
        return [
            Term(":".join(self.variables[i].label for i in term), term, all_, range(at, at + width))
            for (term, all_), at, width in zip(pairs, starts, widths, strict=False)
        ]

    @property
    def width(self) -> int:
        return self.terms[-1].columns.stop if self.terms else int(self.intercept)

    def suffixes(self, term: Term) -> list[tuple[str, ...]]:
        """For each column, the level or suffix of each variable. The first varies fastest."""
        return [combination[::-1] for combination in product(*self._suffixes(term)[::-1])]

    def _suffixes(self, term: Term) -> list[Sequence[str]]:
        return [self.variables[i].column_suffixes(i in term.all_levels) for i in term.variables]

    @cached_property
    def columns(self) -> tuple[str, ...]:
        names = [INTERCEPT] * self.intercept
        for term in self.terms:
            labels = [self.variables[i].label for i in term.variables]
            each = self._suffixes(term)
            own = [labels[0] + suffix for suffix in each[0]]
            for label, suffixes in zip(labels[1:], each[1:], strict=True):
                own = [f"{name}:{label}{suffix}" for suffix in suffixes for name in own]
            names += own
        return tuple(names)

    def learned(self) -> list[str]:
        """The expressions into which training wrote a few constants, such as `I(x / 18)`."""
        every = (self.response, *self.variables, *self.offsets)
        labels = (
            (x.label, parse_expression(x.expression, LEARNED_TEXT).label)
            for x in every
            if x and len(x.expression) < 400
        )
        return [
            now
            for typed, now in labels
            if now != typed
            and len(now) < 100
            and not any(x in now for x in ("suffixes", "(learned "))
        ]

    def inlined(self) -> str:
        """The formula term by term, with all that was learned written in."""
        typed = [variable.expression for variable in self.variables]
        # An operator outside any call would be read as joining terms.
        terms = [":".join(_enclosed(typed[i]) for i in term) for term in self.interactions]
        # R orders an interaction by where its variables first appear, even under a minus.
        appearing = list(dict.fromkeys(i for term in self.interactions for i in term))
        ordering = [" ".join(f"-{_enclosed(x)}" for x in typed)] * (appearing != sorted(appearing))
        right = (
            ordering + ["0"] * (not self.intercept) + terms + [x.expression for x in self.offsets]
        )
        left = f"{self.response.expression} " if self.response else ""
        return f"{left}~ {' + '.join(right) or '1'}"


def _enclosed(expression: str) -> str:
    plain = isinstance(parse_expression(expression, LEARNED_TEXT), Call | Name)
    return expression if plain else f"({expression})"
