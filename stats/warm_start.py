"""Starting coefficients that spare a fit most of its Newton steps. They decide nothing else.

A large table is first fitted on a sample. And where Xᵀ W X costs much more than a gradient, one
rough copy of it steers L-BFGS nearly all the way, which leaves Newton only to confirm the end.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from tildefit.matrix.batch import Batch, Encoded
from tildefit.runtime.arrays import Floats
from tildefit.stats.normal_equations import products
from tildefit.stats.working import Scalar
from tildefit.tables.blocks import Blocks

_ONE_IN = 11  # a prime, so as not to keep step with weeks, months or hours
_MOST_ROWS = 2**20
_RUN = 8  # rows that share a cache line
_STEPS = 6
_PRIOR_PRECISION = 2.0  # keeps a level that is rare in the sample from running off
_WORTH_POLISHING = 3.7  # a Newton step's cost, in gradients
_MOST_GRADIENTS = 25
_POLISHED = 2e-10  # a decrement at which the next Newton step is usually the last


class _Rough(NamedTuple):
    coefficients: Floats
    gram: Floats
    """An estimate of Xᵀ W X on all the rows, which has an inverse."""


def warm_start(encoded: Encoded, likelihood: Scalar) -> Floats | None:
    """None if the data are too few for it to pay, or it is of no use."""
    if not likelihood.family.link.is_positive:
        return None
    one_in = max(_ONE_IN, encoded.rows // _MOST_ROWS | 1)
    # On a cluster or from a disk, every pass is costly.
    polishes = encoded.batches.is_resident and _newton_cost(encoded) > _WORTH_POLISHING
    if encoded.rows // one_in >= max(5_000, 30 * encoded.width):
        pieces = list(encoded.batches.each(partial(_sampled, one_in)))
        rough = _rough(encoded, Blocks(pieces, encoded.batches.threads), one_in, likelihood)
    else:
        rough = _rough(encoded, encoded.batches, 1, likelihood) if polishes else None
    if rough is None:
        return None
    return _polished(encoded, likelihood, rough) if polishes else rough.coefficients


def _newton_cost(encoded: Encoded) -> float:
    """In gradients. The terms are nanoseconds, as measured."""
    dense, coded, sparse = len(encoded.empty.dense), len(encoded.empty.coded), encoded.empty.sparse
    if sparse is not None:
        return 0.0
    gradient = 300_000 + encoded.rows * (15 + 0.7 * dense + 2 * coded)
    gram = encoded.rows * (dense + dense**2 / 25 + coded * (0.5 * dense + 0.6 * coded))
    return 1 + (gram + 15 * encoded.columns.shape[0] ** 2 + encoded.width**3 / 30) / gradient


def _rough(
    encoded: Encoded, sample: Blocks[Batch], one_in: int, likelihood: Scalar
) -> _Rough | None:
    """A few steps on a sample, or one on all the rows."""
    from scipy.linalg import lapack

    columns, is_level = encoded.columns, encoded.level_columns()
    coefficients, best = np.zeros(encoded.width), np.inf
    weigh = likelihood.starts()[0]
    for iteration in range(_STEPS + 1 if one_in > 1 else 1):
        found = sample.reduce(partial(products, weigh, (), True))
        if not found.loss.deviance <= best * 1.01:
            return None
        assert found.gram
        dispersion = 1.0
        if likelihood.family.has_dispersion:
            dispersion = found.loss.pearson / (encoded.rows // one_in)
        ridge = is_level * _PRIOR_PRECISION * dispersion
        gram = columns.sandwich(found.gram)
        diagonal = gram.diagonal() * (1 + 1e-10) + 1e-300
        np.fill_diagonal(gram, diagonal + ridge)
        gradient = columns.transposed_times(found.scores) - ridge * coefficients
        _, step, failed = lapack.dposv(gram.T, gradient)
        if failed:
            return None
        coefficients = coefficients + step
        # The sample's own error is about one unit of deviance for each column.
        if iteration and gradient @ step < 5 * dispersion * encoded.width:
            break
        best = found.loss.deviance if iteration else np.inf
        weigh = partial(likelihood.at, columns.times(coefficients))
    np.fill_diagonal(gram, np.maximum(diagonal, ridge / 4))
    gram *= one_in
    return _Rough(coefficients, gram)


def _polished(encoded: Encoded, likelihood: Scalar, rough: _Rough) -> Floats:
    """Progress is slow if the data are separated. Newton knows that case, and starts afresh."""
    from scipy.linalg import lapack

    factor, failed = lapack.dpotrf(rough.gram.T, overwrite_a=True)
    if failed:
        return rough.coefficients
    columns, pairs = encoded.columns, list[tuple[Floats, Floats]]()

    def at(coefficients: Floats) -> tuple[float, Floats, float]:
        weigh = partial(likelihood.at, columns.times(coefficients))
        found = encoded.batches.reduce(partial(products, weigh, (), False))
        gradient = columns.transposed_times(found.scores)
        return found.loss.deviance, gradient, likelihood.dispersion(found.loss)

    point, decrements = rough.coefficients, []
    deviance, gradient, dispersion = at(point)
    for _ in range(_MOST_GRADIENTS):
        step = _quasi_newton_step(gradient, pairs, lambda vector: lapack.dpotrs(factor, vector)[0])
        decrements.append(float(gradient @ step))
        if decrements[-1] <= _POLISHED * dispersion:
            return point + step
        if len(decrements) > 4 and not decrements[-1] < decrements[-5] / 20:
            break
        trial, beyond, dispersion = at(point + step)
        if not (gradient - beyond) @ step > 0:
            break
        pairs.append((step, gradient - beyond))
        if trial <= deviance * (1 + 1e-12):  # else the step only taught the curvature
            point, deviance, gradient = point + step, trial, beyond
    return rough.coefficients


def _quasi_newton_step(
    gradient: Floats, pairs: list[tuple[Floats, Floats]], solve: Callable[[Floats], Floats]
) -> Floats:
    """Each pair is a step, and the fall in the gradient along it."""
    shares = []
    for step, fall in reversed(pairs):
        shares.append(step @ gradient / (step @ fall))
        gradient = gradient - shares[-1] * fall
    result = solve(gradient)
    for (step, fall), share in zip(pairs, reversed(shares), strict=True):
        result += (share - fall @ result / (step @ fall)) * step
    return result


def _sampled(one_in: int, batch: Batch) -> Batch:
    starts = np.arange(0, batch.z.rows - _RUN + 1, _RUN * one_in)
    return batch.take(np.add.outer(starts, np.arange(_RUN)).ravel())
