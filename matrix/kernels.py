"""The loops that NumPy has no fast form of: scatters and sparse products.

The caller validates and allocates. Codes are unsigned, which spares numba a test for wrap-around.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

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
    """out[a, j] += sum((weights * dense[j])[codes == a])"""
    for i in range(len(codes)):
        code, weight = codes[i], weights[i]
        for j in range(len(dense)):
            out[code, j] += weight * dense[j, i]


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
    order: Ints,
    dense: Floats,
    codes: NDArray[Any],
    value_rows: Ints,
    offsets: Ints,
    map_starts: Ints,
    map_columns: Ints,
    map_values: Floats,
    position: int,
    ends: Ints,
    columns: Ints,
    values: Floats,
) -> None:
    """Write the non-zeros of Z T in CSR form, from `position` on, and each row's end.

    For each s, a row of Z has an entry in column offsets[s] + codes[order[s]], whose value is
    dense[value_rows[s]]. An index of -1 stands for a code of 0 or a value of 1.
    """
    at = np.uint64(position)
    for i in range(len(ends)):
        for s in range(len(order)):
            value = dense[np.uint64(value_rows[s]), i] if value_rows[s] >= 0 else 1.0
            if value != 0:
                source = np.uint64(offsets[s])
                if order[s] >= 0:
                    source += codes[np.uint64(order[s]), i]
                entry, stop = np.uint64(map_starts[source]), map_starts[source + np.uint64(1)]
                while entry < np.uint64(stop):
                    columns[at], values[at] = map_columns[entry], map_values[entry] * value
                    at += np.uint64(1)
                    entry += np.uint64(1)
        ends[i] = at
