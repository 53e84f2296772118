"""A design: what training learned, and the means to apply it to any table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from tildefit.formula.encoding import Unseen, encode, find_unseen
from tildefit.formula.evaluator import Expression, columns_of
from tildefit.formula.frames import Frame, Gaps, Slot, evaluate
from tildefit.formula.layout import Layout, lay_out
from tildefit.formula.learning import function_table
from tildefit.formula.parser import parse_expression
from tildefit.formula.schema import Schema, Variable
from tildefit.matrix.batch import Encoded
from tildefit.matrix.compressed import to_csr
from tildefit.runtime.arrays import Floats, Ints
from tildefit.runtime.errors import DataError, MissingValueWarning, choose, counted, listing, warn
from tildefit.runtime.limits import DEFAULT_LIMITS, LEARNED_TEXT, Limits
from tildefit.tables.blocks import Blocks
from tildefit.tables.levels import spell
from tildefit.tables.table import BLOCK_ROWS, Rows, Table

if TYPE_CHECKING:
    from scipy.sparse import csr_array

UNSEEN = {name: name for name in ("error", "nan", "baseline")}


@dataclass(frozen=True, eq=False)
class ModelMatrix:
    """A design matrix, and what goes with it."""

    X: "csr_array"
    y: Floats | None
    """The response. A logical or a factor is numbered from 0, and `cbind` gives two columns."""
    offset: Floats | None
    rows: Ints
    """The position of each row in the data, from 0."""
    design: "Design"

    @property
    def columns(self) -> tuple[str, ...]:
        return self.design.columns

    def __repr__(self) -> str:
        rows, columns = self.X.shape
        size = f"{counted(rows, 'row')}, {counted(columns, 'column')}, {self.X.nnz:,} non-zeros"
        return f"<ModelMatrix {self.design.formula!r}: {size}>"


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
class Design:
    """Turns tables into design matrices, with the columns and constants that training fixed."""

    schema: Schema
    functions: Mapping[str, Callable[..., Any]] | None = None
    limits: Limits = DEFAULT_LIMITS
    compiled: Sequence[Slot] | None = field(default=None, repr=False)
    """Training's own, whose errors point into the formula as it was typed."""

    @property
    def formula(self) -> str:
        return self.schema.formula

    @property
    def inlined(self) -> str:
        """The formula term by term, with all that was learned written in as constants."""
        return self.schema.inlined()

    @property
    def columns(self) -> tuple[str, ...]:
        return self.schema.columns

    @property
    def terms(self) -> dict[str, range]:
        """The columns of each term."""
        return {term.label: term.columns for term in self.schema.terms}

    @property
    def levels(self) -> dict[str, tuple[Any, ...]]:
        """The levels of each factor."""
        variables = (*self.schema.variables, self.schema.response)
        return {x.label: x.levels for x in variables if x and x.levels}

    @property
    def inputs(self) -> list[str]:
        """The columns that new data must have."""
        return columns_of([slot.expression.node for slot in self.slots[: self._predictors]])

    def transform(
        self,
        data: Any,
        *,
        response: bool = False,
        unseen: str = "error",
        threads: int | None = None,
    ) -> ModelMatrix:
        """The same columns for new data. Incomplete rows are dropped, and `rows` shows which."""
        framed = self.frames(Table(data), unseen, threads, response=response)
        if framed.gaps.missing:
            warn(f"dropped {framed.gaps.described()}", MissingValueWarning)
        return self.matrix(framed.frames, framed.rows)

    def __repr__(self) -> str:
        return f"<Design {self.formula!r}: {counted(self.schema.width, 'column')}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Design, (self.schema, self.functions, self.limits)

    @property
    def _predictors(self) -> int:
        return len(self.schema.variables) + len(self.schema.offsets)

    @cached_property
    def variables(self) -> list[Variable]:
        """In the order of a frame's values."""
        schema = self.schema
        every = (*schema.variables, *schema.offsets, schema.response, schema.weights)
        return [variable for variable in every if variable]

    @cached_property
    def slots(self) -> Sequence[Slot]:
        functions = function_table(self.functions)
        return self.compiled or [
            Slot(x.label, Expression(parse_expression(x.expression, LEARNED_TEXT), functions))
            for x in self.variables
        ]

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
        count = self._predictors + (response and self.schema.response is not None)
        slots = self.slots[: None if weights else count]
        names = columns_of([slot.expression.node for slot in slots])
        blocks = table.blocks({name: self.schema.roles[name] for name in names}, threads)
        reported = blocks.map(partial(_frame, slots, self.variables[: len(slots)], unseen))
        report = reported.reduce(_second)
        for slot, counts in report.unseen.counts.items():
            if unseen == "error" or slot >= self._predictors:
                raise self._unseen_error(slot, counts, report.unseen.first[slot])
        if report.gaps.broken:
            warn(f"no result where {report.gaps.described_broken(slots)}", MissingValueWarning)
        return Framed(reported.map(_first), report.rows, report.gaps)

    def _unseen_error(self, slot: int, counts: Mapping[Any, int], row: int) -> DataError:
        label, expression = self.slots[slot]
        names = columns_of([expression.node])
        levels = listing(repr(spell(level)) for level in counts)
        hint = '; unseen="nan" or unseen="baseline" accepts them' * (slot < self._predictors)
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
        self.limits.check("memory", rows * per_row, "the design matrix would take {}")
        batches = frames.map(partial(encode, self.schema, layout))
        weighted, has_offset = self.schema.weights is not None, bool(self.schema.offsets)
        return Encoded(batches, layout.columns, rows, self.schema.intercept, weighted, has_offset)

    def matrix(self, frames: Blocks[Frame], rows: int) -> ModelMatrix:
        encoded = self.encode(frames, rows, fused=False)
        batches = encoded.batches.items
        y, offset = ([getattr(batch, name) for batch in batches] for name in ("y", "offset"))
        return ModelMatrix(
            to_csr(encoded, self.limits),
            None if y[0] is None else np.concatenate(y),
            None if offset[0] is None else np.concatenate(offset),
            np.concatenate([batch.all_positions() for batch in batches]),
            self,
        )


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
