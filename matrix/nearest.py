"""The kernel of k-means. Importing this module loads numba."""

import numpy as np

from tildefit.matrix.lanes import WIDTH, load, plus_product, plus_square, store
from tildefit.runtime.arrays import Codes, Floats, Ints
from tildefit.runtime.compilation import kernel


@kernel
def assign_nearest(
    dense: Floats,
    sparse: tuple[Ints, Codes, Floats],
    norms: Floats,
    weights: Floats,
    centers: tuple[Floats, Floats, Floats],
    drifts: Floats,
    labels: Ints,
    gaps: Floats,
    nearest: Floats,
    sums: Floats,
    every: Floats,
) -> None:
    """Give each row its nearest center, and move it in `sums` if that has changed.

    With (means, table, base) = centers, the squared distance of row i from center c is
    |dense[i] - means[:, c]|² + norms[i] + base[0, c] + sparse[i] @ table[:, c]. It goes to `every`,
    if that has rows. gaps[i] bounds how much further the second center is than the first. A row is
    skipped while its gap outlasts the drifts. A row of `sums` ends with the weight and the count.
    """
    (starts, columns, values), (means, table, base) = sparse, centers
    k, width, one = len(sums), dense.shape[1], np.uint64(1)
    d, zeros = np.empty_like(base), np.zeros_like(base)
    for i in range(len(labels)):
        old = labels[i]
        if old >= 0:
            gaps[i] -= drifts[old]
            if gaps[i] > 0:
                continue
        start, stop = np.uint64(starts[i]), np.uint64(starts[i + 1])
        for c in range(0, k, WIDTH):
            # Two running sums, so that each addition need not wait for the last.
            even, odd = load(base, 0, c), load(zeros, 0, c)
            for j in range(width // 2):
                even = plus_square(even, dense[i, 2 * j], load(means, 2 * j, c))
                odd = plus_square(odd, dense[i, 2 * j + 1], load(means, 2 * j + 1, c))
            if width % 2:
                even = plus_square(even, dense[i, width - 1], load(means, width - 1, c))
            a = start
            while a + one < stop:
                even = plus_product(even, values[a], load(table, columns[a], c))
                odd = plus_product(odd, values[a + one], load(table, columns[a + one], c))
                a += one + one
            if a < stop:
                odd = plus_product(odd, values[a], load(table, columns[a], c))
            store(d, 0, c, even, odd)
        if len(every):
            for c in range(k):
                every[c, i] = max(d[0, c] + norms[i], 0.0)
            continue

        new, first, second = 0, np.inf, np.inf
        for c in range(k):
            second = min(second, max(first, d[0, c]))
            new = c if d[0, c] < first else new
            first = min(first, d[0, c])
        nearest[i] = max(first + norms[i], 0.0)
        gaps[i] = np.sqrt(max(second + norms[i], 0.0)) - np.sqrt(nearest[i])
        if new != old:
            labels[i] = new
            for cluster, sign in (new, 1.0), (np.int64(old), -1.0):
                if cluster >= 0:
                    weight = sign * weights[i]
                    for j in range(width):
                        sums[cluster, j] += weight * dense[i, j]
                    for entry in range(start, stop):
                        sums[cluster, np.uint64(width) + columns[entry]] += weight * values[entry]
                    sums[cluster, -2] += weight
                    sums[cluster, -1] += sign
