"""MLlib's vectors, which Arrow carries as structs, to and from CSR matrices."""

from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from tildefit.runtime.errors import DataError

_SPARSE, _DENSE = 0, 1


def to_matrix(column: Any, name: str, width: int) -> Any:
    """A missing vector becomes a row that holds a NaN."""
    vectors = column.combine_chunks()
    is_missing = vectors.is_null().to_numpy(zero_copy_only=False)
    kinds, sizes, indices, values = vectors.flatten()
    is_dense = kinds.fill_null(_SPARSE).to_numpy() == _DENSE
    lengths = values.value_lengths().fill_null(0).to_numpy()
    widths = np.where(is_dense, lengths, sizes.fill_null(width).to_numpy())
    if (odd := np.flatnonzero(widths != width)).size:
        row = int(odd[0])
        message = f"column {name!r}: the vector in row {row} has {widths[row]} entries, not {width}"
        raise DataError(message, column=name, row=row)
    starts = np.append(0, np.cumsum(lengths))
    columns = indices.flatten().to_numpy()
    if is_dense.any():
        given, columns = columns, np.arange(starts[-1]) - starts[:-1].repeat(lengths)
        columns[~is_dense.repeat(lengths)] = given
    entries = values.flatten().to_numpy(zero_copy_only=False)
    matrix = sparse.csr_array((entries, columns, starts), (len(vectors), width))
    if not is_missing.any():
        return matrix
    rows = np.flatnonzero(is_missing)
    return matrix + sparse.csr_array((np.full(len(rows), np.nan), (rows, 0 * rows)), matrix.shape)


def to_vectors(matrix: Any) -> Any:
    rows, starts = matrix.shape[0], pa.array(matrix.indptr, pa.int32())
    parts = {
        "type": pa.array(np.full(rows, _SPARSE, np.int8)),
        "size": pa.array(np.full(rows, matrix.shape[1], np.int32)),
        "indices": pa.ListArray.from_arrays(starts, pa.array(matrix.indices, pa.int32())),
        "values": pa.ListArray.from_arrays(starts, pa.array(matrix.data)),
    }
    return pa.StructArray.from_arrays(list(parts.values()), list(parts))
