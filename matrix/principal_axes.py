"""The leading right singular vectors of a matrix, centred or not, which is never made dense.

A narrow matrix takes one pass, for its Gram matrix. A wide one takes block Lanczos: each pass
multiplies Xᵀ X by a few vectors, and the best axes are sought among all the vectors so far.
Xᵀ X blurs an axis that is far weaker than the first. So the strong ones are set aside, and the
search is made again at right angles to them.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from tildefit.matrix.block import Block, csr_parts
from tildefit.matrix.column_map import ColumnMap
from tildefit.matrix.gram import Gram
from tildefit.runtime.arrays import Floats
from tildefit.runtime.errors import DataError, FitError
from tildefit.runtime.limits import Limits
from tildefit.tables.blocks import Sums
from tildefit.tables.plans import Plan, Summary, ask

WIDEST_DIRECT = 1_500  # columns
_AT_ONCE = 16  # vectors in a pass
_TOLERANCE = 1e-7  # of a residual, relative to its eigenvalue
_MOST_PASSES = 2_000
_BLURRED = 1e-6  # an eigenvalue below this share of a search's largest is sought again
_NOTHING = 1e-20  # and one below this share of their total is 0

_Times = Callable[[Floats], Plan[Floats]]


class Axes(NamedTuple):
    """The scores are ((X - means) / divisors) @ vectors."""

    vectors: Floats
    singular_values: Floats
    means: Floats
    divisors: Floats
    rows: int
    total: float
    """The sum of all the squared singular values."""


def _vectors_held(k: int) -> int:
    return 2 * (max(8 * k, 256) + _AT_ONCE)


def require_room(limits: Limits, width: int, k: int, rows: int) -> None:
    """For the search, and for the scores of so many rows."""
    vectors = 4 * width if _is_narrow(width, k) else _vectors_held(k)
    limits.check("memory", 8 * (width * vectors + k * rows), f"{k:,} axes would take {{}}")


def _is_narrow(width: int, k: int) -> bool:
    return width <= max(WIDEST_DIRECT, _vectors_held(k))


def principal_axes(
    columns: ColumnMap, dense: int, k: int, centred: bool, scaled: bool
) -> Plan[Axes]:
    """On blocks of Z, which have so many `dense` columns."""
    width, shifts = columns.shape[1], np.zeros(columns.shape[0])
    sums, squares, rows = yield from _totals(shifts)
    if k > min(rows, width):
        raise DataError(
            f"a matrix of {rows:,} rows and {width:,} columns has fewer than {k:,} axes"
        )
    if centred:
        # Columns stored in every row are centred in each block, so that nothing cancels. With
        # even one zero, the squared sum would be at most (rows - 1) times the sum of squares.
        is_full = (sums**2 > (rows - 0.5) * squares) | (np.arange(len(sums)) < dense)
        if (shifts := sums / rows * is_full).any():
            sums, squares, _ = yield from _totals(shifts)
    centre = sums / rows * centred
    means, raw = columns.transposed_times(centre), columns.squared().transposed_times(squares)
    if not np.isfinite(raw.sum()):
        raise DataError("some values are too large to square")
    spreads = np.where(raw - rows * means**2 > 1e-12 * raw, raw - rows * means**2, 0)
    divisors = (
        np.sqrt(np.where(spreads > 0, spreads / max(rows - 1, 1), 1)) if scaled else np.ones(width)
    )
    total = float((spreads / divisors**2).sum())
    size = np.sqrt(total) or 1.0  # divided out, so that the eigenvalues add up to 1
    unit = replace(columns, values=columns.values / (size * divisors[columns.targets]))
    times = partial(_times, unit, shifts, centre)
    if _is_narrow(width, k):
        gram = unit.sandwich((yield from ask(partial(_gram, shifts))))
        middle = np.sqrt(rows) * unit.transposed_times(centre)
        values, axes = yield from _direct(times, gram - np.outer(middle, middle), k)
    else:
        values, axes = yield from _iterated(times, width, k)
    # An axis has no sign of its own, so its largest loading is made positive.
    largest = np.argmax(np.abs(axes) > (1 - 1e-6) * np.abs(axes).max(axis=1)[:, None], axis=1)
    vectors = np.ascontiguousarray(axes.T * np.sign(axes[np.arange(k), largest]))
    singular_values = np.sqrt(total * np.where(values > _NOTHING, values, 0))
    means += columns.transposed_times(shifts)
    return Axes(vectors, singular_values, means, divisors, rows, total)


def _shifted(shifts: Floats, z: Block) -> Block:
    if not shifts.any():
        return z
    coded = tuple(
        part._replace(values=part.weighted(np.ones(z.rows)) - own[part.codes])
        if (own := shifts[offset : offset + part.size]).any()
        else part
        for part, offset in zip(z.coded, z.offsets, strict=False)
    )
    if (sparse := z.sparse) is not None and (own := shifts[z.offsets[-1] :]).any():
        entries = sparse.data - own[sparse.indices]
        sparse = type(sparse)((entries, sparse.indices, sparse.indptr), sparse.shape)
    return Block(z.dense - shifts[: len(z.dense), None], coded, sparse)


def _totals(shifts: Floats) -> Plan[tuple[Floats, Floats, int]]:
    sums, squares = (yield from ask(partial(_sums, shifts))).totals
    return sums[:-1], squares[:-1], int(sums[-1])


def _sums(shifts: Floats, z: Block) -> Sums:
    z, ones = _shifted(shifts, z), np.ones(z.rows)
    return Sums(
        np.array([np.append(x, z.rows) for x in (z.transposed_times(ones), z.squares(ones))])
    )


def _gram(shifts: Floats, z: Block) -> Gram:
    return _shifted(shifts, z).gram(np.ones(z.rows))


def _product(shifts: Floats, thin: Floats, middle: Floats, z: Block) -> Sums:
    """With the scores Z @ thin - middle: Zᵀ @ scores, and then a row of their sums."""
    from tildefit.matrix.thin_products import add_gram_product

    z, out, count = _shifted(shifts, z), np.zeros((len(thin) + 1, _AT_ONCE)), len(z.dense)
    scores = z.dense.T @ thin[:count] - middle
    add_gram_product(*csr_parts(z.beyond_dense()), thin[count:], scores, out[count:-1])
    out[:count], out[-1] = z.dense @ scores, np.ones(z.rows) @ scores
    return Sums(out)


def _times(columns: ColumnMap, shifts: Floats, centre: Floats, rows: Floats) -> Plan[Floats]:
    """Each row times the centred Gram matrix, in one pass."""
    summaries: list[Summary] = []
    for start in range(0, len(rows), _AT_ONCE):
        some, thin = rows[start : start + _AT_ONCE], np.zeros((len(centre), _AT_ONCE))
        thin[:, : len(some)] = columns.csr @ some.T
        summaries.append(partial(_product, shifts, thin, centre @ thin))
    products = np.hstack([found.totals for found in (yield summaries)])[:, : len(rows)]
    if centre.any():
        products[:-1] -= np.outer(centre, products[-1])
    return np.asarray(products[:-1].T @ columns.csr)


def _descending(symmetric: Floats) -> tuple[Floats, Floats]:
    """Eigenvalues, and eigenvectors as rows."""
    values, vectors = np.linalg.eigh(symmetric)
    return values[::-1], vectors.T[::-1]


def _sharp(values: Floats) -> int:
    """How many of a search's eigenvalues can be trusted."""
    return int((values >= _BLURRED * values[0]).sum()) if values[0] > _NOTHING else len(values)


