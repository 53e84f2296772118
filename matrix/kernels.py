"""The loops that NumPy has no fast form of: scatters and sparse products.

The caller validates and allocates. Codes are unsigned, which spares numba a test for wrap-around.
"""

import numpy as np

from tildefit.runtime.arrays import Codes, Floats, Ints, Mask
from tildefit.runtime.compilation import kernel

_TILE = 64  # rows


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
def add_sparse_gram(
    starts: Ints, columns: Codes, values: Floats, weights: Floats, out: Floats
) -> None:
    """out + outᵀ += Sᵀ diag(weights) S, for S in CSR form."""
    one = np.uint64(1)
    for i in range(len(weights)):
        start, stop = np.uint64(starts[i]), np.uint64(starts[i + 1])
        a = start + (stop - start) % np.uint64(2)
        if a > start:
            out[columns[start], columns[start]] += weights[i] * values[start] ** 2 / 2
        while a < stop:  # two rows of `out` at a time, which share their loads
            first, second, x, y = (
                columns[a],
                columns[a + one],
                weights[i] * values[a],
                weights[i] * values[a + one],
            )
            out[first, first] += x * values[a] / 2
            out[second, second] += y * values[a + one] / 2
            out[second, first] += y * values[a]
            for b in range(start, a):
                column, value = columns[b], values[b]
                out[first, column] += x * value
                out[second, column] += y * value
            a += one + one


@kernel
def quadratic_forms(
    starts: Ints, columns: Codes, values: Floats, matrix: Floats, out: Floats
) -> None:
    """out[i] = S[i] @ matrix @ S[i], for S in CSR form and a symmetric matrix."""
    for i in range(len(out)):
        start, total = np.uint64(starts[i]), 0.0
        for a in range(start, np.uint64(starts[i + 1])):
            row = matrix[columns[a]]
            inner = row[columns[a]] * values[a] / 2
            for b in range(start, a):
                inner += row[columns[b]] * values[b]
            total += 2 * inner * values[a]
        out[i] = total


@kernel
def row_squares(starts: Ints, columns: Codes, values: Floats, weights: Floats, out: Floats) -> None:
    """out = S² @ weights, for S in CSR form."""
    for i in range(len(out)):
        total = 0.0
        for a in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            total += values[a] ** 2 * weights[columns[a]]
        out[i] = total


@kernel
def add_column_powers(
    starts: Ints, columns: Codes, values: Floats, weights: Floats, out: Floats
) -> None:
    """out[:, 0] += weights @ S and out[:, 1] += weights @ S², for S in CSR form."""
    for i in range(len(weights)):
        for a in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            out[columns[a], 0] += weights[i] * values[a]
            out[columns[a], 1] += weights[i] * values[a] ** 2


@kernel
def add_weighted_product(
    starts: Ints,
    columns: Codes,
    values: Floats,
    vector: Floats,
    weights: Floats,
    sums: Floats,
    out: Floats,
) -> None:
    """sums = weights * (sums + S @ vector), and then out += sums @ S, reading S only once."""
    for i in range(len(weights)):
        total, start, stop = sums[i], np.uint64(starts[i]), np.uint64(starts[i + 1])
        if weights[i] != 0:
            for a in range(start, stop):
                total += values[a] * vector[columns[a]]
            for a in range(start, stop):
                out[columns[a]] += weights[i] * total * values[a]
        sums[i] = weights[i] * total


@kernel
def add_group_rows(
    starts: Ints, columns: Codes, values: Floats, groups: Codes, weights: Floats, out: Floats
) -> None:
    """out[g] += (weights * (groups == g)) @ S, for S in CSR form."""
    for i in range(len(groups)):
        group, weight = groups[i], weights[i]
        for a in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            out[group, columns[a]] += weight * values[a]


