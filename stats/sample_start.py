"""Starting coefficients from a sample, which spares a large fit its first few passes."""

from functools import partial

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


def from_a_sample(encoded: Encoded, likelihood: Scalar) -> Floats | None:
    """None if the data are too few for it to pay, or the sample is of no use."""
    from scipy.linalg import lapack

    one_in, family = max(_ONE_IN, encoded.rows // _MOST_ROWS | 1), likelihood.family
    rows = encoded.rows // one_in
    if rows < max(5_000, 30 * encoded.width) or not family.link.is_positive:
        return None
    pieces = list(encoded.batches.each(partial(_sampled, one_in)))
    sample, columns = Blocks(pieces, encoded.batches.threads), encoded.columns
    is_level = encoded.level_columns()

    coefficients, best = np.zeros(encoded.width), np.inf
    weigh = likelihood.starts()[0]
    for iteration in range(_STEPS + 1):
        found = sample.reduce(partial(products, weigh, (), True))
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
        weigh = partial(likelihood.at, columns.times(coefficients))
    return coefficients


def _sampled(one_in: int, batch: Batch) -> Batch:
    starts = np.arange(0, batch.z.rows - _RUN + 1, _RUN * one_in)
    return batch.take(np.add.outer(starts, np.arange(_RUN)).ravel())
