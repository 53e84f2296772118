"""A schema at work: from a table to frames, and from frames to encoded blocks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

from tildefit.formula.contrasts import CONTRASTS
from tildefit.formula.encoding import Unseen, encode, find_unseen
from tildefit.formula.evaluator import Expression, columns_of
from tildefit.formula.frames import Frame, Gaps, Slot, evaluate
from tildefit.formula.layout import Layout, lay_out
from tildefit.formula.learning import function_table
from tildefit.formula.parser import parse_expression
from tildefit.formula.schema import Schema, Variable
from tildefit.formula.syntax import Call, with_arrays
from tildefit.matrix.batch import Encoded
from tildefit.runtime.errors import DataError, MissingValueWarning, choose, counted, listing, warn
from tildefit.runtime.limits import DEFAULT_LIMITS, LEARNED_TEXT, Limits
from tildefit.runtime.plain import to_plain
from tildefit.tables.blocks import Blocks
from tildefit.tables.levels import spell
from tildefit.tables.table import BLOCK_ROWS, Rows, Table

UNSEEN = {name: name for name in ("error", "nan", "baseline")}


@dataclass(frozen=True)
class _Report:
    rows: int
    gaps: Gaps
    unseen: Unseen

    def merge(self, other: Self) -> "_Report":
        gaps, unseen = self.gaps.merge(other.gaps), self.unseen.merge(other.unseen)
        return _Report(self.rows + other.rows, gaps, unseen)


class Framed(NamedTuple):
    frames: Blocks[Frame]
    rows: int
    gaps: Gaps


@dataclass(frozen=True, eq=False)
class Encoder:
    schema: Schema
    functions: Mapping[str, Callable[..., Any]] | None = None
    limits: Limits = DEFAULT_LIMITS
    compiled: Sequence[Slot] | None = None
    """Training's own, whose errors point into the formula as it was typed."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder, (self.schema, self.functions, self.limits)

    @cached_property
    def slots(self) -> Sequence[Slot]:
        functions = function_table(self.functions)
        return self.compiled or [
            Slot(
                x.label,
                Expression(
                    with_arrays(parse_expression(x.expression, LEARNED_TEXT), self.schema.arrays),
                    functions,
                ),
            )
            for x in self.schema.slots.flat()
        ]

    @property
    def predictors(self) -> Sequence[Slot]:
        """The slots that scoring needs."""
        return self.slots[: len(self.schema.variables) + len(self.schema.offsets)]

    def to_plain(self) -> dict[str, Any]:
        called = {
            x.function
            for slot in self.slots
            for x in slot.expression.node.walk()
            if isinstance(x, Call)
        }
        return {
            "schema": to_plain(self.schema),
            "functions": sorted(called & set(self.functions or ())),
        }

    def require_roles(self) -> None:
        """Raises `KeyError` for a schema, read from a file, that does not describe its columns."""
        for name in columns_of([slot.expression.node for slot in self.slots]):
            self.schema.roles[name]
        for variable in self.schema.variables:
            CONTRASTS[variable.contrast]

    def frames(
        self,
        table: Table,
        unseen: str,
        threads: int | None,
        response: bool = False,
        weights: bool = False,
    ) -> Framed:
        """Evaluate the variables on new data. Asking for the weights asks for the response too."""
        choose("choice for unseen=", unseen, UNSEEN)
        count = len(self.predictors) + (response and self.schema.response is not None)
        slots = self.slots[: None if weights else count]
        names = columns_of([slot.expression.node for slot in slots])
        blocks = table.blocks({name: self.schema.roles[name] for name in names}, threads)
        reported = blocks.map(
            partial(_frame, slots, self.schema.slots.flat()[: len(slots)], unseen)
        )
        report = reported.reduce(_second)
        for slot, counts in report.unseen.counts.items():
            if unseen == "error" or slot >= len(self.predictors):
                raise self._unseen_error(slot, counts, report.unseen.first[slot])
        if report.gaps.broken:
            warn(f"no result where {report.gaps.described_broken(slots)}", MissingValueWarning)
        return Framed(reported.map(_first), report.rows, report.gaps)

    def _unseen_error(self, slot: int, counts: Mapping[Any, int], row: int) -> DataError:
        label, expression = self.slots[slot]
        names = columns_of([expression.node])
        levels = listing(repr(spell(level)) for level in counts)
        hint = '; unseen="nan" or unseen="baseline" accepts them' * (slot < len(self.predictors))
        return DataError(
            f"{label} has {counted(len(counts), 'level')} that training did not see,"
            f" in {counted(sum(counts.values()), 'row')}: {levels}{hint}",
            column=names[0] if len(names) == 1 else None,
            row=row,
        )

    @cached_property
    def _layouts(self) -> dict[int | None, Layout]:
        return {}

    def layout(self, rows: int | None) -> Layout:
        """For computing on so many rows or, with None, for writing the matrix out."""
        key = rows if rows is None else min(2 ** rows.bit_length() // 2, BLOCK_ROWS)
        if key not in self._layouts:
            self._layouts[key] = lay_out(self.schema, self.limits, key)
        return self._layouts[key]

    def encode(self, frames: Blocks[Frame], rows: int, fused: bool = True) -> Encoded:
        layout = self.layout(rows if fused else None)
        per_row = 8 * len(layout.dense) + sum(12 if x.numbers else 4 for x in layout.coded)
        self.limits.check(
            "memory", frames.rows_held(rows) * per_row, "the design matrix would take {}"
        )
        batches = frames.map(partial(encode, self.schema, layout)).kept()
        weighted, has_offset = self.schema.weights is not None, bool(self.schema.offsets)
        return Encoded(batches, layout.columns, rows, self.schema.intercept, weighted, has_offset)


def _frame(
    slots: Sequence[Slot], variables: Sequence[Variable], policy: str, rows: Rows
) -> tuple[Frame, _Report]:
    frame = evaluate(slots, [variable.levels is not None for variable in variables], rows)
    unseen, strange = find_unseen(variables, frame)
    if strange is not None and policy == "nan":
        frame = frame.take(~strange)
    return frame, _Report(len(frame.positions), frame.gaps, unseen)


def _first(pair: tuple[Frame, _Report]) -> Frame:
    return pair[0]


def _second(pair: tuple[Frame, _Report]) -> _Report:
    return pair[1]
