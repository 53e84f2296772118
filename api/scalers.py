"""Scaling the numeric columns of a table."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from tildefit.formula.functions.kinds import numbers
from tildefit.piecewise import Out, is_piecewise, piecewise
from tildefit.runtime.arrays import Floats
from tildefit.runtime.errors import DataError
from tildefit.runtime.libraries import pd
from tildefit.runtime.options import refuse_unknown
from tildefit.runtime.plain import to_plain
from tildefit.runtime.storage import Target, write_document
from tildefit.scaling.methods import method_named
from tildefit.scaling.moments import Moments
from tildefit.tables.blocks import Several
from tildefit.tables.opening import open_table
from tildefit.tables.roles import Role
from tildefit.tables.table import Rows
from tildefit.tables.writing import with_columns

_NUMBER = Role("number")
_Change = Callable[[Floats, float, float, Floats], None]


@dataclass(frozen=True)
class Scaler:
    """Each column's `(x - center) / divisor`, as learned from one table, to apply to others.

    >>> scaler = Scaler.fit({"x": [0, 5, 10]}, "unitization_zero_minimum")
    >>> scaler.transform({"x": [20]})["x"].tolist(), scaler.invert({"x": [0.1]})["x"].tolist()
    ([2.0], [1.0])
    """

    method: str
    constants: Mapping[str, tuple[float, float]]
    """The center and the divisor of each column."""

    @classmethod
    @refuse_unknown
    def fit(
        cls,
        data: Any,
        method: str = "standardization",
        *,
        columns: Sequence[str] | None = None,
        threads: int | None = None,
    ) -> Self:
        """Learn from the named columns, or all the numeric ones, skipping missing values."""
        chosen, table = method_named(method), open_table(data)
        if columns is None:
            table.load(table.names)
            names = [name for name in table.names if table.holds_numbers(name)]
        else:
            names = [
                str(name) for name in (columns if pd.api.types.is_list_like(columns) else [columns])
            ]
        for name in names:
            table.require(name)
            if not table.holds_numbers(name):
                raise DataError(f"{name} cannot be scaled: it is not numeric", column=name)
        moments = table.blocks(dict.fromkeys(names, _NUMBER), threads).reduce(_moments).parts
        pairs = zip(dict.fromkeys(names), moments, strict=True)
        return cls(method, {name: chosen.learn(name, found) for name, found in pairs})

    @refuse_unknown
    def transform(self, data: Any, *, threads: int | None = None, out: Out = None) -> Any:
        """A table of the same kind, with the scaled columns as float64, and the rest as it was."""
        return self._apply(_forward, data, threads, out)

    @refuse_unknown
    def invert(self, data: Any, *, threads: int | None = None, out: Out = None) -> Any:
        """Back to the original units."""
        return self._apply(_backward, data, threads, out)

    def save(self, target: Target) -> None:
        """Write JSON to a path or an open file, for `tildefit.load`."""
        write_document(target, "Scaler", to_plain(self))

    @property
    def center(self) -> "pd.Series[float]":
        return pd.Series({name: pair[0] for name, pair in self.constants.items()}, name="center")

    @property
    def divisor(self) -> "pd.Series[float]":
        return pd.Series({name: pair[1] for name, pair in self.constants.items()}, name="divisor")

    def _apply(self, change: _Change, data: Any, threads: int | None, out: Out) -> Any:
        table = open_table(data)
        if is_piecewise(table, out):
            local = partial(self._changed, change, 1 if out is None else threads)
            return piecewise(
                local, table, dict.fromkeys(self.constants, _NUMBER), out, replace=True
            )
        return with_columns(table, self._changed(change, threads, table))

    def _changed(self, change: _Change, threads: int | None, data: Any) -> dict[str, Floats]:
        table = open_table(data)
        blocks = table.blocks(dict.fromkeys(self.constants, _NUMBER), threads)
        result = dict(zip(self.constants, np.empty((len(self.constants), table.rows)), strict=True))

        def fill(rows: Rows) -> None:
            for name, (center, divisor) in self.constants.items():
                place = result[name][rows.start : rows.start + rows.count]
                change(numbers(rows.columns[name]), center, divisor, place)

        deque(blocks.each(fill), 0)
        return result


def _moments(rows: Rows) -> Several[Moments]:
    return Several([Moments.of(numbers(column)) for column in rows.columns.values()])


def _forward(x: Floats, center: float, divisor: float, out: Floats) -> None:
    np.divide(np.subtract(x, center, out=out), divisor, out=out)


def _backward(x: Floats, center: float, divisor: float, out: Floats) -> None:
    np.add(np.multiply(x, divisor, out=out), center, out=out)


@refuse_unknown
def scale(
    data: Any,
    method: str = "standardization",
    *,
    columns: Sequence[str] | None = None,
    threads: int | None = None,
    out: Out = None,
) -> Any:
    """The table with its numeric columns scaled. `Scaler` keeps the constants for other tables."""
    table = open_table(data)
    scaler = Scaler.fit(table, method, columns=columns, threads=threads)
    return scaler.transform(table, threads=threads, out=out)
