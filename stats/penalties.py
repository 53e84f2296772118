"""Ridge, lasso and elastic net, along a path of penalties. The objective is glmnet's:

    deviance / (2 W) + penalty * sum((1 - l1_ratio) / 2 * (s b)² + l1_ratio * |s b|)

W is the total weight, and s a column's weighted standard deviation. The intercept is left out.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tildefit.matrix.batch import Encoded
from tildefit.matrix.column_moments import centre
from tildefit.runtime.limits import Limits
from tildefit.stats import solvers
from tildefit.stats.general_equations import Shrinkage
from tildefit.stats.newton import Minimiser, Optimum, Stopping
from tildefit.stats.working import Likelihood

_LONGEST_LEAP = 5.0  # the ratio between lasso penalties, beyond which a stop on the way pays


class Penalty(NamedTuple):
    strength: float
    l1_ratio: float = 1.0
    standardize: bool = True


@dataclass(frozen=True, kw_only=True)
class Grid:
    """The penalties to fit."""

    strengths: Sequence[float] | int
    """Or how many: evenly spaced in their logarithm, from the least that zeroes every slope."""
    l1_ratio: float = 1.0
    standardize: bool = True


def descend_path(
    encoded: Encoded, likelihood: Likelihood, grid: Grid, stopping: Stopping, limits: Limits
) -> Iterator[tuple[Penalty, Optimum]]:
    """From the strongest penalty down, each fit starting from the last."""
    centred, count = centre(encoded), likelihood.predictors
    fixed = centred.variances == 0
    scales = np.sqrt(centred.variances) if grid.standardize else (~fixed).astype(np.float64)
    fixed[: encoded.intercept] = False
    shifts = centred.shifts * encoded.intercept  # with no intercept to absorb it, a shift matters
    equations = solvers.penalised(centred.encoded if encoded.intercept else encoded, count, limits)
    scales, fixed = np.tile(scales, count), np.tile(fixed, count)

    start, largest = None, 0.0
    if grid.l1_ratio or isinstance(grid.strengths, int):
        equations = equations.under(
            Shrinkage.none(len(scales))._replace(fixed=(scales > 0) | fixed)
        )
        start = Minimiser(equations, likelihood).minimise(None, stopping).last.origin
        slopes = np.abs(equations.expansion.gradient[scales > 0]) / scales[scales > 0]
        # Ridge zeroes nothing, so it starts where a trace of lasso would.
        largest = (
            float(slopes.max(initial=0)) / centred.weight / max(grid.l1_ratio, 1e-3) * (1 + 1e-7)
        )
    strengths = grid.strengths
    if isinstance(strengths, int):
        smallest = 1e-4 if encoded.rows > encoded.width else 1e-2
        strengths = ((largest or 1.0) * np.geomspace(1, smallest, strengths)).tolist()

    for wanted in sorted(strengths, reverse=True):
        for strength in _leaps(largest, wanted) if grid.l1_ratio else [wanted]:
            amounts = centred.weight * strength * scales
            ridge, lasso = amounts * (1 - grid.l1_ratio) * scales, amounts * grid.l1_ratio
            equations = equations.under(Shrinkage(ridge, lasso, fixed))
            rough = Stopping(tol=1.0, max_iter=2)
            optimum = Minimiser(equations, likelihood).minimise(
                start, stopping if strength == wanted else rough
            )
            start = optimum.last.origin
        largest = min(largest, wanted)
        coefficients = optimum.coefficients.reshape(count, -1).copy()
        if encoded.intercept:
            coefficients[:, 0] -= coefficients @ shifts
        penalty = Penalty(wanted, grid.l1_ratio, grid.standardize)
        yield penalty, optimum._replace(coefficients=coefficients.ravel())


def _leaps(start: float, end: float) -> list[float]:
    count = min(math.ceil(math.log(max(start / end, 1.0), _LONGEST_LEAP)), 8)
    return [*np.geomspace(max(start, end), end, count + 1)[1:-1].tolist(), end]
