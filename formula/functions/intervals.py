"""Numbers cut into intervals."""

import math
from functools import lru_cache
from itertools import pairwise
from typing import Annotated

import numpy as np

from tildefit.formula.functions.kinds import Constants, Flag, Numbers, Values, whole
from tildefit.formula.functions.signature import Excuse, Function, Site
from tildefit.formula.functions.vectors import LONGEST
from tildefit.formula.syntax import Node
from tildefit.runtime.arrays import Floats, Ints, Mask
from tildefit.runtime.errors import DataError, FormulaError
from tildefit.scaling.moments import Moments, finite
from tildefit.scaling.quantiles import quantiles
from tildefit.tables.columns import Column, Factor, is_missing
from tildefit.tables.levels import relabel
from tildefit.tables.plans import Plan, ask, through


def edges_passed(edges: Floats, x: Floats, inclusive: bool) -> Ints:
    """How many of the sorted edges lie below each x, or on it too. Arbitrary for NaN."""
    if len(edges) > 48 or np.size(x) < 1000:
        return edges.searchsorted(x, "right" if inclusive else "left")
    # A binary search mispredicts its branches, and costs as much as some fifty comparisons.
    count = np.zeros(len(x), np.uint8)
    for edge in edges:
        count += (x >= edge if inclusive else x > edge).view(np.uint8)
    return count.astype(np.intp)


def _cut(
    x: Numbers,
    breaks: Constants,
    labels: Values | None = None,
    include_lowest: Flag = False,
    right: Flag = True,
    dig_lab: Annotated[int, whole(1, 17)] = 3,
    ordered_result: Flag = False,
) -> Column:
    """The interval that holds x. One number for `breaks` asks for so many of equal width."""
    edges, names = _intervals(breaks, include_lowest, right, dig_lab)
    codes = edges_passed(edges, x, inclusive=not right) - 1
    if include_lowest:
        codes = np.where(x == edges[0 if right else -1], 0 if right else len(names) - 1, codes)
    codes = np.where(codes < len(names), codes, -1)
    if labels == (False,):
        return np.where(codes < 0, np.nan, codes + 1)
    factor = Factor(codes, names, range(len(names)), ordered_result)
    if labels is not None and len(labels) != len(names):
        raise FormulaError(f"cut() has {len(names)} intervals, but {len(labels)} labels")
    return factor if labels is None else relabel(factor, labels)


@lru_cache(maxsize=64)
def _intervals(
    breaks: tuple[float, ...], include_lowest: bool, right: bool, fewest_digits: int
) -> tuple[Floats, tuple[str, ...]]:
    edges = np.unique(breaks)
    if len(edges) < max(len(breaks), 2):
        raise DataError("cut() needs breaks that all differ; bands() copes with ties")
    for digits in range(fewest_digits, 18):
        texts = [_spell_break(edge, digits, edges[0]) for edge in edges.tolist()]
        if len(set(texts)) == len(texts):
            break
    names = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(texts)]
    if include_lowest:
        end = 0 if right else -1
        names[end] = f"[{names[end][1:-1]}]"
    return edges, tuple(names)


def _spell_break(edge: float, digits: int, lowest: float) -> str:
    if math.isfinite(edge):
        return f"{edge + 0.0:.{digits}g}"
    return "-Inf" if edge < 0 else " Inf" if math.isinf(lowest) else "Inf"  # R pads to one width


def _learn_breaks(site: Site) -> Plan[Node]:
    if len(site.settings["breaks"]) != 1:
        return site.call
    (count,) = site.settings["breaks"]
    if not 2 <= count <= LONGEST:
        raise site.error(f"needs from 2 to {LONGEST:,} intervals")
    moments = yield from site.over(through(finite, ask(Moments.of)))
    if not moments.range > 0:
        raise DataError(f"{site.typed.label} needs two different values", site.call.span)
    breaks = np.linspace(moments.min, moments.max, int(count) + 1)
    breaks[[0, -1]] += np.array([-1, 1]) * moments.range / 1000
    others = {name: node for name, node in site.arguments.items() if name not in ("x", "breaks")}
    frozen = site.constant(tuple(breaks.tolist()))
    return site.rewritten("cut", site.arguments["x"], frozen, **others)


def _bands(x: Numbers, n: Annotated[int, whole(2, LONGEST)] = 4) -> None:
    """Intervals that hold equal shares of the training rows. The outer ones are unbounded.

    Ties can leave fewer than `n`.
    """


def _learn_bands(site: Site) -> Plan[Node]:
    shares = np.linspace(0, 1, site.settings["n"] + 1)[1:].tolist()
    *inner, top = (yield from site.over(through(finite, quantiles(shares)))).tolist()
    # A band above the largest value would be empty, and so an unseen level for any larger one.
    edges = sorted({edge for edge in inner if edge < top})
    return site.rewritten("cut", site.arguments["x"], site.constant((-math.inf, *edges, math.inf)))


def _outside(result: Column, x: Floats) -> Mask:
    return is_missing(result) & np.isfinite(x)


FUNCTIONS = {
    "cut": Function.of(_cut, learn=_learn_breaks, excuse=Excuse("outside the breaks", _outside)),
    "bands": Function.learned(_bands, _learn_bands),
}
