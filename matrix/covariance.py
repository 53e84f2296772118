"""The inverse of Xᵀ W X, in a form that stays small however many levels were eliminated."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tildefit.matrix import kernels
from tildefit.matrix.block import csr_parts
from tildefit.runtime.arrays import Floats, Ints

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_CELLS = 2**22  # of a dense intermediate


@dataclass(frozen=True, eq=False)
class Covariance:
    """diag(own) + L Rᵀ R Lᵀ, where L is `loadings` and R is `root`. Without L it is Rᵀ R."""

    root: Floats
    loadings: "csr_array | None" = None
    own: Floats = field(default_factory=lambda: np.zeros(0))

    @property
    def size(self) -> int:
        return int(self.root.shape[1] if self.loadings is None else self.loadings.shape[0])

    @cached_property
    def diagonal(self) -> Floats:
        if self.loadings is None:
            return np.asarray(np.einsum("ij,ij->j", self.root, self.root))
        shared = np.empty(self.size)
        kernels.quadratic_forms(*csr_parts(self.loadings), self.root.T @ self.root, shared)
        return np.asarray(shared + self.own)

    def times(self, vectors: Floats) -> Floats:
        """The product with a vector, or with a matrix that has a row for each column of X."""
        if self.loadings is None:
            return self.root.T @ (self.root @ vectors)
        shared = self.loadings @ (self.root.T @ (self.root @ (self.loadings.T @ vectors)))
        return np.asarray(shared + (vectors.T * self.own).T)

    def of_rows(self, rows: "csr_array") -> Floats:
        """x @ self @ x for each row x, as a sum of squares, which cannot cancel."""
        result = np.zeros(rows.shape[0]) if self.loadings is None else rows.power(2) @ self.own
        step, transposed = _CELLS // max(len(self.root), 1), np.ascontiguousarray(self.root.T)
        for start in range(0, rows.shape[0], step):
            some: Any = rows[start : start + step]
            coordinates = (some if self.loadings is None else some @ self.loadings) @ transposed
            result[start : start + step] += np.einsum("ij,ij->i", coordinates, coordinates)
        return result

    def moved(self, nulls: "csr_array", pivots: Ints) -> "Covariance":
        """For coefficients b - b[pivots] @ nulls, which are 0 at the pivots."""
        from scipy import linalg, sparse

        assert self.loadings is not None
        # A pivot's own variance now reaches other columns, so it becomes one more shared factor.
        places = pivots, np.arange(len(pivots))
        more = sparse.csr_array((np.sqrt(self.own[pivots]), places), (self.size, len(pivots)))
        loadings = sparse.csr_array(sparse.hstack([self.loadings, more], "csr"))
        own = self.own.copy()
        own[pivots] = 0
        root = linalg.block_diag(self.root, np.eye(len(pivots)))
        return Covariance(root, sparse.csr_array(loadings - nulls.T @ loadings[pivots]), own)


def latest_pivots(nulls: Floats, norms: Floats) -> tuple[Floats, Ints]:
    """Combine null vectors so that each ends in a 1, in a column where all the others have 0.

    Those are the columns that R calls aliased: each depends on earlier ones alone.
    """
    scales = np.where(norms > 0, norms, 1.0)
    rows = nulls * scales
    lasts, pivots = _lasts(rows), np.full(len(rows), -1)
    for _ in range(len(rows)):
        column = lasts.max()
        chosen = int(np.argmax(np.abs(rows[:, column]) * (lasts == column)))
        pivots[chosen], lasts[chosen] = column, -1
        shares = rows[:, column] / rows[chosen, column]
        others = np.flatnonzero((np.abs(shares) > 1e-16) & (np.arange(len(rows)) != chosen))
        rows[others] -= np.outer(shares[others], rows[chosen])
        lasts[others] = np.where(pivots[others] < 0, _lasts(rows[others]), -1)
    rows /= scales
    return rows / rows[np.arange(len(rows)), pivots][:, None], pivots


def without_noise(rows: Floats) -> Floats:
    sizes = np.abs(rows)
    return np.where(sizes > 1e-9 * sizes.max(axis=1, keepdims=True), rows, 0.0)


def _lasts(rows: Floats) -> Ints:
    return np.asarray(rows.shape[1] - 1 - np.argmax(without_noise(rows)[:, ::-1] != 0, axis=1))
