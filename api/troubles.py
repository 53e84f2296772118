"""What a user should know about a solution. The fit warns of each, and the summary repeats it."""

import math
from collections.abc import Iterator

import numpy as np

from tildefit.formula.schema import Schema
from tildefit.runtime.arrays import Mask
from tildefit.runtime.errors import counted, listing
from tildefit.runtime.libraries import special
from tildefit.stats.glm import Solution
from tildefit.stats.multinomial import MultinomialSolution
from tildefit.tables.levels import spell

_MATERIAL = 1.2  # an overdispersion that makes standard errors a tenth too small
_SIGNIFICANT = 0.01


def failures(schema: Schema, solution: Solution | MultinomialSolution) -> Iterator[str]:
    """What makes some estimates unreliable."""
    if solution.separated.any():
        flags = np.asarray(np.atleast_2d(solution.separated).any(axis=0))
        yield (
            f"separation in {listing(_separated(schema, flags))}: some rows are fitted exactly, so"
            " these estimates run off to infinity and their standard errors mean nothing; pool rare"
            " levels, drop the term, or add a penalty"
        )
    if not solution.converged:
        yield (
            f"no convergence after {counted(solution.iterations, 'iteration')}; the best fit may"
            " lie on the edge of what the link allows, or need a larger max_iter"
        )
    if isinstance(solution, Solution) and math.isinf(solution.theta_std_err):
        yield 'theta runs off to infinity, as there is no overdispersion; use family="poisson"'


def cautions(schema: Schema, solution: Solution | MultinomialSolution) -> Iterator[str]:
    if isinstance(solution, Solution) and solution.response.fractional:
        family = "quasibinomial" if solution.family.is_share else "quasipoisson"
        yield (
            f"{solution.response.label} does not give whole counts, so there is no AIC; for shares"
            f' give the trials as weights, or use family="{family}"'
        )
    if solution.covariance is None and not solution.penalty and solution.aliased.any():
        terms = (
            x.label
            for x in schema.terms
            if solution.aliased[x.columns.start : x.columns.stop].any()
        )
        yield (
            f"some columns of {listing(terms)} are empty or collinear. A model this wide is solved"
            " without finding its rank: fitted values and deviance hold, the coefficients that the"
            " data leave open are NaN, and df_residual may be too low"
        )


def overdispersion(solution: Solution) -> float:
    return solution.pearson / solution.df_residual if solution.df_residual else math.nan


def overdispersion_notice(solution: Solution) -> Iterator[str]:
    """For the summary alone: the estimates hold, and most counts are overdispersed."""
    name, ratio = solution.family.name, overdispersion(solution)
    # The constant is 0 unless some row has both outcomes. Single trials cannot be overdispersed.
    is_grouped = name == "binomial" and solution.response.totals.constant != 0
    if (
        (name == "poisson" or is_grouped)
        and not solution.penalty
        and ratio > _MATERIAL
        and special.chdtrc(solution.df_residual, solution.pearson) < _SIGNIFICANT
    ):
        others = '"quasibinomial"' if is_grouped else '"quasipoisson" or "negative_binomial"'
        yield (
            f"Overdispersion: the variance is {ratio:.3g} times the family's, so the standard"
            f" errors are too small; try family={others}."
        )


def _separated(schema: Schema, flags: Mask) -> Iterator[str]:
    """When the intercept runs off and some levels undo that, the other levels are the cause."""
    is_explained = not (schema.intercept and flags[0])
    for term in schema.terms:
        variable, own = (
            schema.variables[term.variables[0]],
            flags[term.columns.start : term.columns.stop],
        )
        is_plain = len(term.variables) == 1 and variable.contrast in ("treatment", "SAS")
        if variable.levels and is_plain and schema.intercept and flags[0] and own.any():
            is_explained = True
            yield f"{variable.label}{spell(variable.levels[variable.base])} (the baseline)"
            own = ~own
        yield from (schema.columns[term.columns.start + j] for j in np.flatnonzero(own).tolist())
    if not is_explained:
        yield schema.columns[0]
