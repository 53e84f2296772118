"""The weighted mean, the spread and the size of each column of a design matrix."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from tildefit.matrix.batch import Batch, Encoded
from tildefit.runtime.arrays import Floats
from tildefit.tables.blocks import Sums


class Centred(NamedTuple):
    encoded: Encoded
    """With `shifts` taken from its columns."""
    shifts: Floats
    """The mean of each dense column, and 0 for the others, which would lose their zeros."""
    means: Floats
    """Of the shifted columns."""
    variances: Floats
    """On the total weight. Exactly 0 for a constant column."""
    weight: float


def centre(encoded: Encoded) -> Centred:
    """Shift the dense columns to near zero, so that their squares do not cancel."""
    dense, first = encoded.dense_columns(), encoded.batches.reduce(_dense_sums).totals
    weight, amounts = float(first[-1]), first[:-1] / first[-1]
    amounts[dense < encoded.intercept] = 0
    shifted = replace(encoded, batches=encoded.batches.map(partial(_shifted, amounts)))
    sums, squares = shifted.batches.reduce(_sums_and_squares).totals / weight
    means = encoded.columns.transposed_times(sums)
    squares = encoded.columns.squared().transposed_times(squares)
    variances, shifts = squares - means**2, np.zeros(encoded.width)
    shifts[dense] = amounts
    return Centred(
        shifted, shifts, means, np.where(variances > 1e-12 * squares, variances, 0), weight
    )


def _weights(batch: Batch) -> Floats:
    return batch.weighted(np.ones(batch.z.rows))


def _dense_sums(batch: Batch) -> Sums:
    weights = _weights(batch)
    return Sums(np.append(batch.z.dense @ weights, weights.sum()))


def _shifted(amounts: Floats, batch: Batch) -> Batch:
    return replace(batch, z=replace(batch.z, dense=batch.z.dense - amounts[:, None]))


def _sums_and_squares(batch: Batch) -> Sums:
    weights = _weights(batch)
    return Sums(np.array([batch.z.transposed_times(weights), batch.z.squares(weights)]))


@dataclass(frozen=True)
class _Largest:
    sizes: Floats

    @classmethod
    def of(cls, batch: Batch) -> Self:
        z = batch.z.absolute()
        sizes = np.zeros(z.width)
        sizes[: len(z.dense)] = z.dense.max(axis=1, initial=0)
        for (codes, size, values), offset in zip(z.coded, z.offsets, strict=False):
            if values is None:
                sizes[offset : offset + size] = 1
            else:
                np.maximum.at(sizes[offset:], codes, values)
        if z.sparse is not None:
            np.maximum.at(sizes[z.offsets[-1] :], z.sparse.indices, z.sparse.data)
        return cls(sizes)

    def merge(self, other: Self) -> "_Largest":
        return _Largest(np.maximum(self.sizes, other.sizes))


def column_sizes(encoded: Encoded) -> Floats:
    """The largest absolute value that each column takes."""
    columns, of_z = encoded.columns, encoded.batches.reduce(_Largest.of).sizes
    result = np.zeros(encoded.width)
    np.maximum.at(result, columns.targets, np.abs(columns.values) * of_z[columns.sources])
    return result
