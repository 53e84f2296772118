"""Wald tests and intervals, and tests of a fall in deviance.

`freedom` is that of the estimated dispersion, which makes these t and F tests. With None the
dispersion is known, and they are z and chi-squared tests.
"""

import numpy as np

from tildefit.runtime.arrays import Floats
from tildefit.runtime.libraries import special
from tildefit.stats.glm import Solution
from tildefit.stats.multinomial import MultinomialSolution


def freedom_of(solution: Solution | MultinomialSolution) -> int | None:
    is_estimated = isinstance(solution, Solution) and solution.family.has_dispersion
    return solution.rows - rank_of(solution) if is_estimated else None


def rank_of(solution: Solution | MultinomialSolution) -> int:
    """The number of coefficients that were estimated, over all the classes."""
    return solution.rank if isinstance(solution, Solution) else int(solution.parameters)


def wald_test(estimates: Floats, std_err: Floats, freedom: int | None) -> tuple[Floats, Floats]:
    """The statistics, and their two-sided p values."""
    with np.errstate(all="ignore"):
        statistics = estimates / std_err
    tails = -np.abs(statistics)
    p_values = 2 * (special.ndtr(tails) if freedom is None else special.stdtr(freedom, tails))
    return statistics, p_values


def wald_interval(
    estimates: Floats, std_err: Floats, freedom: int | None, level: float
) -> tuple[Floats, Floats]:
    tail = (1 - level) / 2
    quantile = -(special.ndtri(tail) if freedom is None else special.stdtrit(freedom, tail))
    return estimates - quantile * std_err, estimates + quantile * std_err


def deviance_test(
    falls: Floats, df: Floats, dispersion: float, freedom: int | None
) -> tuple[Floats, Floats]:
    """The statistics and p values, for falls in deviance bought with `df` more coefficients."""
    df = np.where(df > 0, df, np.nan)
    with np.errstate(all="ignore"):
        statistics = np.where(df > 0, np.maximum(falls, 0) / dispersion, np.nan)
    if freedom is None:
        return statistics, special.chdtrc(df, statistics)
    return statistics / df, np.asarray(special.fdtrc(df, freedom, statistics / df), np.float64)
