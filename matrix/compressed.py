"""The design matrix written out in CSR form, in one go."""

from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

from tildefit.matrix import kernels
from tildefit.matrix.batch import Batch, Encoded
from tildefit.matrix.block import Block
from tildefit.runtime.arrays import Ints
from tildefit.runtime.limits import Limits
from tildefit.tables.blocks import Blocks

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def to_csr(encoded: Encoded, limits: Limits) -> "csr_array":
    from scipy import sparse

    shape, blocks = (encoded.rows, encoded.width), [batch.z for batch in encoded.batches.items]
    if encoded.is_small():
        return sparse.csr_array(
            np.hstack([z.transposed() for z in blocks]).T @ encoded.columns.toarray()
        )
    mapping = encoded.columns.csr
    counts = list(encoded.batches.each(partial(_count, np.diff(mapping.indptr))))
    limits.check("memory", 12 * sum(counts), "the matrix would take {}")

    index = np.int32 if max(sum(counts), *shape) < 2**31 else np.int64
    values, columns = np.empty(sum(counts)), np.empty(sum(counts), index)
    starts = np.zeros(shape[0] + 1, index)
    ends = np.split(starts[1:], np.cumsum([z.rows for z in blocks])[:-1])
    order, in_order = _order_of_parts(blocks[0], mapping)

    def fill(job: tuple[Block, int, Ints]) -> None:
        z, position, block_ends = job
        table = mapping.indptr.astype(np.intp), mapping.indices.astype(np.int32), mapping.data
        kernels.fill_rows(*_parts(z, order), *table, position, block_ends, columns, values)

    jobs = list(zip(blocks, accumulate(counts, initial=0), ends, strict=False))
    Blocks(jobs, encoded.batches.threads).map(fill)
    result = sparse.csr_array((values, columns, starts), shape)
    if in_order:
        result.has_canonical_format = True
    else:
        result.sort_indices()
    if blocks[0].sparse is None:
        return result
    rest = sparse.vstack([z.sparse for z in blocks], "csr") @ mapping[blocks[0].offsets[-1] :]
    return sparse.csr_array(result + rest.sorted_indices())


def _count(lengths: Ints, batch: Batch) -> int:
    """The non-zeros that the dense and coded parts make, given those of each row of T."""
    z = batch.z
    count = sum(
        int(n) * int(np.count_nonzero(x != 0)) for n, x in zip(lengths, z.dense, strict=False)
    )
    for part, offset in zip(z.coded, z.offsets, strict=False):
        present = np.ones(z.rows) if part.values is None else (part.values != 0).astype(np.float64)
        count += int(part.sums(present) @ lengths[offset : offset + part.size])
    return count


def _order_of_parts(z: Block, mapping: "csr_array") -> tuple[Ints, bool]:
    """The dense and coded parts by their first column of X, and whether none interleave."""
    bounds = mapping.indptr[[*range(len(z.dense)), *z.offsets]]
    reached = [mapping.indices[a:b] for a, b in zip(bounds, bounds[1:], strict=False)]
    first, last = (np.array([f(columns) for columns in reached]) for f in (np.min, np.max))
    order = np.argsort(first)
    return order, bool((first[order][1:] > last[order][:-1]).all())


def _parts(z: Block, order: Ints) -> tuple[Any, ...]:
    """A block in the form that `fill_rows` takes."""
    width, valued = len(z.dense), [part.values for part in z.coded if part.values is not None]
    dense = np.vstack([z.dense, *valued]) if valued else z.dense
    codes = np.array([part.codes for part in z.coded], np.uint32).reshape(len(z.coded), z.rows)
    more = iter(range(width, len(dense)))
    value_rows = [*range(width), *(-1 if part.values is None else next(more) for part in z.coded)]
    code_rows, offsets = [*[-1] * width, *range(len(z.coded))], [*range(width), *z.offsets[:-1]]
    code_rows_, value_rows_, offsets_ = np.array([code_rows, value_rows, offsets], np.intp).take(
        order, 1
    )
    return code_rows_, dense, codes, value_rows_, offsets_
