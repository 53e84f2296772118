"""Kernels for a sparse matrix times a few dense columns. Importing this module loads numba."""

import numpy as np

from tildefit.matrix.lanes import WIDTH, load, plus_product, store
from tildefit.runtime.arrays import Codes, Floats, Ints
from tildefit.runtime.compilation import kernel


@kernel
def add_gram_product(
    starts: Ints, columns: Codes, values: Floats, thin: Floats, scores: Floats, out: Floats
) -> None:
    """scores += S @ thin, and then out += Sᵀ @ scores, for S in CSR form.

    The dense arrays are a multiple of 2 WIDTH wide.
    """
    zero = load(np.zeros((1, WIDTH)), 0, 0)
    for c in range(0, thin.shape[1], 2 * WIDTH):
        d = c + WIDTH
        for i in range(len(scores)):
            start, stop = np.uint64(starts[i]), np.uint64(starts[i + 1])
            left, right = load(scores, i, c), load(scores, i, d)
            for a in range(start, stop):
                left = plus_product(left, values[a], load(thin, columns[a], c))
                right = plus_product(right, values[a], load(thin, columns[a], d))
            for a in range(start, stop):
                j = columns[a]
                store(out, j, c, plus_product(load(out, j, c), values[a], left), zero)
                store(out, j, d, plus_product(load(out, j, d), values[a], right), zero)
            store(scores, i, c, left, zero)
            store(scores, i, d, right, zero)
