"""Reading and writing sparse matrices in other programs' formats."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

from tildefit.formula.design import ModelMatrix
from tildefit.runtime.errors import DataError, FileError, OptionError, listing
from tildefit.runtime.libraries import pd
from tildefit.runtime.options import refuse_unknown
from tildefit.tables.columns import Matrix
from tildefit.tables.files import FEATURES, LABEL, File, PathLike, is_path
from tildefit.tables.opening import open_table
from tildefit.tables.sparse_formats import besr_names, extension_of, format_named
from tildefit.tables.writing import columns_in_memory
from tildefit.transactions import RolledUp


@refuse_unknown
def read_sparse(
    data: Any,
    *,
    format: str | None = None,
    width: int | None = None,
    first_index: int | None = None,
) -> dict[str, Any]:
    """A sparse file, or a table with BESR columns, as a dict of columns that serves as `data`.

    `features` is a SciPy CSR array, and the others are pandas Series.
    """
    from tildefit.tables.sparse_besr import decoded, names_with_matrix
    from tildefit.tables.sparse_source import Indexing, widened

    options: dict[str, Any] = {"format": format, "width": width, "first_index": first_index}
    options = {name: value for name, value in options.items() if value is not None}
    if isinstance(data, File) or is_path(data):
        file = replace(data, **options) if isinstance(data, File) else File(data, **options)
        columns = columns_in_memory(open_table(file))
        if not any(map(_is_matrix, columns.values())):
            raise FileError(f"{file.paths()[0]} holds no sparse matrix; give its format=")
        return columns
    indexing = Indexing.of(File("", **options))
    columns = columns_in_memory(open_table(data))
    if not (encoded := besr_names(list(columns))):
        raise DataError("the table has no column of BESR rows, such as SPARSE_ROW_1")
    names = names_with_matrix(list(columns))
    matrix = decoded([columns[name].tolist() for name in encoded], indexing, "row {}".format)
    columns[FEATURES] = widened(matrix, width or matrix.shape[1])
    return {name: columns[name] for name in names}


@refuse_unknown
def write_sparse(
    data: Any, path: PathLike, *, format: str | None = None, first_index: int = 1
) -> None:
    """Write a matrix, a `ModelMatrix`, a `RolledUp`, or a table that has one matrix column.

    The format is that of the path's extension. In CSV, TSV and Parquet it is BESR.
    """
    from tildefit.tables.sparse_writing import write_matrix

    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"path must be a path, not a {type(path).__name__}")
    File(path, format=format, first_index=first_index)  # which checks them
    is_table = extension_of(path) in (".csv", ".tsv", ".parquet")
    if not (format := format or ("besr" if is_table else format_named(path))):
        raise FileError(
            f"cannot write {os.fspath(path)}: give format=, or end its name in"
            " .svm, .mllib, .mtx, .npz, .csv or .parquet"
        )
    write_matrix(*_matrix_and_others(data), path, format, first_index)


@refuse_unknown
def to_besr(data: Any, *, first_index: int = 1) -> pd.DataFrame:
    """What `write_sparse` takes, as a DataFrame for a database: the matrix is in text columns."""
    from tildefit.tables.sparse_writing import besr_frame

    File("", first_index=first_index)  # which checks it
    return besr_frame(*_matrix_and_others(data), first_index)


def _is_matrix(values: Any) -> bool:
    return getattr(values, "ndim", 1) == 2 and not hasattr(values, "columns")


def _matrix_and_others(data: Any) -> tuple[Any, dict[str, Any]]:
    from scipy.sparse import csr_array

    if isinstance(data, ModelMatrix):
        if data.y is not None and data.y.ndim > 1:
            raise DataError("a label is one number, but the response has several columns")
        parts = {LABEL: data.y, "offset": data.offset, FEATURES: data.X}
        data = {name: values for name, values in parts.items() if values is not None}
    elif isinstance(data, RolledUp):
        data = data.to_table()
    elif _is_matrix(data):
        data = {FEATURES: data}
    columns = columns_in_memory(open_table(data))
    found = [name for name, values in columns.items() if _is_matrix(values)]
    if len(found) != 1:
        has = listing(map(repr, found)) or "none; model_matrix() makes one"
        raise DataError(f"the table must have one matrix column, and has {has}")
    stored: Matrix = open_table({found[0]: columns.pop(found[0])}).stored(found[0])
    return csr_array(stored.values), columns
