"""A model's own data with some columns taken out, to be fitted again."""

from dataclasses import replace
from functools import partial
from itertools import compress, pairwise

import numpy as np

from tildefit.matrix.batch import Batch, Encoded
from tildefit.matrix.block import Block
from tildefit.runtime.arrays import Mask


def without_columns(encoded: Encoded, gone: range) -> Encoded:
    """The parts of Z that served only those columns go too, as the solver is chosen by its size."""
    z = encoded.empty
    columns = encoded.columns.restricted(np.r_[: gone.start, gone.stop : encoded.width])
    is_source = np.bincount(columns.sources, minlength=z.width) > 0
    edges = [*range(len(z.dense)), *z.offsets, z.width]
    is_needed = np.array([is_source[start:stop].any() for start, stop in pairwise(edges)])
    is_kept = is_needed.repeat(np.diff(edges))
    sources, shape = (is_kept.cumsum() - 1)[columns.sources], (int(is_kept.sum()), columns.shape[1])
    return replace(
        encoded,
        batches=encoded.batches.map(partial(_with_parts, is_needed)),
        columns=replace(columns, sources=sources, shape=shape),
    )


def _with_parts(is_needed: Mask, batch: Batch) -> Batch:
    """There is a flag for each dense column, each coded part, and the sparse part."""
    z, count = batch.z, len(batch.z.dense)
    coded = tuple(compress(z.coded, is_needed[count:]))
    sparse = z.sparse if is_needed[-1] else None
    return replace(batch, z=Block(z.dense[is_needed[:count]], coded, sparse))
