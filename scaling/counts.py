"""The levels that occur in a factor, and how often."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np

from tildefit.runtime.arrays import Ints
from tildefit.tables.columns import Factor, Level


@dataclass(frozen=True, eq=False)
class LevelCounts:
    levels: Sequence[Level]
    sort_keys: Sequence[Any]
    counts: Ints
    missing: int

    @classmethod
    def of(cls, factor: Factor) -> Self:
        counts = np.bincount(np.add(factor.codes, 1, dtype=np.intp), None, len(factor.levels) + 1)
        return cls(factor.levels, factor.sort_keys(), counts[1:], int(counts[0]))

    def merge(self, other: Self) -> "LevelCounts":
        missing = self.missing + other.missing
        if self.levels is other.levels or self.levels == other.levels:
            return LevelCounts(self.levels, self.sort_keys, self.counts + other.counts, missing)
        places = {level: place for place, level in enumerate(self.levels)}
        moved = np.array([places.setdefault(x, len(places)) for x in other.levels], dtype=np.intp)
        counts = np.zeros(len(places), dtype=np.int64)
        counts[: len(self.counts)] = self.counts
        counts[moved] += other.counts
        keys = [*self.sort_keys, *compress(other.sort_keys, (moved >= len(self.levels)).tolist())]
        if isinstance(self.sort_keys, range) and isinstance(other.sort_keys, range):
            return LevelCounts(list(places), range(len(places)), counts, missing)  # files differ
        return LevelCounts(list(places), keys, counts, missing)

    def occurring(self) -> dict[Level, int]:
        """The count of each level that occurs, in the levels' order."""
        used = np.flatnonzero(self.counts).tolist()
        if not isinstance(self.sort_keys, range):
            used.sort(key=self.sort_keys.__getitem__)
        return dict(
            zip(map(self.levels.__getitem__, used), self.counts[used].tolist(), strict=True)
        )
