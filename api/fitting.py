"""`fit`: from a formula and data to a model."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from tildefit.clustering import fit_kmeans
from tildefit.formula.parser import parse_formula
from tildefit.formula_text import Formula, text_of
from tildefit.learners import fit_learner
from tildefit.options import Options
from tildefit.paths import validated
from tildefit.regression import Job, warn_of_troubles
from tildefit.runtime.errors import FormulaError, OptionError
from tildefit.runtime.limits import DEFAULT_LIMITS, Limits
from tildefit.runtime.options import refuse_unknown
from tildefit.runtime.progress import Callback, stage
from tildefit.tables.opening import open_table
from tildefit.tables.table import Table


@refuse_unknown
def fit(
    formula: str | Formula,
    data: Any,
    *,
    family: str | None = None,
    link: str | None = None,
    power: float | None = None,
    theta: float | None = None,
    weights: Any = None,
    penalty: float | str | None = None,
    l1_ratio: float | None = None,
    standardize: bool | None = None,
    k: int | None = None,
    init: Any = None,
    starts: int | None = None,
    scale: str | None = None,
    method: str | None = None,
    rank: int | None = None,
    smoothing: float | None = None,
    estimator: Any = None,
    unseen: str = "error",
    max_iter: int | None = None,
    tol: float | None = None,
    params: Mapping[str, Any] | None = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
    seed: int = 0,
    threads: int | None = None,
    limits: Limits = DEFAULT_LIMITS,
    progress: Callback | None = None,
) -> Any:
    """Fit a `GLM` or a `Multinomial` or, if the formula has no response, a `KMeans`.

    >>> data = {"y": [2, 4, 6, 12], "a": ["u", "u", "v", "v"]}
    >>> fit("y ~ a", data, family="poisson").predict({"a": ["u", "v"]}).round(6).tolist()
    [3.0, 9.0]
    >>> fit("~ y", data, k=2).centers["y"].tolist()
    [4.0, 12.0]

    With a response:
        family, link: R's. By default binomial for two values, multinomial for more levels, and
            otherwise gaussian.
        power, theta: the tweedie's power, and the negative binomial's shape if it is known.
        penalty: glmnet's lambda, or `"cv"` to choose it by cross-validation.
        l1_ratio: 1 (the default) for the lasso, 0 for ridge, or a mixture.
        standardize: whether the penalty weighs each column by its spread, as it does by default.

    Without:
        k, init: the number of clusters, or their starting centers.
        starts: how many seedings to try, by default 10.
        scale: a scaling method for the numeric columns.

    Other learners:
        method: `"svm"` or `"naive_bayes"` for a `Classifier`, `"als"` for a `Recommender`.
        rank, smoothing: the number of factors for ALS, and naive Bayes's added count.
        estimator: any of scikit-learn's, to be fitted to the sparse matrix.

    Any:
        weights: a column's name, or an array.
        unseen: what a new level means later: `"error"`, `"nan"` or `"baseline"`.
        max_iter, tol: when to stop.
        params, functions: constants and functions for the formula to use.
        seed, threads, limits: the result never depends on `threads`.
        progress: called with a `Progress` after each block of rows. False cancels the fit.
    """
    given = {name: value for name, value in locals().items() if name not in ("formula", "data")}
    return fit_with(text_of(formula), open_table(data), Options.of("fit", formula, given))


def fit_with(text: str, table: Table, options: Options) -> Any:
    with options.watched(), stage("fitting"):
        return _fit(text, table, options)


def _fit(text: str, table: Table, options: Options) -> Any:
    clustering = parse_formula(text, options.limits).left is None
    for name, conflict in options.conflicts(clustering).items():
        raise (FormulaError if name == "k" and options.k is None else OptionError)(conflict)
    if options.is_for_learner:
        return fit_learner(text, table, options)
    if clustering:
        return fit_kmeans(text, table, options, [options.k] if options.k else [])[0][0]
    if isinstance(options.penalty, str):
        unpenalised, folds = replace(options, penalty=None), max(min(5, table.rows), 2)
        return validated(text, table, unpenalised, folds=folds).best
    job = Job.of(text, table, options)
    model = job.solve_path([float(options.penalty)])[0] if options.penalty else job.solve()
    warn_of_troubles(model)
    return model
