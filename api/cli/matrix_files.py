"""A design matrix in the forms that other programs read."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from tildefit.formula.design import ModelMatrix
from tildefit.runtime.errors import LimitError
from tildefit.sparse_files import write_sparse
from tildefit.tables.sparse_formats import EXTENSIONS
from tildefit.tables.sparse_writing import write_market, write_npz

MOST_DENSE_CELLS = 50_000_000


def parts(matrix: ModelMatrix) -> dict[str, Any]:
    """The compressed rows under SciPy's names, and what goes with them."""
    x = matrix.X
    every: dict[str, Any] = {"format": "csr", "shape": x.shape, "columns": matrix.columns}
    every |= {"indptr": x.indptr, "indices": x.indices, "data": x.data}
    every |= {"rows": matrix.rows, "y": matrix.y, "offset": matrix.offset}
    return {name: value for name, value in every.items() if value is not None}


def dense(matrix: ModelMatrix) -> pd.DataFrame:
    rows, columns = matrix.X.shape
    if rows * columns > MOST_DENSE_CELLS:
        raise LimitError(
            f"{rows:,} rows by {columns:,} columns are over {MOST_DENSE_CELLS:,} cells, too many to"
            " write with their zeros; give --output a name that ends in .npz or .mtx"
        )
    return pd.DataFrame(matrix.X.toarray(), columns=list(matrix.columns), copy=False)


def _write_npz(matrix: ModelMatrix, path: Path) -> None:
    write_npz(matrix.X, parts(matrix), path)


def _write_market(matrix: ModelMatrix, path: Path) -> None:
    write_market(matrix.X, path, f" columns: {json.dumps(matrix.columns)}")


SPARSE_WRITERS: dict[str, Callable[[ModelMatrix, Path], None]] = {
    **dict.fromkeys(EXTENSIONS, write_sparse),
    ".npz": _write_npz,
    ".mtx": _write_market,
}
