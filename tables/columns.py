"""The few kinds of column that every table is read into.

Ordinary numbers are a bare float64 array with NaN for missing. The other kinds are below.
A constant is a column with no dimensions, which broadcasts against the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tildefit.runtime.arrays import Floats, Ints, Mask

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Level: TypeAlias = str | bool | int | float


@dataclass(frozen=True, eq=False, slots=True)
class Integers:
    """Whole numbers, kept exact in case they are identifiers."""

    values: Ints
    missing: Mask | None = None

    def as_floats(self) -> Floats:
        if self.missing is None:
            return self.values.astype(np.float64)
        return np.where(self.missing, np.nan, self.values)


@dataclass(frozen=True, eq=False, slots=True)
class Logical:
    """1 for true, 0 for false, NaN for missing."""

    values: Floats


@dataclass(frozen=True, eq=False, slots=True)
class Times:
    """Dates or timestamps, as the clock on the wall showed them. NaT is missing."""

    values: NDArray[np.datetime64]
    zone: str | None = None


@dataclass(frozen=True, eq=False, slots=True)
class Factor:
    """Text or categories. Row i holds `levels[codes[i]]`, or is missing if its code is -1.

    The levels are this block's own, in any order, and need not all occur. Their true order is
    that of `ranks`, or of the levels themselves where there are none.
    """

    codes: Ints
    levels: Sequence[Level]
    ranks: Sequence[Any] | None = None
    ordered: bool = False
    contrast: str | None = None
    base: Level | None = None

    def sort_keys(self) -> Sequence[Any]:
        return self.levels if self.ranks is None else self.ranks

    def is_declared(self) -> bool:
        """Whether every block has these levels in this order, used or not."""
        return isinstance(self.ranks, range)

    def per_row(self, per_level: Any, missing: Any, dtype: Any = np.float64) -> NDArray[Any]:
        """Spread one value for each level over the rows."""
        table = np.empty(len(self.levels) + 1, dtype)
        table[:-1], table[-1] = per_level, missing
        spread: NDArray[Any] = table.take(self.codes)
        return spread


@dataclass(frozen=True, eq=False, slots=True)
class Matrix:
    """Several numeric columns that act as one, each with a suffix for its name."""

    values: "Floats | csr_array"
    suffixes: Sequence[str]

    @staticmethod
    def numbered(values: "Floats | csr_array") -> "Matrix":
        return Matrix(values, [str(number + 1) for number in range(values.shape[-1])])


Column: TypeAlias = Floats | Integers | Logical | Times | Factor | Matrix


def is_missing(column: Column) -> Mask:
    """Which rows have no value."""
    missing: Any
    match column:
        case Integers(values, None):
            missing = np.zeros(values.shape, dtype=bool)
        case Integers():
            missing = column.missing
        case Factor():
            missing = column.codes < 0
        case Times():
            missing = np.isnat(column.values)
        case Logical():
            missing = np.isnan(column.values)
        case Matrix():
            missing = np.isnan(zeroed_sums(column))
            if missing.any():  # an infinity would pass for missing
                sizes: Any = abs(column.values)
                missing = np.isnan(sizes @ np.ones(len(column.suffixes)))
        case _:
            missing = np.isnan(column)
    return np.asarray(missing)


def take(column: Column, rows: "Ints | slice | int") -> Column:
    """Some of a column's rows. A single position gives a column with no dimensions."""
    match column:
        case Integers(values, missing):
            return Integers(values[rows], None if missing is None else missing[rows])
        case Factor():
            return replace(column, codes=column.codes[rows])
        case Matrix(np.ndarray() as dense):
            return replace(column, values=dense.T[:, rows].T)  # columns stay contiguous
        case Matrix(sparse) if isinstance(rows, slice):
            return replace(column, values=_shared_rows(sparse, rows))
        case Logical() | Times() | Matrix():
            return replace(column, values=column.values[rows])  # type: ignore[arg-type]
        case _:
            return column[rows]


def _shared_rows(matrix: Any, rows: slice) -> Any:
    """A run of a CSR matrix's rows. SciPy's slicing and its constructor would both copy them."""
    start, stop, _ = rows.indices(matrix.shape[0])
    result, starts = type(matrix)((stop - start, matrix.shape[1])), matrix.indptr[start : stop + 1]
    result.data, result.indices = (x[starts[0] : starts[-1]] for x in (matrix.data, matrix.indices))
    result.indptr = starts - starts[0]
    return result


def zeroed_sums(matrix: Matrix) -> Floats:
    """0 for each row that is finite throughout, and NaN for the others."""
    return np.asarray(matrix.values @ np.zeros(len(matrix.suffixes)))


def describe_kind(column: Column) -> str:
    """What a column holds, in words that complete "x is ..."."""
    if isinstance(column, Factor):
        return "text" if column.ranks is None else "a factor"
    kinds = {Logical: "logical", Times: "a date or time", Matrix: "a matrix"}
    return kinds.get(type(column), "numeric")
