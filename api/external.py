"""Another library's estimator, fitted to our sparse matrix and kept beside the frozen design."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from tildefit.formula.design import written_out
from tildefit.model import Model, index_of
from tildefit.runtime.errors import OptionError
from tildefit.runtime.libraries import pd
from tildefit.runtime.options import refuse_unknown
from tildefit.tables.opening import cluster_of, open_table


@dataclass(frozen=True, eq=False, repr=False)
class External(Model):
    """Each method gives a result for each row of the data, with NaN where a row is unusable."""

    estimator: Any
    """The fitted copy of the one that was given."""

    @refuse_unknown
    def predict(self, data: Any, *, unseen: str | None = None) -> pd.Series[Any]:
        results = self._applied("predict", data, unseen).iloc[:, 0].rename("prediction")
        if not (self._schema.response and self._schema.response.levels):
            return results
        classes: Any = self._classes
        codes = results.fillna(-1).to_numpy(np.intp)
        labels = pd.Categorical.from_codes(codes, classes)
        return pd.Series(labels, results.index, name="prediction")

    @refuse_unknown
    def predict_proba(self, data: Any, *, unseen: str | None = None) -> pd.DataFrame:
        chances = self._applied("predict_proba", data, unseen)
        return chances.set_axis([self._classes[int(x)] for x in self.estimator.classes_], axis=1)

    @refuse_unknown
    def transform(self, data: Any, *, unseen: str | None = None) -> pd.DataFrame:
        return self._applied("transform", data, unseen)

    def predict_one(self, record: Mapping[str, Any], **options: Any) -> Any:
        return self.predict(self._as_table(record), **options).iloc[0]

    def save(self, target: Any) -> NoReturn:
        raise OptionError("an estimator cannot be saved as JSON; pickle this, or save its design")

    def __repr__(self) -> str:
        return f"<External {self.formula!r}: {self.estimator!r}>"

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
        results = getattr(self.estimator, method)(given)
        results = results.toarray() if hasattr(results, "toarray") else results
        placed = pd.DataFrame(results[:rows], matrix.rows).reindex(range(table.rows))
        return placed.set_axis(index_of(table))
