"""A fitted logistic model of several classes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tildefit import comparison, evaluation, inference
from tildefit.display import Summary
from tildefit.likelihood_model import LikelihoodModel
from tildefit.matrix.batch import Batch
from tildefit.model import best_labels, index_of, scored, warn_if_not_estimable
from tildefit.piecewise import Out, is_piecewise
from tildefit.runtime.arrays import Floats
from tildefit.runtime.errors import counted
from tildefit.runtime.libraries import pd
from tildefit.runtime.options import refuse_unknown
from tildefit.stats.multinomial import MultinomialSolution, log_probabilities
from tildefit.summary import summarise_multinomial
from tildefit.tables.columns import Level
from tildefit.tables.opening import open_table

if TYPE_CHECKING:
    from tildefit.pmml.writing_models import DesignWriter


@dataclass(frozen=True, eq=False, repr=False)
class Multinomial(LikelihoodModel):
    """Log odds of each class against the first. Under a penalty every class has coefficients."""

    _solution: MultinomialSolution

    family = "multinomial"

    @property
    def classes(self) -> tuple[Level, ...]:
        return self._classes

    @property
    def coef(self) -> pd.DataFrame:
        """Columns of the design by classes."""
        return self._by_class(self._solution.coefficients[self._solution.baseline :])

    @property
    def std_err(self) -> pd.DataFrame:
        """NaN under a penalty, and for a model too wide for its covariance to be written out."""
        return self._by_class(self._solution.std_err)

    def summary(self) -> Summary:
        return summarise_multinomial(self._schema, self._solution, self._options, self.dropped)

    @refuse_unknown
    def predict_proba(
        self,
        data: Any,
        *,
        unseen: str | None = None,
        threads: int | None = None,
        out: Out = None,
        keep: Sequence[str] = (),
    ) -> Any:
        """Rows by classes. A row with a missing value gets NaN."""
        solution, table = self._solution, open_table(data)
        if is_piecewise(table, out):
            return self._piecewise(
                self.predict_proba, table, out, keep, unseen=unseen, threads=threads
            )
        encoded = self._encode(table, unseen, threads)
        in_z = np.array([encoded.columns.times(row) for row in solution.coefficients])
        chances = scored(table, encoded, partial(_probabilities, in_z))
        warn_if_not_estimable(table, encoded, solution.probe, solution.covariance is not None)
        return pd.DataFrame(chances.T, index_of(table), list(self.classes), copy=False)

    @refuse_unknown
    def predict(
        self,
        data: Any,
        *,
        unseen: str | None = None,
        threads: int | None = None,
        out: Out = None,
        keep: Sequence[str] = (),
    ) -> Any:
        """The likeliest class of each row."""
        table = open_table(data)
        if is_piecewise(table, out):
            return self._piecewise(self.predict, table, out, keep, unseen=unseen, threads=threads)
        return best_labels(self.predict_proba(table, unseen=unseen, threads=threads))

    def coef_table(self, *, level: float = 0.95) -> pd.DataFrame:
        """By class and column: the term and level, the estimate, a Wald test and an interval."""
        return inference.coef_table(self, self._solution, level)

    @refuse_unknown
    def conf_int(self, *, level: float = 0.95) -> pd.DataFrame:
        """Wald intervals, `lower` and `upper`, by class and column."""
        return self.coef_table(level=level)[["lower", "upper"]]

    @refuse_unknown
    def covariance(self) -> pd.DataFrame:
        """Of the coefficients, by class and column."""
        return inference.covariance(self, self._solution)

    @refuse_unknown
    def drop1(self, data: Any, *, weights: Any = None) -> pd.DataFrame:
        """Test each term that lies within no other, by fitting the training rows without it."""
        return comparison.drop1(self, self._solution, self.aic, data, weights)

    @refuse_unknown
    def evaluate(
        self, data: Any, *, weights: Any = None, unseen: str | None = None
    ) -> pd.DataFrame:
        """The deviance, the accuracy, and the means over the classes of precision and recall."""
        return evaluation.evaluate_classes(self, self._solution, data, weights, unseen)

    @refuse_unknown
    def confusion_matrix(
        self, data: Any, *, weights: Any = None, unseen: str | None = None
    ) -> pd.DataFrame:
        """Total weights, the observed class by the likeliest."""
        return evaluation.class_confusion_matrix(self, self._solution, data, weights, unseen)

    def predict_one(self, record: Mapping[str, Any], **options: Any) -> Level | None:
        """`predict` for one record, such as a dict. A missing value gives None."""
        if not options and hasattr(record, "keys") and not self._solution.probe.any():
            with np.errstate(all="ignore"):
                row = self._records.row(record)
            if row and math.isfinite(sum(etas := [row.times(x) for x in self._for_records])):
                return self.classes[etas.index(max(etas))]
        code = self.predict(self._as_table(record), **options).cat.codes.iloc[0]
        return None if code < 0 else self.classes[code]

    @cached_property
    def _for_records(self) -> list[list[float]]:
        return [self._records.columns.times(x).tolist() for x in self._solution.coefficients]

    def __repr__(self) -> str:
        size = f"{len(self.classes)} classes, {counted(self.n_obs, 'row')}"
        return f"<Multinomial {self.formula!r}: {size}>"

    def _as_pmml(self, writer: DesignWriter) -> Any:
        return writer.multinomial(self._solution.coefficients, self.classes)

    def _by_class(self, values: Floats) -> pd.DataFrame:
        values = np.where(self._solution.aliased, np.nan, values)
        classes = list(self.classes[self._solution.baseline :])
        return pd.DataFrame(values.T, self._column_index.view(), classes)


def _probabilities(coefficients: Floats, batch: Batch) -> Floats:
    return np.exp(log_probabilities(coefficients, batch))
