"""Handing a table back in the form that it came in, or as a file."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from tildefit.runtime.arrays import Floats
from tildefit.runtime.errors import DataError, FileError, choose
from tildefit.runtime.libraries import pa, pd
from tildefit.runtime.storage import atomically
from tildefit.tables.columns import Matrix
from tildefit.tables.decoding import is_from, is_vectors, store
from tildefit.tables.files import PathLike
from tildefit.tables.files_columns import FileColumns
from tildefit.tables.levels import read_number
from tildefit.tables.partitions import Partitions
from tildefit.tables.table import Table

_DELIMITERS = {"csv": ",", "tsv": "\t", "parquet": None}
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_ROWS_AT_ONCE = 2**16
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def with_columns(table: Table, columns: Mapping[str, Floats]) -> Any:
    """A new table with these columns replaced. NaN becomes the library's own missing value.

    Files come back as a pandas DataFrame.
    """
    data = table.data
    if isinstance(data, FileColumns):
        others = data.to_copy(name for name in table.names if name not in columns)
        every = {x: columns[x] if x in columns else _series(others[x]) for x in table.names}
        return pd.DataFrame(every, copy=False)
    if isinstance(data, pd.DataFrame):
        # Setting a column would copy it, so the frame is built anew around the arrays.
        parts = [columns.get(name, None) for name in table.names]
        # `rename` copies a column only if pandas would not copy it on a write.
        placed = {i: data.iloc[:, i].rename(None) if x is None else x for i, x in enumerate(parts)}
        result = pd.DataFrame(placed, index=data.index, copy=False)
        result.columns, result.attrs = data.columns, data.attrs
        return result
    if isinstance(data, Mapping):
        return {label: _like(values, columns.get(str(label))) for label, values in data.items()}
    if isinstance(data, Partitions):
        data = pa.table({name: data.collect(name) for name in table.names})
    arrays = {name: pa.array(values, mask=np.isnan(values)) for name, values in columns.items()}
    if isinstance(data, pa.Table):
        for name, array in arrays.items():
            data = data.set_column(table.names.index(name), name, array)
        return data
    return data.with_columns(type(data)(pa.table(arrays))) if arrays else data


def columns_in_memory(table: Table) -> dict[str, Any]:
    """Every column, as a pandas Series or a matrix."""
    for name in table.names:
        table.require(name)
    data = table.data
    if isinstance(data, FileColumns):
        columns = data.to_copy(table.names)
    elif isinstance(data, Partitions):
        columns = {name: data.collect(name) for name in table.names}
    else:
        columns = {name: data[table._labels[name]] for name in table.names}
    return {name: _in_memory(values, table.index) for name, values in columns.items()}


def _in_memory(values: Any, index: pd.Index | None) -> Any:
    if is_from("polars", values):
        values = values.to_arrow()
    if isinstance(values, pa.Array | pa.ChunkedArray):
        if is_vectors(values.type):
            matrix: Matrix = store(values)
            return matrix.values
        values = _series(values).array
    is_ready = isinstance(values, pd.Series) or getattr(values, "ndim", 1) == 2
    return values if is_ready else pd.Series(values, index)


def _like(old: Any, new: Floats | None) -> Any:
    if new is None:
        return old
    return (
        pd.Series(new, old.index, name=old.name, copy=False) if isinstance(old, pd.Series) else new
    )


def _series(values: Any) -> Any:
    if is_vectors(values.type):
        raise DataError("a DataFrame cannot hold a sparse matrix; see read_sparse and write_sparse")
    if pa.types.is_integer(values.type) and values.null_count:  # floats would round identifiers
        return values.to_pandas(types_mapper=pd.ArrowDtype).convert_dtypes()
    return values.to_pandas()


def write_table(table: Any, target: PathLike | IO[bytes], format: str | None = None) -> None:
    """Write a table's columns, without a pandas index, as "csv", "tsv" or "parquet".

    The format is that of a path's extension, after which CSV and TSV may have `.gz`, `.bz2` or
    `.zst`. For a stream it is CSV.
    """
    write_pieces(map(_frame, [table]), target, format)


def write_pieces(
    pieces: Iterable[pd.DataFrame], target: PathLike | IO[bytes], format: str | None = None
) -> None:
    """The same for a table that comes a piece at a time. A path gets all of it, or is untouched."""
    if not isinstance(target, str | os.PathLike):
        delimiter = choose("format", format or "csv", _DELIMITERS)
        try:
            return _write(pieces, target, delimiter)
        except BrokenPipeError:
            raise  # the reader has had enough, which a command line takes quietly
        except OSError as error:
            raise FileError(f"cannot write the table: {error.strerror or error}") from error
    path = Path(os.fspath(target).lower())
    compression = _COMPRESSIONS.get(path.suffix)
    extension = (path.with_suffix("") if compression else path).suffix[1:]
    if (format is None and extension not in _DELIMITERS) or (
        compression and extension == "parquet"
    ):
        raise FileError(
            f"cannot write {os.fspath(target)}: end its name in .csv, .tsv, .parquet or .csv.gz"
        )
    delimiter = choose("format", format or extension, _DELIMITERS)
    with written_to(target) as stream:
        return _write(pieces, stream, delimiter)


@contextmanager
def written_to(path: PathLike) -> Iterator[Any]:
    """A stream of bytes, compressed if the name says so, that becomes the file if all goes well."""
    suffix = Path(path).suffix.lower()
    if suffix == ".xz":
        raise FileError(f"cannot write {os.fspath(path)}: use .gz, .bz2 or .zst in place of .xz")
    compression = _COMPRESSIONS.get(suffix)
    with atomically(path) as temporary, pa.output_stream(temporary, compression) as stream:
        yield stream


def _frame(data: Any) -> pd.DataFrame:
    data = with_columns(Table(data), {})
    if isinstance(data, pd.DataFrame):
        return data
    try:
        if isinstance(data, Mapping):
            return pd.DataFrame(dict(data))
        table = pa.table(data)
        columns = [_series(values) for values in table.columns]
        return pd.DataFrame(dict(enumerate(columns))).set_axis(table.column_names, axis=1)
    except (pa.ArrowException, ValueError) as error:
        raise DataError(f"the table cannot be written: {error}") from None


def _write(pieces: Iterable[pd.DataFrame], stream: Any, delimiter: str | None) -> None:
    if delimiter is None:
        return _write_parquet(pieces, stream)
    for number, piece in enumerate(pieces):
        _write_text(piece, stream, delimiter, is_first=not number)
    return None


def _write_parquet(pieces: Iterable[pd.DataFrame], stream: Any) -> None:
    import pyarrow.parquet as pq

    with ExitStack() as stack:
        writer = None
        for piece in pieces:
            try:
                named = piece.set_axis([str(label) for label in piece.columns], axis=1)
                table = pa.Table.from_pandas(named, preserve_index=False)
                writer = writer or stack.enter_context(pq.ParquetWriter(stream, table.schema))
                writer.write_table(table.cast(writer.schema))
            except (pa.ArrowException, ValueError) as error:
                raise DataError(f"the table cannot be written as Parquet: {error}") from None


def _write_text(frame: pd.DataFrame, stream: Any, delimiter: str, is_first: bool) -> None:
    names = [str(label) for label in frame.columns]
    safe = pd.DataFrame({n: _defused(frame.iloc[:, n]) for n in range(len(names))}, copy=False)
    # A row of nothing but empty cells would be read as a blank line, and rows would shift.
    missing = "NA" if safe.isna().all(axis=1).any() else ""
    for start in range(0, max(len(safe), 1), _ROWS_AT_ONCE):
        text = safe.iloc[start : start + _ROWS_AT_ONCE].to_csv(
            sep=delimiter,
            na_rep=missing,
            header=is_first and start == 0 and [_as_text(name) for name in names],
            index=False,
            lineterminator="\n",
        )
        stream.write(text.encode())


def _defused(column: pd.Series[Any]) -> Any:
    if column.dtype.kind == "f":  # a float32's shortest digits are another number as a float64
        return column.to_numpy(np.float64, na_value=np.nan)
    if column.dtype.kind in "biumM":
        return column.array
    return np.array([_as_text(cell) for cell in column.tolist()], object)


def _as_text(cell: Any) -> Any:
    """A spreadsheet runs a cell such as `=A1` unless an apostrophe comes first."""
    if not isinstance(cell, str):
        return cell if pd.api.types.is_scalar(cell) else str(cell)
    is_risky = cell.startswith(_FORMULA_STARTS) or cell.lstrip().startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_risky and read_number(cell) is None else cell
