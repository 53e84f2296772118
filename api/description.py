"""A summary of each column of a table, in one pass."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tildefit.formula.functions.kinds import numbers
from tildefit.runtime.libraries import pd
from tildefit.runtime.options import refuse_unknown
from tildefit.scaling.counts import LevelCounts
from tildefit.scaling.moments import Moments
from tildefit.tables.blocks import Several
from tildefit.tables.columns import Column, Factor, Integers, Logical, Matrix, Times, is_missing
from tildefit.tables.levels import as_factor
from tildefit.tables.opening import open_table
from tildefit.tables.table import Rows

_TYPES = {Integers: "integer", Logical: "logical", Times: "time", Matrix: "matrix"}
_COUNTS = ["count", "missing", "non_zeros", "levels"]


@dataclass(frozen=True)
class _Profile:
    missing: int
    non_zeros: int
    moments: Moments | None
    levels: LevelCounts | None

    @classmethod
    def of(cls, column: Column) -> Self:
        missing = int(np.count_nonzero(is_missing(column)))
        levels = (
            LevelCounts.of(as_factor(column))
            if isinstance(column, Factor | Logical | Times)
            else None
        )
        if isinstance(column, Factor | Times):
            return cls(missing, 0, None, levels)
        if isinstance(column, Matrix):
            sizes: Any = abs(column.values)  # NaN is not above 0
            return cls(missing, int(np.sum(sizes > 0)), None, None)
        values = numbers(column)
        return cls(
            missing, int(np.count_nonzero(values != 0)) - missing, Moments.of(values), levels
        )

    def merge(self, other: Self) -> _Profile:
        return _Profile(
            self.missing + other.missing,
            self.non_zeros + other.non_zeros,
            self.moments and other.moments and self.moments.merge(other.moments),
            self.levels and other.levels and self.levels.merge(other.levels),
        )

    def row(self, kind: Column, rows: int) -> dict[str, Any]:
        row = {"type": _type_of(kind), "count": rows - self.missing, "missing": self.missing}
        if not isinstance(kind, Factor | Times):
            row["non_zeros"] = self.non_zeros
        if (moments := self.moments) and moments.count:
            mean = moments.mean if math.isfinite(moments.range) else moments.sum
            row |= {"min": moments.min, "max": moments.max, "mean": mean, "sd": moments.sd}
        if self.levels:
            row["levels"] = np.count_nonzero(self.levels.counts)
        return row


def _type_of(column: Column) -> str:
    if isinstance(column, Factor):
        return "ordered" if column.ordered else "text" if column.ranks is None else "factor"
    return _TYPES.get(type(column), "number")


def _profiles(rows: Rows) -> Several[_Profile]:
    return Several([_Profile.of(column) for column in rows.columns.values()])


@refuse_unknown
def describe(data: Any, *, threads: int | None = None) -> pd.DataFrame:
    """For each column: its type, count, missing, non-zeros, min, max, mean, sd and levels.

    A column that no formula could use, such as one of lists, has the type `"other"`.
    """
    table = open_table(data)
    table.load(table.names)
    roles = {name: table.role(name) for name in table.names if table.is_readable(name)}
    kinds, profiles = table.no_rows(roles).columns, table.blocks(roles, threads).reduce(_profiles)
    found = {
        name: x.row(kinds[name], table.rows) for name, x in zip(roles, profiles.parts, strict=True)
    }
    rows = [found.get(name, {"type": "other"}) for name in table.names]
    figures = ["min", "max", "mean", "sd"]
    frame = pd.DataFrame(rows, table.names, ["type", *_COUNTS[:3], *figures, _COUNTS[3]])
    return frame.astype(dict.fromkeys(_COUNTS, "Int64") | dict.fromkeys(figures, "float64"))
