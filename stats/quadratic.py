"""Minimising a quadratic with a lasso penalty, which is the step of a penalised or a wide fit.

Two moves alternate. A first-order one finds which coefficients are zero. A Newton one then solves
for the others, with their signs held. Without a lasso the second is all that is needed.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tildefit.matrix import kernels
from tildefit.runtime.arrays import Floats, Ints, Mask

_ROUNDS = 300
_SWEEPS = 8
_GRADIENT_STEPS = 30
_MOST_CONJUGATE_STEPS = 2_000


@dataclass(frozen=True, eq=False)
class Explicit:
    """A positive definite matrix."""

    matrix: Floats
    accuracy = 1e-7

    @property
    def diagonal(self) -> Floats:
        return self.matrix.diagonal()

    def times(self, vector: Floats) -> Floats:
        return self.matrix @ vector

    def solve(self, free: Mask, pull: Floats) -> Floats:
        from scipy.linalg import lapack

        result, places = np.zeros(len(pull)), np.flatnonzero(free)
        for damping in (0, 1e-10, 1e-6) if places.size else ():
            square = self.matrix.take(places, 0).take(places, 1)
            np.fill_diagonal(square, square.diagonal() * (1 + damping))
            _, result[places], failed = lapack.dposv(square.T, pull[places], overwrite_a=True)
            if not failed:
                break
        return result

    def descend(self, lasso: Floats, point: Floats, pull: Floats) -> None:
        kernels.descend_coordinates(self.matrix, lasso, _SWEEPS, point, pull)


@dataclass(eq=False)
class Operator:
    """A positive definite matrix that is only known by its products."""

    times: Callable[[Floats], Floats]
    diagonal: Floats
    corner: tuple[Ints, Floats] | None = None
    """Some columns that may be ill conditioned, and the inverse of their own block."""
    accuracy: float = 1e-3
    bound: float = 1.0
    """How far the curvature has been seen to exceed its diagonal."""

    def solve(self, free: Mask, pull: Floats) -> Floats:
        """By preconditioned conjugate gradients."""
        solution, residual = np.zeros(len(pull)), pull * free
        direction = scaled = self._preconditioned(residual, free)
        size = first = float(residual @ scaled)
        for _ in range(_MOST_CONJUGATE_STEPS):
            if size <= self.accuracy**2 * first:
                break
            product = self.times(direction) * free
            if not (curvature := float(direction @ product)) > 0:
                break
            solution += size / curvature * direction
            residual -= size / curvature * product
            scaled = self._preconditioned(residual, free)
            previous, size = size, float(residual @ scaled)
            direction = scaled + size / previous * direction
        return solution

    def _preconditioned(self, residual: Floats, free: Mask) -> Floats:
        result = residual / self.diagonal
        if self.corner and free[self.corner[0]].all():
            result[self.corner[0]] = self.corner[1] @ residual[self.corner[0]]
        return result

    def descend(self, lasso: Floats, point: Floats, pull: Floats) -> None:
        """By accelerated proximal gradient steps, which restart when they turn uphill."""
        ahead, pull_ahead, run = point.copy(), pull.copy(), 0
        for _ in range(_GRADIENT_STEPS):
            scales = self.bound * self.diagonal
            target = ahead + pull_ahead / scales
            new = np.sign(target) * np.maximum(np.abs(target) - lasso / scales, 0)
            move = new - ahead
            product = self.times(move)
            if (excess := move @ product / max(move @ (scales * move), 1e-300)) > 1:
                self.bound *= 1.2 * excess
                continue
            run = run + 1 if move @ (scales * (new - point)) > 0 else 0
            momentum, new_pull = run / (run + 3), pull_ahead - product
            ahead, pull_ahead = (
                new + momentum * (new - point),
                new_pull + momentum * (new_pull - pull),
            )
            point[:], pull[:] = new, new_pull


def minimise(form: Explicit | Operator, pull: Floats, lasso: Floats, origin: Floats) -> Floats:
    """The step that minimises ½ stepᵀ form step - pullᵀ step + sum(lasso |origin + step|)."""
    if not lasso.any():
        return form.solve(np.ones(len(pull), dtype=bool), pull)
    point, pull = origin.copy(), pull.copy()
    enough, previous = form.accuracy**2 * _unrest(form, lasso, point, pull), math.inf
    for _ in range(_ROUNDS):
        form.descend(lasso, point, pull)
        if _unrest(form, lasso, point, pull) <= enough:
            break
        signs = np.sign(point)
        slope = pull - lasso * signs
        step = form.solve((point != 0) | (lasso == 0), slope)
        crossing = (signs * (point + step) < 0) & (lasso > 0)
        if crossing.any():
            step = _within_signs(form, point, step, slope, crossing)
        point += step
        pull -= form.times(step)
        unrest = _unrest(form, lasso, point, pull)
        is_rounding = (
            unrest >= previous and not crossing.any() and (np.abs(pull) <= lasso * (1 + 1e-9)).all()
        )
        if unrest <= enough or is_rounding:
            break
        previous = unrest
    return point - origin


def _within_signs(
    form: Explicit | Operator, point: Floats, step: Floats, slope: Floats, crossing: Mask
) -> Floats:
    """Stop the coefficients that would change sign at zero: all of them, or only the first."""
    stopped = np.where(crossing, -point, step)
    shares = np.where(crossing, -point / step, np.inf)
    share = shares.min()
    if stopped @ (slope - form.times(stopped) / 2) >= share * (1 - share / 2) * (step @ slope):
        return stopped
    return np.where(shares == share, -point, share * step)


def _unrest(form: Explicit | Operator, lasso: Floats, point: Floats, pull: Floats) -> float:
    """How far the conditions for a minimum are from holding."""
    excess = np.where(
        point != 0, pull - lasso * np.sign(point), np.maximum(np.abs(pull) - lasso, 0)
    )
    return float(excess @ (excess / form.diagonal))
