"""A sparse matrix, and the columns beside it, to a file."""

import os
from collections.abc import Iterator, Mapping
from itertools import pairwise
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.io import mmwrite

from tildefit.runtime.errors import DataError, FileError, listing, warn
from tildefit.runtime.storage import atomically
from tildefit.tables import sparse_besr
from tildefit.tables.files import LABEL, PathLike
from tildefit.tables.roles import Role
from tildefit.tables.sparse_formats import besr_names, extension_of
from tildefit.tables.sparse_whole import NPZ_MEMBERS
from tildefit.tables.table import Table, read_rows
from tildefit.tables.writing import write_table, written_to

_AT_ONCE = 2**18  # entries and rows that are spelled out at a time


def write_matrix(
    matrix: Any, beside: Mapping[str, Any], path: PathLike, format: str, first_index: int = 1
) -> None:
    """`matrix` is a canonical CSR array. Columns that the format has no room for are warned of."""
    if format == "besr":
        kind = {".parquet": "parquet", ".tsv": "tsv"}.get(extension_of(path), "csv")
        return write_table(besr_frame(matrix, beside, first_index), path, kind)
    kept: dict[str, Any] = {}
    if format == "npz":
        arrays = {x: np.asarray(y) for x, y in beside.items() if x not in NPZ_MEMBERS}
        kept = {name: array for name, array in arrays.items() if array.dtype.kind in "biuf"}
        write_npz(matrix, kept, path)
    elif format == "mtx":
        write_market(matrix, path)
    else:
        room = (LABEL, "qid") if format == "libsvm" else (LABEL,)
        kept = {name: _numbers(name, beside[name]) for name in room if name in beside}
        _write_lines(matrix, kept, path, first_index if format == "libsvm" else None)
    if lost := [repr(name) for name in beside if name not in kept]:
        warn(f"{os.fspath(path)}: left out {listing(lost)}, for which {format} has no room")
    return None


def besr_frame(matrix: Any, beside: Mapping[str, Any], first_index: int) -> pd.DataFrame:
    if taken := besr_names(list(beside)):
        raise DataError(f"column {taken[0]!r} would be taken for encoded rows; rename it")
    frame = pd.DataFrame(dict(beside)) if beside else pd.DataFrame(index=range(matrix.shape[0]))
    cells = sparse_besr.encoded(_showing_width(matrix), first_index)
    return frame.assign(**{name: pd.array(own, "string") for name, own in cells.items()})


def write_npz(matrix: Any, members: Mapping[str, Any], path: PathLike) -> None:
    if not os.fspath(path).lower().endswith(extension_of(path)):
        raise FileError(f"cannot write {os.fspath(path)}: an .npz file is compressed already")
    own = {name: getattr(matrix, name) for name in ("format", "shape", "indptr", "indices", "data")}
    with atomically(path) as temporary, temporary.open("wb") as stream:
        np.savez_compressed(stream, **(own | dict(members)))


def write_market(matrix: Any, path: PathLike, comment: str = "") -> None:
    with written_to(path) as stream:
        unseekable: Any = SimpleNamespace(write=stream.write)  # SciPy calls any `seek` it finds
        mmwrite(unseekable, matrix, comment, symmetry="general")


def _numbers(name: str, values: Any) -> Any:
    table = Table({name: values})
    column: Any = read_rows(
        {name: table.stored(name)}, {name: Role("number")}, slice(0, table.rows)
    ).columns[name]
    numbers = column if isinstance(column, np.ndarray) else column.as_floats()
    if name == "qid" and not ((numbers >= 0) & (numbers < 1e15) & (numbers % 1 == 0)).all():
        raise DataError("qid must hold whole numbers from 0, of up to 15 digits", column=name)
    return numbers.astype(np.int64) if name == "qid" else numbers


def _showing_width(matrix: Any) -> Any:
    """A zero written in an empty last column tells any reader the width."""
    rows, width = matrix.shape
    if not rows or not width or (matrix.indices == width - 1).any():
        return matrix
    at, starts = matrix.indptr[1], np.append(0, matrix.indptr[1:] + 1)
    parts = np.insert(matrix.data, at, 0), np.insert(matrix.indices, at, width - 1), starts
    return sparse.csr_array(parts, matrix.shape)


def _write_lines(
    matrix: Any, beside: Mapping[str, Any], path: PathLike, first_index: int | None
) -> None:
    """LIBSVM, or with no `first_index` MLlib's text."""
    matrix = matrix if first_index is None else _showing_width(matrix)
    with written_to(path) as stream:
        for rows in _cuts(matrix):
            own = {name: _spelled(values[rows]) for name, values in beside.items()}
            lines = (
                _mllib(matrix[rows], own)
                if first_index is None
                else _libsvm(matrix[rows], own, first_index)
            )
            stream.write("\n".join([*lines.to_pylist(), ""]).encode())


def _cuts(matrix: Any) -> Iterator[slice]:
    work = matrix.indptr + np.arange(len(matrix.indptr))
    ends = np.searchsorted(work, np.arange(0, work[-1], _AT_ONCE))
    return (slice(a, b) for a, b in pairwise(np.union1d(ends, [matrix.shape[0]]).tolist()))


def _spelled(numbers: Any) -> Any:
    """The shortest digits that read back the same, and Java's words for what is not finite."""
    texts = pa.array(numbers).cast(pa.string())
    if np.isfinite(numbers).all():
        return texts
    return pc.replace_substring(pc.replace_substring(texts, "nan", "NaN"), "inf", "Infinity")


def _joined(*parts: Any) -> Any:
    return pc.binary_join_element_wise(*parts, "")


def _by_row(matrix: Any, texts: Any, separator: str) -> Any:
    starts = pa.array(matrix.indptr, pa.int32())
    return pc.binary_join(pa.ListArray.from_arrays(starts, texts), separator)


def _libsvm(matrix: Any, beside: Mapping[str, Any], first_index: int) -> Any:
    pairs = _joined(" ", _spelled(matrix.indices + first_index), ":", _spelled(matrix.data))
    query = (" qid:", beside["qid"]) if "qid" in beside else ()
    return _joined(beside.get(LABEL, "0"), *query, _by_row(matrix, pairs, ""))


def _mllib(matrix: Any, beside: Mapping[str, Any]) -> Any:
    indices, values = (_by_row(matrix, _spelled(x), ",") for x in (matrix.indices, matrix.data))
    vectors = _joined(f"({matrix.shape[1]},[", indices, "],[", values, "])")
    return _joined("(", beside[LABEL], ",", vectors, ")") if LABEL in beside else vectors
