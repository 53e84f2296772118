"""T in X = Z T: how the columns of the design matrix are made from those of a block."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tildefit.matrix.gram import Gram
from tildefit.runtime.arrays import Floats, Ints, Mask

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class ColumnMap:
    """A sparse matrix as its entries, in NumPy alone: a small fit cannot afford SciPy's checks."""

    sources: Ints
    targets: Ints
    values: Floats
    shape: tuple[int, int]
    is_identity: bool = field(default=False, init=False)  # so that `replace` clears it

    @classmethod
    def identity(cls, size: int) -> Self:
        result = cls(np.arange(size), np.arange(size), np.ones(size), (size, size))
        object.__setattr__(result, "is_identity", True)
        return result

    @classmethod
    def of(cls, matrix: Floats) -> Self:
        sources, targets = np.nonzero(matrix)
        return cls(sources, targets, matrix[sources, targets], (matrix.shape[0], matrix.shape[1]))

    def times(self, vector: Floats) -> Floats:
        """T @ vector: coefficients of X as coefficients of Z."""
        if self.is_identity:
            return vector
        return _scatter(self.sources, self.values * vector[self.targets], self.shape[0])

    def transposed_times(self, vector: Floats) -> Floats:
        """Tᵀ @ vector: sums over the columns of Z as sums over those of X."""
        if self.is_identity:
            return vector
        return _scatter(self.targets, self.values * vector[self.sources], self.shape[1])

    def sandwich(self, gram: Gram) -> Floats:
        """Xᵀ W X from Zᵀ W Z."""
        half = gram.half(self.shape[0])
        if not self.is_identity:
            half = self._transpose @ (self._transpose @ half).T
        result: Floats = half + half.T
        return result

    def preceded_by(self, count: int) -> "ColumnMap":
        """The map for blocks with `count` more columns in front, which come first in X too."""
        if not count:
            return self
        new = np.arange(count)
        return ColumnMap(
            np.append(new, self.sources + count),
            np.append(new, self.targets + count),
            np.append(np.ones(count), self.values),
            (self.shape[0] + count, self.shape[1] + count),
        )

    def restricted(self, targets: Ints) -> "ColumnMap":
        """The map to only these columns of X, in this order."""
        places = np.full(self.shape[1], -1)
        places[targets] = np.arange(len(targets))
        kept = (moved := places[self.targets]) >= 0
        shape = self.shape[0], len(targets)
        return ColumnMap(self.sources[kept], moved[kept], self.values[kept], shape)

    def only(self, entries: Mask) -> "ColumnMap":
        return ColumnMap(
            self.sources[entries], self.targets[entries], self.values[entries], self.shape
        )

    def squared(self) -> "ColumnMap":
        """Maps sums of squares, since the sources of a column are never non-zero together."""
        return replace(self, values=self.values**2)

    def toarray(self) -> Floats:
        result = np.zeros(self.shape)
        result[self.sources, self.targets] = self.values
        return result

    @cached_property
    def csr(self) -> "csr_array":
        from scipy.sparse import csr_array

        places = self.sources.astype(np.int32), self.targets.astype(np.int32)
        return csr_array((self.values, places), self.shape)

    @cached_property
    def _transpose(self) -> Any:
        """In whichever form multiplies faster. Helmert and polynomial contrasts are dense."""
        cells = self.shape[0] * self.shape[1]
        is_dense = cells < 10_000 or 20 * len(self.values) > cells
        return self.toarray().T if is_dense else self.csr.T.tocsr()


def _scatter(places: Ints, values: Floats, size: int) -> Floats:
    return np.bincount(places, values, size).astype(np.float64, copy=False)
