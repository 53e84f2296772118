"""The role that a column had in training, which it keeps whatever type it arrives in later."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from tildefit.runtime.arrays import Floats
from tildefit.runtime.errors import DataError, counted
from tildefit.runtime.libraries import pd
from tildefit.tables.columns import (
    Column,
    Factor,
    Integers,
    Level,
    Logical,
    Matrix,
    Times,
    describe_kind,
    is_missing,
)
from tildefit.tables.levels import LevelIndex, as_factor, read_value

Kind = Literal["number", "logical", "factor", "time", "matrix"]

_KINDS: dict[type, Kind] = {Logical: "logical", Factor: "factor", Times: "time", Matrix: "matrix"}
_UTC_OFFSET = re.compile(r"(\d[T ][\d:.]+) ?(?:Z|[+-][\d:]+)\s*$")


@dataclass(frozen=True)
class Role:
    kind: Kind
    order: tuple[Level, ...] | None = None
    """The levels of an ordered factor, which `<` and `>` go by."""
    zone: str | None = None
    width: int = 1
    sparse: bool = False

    @staticmethod
    def of(column: Column, zone: str | None = None) -> "Role":
        if isinstance(column, Factor) and column.ordered:
            return Role("factor", order=tuple(column.levels))
        if isinstance(column, Matrix):
            sparse = not isinstance(column.values, np.ndarray)
            return Role("matrix", width=len(column.suffixes), sparse=sparse)
        return Role(_KINDS.get(type(column), "number"), zone=zone)

    def impose(self, column: Column) -> Column:
        """The column in this role, or an error if it cannot be read that way."""
        if self.kind == "matrix" or isinstance(column, Matrix):
            return self._as_matrix(column)
        if self.kind == "factor":
            factor = as_factor(column)
            return factor if self.order is None else _in_order(factor, self.order)
        if _KINDS.get(type(column), "number") == self.kind:
            return column
        if self.kind == "time":
            return _as_times(column, self.zone)
        if self.kind == "number" and isinstance(column, Logical):
            return column.values
        if self.kind == "number":
            return _as_numbers(as_factor(column))
        return Logical(_read_levels(as_factor(column), _truth, "logical"))

    def _as_matrix(self, column: Column) -> Matrix:
        found = Role.of(column)
        if not isinstance(column, Matrix) or (found.kind, found.width) != (self.kind, self.width):
            raise DataError(f"it was {self._described()}, and is {found._described()} now")
        if self.sparse or isinstance(column.values, np.ndarray):
            return column
        return replace(column, values=column.values.toarray())

    def _described(self) -> str:
        columns = counted(self.width, "column")
        return f"a matrix of {columns}" if self.kind == "matrix" else "a single column"


def _in_order(factor: Factor, order: Sequence[Level]) -> Factor:
    """Recode to the training levels. Any others follow them, with no rank."""
    positions = LevelIndex(order).positions(factor.levels).copy()
    unseen = np.flatnonzero(positions < 0)
    positions[unseen] = len(order) + np.arange(len(unseen))
    levels = (*order, *(factor.levels[i] for i in unseen.tolist()))
    ranks: Sequence[float] = range(len(order))
    if unseen.size:
        ranks = (*ranks, *[np.nan] * len(unseen))
    codes = factor.per_row(positions, -1, np.int32)
    return replace(factor, codes=codes, levels=levels, ranks=ranks, ordered=True)


def _number(level: Level) -> Level | None:
    return read_value(level) if isinstance(level, str) else level


def _truth(level: Level) -> Level | None:
    number = _number(level)
    return number if number in (0, 1) else None


def _as_numbers(factor: Factor) -> Column:
    floats = _read_levels(factor, _number, "numeric")
    whole = [_number(level) for level in factor.levels]
    if all(isinstance(number, int) and abs(number) < 2**63 for number in whole):
        return Integers(factor.per_row(whole, 0, np.int64), factor.codes < 0)
    return floats


def _read_levels(factor: Factor, read: Callable[[Level], Level | None], role: str) -> Floats:
    values = factor.per_row(np.array([read(level) for level in factor.levels], float), np.nan)
    _refuse_unread(factor, np.isnan(values), role)
    return values


def _as_times(column: Column, zone: str | None) -> Times:
    if not isinstance(column, Factor) and not is_missing(column).all():
        raise DataError(f"it should be a date or time, but is {describe_kind(column)}")
    factor = as_factor(column)
    # Only ISO 8601 is read: 01/02/2024 has two meanings. pandas would also take "now".
    texts = [text if text.lstrip()[:1].isdigit() else "" for text in map(str, factor.levels)]
    if zone is None:  # there is no clock to convert to, so each keeps its own
        texts = [_UTC_OFFSET.sub(r"\1", text) for text in texts]
    moments = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
    local = moments.tz_localize(None).to_numpy("datetime64[us]", copy=True)
    zoned = np.array([bool(_UTC_OFFSET.search(text)) for text in texts], dtype=bool)
    local[zoned] = moments[zoned].tz_convert(zone or "UTC").tz_localize(None).to_numpy()
    values = factor.per_row(local, np.datetime64("NaT"), "datetime64[us]")
    _refuse_unread(factor, np.isnat(values), "a date or time")
    return Times(values, zone)


def _refuse_unread(factor: Factor, unread: np.ndarray, role: str) -> None:
    if (rows := np.flatnonzero(unread & (factor.codes >= 0))).size:
        cell = factor.levels[np.ravel(factor.codes)[rows[0]]]
        raise DataError(f"it should be {role}, but holds {cell!r}", row=int(rows[0]))
