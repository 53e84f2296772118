"""A fitted model of ratings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tildefit.display import Summary, number
from tildefit.formula.frames import Frame
from tildefit.formula.schema import Variable
from tildefit.model import Model, index_of
from tildefit.piecewise import Out, is_piecewise
from tildefit.runtime.arrays import Floats, Ints
from tildefit.runtime.errors import DataError, counted
from tildefit.runtime.libraries import pd
from tildefit.runtime.options import refuse_unknown, whole_number
from tildefit.stats.als import Factorisation
from tildefit.summary import design_facts
from tildefit.tables.columns import Level
from tildefit.tables.levels import as_factor
from tildefit.tables.opening import open_table


@dataclass(frozen=True, eq=False, repr=False)
class Recommender(Model):
    """`rating ~ user + item`, as the mean, a bias for each, and the product of their factors."""

    _solution: Factorisation

    @property
    def rank(self) -> int:
        return int(self._solution.users.shape[1]) - 1

    @property
    def mean(self) -> float:
        return self._solution.mean

    @property
    def users(self) -> pd.DataFrame:
        """The bias and the factors of each level of the first term."""
        return self._by_level(self._solution.users, self._schema.variables[0])

    @property
    def items(self) -> pd.DataFrame:
        """The same for the second term."""
        return self._by_level(self._solution.items, self._schema.variables[1])

    @property
    def rmse(self) -> float:
        """On the training rows."""
        return self._solution.rmse

    @property
    def n_obs(self) -> int:
        return self._solution.rows

    @property
    def iterations(self) -> int:
        return self._solution.iterations

    def summary(self) -> Summary:
        facts = list(design_facts(self._schema, self.n_obs, self.dropped))
        facts += [(x.label, counted(x.size, "level")) for x in self._schema.variables]
        figures = [("Rank", str(self.rank)), ("Penalty", f"{self._solution.penalty:.4g}")]
        figures += [
            ("Mean", number(self.mean)),
            ("Training RMSE", number(self.rmse)),
            ("Sweeps", str(self.iterations)),
        ]
        return Summary("Alternating least squares", facts, ["", ""], [], figures, [])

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
        """A rating for each row. With `unseen="baseline"`, a stranger has no bias or factors."""
        if is_piecewise(table := open_table(data), out):
            return self._piecewise(self.predict, table, out, keep, unseen=unseen, threads=threads)
        frames = self._encoder.frames(
            table, self._options.unseen if unseen is None else unseen, threads
        ).frames
        result = np.full(table.rows, np.nan)
        for positions, ratings in frames.each(
            partial(_rated, self._schema.variables, self._solution)
        ):
            result[positions] = ratings
        return pd.Series(result, index_of(table), name="prediction", copy=False)

    def predict_one(self, record: Mapping[str, Any], **options: Any) -> float:
        return float(self.predict(self._as_table(record), **options).iloc[0])

    @refuse_unknown
    def recommend(
        self, user: Level, n: int = 10, *, exclude: Sequence[Level] = ()
    ) -> pd.Series[float]:
        """The n items with the highest predicted ratings, rated already or not."""
        users, items = self._schema.variables
        if (
            position := users.index.position(user.item() if isinstance(user, np.generic) else user)
        ) < 0:
            raise DataError(f"{users.label} has no level {user!r}")
        allowed = np.setdiff1d(
            np.arange(items.size), items.index.positions(pd.Series(exclude, dtype=object).tolist())
        )
        ratings = self._solution.ratings(np.full(len(allowed), position), allowed)
        best = np.argsort(-ratings, kind="stable")[: whole_number("n", n, 1)]
        names = pd.Index(
            [(items.levels or ())[j] for j in allowed[best].tolist()], name=items.label
        )
        return pd.Series(ratings[best], names, name="prediction")

    def __repr__(self) -> str:
        return f"<Recommender {self.formula!r}: rank {self.rank}, {counted(self.n_obs, 'row')}>"

    def _by_level(self, values: Floats, variable: Variable) -> pd.DataFrame:
        columns = ["bias", *(f"factor{number + 1}" for number in range(self.rank))]
        return pd.DataFrame(
            values, pd.Index(variable.levels or (), name=variable.label), columns, copy=True
        )


def _rated(
    variables: Sequence[Variable], solution: Factorisation, frame: Frame
) -> tuple[Ints, Floats]:
    factors = zip(variables, map(as_factor, frame.values), strict=True)
    users, items = (x.index.positions(factor.levels)[factor.codes] for x, factor in factors)
    return np.asarray(frame.positions, np.intp), solution.ratings(users, items)
