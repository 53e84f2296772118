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
    """out + outᵀ += Sᵀ diag(weights) S, for S in CSR form."""
    for i in range(len(weights)):
        start = np.uint64(starts[i])
        for a in range(start, np.uint64(starts[i + 1])):
            row, weighted = out[columns[a]], weights[i] * values[a]
            row[columns[a]] += weighted * values[a] / 2
            for b in range(start, a):
                row[columns[b]] += weighted * values[b]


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
    order = np.empty(len(rows), np.uint32)
    for i in range(len(rows)):
        order[ends[rows[i]]] = i
        ends[rows[i]] += 1
    latest, count, first = np.full(width, -1), 0, 0
    for r in range(len(starts) - 1):
        for i in order[first : ends[r]]:
            if latest[columns[i]] < starts[r]:
                latest[columns[i]], found[count] = count, columns[i]
                count += 1
            places[i] = latest[columns[i]]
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
    |dense[i] - means[:, c]|² + norms[i] + base[c] + sparse[i] @ table[:, c]. It goes to `every`,
    if that has rows. gaps[i] bounds how much further the second center is than the first. A row is
    skipped while its gap outlasts the drifts. A row of `sums` ends with the weight and the count.
    """
    (starts, columns, values), (means, table, base) = sparse, centers
    width, one = dense.shape[1], np.uint64(1)
    d = np.empty(len(base))
    for i in range(len(labels)):
        old = labels[i]
        if old >= 0:
            gaps[i] -= drifts[old]
            if gaps[i] > 0:
                continue
        # Four entries at a time, since loading and storing `d` is most of the cost.
        for c in range(len(d)):
            d[c] = base[c]
        x = dense[i]
        for j in range(0, width - 3, 4):
            x0, x1, x2, x3 = x[j], x[j + 1], x[j + 2], x[j + 3]
            m0, m1, m2, m3 = means[j], means[j + 1], means[j + 2], means[j + 3]
            for c in range(len(d)):
                d[c] += (
                    (x0 - m0[c]) ** 2 + (x1 - m1[c]) ** 2 + (x2 - m2[c]) ** 2 + (x3 - m3[c]) ** 2
                )
        for j in range(width - width % 4, width):
            for c in range(len(d)):
                d[c] += (x[j] - means[j, c]) ** 2
        a, stop = np.uint64(starts[i]), np.uint64(starts[i + 1])
        while a + np.uint64(4) <= stop:
            b, e, f = a + one, a + np.uint64(2), a + np.uint64(3)
            x0, x1, x2, x3 = values[a], values[b], values[e], values[f]
            m0, m1, m2, m3 = (
                table[columns[a]],
                table[columns[b]],
                table[columns[e]],
                table[columns[f]],
            )
            for c in range(len(d)):
                d[c] += x0 * m0[c] + x1 * m1[c] + x2 * m2[c] + x3 * m3[c]
            a = f + one
        for entry in range(a, stop):
            for c in range(len(d)):
                d[c] += values[entry] * table[columns[entry], c]

        new, first, second = 0, np.inf, np.inf
        for c in range(len(sums)):
            second = min(second, max(first, d[c]))
            new = c if d[c] < first else new
            first = min(first, d[c])
        if len(every):
            for c in range(len(sums)):
                every[c, i] = max(d[c] + norms[i], 0.0)
            continue
        nearest[i] = max(first + norms[i], 0.0)
        gaps[i] = np.sqrt(max(second + norms[i], 0.0)) - np.sqrt(nearest[i])
        if new != old:
            labels[i] = new
            for cluster, sign in (new, 1.0), (np.int64(old), -1.0):
                if cluster >= 0:
                    row, weight = sums[cluster], sign * weights[i]
                    for j in range(width):
                        row[j] += weight * x[j]
                    for entry in range(np.uint64(starts[i]), stop):
                        row[np.uint64(width) + columns[entry]] += weight * values[entry]
                    row[-2] += weight
                    row[-1] += sign


@kernel
def fill_rows(
    dense: Floats,
    codes: Codes,
    parts: Ints,
    map_starts: Ints,
    map_columns: Ints,
    map_values: Floats,
    span: tuple[int, int],
    ends: Ints,
    columns: Ints,
    values: Floats,
) -> None:
    """Write the non-zeros of Z T in CSR form, within `span`, and where each row ends.

    For each (offset, c, v) in `parts`, row i of Z has dense[v, i] in column offset + codes[c, i].
    A c of -1 stands for a code of 0, and a v of -1 for a value of 1. T has one spare entry.
    """
    at, limit, one = np.uint64(span[0]), np.uint64(span[1]), np.uint64(1)
    for i in range(len(ends)):
        for s in range(len(parts)):
            source, c, v = np.uint64(parts[s, 0]), parts[s, 1], parts[s, 2]
            value = dense[np.uint64(v), i] if v >= 0 else 1.0
            if c >= 0:
                source += codes[np.uint64(c), i]
            entry, stop = np.uint64(map_starts[source]), np.uint64(map_starts[source + one])
            if at < limit:
                # A baseline level is common and cannot be predicted, so write first and ask later.
                columns[at], values[at] = map_columns[entry], map_values[entry] * value
                at += np.uint64((entry < stop) & (value != 0))
            while entry + one < stop and value != 0:
                entry += one
                columns[at], values[at] = map_columns[entry], map_values[entry] * value
                at += one
        ends[i] = at
