"""A generalised linear model, from encoded blocks to a bare solution."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tildefit.matrix.batch import Batch, Encoded
from tildefit.matrix.block import Block
from tildefit.matrix.column_map import ColumnMap
from tildefit.runtime.arrays import Floats, Mask
from tildefit.runtime.errors import FitError
from tildefit.stats.families import Family, Gaussian
from tildefit.stats.newton import Optimum, Scoring, Stopping
from tildefit.stats.normal_equations import NormalEquations
from tildefit.stats.response import Response
from tildefit.stats.sample_start import from_a_sample
from tildefit.tables.blocks import Sums


@dataclass(frozen=True, eq=False)
class Solution:
    family: Family
    coefficients: Floats
    """With 0 for an aliased column."""
    aliased: Mask
    probe: Floats
    """Orthogonal to every row whose prediction the data determine."""
    covariance_root: Floats
    """R such that the covariance is the dispersion times Rᵀ R."""
    separated: Mask
    rows: int
    """Those with a weight above 0."""
    deviance: float
    null_deviance: float
    pearson: float
    log_likelihood: float
    iterations: int
    converged: bool

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(~self.aliased))

    @property
    def df_residual(self) -> int:
        return self.rows - self.rank

    @property
    def dispersion(self) -> float:
        if not self.family.has_dispersion:
            return 1.0
        return self.pearson / self.df_residual if self.df_residual > 0 else math.nan

    @property
    def parameters(self) -> int:
        return self.rank + self.family.has_dispersion


def fit_glm(encoded: Encoded, family: Family, response: Response, stopping: Stopping) -> Solution:
    if encoded.is_small():
        encoded = encoded.written_out()
    equations, optimum = _minimise(encoded, family, response, stopping)
    separated = np.zeros(encoded.width, dtype=bool)
    if runaway := optimum.runaway:
        # These are the coefficients that carry a share of the fall that is still to come.
        separated = runaway.step**2 > 1e-5 * runaway.decrement * equations.variances()
    deviance = optimum.loss.deviance
    minus_two = family.minus_two_log_likelihood(deviance, response.totals)
    return Solution(
        family,
        optimum.coefficients,
        equations.aliased,
        equations.probe,
        equations.covariance_root(),
        separated,
        int(response.totals.rows),
        deviance,
        _null_deviance(encoded, family, response, stopping),
        optimum.loss.pearson,
        math.nan if response.fractional else -minus_two / 2,
        optimum.iterations,
        optimum.converged,
    )


def _minimise(
    encoded: Encoded, family: Family, response: Response, stopping: Stopping
) -> tuple[NormalEquations, Optimum]:
    is_linear = isinstance(family, Gaussian) and family.link.name == "identity"
    equations = NormalEquations(encoded, constant_weights=is_linear)
    guess = from_a_sample(encoded, family, response)
    return equations, Scoring(equations, family, response).minimise(guess, stopping)


def _null_deviance(
    encoded: Encoded, family: Family, response: Response, stopping: Stopping
) -> float:
    """Of the model with only the intercept, if there is one, and the offset."""
    if not (encoded.intercept and encoded.has_offset):
        mean = response.mean if encoded.intercept else None
        return float(encoded.batches.reduce(partial(_deviance_at, family, mean)).totals)
    null = replace(encoded, batches=encoded.batches.map(_only_ones), columns=ColumnMap.identity(1))
    try:
        optimum = _minimise(null, family, response, Stopping(tol=max(stopping.tol, 1e-5)))[1]
    except FitError:  # with this offset, no constant gives valid means
        return math.nan
    return optimum.loss.deviance if optimum.converged else math.nan


def _only_ones(batch: Batch) -> Batch:
    return replace(batch, z=Block(np.ones((1, batch.z.rows))))


def _deviance_at(family: Family, mean: float | None, batch: Batch) -> Sums:
    """At a constant mean or, with none, at the offset."""
    eta = np.zeros(1) if batch.offset is None else batch.offset
    mu = family.link.mu(eta) if mean is None else np.asarray(mean)
    if mean in (family.support.low, family.support.high):  # every response is the mean
        return Sums(np.zeros(()))
    return Sums(np.asarray(batch.total(family.unit_deviance(batch.response, mu))))
