"""The design matrix written out in CSR form, in one go."""

from functools import partial
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from tildefit.matrix import kernels
from tildefit.matrix.batch import Batch, Encoded
from tildefit.matrix.block import Block, csr_parts
from tildefit.runtime.arrays import Ints
from tildefit.runtime.limits import Limits
from tildefit.tables.blocks import Blocks

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def to_csr(encoded: Encoded, limits: Limits) -> "csr_array":
    from scipy import sparse

    shape, blocks = (encoded.rows, encoded.width), [batch.z for batch in encoded.batches.items]
    if encoded.is_small():
        transposed = np.hstack([z.transposed() for z in blocks])
        return sparse.csr_array(transposed.T @ encoded.columns.toarray())
    mapping = encoded.columns.csr
    lengths = np.diff(mapping.indptr)
    counts = list(encoded.batches.each(partial(_count, lengths)))
    limits.check("memory", 12 * sum(counts), "the matrix would take {}")

    index: Any = np.int32 if max(sum(counts), *shape) < 2**31 else np.int64
    values, columns = np.empty(sum(counts)), np.empty(sum(counts), index)
    starts = np.zeros(shape[0] + 1, index)
    order, in_order = _order_of_parts(blocks[0], mapping)
    map_starts, map_columns, map_values = csr_parts(mapping)
    table = map_starts, np.append(map_columns, np.uint32(0)), np.append(map_values, 0.0)

    def fill(job: tuple[Block, tuple[int, int], Ints]) -> None:
        z, span, ends = job
        kernels.fill_rows(*_parts(z, order, lengths), *table, span, ends, columns, values)

    ends = np.split(starts[1:], np.cumsum([z.rows for z in blocks])[:-1])
    jobs = list(zip(blocks, pairwise(accumulate(counts, initial=0)), ends, strict=True))
    Blocks(jobs, encoded.batches.threads).map(fill)
    result: csr_array = sparse.csr_array((values, columns, starts), shape)
    if in_order:
        result.has_canonical_format = True
    else:
        result.sort_indices()
    if general := [z.sparse for z in blocks if z.sparse is not None]:
        rest = sparse.vstack(general, "csr") @ mapping[blocks[0].offsets[-1] :]
        result += rest.sorted_indices()
    return result


def _count(lengths: Ints, batch: Batch) -> int:
    """The non-zeros that the dense and coded parts make, given those of each row of T."""
    z, ones = batch.z, np.ones(batch.z.rows)
    count = int(np.dot([np.count_nonzero(x != 0) for x in z.dense], lengths[: len(z.dense)]))
    for part, offset in zip(z.coded, z.offsets, strict=False):
        present = ones if part.values is None else (part.values != 0).astype(np.float64)
        count += int(part.sums(present) @ lengths[offset : offset + part.size])
    return count


def _order_of_parts(z: Block, mapping: "csr_array") -> tuple[Ints, bool]:
    """The dense and coded parts by their first column of X, and whether none interleave."""
    bounds = mapping.indptr[[*range(len(z.dense)), *z.offsets]]
    reached = [mapping.indices[a:b] for a, b in pairwise(bounds)]
    first, last = (np.array([f(columns) for columns in reached]) for f in (np.min, np.max))
    order = np.argsort(first)
    return order, bool((first[order][1:] > last[order][:-1]).all())


def _parts(z: Block, order: Ints, lengths: Ints) -> tuple[Any, Any, Any]:
    """A block's values, its codes, and the `parts` that tell `fill_rows` how to read them."""
    values = [part.values for part in z.coded if part.values is not None]
    dense = np.vstack([z.dense, *values]) if values else z.dense
    codes = np.array([part.codes for part in z.coded], np.uint32).reshape(len(z.coded), z.rows)
    stacked = iter(range(len(z.dense), len(dense)))
    parts = [(j, -1, j, 0) for j in range(len(z.dense))]
    for number, part in enumerate(z.coded):
        offset, values_row = z.offsets[number], -1 if part.values is None else next(stacked)
        parts.append((offset, number, values_row, lengths[offset : offset + part.size].max() > 1))
    return dense, codes, np.array(parts, np.intp).reshape(-1, 4)[order]
