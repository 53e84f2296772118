"""Orthonormalising columns in their order, from their Gram matrix alone.

A Gram matrix holds only half the digits of its columns. So a column that lies close to the span of
the earlier ones is not judged here. It is set aside, with the combination that leaves its residual,
for the caller to measure on the data.
"""

from typing import NamedTuple

import numpy as np

from tildefit.runtime.arrays import Floats, Ints

_MOST_AMPLIFIED = 1e8  # rounding errors may grow by this much, which leaves eight digits
_PANEL = 64


class Orthonormal(NamedTuple):
    kept: Ints
    root: Floats
    """Row i combines the columns into the i-th orthonormal one, so rootᵀ root inverts the Gram."""
    doubtful: Ints
    residuals: Floats
    """For each doubtful column, the combination that is it less its fit on the earlier ones."""
    remainders: Floats
    """For every column, the norm of what the earlier ones leave of it."""


class Inverse(NamedTuple):
    root: Floats
    norms: Floats


def well_conditioned(
    gram: Floats, norms: Floats | None = None, amplified: float = _MOST_AMPLIFIED
) -> Inverse | None:
    """The inverse of the Cholesky factor, unless some column is doubtful."""
    from scipy.linalg import lapack

    if not len(gram):
        return None
    factor, failed = lapack.dpotrf(gram.T, lower=False)
    if failed:
        return None
    root, squares = (
        lapack.dtrtri(factor, overwrite_c=True)[0].T,
        gram.diagonal() if norms is None else norms**2,
    )
    is_stable = (root**2 @ squares).max() < amplified
    return Inverse(root, np.sqrt(squares)) if is_stable else None


def orthonormalise(
    gram: Floats, floors: Floats, norms: Floats | None = None, amplified: float = _MOST_AMPLIFIED
) -> Orthonormal:
    """A column is doubtful too if its remainder is no more than its floor.

    `norms` are the sizes that rounding is relative to, if something was subtracted from the Gram.
    """
    size, norms = len(gram), np.sqrt(gram.diagonal()) if norms is None else norms
    plain = well_conditioned(gram, norms, amplified)
    if plain and ((remainders := 1 / plain.root.diagonal()) > floors).all():
        return Orthonormal(
            np.arange(size), plain.root, np.arange(0), np.empty((0, size)), remainders
        )
    return _one_by_one(gram / norms / norms[:, None], floors, norms, amplified)


def _one_by_one(scaled: Floats, floors: Floats, norms: Floats, amplified: float) -> Orthonormal:
    """Gram-Schmidt on the combinations, a panel at a time so that BLAS does most of it."""
    size = len(scaled)
    rows, kept, remainders = np.eye(size), np.zeros(size, dtype=bool), np.zeros(size)
    for start in range(0, size, _PANEL):
        stop = min(start + _PANEL, size)
        earlier, panel = rows[:start, :stop][kept[:start]], rows[start:stop, :stop]
        panel -= (scaled[start:stop, :stop] @ earlier.T) @ earlier
        inner = panel @ scaled[:stop, :stop] @ panel.T
        for j, row in enumerate(panel):
            remainder = remainders[start + j] = np.sqrt(max(inner[j, j], 0.0))
            stable = remainder**2 * amplified > row @ row
            if stable and remainder * norms[start + j] > floors[start + j]:
                kept[start + j] = True
                row /= remainder
                overlaps = inner[j + 1 :, j] / remainder
                panel[j + 1 :] -= np.outer(overlaps, row)
                inner[j + 1 :, j + 1 :] -= np.outer(overlaps, overlaps)
    rows /= norms
    doubtful = np.flatnonzero(~kept)
    residuals = rows[doubtful] * norms[doubtful, None]
    return Orthonormal(np.flatnonzero(kept), rows[kept], doubtful, residuals, remainders * norms)