@kernel
def transpose_scaled(dense: Floats, shifts: Floats, divisors: Floats, out: Floats) -> None:
    """out = (denseᵀ - shifts) / divisors"""
    for first in range(0, len(out), 128):  # so that the rows being written stay in the cache
        for j in range(len(dense)):
            source, target = dense[j, first : first + 128], out[first : first + 128, j]
            for i in range(len(source)):
                target[i] = (source[i] - shifts[j]) / divisors[j]


@kernel
def group_pairs(
    rows: Codes, columns: Codes, width: int, starts: Ints, found: Codes, places: Codes
) -> None:
    """Write the CSR pattern of the distinct pairs to `starts` and `found`, and each pair's place.

    `starts` must come as zeros.
    """
    ends = np.zeros(len(starts), np.uint32)
    for row in rows:
        ends[row + np.uint32(1)] += 1
    ends = np.cumsum(ends)
    ordered = np.empty((len(rows), 2), np.uint32)
    for i in range(len(rows)):
        ordered[ends[rows[i]], 0], ordered[ends[rows[i]], 1] = i, columns[i]
        ends[rows[i]] += 1
    latest, count, first = np.full(width, -1), 0, 0
    for r in range(len(starts) - 1):
        for a in range(np.uint64(first), np.uint64(ends[r])):
            column = found[count] = ordered[a, 1]
            is_new = latest[column] < starts[r]
            places[ordered[a, 0]] = latest[column] = count if is_new else latest[column]
            count += is_new
        starts[r + 1], first = count, ends[r]


@kernel
def descend_coordinates(
    matrix: Floats, thresholds: Floats, sweeps: int, point: Floats, pull: Floats
) -> None:
    """Lower a quadratic plus sum(thresholds * |point|), keeping `pull` as minus its gradient."""
    for _ in range(sweeps):
        for j in range(len(point)):
            target = pull[j] + matrix[j, j] * point[j]
            change = np.sign(target) * max(abs(target) - thresholds[j], 0) / matrix[j, j] - point[j]
            if change != 0:
                point[j] += change
                for other in range(len(point)):
                    pull[other] -= change * matrix[j, other]


@kernel
def count_marked(codes: Codes, marks: Mask) -> int:
    """sum(marks[codes])"""
    count = 0
    for code in codes:
        count += marks[code]
    return count


@kernel
def fill_rows(
    dense: Floats,
    codes: Codes,
    valued: Floats,
    parts: Ints,
    targets: Codes,
    factors: Floats,
    span: tuple[int, int],
    ends: Ints,
    columns: Ints,
    values: Floats,
) -> None:
    """Write the non-zeros of Z T in CSR form, within `span`, and where each row ends.

    Row j of T has only factors[j], in column targets[j]. For each (offset, c, v) in `parts`, row i
    of Z has valued[v, i], or 1 if v is -1, in column offset + codes[c, i]. If c is -1, it has
    dense[offset, i] in column offset.
    """
    at, limit = np.uint64(span[0]), np.uint64(span[1])
    found, products = np.empty((len(parts), _TILE), np.uint32), np.empty((len(parts), _TILE))
    for first in range(0, len(ends), _TILE):
        count, start = min(_TILE, len(ends) - first), np.uint64(first)
        for s in range(len(parts)):
            offset, c, v = np.uint64(parts[s, 0]), parts[s, 1], parts[s, 2]
            if c < 0:
                target = targets[offset]
                for i in range(count):
                    found[s, i], products[s, i] = target, dense[offset, start + np.uint64(i)]
                continue
            for i in range(count):
                source = offset + codes[np.uint64(c), start + np.uint64(i)]
                found[s, i], products[s, i] = targets[source], factors[source]
            for i in range(count if v >= 0 else 0):
                products[s, i] *= valued[np.uint64(v), start + np.uint64(i)]
        for i in range(count):
            for s in range(len(parts)):
                # A baseline level is common and cannot be predicted, so write first and ask after.
                value = products[s, i]
                if at < limit:
                    columns[at], values[at] = found[s, i], value
                    at += np.uint64(value != 0)
            ends[first + i] = at
