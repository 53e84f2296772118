"""A fitted generalised linear model."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from tildefit.formula.design import Design
from tildefit.matrix.batch import Batch, Encoded
from tildefit.runtime.arrays import Floats
from tildefit.runtime.errors import choose, counted, warn
from tildefit.scoring import score
from tildefit.stats.glm import Solution
from tildefit.stats.links import LINKS, Link
from tildefit.summary import Summary, summarise_glm

_NOT_ESTIMABLE = 1e-6  # the probe is scaled so that a typical row that sees it gives about 1


@dataclass(frozen=True, eq=False, repr=False)
class GLM:
    """A design and its solution. It holds no rows, and never changes."""

    design: Design
    solution: Solution
    dropped: int
    """Rows left out for missing values."""
    guessed_family: bool = False
    unseen: str = "error"

    @property
    def formula(self) -> str:
        return self.design.formula

    @property
    def family(self) -> str:
        return self.solution.family.name

    @property
    def link(self) -> str:
        return self.solution.family.link.name

    @property
    def coef(self) -> "pd.Series[float]":
        """NaN for a column that is aliased with earlier ones."""
        return self._by_column(self.solution.coefficients, "coef")

    @property
    def std_err(self) -> "pd.Series[float]":
        root = self.solution.covariance_root
        return self._by_column(
            np.sqrt(self.dispersion * np.einsum("ij,ij->j", root, root)), "std_err"
        )

    @property
    def deviance(self) -> float:
        return self.solution.deviance

    @property
    def null_deviance(self) -> float:
        return self.solution.null_deviance

    @property
    def log_likelihood(self) -> float:
        """NaN for a family that has none, and for counts that are not whole."""
        return self.solution.log_likelihood

    @property
    def aic(self) -> float:
        return 2 * self.solution.parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return math.log(self.n_obs) * self.solution.parameters - 2 * self.log_likelihood

    @property
    def dispersion(self) -> float:
        return self.solution.dispersion

    @property
    def n_obs(self) -> int:
        """The rows used, not counting those of weight 0."""
        return self.solution.rows

    @property
    def df_residual(self) -> int:
        return self.solution.df_residual

    @property
    def df_null(self) -> int:
        return self.n_obs - self.design.schema.intercept

    @property
    def iterations(self) -> int:
        return self.solution.iterations

    @property
    def converged(self) -> bool:
        return self.solution.converged

    @property
    def aliased(self) -> list[str]:
        """The columns that repeat earlier ones, or are empty."""
        return [self.design.columns[j] for j in np.flatnonzero(self.solution.aliased)]

    @property
    def separated(self) -> list[str]:
        """The columns whose coefficient has no finite estimate."""
        return [self.design.columns[j] for j in np.flatnonzero(self.solution.separated)]

    def summary(self) -> Summary:
        return summarise_glm(self)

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
        link = choose(
            "scale", scale, {"response": self.solution.family.link, "link": LINKS["identity"]}
        )
        scorer = partial(self._scorer, link)
        values, index = score(self.design, data, scorer, unseen or self.unseen, threads)
        if len(values) > 1 and (rows := np.flatnonzero(np.abs(values[1]) > _NOT_ESTIMABLE)).size:
            warn(
                f"the training data do not determine {counted(len(rows), 'prediction')},"
                f" the first in row {rows[0]} (from 0); aliased coefficients are taken as 0"
            )
        return pd.Series(values[0], index, name="prediction", copy=False)

    def __repr__(self) -> str:
        size = f"{counted(self.n_obs, 'row')}, {counted(self.solution.rank, 'coefficient')}"
        return f"<GLM {self.formula!r}: {self.family}, {self.link} link, {size}>"

    def _scorer(self, link: Link, encoded: Encoded) -> Callable[[Batch], Floats]:
        solution, in_z = self.solution, encoded.columns.times
        probe = in_z(solution.probe) if solution.aliased.any() else None
        return partial(_predict, link, in_z(solution.coefficients), probe)

    @cached_property
    def _names(self) -> "pd.Index[str]":
        return pd.Index(self.design.columns)

    def _by_column(self, values: Floats, name: str) -> "pd.Series[float]":
        values = np.where(self.solution.aliased, np.nan, values)
        return pd.Series(values, self._names.view(), name=name, copy=False)


def _predict(link: Link, coefficients: Floats, probe: Floats | None, batch: Batch) -> Floats:
    mu = link.mu(batch.predictor(coefficients))
    return mu[None] if probe is None else np.array([mu, batch.z.times(probe)])
