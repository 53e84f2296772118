"""A sparse matrix as one Arrow column: MLlib's vectors, with the width noted in their type.

The note lets a table of no rows show how wide its matrix is.
"""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tildefit.runtime.errors import DataError
from tildefit.runtime.limits import DEFAULT_LIMITS
from tildefit.tables.spark_vectors import to_matrix, to_vectors


def packed(matrix: Any) -> Any:
    vectors = to_vectors(matrix)
    note = {"width": str(matrix.shape[1])}
    fields = [x.with_metadata(note) if x.name == "size" else x for x in vectors.type]
    return pa.StructArray.from_arrays(vectors.flatten(), fields=fields)


def noted_width(kind: Any) -> int | None:
    note = (kind.field("size").metadata or {}).get(b"width", b"")
    return int(note) if note.isdigit() else None


def unpacked(column: Any) -> Any:
    """The vectors may come from anyone's Parquet file, and the kernels trust their indices."""
    kinds, sizes, indices, values = column.flatten()
    lengths, is_dense = pc.list_value_length(values), pc.equal(kinds, 1)
    width = noted_width(column.type)
    if width is None:
        width = pc.max(pc.if_else(is_dense, lengths, sizes)).as_py()
        if width is None:
            raise DataError("it has no vector to show its width")
        DEFAULT_LIMITS.check("columns", width, "its vectors have {} entries")
    counts = pc.list_value_length(indices).fill_null(0)
    if pc.any(pc.not_equal(counts, pc.if_else(is_dense, 0, lengths.fill_null(0)))).as_py():
        raise DataError("a vector has more or fewer values than indices")
    every = pc.list_flatten(indices).fill_null(-1).to_numpy()
    if every.size and not 0 <= every.min() <= every.max() < width:
        raise DataError(f"a vector of {width:,} entries has an index outside them")
    try:
        return to_matrix(column, "", width)
    except DataError as error:  # the caller knows the column's name, and adds it
        raise DataError(error.message.removeprefix("column '': "), row=error.row) from None
