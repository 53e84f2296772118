"""A generalised linear model, from encoded blocks to a bare solution."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from tildefit.matrix.batch import Batch, Encoded
from tildefit.matrix.block import Block
from tildefit.matrix.column_map import ColumnMap
from tildefit.matrix.covariance import Covariance
from tildefit.runtime.arrays import Floats, Mask
from tildefit.runtime.errors import FitError, OptionError
from tildefit.runtime.limits import Limits
from tildefit.stats import solvers
from tildefit.stats.conditioning import undetermined, with_dense_residuals
from tildefit.stats.families import Family, Gaussian, NegativeBinomial, Poisson
from tildefit.stats.general_equations import GeneralEquations
from tildefit.stats.negative_binomial import LARGEST_THETA, estimate_theta
from tildefit.stats.newton import Equations, Minimiser, Optimum, Stopping, runaway_columns
from tildefit.stats.normal_equations import NormalEquations, Solved, TooWide
from tildefit.stats.penalties import Grid, Penalty, descend_path
from tildefit.stats.response import Response, prepared
from tildefit.stats.warm_start import warm_start
from tildefit.stats.working import Scalar
from tildefit.tables.blocks import Sums


@dataclass(frozen=True, eq=False)
class Solution:
    family: Family
    coefficients: Floats
    aliased: Mask
    """The columns with no coefficient of their own to report."""
    probe: Floats
    """Orthogonal to every row whose prediction the data determine."""
    covariance: Covariance | None
    """For a dispersion of 1. There is none under a penalty, or from the iterative solver."""
    separated: Mask
    response: Response
    deviance: float
    null_deviance: float
    pearson: float
    iterations: int
    converged: bool
    penalty: Penalty | None = None
    theta_std_err: float = math.nan

    @property
    def rows(self) -> int:
        """Those with a weight above 0."""
        return int(self.response.totals.rows)

    @property
    def is_iterative(self) -> bool:
        return self.covariance is None and self.penalty is None

    @property
    def rank(self) -> int:
        """The iterative solver only bounds it from above. Under a penalty, count the non-zeros."""
        return int(
            np.count_nonzero(self.coefficients if self.covariance is None else ~self.aliased)
        )

    @property
    def df_residual(self) -> int:
        return max(self.rows - self.rank, 0)

    @property
    def dispersion(self) -> float:
        if not self.family.has_dispersion:
            return 1.0
        return self.pearson / self.df_residual if self.df_residual else math.nan

    @property
    def std_err(self) -> Floats:
        if self.covariance is None:
            return np.full(len(self.coefficients), np.nan)
        return np.sqrt(self.dispersion * np.maximum(self.covariance.diagonal, 0))

    @property
    def log_likelihood(self) -> float:
        if self.response.fractional:
            return math.nan
        return -self.family.minus_two_log_likelihood(self.deviance, self.response.totals) / 2

    @property
    def parameters(self) -> float:
        return math.nan if self.penalty else self.rank + self.family.parameters


def fit_glm(
    encoded: Encoded, family: Family, label: str, stopping: Stopping, limits: Limits
) -> Solution:
    """`label` is the response's name, for messages."""
    has_shape = isinstance(family, NegativeBinomial) and family.is_estimated
    given, first = encoded, Poisson(family.link) if has_shape else family
    encoded, response = prepared(given, first, label, family.name)
    if encoded.is_small():
        encoded = encoded.written_out()
    solve = partial(_solve, Scalar(first, response), has_shape, stopping)
    is_linear = isinstance(family, Gaussian) and family.link.name == "identity"
    try:
        fitted, solved, separated = _exactly(solvers.exact(encoded, limits, is_linear), solve)
    except TooWide:
        solvers.require_room(encoded, limits)
        fitted, solved, separated = _iteratively(encoded, solve)
    likelihood, optimum, theta_std_err = fitted
    if has_shape:
        likelihood = replace(likelihood, response=prepared(given, likelihood.family, label)[1])
    solution = _solution(likelihood, solved, optimum, _null_deviance(encoded, likelihood))
    return replace(solution, separated=separated, theta_std_err=theta_std_err)


class _Fitted(NamedTuple):
    likelihood: Scalar
    optimum: Optimum
    theta_std_err: float = math.nan


def _solve(
    likelihood: Scalar, has_shape: bool, stopping: Stopping, equations: Equations
) -> _Fitted:
    fitted = _Fitted(likelihood, _minimise(equations, likelihood, stopping))
    if has_shape:
        fitted = _with_shape(equations, likelihood, fitted.optimum, stopping)
    if not fitted.likelihood.is_observed:
        return fitted
    # Standard errors come from the expected information.
    coefficients = fitted.optimum.coefficients
    weigh = partial(fitted.likelihood.expected, equations.encoded.columns.times(coefficients))
    point = equations.linearised(weigh, coefficients)
    optimum = fitted.optimum._replace(loss=point.loss, coefficients=point.newton.origin)
    return fitted._replace(optimum=optimum)


