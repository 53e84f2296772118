"""The leading right singular vectors of a matrix, centred or not, which is never made dense.

A narrow matrix takes one pass, for its Gram matrix. A wide one takes block Lanczos: each pass
multiplies Xᵀ X by a few vectors, and the best axes are sought among all the vectors so far.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from tildefit.matrix.block import Block, csr_parts
from tildefit.matrix.column_map import ColumnMap
from tildefit.matrix.gram import Gram
from tildefit.runtime.arrays import Floats, Ints
from tildefit.runtime.errors import DataError, FitError
from tildefit.tables.blocks import Sums
from tildefit.tables.plans import Plan, ask

WIDEST_DIRECT = 1_500  # columns
_AT_ONCE = 16  # vectors in a pass
_TOLERANCE = 1e-7  # of a residual, relative to its eigenvalue
_MOST_PASSES = 2_000


class Axes(NamedTuple):
    """The scores are ((X - means) / divisors) @ vectors."""

    vectors: Floats
    singular_values: Floats
    means: Floats
    divisors: Floats
    rows: int
    total: float
    """The sum of all the squared singular values."""


def vectors_held(k: int) -> int:
    return 2 * (max(8 * k, 256) + _AT_ONCE)


def principal_axes(
    columns: ColumnMap, dense: Ints, k: int, centred: bool, scaled: bool
) -> Plan[Axes]:
    """On blocks of Z. `dense` are the columns of X that its dense columns are."""
    width, shifts = columns.shape[1], np.zeros(len(dense))
    if centred and len(dense):  # these are centred in each block, so that nothing cancels
        first = (yield from ask(partial(_sums, shifts))).totals
        shifts = first[0, : len(dense)] / max(first[0, -1], 1)
    sums, squares = (yield from ask(partial(_sums, shifts))).totals
    if k > min(rows := int(sums[-1]), width):
        raise DataError(
            f"a matrix of {rows:,} rows and {width:,} columns has fewer than {k:,} axes"
        )
    means = columns.transposed_times(sums[:-1]) / rows * centred
    raw = columns.squared().transposed_times(squares[:-1])
    if not np.isfinite(raw).all():
        raise DataError("some values are too large to square")
    spreads = np.where(raw - rows * means**2 > 1e-12 * raw, raw - rows * means**2, 0)
    divisors = (
        np.sqrt(np.where(spreads > 0, spreads / max(rows - 1, 1), 1)) if scaled else np.ones(width)
    )
    columns = replace(columns, values=columns.values / divisors[columns.targets])
    centre = np.sqrt(rows) * means / divisors

    if width <= max(WIDEST_DIRECT, vectors_held(k)):
        gram = columns.sandwich((yield from ask(partial(_gram, shifts))))
        values, vectors = np.linalg.eigh(gram - np.outer(centre, centre))
        values, vectors = values[: -k - 1 : -1], vectors[:, : -k - 1 : -1]
    else:
        values, vectors = yield from _lanczos(partial(_times, columns, shifts, centre), width, k)
    # An axis has no sign of its own, so its largest loading is made positive.
    largest = np.argmax(np.abs(vectors) > (1 - 1e-6) * np.abs(vectors).max(axis=0), axis=0)
    vectors = np.ascontiguousarray(vectors * np.sign(vectors[largest, np.arange(k)]))
    means[dense] += shifts
    total = float(spreads @ divisors**-2)
    return Axes(vectors, np.sqrt(np.maximum(values, 0)), means, divisors, rows, total)


def _shifted(shifts: Floats, z: Block) -> Block:
    return replace(z, dense=z.dense - shifts[:, None]) if shifts.any() else z


def _sums(shifts: Floats, z: Block) -> Sums:
    z, ones = _shifted(shifts, z), np.ones(z.rows)
    return Sums(
        np.array([np.append(x, z.rows) for x in (z.transposed_times(ones), z.squares(ones))])
    )


def _gram(shifts: Floats, z: Block) -> Gram:
    return _shifted(shifts, z).gram(np.ones(z.rows))


def _product(shifts: Floats, thin: Floats, z: Block) -> Sums:
    from tildefit.matrix.thin_products import add_gram_product

    dense, out = _shifted(shifts, z).dense, np.zeros_like(thin)
    scores = dense.T @ thin[: len(dense)]
    add_gram_product(*csr_parts(z.beyond_dense()), thin[len(dense) :], scores, out[len(dense) :])
    out[: len(dense)] = dense @ scores
    return Sums(out)


def _times(columns: ColumnMap, shifts: Floats, centre: Floats, rows: Floats) -> Plan[Floats]:
    """Each row, times the centred Gram matrix."""
    thin = np.ascontiguousarray(columns.csr @ rows.T)
    product = (yield from ask(partial(_product, shifts, thin))).totals
    return np.asarray(product.T @ columns.csr - np.outer(rows @ centre, centre))


def _lanczos(
    times: Callable[[Floats], Plan[Floats]], width: int, k: int
) -> Plan[tuple[Floats, Floats]]:
    """With every vector kept orthogonal, and a restart from the best when they grow too many."""
    most, random = vectors_held(k) // 2, np.random.default_rng(0)
    basis, projected, size = np.empty((most, width)), np.zeros((most, most)), 0
    block = _orthonormal(random.standard_normal((_AT_ONCE, width)), basis[:0], random)
    for _ in range(_MOST_PASSES):
        new = slice(size, size := size + _AT_ONCE)
        basis[new], image = block, (yield from times(block))
        projected[new, :size] = image @ basis[:size].T
        beyond = image - projected[new, :size] @ basis[:size]
        values, mixtures = np.linalg.eigh(projected[:size, :size])
        values, mixtures = values[::-1], mixtures[:, ::-1]
        last = mixtures[new, :k]
        residuals = np.sqrt(np.maximum(np.einsum("ik,ik->k", last, beyond @ beyond.T @ last), 0))
        if size >= k and (residuals <= _TOLERANCE * values[:k] + 1e-13 * values[0]).all():
            return values[:k], basis[:size].T @ mixtures[:, :k]
        block = _orthonormal(beyond, basis[:size], random)
        if size + _AT_ONCE > most:
            basis[: most // 3], size = mixtures[:, : most // 3].T @ basis[:size], most // 3
            projected[:size, :size] = np.diag(values[:size])
    raise FitError(f"the axes did not settle in {_MOST_PASSES:,} passes")


def _orthonormal(rows: Floats, basis: Floats, random: np.random.Generator) -> Floats:
    """Rows that span the same, beyond the basis. Where they have run out, random ones step in."""
    while True:
        values, vectors = np.linalg.eigh(rows @ rows.T)
        is_lost = values <= 1e-13 * values[-1]
        rows = (vectors / np.sqrt(np.where(is_lost, 1, values))).T @ rows
        rows[is_lost] = random.standard_normal((int(is_lost.sum()), rows.shape[1])) / np.sqrt(
            rows.shape[1]
        )
        overlaps = rows @ basis.T
        rows -= overlaps @ basis
        if np.abs(rows @ rows.T - np.eye(len(rows))).max() < 1e-12:
            return np.asarray(rows)
