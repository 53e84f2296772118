"""A fitted model of ratings."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tildefit.display import Summary, number
from tildefit.evaluation import by_metric
from tildefit.formula.frames import Frame
from tildefit.formula.functions.kinds import numbers
from tildefit.formula.schema import Variable
from tildefit.learned_model import LearnedModel
from tildefit.model import index_of
from tildefit.piecewise import Out, is_piecewise
from tildefit.runtime.arrays import Floats, Ints
from tildefit.runtime.errors import DataError, OptionError, counted, without_warnings
from tildefit.runtime.libraries import pd
from tildefit.runtime.options import refuse_unknown, whole_number
from tildefit.stats.als import Factorisation
from tildefit.summary import design_facts
from tildefit.tables.blocks import Blocks, Sums
from tildefit.tables.columns import Level
from tildefit.tables.levels import as_factor
from tildefit.tables.opening import open_table
from tildefit.tables.table import Table


@dataclass(frozen=True, eq=False, repr=False)
class Recommender(LearnedModel):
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
        if is_piecewise(table := open_table(data), out, keep):
            return self._piecewise(self.predict, table, out, keep, unseen=unseen, threads=threads)
        frames = self._frames(table, unseen, threads, observed=False)
        result = np.full(table.rows, np.nan)
        for positions, ratings in frames.each(
            partial(_rated, self._schema.variables, self._solution)
        ):
            result[positions] = ratings
        return pd.Series(result, index_of(table), name="prediction", copy=False)

    @refuse_unknown
    def evaluate(
        self, data: Any, *, weights: Any = None, unseen: str | None = None
    ) -> pd.DataFrame:
        """The weighted root mean squared error, and mean absolute error."""
        self._rows_to_judge(table := open_table(data), weights, unseen)
        with without_warnings():  # they have just been given
            frames = self._frames(table, unseen, None, observed=True)
        errors = partial(_errors, self._schema.variables, self._solution)
        weight, squared, absolute = frames.reduce(errors).totals.tolist()
        return by_metric({"rmse": (squared / weight) ** 0.5, "mae": absolute / weight})

    def predict_one(self, record: Mapping[str, Any], **options: Any) -> float:
        return float(self.predict(self._as_table(record), **options).iloc[0])

    @refuse_unknown
    def recommend(
        self, user: Level, n: int = 10, *, exclude: Iterable[Level] = ()
    ) -> pd.Series[float]:
        """The n items with the highest predicted ratings, rated already or not."""
        users, items = self._schema.variables
        if (position := _position(users, user)) < 0:
            raise DataError(f"{users.label} has no level {user!r}")
        if isinstance(exclude, str) or not isinstance(exclude, Iterable):
            raise OptionError(f"exclude must be a list of items, not {exclude!r}")
        allowed = np.setdiff1d(np.arange(items.size), [_position(items, x) for x in exclude])
        ratings = self._solution.ratings(np.full(len(allowed), position), allowed)
        best = np.argsort(-ratings, kind="stable")[: whole_number("n", n, 1)]
        names = pd.Index(
            [(items.levels or ())[j] for j in allowed[best].tolist()], name=items.label
        )
        return pd.Series(ratings[best], names, name="prediction")

    def __repr__(self) -> str:
        return f"<Recommender {self.formula!r}: rank {self.rank}, {counted(self.n_obs, 'row')}>"

    def _frames(
        self, table: Table, unseen: str | None, threads: int | None, observed: bool
    ) -> Blocks[Frame]:
        """Not encoded, as that would take a stranger for the first level."""
        policy = self._options.unseen if unseen is None else unseen
        threads = threads or self._options.threads
        return self._encoder.frames(table, policy, threads, observed, observed).frames

    def _by_level(self, values: Floats, variable: Variable) -> pd.DataFrame:
        columns = ["bias", *(f"factor{number + 1}" for number in range(self.rank))]
        return pd.DataFrame(
            values, pd.Index(variable.levels or (), name=variable.label), columns, copy=True
        )


def _position(variable: Variable, value: object) -> int:
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, Level):
        raise OptionError(f"a level of {variable.label} is text or a number, not {value!r}")
    return variable.index.position(value)


def _errors(variables: Sequence[Variable], solution: Factorisation, frame: Frame) -> Sums:
    observed, *given = map(numbers, frame.values[2:])
    errors = np.abs(observed - _rated(variables, solution, frame)[1])
    weights = given[0] if given else np.ones(len(errors))
    weighted = weights * errors
    return Sums(np.array([weights.sum(), weighted @ errors, weighted.sum()]))


def _rated(
    variables: Sequence[Variable], solution: Factorisation, frame: Frame
) -> tuple[Ints, Floats]:
    factors = zip(variables, map(as_factor, frame.values[:2]), strict=True)
    users, items = (x.index.positions(factor.levels)[factor.codes] for x, factor in factors)
    return np.asarray(frame.positions, np.intp), solution.ratings(users, items)
