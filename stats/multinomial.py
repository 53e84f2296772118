"""Logistic regression for a response of several classes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tildefit.matrix.batch import Batch, Encoded
from tildefit.matrix.cholesky import orthonormalise
from tildefit.matrix.covariance import Covariance
from tildefit.runtime.arrays import Floats, Mask
from tildefit.runtime.errors import DataError
from tildefit.runtime.limits import Limits
from tildefit.stats import solvers
from tildefit.stats.conditioning import examined, undetermined, with_dense_residuals
from tildefit.stats.general_equations import GeneralEquations
from tildefit.stats.newton import Minimiser, Optimum, Stopping, runaway_columns
from tildefit.stats.normal_equations import Solved
from tildefit.stats.penalties import Grid, Penalty, descend_path
from tildefit.stats.response import with_positive_weights
from tildefit.stats.working import RUNNING, Loss, Weigh, Working
from tildefit.tables.blocks import Sums


@dataclass(frozen=True, eq=False)
class MultinomialSolution:
    coefficients: Floats
    """Classes by columns. The first class has zeros, unless there is a penalty."""
    aliased: Mask
    probe: Floats
    covariance: Covariance | None
    """Of the classes after the first, stacked."""
    separated: Mask
    """Classes by columns."""
    rows: int
    deviance: float
    null_deviance: float
    iterations: int
    converged: bool
    penalty: Penalty | None = None

    @property
    def baseline(self) -> int:
        """The number of classes that have no coefficients."""
        return 0 if self.penalty else 1

    @property
    def std_err(self) -> Floats:
        shape = self.coefficients[self.baseline :].shape
        if self.covariance is None:
            return np.full(shape, np.nan)
        return np.sqrt(self.covariance.diagonal).reshape(shape)

    @property
    def log_likelihood(self) -> float:
        return -self.deviance / 2

    @property
    def parameters(self) -> float:
        classes, columns = len(self.coefficients), int(np.count_nonzero(~self.aliased))
        return math.nan if self.penalty else (classes - 1) * columns


def log_probabilities(coefficients: Floats, batch: Batch) -> Floats:
    """Classes by rows, from coefficients for the columns of Z."""
    etas = np.array([batch.z.times(row) for row in coefficients])
    etas -= etas.max(axis=0)
    return np.asarray(etas - np.log(np.exp(etas).sum(axis=0)))


@dataclass(frozen=True, eq=False)
class _Multinomial:
    class_weights: Floats
    rows: int
    baseline: int
    """1 if the first class has no coefficients, else 0."""
    is_canonical = True

    @property
    def predictors(self) -> int:
        return len(self.class_weights) - self.baseline

    @property
    def magnitude(self) -> float:
        return float(self.class_weights.sum())

    @property
    def unit(self) -> float:
        return self.magnitude / self.rows

    def dispersion(self, loss: Loss) -> float:
        return min(loss.deviance / self.rows, 1.0)

    def by_class(self, stacked: Floats) -> Floats:
        rows = stacked.reshape(self.predictors, len(stacked) // self.predictors)
        return np.pad(rows, ((self.baseline, 0), (0, 0)))

    def at(self, coefficients: Floats, batch: Batch) -> Working:
        logarithms = log_probabilities(self.by_class(coefficients), batch)
        observed = batch.response == np.arange(len(logarithms))[:, None]
        deviance = -2 * batch.total(np.einsum("ki,ki->i", logarithms, observed))
        chances = np.exp(np.maximum(logarithms[self.baseline :], -300.0))
        shortfalls = -np.expm1(logarithms[self.baseline :])
        scores = batch.weighted(np.where(observed[self.baseline :], shortfalls, -chances))
        coupling = chances if batch.weights is None else chances * np.sqrt(batch.weights)
        return Working(batch.weighted(chances), scores, Loss(deviance, deviance), coupling)

    def starts(self) -> Sequence[Weigh]:
        return [self._from_zero]

    def _from_zero(self, batch: Batch) -> Working:
        return self.at(np.zeros(self.predictors * batch.z.width), batch)

    def runaways(self, origin: Floats, step: Floats, batch: Batch) -> Sums:
        weights = batch.weighted(np.exp(log_probabilities(self.by_class(origin), batch)))
        changes = np.array([batch.z.times(row) for row in self.by_class(step)])
        changes -= np.take_along_axis(changes, batch.response.astype(np.intp)[None], axis=0)
        runs = (changes < -RUNNING) & (weights > 0)
        return Sums(np.array([np.count_nonzero(runs), (weights * changes**2)[~runs].sum()]))

    def no_start(self) -> str:
        return "the columns are too large to multiply; scale them"

    def null_deviance(self, intercept: bool) -> float:
        shares = self.class_weights / self.magnitude
        logarithms = np.log(shares) if intercept else np.full(len(shares), -math.log(len(shares)))
        return -2 * float(self.class_weights @ logarithms)


def _class_weights(classes: int, batch: Batch) -> Sums:
    totals = np.bincount(batch.response.astype(np.intp), batch.weights, classes)
    return Sums(totals.astype(np.float64))


def _likelihood(encoded: Encoded, classes: Sequence[str], baseline: int) -> _Multinomial:
    totals = encoded.batches.reduce(partial(_class_weights, len(classes))).totals
    if not totals.all():
        raise DataError(f"the class {classes[int(totals.argmin())]!r} has only rows of weight 0")
    return _Multinomial(totals, encoded.rows, baseline)


def fit_multinomial(
    encoded: Encoded, classes: Sequence[str], stopping: Stopping, limits: Limits
) -> MultinomialSolution:
    encoded = with_positive_weights(encoded)
    likelihood = _likelihood(encoded, classes, baseline=1)
    shape = likelihood.predictors, encoded.width
    solvers.require_room(encoded, limits)
    solve = _exactly if solvers.fits_densely(math.prod(shape), limits) else _iteratively
    solved, optimum, step = solve(encoded, likelihood, stopping)
    separated = np.zeros(shape, dtype=bool)
    if optimum.separated:
        separated = runaway_columns(step.reshape(shape), encoded) & ~solved.aliased
    return _solution(likelihood, encoded, solved, optimum, separated.ravel())


def _exactly(
    encoded: Encoded, likelihood: _Multinomial, stopping: Stopping
) -> tuple[Solved, Optimum, Floats]:
    """The last of the results is the last step, for the columns of X."""
    count, width = likelihood.predictors, encoded.width
    # Every class shares the columns, so their aliasing and conditioning are settled once.
    columns = examined(encoded.written_out() if encoded.is_small() else encoded)
    _, aliased, probe, _ = columns.solved(np.zeros(width))
    rebased, basis = columns.rebased()
    equations = GeneralEquations(rebased, count, written_out=True)
    optimum = Minimiser(equations, likelihood).minimise(None, stopping)

    def in_x(stacked: Floats) -> Floats:
        by_class = stacked.reshape(*stacked.shape[:-1], count, len(basis))
        return (by_class @ basis).reshape(*stacked.shape[:-1], count * width)

    curvature = np.array(equations.expansion.curvature)
    np.fill_diagonal(curvature, curvature.diagonal() * (1 + 1e-13))
    root = orthonormalise(curvature, np.zeros(len(curvature)), amplified=1e16).root
    solved = Solved(in_x(optimum.coefficients), aliased, probe, Covariance(in_x(root)))
    return solved, optimum, in_x(optimum.last.step)


def _iteratively(
    encoded: Encoded, likelihood: _Multinomial, stopping: Stopping
) -> tuple[Solved, Optimum, Floats]:
    count, (conditioned, restored) = likelihood.predictors, with_dense_residuals(encoded)
    equations = GeneralEquations(conditioned, count, written_out=False)
    optimum = Minimiser(equations, likelihood).minimise(None, stopping)
    coefficients, step = (
        restored(x.reshape(count, -1)).ravel() for x in (optimum.coefficients, optimum.last.step)
    )
    is_open, probe = undetermined(conditioned)
    return Solved(coefficients, is_open, restored(probe), None), optimum, step


def multinomial_path(
    encoded: Encoded, classes: Sequence[str], grid: Grid, stopping: Stopping, limits: Limits
) -> Iterator[MultinomialSolution]:
    """As in glmnet, every class has coefficients, so that their order cannot matter."""
    encoded = with_positive_weights(encoded)
    likelihood, width = _likelihood(encoded, classes, baseline=0), encoded.width
    if encoded.is_small():
        encoded = encoded.written_out()
    for penalty, optimum in descend_path(encoded, likelihood, grid, stopping, limits):
        coefficients = optimum.coefficients
        if encoded.intercept:
            coefficients[::width] -= coefficients[::width].mean()
        solved = Solved(coefficients, np.zeros(width, dtype=bool), np.zeros(width), None)
        none = np.zeros(len(coefficients), dtype=bool)
        yield replace(_solution(likelihood, encoded, solved, optimum, none), penalty=penalty)


def _solution(
    likelihood: _Multinomial, encoded: Encoded, solved: Solved, optimum: Optimum, separated: Mask
) -> MultinomialSolution:
    return MultinomialSolution(
        likelihood.by_class(solved.coefficients),
        solved.aliased,
        solved.probe,
        solved.covariance,
        likelihood.by_class(separated.astype(np.float64)) > 0,
        likelihood.rows,
        optimum.loss.deviance,
        likelihood.null_deviance(encoded.intercept),
        optimum.iterations,
        optimum.converged,
    )