def _direct(times: _Times, gram: Floats, k: int) -> Plan[tuple[Floats, Floats]]:
    (values, axes), settled = _descending(gram), 0
    while (settled := settled + _sharp(values[settled:])) < k:
        rest = axes[settled:]
        values[settled:], mixtures = _descending((yield from times(rest)) @ rest.T)
        axes[settled:] = mixtures @ rest
    return values[:k], axes[:k]


def _iterated(times: _Times, width: int, k: int) -> Plan[tuple[Floats, Floats]]:
    values, axes, random = np.empty(0), np.empty((0, width)), np.random.default_rng(0)
    while len(values) < k:
        more, found = yield from _lanczos(times, axes, k - len(values), random)
        count = _sharp(more)
        # A search sees at most _AT_ONCE copies of an eigenvalue, so such a tie may hide others.
        for last in range(_AT_ONCE - 1, count):
            is_tie = more[last] > (1 - 1e-5) * more[last - _AT_ONCE + 1] > _NOTHING
            if is_tie and more[-1] < (1 - _TOLERANCE) * more[last]:
                count = last + 1
                break
        values, axes = np.append(values, more[:count]), np.vstack([axes, found[:count]])
    order = np.argsort(-values, kind="stable")
    return values[order], axes[order]


def _lanczos(
    times: _Times, known: Floats, k: int, random: np.random.Generator
) -> Plan[tuple[Floats, Floats]]:
    """Beyond the `known` axes. Vectors are kept orthogonal, and when too many, cut to the best."""
    most, (first, width) = _vectors_held(k) // 2, known.shape
    held, projected, size = np.empty((first + most, width)), np.zeros((most, most)), 0
    held[:first], basis = known, held[first:]
    block = _orthonormal(random.standard_normal((_AT_ONCE, width)), known, random)
    for _ in range(_MOST_PASSES):
        new = slice(size, size := size + _AT_ONCE)
        basis[new], image = block, (yield from times(block))
        overlaps = image @ held[: first + size].T
        projected[new, :size] = overlaps[:, first:]
        beyond = image - overlaps @ held[: first + size]
        values, mixtures = _descending(projected[:size, :size])
        last = mixtures[:k, new]
        residuals = np.sqrt(np.maximum(np.einsum("ki,ki->k", last, last @ (beyond @ beyond.T)), 0))
        rounding = 1e-14 * np.sqrt(max(values[0], 0)) + _NOTHING / 100
        if size >= k and (residuals <= _TOLERANCE * values[:k] + rounding).all():
            return values[:k], mixtures[:k] @ basis[:size]
        block = _orthonormal(beyond, held[: first + size], random)
        if size + _AT_ONCE > most:
            basis[: most // 3], size = mixtures[: most // 3] @ basis[:size], most // 3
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
