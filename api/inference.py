"""The uncertainty of a model's coefficients and predictions, as tables."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tildefit.formula.functions.kinds import numbers
from tildefit.formula.schema import INTERCEPT, Schema
from tildefit.matrix.batch import Encoded
from tildefit.matrix.covariance import Covariance
from tildefit.model import Model, index_of, scored, warn_if_not_estimable, without_infinities
from tildefit.observed import Fit, training_rows
from tildefit.options import WEIGHTS
from tildefit.runtime.arrays import Floats, Ints
from tildefit.runtime.errors import (
    DataError,
    FitError,
    OptionError,
    choose,
    counted,
    suggestion,
    warn,
)
from tildefit.runtime.libraries import pd
from tildefit.runtime.options import between
from tildefit.runtime.threads import serial_blas
from tildefit.stats.glm import Solution
from tildefit.stats.links import LINKS, Link
from tildefit.stats.multinomial import MultinomialSolution
from tildefit.stats.sandwich import LEVERAGE_POWERS, Sandwich
from tildefit.stats.significance import freedom_of, wald_interval, wald_test
from tildefit.stats.variances import predictor_and_variance, solved_variances
from tildefit.tables.decoding import decode
from tildefit.tables.levels import as_factor
from tildefit.tables.opening import open_table
from tildefit.tables.table import Table

_MOST_WAYS = 4  # of clustering; each doubles the work
_ONE_SIDED_LINKS = "sqrt", "inverse", "inverse_squared"  # their eta cannot pass through 0


def confidence(level: float) -> float:
    if between("level", level, 0, 1) in (0, 1):
        raise OptionError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
    return float(level)


def warn_if_too_wide(solution: Solution) -> None:
    if solution.is_iterative:
        warn("this model is too wide to keep standard errors; use std_errors(data, columns)")


def coef_table(
    model: Model, solution: Fit, level: float, sandwich: Sandwich | None = None
) -> pd.DataFrame:
    level, index, freedom = confidence(level), _index(model, solution), freedom_of(solution)
    if isinstance(solution, Solution):
        warn_if_too_wide(solution)
    classes = len(index) // max(model._schema.width, 1)
    aliased = np.tile(solution.aliased, classes)
    estimates = np.atleast_2d(solution.coefficients)[-classes:].ravel()
    std_err = _robust_std_err(sandwich) if sandwich else solution.std_err.ravel()
    estimates, std_err = (np.where(aliased, np.nan, x) for x in (estimates, std_err))
    statistics, p_values = wald_test(estimates, std_err, freedom)
    lower, upper = wald_interval(estimates, std_err, freedom, level)
    terms, levels = _terms_and_levels(model._schema)
    columns = {
        "term": terms * classes,
        "level": levels * classes,
        "estimate": estimates,
        "std_err": std_err,
        "statistic": statistics,
        "p_value": p_values,
        "lower": lower,
        "upper": upper,
    }
    return pd.DataFrame(columns, index)


def covariance(model: Model, solution: Fit, sandwich: Sandwich | None = None) -> pd.DataFrame:
    kept = _kept_covariance(solution, "a covariance")
    model._options.limits.check(
        "memory", 32 * kept.size**2, f"the covariance of {kept.size:,} coefficients would take {{}}"
    )
    if sandwich:
        with serial_blas(not sandwich.encoded.is_small()):
            matrix = sandwich.matrix()
    else:
        dispersion = solution.dispersion if isinstance(solution, Solution) else 1.0
        matrix = dispersion * kept.times(np.eye(kept.size))
    aliased = np.resize(solution.aliased, kept.size)
    matrix[aliased] = matrix[:, aliased] = np.nan
    return pd.DataFrame(matrix, _index(model, solution), _index(model, solution), copy=False)


def sandwich_of(
    model: Model, solution: Solution, data: Any, robust: Any, cluster: Any, weights: Any
) -> Sandwich | None:
    """None if the model's own covariance is wanted."""
    is_plain = robust is None or robust is False
    if is_plain and cluster is None:
        return None
    if is_plain:  # as vcovCL has it for lm and for glm
        robust = "HC1" if _is_linear(solution) else "HC0"
    kind = "HC1" if robust is True else robust
    if choose("kind of robust=", kind, LEVERAGE_POWERS) and cluster is not None:
        raise OptionError(f'with cluster=, robust must be "HC0" or "HC1", not {kind!r}')
    bread = _kept_covariance(solution, "robust standard errors")
    if data is None:
        raise OptionError("robust= and cluster= need the data that the model was fitted to")
    cells = bread.size * len(bread.root)
    model._options.limits.check("memory", 36 * cells, "robust standard errors would take {}")
    table = open_table(data)
    encoded = training_rows(model, solution, table, weights)
    clusters = [] if cluster is None else _clusters(table, cluster, encoded)
    return Sandwich(encoded, solution, kind, clusters)


def std_errors(
    model: Model, solution: Solution, data: Any, columns: str | Iterable[str], weights: Any
) -> pd.DataFrame:
    _refuse_penalty(solution, "standard errors")
    names = (
        list(columns) if isinstance(columns, list | tuple | pd.Index | np.ndarray) else [columns]
    )
    known = {name: place for place, name in enumerate(model._schema.columns)}
    for name in map(str, names):
        if name not in known:
            raise OptionError(f"the model has no column {name!r}{suggestion(name, known)}")
    places = np.array([known[str(name)] for name in names], np.intp)
    if solution.is_iterative:
        encoded = training_rows(model, solution, open_table(data), weights)
        with serial_blas(), np.errstate(all="ignore"):
            std_err = np.sqrt(solution.dispersion * solved_variances(encoded, solution, places))
    else:
        std_err = solution.std_err[places]
    values = np.where(solution.aliased[places], np.nan, [solution.coefficients[places], std_err])
    return pd.DataFrame(values.T, model._column_index[places], ["estimate", "std_err"])


