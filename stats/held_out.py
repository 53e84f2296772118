"""The deviance of many solutions on rows that none was fitted to, in one pass."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from tildefit.matrix.batch import Batch, Encoded
from tildefit.matrix.column_map import ColumnMap
from tildefit.runtime.arrays import Floats
from tildefit.stats.glm import Solution
from tildefit.stats.multinomial import MultinomialSolution, log_probabilities
from tildefit.stats.response import as_shares
from tildefit.stats.working import linearise
from tildefit.tables.blocks import Sums


def held_out_deviances(
    encoded: Encoded, solutions: Sequence[Solution | MultinomialSolution]
) -> Floats:
    """One for each solution, and then the total weight."""
    return encoded.batches.reduce(partial(_deviances, encoded.columns, solutions)).totals


def _deviances(
    columns: ColumnMap, solutions: Sequence[Solution | MultinomialSolution], batch: Batch
) -> Sums:
    batch = as_shares(batch) if batch.response.ndim == 2 else batch
    if batch.weights is not None:
        batch = batch.take(np.flatnonzero(batch.weights))
    deviances = [_deviance(columns, solution, batch) for solution in solutions]
    return Sums(np.array([*deviances, batch.total(np.ones(batch.z.rows))]))


def _deviance(columns: ColumnMap, solution: Solution | MultinomialSolution, batch: Batch) -> float:
    if isinstance(solution, Solution):
        eta = batch.predictor(columns.times(solution.coefficients))
        return linearise(solution.family, eta, batch).loss.deviance
    logarithms = log_probabilities(
        np.array([columns.times(x) for x in solution.coefficients]), batch
    )
    return -2 * batch.total(logarithms[batch.response.astype(np.intp), np.arange(batch.z.rows)])
