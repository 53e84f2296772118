"""A path of penalties, and choosing among them by cross-validation."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from tildefit.formula_text import Formula, text_of
from tildefit.glm import GLM
from tildefit.options import Options
from tildefit.regression import Job, Regression, warn_of_troubles
from tildefit.runtime.arrays import Floats, Ints
from tildefit.runtime.errors import Error, OptionError, without_warnings
from tildefit.runtime.libraries import pd
from tildefit.runtime.options import between, positive
from tildefit.runtime.progress import stage
from tildefit.runtime.randomness import random_key, uniforms
from tildefit.stats.held_out import held_out_deviances
from tildefit.tables.decoding import decode
from tildefit.tables.levels import as_factor
from tildefit.tables.opening import open_table
from tildefit.tables.table import Table

_MOST_PENALTIES = _MOST_FOLDS = 1_000


@dataclass(frozen=True, eq=False, repr=False)
class PenaltyPath:
    """A model for each penalty, from the strongest down. `path[i]` is one of them."""

    models: tuple[Regression, ...]

    @property
    def penalties(self) -> Floats:
        return np.array([model.penalty for model in self.models])

    @property
    def coef(self) -> pd.DataFrame:
        """Penalties by columns or, for a multinomial, by classes and columns."""
        rows = [x.coef if isinstance(x, GLM) else x.coef.unstack() for x in self.models]
        return pd.DataFrame(np.array(rows), self._index, rows[0].index)

    @property
    def table(self) -> pd.DataFrame:
        """By penalty: the non-zero slopes, the deviance, and the share of the null's removed."""
        slopes = (x._solution.coefficients[..., x._schema.intercept :] for x in self.models)
        deviances, null = np.array([x.deviance for x in self.models]), self.models[0].null_deviance
        columns = {
            "non_zeros": [np.count_nonzero(x) for x in slopes],
            "deviance": deviances,
            "explained": 1 - deviances / (null or np.nan),
        }
        return pd.DataFrame(columns, self._index)

    def __getitem__(self, number: int) -> Regression:
        if not isinstance(number, Integral | slice):
            raise OptionError(f"a path is indexed by position, not by {number!r}")
        return self.models[number]

    def __len__(self) -> int:
        return len(self.models)

    def __repr__(self) -> str:
        return repr(self.table)

    @property
    def _index(self) -> pd.Index[float]:
        return pd.Index(self.penalties, name="penalty")


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    path: PenaltyPath
    """Fitted to all the rows."""
    _means: Floats
    _std_errs: Floats

    @property
    def table(self) -> pd.DataFrame:
        """By penalty: the non-zero slopes, and the held-out deviance for each unit of weight."""
        return self.path.table[["non_zeros"]].assign(deviance=self._means, std_err=self._std_errs)

    @property
    def best(self) -> Regression:
        """The model with the least held-out deviance."""
        return self.path[int(self._means.argmin())]

    @property
    def simplest(self) -> Regression:
        """The most penalised model within one standard error of the best."""
        best = self._means.argmin()
        return self.path[int(np.argmax(self._means <= self._means[best] + self._std_errs[best]))]

    def __repr__(self) -> str:
        return repr(self.table)


def fit_path(
    formula: str | Formula, data: Any, penalties: int | Iterable[float] = 50, **options: Any
) -> PenaltyPath:
    """Fit at each penalty, each from the last. The other options are `fit`'s.

    A count asks for so many, evenly spaced in their logarithm, from the least that zeroes every
    slope down to 1e-4 of that (1e-2 with more columns than rows).
    """
    chosen = Options.of("fit_path", formula, options)
    with chosen.watched(), stage("fitting"):
        return _path(Job.of(text_of(formula), open_table(data), _unpenalised(chosen)), penalties)