def _exactly(
    equations: NormalEquations, solve: Callable[[Equations], _Fitted]
) -> tuple[_Fitted, Solved, Mask]:
    optimum = (fitted := solve(equations)).optimum
    solved, separated = equations.solved(optimum.coefficients), equations.stalled
    if optimum.separated:
        step = equations.solved(optimum.last.step).coefficients
        separated = separated | runaway_columns(step, equations.encoded)
    return fitted, solved, separated & ~solved.aliased


def _iteratively(
    encoded: Encoded, solve: Callable[[Equations], _Fitted]
) -> tuple[_Fitted, Solved, Mask]:
    conditioned, restored = with_dense_residuals(encoded)
    optimum = (fitted := solve(GeneralEquations(conditioned, 1, written_out=False))).optimum
    is_open, probe = undetermined(conditioned)
    separated = np.zeros(encoded.width, dtype=bool)
    if optimum.separated:
        separated = runaway_columns(restored(optimum.last.step), encoded)
    return fitted, Solved(restored(optimum.coefficients), is_open, restored(probe), None), separated


def glm_path(
    encoded: Encoded, family: Family, label: str, grid: Grid, stopping: Stopping, limits: Limits
) -> Iterator[Solution]:
    if isinstance(family, NegativeBinomial) and family.is_estimated:
        raise OptionError("a penalised negative binomial needs its shape, as theta=")
    encoded, response = prepared(encoded, family, label)
    if encoded.is_small():
        encoded = encoded.written_out()
    likelihood, width = Scalar(family, response), encoded.width
    null_deviance = _null_deviance(encoded, likelihood)
    for penalty, optimum in descend_path(encoded, likelihood, grid, stopping, limits):
        solved = Solved(optimum.coefficients, np.zeros(width, dtype=bool), np.zeros(width), None)
        yield replace(_solution(likelihood, solved, optimum, null_deviance), penalty=penalty)


def _solution(likelihood: Scalar, solved: Solved, optimum: Optimum, null: float) -> Solution:
    return Solution(
        likelihood.family,
        *solved,
        separated=np.zeros(len(solved.aliased), dtype=bool),
        response=likelihood.response,
        deviance=optimum.loss.deviance,
        null_deviance=null,
        pearson=optimum.loss.pearson,
        iterations=optimum.iterations,
        converged=optimum.converged,
    )


def _minimise(equations: Equations, likelihood: Scalar, stopping: Stopping) -> Optimum:
    encoded = equations.encoded
    guess = warm_start(encoded, likelihood) if encoded.width <= solvers.ALWAYS_DENSE else None
    return Minimiser(equations, likelihood).minimise(guess, stopping)


def _with_shape(
    equations: Equations,
    poisson: Scalar,
    optimum: Optimum,
    stopping: Stopping,
) -> _Fitted:
    """Alternate between the shape and the coefficients, which are nearly orthogonal."""
    link, theta, iterations = poisson.family.link, 1.0, optimum.iterations
    largest = LARGEST_THETA * max(poisson.response.mean, 1)
    for round_ in range(stopping.max_iter):
        previous = theta
        theta, std_err = estimate_theta(
            equations.encoded, link, optimum.coefficients, theta, largest
        )
        likelihood = replace(poisson, family=NegativeBinomial(link, theta))
        optimum = Minimiser(equations, likelihood).minimise(optimum.coefficients, stopping)
        iterations += optimum.iterations
        if round_ and abs(theta - previous) <= max(1e-7 * theta, stopping.tol * std_err):
            return _Fitted(likelihood, optimum._replace(iterations=iterations), std_err)
    return _Fitted(likelihood, optimum._replace(iterations=iterations, converged=False), std_err)


def _null_deviance(encoded: Encoded, likelihood: Scalar) -> float:
    """Of the model with only the intercept, if there is one, and the offset."""
    if not (encoded.intercept and encoded.has_offset):
        mean = likelihood.response.mean if encoded.intercept else None
        return float(encoded.batches.reduce(partial(_deviance_at, likelihood.family, mean)).totals)
    null = replace(encoded, batches=encoded.batches.map(_only_ones), columns=ColumnMap.identity(1))
    try:
        optimum = _minimise(NormalEquations(null), likelihood, Stopping(tol=1e-5))
    except FitError:  # with this offset, no constant gives valid means
        return math.nan
    return optimum.loss.deviance if optimum.converged else math.nan


def _only_ones(batch: Batch) -> Batch:
    return replace(batch, z=Block(np.ones((1, batch.z.rows))))


def _deviance_at(family: Family, mean: float | None, batch: Batch) -> Sums:
    """At a constant mean or, with none, at the offset."""
    if mean in (family.support.low, family.support.high):  # every response is the mean
        return Sums(np.zeros(()))
    if mean is None:
        mu = family.link.mu(eta := np.zeros(1) if batch.offset is None else batch.offset)
    else:
        eta = family.link.eta(mu := np.asarray(mean))
    return Sums(np.asarray(family.deviance(batch, eta, mu)))
