"""Variances that a fit does not keep: of linear predictors, and of a wide model's coefficients."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from tildefit.matrix.batch import Batch, Encoded
from tildefit.matrix.block import Block
from tildefit.matrix.column_map import ColumnMap
from tildefit.matrix.covariance import Covariance
from tildefit.runtime.arrays import Floats, Ints
from tildefit.runtime.errors import FitError
from tildefit.stats.general_equations import GeneralEquations
from tildefit.stats.glm import Solution
from tildefit.stats.working import Scalar

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_REFINEMENTS = 8


def design_rows(z: Block, columns: ColumnMap) -> "csr_array":
    """A block's rows of X."""
    from scipy import sparse

    width = len(z.dense)
    starts = np.arange(z.rows + 1, dtype=np.int32) * width
    places = np.tile(np.arange(width, dtype=np.int32), z.rows)
    dense = sparse.csr_array((z.dense.T.ravel(), places, starts), (z.rows, width))
    return sparse.csr_array(sparse.hstack([dense, z.beyond_dense()], "csr") @ columns.csr)


def predictor_and_variance(
    columns: ColumnMap, coefficients: Floats, covariance: Covariance, batch: Batch
) -> Floats:
    """Two rows: the linear predictor, and its variance for a dispersion of 1."""
    eta = batch.predictor(columns.times(coefficients))
    return np.array([eta, covariance.of_rows(design_rows(batch.z, columns))])


def solved_variances(encoded: Encoded, solution: Solution, columns: Ints) -> Floats:
    """Some of the diagonal of (Xᵀ W X)⁻¹, each from a solve by conjugate gradients."""
    equations = GeneralEquations(encoded, 1, written_out=False)
    in_z = encoded.columns.times(solution.coefficients)
    weigh = partial(Scalar(solution.family, solution.response).at, in_z)
    equations.linearised(weigh, solution.coefficients).solve()
    return np.array([np.nan if solution.aliased[j] else _variance(equations, j) for j in columns])


def _variance(equations: GeneralEquations, column: int) -> float:
    """The solver damps and may stop short, so its answer is refined until it no longer moves."""
    unit = (np.arange(equations.encoded.width) == column).astype(np.float64)
    inverse = equations.solve(unit)
    for _ in range(_REFINEMENTS):
        correction = equations.solve(unit - equations.expansion.curvature @ inverse)
        inverse += correction
        if abs(correction[column]) <= 1e-8 * inverse[column]:
            return float(inverse[column])
    raise FitError("the columns are too nearly collinear for an exact standard error")
