"""From a block's variables to a block of the design matrix."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tildefit.formula.frames import Frame
from tildefit.formula.functions.kinds import numbers
from tildefit.formula.layout import Layout, Numbers, Part
from tildefit.formula.schema import Schema, Variable
from tildefit.matrix.batch import Batch
from tildefit.matrix.block import Block, Coded
from tildefit.runtime.arrays import Codes, Floats, Mask
from tildefit.runtime.errors import DataError
from tildefit.tables.columns import Column, Factor, Level, Matrix
from tildefit.tables.levels import as_factor

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class Unseen:
    """Levels that training did not see: for each slot, the rows of each, and the first row."""

    counts: Mapping[int, Counter[Level]] = field(default_factory=dict)
    first: Mapping[int, int] = field(default_factory=dict)

    def merge(self, other: Self) -> "Unseen":
        counts = {n: self.counts.get(n, Counter()) + found for n, found in other.counts.items()}
        return Unseen({**self.counts, **counts}, {**other.first, **self.first})


def find_unseen(variables: Sequence[Variable], frame: Frame) -> tuple[Unseen, Mask | None]:
    """The levels in a frame that its variables lack, and the rows that have any."""
    counts, first, rows = {}, {}, None
    for slot, (variable, column) in enumerate(zip(variables, frame.values, strict=True)):
        if variable.levels is not None:
            factor = as_factor(column)
            strange = variable.index.positions(factor.levels) < 0
            if strange.any() and (here := strange.take(factor.codes)).any():
                codes, times = np.unique(factor.codes[here], return_counts=True)
                levels = (factor.levels[code] for code in codes.tolist())
                counts[slot] = Counter(dict(zip(levels, times.tolist(), strict=True)))
                first[slot] = int(frame.positions[int(here.argmax())])
                rows = here if rows is None else rows | here
    return Unseen(counts, first), rows


def encode(schema: Schema, layout: Layout, frame: Frame) -> Batch:
    """A level that training did not see is taken for the baseline."""
    parts = _Parts(schema.variables, frame)
    dense = np.empty((len(layout.dense), len(frame.positions)))
    for row, factors in zip(dense, layout.dense, strict=True):
        row[:] = parts.product(factors) if factors else 1.0
    coded = tuple(map(parts.coded, layout.coded))
    block = Block(dense, coded, parts.sparse(layout.sparse) if layout.sparse else None)

    _, offsets, response, weights = schema.slots.filled(frame.values)
    offset = reduce(np.add, map(numbers, offsets)) if offsets else None
    y = _response(schema.response, response) if schema.response and response is not None else None
    return Batch(
        block, frame.positions, y, None if weights is None else np.array(numbers(weights)), offset
    )


def _response(variable: Variable, column: Column) -> Floats:
    if variable.levels is not None:
        factor = as_factor(column)
        return factor.per_row(variable.index.positions(factor.levels), np.nan)
    if isinstance(column, Matrix):
        values = column.values if isinstance(column.values, np.ndarray) else column.values.toarray()
        return values[:, 0] if variable.size == 1 else values
    return np.ascontiguousarray(numbers(column))


class _Parts:
    def __init__(self, variables: Sequence[Variable], frame: Frame) -> None:
        self.variables, self.values, self.positions = variables, frame.values, frame.positions
        self._products: dict[Numbers, Floats] = {}

    def product(self, factors: Numbers) -> Any:
        product = reduce(np.multiply, (self._numbers(*factor) for factor in factors))
        if len(factors) > 1 and not (is_finite := np.isfinite(product)).all():
            term = ":".join(self.variables[slot].label for slot, _ in factors)
            row = int(self.positions[int(is_finite.argmin())])
            raise DataError(f"{term} is infinite in row {row} (from 0)", row=row)
        return product

    def _numbers(self, slot: int, number: int) -> Any:
        column = self.values[slot]
        return column.values[:, number] if isinstance(column, Matrix) else numbers(column)

    def coded(self, part: Part) -> Coded:
        codes, size = self._codes(part.factors)
        if part.numbers and part.numbers not in self._products:
            self._products[part.numbers] = self.product(part.numbers)
        return Coded(codes, size, self._products.get(part.numbers))

    def _codes(self, slots: Sequence[int]) -> tuple[Codes, int]:
        digits, radix = [], 1
        for slot in slots:
            variable, factor = self.variables[slot], self.values[slot]
            assert isinstance(factor, Factor)
            positions = variable.index.positions(factor.levels)
            table = np.where(positions < 0, variable.base, positions).astype(np.uint32) * radix
            digits.append(table.take(factor.codes, mode="wrap"))
            radix *= variable.size
        return reduce(np.add, digits), radix

    def sparse(self, parts: Sequence[Part]) -> "csr_array":
        from scipy.sparse import csr_array, hstack

        pieces = []
        for part in parts:
            column = self.values[part.factors[0]]
            assert isinstance(column, Matrix)
            # SciPy's constructor would copy a block's rows out of the whole matrix.
            matrix = (
                csr_array(column.values) if isinstance(column.values, np.ndarray) else column.values
            )
            if not part.numbers and not part.factors[1:]:
                pieces.append(matrix)
                continue
            values, columns, (rows, width) = matrix.data, matrix.indices, matrix.shape
            if part.numbers:
                values = values * self.product(part.numbers).repeat(np.diff(matrix.indptr))
            if part.factors[1:]:
                codes, size = self._codes(part.factors[1:])
                columns = columns + (codes * width).astype(columns.dtype).repeat(
                    np.diff(matrix.indptr)
                )
                width *= size
            pieces.append(csr_array((values, columns, matrix.indptr), (rows, width)))
        return pieces[0] if len(pieces) == 1 else hstack(pieces, "csr")
