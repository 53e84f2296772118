"""A block's variables, evaluated, and the rows that cannot be used.

A row is *missing* if a variable has no value because a column has none, or because a function
left it out on purpose. It is *broken* if a variable is infinite, or came to NaN from values that
are all present, as log(-1) does.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from tildefit.formula.evaluator import Expression, columns_of
from tildefit.runtime.arrays import Ints, Mask
from tildefit.runtime.errors import counted, listing
from tildefit.tables.columns import (
    Column,
    Factor,
    Integers,
    Logical,
    Matrix,
    Times,
    is_missing,
    take,
    zeroed_sums,
)
from tildefit.tables.levels import as_factor
from tildefit.tables.table import Rows


class Slot(NamedTuple):
    label: str
    expression: Expression


@dataclass(frozen=True)
class Gaps:
    """The rows that were left out, and why."""

    missing: int = 0
    causes: Counter[str] = field(default_factory=Counter)
    broken: int = 0
    first_broken: tuple[int, int] | None = None
    """The row's position and the slot's number."""

    def merge(self, other: Self) -> "Gaps":
        return Gaps(
            self.missing + other.missing,
            self.causes + other.causes,
            self.broken + other.broken,
            self.first_broken or other.first_broken,
        )

    def described(self) -> str:
        causes = listing((f"{cause}: {n:,}" for cause, n in self.causes.most_common()), 12)
        return f"{counted(self.missing, 'row')} with missing values ({causes})"

    def described_broken(self, slots: Sequence[Slot]) -> str:
        assert self.first_broken
        row, number = self.first_broken
        others = f"; {counted(self.broken, 'row')} have such values" * (self.broken > 1)
        return f"{slots[number].label} is infinite or undefined in row {row} (from 0){others}"


@dataclass(frozen=True, eq=False)
class Frame:
    positions: Ints | range
    values: Sequence[Column]
    """One for each slot, on the usable rows."""
    gaps: Gaps

    def take(self, keep: Mask) -> "Frame":
        kept, positions = np.flatnonzero(keep), self.positions
        positions = kept + positions.start if isinstance(positions, range) else positions[kept]
        return Frame(positions, [take(column, kept) for column in self.values], self.gaps)


def evaluate(slots: Sequence[Slot], is_factor: Sequence[bool], rows: Rows) -> Frame:
    values = [slot.expression(rows) for slot in slots]
    values = [as_factor(x) if factor else x for x, factor in zip(values, is_factor, strict=True)]
    positions = range(rows.start, rows.start + rows.count)
    flawed = {n: flaws for n, column in enumerate(values) if (flaws := _flaws(column)) is not None}
    if not flawed:
        return Frame(positions, values, Gaps())

    causes: dict[str, Mask] = {}
    for number in flawed:
        _explain(slots[number], is_missing(values[number]), rows, causes)
    missing = np.logical_or.reduce([np.zeros(rows.count, dtype=bool), *causes.values()])
    unusable = np.logical_or.reduce(list(flawed.values()))
    broken, first = np.flatnonzero(unusable & ~missing), None
    if broken.size:
        first = rows.start + int(broken[0]), next(n for n in flawed if flawed[n][broken[0]])
    counts = Counter({cause: int(np.count_nonzero(mask)) for cause, mask in causes.items()})
    gaps = Gaps(int(np.count_nonzero(missing)), +counts, len(broken), first)
    return Frame(positions, values, gaps).take(~unusable)


def _flaws(column: Column) -> Mask | None:
    """The rows that are missing or not finite. None, found cheaply, if there are none."""
    match column:
        case Factor():
            return column.codes < 0 if column.codes.size and column.codes.min() < 0 else None
        case Integers(_, None):
            return None
        case Integers() | Times():
            flaws = is_missing(column)
        case Matrix(values) if not isinstance(values, np.ndarray) and np.isfinite(
            values.data.sum()
        ):
            return None
        case Matrix():
            flaws = np.isnan(zeroed_sums(column))
        case _:
            flaws = ~np.isfinite(column.values if isinstance(column, Logical) else column)
    return flaws if flaws.any() else None


def _explain(slot: Slot, absent: Mask, rows: Rows, causes: dict[str, Mask]) -> None:
    """Add the rows in which a variable is absent to each cause that accounts for them."""
    names = columns_of([slot.expression.node])
    found = [(name, is_missing(rows.columns[name])) for name in names]
    found += [(f"{slot.label} {reason}", mask) for reason, mask in slot.expression.excuses(rows)]
    for cause, mask in found:
        causes[cause] = causes.get(cause, False) | (mask & absent)
