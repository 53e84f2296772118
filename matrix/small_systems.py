"""Kernels for many small least-squares problems, each held as a packed lower triangle."""

import numpy as np

from tildefit.runtime.arrays import Codes, Floats, Ints
from tildefit.runtime.compilation import kernel


@kernel
def add_group_grams(
    starts: Ints, partners: Codes, targets: Floats, weights: Floats, held: Floats, out: Floats
) -> None:
    """out[g] += the weighted Gram matrix in group g of (1, held[j, 1:], target - held[j, 0])."""
    size = held.shape[1]
    row = np.ones(size + 1)
    for g in range(len(out)):
        for i in range(np.uint64(starts[g]), np.uint64(starts[g + 1])):
            for a in range(1, size):
                row[a] = held[partners[i], a]
            row[size], at = targets[i] - held[partners[i], 0], np.uint64(0)
            for a in range(size + 1):
                weighted = weights[i] * row[a]
                for b in range(a + 1):
                    out[g, at + np.uint64(b)] += weighted * row[b]
                at += np.uint64(a + 1)


@kernel
def add_rows(places: Ints, rows: Floats, out: Floats) -> None:
    """out[places] += rows"""
    for i in range(len(places)):
        for j in range(rows.shape[1]):
            out[places[i], j] += rows[i, j]


@kernel
def solve_packed(grams: Floats, ridges: Floats, out: Floats) -> None:
    """Regress the last column on the others, by Cholesky, wherever the ridge is above 0."""
    size = out.shape[1]
    factor = np.empty((size + 1, size))
    for g in range(len(out)):
        if ridges[g] > 0:
            for a in range(size + 1):
                for b in range(min(a + 1, size)):
                    rest = grams[g, a * (a + 1) // 2 + b]
                    for c in range(b):
                        rest -= factor[a, c] * factor[b, c]
                    factor[a, b] = np.sqrt(rest + ridges[g]) if a == b else rest / factor[b, b]
            for a in range(size - 1, -1, -1):
                rest = factor[size, a]
                for b in range(a + 1, size):
                    rest -= factor[b, a] * out[g, b]
                out[g, a] = rest / factor[a, a]
