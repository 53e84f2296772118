"""The design matrix written out in CSR form, in one go."""

from functools import partial
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from tildefit.matrix import kernels
from tildefit.matrix.batch import Batch, Encoded
from tildefit.matrix.block import Block
from tildefit.matrix.column_map import ColumnMap
from tildefit.runtime.arrays import Codes, Floats, Ints, Mask
from tildefit.runtime.limits import Limits
from tildefit.tables.blocks import Blocks

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def to_csr(encoded: Encoded, limits: Limits) -> "csr_array":
    """Most columns of Z go to one column of X, and a kernel writes those. SciPy adds the rest."""
    from scipy import sparse

    blocks, mapping = [batch.z for batch in encoded.batches.items], encoded.columns
    if encoded.is_small():
        return sparse.csr_array(np.hstack([z.transposed() for z in blocks]).T @ mapping.toarray())
    lengths, first_sparse = (
        np.bincount(mapping.sources, None, mapping.shape[0]),
        blocks[0].offsets[-1],
    )
    is_simple = (lengths[mapping.sources] == 1) & (mapping.sources < first_sparse)
    result = _simple(encoded, mapping.only(is_simple), limits)
    if is_simple.all():
        return result
    rest = mapping.only(~is_simple).csr[len(blocks[0].dense) :]
    entries = sum(encoded.batches.each(partial(_entries, np.diff(rest.indptr))))
    limits.check("memory", 36 * (entries + result.nnz), "the matrix would take {}")
    others = sparse.vstack(list(encoded.batches.each(partial(_product, rest))), "csr")
    result = sparse.csr_array(result + others if result.nnz else others)
    if max(result.nnz, *result.shape) < 2**31:  # some of scikit-learn takes no other indices
        result.indices, result.indptr = sparse.safely_cast_index_arrays(result)
    return result


def _entries(lengths: Ints, batch: Batch) -> int:
    return int(lengths[batch.z.beyond_dense().indices].sum())


def _product(mapping: "csr_array", batch: Batch) -> Any:
    product = batch.z.beyond_dense() @ mapping
    product.sort_indices()
    return product


def _simple(encoded: Encoded, mapping: ColumnMap, limits: Limits) -> "csr_array":
    from scipy.sparse import csr_array

    targets, factors = np.zeros(mapping.shape[0], np.uint32), np.zeros(mapping.shape[0])
    targets[mapping.sources], factors[mapping.sources] = mapping.targets, mapping.values
    counts = list(encoded.batches.each(partial(_count, factors)))
    limits.check("memory", 12 * sum(counts), "the matrix would take {}")
    index: Any = np.int32 if max(sum(counts), encoded.rows, encoded.width) < 2**31 else np.int64
    values, columns = np.empty(sum(counts)), np.empty(sum(counts), index)
    starts, blocks = np.zeros(encoded.rows + 1, index), [batch.z for batch in encoded.batches.items]
    parts, in_order = _parts(blocks[0], targets, factors != 0)

    def fill(job: tuple[Block, tuple[int, int], Ints]) -> None:
        z, span, ends = job
        codes = np.array([part.codes for part in z.coded], np.uint32).reshape(len(z.coded), z.rows)
        own = [part.values for part in z.coded if part.values is not None]
        valued = np.array(own).reshape(len(own), z.rows)
        kernels.fill_rows(
            z.dense, codes, valued, parts, targets, factors, span, ends, columns, values
        )

    ends = np.split(starts[1:], np.cumsum([z.rows for z in blocks])[:-1])
    spans = pairwise(accumulate(counts, initial=0))
    Blocks(list(zip(blocks, spans, ends, strict=True)), encoded.batches.threads).map(fill)
    result: csr_array = csr_array((values, columns, starts), (encoded.rows, encoded.width))
    if in_order:
        result.has_canonical_format = True
    else:
        result.sort_indices()
    return result


def _count(factors: Floats, batch: Batch) -> int:
    z = batch.z
    count = sum(int(np.count_nonzero(column != 0)) for column in z.dense)
    for (codes, size, values), offset in zip(z.coded, z.offsets, strict=False):
        own = factors[offset : offset + size]
        if values is None:
            count += kernels.count_marked(codes, own != 0)
        else:  # as the kernel multiplies them, since a product can underflow
            count += int(np.count_nonzero(own.take(codes) * values != 0))
    return count


def _parts(z: Block, targets: Codes, is_used: Mask) -> tuple[Ints, bool]:
    """The dense and coded parts as `fill_rows` takes them, and whether none interleave in X."""
    numbers = accumulate(part.values is not None for part in z.coded)
    valued = [
        -1 if part.values is None else n - 1 for part, n in zip(z.coded, numbers, strict=True)
    ]
    parts = [(j, -1, -1) for j in range(len(z.dense))]
    parts += zip(z.offsets, range(len(z.coded)), valued, strict=False)
    reached = (targets[a:b][is_used[a:b]] for a, b in pairwise([*range(len(z.dense)), *z.offsets]))
    found = sorted(
        (x.min(), x.max(), part) for x, part in zip(reached, parts, strict=True) if x.size
    )
    in_order = all(earlier[1] < later[0] for earlier, later in pairwise(found))
    return np.array([part for *_, part in found], np.intp).reshape(-1, 3), in_order
