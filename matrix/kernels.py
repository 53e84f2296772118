"""The loops that NumPy has no fast form of: scatters and sparse products.

The caller validates and allocates. Codes are unsigned, which spares numba a test for wrap-around.
"""

import numpy as np

from tildefit.runtime.arrays import Codes, Floats, Ints
from tildefit.runtime.compilation import kernel


@kernel
def add_level_sums(codes: Codes, weights: Floats, out: Floats) -> None:
    """out[a] += sum(weights[codes == a])"""
    for i in range(len(codes)):
        out[codes[i]] += weights[i]


@kernel
def add_cross_table(first: Codes, second: Codes, weights: Floats, out: Floats) -> None:
    """out[a, b] += sum(weights[(first == a) & (second == b)])"""
    for i in range(len(first)):
        out[first[i], second[i]] += weights[i]


@kernel
def add_dense_sums(codes: Codes, weights: Floats, dense: Floats, out: Floats) -> None:
    """out[j, a] += sum((weights * dense[j])[codes == a])"""
    for j in range(len(dense)):
        for i in range(len(codes)):
            out[j, codes[i]] += weights[i] * dense[j, i]


@kernel
def add_sparse_gram(
    starts: Ints, columns: Codes, values: Floats, weights: Floats, out: Floats
) -> None:
    """The lower triangle of out += Sᵀ diag(weights) S, for S in CSR form with sorted columns."""
    for i in range(len(weights)):
        for a in range(starts[i], starts[i + 1]):
            row, weighted = columns[a], weights[i] * values[a]
            for b in range(starts[i], a + 1):
                out[row, columns[b]] += weighted * values[b]


@kernel
def fill_rows(
    dense: Floats,
    codes: Codes,
    parts: Ints,
    map_starts: Ints,
    map_columns: Ints,
    map_values: Floats,
    position: int,
    ends: Ints,
    columns: Ints,
    values: Floats,
) -> None:
    """Write the non-zeros of Z T in CSR form, from `position` on, and where each row ends.

    For each (offset, c, v) in `parts`, row i of Z has dense[v, i] in column offset + codes[c, i].
    A c of -1 stands for a code of 0, and a v of -1 for a value of 1.
    """
    at, one = np.uint64(position), np.uint64(1)
    for i in range(len(ends)):
        for s in range(len(parts)):
            source, c, v = np.uint64(parts[s, 0]), parts[s, 1], parts[s, 2]
            value = dense[np.uint64(v), i] if v >= 0 else 1.0
            if value != 0:
                if c >= 0:
                    source += codes[np.uint64(c), i]
                entry, stop = np.uint64(map_starts[source]), np.uint64(map_starts[source + one])
                while entry < stop:
                    columns[at], values[at] = map_columns[entry], map_values[entry] * value
                    at += one
                    entry += one
        ends[i] = at
