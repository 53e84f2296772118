"""Well-conditioned columns, for the solvers that cannot look after that themselves."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from tildefit.matrix.batch import Batch, Encoded
from tildefit.matrix.block import Block
from tildefit.matrix.column_map import ColumnMap
from tildefit.runtime.arrays import Floats, Ints, Mask
from tildefit.stats.general_equations import GeneralEquations
from tildefit.stats.normal_equations import NormalEquations, irregular
from tildefit.stats.working import Loss, Working


def examined(encoded: Encoded) -> NormalEquations:
    """Equations that have found which columns are aliased, and which need a residual."""
    equations = NormalEquations(encoded)
    _ = equations.linearised(_prior_weights, np.zeros(encoded.width)).newton
    return equations


def undetermined(encoded: Encoded) -> tuple[Mask, Floats]:
    """Every column whose coefficient the data leave open, and a direction that they cannot see.

    A random vector is recovered from its product with Xᵀ X, but for its part in the null space.
    """
    equations = GeneralEquations(encoded, 1, written_out=False)
    equations.linearised(_prior_weights, np.zeros(encoded.width)).solve()
    curvature = equations.expansion.curvature
    norms = np.sqrt(curvature.diagonal())
    scales = np.where(norms > 0, norms, norms.max())
    lost = irregular(np.arange(len(norms))) / scales
    for _ in range(3):  # what rounding and damping lose shrinks each time, unlike the null part
        if (np.abs(lost) * scales > 1e-9).any():
            lost -= equations.solve(curvature @ lost)
    is_open = np.abs(lost) * scales > 1e-8
    return is_open, lost * is_open / (float(np.abs(lost).max(initial=0)) or 1.0)


def _prior_weights(batch: Batch) -> Working:
    return Working(batch.weighted(np.ones(batch.z.rows)), np.zeros(batch.z.rows), Loss(0, 0))


def with_dense_residuals(encoded: Encoded) -> tuple[Encoded, Callable[[Floats], Floats]]:
    """Replace each dense column that lies near the earlier ones, or the intercept, by its residual.

    The function takes coefficients of the new columns, along their last axis, to those of the old.
    """
    columns = encoded.dense_columns()
    needs_ones = encoded.intercept and 0 not in columns
    columns = np.append(0, columns) if needs_ones else columns
    batches = encoded.batches.map(partial(_dense_part, needs_ones))
    alone = replace(encoded, batches=batches, columns=ColumnMap.identity(len(columns)))
    basis = np.eye(len(columns))
    for column, combination in examined(alone).residuals.items():
        basis[column] = combination
    rebased = encoded.batches.map(partial(_rebased, needs_ones, basis))
    return replace(encoded, batches=rebased), partial(_restored, columns, basis)


def _dense_part(needs_ones: bool, batch: Batch) -> Batch:
    z = Block(batch.z.dense)
    return replace(batch, z=z.preceded_by(np.ones((1, z.rows))) if needs_ones else z)


def _rebased(needs_ones: bool, basis: Floats, batch: Batch) -> Batch:
    if np.count_nonzero(basis) == len(basis):
        return batch
    dense = basis[int(needs_ones) :] @ _dense_part(needs_ones, batch).z.dense
    return replace(batch, z=replace(batch.z, dense=dense))


def _restored(columns: Ints, basis: Floats, coefficients: Floats) -> Floats:
    result = coefficients.copy()
    result[..., columns] = coefficients[..., columns] @ basis
    return result
