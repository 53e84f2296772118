"""What a model gives for a block of rows, and what is known of that before any row is seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tildefit.runtime.arrays import Floats, Ints, Mask
from tildefit.tables.columns import Level
from tildefit.tables.levels import LevelIndex


@dataclass(frozen=True, eq=False)
class Scores:
    value: Floats
    """A number, or a position among the labels. NaN for no prediction."""
    invalid: Mask
    details: Mapping[str, Floats] = field(default_factory=dict)
    """By feature, such as "probability": labels by rows."""

    @staticmethod
    def of(value: Floats, invalid: Any, **details: Floats) -> "Scores":
        return Scores(value, np.zeros(len(value), bool) | invalid, details)

    @staticmethod
    def likeliest(probability: Floats, invalid: Any) -> "Scores":
        return Scores.of(highest(probability), invalid, probability=probability)

    @staticmethod
    def blank(rows: int, heights: Mapping[str, int]) -> "Scores":
        details = {key: np.full((height, rows), np.nan) for key, height in heights.items()}
        return Scores(np.full(rows, np.nan), np.zeros(rows, bool), details)

    def take(self, rows: Ints) -> "Scores":
        details = {key: values.take(rows, axis=1) for key, values in self.details.items()}
        return Scores(self.value.take(rows), self.invalid.take(rows), details)

    def put(self, rows: Ints, other: "Scores") -> None:
        """Overwrite some rows of scores that began blank. A row that is invalid stays so."""
        self.value[rows] = other.value
        self.invalid[rows] |= other.invalid
        for key, values in self.details.items():
            values[:, rows] = other.details.get(key, np.nan)

    def without(self, rows: Mask) -> "Scores":
        if not rows.any():
            return self
        details = {key: np.where(rows, np.nan, values) for key, values in self.details.items()}
        return Scores(np.where(rows, np.nan, self.value), self.invalid, details)

    def relabelled(self, places: Ints | None, count: int) -> "Scores":
        """Among `count` labels, where its own have these places."""
        if places is None:
            return self
        details = dict(self.details)
        for key in details.keys() - {"entityId"}:
            details[key] = np.zeros((count, 1)) * self.details[key][0]
            details[key][places] = self.details[key]
        return replace(
            self, value=np.append(places, np.nan).take(codes_of(self.value)), details=details
        )


def highest(values: Floats) -> Floats:
    """For each column, the first row of those that are highest. NaN if any is."""
    best, top = np.zeros(values.shape[1]), values[0]
    for place, row in enumerate(values[1:], 1):  # argmax is slow down a short axis
        best = np.maximum(best, (row > top) * place)
        top = np.maximum(top, row)
    return np.where(np.isnan(top), np.nan, best)


def codes_of(positions: Floats) -> Ints:
    return np.fmax(positions, -1).astype(np.intp)


@dataclass(frozen=True)
class Outcome:
    """A model's step in the program."""

    step: str
    function: str
    """"regression", "classification" or "clustering"."""
    labels: tuple[Level, ...] = ()
    """Of the classes or the clusters."""
    details: frozenset[str] = frozenset()
    names: tuple[str, ...] = ()
    """To display, for each label."""
    entities: tuple[str, ...] = ()
    """The ids of a tree's nodes."""
    segments: Mapping[str, "Outcome"] = field(default_factory=dict)

    @property
    def heights(self) -> dict[str, int]:
        return {key: 1 if key == "entityId" else len(self.labels) for key in self.details}


def places_among(labels: Sequence[Level], own: Sequence[Level]) -> Ints | None:
    """For `Scores.relabelled`."""
    return None if tuple(own) == tuple(labels) else LevelIndex(labels).positions(own)
