"""What runs on the rows for those expressions that are not built-in functions."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from tildefit.formula.functions.intervals import edges_passed
from tildefit.formula.functions.kinds import logical, numbers
from tildefit.pmml.elements import (
    choice,
    malformed,
    number,
)
from tildefit.pmml.inputs import OUTLIERS, Domain
from tildefit.pmml.values import (
    Interval,
    Lookup,
    Value,
    converted,
    either,
    marked,
)
from tildefit.runtime.arrays import Floats, Ints
from tildefit.tables.columns import Column, Logical, is_missing, take


def looked_up(find: Callable[..., Ints], table: Any, *columns: Column) -> Column:
    """The table ends with the result for a missing value, and that for one that is not found."""
    return take(table, find(*columns) - either(map(is_missing, columns)))


def binning(intervals: Sequence[Interval]) -> Callable[[Column], Ints]:
    """Finds the first interval that holds each value."""
    starts = np.array([x.low for x in intervals])
    stops = np.nextafter([x.high for x in intervals], np.inf)
    edges = np.unique([*starts, *stops[stops < np.inf]])
    owners = np.full(len(edges) + 1, -1)
    for place in reversed(range(len(intervals))):
        last = edges.searchsorted(stops[place]) + 1
        owners[edges.searchsorted(starts[place]) + 1 : last] = place

    def find(column: Column) -> Ints:
        values = numbers(column)
        return np.where(np.isnan(values), -1, owners.take(edges_passed(edges, values, True)))

    return find


def interpolation(item: Element) -> Callable[[Column], Floats]:
    outliers = choice(item, "outliers", OUTLIERS, "asIs")
    points = [(number(x, "orig"), number(x, "norm")) for x in item.iterfind("LinearNorm")]
    if len(points) < 2 or any(a[0] >= b[0] for a, b in pairwise(points)):
        raise malformed(item, "needs two LinearNorms or more, in ascending order")
    origins, norms = np.array(points).T
    slopes = np.diff(norms) / np.diff(origins)

    def interpolate(column: Column) -> Floats:
        x = numbers(column)
        if outliers != "asIs":
            inside = x.clip(origins[0], origins[-1])
            x = inside if outliers == "asExtremeValues" else np.where(x == inside, x, np.nan)
        piece = edges_passed(origins[1:-1], x, inclusive=True)
        return np.asarray(norms.take(piece) + (x - origins.take(piece)) * slopes.take(piece))

    return interpolate


@cache
def caster(type_: str, source: str) -> Callable[[Column], Value]:
    return lambda column: marked(*converted(column, type_, source))


def whole_part(x: Floats) -> Value:
    return marked(np.trunc(x), np.isinf(x))


def itself(column: Column) -> Column:
    return column


def is_found(lookup: Lookup, column: Column) -> Logical:
    return logical(lookup(column) >= 0, is_missing(column))


def validity(domain: Domain | None, is_wanted: bool, column: Column) -> Logical:
    """A missing value is neither valid nor not valid."""
    rejected = domain.rejects(column) if domain else np.False_
    return Logical((~is_missing(column) & (rejected != is_wanted)) * 1.0)
