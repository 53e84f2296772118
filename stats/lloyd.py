"""Lloyd's algorithm. Sums change only by the rows that move, and settled rows are skipped."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from tildefit.runtime.arrays import Floats
from tildefit.runtime.errors import DataError, counted
from tildefit.stats.newton import Stopping
from tildefit.stats.points import Assignment, Points, Space, Tables, Top, assign
from tildefit.tables.blocks import Blocks

_SETTLED = 0.002  # the share of rows that may still be moving, which is none in a small table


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
    moved: int = 0


@dataclass(frozen=True)
class _Change:
    sums: Floats
    inertias: Floats
    moved: int

    def merge(self, other: Self) -> "_Change":
        return _Change(
            self.sums + other.sums, self.inertias + other.inertias, self.moved + other.moved
        )


def _reassigned(tables: Tables, k: int, drifts: Floats | None, state: _State) -> _State:
    points, before, _ = state
    after = assign(points, tables, k, before, drifts)
    moved = len(points) if before is None else int(np.count_nonzero(after.labels != before.labels))
    return _State(points, after, moved)


def _change(measured: bool, state: _State) -> _Change:
    assert state.assignment
    labels, _, nearest, sums = state.assignment
    inertias = (
        np.bincount(labels, state.points.weights * nearest, len(sums)) if measured else np.zeros(1)
    )
    return _Change(sums, inertias.astype(np.float64), state.moved)


def lloyd(space: Space, points: Blocks[Points], centers: Floats, stopping: Stopping) -> Clustering:
    """Stops when no row moves, or few do and a step takes less than `tol` of the inertia."""
    k, states = len(centers), points.map(_State)
    drifts: Floats | None = None
    sums, inertia, iteration, converged, is_last = np.zeros(()), 0.0, 0, False, False
    while True:
        states = states.map(partial(_reassigned, space.tables(centers), k, drifts))
        change = states.reduce(partial(_change, drifts is None))
        sums = sums + change.sums
        weights, counts = sums[:, -2], sums[:, -1]
        if drifts is None:
            inertia = float(change.inertias.sum())
        if not counts.all():
            centers, drifts = _refilled(space, states, centers, counts == 0), None
            # Afresh, since a far point would leave its rounding in the sums that it is taken from.
            states, sums = points.map(_State), np.zeros(())
            continue
        if is_last:
            return Clustering(
                centers, counts, weights, change.inertias, iteration, converged or not change.moved
            )
        iteration += 1
        previous, centers = centers, space.from_z(sums[:, :-2]) / weights[:, None]
        moves = np.einsum("ij,ij->i", centers - previous, centers - previous)
        inertia -= (fall := float(weights @ moves))
        is_settled = change.moved <= _SETTLED * counts.sum() and fall <= stopping.tol * inertia
        converged = is_settled or (not change.moved and drifts is not None)
        is_last = converged or iteration == stopping.max_iter
        drifts = None if is_last else _drifts(np.sqrt(moves))


def _drifts(moves: Floats) -> Floats:
    """The most that a row's lead can shrink: its own center's move, and the largest other."""
    second, first = np.append(0.0, np.sort(moves))[-2:]
    return moves + np.where(moves == first, second, first)


def _farthest(tables: Tables, k: int, count: int, state: _State) -> Top:
    nearest = assign(state.points, tables, k).nearest
    beyond_rounding = (
        nearest - 1e-12 * state.points.norms - 1e-28 * (state.points.dense**2).sum(axis=1)
    )
    return Top.of(count, state.points, beyond_rounding, nearest)


def _refilled(space: Space, states: Blocks[_State], centers: Floats, empty: np.ndarray) -> Floats:
    """Move the centers that have no rows to the points that are worst served."""
    k, places = len(centers), np.flatnonzero(empty)
    top = states.reduce(partial(_farthest, space.tables(centers), k, len(places)))
    if not (rows := np.flatnonzero(top.priorities > 0).tolist()):
        raise TooFewPoints(
            f"the data have {counted(k - len(places), 'distinct point')}, too few for k={k:,}"
        )
    centers = centers.copy()
    centers[places[: len(rows)]] = space.written_out(top.points, rows)
    return centers
