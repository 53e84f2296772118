"""One record as a row of Z, through the same compiled expressions as a block, but with no arrays.

This serves the ordinary record, and gives up on any other: a missing value, an unseen level, a type
that needs converting. The caller then scores it as a table of one row, with all that path's checks.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tildefit.formula.encoder import Encoder
from tildefit.formula.evaluator import columns_of
from tildefit.formula.functions.kinds import numbers
from tildefit.formula.schema import Variable
from tildefit.runtime.errors import DataError, Error
from tildefit.tables.columns import Column, Factor, Logical, Matrix
from tildefit.tables.levels import as_factor
from tildefit.tables.roles import Role
from tildefit.tables.table import Rows

_FIRST = np.zeros((), np.intp)


class Row(NamedTuple):
    entries: list[tuple[int, float]]
    """Each as a column of Z and its value."""
    offset: float

    def times(self, vector: list[float]) -> float:
        total = 0.0
        for column, value in self.entries:
            total += vector[column] * value
        return total


class _Unusual(Exception):
    pass


class RecordEncoder:
    def __init__(self, encoder: Encoder) -> None:
        schema, layout, slots = encoder.schema, encoder.layout(None), encoder.predictors
        self.columns = layout.columns
        self.inputs = columns_of([slot.expression.node for slot in slots])
        self._readers = [(name, _reader(schema.roles[name])) for name in self.inputs]
        variables = schema.slots.flat()
        self._slots = [
            (s.expression.evaluate, _settler(x)) for s, x in zip(slots, variables, strict=False)
        ]
        self._count = len(schema.variables)
        self._parts: list[tuple[int, Any, list[tuple[int, int]]]] = []
        start = 0
        for numbers_, factors in (*((x, ()) for x in layout.dense), *layout.coded):
            strides = np.cumprod([1, *(variables[i].size for i in factors)]).tolist()
            self._parts.append((start, numbers_, list(zip(factors, strides, strict=False))))
            start += strides[-1]

    def row(self, record: Mapping[str, Any]) -> Row | None:
        """To be called with NumPy's warnings off."""
        try:
            rows = Rows(0, 1, {name: read(record[name]) for name, read in self._readers})
            values = [settle(evaluate(rows)) for evaluate, settle in self._slots]
        except (_Unusual, KeyError, Error):
            return None
        entries = []
        for column, products, digits in self._parts:
            value = 1.0
            for slot, number in products:
                value *= values[slot][number]
            for slot, stride in digits:
                column += values[slot] * stride
            entries.append((column, value))
        return Row(entries, sum([offset[0] for offset in values[self._count :]]))


def one_row(record: Mapping[str, Any], roles: Mapping[str, Role]) -> dict[str, Any]:
    """A record as a table. A name that it lacks is left for the usual error."""
    if not hasattr(record, "keys"):
        raise DataError(f"a record maps names to values, unlike a {type(record).__name__}")
    columns: dict[str, Any] = {}
    for name in record.keys():  # noqa: SIM118 - a Series iterates over its values
        role, value = roles.get(name), record[name]
        if role and role.kind == "matrix":
            columns[name] = value.reshape(1, -1) if hasattr(value, "reshape") else np.array([value])
        else:
            columns[name] = [value]
    return columns


def _reader(role: Role) -> Callable[[Any], Column]:
    if role.order is not None:
        return lambda value: role.impose(_read_level(value))
    return {"number": _read_number, "factor": _read_level, "logical": _read_truth}.get(
        role.kind, _give_up
    )


def _read_number(value: Any) -> Any:
    if isinstance(value, float) or (
        isinstance(value, int | np.integer) and abs(int(value)) < 2**53
    ):
        return np.float64(value)
    raise _Unusual


def _read_level(value: Any) -> Factor:
    if type(value) is str or type(value) is int:
        return Factor(_FIRST, (value,))
    raise _Unusual


def _read_truth(value: Any) -> Logical:
    if isinstance(value, bool | np.bool_):
        return Logical(np.asarray(float(value)))
    raise _Unusual


def _give_up(_value: Any) -> Column:
    raise _Unusual


def _settler(variable: Variable) -> Callable[[Column], Any]:
    """What turns a variable's value into its level's position, or into a list of its numbers."""
    if variable.levels is None:
        return _settle_numbers

    def settle(column: Column) -> int:
        factor = column if isinstance(column, Factor) else as_factor(column)
        code = factor.codes.item()
        if code < 0 or (position := variable.index.position(factor.levels[code])) < 0:
            raise _Unusual
        return position

    return settle


def _settle_numbers(column: Column) -> list[float]:
    values: list[float]
    if isinstance(column, float):
        values = [float(column)]
    else:
        values = np.ravel(column.values if isinstance(column, Matrix) else numbers(column)).tolist()  # type: ignore[arg-type]
    if not math.isfinite(sum(values)):
        raise _Unusual
    return values
