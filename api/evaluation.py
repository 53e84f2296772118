"""A model's predictions set against what was observed, as tables."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tildefit.matrix.batch import Encoded
from tildefit.model import Model, index_of, scored, warn_if_not_estimable, without_infinities
from tildefit.observed import Fit, any_rows, checked
from tildefit.runtime.errors import OptionError, choose, warn
from tildefit.runtime.libraries import pd
from tildefit.runtime.options import between, whole_number
from tildefit.stats.glm import Solution
from tildefit.stats.held_out import held_out_deviances
from tildefit.stats.metrics import Confusion, Ranking, class_confusion, mean_errors
from tildefit.stats.multinomial import MultinomialSolution
from tildefit.stats.residuals import RESIDUALS, residuals_of
from tildefit.tables.columns import Level
from tildefit.tables.opening import open_table

_MOST_BINS = 10_000


def residuals(
    model: Model, solution: Solution, data: Any, kind: str, weights: Any, unseen: str | None
) -> pd.Series[float]:
    residual, table = choose("kind of residual", kind, RESIDUALS), open_table(data)
    encoded = model._encode_observed(table, weights, unseen)
    if encoded.rows:
        checked(encoded, solution)
    in_z = encoded.columns.times(solution.coefficients)
    values = scored(table, encoded, partial(residuals_of, residual, solution.family, in_z))
    values = without_infinities(values, encoded)
    warn_if_not_estimable(table, encoded, solution.probe, not solution.is_iterative)
    return pd.Series(values, index_of(table), name="residual", copy=False)


def evaluate(
    model: Model, solution: Solution, data: Any, threshold: float, weights: Any, unseen: str | None
) -> pd.DataFrame:
    between("threshold", threshold, 0, 1)
    encoded, family = any_rows(model, solution, data, weights, unseen), solution.family
    metrics = _deviances(encoded, solution)
    metrics["rmse"], metrics["mae"] = mean_errors(encoded, solution)
    if family.support.low >= 0:  # a Lorenz curve is of amounts
        ranking = Ranking.of(encoded, solution)
        if family.is_share:
            confusion = ranking.confusion(threshold)
            metrics |= {"auc": ranking.auc, "accuracy": confusion.accuracy}
            metrics |= {"precision": confusion.precisions[1], "recall": confusion.recalls[1]}
        metrics |= {"gini": ranking.gini, "top_decile_lift": ranking.lift(10)[-1][-1]}
    return by_metric(metrics)


def evaluate_classes(
    model: Model, solution: MultinomialSolution, data: Any, weights: Any, unseen: str | None
) -> pd.DataFrame:
    encoded = any_rows(model, solution, data, weights, unseen)
    return by_metric(_deviances(encoded, solution) | class_confusion(encoded, solution).metrics())


def confusion_matrix(
    model: Model, solution: Solution, data: Any, threshold: float, weights: Any, unseen: str | None
) -> pd.DataFrame:
    _require_events(solution, "a confusion matrix")
    between("threshold", threshold, 0, 1)
    ranking = Ranking.of(any_rows(model, solution, data, weights, unseen), solution)
    return by_class(model._classes, ranking.confusion(threshold))


def class_confusion_matrix(
    model: Model, solution: MultinomialSolution, data: Any, weights: Any, unseen: str | None
) -> pd.DataFrame:
    encoded = any_rows(model, solution, data, weights, unseen)
    return by_class(model._classes, class_confusion(encoded, solution))


def lift(
    model: Model, solution: Solution, data: Any, bins: int, weights: Any, unseen: str | None
) -> pd.DataFrame:
    between("bins", whole_number("bins", bins, 1), 1, _MOST_BINS)
    ranking = Ranking.of(any_rows(model, solution, data, weights, unseen), solution)
    index = pd.RangeIndex(1, bins + 1, name="bin")
    columns = ["weight", "predicted", "observed", "lift"]
    return pd.DataFrame(np.column_stack(ranking.lift(bins)), index, columns)


def roc(
    model: Model, solution: Solution, data: Any, weights: Any, unseen: str | None
) -> pd.DataFrame:
    _require_events(solution, "an ROC curve")
    ranking = Ranking.of(any_rows(model, solution, data, weights, unseen), solution)
    columns = ["threshold", "false_positive_rate", "true_positive_rate"]
    return pd.DataFrame(np.column_stack(ranking.roc()), columns=columns)


def _require_events(solution: Solution, wanted: str) -> None:
    if not solution.family.is_share:
        raise OptionError(f"{wanted} needs a binomial family, not {solution.family.name}")


def _deviances(encoded: Encoded, solution: Fit) -> dict[str, float]:
    deviance, weight = held_out_deviances(encoded, [solution])
    if not np.isfinite(deviance):
        warn("there is no deviance, as some predictions are outside the family's range")
    return {"deviance": deviance, "mean_deviance": deviance / weight}


def by_metric(metrics: dict[str, float]) -> pd.DataFrame:
    return pd.DataFrame({"value": list(metrics.values())}, pd.Index(list(metrics), name="metric"))


def by_class(classes: Sequence[Level], confusion: Confusion) -> pd.DataFrame:
    observed, predicted = (pd.Index(classes, name=x) for x in ("observed", "predicted"))
    return pd.DataFrame(confusion.weights, observed, predicted)
