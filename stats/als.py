"""Ratings as mean + user's bias + item's bias + user's factors · item's factors.

Alternating least squares: with one side held, each member of the other has a small ridge regression
of its own, whose normal equations add up over blocks. A member's penalty grows with its ratings.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from tildefit.matrix import small_systems
from tildefit.matrix.batch import Batch, Encoded
from tildefit.runtime.arrays import Codes, Floats, Ints
from tildefit.runtime.errors import FitError
from tildefit.runtime.randomness import random_key
from tildefit.stats.newton import Stopping
from tildefit.stats.response import with_positive_weights
from tildefit.tables.blocks import Sums


@dataclass(frozen=True, eq=False)
class Factorisation:
    mean: float
    users: Floats
    items: Floats
    """For each, its bias and then its factors."""
    penalty: float
    rows: int
    rmse: float
    iterations: int
    converged: bool

    def ratings(self, users: Ints, items: Ints) -> Floats:
        """A position of -1 is a stranger, with no bias and no factors."""
        ours, theirs = (
            x[at] * (at >= 0)[:, None] for x, at in ((self.users, users), (self.items, items))
        )
        shared = np.einsum("ij,ij->i", ours[:, 1:], theirs[:, 1:])
        return np.asarray(self.mean + ours[:, 0] + theirs[:, 0] + shared)


class _Grouped(NamedTuple):
    """A block's ratings, in order of the members of one side."""

    members: Ints
    starts: Ints
    partners: Codes
    ratings: Floats
    weights: Floats


def _both_ways(batch: Batch) -> list[_Grouped]:
    (users, _, _), (items, _, _) = batch.z.coded
    result, weights = [], batch.weighted(np.ones(batch.z.rows))
    for own, other in (users, items), (items, users):
        order = np.argsort(own, kind="stable")
        members, starts = np.unique(own[order], return_index=True)
        starts = np.append(starts, len(own))
        result.append(
            _Grouped(
                members.astype(np.intp), starts, other[order], batch.response[order], weights[order]
            )
        )
    return result


@dataclass(frozen=True)
class _Equations:
    """For some members, the lower triangle of the Gram matrix of (1, factors, residual)."""

    size: int
    members: Ints | None
    """None once there is a row for everyone."""
    sums: Floats

    def for_everyone(self) -> Floats:
        if self.members is None:
            return self.sums
        result = np.zeros((self.size, self.sums.shape[1]))
        result[self.members] = self.sums
        return result

    def merge(self, other: Self) -> "_Equations":
        sums = self.for_everyone()
        small_systems.add_rows(
            np.arange(self.size) if other.members is None else other.members, other.sums, sums
        )
        return _Equations(self.size, None, sums)


def _equations(
    side: int, size: int, mean: float, held: Floats, block: list[_Grouped]
) -> _Equations:
    members, starts, partners, ratings, weights = block[side]
    sums = np.zeros((len(members), (held.shape[1] + 1) * (held.shape[1] + 2) // 2))
    small_systems.add_group_grams(starts, partners, ratings - mean, weights, held, sums)
    return _Equations(size, members, sums)


def _totals(batch: Batch) -> Sums:
    return Sums(np.array([batch.total(batch.response), batch.total(np.ones(batch.z.rows))]))


def fit_als(
    encoded: Encoded, rank: int, penalty: float, seed: int, stopping: Stopping
) -> Factorisation:
    """Stops when a sweep of both sides takes less than `tol` of the objective."""
    encoded = with_positive_weights(encoded)
    total, weight = encoded.batches.reduce(_totals).totals.tolist()
    blocks, sizes = encoded.batches.map(_both_ways).kept(), [x.size for x in encoded.empty.coded]
    random = np.random.default_rng(random_key(seed, "factors"))
    sides = [np.empty(0), random.standard_normal((sizes[1], rank + 1)) / np.sqrt(rank)]
    sides[1][:, 0] = 0
    objective, costs, iteration, converged = np.inf, [0.0, 0.0], 0, False
    while not converged and iteration < stopping.max_iter:
        for side in 0, 1:
            found = blocks.reduce(
                partial(_equations, side, sizes[side], total / weight, sides[1 - side])
            )
            sides[side], squares, costs[side] = _solved(found.for_everyone(), rank + 1, penalty)
        previous, objective, iteration = objective, squares + sum(costs), iteration + 1
        if not np.isfinite(objective):
            raise FitError("the factors are not finite; raise the penalty, or scale the ratings")
        converged = previous - objective <= stopping.tol * objective
    rmse = float(np.sqrt(max(squares, 0) / weight))
    return Factorisation(
        total / weight, sides[0], sides[1], penalty, encoded.rows, rmse, iteration, converged
    )


def _solved(sums: Floats, size: int, penalty: float) -> tuple[Floats, float, float]:
    """Each member's bias and factors, the squared error that they leave, and their penalty."""
    result, ridges = np.zeros((len(sums), size)), penalty * sums[:, 0]
    small_systems.solve_packed(sums, ridges, result)
    cost = float(ridges @ np.einsum("ij,ij->i", result, result))
    explained = float(np.einsum("ij,ij", result, sums[:, -size - 1 : -1]))
    return result, float(sums[:, -1].sum()) - explained - cost, cost
