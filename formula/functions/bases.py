"""Polynomials and splines: one column in, a matrix out."""

import math
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Annotated

import numpy as np

from tildefit.formula.functions.intervals import edges_passed
from tildefit.formula.functions.kinds import Constants, Flag, Numbers, whole
from tildefit.formula.functions.signature import Function, Site
from tildefit.formula.syntax import Node
from tildefit.runtime.arrays import Floats
from tildefit.runtime.errors import DataError
from tildefit.scaling.moments import Moments, finite
from tildefit.scaling.polynomials import Quadrature, Recurrence
from tildefit.scaling.quantiles import quantiles
from tildefit.tables.columns import Matrix
from tildefit.tables.plans import Plan, ask, through

_MOST_COLUMNS = 200

_Columns = Annotated[int, whole(1, _MOST_COLUMNS)]


def _poly(
    x: Numbers,
    degree: Annotated[int, whole(1, 25)] = 1,
    *,
    raw: Flag = False,
    centers: Constants = (),
    norms: Constants = (),
) -> Matrix:
    """Orthonormal polynomials or, with `raw = TRUE`, plain powers. Training fills in the rest."""
    if raw:
        copies: Floats = np.broadcast_to(x, (degree, *np.shape(x)))
        return Matrix.numbered(copies.cumprod(axis=0).T)
    if (len(centers), len(norms)) != (degree, degree + 1):
        raise DataError("poly() needs a center for each degree, and one norm more")
    return Matrix.numbered(Recurrence(centers, norms).evaluate(x))


def _learn_poly(site: Site) -> Plan[Node]:
    degree = site.settings["degree"]
    if site.settings["raw"] or site.settings["norms"]:
        return site.call
    quadrature = yield from site.over(through(finite, ask(partial(Quadrature.of, degree=degree))))
    if (distinct := len(quadrature.distinct)) <= degree:
        raise DataError(
            f"{site.typed.label} needs more distinct values than its degree, and has {distinct}",
            site.call.span,
        )
    learned = quadrature.recurrence()._asdict()
    return site.rewritten("poly", site.arguments["x"], site.constant(float(degree)), **learned)


@dataclass(frozen=True, eq=False)
class Piecewise:
    """Several functions that are polynomials between common breaks, and beyond them."""

    breaks: Floats
    origins: Floats
    """For each piece, the point that its polynomials are written about."""
    coefficients: Floats
    """By function, power and piece."""

    def evaluate(self, x: Floats) -> Matrix:
        pieces = edges_passed(self.breaks, x, inclusive=True)
        t = x - self.origins.take(pieces, mode="wrap")
        result = np.empty((len(self.coefficients), *np.shape(x)))
        for column, powers in enumerate(self.coefficients):
            value = powers[-1].take(pieces, mode="wrap")
            for power in powers[-2::-1]:
                value *= t
                value += power.take(pieces, mode="wrap")
            result[column] = value
        return Matrix.numbered(result.T)


@lru_cache(maxsize=64)
def spline_basis(
    knots: Constants, boundary: Constants, degree: int, intercept: bool, natural: bool
) -> Piecewise:
    from scipy.interpolate import BSpline

    inside = len(boundary) == 2 and all(boundary[0] < knot < boundary[1] for knot in knots)
    if not (inside and 0 < boundary[1] - boundary[0] < math.inf):
        raise DataError("a spline's knots must lie between two different boundary knots")
    if len(knots) > _MOST_COLUMNS:
        raise DataError(f"a spline can have at most {_MOST_COLUMNS} knots")
    every = np.sort([*knots, *boundary * (degree + 1)])
    functions = np.eye(len(every) - degree - 1)[:, (0 if intercept else 1) :]
    spline = BSpline(every, functions, degree)
    breaks = np.unique(every)
    origins = np.append(breaks[0], breaks)
    taylor = np.stack([spline(origins, nu) / math.factorial(nu) for nu in range(degree + 1)])
    if natural:
        # Keep the combinations with no curvature at either boundary, and go on straight from there.
        curvature = taylor[2, [0, -1]].T
        taylor = taylor @ np.linalg.qr(curvature, "complete").Q[:, 2:]
        taylor[2:, [0, -1]] = 0
    return Piecewise(breaks, origins, np.ascontiguousarray(taylor.transpose(2, 0, 1)))


def _bs(
    x: Numbers,
    df: _Columns | None = None,
    knots: Constants | None = None,
    degree: Annotated[int, whole(1, 10)] = 3,
    intercept: Flag = False,
    Boundary_knots: Constants | None = None,
) -> Matrix:
    """B-splines. `df` puts knots at quantiles, and the boundary knots are at the extremes."""
    return spline_basis(knots or (), Boundary_knots or (), degree, intercept, False).evaluate(x)


def _ns(
    x: Numbers,
    df: _Columns | None = None,
    knots: Constants | None = None,
    intercept: Flag = False,
    Boundary_knots: Constants | None = None,
) -> Matrix:
    """Natural cubic splines, which are straight lines beyond the boundary knots."""
    return spline_basis(knots or (), Boundary_knots or (), 3, intercept, True).evaluate(x)


def _within(low: float, high: float, values: Floats) -> Floats:
    return values[(values >= low) & (values <= high)]


def _learn_knots(site: Site) -> Plan[Node]:
    df, knots, intercept = (site.settings[key] for key in ("df", "knots", "intercept"))
    degree = site.settings.get("degree")
    boundary = tuple(sorted(site.settings["Boundary.knots"] or ()))
    fewest = (degree or 1) + intercept
    if knots is None and df is not None and df < fewest:
        site.remark(f"{site.typed.label} cannot have so few columns, and has {fewest}")
    if knots is None and df is not None and df > fewest:
        usable = partial(_within, boundary[0], boundary[-1]) if boundary else finite
        shares = np.linspace(0, 1, df - fewest + 2).tolist()
        low, *knots, high = (yield from site.over(through(usable, quantiles(shares)))).tolist()
        boundary = boundary or (low, high)
        knots = _off_the_boundary(site, knots, boundary)
    elif not boundary:
        moments = yield from site.over(through(finite, ask(Moments.of)))
        boundary = moments.min, moments.max
    return site.rewritten(
        site.call.function,
        site.arguments["x"],
        knots=tuple(knots) if knots else None,
        degree=degree and float(degree),
        intercept=intercept or None,
        Boundary_knots=boundary,
    )


def _off_the_boundary(site: Site, knots: list[float], boundary: tuple[float, ...]) -> list[float]:
    """Move knots that ties put on the boundary an eighth of the way to the next, as R does."""
    for edge in boundary:
        if edge in knots:
            others = [knot for knot in knots if knot != edge]
            if not others:
                raise DataError(
                    f"{site.typed.label} has all its knots at {edge:g}, because of ties;"
                    " give knots=, or treat the column as a factor",
                    site.call.span,
                )
            nearest = min(others) if edge == boundary[0] else max(others)
            knots = [knot + (nearest - edge) / 8 if knot == edge else knot for knot in knots]
            site.remark(f"{site.typed.label} had knots on the boundary, which were moved inward")
    return knots


FUNCTIONS = {
    "poly": Function.of(_poly, learn=_learn_poly),
    "bs": Function.of(_bs, learn=_learn_knots),
    "ns": Function.of(_ns, learn=_learn_knots),
}
