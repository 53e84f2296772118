"""How well predictions match outcomes: errors, confusion, and the curves that rank rows.

A row with a share of successes counts as its weight in trials, some of each outcome.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from tildefit.matrix.batch import Batch, Encoded
from tildefit.runtime.arrays import Floats
from tildefit.runtime.errors import DataError
from tildefit.stats.families import Family
from tildefit.stats.glm import Solution
from tildefit.stats.multinomial import MultinomialSolution, log_probabilities
from tildefit.tables.blocks import Sums

_TIED = 1e-13  # equal rows can differ by this share, as BLAS rounds by a row's place in its block


def mean_errors(encoded: Encoded, solution: Solution) -> tuple[float, float]:
    """The weighted root mean squared error, and mean absolute error."""
    sums = partial(_errors, solution.family, encoded.columns.times(solution.coefficients))
    weight, squared, absolute = encoded.batches.reduce(sums).totals
    return math.sqrt(squared / weight), absolute / weight


def _errors(family: Family, coefficients: Floats, batch: Batch) -> Sums:
    errors = np.abs(batch.response - family.link.mu(batch.predictor(coefficients)))
    return Sums(np.array([batch.total(x) for x in (np.ones(len(errors)), errors**2, errors)]))


class Confusion(NamedTuple):
    weights: Floats
    """Observed classes by predicted classes."""

    @property
    def accuracy(self) -> float:
        return float(self.weights.trace() / self.weights.sum())

    @property
    def precisions(self) -> Floats:
        return _ratio(self.weights.diagonal(), self.weights.sum(axis=0))

    @property
    def recalls(self) -> Floats:
        return _ratio(self.weights.diagonal(), self.weights.sum(axis=1))

    def metrics(self) -> dict[str, float]:
        """Precision and recall are the means over the classes that have one."""
        precision, recall = (float(np.nanmean(x)) for x in (self.precisions, self.recalls))
        return {"accuracy": self.accuracy, "precision": precision, "recall": recall}


def class_confusion(encoded: Encoded, solution: MultinomialSolution) -> Confusion:
    in_z = np.array([encoded.columns.times(row) for row in solution.coefficients])
    return Confusion(encoded.batches.reduce(partial(_class_pairs, in_z)).totals)


def _class_pairs(coefficients: Floats, batch: Batch) -> Sums:
    count, likeliest = len(coefficients), log_probabilities(coefficients, batch).argmax(axis=0)
    pairs = batch.response.astype(np.intp) * count + likeliest
    return Sums(np.bincount(pairs, batch.weights, count**2).reshape(count, count) * 1.0)


@dataclass(frozen=True, eq=False)
class Ranking:
    """The distinct predictions from the highest down, with the totals of the rows that have each.

    Under a log link an offset is an exposure: a row is ranked by its rate, and weighs its exposure.
    """

    predictions: Floats
    weights: Floats
    observed: Floats

    @staticmethod
    def of(encoded: Encoded, solution: Solution) -> "Ranking":
        rows = partial(_outcomes, solution.family, encoded.columns.times(solution.coefficients))
        predictions, weights, observed = np.hstack(encoded.batches.reduce(rows).pieces)
        order = np.argsort(-predictions)
        ranked = predictions[order]
        starts = np.flatnonzero(np.diff(ranked, prepend=np.inf) < -_TIED * np.abs(ranked))
        totals = (np.add.reduceat(x[order], starts) for x in (weights, observed))
        return Ranking(np.minimum.reduceat(ranked, starts), *totals)

    def confusion(self, threshold: float) -> Confusion:
        """An event is predicted at the threshold and above."""
        is_event = (self.predictions >= threshold).astype(np.intp)
        by_outcome = self.weights - self.observed, self.observed
        return Confusion(np.array([np.bincount(is_event, x, 2) for x in by_outcome], np.float64))

    def roc(self) -> tuple[Floats, Floats, Floats]:
        """Thresholds from infinity down, and the false and the true positive rates."""
        thresholds = np.append(np.inf, self.predictions)
        return thresholds, _shares(self.weights - self.observed), _shares(self.observed)

    @property
    def auc(self) -> float:
        return _area(*self.roc()[1:])

    @property
    def gini(self) -> float:
        """Twice the area between the Lorenz curve and the diagonal."""
        return 2 * _area(_shares(self.weights), _shares(self.observed)) - 1

    def lift(self, bins: int) -> tuple[Floats, Floats, Floats, Floats]:
        """For bins of equal weight, the lowest first: weight, mean prediction and outcome, lift.

        Tied rows that straddle an edge are shared out, so that their order cannot matter.
        """
        reached, edges = _shares(self.weights), np.linspace(0, 1, bins + 1)
        weight = np.full(bins, self.weights.sum() / bins)
        predicted, observed = (
            np.diff(np.interp(edges, reached, _running(x)))[::-1] / weight
            for x in (self.predictions * self.weights, self.observed)
        )
        return weight, predicted, observed, _ratio(observed, observed.mean())


@dataclass(frozen=True)
class _Gathered:
    pieces: list[Floats]

    def merge(self, other: Self) -> "_Gathered":
        return _Gathered(self.pieces + other.pieces)


def _outcomes(family: Family, coefficients: Floats, batch: Batch) -> _Gathered:
    if batch.offset is not None and family.link.name == "log" and not family.is_share:
        eta, exposure = batch.z.times(coefficients), np.exp(batch.offset)
    else:
        eta, exposure = batch.predictor(coefficients), np.ones(batch.z.rows)
    predictions = family.link.mu(eta)
    if not (is_finite := np.isfinite(predictions)).all():
        row = int(batch.positions[int(is_finite.argmin())])
        raise DataError(f"the mean of row {row} (from 0) is infinite or undefined", row=row)
    columns = predictions, batch.weighted(exposure), batch.weighted(batch.response)
    return _Gathered([np.array(columns)])


def _running(amounts: Floats) -> Floats:
    return np.append(0.0, amounts.cumsum())


def _shares(amounts: Floats) -> Floats:
    running = _running(amounts)
    return _ratio(running, running[-1])


def _ratio(parts: Floats, wholes: Floats | float) -> Floats:
    """NaN where there is no whole to be a part of."""
    return parts / np.where(np.greater(wholes, 0), wholes, np.nan)


def _area(x: Floats, y: Floats) -> float:
    return float(np.diff(x) @ (y[1:] + y[:-1]) / 2)
