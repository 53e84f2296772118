"""Xᵀ W X for any number of linear predictors: written out, or applied to vectors by passes."""

from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement
from typing import NamedTuple, Self

import numpy as np

from tildefit.matrix.batch import Batch, Encoded
from tildefit.matrix.block import Block
from tildefit.matrix.gram import Gram
from tildefit.runtime.arrays import Floats
from tildefit.stats.working import Loss, Weigh
from tildefit.tables.blocks import Blocks, Several, Sums


class _Local(NamedTuple):
    """A block with its working values, a row of them for each predictor."""

    z: Block
    weights: Floats
    scores: Floats
    loss: Loss
    coupling: Floats | None

    def between(self, a: int, b: int) -> Floats:
        """The size of the weights between two predictors, which are negative if those differ."""
        if self.coupling is None:
            return np.asarray(self.weights[a])
        shared = self.coupling[a] * self.coupling[b]
        return np.asarray(
            np.maximum(self.weights[a] - shared, 1e-15 * shared) if a == b else shared
        )


def _local(weigh: Weigh, batch: Batch) -> _Local:
    weights, scores, loss, coupling = weigh(batch)
    return _Local(batch.z, np.atleast_2d(weights), np.atleast_2d(scores), loss, coupling)


@dataclass(frozen=True)
class _Summary:
    loss: Loss
    scores: Sums
    grams: Several[Gram]

    def merge(self, other: Self) -> "_Summary":
        grams = self.grams.merge(other.grams)
        return _Summary(self.loss.merge(other.loss), self.scores.merge(other.scores), grams)


def _pairs(predictors: int) -> list[tuple[int, int]]:
    return list(combinations_with_replacement(range(predictors), 2))


def _summarise(with_grams: bool, local: _Local) -> _Summary:
    scores = Sums(np.array([local.z.transposed_times(row) for row in local.scores]))
    pairs = _pairs(len(local.scores)) if with_grams else []
    return _Summary(local.loss, scores, Several([local.z.gram(local.between(*x)) for x in pairs]))


def _summarise_batch(weigh: Weigh, batch: Batch) -> _Summary:
    return _summarise(True, _local(weigh, batch))


@dataclass(frozen=True)
class Implicit:
    """Each product costs a pass, and memory only for the weights."""

    encoded: Encoded
    blocks: Blocks[_Local]

    def __matmul__(self, vector: Floats) -> Floats:
        in_z = [self.encoded.columns.times(x) for x in vector.reshape(-1, self.encoded.width)]
        return _in_x(self.encoded, self.blocks.reduce(partial(_product, in_z)))

    def diagonal(self) -> Floats:
        squared = self.encoded.columns.squared()
        return np.concatenate(
            [squared.transposed_times(x) for x in self.blocks.reduce(_squares).totals]
        )

    def among_dense_columns(self) -> Floats:
        """For the first predictor."""
        half = self.blocks.reduce(_dense_gram).half(len(self.encoded.empty.dense))
        return half + half.T


def _product(vectors: list[Floats], local: _Local) -> Sums:
    if local.coupling is None:
        return Sums(local.z.gram_times(local.weights[0], vectors[0])[None])
    changes = np.array([local.z.times(vector) for vector in vectors])
    weighted = local.weights * changes - local.coupling * np.einsum(
        "ki,ki->i", local.coupling, changes
    )
    return Sums(np.array([local.z.transposed_times(row) for row in weighted]))


def _squares(local: _Local) -> Sums:
    return Sums(np.array([local.z.squares(local.between(a, a)) for a in range(len(local.scores))]))


def _dense_gram(local: _Local) -> Gram:
    return Block(local.z.dense).gram(local.between(0, 0))


def _in_x(encoded: Encoded, sums: Sums) -> Floats:
    return np.concatenate([encoded.columns.transposed_times(row) for row in sums.totals])


class Expansion(NamedTuple):
    """The deviance to second order about a point."""

    loss: Loss
    gradient: Floats
    """Xᵀ scores, which points downhill."""
    curvature: Floats | Implicit


def expand(encoded: Encoded, weigh: Weigh, written_out: bool) -> Expansion:
    if not written_out:
        blocks = encoded.batches.map(partial(_local, weigh))
        found = blocks.reduce(partial(_summarise, False))
        return Expansion(found.loss, _in_x(encoded, found.scores), Implicit(encoded, blocks))
    found = encoded.batches.reduce(partial(_summarise_batch, weigh))
    predictors, width = len(found.scores.totals), encoded.width
    matrix = np.empty((predictors, width, predictors, width))
    for (a, b), gram in zip(_pairs(predictors), found.grams.parts, strict=True):
        matrix[a, :, b] = matrix[b, :, a] = encoded.columns.sandwich(gram) * (1 if a == b else -1)
    square = matrix.reshape(predictors * width, predictors * width)
    return Expansion(found.loss, _in_x(encoded, found.scores), square)
