"""Starting centers for k-means: the best of several runs of greedy k-means++ and Lloyd.

A large table is stood in for by a weighted sample, so the starts cost two passes in all. Rows are
drawn by their distance from a rough clustering, so that a small, far cluster is not missed.
"""

import math
from functools import partial

import numpy as np

from tildefit.runtime.arrays import Floats
from tildefit.runtime.randomness import random_key, uniforms
from tildefit.stats.lloyd import Clustering, TooFewPoints, lloyd
from tildefit.stats.newton import Stopping
from tildefit.stats.points import Points, Space, Tables, Top, all_distances, assign
from tildefit.tables.blocks import Blocks

_ROUGH = Stopping(tol=1e-4, max_iter=50)
_WORTH_A_THREAD = 50_000  # entries


def starting_centers(
    space: Space, points: Blocks[Points], rows: int, k: int, starts: int, seed: int
) -> Floats:
    size = max(4_000, 200 * k)
    if rows <= 1.5 * size:
        sample = points.reduce(partial(drawn, rows + 1, 0, None)).as_sample()
    else:
        uniform = points.reduce(
            partial(drawn, size // 2, random_key(seed, "uniform"), None)
        ).as_sample()
        rough = _one_start(space, uniform, k, seed, -1)
        typical = float(rough.inertias.sum() / uniform.weights.sum()) or 1e-100
        focus = space.tables(rough.centers), k, typical
        sample = points.reduce(partial(drawn, size, random_key(seed, "focused"), focus)).as_sample()
    threads = points.threads if sample.dense.size + sample.rest.nnz > _WORTH_A_THREAD else 1
    runs = Blocks(range(starts), threads).each(partial(_one_start, space, sample, k, seed))
    return min(runs, key=lambda run: run.inertias.sum()).centers


def drawn(size: int, key: int, focus: tuple[Tables, int, float] | None, points: Points) -> Top:
    scores = points.weights
    if focus:
        tables, k, typical = focus
        scores = scores * (assign(points, tables, k).nearest + typical)
    first, last = points.positions[[0, -1]].tolist() if len(points) else (0, 0)
    chances = uniforms(key, first, last - first + 1)[points.positions - first]
    return Top.of(size, points, scores / chances, scores)


def _one_start(space: Space, sample: Points, k: int, seed: int, number: int) -> Clustering:
    centers = _greedy(space, sample, k, np.random.default_rng(random_key(seed, f"start {number}")))
    try:
        return lloyd(space, Blocks([sample]), centers, _ROUGH)
    except TooFewPoints:  # then so does every start; but the whole table may have more
        return Clustering(centers, *np.zeros((3, k)), 0, False)  # type: ignore[call-arg]


def _greedy(space: Space, sample: Points, k: int, random: np.random.Generator) -> Floats:
    """Each center is the best of a few points, drawn by their squared distance from the others."""
    centers, nearest = [], np.full(len(sample), np.inf)
    for number in range(k):
        cumulative = np.cumsum(sample.weights * nearest if number else sample.weights)
        draws = random.random(2 + int(math.log(k)) if number else 1) * cumulative[-1]
        rows = np.minimum(cumulative.searchsorted(draws, "right"), len(sample) - 1)
        candidates = space.written_out(sample, rows.tolist())
        options = np.minimum(all_distances(space, sample, candidates), nearest)
        best = int(np.argmin(options @ sample.weights))
        centers.append(candidates[best])
        nearest = options[best]
    return np.array(centers)
