"""Lloyd's algorithm. Sums change only by the rows that move, and settled rows are skipped."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from tildefit.runtime.arrays import Floats
from tildefit.runtime.errors import DataError, counted
from tildefit.stats.newton import Stopping
from tildefit.stats.points import Assignment, Points, Space, Tables, Top, assign
from tildefit.tables.blocks import Blocks

_MANY = 2_000  # rows; a smaller table is run until no row moves


class Clustering(NamedTuple):
    centers: Floats
    counts: Floats
    weights: Floats
    inertias: Floats
    iterations: int
    converged: bool


class TooFewPoints(DataError):
    """There are fewer distinct points than clusters."""


class _State(NamedTuple):
    points: Points
    assignment: Assignment | None = None


@dataclass(frozen=True)
class _Change:
    sums: Floats
    inertias: Floats

    def merge(self, other: Self) -> "_Change":
        return _Change(self.sums + other.sums, self.inertias + other.inertias)


def _reassigned(tables: Tables, k: int, drifts: Floats | None, state: _State) -> _State:
    return _State(state.points, assign(state.points, tables, k, state.assignment, drifts))


def _change(measured: bool, state: _State) -> _Change:
    assert state.assignment
    labels, _, nearest, sums = state.assignment
    inertias = (
        np.bincount(labels, state.points.weights * nearest, len(sums)) if measured else np.zeros(1)
    )
    return _Change(sums, inertias.astype(np.float64))


def lloyd(space: Space, points: Blocks[Points], centers: Floats, stopping: Stopping) -> Clustering:
    """Stops when no center moves or, in a large table, a step takes under `tol` of the inertia."""
    k, iteration, is_last, converged, squares = len(centers), 0, False, False, math.nan
    drifts: Floats | None = None
    states = None
    while True:
        if states is None or points.is_lazy:  # a lazy engine would redo every earlier step
            states, sums, drifts = points.map(_State), np.zeros(()), None
        states = states.map(partial(_reassigned, space.tables(centers), k, drifts))
        change = states.reduce(partial(_change, drifts is None))
        sums = sums + change.sums
        weights, counts = sums[:, -2], sums[:, -1]
        if not counts.all():
            # Afresh, since a far point would leave its rounding in the sums that it is taken from.
            centers, states = _refilled(space, points, centers, counts == 0), None
            continue
        means = space.from_z(sums[:, :-2]) / weights[:, None]
        moves = np.einsum("ij,ij->i", means - centers, means - centers)
        fall, between = float(weights @ moves), float(weights @ np.einsum("ij,ij->i", means, means))
        if is_last or (not fall and drifts is None):
            return Clustering(
                centers,
                counts,
                weights,
                change.inertias,
                iteration + (not is_last),
                converged or not fall,
            )
        if not iteration:  # the sum of squares about zero, from which any later inertia follows
            squares = float(change.inertias.sum()) - fall + between
        centers, iteration = means, iteration + 1
        converged = not fall or (
            counts.sum() >= _MANY and fall <= stopping.tol * (squares - between)
        )
        is_last = converged or iteration == stopping.max_iter
        drifts = None if is_last else _drifts(np.sqrt(moves))


def _drifts(moves: Floats) -> Floats:
    """The most that a row's lead can shrink: its own center's move, and the largest other."""
    second, first = np.append(0.0, np.sort(moves))[-2:]
    return moves + np.where(moves == first, second, first)


def _farthest(tables: Tables, k: int, count: int, points: Points) -> Top:
    nearest = assign(points, tables, k).nearest
    beyond_rounding = nearest - 1e-12 * points.norms - 1e-28 * (points.dense**2).sum(axis=1)
    return Top.of(count, points, beyond_rounding, nearest)


def _refilled(space: Space, points: Blocks[Points], centers: Floats, empty: np.ndarray) -> Floats:
    """Move the centers that have no rows to the points that are worst served."""
    k, places = len(centers), np.flatnonzero(empty)
    top = points.reduce(partial(_farthest, space.tables(centers), k, len(places)))
    if not (rows := np.flatnonzero(top.priorities > 0).tolist()):
        raise TooFewPoints(
            f"the data have {counted(k - len(places), 'distinct point')}, too few for k={k:,}"
        )
    centers = centers.copy()
    centers[places[: len(rows)]] = space.written_out(top.points, rows)
    return centers
