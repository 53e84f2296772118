"""Typed values to and from plain data, such as JSON holds.

The annotations say what to expect, so reading checks every value and can construct nothing else.
"""

import base64
import math
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

T = TypeVar("T")

_DTYPES = {"b": "|b1", "i": "<i8", "u": "<i8", "f": "<f8"}
_LONGEST_LIST = 1_000  # a larger array is written as its bytes, which load many times faster


class Sparse:
    """Stands for SciPy's CSR array in annotations, so that SciPy need not be loaded."""


def to_plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"number": str(value)}
    if isinstance(value, str | int | float | None):
        return value
    if hasattr(value, "to_plain"):
        return value.to_plain()
    if isinstance(value, np.ndarray):
        return _plain_array(value)
    if hasattr(value, "indptr"):
        parts = map(_plain_array, (value.data, value.indices, value.indptr))
        return {"shape": to_plain(value.shape), "csr": list(parts)}
    if is_dataclass(value) or hasattr(value, "_fields"):
        kind: Any = type(value)
        return {name: to_plain(getattr(value, name)) for name in fields_of(kind)}
    if isinstance(value, Mapping):
        return [[key, to_plain(item)] for key, item in value.items()]  # their order matters
    return [item if type(item) is str else to_plain(item) for item in value]


def _plain_array(array: np.ndarray) -> dict[str, Any]:
    dtype = _DTYPES[array.dtype.kind]
    head = {"dtype": dtype, "shape": list(array.shape)}
    if array.size <= _LONGEST_LIST and np.isfinite(array).all():
        return head | {"values": array.ravel().tolist()}
    return head | {"base64": base64.b64encode(array.astype(dtype).tobytes()).decode()}


@cache
def fields_of(kind: Any) -> dict[str, Any]:
    hints = get_type_hints(kind, localns={"csr_array": Sparse})
    names = [field.name for field in fields(kind)] if is_dataclass(kind) else kind._fields
    return {name: hints[name] for name in names}


def from_plain(kind: type[T], plain: Any) -> T:
    """Raises `ValueError`, `TypeError` or `LookupError` if the data are not of that kind."""
    result: T = _read(kind, plain)
    return result


def _read(kind: Any, plain: Any) -> Any:
    origin, arguments = get_origin(kind) or kind, get_args(kind)
    if origin in (Union, UnionType):
        if type(plain) in arguments:
            return plain
        return _read(
            float if float in arguments else next(x for x in arguments if x is not NoneType), plain
        )
    if kind is float:
        return (
            float(plain["number"])
            if isinstance(plain, dict)
            else float(_checked(plain, int, float))
        )
    if kind in (str, int, bool):
        return _checked(plain, kind)
    if origin is Literal:
        return arguments[arguments.index(plain)]
    if hasattr(kind, "from_plain"):
        return kind.from_plain(plain)
    if origin is np.ndarray:
        return _read_array(plain)
    if kind is Sparse:
        return _read_sparse(plain)
    if is_dataclass(kind) or hasattr(kind, "_fields"):
        return kind(**{name: _read(own, plain[name]) for name, own in fields_of(kind).items()})
    if origin is Mapping:
        return {
            _checked(key, str): _read(arguments[1], item) for key, item in _checked(plain, list)
        }
    if origin is Sequence or arguments[1:] == (...,):
        return tuple(_read(arguments[0], item) for item in _checked(plain, list))
    return tuple(_read(*pair) for pair in zip(arguments, _checked(plain, list), strict=True))


def _checked(plain: Any, *kinds: type) -> Any:
    if type(plain) not in kinds:
        raise TypeError(f"found {type(plain).__name__} in place of {kinds[-1].__name__}")
    return plain


def _read_array(plain: Any) -> np.ndarray:
    dtype = {name: np.dtype(name) for name in _DTYPES.values()}[plain["dtype"]]
    if "values" in plain:
        return np.array(plain["values"], dtype).reshape(plain["shape"])
    return np.frombuffer(base64.b64decode(plain["base64"]), dtype).reshape(plain["shape"]).copy()


def _read_sparse(plain: Any) -> Any:
    from scipy.sparse import csr_array

    values, columns, starts = map(_read_array, plain["csr"])
    matrix: Any = csr_array(
        (values.astype(np.float64), columns, starts), _read(tuple[int, int], plain["shape"])
    )
    matrix.check_format(full_check=True)  # the kernels trust these indices
    return matrix
