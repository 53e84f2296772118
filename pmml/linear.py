"""What the two regression models share: linear predictors, and ways to make chances of them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple, TypeAlias
from xml.etree.ElementTree import Element

import numpy as np

from tildefit.formula.functions.kinds import numbers
from tildefit.pmml.elements import (
    attribute,
)
from tildefit.pmml.program import Fields
from tildefit.pmml.scope import Scope
from tildefit.pmml.scores import Outcome, Scores, places_among
from tildefit.pmml.values import Lookup, constant, either, unmarked
from tildefit.runtime.arrays import Floats
from tildefit.stats.links import LINKS
from tildefit.tables.columns import Level, is_missing

Mean: TypeAlias = Callable[[Floats], Floats]

CHANCES: dict[str, Mean] = {
    **{name: LINKS[name].mu for name in ("logit", "probit", "cloglog", "cauchit")},
    "loglog": lambda eta: np.exp(-np.exp(-eta)),
}


class Product(NamedTuple):
    powers: tuple[tuple[str, float], ...] = ()
    """Steps, each with its exponent."""
    levels: tuple[tuple[str, Level], ...] = ()
    """Steps, each with the value that it must have."""


class Predictors:
    """Several linear predictors. The terms in the same fields share one table of coefficients."""

    def __init__(
        self, count: int, terms: Iterable[tuple[int, Product, float]], scope: Scope, strict: bool
    ) -> None:
        """With `strict`, a missing factor leaves no result. Otherwise it matches no level."""
        groups: dict[Any, dict[tuple[Level, ...], Floats]] = defaultdict(dict)
        for predictor, (powers, levels), coefficient in terms:
            levels = tuple(sorted(levels, key=lambda pair: pair[0]))
            table = groups[powers, tuple(step for step, _ in levels)]
            if (key := tuple(value for _, value in levels)) not in table:
                scope.reserve(16 * count)
                table[key] = np.zeros(count)
            table[key][predictor] += coefficient
        self.count = count
        self._groups = [
            (
                powers,
                factors,
                Lookup(*zip(*table, strict=True)) if factors else None,
                np.array([*table.values(), np.zeros(count)]).T.copy(),
            )
            for (powers, factors), table in groups.items()
        ]
        factors = dict.fromkeys(step for _, own in groups for step in own)
        self._required = list(factors) if strict else []
        self.steps = list(factors | dict.fromkeys(step for own, _ in groups for step, _ in own))

    def __call__(self, fields: Fields) -> tuple[Floats, Any]:
        """Predictors by rows, and the invalid rows."""
        values, invalid = unmarked(fields[step] for step in self.steps)
        columns = dict(zip(self.steps, values, strict=True))
        eta = np.zeros((self.count, fields.count))
        for powers, factors, lookup, table in self._groups:
            own = table.take(lookup(*(columns[x] for x in factors)), 1) if lookup else table[:, :1]
            eta += reduce(np.multiply, (_raised(numbers(columns[x]), n) for x, n in powers), own)
        if (absent := either(is_missing(columns[step]) for step in self._required)).any():
            eta[:, absent] = np.nan
        return eta, invalid


def _raised(x: Floats, exponent: float) -> Floats:
    if exponent == 1:
        return x
    return np.where(np.isnan(x), x, x**exponent)  # NaN ** 0 would hide a missing value


def linear_outcome(
    scope: Scope,
    predictors: Predictors,
    labels: Sequence[Level],
    finish: Callable[..., Floats],
    *more: str,
) -> Outcome:
    """`finish` is given the predictors, and the values of any `more` steps."""
    ordered = scope.target.in_order(labels)
    places = places_among(ordered, labels)

    def compute(fields: Fields) -> Scores:
        eta, invalid = predictors(fields)
        others, spoilt = unmarked(fields[step] for step in more)
        result = finish(eta, *map(numbers, others))
        if labels:  # a tie goes to the first table
            return Scores.likeliest(result, invalid | spoilt).relabelled(places, len(labels))
        return Scores.of(result[0], invalid | spoilt)

    step = scope.program.add(compute, [*predictors.steps, *more], 2 + 3 * len(labels))
    if labels:
        return Outcome(step, "classification", ordered, frozenset(["probability"]))
    return Outcome(step, "regression")


def softmax(eta: Floats) -> Floats:
    return shares(np.exp(eta - eta.max(axis=0)))


def shares(amounts: Floats) -> Floats:
    shares: Floats = amounts / amounts.sum(axis=0)
    return shares


def with_rest(mean: Mean, eta: Floats) -> Floats:
    """The last class has what the others leave."""
    chances = mean(eta[:-1]) + 0 * eta[-1]
    chances = chances.clip(0, 1) if len(eta) == 2 else chances
    return np.vstack([chances, 1 - chances.sum(axis=0)])


def cumulative(mean: Mean, eta: Floats) -> Floats:
    chances: Floats = mean(eta[:-1]) + 0 * eta[-1]  # the last table can still lack an input
    return np.diff(chances, axis=0, prepend=0, append=1)


def level_of(item: Element, key: str, scope: Scope) -> tuple[str, Level]:
    step, found = scope.read(item, key)
    return step, constant(item, attribute(item, "value"), found.type)
