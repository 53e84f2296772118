"""Some rows of a design matrix, with no dummy written out.

The design matrix is X = Z T. A block holds rows of Z, which has three kinds of part:

    dense     x, log(w)                  a number in every row
    coded     region, brand:power, a:x   one entry in each row: a code, and perhaps a value
    sparse    words                      general CSR

T, the `ColumnMap`, holds the contrasts, and is the same for every block. So a pass over the data
costs the same whether a factor has 3 levels or 300, and whatever its contrasts are.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from tildefit.matrix import kernels
from tildefit.runtime.arrays import Codes, Floats, Ints

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_CACHED_CELLS = 2**16  # of the dense part, weighted and multiplied while they are in the cache
_NARROW = 6  # up to here, BLAS is quicker with a column at a time


class Coded(NamedTuple):
    """Row i has `values[i]`, or 1, in column `codes[i]` of `size` columns."""

    codes: Codes
    size: int
    values: Floats | None = None

    def weighted(self, weights: Floats) -> Floats:
        return weights if self.values is None else weights * self.values

    def sums(self, weights: Floats) -> Floats:
        out = np.zeros(self.size)
        kernels.add_level_sums(self.codes, weights, out)
        return out


class Tile(NamedTuple):
    """A piece of a symmetric matrix, on or below the diagonal. A vector lies along the diagonal."""

    row: int
    column: int
    values: Floats


@dataclass(frozen=True)
class Gram:
    """Zᵀ W Z, as the tiles that can differ from zero."""

    tiles: list[Tile]

    def merge(self, other: Self) -> Self:
        for ours, theirs in zip(self.tiles, other.tiles, strict=True):
            np.add(ours.values, theirs.values, out=ours.values)
        return self

    def half(self, size: int) -> Floats:
        """A matrix which, added to its transpose, gives Zᵀ W Z."""
        result = np.zeros((size, size))
        for row, column, values in self.tiles:
            if values.ndim == 1:
                np.fill_diagonal(result[row : row + len(values), column:], values / 2)
            else:
                place = result[row : row + values.shape[0], column : column + values.shape[1]]
                np.multiply(values, 0.5 if row == column else 1.0, out=place)
        return result


@dataclass(frozen=True, eq=False)
class Block:
    dense: Floats
    """One *row* of this array for each column of Z."""
    coded: tuple[Coded, ...] = ()
    sparse: "csr_array | None" = None

    @property
    def rows(self) -> int:
        return int(self.dense.shape[1])

    @cached_property
    def offsets(self) -> list[int]:
        """The first column of each coded part, and then of the sparse part."""
        return list(accumulate((part.size for part in self.coded), initial=len(self.dense)))

    @property
    def width(self) -> int:
        return self.offsets[-1] + (0 if self.sparse is None else self.sparse.shape[1])

    def take(self, rows: Ints | slice) -> "Block":
        dense = self.dense[:, rows].copy() if isinstance(rows, slice) else self.dense.take(rows, 1)
        coded = (Coded(c[rows], size, v if v is None else v[rows]) for c, size, v in self.coded)
        return Block(dense, tuple(coded), None if self.sparse is None else self.sparse[rows])

    def preceded_by(self, columns: Floats) -> "Block":
        return replace(self, dense=np.concatenate([columns, self.dense]))

    def times(self, vector: Floats) -> Floats:
        """Z @ vector. It needs no kernel, so that scoring need not load numba."""
        result: Floats = np.dot(vector[: len(self.dense)], self.dense)
        for part, offset in zip(self.coded, self.offsets, strict=False):
            result += part.weighted(vector[offset:].take(part.codes, mode="wrap"))
        if self.sparse is not None:
            result += self.sparse @ vector[self.offsets[-1] :]
        return result

    def transposed_times(self, vector: Floats) -> Floats:
        """Zᵀ @ vector."""
        pieces = [np.dot(self.dense, vector)]
        pieces += [part.sums(part.weighted(vector)) for part in self.coded]
        if self.sparse is not None:
            pieces.append(vector @ self.sparse)
        return np.concatenate(pieces)

    def gram(self, weights: Floats) -> Gram:
        """Zᵀ diag(weights) Z, for weights that are not negative."""
        tiles = [Tile(0, 0, _dense_gram(self.dense, weights))]
        for number, (part, offset) in enumerate(zip(self.coded, self.offsets, strict=False)):
            weighted = part.weighted(weights)
            tiles.append(Tile(offset, offset, part.sums(part.weighted(weighted))))
            if len(self.dense):
                sums = np.zeros((len(self.dense), part.size))
                kernels.add_dense_sums(part.codes, weighted, self.dense, sums)
                tiles.append(Tile(offset, 0, sums.T))
            for other, column in zip(self.coded[:number], self.offsets, strict=False):
                table = np.zeros((part.size, other.size))
                kernels.add_cross_table(part.codes, other.codes, other.weighted(weighted), table)
                tiles.append(Tile(offset, column, table))
        if self.sparse is not None:
            tiles += self._sparse_tiles(self.sparse, weights)
        return Gram(tiles)

    def _sparse_tiles(self, sparse: "csr_array", weights: Floats) -> list[Tile]:
        offset, width, lengths = self.offsets[-1], sparse.shape[1], np.diff(sparse.indptr)
        columns, lower = sparse.indices.astype(np.uint32), np.zeros((width, width))
        kernels.add_sparse_gram(sparse.indptr.astype(np.intp), columns, sparse.data, weights, lower)
        tiles = [
            Tile(offset, offset, lower + np.tril(lower, -1).T),
            Tile(offset, 0, sparse.T @ (self.dense * weights).T),
        ]
        for part, column in zip(self.coded, self.offsets, strict=False):
            table, products = np.zeros((width, part.size)), part.weighted(weights).repeat(lengths)
            kernels.add_cross_table(
                columns, part.codes.repeat(lengths), products * sparse.data, table
            )
            tiles.append(Tile(offset, column, table))
        return [tile for tile in tiles if tile.values.size]

    def transposed(self) -> Floats:
        """Zᵀ, written out."""
        result = np.zeros((self.width, self.rows))
        result[: len(self.dense)] = self.dense
        everyone = np.arange(self.rows)
        for part, offset in zip(self.coded, self.offsets, strict=False):
            result[offset:][part.codes, everyone] = 1 if part.values is None else part.values
        if self.sparse is not None:
            result[self.offsets[-1] :] = self.sparse.toarray().T
        return result


def _dense_gram(dense: Floats, weights: Floats) -> Floats:
    result = np.zeros((len(dense), len(dense)))
    if len(dense) <= _NARROW:
        for j, column in enumerate(dense):
            result[j, : j + 1] = result[: j + 1, j] = np.dot(dense[: j + 1], weights * column)
    else:
        roots, step = np.sqrt(weights), max(_CACHED_CELLS // len(dense), 2048)
        for start in range(0, len(weights), step):
            scaled = dense[:, start : start + step] * roots[start : start + step]
            result += np.dot(scaled, scaled.T)
    return result
