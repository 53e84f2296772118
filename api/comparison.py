"""Tests between nested models: those that the user fitted, or one model less each of its terms."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from tildefit.formula.schema import Schema, Term
from tildefit.matrix.batch import Encoded
from tildefit.model import Model
from tildefit.observed import Fit, training_rows
from tildefit.runtime.errors import (
    ConvergenceWarning,
    DataError,
    FitError,
    OptionError,
    listing,
    warn,
)
from tildefit.runtime.libraries import pd
from tildefit.runtime.threads import serial_blas
from tildefit.stats.families import Family, NegativeBinomial, Tweedie
from tildefit.stats.glm import Solution, fit_glm
from tildefit.stats.multinomial import fit_multinomial
from tildefit.stats.newton import Stopping
from tildefit.stats.significance import deviance_test, freedom_of, rank_of
from tildefit.stats.submodels import without_columns
from tildefit.tables.levels import spell
from tildefit.tables.opening import open_table


def anova(*models: Any) -> pd.DataFrame:
    """Test each model against the one before it. They must be nested, and on the same rows.

    The test is F if the family's dispersion is estimated, from the largest model, and otherwise
    chi-squared. Negative binomials that each estimated theta are compared by their likelihoods.

    >>> from tildefit import fit
    >>> data = {"y": [2, 4, 6, 12], "a": ["u", "u", "v", "v"]}
    >>> small, large = (fit(text, data, family="poisson") for text in ("y ~ 1", "y ~ a"))
    >>> anova(small, large)["p_value"].round(4).tolist()
    [nan, 0.0122]
    """
    if len(models) < 2 or not all(isinstance(getattr(x, "_solution", None), Fit) for x in models):
        raise OptionError(
            "anova() compares two or more regressions; drop1() tests the terms of one"
        )
    solutions: list[Fit] = [model._solution for model in models]
    for model in models:
        _require_rank(model._solution, model.formula)
    for pair in pairwise(models):
        _require_same_data(*pair)
        _check_nesting(*sorted(pair, key=lambda model: rank_of(model._solution)))
    ranks, largest = np.array(list(map(rank_of, solutions))), max(solutions, key=rank_of)
    df = np.diff(ranks, prepend=np.nan)
    falls = -np.diff(list(map(_misfit, solutions)), prepend=np.nan)
    dispersion = largest.dispersion if isinstance(largest, Solution) else 1.0
    tests = deviance_test(falls * np.sign(df), np.abs(df), dispersion, freedom_of(largest))
    columns = {
        "df_residual": largest.rows * _predictors(largest) - ranks,
        "deviance": [solution.deviance for solution in solutions],
        "df": df,
        "change": falls,
        "statistic": tests[0],
        "p_value": tests[1],
    }
    return pd.DataFrame(columns, pd.Index([model.formula for model in models], name="model"))


def drop1(model: Model, solution: Fit, aic: float, data: Any, weights: Any) -> pd.DataFrame:
    _require_rank(solution, model.formula)
    encoded = training_rows(model, solution, open_table(data), weights)
    terms = list(_droppable(model._schema))
    ranks, deviances = np.array(
        [
            (rank_of(solution), solution.deviance),
            *(_fitted_without(term, model, solution, encoded) for term in terms),
        ]
    ).T
    df, rises, freedom = ranks[0] - ranks, deviances - deviances[0], freedom_of(solution)
    with np.errstate(all="ignore"):
        # Unlike its anova, R's drop1 takes the dispersion of an F test from the deviance.
        dispersion = 1.0 if freedom is None else deviances[0] / freedom
        if isinstance(solution, Solution) and solution.family.name == "gaussian":
            losses = solution.rows * np.log(deviances / deviances[0])
        else:
            losses = rises / (solution.dispersion if isinstance(solution, Solution) else 1.0)
    statistics, p_values = deviance_test(rises, df, dispersion, freedom)
    columns = {
        "df": np.append(np.nan, df[1:]),
        "deviance": deviances,
        "aic": aic + losses - 2 * df,
        "statistic": statistics,
        "p_value": p_values,
    }
    return pd.DataFrame(columns, pd.Index(["<none>", *(x.label for x in terms)], name="term"))


def _droppable(schema: Schema) -> Iterator[Term]:
    """The terms that lie within no other."""
    interactions = [set(term.variables) for term in schema.terms if len(term.variables) > 1]
    return (x for x in schema.terms if not any(set(x.variables) < y for y in interactions))


def _fitted_without(term: Term, model: Model, full: Fit, encoded: Encoded) -> tuple[int, float]:
    """The rank and the deviance. As in R, the other columns stay as they are, and so does theta."""
    encoded, options = without_columns(encoded, term.columns), model._options
    how = options.stopping(Stopping()), options.limits
    solution: Fit
    with serial_blas(not encoded.is_small()), np.errstate(all="ignore"):
        if isinstance(full, Solution):
            family = full.family
            if isinstance(family, NegativeBinomial):
                family = replace(family, is_estimated=False)
            solution = fit_glm(encoded, family, full.response.label, *how)
        else:
            solution = fit_multinomial(encoded, list(map(spell, model._classes)), *how)
    _require_rank(solution, f"the model without {term.label}")
    if not solution.converged:
        warn(f"without {term.label}, the fit did not converge", ConvergenceWarning)
    return rank_of(solution), solution.deviance


def _require_rank(solution: Fit, name: str) -> None:
    if solution.penalty:
        raise FitError(f"{name} has a penalty, so its deviance cannot be tested")
    if solution.covariance is None and solution.aliased.any():
        raise FitError(f"{name} is collinear, and too wide for its degrees of freedom to be found")


def _predictors(solution: Fit) -> int:
    return 1 if isinstance(solution, Solution) else len(solution.coefficients) - 1


def _has_own_theta(family: Family) -> bool:
    return isinstance(family, NegativeBinomial) and family.is_estimated


def _misfit(solution: Fit) -> float:
    """-2 log likelihood, up to a constant that comparable models share."""
    if isinstance(solution, Solution) and _has_own_theta(solution.family):
        return solution.family.minus_two_log_likelihood(solution.deviance, solution.response.totals)
    return solution.deviance


def _family(solution: Fit) -> str:
    if not isinstance(solution, Solution):
        return "multinomial"
    family, shape = solution.family, ""
    if isinstance(family, Tweedie):
        shape = f", power {family.power}"
    elif isinstance(family, NegativeBinomial) and not family.is_estimated:
        shape = f", theta {family.theta}"
    return f"{family.name} ({family.link.name} link{shape})"


def _require_same_data(first: Any, second: Any) -> None:
    """Models keep no rows, so this compares the sums that they do keep."""
    a, b = first._solution, second._solution
    if _family(a) != _family(b):
        raise OptionError(f"the models differ in family: {_family(a)} and {_family(b)}")
    if (labels := [x._schema.response.label for x in (first, second)])[0] != labels[1]:
        raise DataError(f"the models differ in their response: {labels[0]} and {labels[1]}")
    if a.rows != b.rows:
        raise DataError(
            f"the models were fitted to {a.rows:,} and {b.rows:,} rows; drop the rows with missing"
            " values first, so that both have the same"
        )
    sums, has_same_null = [], _null_model(first._schema) == _null_model(second._schema)
    if isinstance(a, Solution):
        sums += [(a.response.totals.weight, b.response.totals.weight)]
        sums += [(a.response.mean, b.response.mean)]
        has_same_null &= not _has_own_theta(a.family)
    sums += [(a.null_deviance, b.null_deviance)] * has_same_null
    if not all(np.isclose(x, y, rtol=1e-8, atol=1e-12, equal_nan=True) for x, y in sums):
        raise DataError("the models were fitted to different rows, or with different weights")


def _null_model(schema: Schema) -> tuple[bool, set[str]]:
    return schema.intercept, {offset.expression for offset in schema.offsets}


def _check_nesting(small: Any, large: Any) -> None:
    """Terms cannot tell: `x` lies within `ns(x, 3)`, and counties within their towns."""
    less, more = _misfit(small._solution), _misfit(large._solution)
    if less < more and not math.isclose(less, more, rel_tol=1e-6, abs_tol=1e-8):
        raise OptionError(
            f"the models are not nested: {large.formula} is no smaller than {small.formula},"
            " and fits worse; compare their aic"
        )
    if own := [name for name in small.design.inputs if name not in large.design.inputs]:
        warn(f"the test needs nested models, but {large.formula} does not use {listing(own)}")
