"""Classifiers that give each class a linear score: naive Bayes, and support vector machines."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tildefit.matrix.batch import Batch, Encoded
from tildefit.runtime.arrays import Floats
from tildefit.runtime.errors import DataError
from tildefit.runtime.limits import Limits
from tildefit.stats.metrics import Confusion
from tildefit.stats.newton import Stopping
from tildefit.stats.penalties import Grid, descend_path
from tildefit.stats.response import with_positive_weights
from tildefit.stats.working import Loss, Weigh, Working
from tildefit.tables.blocks import Sums


@dataclass(frozen=True, eq=False)
class LinearScores:
    coefficients: Floats
    """Classes by columns."""
    biases: Floats
    """Added to each class's score."""
    class_weights: Floats
    rows: int
    strength: float
    """The smoothing, or the penalty."""
    iterations: int = 1
    converged: bool = True

    def scorer(self, encoded: Encoded) -> Callable[[Batch], Floats]:
        """Gives classes by rows."""
        return partial(_scores, [encoded.columns.times(x) for x in self.coefficients], self.biases)

    def confusion(self, encoded: Encoded) -> Confusion:
        return Confusion(encoded.batches.reduce(partial(_class_pairs, self.scorer(encoded))).totals)


def _scores(coefficients: Sequence[Floats], biases: Floats, batch: Batch) -> Floats:
    return np.array([batch.z.times(row) for row in coefficients]) + biases[:, None]


def _class_pairs(scorer: Callable[[Batch], Floats], batch: Batch) -> Sums:
    count = len(scores := scorer(batch))
    pairs = batch.response.astype(np.intp) * count + scores.argmax(axis=0)
    return Sums(np.bincount(pairs, batch.weights, count**2).reshape(count, count) * 1.0)


def _class_sums(classes: int, with_columns: bool, batch: Batch) -> Sums:
    """For each class: the sums of Z if they are wanted, the negative values, and the weight."""
    z, result = batch.z, np.zeros((classes, batch.z.width * with_columns + 2))
    result[:, -1] = np.bincount(batch.response.astype(np.intp), batch.weights, classes)
    if with_columns:
        values = [
            z.dense,
            *(part.values for part in z.coded),
            z.sparse if z.sparse is None else z.sparse.data,
        ]
        result[0, -2] = sum(x.min(initial=0) < 0 for x in values if x is not None)
        weights = batch.weighted(np.ones(z.rows))
        result[:, :-2] = z.group_sums(batch.response.astype(np.uint32), classes, weights)
    return Sums(result)


def _surveyed(encoded: Encoded, classes: Sequence[str], with_columns: bool) -> Floats:
    sums = encoded.batches.reduce(partial(_class_sums, len(classes), with_columns)).totals
    if not sums[:, -1].all():
        raise DataError(
            f"the class {classes[int(sums[:, -1].argmin())]!r} has no row with a weight above 0"
        )
    return sums


def fit_naive_bayes(encoded: Encoded, classes: Sequence[str], smoothing: float) -> LinearScores:
    """The multinomial kind, in one pass: each column is a count of something."""
    sums = _surveyed(encoded := with_positive_weights(encoded), classes, with_columns=True)
    if sums[0, -2]:
        raise DataError("naive Bayes takes counts, and some values are negative; try bands(x)")
    counts = np.array([encoded.columns.transposed_times(row[:-2]) for row in sums]) + smoothing
    if not np.isfinite(counts.sum()):
        raise DataError("some values are too large to add up")
    chances, weights = counts / counts.sum(axis=1, keepdims=True), sums[:, -1]
    return LinearScores(
        np.log(chances), np.log(weights / weights.sum()), weights, encoded.rows, smoothing
    )


@dataclass(frozen=True)
class _SquaredHinge:
    """One class against the rest. It stands in for a likelihood, with the loss as its deviance."""

    chosen: int
    magnitude: float
    rows: int
    predictors = 1
    is_canonical = False

    @property
    def unit(self) -> float:
        return self.magnitude / self.rows

    def dispersion(self, loss: Loss) -> float:
        return self.unit

    def at(self, coefficients: Floats, batch: Batch) -> Working:
        sides = np.where(batch.response == self.chosen, 1.0, -1.0)
        shortfalls = np.maximum(1 - sides * batch.z.times(coefficients), 0)
        loss, weights = batch.total(shortfalls**2), batch.weighted(np.sign(shortfalls))
        return Working(weights, weights * sides * shortfalls, Loss(loss, loss))

    def starts(self) -> Sequence[Weigh]:
        return [self._from_zero]

    def _from_zero(self, batch: Batch) -> Working:
        return self.at(np.zeros(batch.z.width), batch)

    def runaways(self, origin: Floats, step: Floats, batch: Batch) -> Sums:
        return Sums(np.zeros(2))

    def no_start(self) -> str:
        return "the columns are too large to multiply; scale them"


def fit_svm(
    encoded: Encoded,
    classes: Sequence[str],
    penalty: float | None,
    l1_ratio: float,
    standardize: bool,
    stopping: Stopping,
    limits: Limits,
) -> LinearScores:
    """Each class against the rest, or of two the later against the earlier, whose score is 0."""
    weights = _surveyed(encoded := with_positive_weights(encoded), classes, False)[:, -1]
    total = float(weights.sum())
    strength = penalty or 1 / (2 * total)  # the customary C = 1
    grid = Grid(strengths=[strength], l1_ratio=l1_ratio, standardize=standardize)
    encoded = encoded.written_out() if encoded.is_small() else encoded
    coefficients, optima = np.zeros((len(classes), encoded.width)), []
    for number in range(len(classes) == 2, len(classes)):
        hinge = _SquaredHinge(number, total, encoded.rows)
        ((_, optimum),) = descend_path(encoded, hinge, grid, stopping, limits)
        coefficients[number] = optimum.coefficients
        optima.append(optimum)
    iterations, converged = max(x.iterations for x in optima), all(x.converged for x in optima)
    return LinearScores(
        coefficients, np.zeros(len(classes)), weights, encoded.rows, strength, iterations, converged
    )
