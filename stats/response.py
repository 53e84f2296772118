"""Checking a response and its weights against a family, and summing what a fit needs of them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from tildefit.matrix.batch import Batch, Encoded
from tildefit.runtime.arrays import Floats
from tildefit.runtime.errors import DataError
from tildefit.stats.families import Family, Totals
from tildefit.tables.blocks import Sums


class Response(NamedTuple):
    label: str
    totals: Totals
    mean: float
    fractional: bool
    """Whether a family of counts was given some that are not whole."""


@dataclass(frozen=True)
class _Offence:
    row: int | None = None
    value: float = 0.0

    def merge(self, other: Self) -> Self:
        return other if self.row is None else self

    def refuse(self, rule: str) -> None:
        if self.row is not None:
            raise DataError(f"{rule}, but row {self.row} (from 0) has {self.value:g}", row=self.row)


def _first_offence(values: Floats, offends: np.ndarray, batch: Batch) -> _Offence:
    if not offends.any():
        return _Offence()
    place = np.unravel_index(offends.argmax(), offends.shape)
    return _Offence(int(batch.positions[int(place[0])]), float(values[place]))


def _negative_weight(batch: Batch) -> _Offence:
    return (
        _Offence()
        if batch.weights is None
        else _first_offence(batch.weights, batch.weights < 0, batch)
    )


def _unsupported(family: Family, batch: Batch) -> _Offence:
    y = batch.response
    return _first_offence(y, y < 0 if y.ndim == 2 else family.support.excludes(y), batch)


@dataclass(frozen=True)
class _Survey:
    """One pass over the weights and the response."""

    negative_weight: _Offence
    unsupported: _Offence
    sums: Sums
    """The rows of positive weight, and then whatever the family needs."""

    @classmethod
    def of(cls, family: Family | None, batch: Batch) -> Self:
        negative, used = _negative_weight(batch), _positive(batch)
        if family is None:
            return cls(negative, _Offence(), Sums(np.array([used.z.rows])))
        return cls(negative, _unsupported(family, used), _sums(family, used))

    def merge(self, other: Self) -> "_Survey":
        return _Survey(
            self.negative_weight.merge(other.negative_weight),
            self.unsupported.merge(other.unsupported),
            self.sums.merge(other.sums),
        )

    def usable(self, encoded: Encoded) -> Encoded:
        self.negative_weight.refuse("a weight cannot be negative")
        if not (rows := int(self.sums.totals[0])):
            raise DataError("every row has a weight of 0")
        if rows == encoded.rows:
            return encoded
        return replace(encoded, batches=encoded.batches.map(_positive), rows=rows)


def with_positive_weights(encoded: Encoded) -> Encoded:
    """Without the rows of weight 0, whose values, however wild, must not matter."""
    if not encoded.weighted:
        return encoded
    return encoded.batches.reduce(partial(_Survey.of, None)).usable(encoded)


def _positive(batch: Batch) -> Batch:
    weights = batch.weights
    return batch if weights is None or weights.all() else batch.take(np.flatnonzero(weights))


def _zeros_and_ones(batch: Batch) -> Sums:
    y = batch.response
    return Sums(np.array([np.count_nonzero(y == 0), np.count_nonzero(y == 1)]))


def is_binary(encoded: Encoded) -> bool:
    """Whether the response takes the values 0 and 1, and no other."""
    counts = encoded.batches.reduce(_zeros_and_ones).totals
    return bool(counts.all() and counts.sum() == encoded.rows)


def prepared(
    encoded: Encoded, family: Family, label: str, name: str | None = None
) -> tuple[Encoded, Response]:
    """The data with a response of one column: successes and failures become shares and weights."""
    columns = encoded.batches.first(_response_columns)
    if columns > 1 and not (columns == 2 and family.is_share):
        raise DataError(
            f"the response {label} has {columns} columns; only the binomial families take more"
            " than one, as cbind(successes, failures)"
        )
    survey = encoded.batches.reduce(partial(_Survey.of, family))
    allowed = family.support.described if columns == 1 else "0 or more"
    survey.unsupported.refuse(f"for the {name or family.name} family, {label} must be {allowed}")
    if columns == 2:
        encoded = replace(encoded, batches=encoded.batches.map(as_shares), weighted=True)
    encoded, (rows, weight, total, constant, fractional) = (
        survey.usable(encoded),
        survey.sums.totals,
    )
    if family.canonical_link == family.link.name == "log":
        encoded = replace(encoded, batches=encoded.batches.map(_with_logarithm))
    totals = Totals(float(rows), float(weight), float(constant))
    return encoded, Response(label, totals, float(total / weight), bool(fractional))


def _with_logarithm(batch: Batch) -> Batch:
    y = batch.response
    if y.max(initial=0) > 1e4:  # y (log y - eta) would lose digits that the ratio keeps
        return batch
    return replace(batch, log_y=np.log(y + (y == 0)))


def _response_columns(batch: Batch) -> int:
    return batch.response.shape[1] if batch.response.ndim == 2 else 1


def as_shares(batch: Batch) -> Batch:
    trials = batch.response.sum(axis=1)
    shares = batch.response[:, 0] / np.where(trials > 0, trials, 1)
    return replace(batch, y=shares, weights=batch.weighted(trials))


def _sums(family: Family, batch: Batch) -> Sums:
    counts, trials = batch.response, None
    if counts.ndim == 2:
        batch, trials = as_shares(batch), counts.sum(axis=1)
    y = batch.response
    weights = np.ones(len(y)) if batch.weights is None else batch.weights
    if trials is None and family.is_share:
        counts = np.where(y == 1, 1, y * weights)  # a whole success can have any weight
    fractional = family.counts and (np.abs(counts - np.rint(counts)) > 1e-3).any()
    constant = family.constant(y, weights, trials)
    rows = np.count_nonzero(weights > 0)
    return Sums(np.array([rows, weights.sum(), batch.total(y), constant, fractional]))
