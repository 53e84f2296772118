"""What a function may ask of an argument. Each kind is an annotation for its parameters.

A column kind is read from every block. A setting is a constant, read once.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from tildefit.formula.syntax import Constant, Scalar
from tildefit.runtime.arrays import Floats
from tildefit.runtime.errors import DataError
from tildefit.tables import columns
from tildefit.tables.columns import Column, Factor, Integers, Logical, Matrix
from tildefit.tables.levels import as_factor
from tildefit.tables.roles import Role

NA = Logical(np.asarray(np.nan))


class Unsuitable(Exception):
    """An argument is not what its parameter needs. The evaluator says which, and where."""


@dataclass(frozen=True)
class Kind:
    needs: str
    """Completes "log() needs ..."."""
    read: Callable[[Any], Any]
    is_setting: bool = False
    is_word: bool = False
    """Whether a bare name is a piece of text here, and not a column."""
    takes_constants: bool = False
    """Whether a constant is passed as it is, and not as a column with no dimensions."""


def column_of(value: Constant) -> Column:
    """A constant as a column with no dimensions."""
    match value:
        case None:
            return NA
        case bool():
            return Logical(np.asarray(float(value)))
        case str():
            return Factor(np.asarray(0), (value,))
        case int():
            return Integers(np.asarray(value))
        case tuple() if any(isinstance(item, str) for item in value):
            raise Unsuitable
        case _:
            return np.asarray(value, dtype=np.float64)


def constant_of(column: Column) -> Constant:
    """The reverse of `column_of`."""
    values: list[Any]
    match column:
        case Factor(codes, levels):
            values = [levels[code] if code >= 0 else None for code in np.ravel(codes).tolist()]
            shape = np.shape(codes)
        case Logical(truths):
            values = [None if math.isnan(x) else bool(x) for x in np.ravel(truths)]
            shape = np.shape(truths)
        case _:
            floats = numbers(column)
            values, shape = np.ravel(floats).tolist(), np.shape(floats)
    return tuple(values) if shape else values[0]


def numbers(column: Column) -> Floats:
    if isinstance(column, np.ndarray | float):
        return column
    if isinstance(column, Integers):
        return column.as_floats()
    if isinstance(column, Logical):
        return column.values
    raise Unsuitable


def logical(holds: Any, unknown: Any) -> Logical:
    return Logical(np.where(unknown, np.nan, holds))


def _truths(column: Column) -> Floats:
    return column.values if isinstance(column, Logical) else np.abs(np.sign(numbers(column)))


def _single(column: Column) -> Column:
    if isinstance(column, Matrix):
        raise Unsuitable
    return column


def moments(column: Column, zone: str | None = None) -> Any:
    """The times on the clock. Text that has an offset is read in `zone`, if there is one."""
    if not isinstance(column, columns.Times | Factor):
        raise Unsuitable
    try:
        times = Role("time", zone=zone).impose(column)
    except DataError as error:
        raise Unsuitable(f"{{}}: {error.message}; write dates as 2024-01-31") from None
    assert isinstance(times, columns.Times)
    return times.values


def _setting(needs: str, read: Callable[[Any], Any]) -> Kind:
    return Kind(needs, read, is_setting=True)


def _of_type(*types: type) -> Callable[[Constant], Any]:
    def read(value: Constant) -> Any:
        if isinstance(value, tuple) and len(value) == 1:
            (value,) = value
        if type(value) not in types or value != value:
            raise Unsuitable
        return value

    return read


_number = _of_type(int, float)


def _flag(value: Constant) -> bool:
    if value not in (0, 1):
        raise Unsuitable
    return bool(value)


def _vector(value: Constant) -> tuple[Scalar, ...]:
    return value if isinstance(value, tuple) else (value,)


def whole(low: int, high: int) -> Kind:
    """A setting that counts something. The upper bound keeps a stranger's formula cheap."""

    def read(value: Constant) -> int:
        number = _number(value)
        if not low <= number <= high or number != int(number):
            raise Unsuitable
        return int(number)

    return _setting(f"a whole number from {low:,} to {high:,}", read)


NUMBERS = Kind("numbers", numbers)
LEVELS = Kind("a single column", lambda column: as_factor(_single(column)))
FLAG = _setting("TRUE or FALSE", _flag)
CONSTANTS = _setting("constant numbers", lambda v: tuple(float(_number(x)) for x in _vector(v)))

Anything = Annotated[Column, Kind("a column", lambda column: column)]
Single = Annotated[Column, Kind("a single column", _single)]
Numbers = Annotated[Floats, NUMBERS]
Truths = Annotated[Floats, Kind("a condition", _truths)]
Levels = Annotated[Factor, LEVELS]
Times = Annotated[Any, Kind("a date or a timestamp", moments)]

Flag = Annotated[bool, FLAG]
Number = Annotated[float, _setting("a constant number", lambda value: float(_number(value)))]
Constants = Annotated[tuple[float, ...], CONSTANTS]
Text = Annotated[str, _setting("text in quotes", _of_type(str))]
Word = Annotated[str, Kind("a name", _of_type(str), is_setting=True, is_word=True)]
Value = Annotated[columns.Level, _setting("one constant", _of_type(str, bool, int, float))]
Values = Annotated[tuple[Scalar, ...], _setting("constants", _vector)]
