"""A fitted generalised linear model."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tildefit import comparison, evaluation, inference
from tildefit.display import Summary
from tildefit.likelihood_model import LikelihoodModel
from tildefit.matrix.batch import Batch
from tildefit.model import index_of, scored, warn_if_not_estimable, without_infinities
from tildefit.piecewise import Out, is_piecewise
from tildefit.relativities import relativities
from tildefit.runtime.arrays import Floats
from tildefit.runtime.errors import choose, counted
from tildefit.runtime.libraries import pd
from tildefit.runtime.options import refuse_unknown
from tildefit.stats.families import NegativeBinomial
from tildefit.stats.glm import Solution
from tildefit.stats.links import LINKS, Link
from tildefit.summary import summarise_glm
from tildefit.tables.opening import open_table
from tildefit.troubles import overdispersion

if TYPE_CHECKING:
    from tildefit.pmml.writing_models import DesignWriter


@dataclass(frozen=True, eq=False, repr=False)
class GLM(LikelihoodModel):
    """A design and its solution. It holds no rows, and never changes."""

    _solution: Solution

    @property
    def family(self) -> str:
        return self._solution.family.name

    @property
    def link(self) -> str:
        return self._solution.family.link.name

    @property
    def theta(self) -> float | None:
        """The negative binomial's shape: its variance is mu + mu² / theta."""
        family = self._solution.family
        return family.theta if isinstance(family, NegativeBinomial) else None

    @property
    def coef(self) -> pd.Series[float]:
        """NaN for a column that is aliased."""
        return self._by_column(self._solution.coefficients, "coef")

    @property
    def std_err(self) -> pd.Series[float]:
        """NaN under a penalty, where they have no accepted meaning."""
        inference.warn_if_too_wide(self._solution)
        return self._by_column(self._solution.std_err, "std_err")

    @property
    def dispersion(self) -> float:
        return self._solution.dispersion

    @property
    def overdispersion(self) -> float:
        """Pearson's chi-squared over `df_residual`: near 1 if a Poisson or binomial fits."""
        return overdispersion(self._solution)

    @property
    def df_residual(self) -> int:
        return self._solution.df_residual

    @property
    def df_null(self) -> int:
        return self.n_obs - self._schema.intercept

    def summary(self) -> Summary:
        return summarise_glm(self._schema, self._solution, self._options, self.dropped)

    @refuse_unknown
    def predict(
        self,
        data: Any,
        *,
        scale: str = "response",
        unseen: str | None = None,
        threads: int | None = None,
        out: Out = None,
        keep: Sequence[str] = (),
    ) -> Any:
        """One value for each row, on the `"response"` or the `"link"` scale, offset included.

        A row with a missing value gets NaN. A level that training did not see is an error, unless
        `unseen` is `"nan"` or `"baseline"`. With `out`, the results are written to that file as
        they come, beside the columns in `keep`. On Spark or Dask they stay there.
        """
        solution, table = self._solution, open_table(data)
        if is_piecewise(table, out):
            return self._piecewise(
                self.predict, table, out, keep, scale=scale, unseen=unseen, threads=threads
            )
        link = choose("scale", scale, {"response": solution.family.link, "link": LINKS["identity"]})
        encoded = self._encode(table, unseen, threads)
        values = scored(
            table, encoded, partial(_predict, link, encoded.columns.times(solution.coefficients))
        )
        values = without_infinities(values, encoded)
        warn_if_not_estimable(table, encoded, solution.probe, not solution.is_iterative)
        return pd.Series(values, index_of(table), name="prediction", copy=False)

    def predict_one(self, record: Mapping[str, Any], **options: Any) -> float:
        """`predict` for one record, such as a dict, in microseconds. It takes the same options."""
        if not options and hasattr(record, "keys"):
            with np.errstate(all="ignore"):
                if row := self._records.row(record):
                    coefficients, probe = self._for_records
                    eta: Any = np.float64(row.times(coefficients) + row.offset)
                    mean = float(self._solution.family.link.mu(eta))
                    if math.isfinite(mean) and not (probe and abs(row.times(probe)) > 1e-10):
                        return mean
        return float(self.predict(self._as_table(record), **options).iloc[0])

    @cached_property
    def _for_records(self) -> tuple[list[float], list[float] | None]:
        solution, in_z = self._solution, self._records.columns.times
        return in_z(solution.coefficients).tolist(), in_z(
            solution.probe
        ).tolist() if solution.probe.any() else None

    @refuse_unknown
    def predict_interval(
        self,
        data: Any,
        *,
        level: float = 0.95,
        scale: str = "response",
        kind: str = "mean",
        weights: Any = None,
        unseen: str | None = None,
    ) -> pd.DataFrame:
        """For each row: `prediction`, `std_err`, `lower` and `upper`.

        The interval is made on the link's scale, so its ends are valid means. For a linear model,
        `kind="observation"` adds the variance of a new observation, which may have `weights`.
        """
        return inference.predict_interval(
            self, self._solution, data, level, scale, kind, weights, unseen
        )

    @refuse_unknown
    def coef_table(
        self,
        data: Any = None,
        *,
        level: float = 0.95,
        robust: str | bool | None = None,
        cluster: Any = None,
        weights: Any = None,
    ) -> pd.DataFrame:
        """For each column: its term and level, its estimate, a Wald test and a Wald interval.

        `robust` is `"HC0"` to `"HC3"`, or True for `"HC1"`. `cluster` is a column's name or an
        array, or a list of those. Both are as in R's sandwich, and need the training `data`.
        """
        sandwich = inference.sandwich_of(self, self._solution, data, robust, cluster, weights)
        return inference.coef_table(self, self._solution, level, sandwich)

    @refuse_unknown
    def conf_int(self, *, level: float = 0.95) -> pd.DataFrame:
        """Wald intervals, `lower` and `upper`. R's `confint` profiles the likelihood instead."""
        return self.coef_table(level=level)[["lower", "upper"]]

    @refuse_unknown
    def covariance(
        self,
        data: Any = None,
        *,
        robust: str | bool | None = None,
        cluster: Any = None,
        weights: Any = None,
    ) -> pd.DataFrame:
        """Of the coefficients, written out. The options are those of `coef_table`."""
        sandwich = inference.sandwich_of(self, self._solution, data, robust, cluster, weights)
        return inference.covariance(self, self._solution, sandwich)

    @refuse_unknown
    def std_errors(
        self, data: Any, columns: str | Iterable[str], *, weights: Any = None
    ) -> pd.DataFrame:
        """The `estimate` and exact `std_err` of some columns, in a model too wide to keep them.

        Each costs about as much as a fit, on the training `data`.
        """
        return inference.std_errors(self, self._solution, data, columns, weights)

    @refuse_unknown
    def relativities(self, *, level: float = 0.95) -> pd.DataFrame:
        """What each level multiplies the mean, or the odds, by. Base levels are shown, at 1."""
        return relativities(self._schema, self._solution, level)

    @refuse_unknown
    def drop1(self, data: Any, *, weights: Any = None) -> pd.DataFrame:
        """Test each term that lies within no other, by fitting the training rows without it."""
        return comparison.drop1(self, self._solution, self.aic, data, weights)

    @refuse_unknown
    def residuals(
        self, data: Any, *, kind: str = "deviance", weights: Any = None, unseen: str | None = None
    ) -> pd.Series[float]:
        """`"deviance"`, `"pearson"`, `"working"` or `"response"`. An incomplete row gets NaN."""
        return evaluation.residuals(self, self._solution, data, kind, weights, unseen)

    @refuse_unknown
    def evaluate(
        self, data: Any, *, threshold: float = 0.5, weights: Any = None, unseen: str | None = None
    ) -> pd.DataFrame:
        """The `value` of each metric that suits the family, on training rows or new ones."""
        return evaluation.evaluate(self, self._solution, data, threshold, weights, unseen)

    @refuse_unknown
    def confusion_matrix(
        self, data: Any, *, threshold: float = 0.5, weights: Any = None, unseen: str | None = None
    ) -> pd.DataFrame:
        """Total weights, observed by predicted. An event is predicted from the threshold up."""
        return evaluation.confusion_matrix(self, self._solution, data, threshold, weights, unseen)

    @refuse_unknown
    def lift(
        self, data: Any, *, bins: int = 10, weights: Any = None, unseen: str | None = None
    ) -> pd.DataFrame:
        """Mean `predicted` and `observed` in bins of equal `weight`, the lowest predictions first.

        `lift` is a bin's observed mean over that of all the rows. Under a log link an offset is
        an exposure, which is part of the weight, and the means are rates.
        """
        return evaluation.lift(self, self._solution, data, bins, weights, unseen)

    @refuse_unknown
    def roc(self, data: Any, *, weights: Any = None, unseen: str | None = None) -> pd.DataFrame:
        """The `false_positive_rate` and `true_positive_rate` at each `threshold`, highest first."""
        return evaluation.roc(self, self._solution, data, weights, unseen)

    def __repr__(self) -> str:
        size = f"{counted(self.n_obs, 'row')}, {counted(self._solution.rank, 'coefficient')}"
        return f"<GLM {self.formula!r}: {self.family}, {self.link} link, {size}>"

    def _as_pmml(self, writer: DesignWriter) -> Any:
        """A classifier, unless the response may have been a share."""
        family, response = self._solution.family, self._schema.response
        assert response
        is_plain = family.name == "binomial" and response.size == 1 and not self._schema.weights
        has_classes = family.is_share and (response.levels or response.is_logical or is_plain)
        return writer.glm(family, self._solution.coefficients, self._classes if has_classes else ())

    def _by_column(self, values: Floats, name: str) -> pd.Series[float]:
        values = np.where(self._solution.aliased, np.nan, values)
        return pd.Series(values, self._column_index.view(), name=name, copy=False)


def _predict(link: Link, coefficients: Floats, batch: Batch) -> Floats:
    return link.mu(batch.predictor(coefficients))
