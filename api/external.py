"""Another library's estimator, fitted to our sparse matrix and kept beside the frozen design."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from tildefit.display import Summary
from tildefit.formula.design import written_out
from tildefit.model import Model, index_of
from tildefit.runtime.errors import FitError, OptionError
from tildefit.runtime.libraries import pd
from tildefit.runtime.options import refuse_unknown
from tildefit.summary import design_facts
from tildefit.tables.columns import Level
from tildefit.tables.levels import spell
from tildefit.tables.opening import cluster_of, open_table


def labels_of(levels: Sequence[Level]) -> np.ndarray:
    """The classes as an estimator sees them, so that its `class_weight` can name them."""
    labels = np.array(levels)
    # scikit-learn takes fractions for a continuous response.
    return (
        np.array([spell(x) for x in levels])
        if labels.dtype.kind in "fO" and not _are_whole(levels)
        else labels
    )


def refusal(estimator: object, error: Exception) -> FitError:
    return FitError(f"{type(estimator).__name__} refused the matrix: {error}")


def _are_whole(levels: Sequence[Level]) -> bool:
    return all(isinstance(x, float) and x.is_integer() and abs(x) < 2**53 for x in levels)


@dataclass(frozen=True, eq=False, repr=False)
class External(Model):
    """Each method gives a result for each row of the data, with NaN where a row is unusable."""

    estimator: Any
    """The fitted copy of the one that was given."""
    n_obs: int

    def summary(self) -> Summary:
        facts = list(design_facts(self._schema, self.n_obs, self.dropped))
        facts.append(("Estimator", " ".join(repr(self.estimator).split())))
        return Summary(type(self.estimator).__name__, facts, ["", ""], [], [], [])

    @refuse_unknown
    def predict(self, data: Any, *, unseen: str | None = None) -> Any:
        """A Series or, for a response of several columns, a DataFrame."""
        results = self._applied("predict", data, unseen)
        if results.shape[1] > 1:
            return results
        predictions = results.iloc[:, 0].rename("prediction")
        if not self._levels:
            return predictions
        codes = pd.Index(labels_of(self._levels).tolist(), dtype=object).get_indexer(
            pd.Index(predictions)
        )
        classes: Any = self._levels
        labels = pd.Categorical.from_codes(codes, classes)
        return pd.Series(labels, results.index, name="prediction")

    @refuse_unknown
    def predict_proba(self, data: Any, *, unseen: str | None = None) -> pd.DataFrame:
        chances = self._applied("predict_proba", data, unseen)
        if not self._levels:
            return chances
        # The estimator sorts its classes, and has not met a logical's unused one.
        chances = chances.set_axis(pd.Index(self.estimator.classes_.tolist(), dtype=object), axis=1)
        labels = pd.Index(labels_of(self._levels).tolist(), dtype=object)
        chances = chances.reindex(columns=labels, fill_value=0.0).mask(
            chances.isna().any(axis=1), axis=0
        )
        return chances.set_axis(list(self._levels), axis=1)

    @refuse_unknown
    def transform(self, data: Any, *, unseen: str | None = None) -> pd.DataFrame:
        return self._applied("transform", data, unseen)

    def predict_one(self, record: Mapping[str, Any], **options: Any) -> Any:
        """`predict` for one record. A missing value gives NaN or, for a class, None."""
        result = self.predict(self._as_table(record), **options).to_numpy().tolist()[0]
        return None if self._levels and pd.isna(result) else result

    def save(self, target: Any) -> NoReturn:
        raise OptionError("an estimator cannot be saved as JSON; pickle this, or save its design")

    def __repr__(self) -> str:
        return f"<External {self.formula!r}: {self.estimator!r}>"

    @property
    def _levels(self) -> tuple[Level, ...]:
        return (self._schema.response and self._schema.response.levels) or ()

    def _applied(self, method: str, data: Any, unseen: str | None) -> pd.DataFrame:
        if not hasattr(self.estimator, method):
            raise OptionError(f"{type(self.estimator).__name__} has no {method}()")
        if cluster_of(table := open_table(data)):
            raise OptionError("an estimator works in memory; collect the data first")
        policy = self._options.unseen if unseen is None else unseen
        frames, rows, _ = self._encoder.frames(table, policy, self._options.threads)
        matrix = written_out(self._encoder, table, frames, rows, False, policy)
        # An estimator refuses a matrix with no rows, so one of zeros shows the result's shape.
        given = matrix.X if rows else type(matrix.X)((1, matrix.X.shape[1]))
        try:
            results = getattr(self.estimator, method)(given)
        except (TypeError, ValueError) as error:
            raise refusal(self.estimator, error) from error
        results = results.toarray() if hasattr(results, "toarray") else results
        # As objects, large whole numbers stay exact beside the NaN of a missing row.
        kind = object if method == "predict" and self._levels else None
        placed = pd.DataFrame(np.asarray(results)[:rows], matrix.rows, dtype=kind).reindex(
            range(table.rows)
        )
        return placed.set_axis(index_of(table))