def cross_validate(
    formula: str | Formula,
    data: Any,
    penalties: int | Iterable[float] = 50,
    *,
    folds: Any = 5,
    **options: Any,
) -> CrossValidation:
    """Score a path on held-out rows. Each fold learns its own levels, knots and aggregates.

    `folds` is a count, or a column (its name, or an array) whose values are the folds.
    """
    chosen = Options.of("cross_validate", formula, options)
    with chosen.watched(), stage("fitting"):
        return validated(text_of(formula), open_table(data), _unpenalised(chosen), penalties, folds)


def validated(
    text: str, table: Table, options: Options, penalties: int | Iterable[float] = 50, folds: Any = 5
) -> CrossValidation:
    held_out = _folds(table, folds, options.seed)
    job = Job.of(text, table, options)
    path = _path(job, penalties)
    options = replace(job.options, family=path[0].family)
    del job
    score = partial(_fold_deviances, table, options, path)
    results = np.array([score(number, rows) for number, rows in enumerate(held_out, 1)])
    results = results[results[:, -1] > 0]
    weights, per_fold = results[:, -1], results[:, :-1] / results[:, -1:]
    means = np.average(per_fold, axis=0, weights=weights)
    with np.errstate(all="ignore"):
        variances = np.average((per_fold - means) ** 2, axis=0, weights=weights) / (
            len(weights) - 1
        )
    return CrossValidation(path, np.where(np.isnan(means), np.inf, means), np.sqrt(variances))


def _unpenalised(options: Options) -> Options:
    if options.is_for_learner or (options.rank, options.smoothing) != (None, None):
        raise OptionError("a path is of GLMs, and takes no method= or estimator=")
    if options.penalty is not None:
        raise OptionError("a path takes penalties=, not penalty=")
    return options


def _path(job: Job, penalties: int | Iterable[float]) -> PenaltyPath:
    strengths: list[float] | int
    penalties = penalties.tolist() if isinstance(penalties, np.ndarray) else penalties
    if isinstance(penalties, Integral):
        strengths = int(between("penalties", penalties, 1, _MOST_PENALTIES))
    elif isinstance(penalties, Iterable) and (
        given := {positive("a penalty", x) for x in penalties}
    ):
        strengths = list(given)
    else:
        raise OptionError(f"penalties must be a count, or a list of numbers, not {penalties!r}")
    models = job.solve_path(strengths)
    warn_of_troubles(*models)
    return PenaltyPath(tuple(models))


def _folds(table: Table, folds: Any, seed: int) -> Sequence[Ints]:
    """The rows that each fold holds out."""
    if isinstance(folds, Integral):
        count = int(between("folds", folds, 2, max(min(table.rows, _MOST_FOLDS), 2)))
        shuffled = np.argsort(uniforms(random_key(seed, "folds"), 0, table.rows))
        return [np.sort(shuffled[number::count]) for number in range(count)]
    if not isinstance(folds, str):
        table.add("(folds)", folds)
        folds = "(folds)"
    table.set_aside(folds)
    codes = as_factor(decode(table.stored(folds), slice(None))).codes
    if not 2 <= len(distinct := np.unique(codes)) <= _MOST_FOLDS or distinct[0] < 0:
        raise OptionError(f"folds must have from 2 to {_MOST_FOLDS:,} values, and none missing")
    return [np.flatnonzero(codes == code) for code in distinct]


def _fold_deviances(
    table: Table, options: Options, path: PenaltyPath, number: int, held_out: Ints
) -> Floats:
    """The held-out deviance at each penalty, and then the held-out weight."""
    is_kept = np.ones(table.rows, dtype=bool)
    is_kept[held_out] = False
    try:
        with without_warnings():
            models = Job.of(
                path[0].formula, table.subset(np.flatnonzero(is_kept)), options, path[0]._schema
            ).solve_path(path.penalties.tolist())
            # A level that the fold never saw has no coefficient, as a penalty would leave it.
            encoded = models[0]._encode_observed(table.subset(held_out), unseen="baseline")
    except Error as error:
        raise type(error)(
            f"in fold {number}: {error.message}", error.span, column=error.column
        ) from None
    return held_out_deviances(encoded, [model._solution for model in models])