def predict_interval(
    model: Model,
    solution: Solution,
    data: Any,
    level: float,
    scale: str,
    kind: str,
    weights: Any,
    unseen: str | None,
) -> pd.DataFrame:
    link = choose("scale", scale, {"response": solution.family.link, "link": LINKS["identity"]})
    is_observation = choose("kind of interval", kind, {"mean": False, "observation": True})
    if is_observation and not _is_linear(solution):
        raise OptionError('kind="observation" is for the gaussian family with the identity link')
    if weights is not None and not is_observation:
        raise OptionError('weights= is for kind="observation"')
    level, kept, table = (
        confidence(level),
        _kept_covariance(solution, "intervals"),
        open_table(data),
    )
    encoded = model._encode(table, unseen, None)
    scorer = partial(predictor_and_variance, encoded.columns, solution.coefficients, kept)
    eta, variances = scored(table, encoded, scorer)
    if is_observation:
        variances += _observation_variances(model, table, weights)
    std_err = np.sqrt(solution.dispersion * variances)
    with np.errstate(all="ignore"):
        mu = without_infinities(link.mu(eta), encoded)
        ends = _means(link, eta, np.array(wald_interval(eta, std_err, freedom_of(solution), level)))
        values = np.array([mu, std_err * np.abs(link.slope(eta, mu)), ends.min(0), ends.max(0)])
    values[:, np.isnan(mu)] = np.nan
    warn_if_not_estimable(table, encoded, solution.probe, is_exact=True)
    return pd.DataFrame(values.T, index_of(table), ["prediction", "std_err", "lower", "upper"])


def _is_linear(solution: Solution) -> bool:
    return (solution.family.name, solution.family.link.name) == ("gaussian", "identity")


def _refuse_penalty(solution: Fit, wanted: str) -> None:
    if solution.penalty:
        raise FitError(f"a penalty biases the estimates, so the model cannot give {wanted}")


def _kept_covariance(solution: Fit, wanted: str) -> Covariance:
    _refuse_penalty(solution, wanted)
    if solution.covariance is None:
        hint = "; std_errors(data, columns) solves for chosen columns"
        raise FitError(
            f"this model is too wide for {wanted}{hint * isinstance(solution, Solution)}"
        )
    return solution.covariance


def _index(model: Model, solution: Fit) -> pd.Index[Any]:
    if not isinstance(solution, MultinomialSolution):
        return model._column_index.view()
    classes = list(model._classes[solution.baseline :])
    return pd.MultiIndex.from_product([classes, model._column_index], names=["class", "column"])


def _terms_and_levels(schema: Schema) -> tuple[list[str], list[str]]:
    terms, levels = [INTERCEPT] * schema.intercept, [""] * schema.intercept
    for term in schema.terms:
        terms += [term.label] * len(term.columns)
        levels += (":".join(filter(None, suffixes)) for suffixes in schema.suffixes(term))
    return terms, levels


def _robust_std_err(sandwich: Sandwich) -> Floats:
    with serial_blas(not sandwich.encoded.is_small()):
        variances = sandwich.diagonal()
    if negative := int(np.count_nonzero((variances < 0) & ~sandwich.solution.aliased)):
        warn(
            f"no standard error for {counted(negative, 'coefficient')} whose variance is negative,"
            " as it can be with few clusters in several ways"
        )
    return np.sqrt(np.where(variances < 0, np.nan, variances))


def _clusters(table: Table, cluster: Any, encoded: Encoded) -> list[Ints]:
    """A code for each row, in each way of clustering."""
    ways: Sequence[Any] = [cluster]
    if isinstance(cluster, pd.DataFrame):
        ways = [column for _, column in cluster.items()]
    elif isinstance(cluster, list | tuple) and len(cluster) != table.rows:
        ways = cluster if len(cluster) <= _MOST_WAYS else ways
    if not 1 <= len(ways) <= _MOST_WAYS:
        raise OptionError(f"cluster must be from 1 to {_MOST_WAYS} columns, not {len(ways)}")
    used = np.concatenate(list(encoded.batches.each(lambda batch: batch.all_positions())))
    found = []
    for way in ways:
        name = _column(table, way, "(cluster)")
        codes = as_factor(decode(table.stored(name), slice(None))).codes
        if (missing := used[codes[used] < 0]).size:
            row = int(missing[0])
            raise DataError(f"the cluster of row {row} (from 0) is missing", column=name, row=row)
        found.append(codes)
    return found


def _column(table: Table, given: Any, name: str) -> str:
    """The name of a column that was given by name, or else as an array."""
    if isinstance(given, str):
        return given
    table.add(name, given)
    return name


def _observation_variances(model: Model, table: Table, weights: Any) -> Floats | float:
    if weights is None:
        if model._options.weights:
            warn("the model has weights, and each observation is taken to weigh 1; give weights=")
        return 1.0
    name = _column(table, weights, WEIGHTS)
    if not table.holds_numbers(name):
        raise DataError("weights must be numbers", column=name)
    values = numbers(decode(table.stored(name), slice(None)))
    if (values <= 0).any():
        raise DataError("the weight of an observation must be above 0", column=name)
    return 1 / values


def _means(link: Link, eta: Floats, ends: Floats) -> Floats:
    if link.name in _ONE_SIDED_LINKS:
        ends = np.where(ends * eta <= 0, np.copysign(0, eta), ends)
    return link.mu(ends)
