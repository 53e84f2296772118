"""A fitted generalised linear model."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tildefit.display import Summary
from tildefit.matrix.batch import Batch
from tildefit.model import Model, index_of, scored, warn_if_not_estimable, without_infinities
from tildefit.runtime.arrays import Floats, Mask
from tildefit.runtime.errors import choose, counted, warn
from tildefit.runtime.options import refuse_unknown
from tildefit.stats.families import NegativeBinomial
from tildefit.stats.glm import Solution
from tildefit.stats.links import LINKS, Link
from tildefit.summary import summarise_glm
from tildefit.tables.table import Table


@dataclass(frozen=True, eq=False, repr=False)
class GLM(Model):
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
    def penalty(self) -> float:
        return self._solution.penalty.strength if self._solution.penalty else 0.0

    @property
    def coef(self) -> "pd.Series[float]":
        """NaN for a column that is aliased."""
        return self._by_column(self._solution.coefficients, "coef")

    @property
    def std_err(self) -> "pd.Series[float]":
        """NaN under a penalty, where they have no accepted meaning."""
        if self._solution.is_iterative:
            warn("this model is too wide to keep standard errors; use std_errors(data, columns)")
        return self._by_column(self._solution.std_err, "std_err")

    @property
    def deviance(self) -> float:
        return self._solution.deviance

    @property
    def null_deviance(self) -> float:
        return self._solution.null_deviance

    @property
    def log_likelihood(self) -> float:
        """NaN for a family that has none, and for counts that are not whole."""
        return self._solution.log_likelihood

    @property
    def aic(self) -> float:
        return 2 * self._solution.parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return math.log(self.n_obs) * self._solution.parameters - 2 * self.log_likelihood

    @property
    def dispersion(self) -> float:
        return self._solution.dispersion

    @property
    def n_obs(self) -> int:
        """The rows used, not counting those of weight 0."""
        return self._solution.rows

    @property
    def df_residual(self) -> int:
        return self._solution.df_residual

    @property
    def df_null(self) -> int:
        return self.n_obs - self._schema.intercept

    @property
    def iterations(self) -> int:
        return self._solution.iterations

    @property
    def converged(self) -> bool:
        return self._solution.converged

    @property
    def aliased(self) -> list[str]:
        """The columns that repeat earlier ones, or are empty."""
        return self._named(self._solution.aliased)

    @property
    def separated(self) -> list[str]:
        """The columns whose coefficient has no finite estimate."""
        return self._named(self._solution.separated)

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
    ) -> "pd.Series[float]":
        """One value for each row, on the `"response"` or the `"link"` scale, offset included.

        A row with a missing value gets NaN. A level that training did not see is an error, unless
        `unseen` is `"nan"` or `"baseline"`.
        """
        solution, table = self._solution, Table(data)
        link = choose("scale", scale, {"response": solution.family.link, "link": LINKS["identity"]})
        encoded = self._encode(table, unseen, threads)
        values = scored(
            table, encoded, partial(_predict, link, encoded.columns.times(solution.coefficients))
        )
        values = without_infinities(values, encoded)
        warn_if_not_estimable(table, encoded, solution.probe, not solution.is_iterative)
        return pd.Series(values, index_of(table), name="prediction", copy=False)

    def __repr__(self) -> str:
        size = f"{counted(self.n_obs, 'row')}, {counted(self._solution.rank, 'coefficient')}"
        return f"<GLM {self.formula!r}: {self.family}, {self.link} link, {size}>"

    def _named(self, flags: Mask) -> list[str]:
        return [self._schema.columns[j] for j in np.flatnonzero(flags)]

    def _by_column(self, values: Floats, name: str) -> "pd.Series[float]":
        values = np.where(self._solution.aliased, np.nan, values)
        return pd.Series(values, self._column_index.view(), name=name, copy=False)


def _predict(link: Link, coefficients: Floats, batch: Batch) -> Floats:
    return link.mu(batch.predictor(coefficients))
