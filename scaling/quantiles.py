"""Exact quantiles in two passes, with memory for a small share of the rows.

The first pass keeps evenly spaced marks from each sorted block, which bound the rank of any value.
That brackets each order statistic. The second pass collects what lies within the brackets.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tildefit.runtime.arrays import Floats, Ints
from tildefit.scaling.moments import present
from tildefit.tables.plans import Plan, ask

_MARKS = 1024  # for each block
_FEW = 8  # brackets, for which comparing is quicker than sorting


@dataclass(frozen=True)
class _Marks:
    values: list[Floats]
    weights: list[Ints]
    """How many values each mark stands for: itself, and those since the last mark."""
    slack: int
    """The most by which the weights can undercount the values below a mark."""

    @classmethod
    def of(cls, values: Floats) -> Self:
        ordered = np.sort(present(values))
        stride = max(-(-len(ordered) // _MARKS), 1)
        ends = np.arange(len(ordered), 0, -stride)[::-1]
        return cls([ordered[ends - 1]], [np.diff(ends, prepend=0)], stride - 1)

    def merge(self, other: Self) -> "_Marks":
        return _Marks(
            self.values + other.values, self.weights + other.weights, self.slack + other.slack
        )


@dataclass(frozen=True)
class _Contents:
    not_above_low: Ints
    inside: list[list[Floats]]

    def merge(self, other: Self) -> "_Contents":
        inside = [a + b for a, b in zip(self.inside, other.inside, strict=True)]
        return _Contents(self.not_above_low + other.not_above_low, inside)


@dataclass(frozen=True, eq=False)
class _Brackets:
    low: Floats
    high: Floats

    def __call__(self, values: Floats) -> _Contents:
        if len(self.low) <= _FEW:
            inside = [
                [values[(values > a) & (values < b)]]
                for a, b in zip(self.low, self.high, strict=True)
            ]
            return _Contents(np.array([np.count_nonzero(values <= a) for a in self.low]), inside)
        ordered = np.sort(present(values))
        starts, stops = ordered.searchsorted(self.low, "right"), ordered.searchsorted(self.high)
        return _Contents(
            starts, [[ordered[a:b].copy()] for a, b in zip(starts, stops, strict=True)]
        )


def quantiles(probabilities: Sequence[float]) -> Plan[Floats]:
    """R's default quantiles of the values that are not missing, or NaN if there are none."""
    marks = yield from ask(_Marks.of)
    values = np.concatenate(marks.values)
    if not values.size:
        return np.full(len(probabilities), np.nan)
    order = np.argsort(values)
    values, weights = values[order], np.concatenate(marks.weights)[order]
    reached = np.cumsum(weights)

    place = 1 + (reached[-1] - 1) * np.asarray(probabilities, dtype=np.float64)
    ranks = np.stack([np.floor(place), np.ceil(place)]).astype(np.int64) - 1
    pairs = values[reached.searchsorted(ranks + 1)]
    if marks.slack:
        safely_below = (reached - weights + marks.slack).searchsorted(ranks[0], "right")
        brackets = _Brackets(np.append(-np.inf, values)[safely_below], pairs[1].copy())
        contents = yield from ask(brackets)
        for i, (low, high) in enumerate(zip(brackets.low, brackets.high, strict=True)):
            between = np.sort(np.concatenate([[low], *contents.inside[i], [high]]))
            pairs[:, i] = between.take(ranks[:, i] - contents.not_above_low[i] + 1, mode="clip")

    share = place - np.floor(place)
    with np.errstate(invalid="ignore"):
        mixed = (1 - share) * pairs[0] + share * pairs[1]
    return np.asarray(np.where(pairs[0] == pairs[1], pairs[0], mixed))
