"""Starting coefficients from a sample, which spares a large fit its first few passes."""

from dataclasses import replace
from functools import partial

import numpy as np

from tildefit.matrix.batch import Batch, Encoded
from tildefit.runtime.arrays import Floats
from tildefit.stats.families import Family
from tildefit.stats.normal_equations import products
from tildefit.stats.response import Response
from tildefit.stats.working import at_coefficients, near_the_data

_ONE_IN = 11  # a prime, so as not to keep step with weeks, months or hours
_RUN = 8  # rows that share a cache line
_STEPS = 6
_PRIOR_PRECISION = 2.0  # keeps a level that is rare in the sample from running off


def from_a_sample(encoded: Encoded, family: Family, response: Response) -> Floats | None:
    """None if the data are too few for it to pay, or the sample is of no use."""
    from scipy.linalg import lapack

    rows = encoded.rows // _ONE_IN
    if rows < max(5_000, 30 * encoded.width) or not family.link.is_safe:
        return None
    sample, columns = replace(encoded, batches=encoded.batches.map(_sampled)), encoded.columns
    levels = next(sample.batches.each(_indicators))
    is_level = replace(columns, values=np.abs(columns.values)).transposed_times(levels) > 0
    is_level[: encoded.intercept] = False

    coefficients, best = np.zeros(encoded.width), np.inf
    weigh = partial(near_the_data, family, response.mean)
    for iteration in range(_STEPS + 1):
        found = sample.batches.reduce(partial(products, weigh, (), True))
        if not found.loss.deviance <= best * 1.01:
            return None
        assert found.gram
        dispersion = found.loss.pearson / rows if family.has_dispersion else 1.0
        ridge = is_level * _PRIOR_PRECISION * dispersion
        gram = columns.sandwich(found.gram)
        np.fill_diagonal(gram, gram.diagonal() * (1 + 1e-10) + ridge + 1e-300)
        gradient = columns.transposed_times(found.scores) - ridge * coefficients
        _, step, failed = lapack.dposv(gram.T, gradient, overwrite_a=True)
        if failed:
            return None
        coefficients = coefficients + step
        # The sample's own error is about one unit of deviance for each column.
        if iteration and gradient @ step < 5 * dispersion * encoded.width:
            break
        best = found.loss.deviance if iteration else np.inf
        weigh = partial(at_coefficients, family, columns.times(coefficients))
    return coefficients


def _sampled(batch: Batch) -> Batch:
    starts = np.arange(0, batch.z.rows - _RUN + 1, _RUN * _ONE_IN)
    return batch.take(np.add.outer(starts, np.arange(_RUN)).ravel())


def _indicators(batch: Batch) -> Floats:
    """1 for each column of Z that stands for a level."""
    result = np.zeros(batch.z.width)
    for part, offset in zip(batch.z.coded, batch.z.offsets, strict=False):
        result[offset : offset + part.size] = part.values is None
    return result
