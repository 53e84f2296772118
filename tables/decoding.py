"""From the columns of pandas, Polars, Arrow, NumPy and plain Python to our own.

A column is first put in one of three stores, without a copy where that is possible: NumPy,
Arrow, or an already decoded form. The decoding proper is done a block at a time, by threads.
"""

import sys
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np

from tildefit.runtime.errors import DataError
from tildefit.runtime.libraries import pa, pc, pd
from tildefit.tables.columns import Column, Factor, Integers, Level, Logical, Matrix, Times, take
from tildefit.tables.levels import as_factor, relabel, spell

Stored: TypeAlias = Any
"""A NumPy array of one dimension, an Arrow chunked array, a `Factor` or a `Matrix`."""


def is_from(library: str, value: object) -> bool:
    """Whether an object's class comes from a library, which need not be installed."""
    return any(cls.__module__.partition(".")[0] == library for cls in type(value).__mro__)


def store(values: Any) -> Stored:
    """Hold a user's column in a form that can be cut into blocks."""
    try:
        return _store(values)
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        raise DataError(f"it cannot be read: {error}") from None


def _store(values: Any) -> Stored:
    if isinstance(values, pd.Series | pd.Index):
        values = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    if isinstance(values, np.ndarray):
        return _store_numpy(values)
    if isinstance(values, pd.Categorical):
        if isinstance(values.categories.dtype, pd.StringDtype):  # distinct, and none missing
            labels = tuple(values.categories.to_numpy())
            return Factor(values.codes, labels, range(len(labels)), bool(values.ordered))
        return _categories(values.codes, store(values.categories), bool(values.ordered))
    if isinstance(values, pd.arrays.IntervalArray | pd.arrays.PeriodArray):
        return store(pd.Categorical(values).map(str, na_action="ignore"))
    if isinstance(values, pd.arrays.SparseArray):
        return store(np.asarray(values))
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return _store_arrow(pa.array(values))
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return _store_arrow(values)
    if isinstance(values, list | tuple | range):
        return _store_objects(values)
    if is_from("polars", values) and hasattr(values, "dtype"):
        return _store_polars(values)
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(values):
        return _store_sparse(values)
    raise DataError(f"a {type(values).__name__} is not a column; give a list, an array or a Series")


def _store_sparse(values: Any) -> Stored:
    from scipy.sparse import csr_array

    if values.dtype.kind not in "biuf":
        raise _unreadable(values.dtype)
    if values.ndim != 2:
        return _store_numpy(values.toarray())
    matrix = csr_array(values, dtype=np.float64)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()  # the user's own arrays must not be reordered
        matrix.sum_duplicates()
    return Matrix.numbered(matrix)


def _unreadable(kind: object) -> DataError:
    return DataError(f"its type, {kind}, is not a number, text, a truth value or a date")


def _store_numpy(values: np.ndarray) -> Stored:
    if values.dtype.kind in "cmV":
        raise _unreadable(values.dtype)
    if not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder("="))
    if isinstance(values, np.ma.MaskedArray) and values.ndim == 1:
        return _store_arrow(pa.array(values))
    if values.ndim == 2 and values.dtype.kind in "biuf":
        return Matrix.numbered(
            np.asarray(np.ma.filled(values.astype(np.float64, copy=False), np.nan))
        )
    if values.ndim != 1:
        raise DataError(f"an array of {values.dtype} with shape {values.shape} is not a column")
    if values.dtype.kind == "O" and len(np.unique(_addresses(values[:4096]))) * 4 < len(
        values[:4096]
    ):
        return _store_shared_objects(values)
    return values if values.dtype.kind in "biufM" else _store_objects(values)


def _addresses(objects: np.ndarray) -> np.ndarray:
    return np.frombuffer(objects.tobytes(), np.intp)


def _store_shared_objects(values: np.ndarray) -> Stored:
    """Cells that were read from a file share a few strings, so only those need be looked at."""
    codes, addresses = pd.factorize(_addresses(values))
    holders = np.empty(len(addresses), np.intp)
    holders[codes] = np.arange(len(codes))
    try:
        distinct = _store_objects(values[holders])
    except DataError:  # again in full, for the row's true position
        return _store_objects(values)
    column = decode(distinct, slice(None))
    return take(column, codes) if isinstance(column, Factor) else distinct.take(codes)


def _store_objects(values: Any) -> Stored:
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return _store_mixed(values)
    if pa.types.is_date(array.type) or pa.types.is_timestamp(array.type):
        # Arrow goes by the first cell, and would drop the hours or the zone of a later one.
        cells = [cell for cell in values if isinstance(cell, date) and not pd.isna(cell)]
        if len({getattr(cell, "tzinfo", None) is None for cell in cells}) > 1:
            raise DataError("some of its times have a zone and some have none")
        if pa.types.is_date(array.type) and any(isinstance(cell, datetime) for cell in cells):
            array = pa.array(pd.to_datetime(list(values)))
    return _store_arrow(array)


def _store_mixed(values: Any) -> Stored:
    """Cells of more than one type, or whole numbers too large for Arrow to guess their type."""
    cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in values]
    cells = [float(cell) if isinstance(cell, Decimal) else cell for cell in cells]
    cells = [None if pd.isna(cell) is True else cell for cell in cells]
    if all(cell is None or (type(cell) is int and 0 <= cell < 2**64) for cell in cells):
        return pa.chunked_array([cells], pa.uint64())
    for row, cell in enumerate(cells):
        if not isinstance(cell, Level | None):
            raise DataError(f"row {row} holds a {type(cell).__name__} among other types", row=row)
    if not any(isinstance(cell, str) for cell in cells):
        return np.array(cells, dtype=np.float64)
    return pa.chunked_array([[None if cell is None else spell(cell) for cell in cells]])


