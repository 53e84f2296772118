"""The kernel that takes rows through a flat array of tests, as `decisions` lays them out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tildefit.formula.functions.kinds import numbers
from tildefit.pmml.program import Fields
from tildefit.pmml.values import Lookup, unmarked
from tildefit.runtime.arrays import Floats, Ints, Mask
from tildefit.runtime.compilation import kernel
from tildefit.tables.columns import is_missing

TEST = np.dtype(
    [("threshold", "f8"), ("feature", "u4"), ("members", "u4"), ("next", "i4", 3)], align=True
)
_WALKERS = 1024  # rows that go down a tree together


@dataclass(frozen=True, eq=False)
class Walker:
    steps: Sequence[str]
    lookups: Sequence[Lookup | None]
    tests: Any
    members: Any
    roots: Ints

    def totals(self, fields: Fields, outcomes: Floats) -> tuple[Floats, Mask]:
        """For each row, the sum of the rows of `outcomes` that the roots lead it to.

        Also whether it met an invalid value on any of its ways.
        """
        features = np.empty((fields.count, len(self.steps)))
        invalid, marks = np.zeros(fields.count, bool), {}
        for feature, (step, lookup) in enumerate(zip(self.steps, self.lookups, strict=True)):
            (column,), spoilt = unmarked([fields[step]])
            if lookup:
                column = np.where(is_missing(column), np.nan, lookup(column) + 1)
            features[:, feature] = numbers(column)
            if spoilt is not False:
                marks[feature] = spoilt
        for feature, spoilt in marks.items():
            tests, stops = self.tests.copy(), np.eye(len(outcomes) + 1, 1, -len(outcomes))
            tests["next"][tests["feature"] == feature] = ~len(outcomes)
            invalid[spoilt] |= self._walk(features[spoilt], tests, stops)[0] > 0
        return self._walk(features, self.tests, outcomes), invalid

    def _walk(self, features: Floats, tests: Any, outcomes: Floats) -> Floats:
        totals = np.zeros((len(features), outcomes.shape[1]))
        if len(features):  # loading a file should not wait for numba
            _add_outcomes(features, tests, self.members, self.roots, outcomes, totals)
        return np.ascontiguousarray(totals.T)


@kernel
def _add_outcomes(
    features: Floats, tests: Any, members: Any, roots: Ints, outcomes: Floats, totals: Floats
) -> None:
    """totals[i] += outcomes[where each root leads row i].

    Many rows take a step in turn, with no branch on the data, so their cache misses overlap.
    """
    places, walking = np.empty(_WALKERS, np.int32), np.empty(_WALKERS, np.uint32)
    for root in roots:
        for start in range(0, len(features), _WALKERS):
            rows, sums = features[start : start + _WALKERS], totals[start : start + _WALKERS]
            for i in range(len(rows)):
                places[i], walking[i] = root, i
            count = len(rows) if root >= 0 else 0
            while count:
                for row in walking[:count]:
                    test = tests[np.uint32(places[row])]
                    x = rows[row, test.feature]
                    if test.members and x == x:
                        x = members[test.members + (np.uint32(x) >> 3)] >> (np.uint32(x) & 7) & 1
                    places[row] = test.next[np.uint32((x > test.threshold) + 2 * (x != x))]
                still = np.uint64(0)  # apart, or each row's place in line would wait on the last
                for row in walking[:count]:
                    walking[still] = row
                    still += np.uint64(places[row] >= 0)
                count = int(still)
            for column in range(outcomes.shape[1]):
                for i in range(len(rows)):
                    sums[i, column] += outcomes[np.uint32(~places[i]), column]
