"""The polynomials that are orthonormal over a column's values, learned in one pass.

They follow the recurrence

    norms[k + 1] p[k + 1] = (x - centers[k]) p[k] - norms[k] p[k - 1],    p[0] = 1 / norms[0].

A block's values are reduced to their Gauss quadrature: a few weighted points over which every
polynomial of low degree has the same sum. Quadratures merge by pooling their points.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from tildefit.runtime.arrays import Floats
from tildefit.runtime.libraries import pd


class Recurrence(NamedTuple):
    centers: Sequence[float]
    norms: Sequence[float]

    def evaluate(self, x: Floats) -> Floats:
        """The polynomials from degree 1 up, one in each column."""
        result = np.empty((len(self.centers), *np.shape(x)))
        previous, current = np.float64(0), np.float64(1 / self.norms[0])
        for k, center in enumerate(self.centers):
            result[k] = ((x - center) * current - self.norms[k] * previous) / self.norms[k + 1]
            previous, current = current, result[k]
        return result.T


def lanczos(x: Floats, weights: Floats, degree: int) -> tuple[Floats, Floats, Floats]:
    """The centers and norms up to `degree`, and the polynomials at `x`, times root weights."""
    centers, norms = np.empty(degree + 1), np.empty(degree + 1)
    basis = np.empty((degree + 1, len(x)))
    residual = np.sqrt(weights)
    for k in range(degree + 1):
        norms[k] = np.sqrt(np.einsum("i,i", residual, residual))
        np.divide(residual, norms[k], out=basis[k])
        residual = x * basis[k]
        centers[k] = np.einsum("i,i", residual, basis[k])
        # The recurrence alone drifts from orthogonality, so all the earlier ones are taken out.
        for _ in range(2 * (k < degree)):
            overlaps = np.einsum("ki,i", basis[: k + 1], residual)
            residual -= np.einsum("k,ki", overlaps, basis[: k + 1])
    return centers, norms, basis


@dataclass(frozen=True)
class Quadrature:
    degree: int
    origin: float
    points: Floats
    """Measured from the origin, which keeps them accurate when they are far from zero."""
    weights: Floats
    distinct: frozenset[float]
    """Some of the values: enough to tell whether there are more than `degree`."""

    @classmethod
    def of(cls, values: Floats, degree: int) -> Self:
        distinct = pd.unique(values[:1000])
        if len(distinct) <= degree + 1:
            distinct, counts = np.unique(values, return_counts=True)
        origin = float(values.mean()) if values.size else 0.0
        if len(distinct) <= degree + 1:
            points, weights = distinct - origin, counts.astype(np.float64)
        else:
            centers, norms, _ = lanczos(values - origin, np.ones(len(values)), degree)
            jacobi = np.nan_to_num(np.diag(centers) + np.diag(norms[1:], -1))
            points, vectors = np.linalg.eigh(jacobi)
            weights = len(values) * vectors[0] ** 2
        return cls(degree, origin, points, weights, frozenset(distinct[: degree + 1].tolist()))

    def merge(self, other: Self) -> "Quadrature":
        if not self.points.size:
            return other
        points = np.append(self.points, other.points + (other.origin - self.origin))
        weights = np.append(self.weights, other.weights)
        return Quadrature(self.degree, self.origin, points, weights, self.distinct | other.distinct)

    def recurrence(self) -> Recurrence:
        with np.errstate(all="ignore"):
            centers, norms, _ = lanczos(self.points, self.weights, self.degree)
        return Recurrence(tuple((centers[:-1] + self.origin).tolist()), tuple(norms.tolist()))