def _store_polars(series: Any) -> Stored:
    kind = type(series.dtype).__name__
    if kind == "Categorical":  # its order is an accident of storage, not the user's choice
        series = series.cast(str)
    stored = _store_arrow(series.to_arrow())
    return replace(stored, ordered=False) if kind == "Enum" else stored


def is_vectors(kind: Any) -> bool:
    """Whether an Arrow type is that of MLlib's vectors, in which a sparse matrix travels."""
    names = [field.name for field in kind] if pa.types.is_struct(kind) else []
    return names == ["type", "size", "indices", "values"]


def _joined(values: Any) -> Any:
    """As one Arrow array. Given no chunks, `combine_chunks` fails on some types."""
    return values.combine_chunks() if values.num_chunks else pa.nulls(0, values.type)


def _store_arrow(values: Any) -> Stored:
    values = values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])
    kind = values.type
    if pa.types.is_dictionary(kind):
        whole = _joined(values.unify_dictionaries())
        codes = whole.indices.cast(pa.int32()).fill_null(-1).to_numpy()
        return _categories(codes, _store_arrow(whole.dictionary), kind.ordered)
    if is_vectors(kind):
        from tildefit.tables.sparse_arrow import unpacked

        return _store_sparse(unpacked(values))
    if pa.types.is_string_view(kind):
        return values.cast(pa.large_string())
    if pa.types.is_decimal(kind):  # by way of text, since Arrow's own cast can be one bit off
        return values.cast(pa.string()).cast(pa.float64())
    if pa.types.is_null(kind) or pa.types.is_floating(kind):
        return values.cast(pa.float64())
    if time_zone(values):
        pc.local_timestamp(pa.array([0], kind))  # an unknown zone is refused here, not in a block
    readable = ("string", "large_string", "boolean", "integer", "timestamp", "date")
    if any(getattr(pa.types, f"is_{name}")(kind) for name in readable):
        return values
    raise _unreadable(kind)


def _categories(codes: np.ndarray, categories: Stored, ordered: bool) -> Stored:
    """A factor whose levels have a declared order."""
    if time_zone(categories):  # as labels, the moments could not be read in another zone
        return categories.take(pa.array(codes, mask=codes < 0))
    names = as_factor(decode(categories, slice(None)))
    labels = [None if code < 0 else names.levels[code] for code in names.codes.tolist()]
    return relabel(Factor(codes, range(len(labels)), range(len(labels)), ordered), labels)


def length_of(stored: Stored) -> int:
    if isinstance(stored, Matrix):
        return int(stored.values.shape[0])
    return len(stored.codes if isinstance(stored, Factor) else stored)


def time_zone(stored: Stored) -> str | None:
    return getattr(stored.type, "tz", None) if isinstance(stored, pa.ChunkedArray) else None


def decode(stored: Stored, rows: slice, zone: str | None = None) -> Column:
    """Some rows of a stored column. Timestamps that have a zone are read in `zone`, if given."""
    if isinstance(stored, Factor | Matrix):
        return take(stored, rows)
    if isinstance(stored, np.ndarray):
        return _decode_numpy(stored[rows])
    return _decode_arrow(stored[rows], zone)


def _decode_numpy(values: np.ndarray) -> Column:
    match values.dtype.kind:
        case "f":
            return values.astype(np.float64, copy=False)
        case "b":
            return Logical(values.astype(np.float64))
        case "M":
            return Times(values)
        case _:
            return Integers(values)


def _text(values: Any) -> Factor:
    coded = _joined(values.dictionary_encode())
    codes = coded.indices.fill_null(-1) if coded.null_count else coded.indices
    return Factor(codes.to_numpy(), coded.dictionary.to_numpy(zero_copy_only=False).tolist())


def _short_codes(values: Any) -> Factor | None:
    """Text of one short length, such as airports or postcodes, hashes faster as integers."""
    if len(values) < 10_000 or values.null_count or values.num_chunks != 1:
        return None
    chunk, offset_type = values.chunk(0), np.int64 if values.type == pa.large_string() else np.int32
    starts = np.frombuffer(
        chunk.buffers()[1], offset_type, len(chunk) + 1, chunk.offset * offset_type().nbytes
    )
    length = int(starts[1] - starts[0])
    if not 0 < length <= 8 or (np.diff(starts) != length).any():
        return None
    text = np.append(
        np.frombuffer(chunk.buffers()[2], np.uint8)[starts[0] : starts[-1]], np.zeros(8, np.uint8)
    )
    words = np.ndarray(len(chunk), "<u8", text, strides=(length,)) & np.uint64(256**length - 1)
    coded = pa.array(words).dictionary_encode()
    levels = [
        word.to_bytes(length, "little").decode() for word in coded.dictionary.to_numpy().tolist()
    ]
    return Factor(coded.indices.to_numpy(), levels)


def _decode_arrow(values: Any, zone: str | None) -> Column:
    kind = values.type
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return _short_codes(values) or _text(values)
    if pa.types.is_boolean(kind):
        return Logical(values.cast(pa.float64()).to_numpy())
    if pa.types.is_integer(kind) and values.null_count:
        return Integers(values.fill_null(0).to_numpy(), values.is_null().to_numpy())
    if pa.types.is_timestamp(kind) and kind.tz:
        zoned = values.cast(pa.timestamp(kind.unit, zone or kind.tz))
        return Times(pc.local_timestamp(zoned).to_numpy(), zoned.type.tz)
    return _decode_numpy(values.to_numpy())
