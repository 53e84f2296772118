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
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tildefit.matrix import kernels
from tildefit.matrix.gram import Gram, Tile
from tildefit.runtime.arrays import Codes, Floats, Ints
from tildefit.runtime.progress import checkpoint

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

    def dense_sums(self, weights: Floats, dense: Floats) -> tuple[Floats, Floats]:
        """For each level, the sum of the weights, and the weighted sums of the dense columns."""
        if not len(dense):
            return self.sums(weights), np.zeros((self.size, 0))
        from tildefit.matrix.level_sums import add_dense_sums

        out = np.zeros((self.size, len(dense) // 4 * 4 + 4))
        add_dense_sums(self.codes, weights, np.ascontiguousarray(dense), out)
        return out[:, 0].copy(), out[:, 1 : len(dense) + 1].copy()  # contiguous, they merge faster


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

    def absolute(self) -> "Block":
        coded = (Coded(c, size, v if v is None else np.abs(v)) for c, size, v in self.coded)
        sparse: Any = self.sparse
        return Block(np.abs(self.dense), tuple(coded), sparse if sparse is None else abs(sparse))

    def beyond_dense(self) -> "csr_array":
        """The coded and sparse parts as one CSR matrix."""
        from scipy.sparse import csr_array, hstack

        count, first = len(self.coded), len(self.dense)
        if not count and self.sparse is not None:
            return self.sparse
        columns, values = np.empty((self.rows, count), np.int32), np.empty((self.rows, count))
        for number, (codes, _, own) in enumerate(self.coded):
            columns[:, number] = codes + np.uint32(self.offsets[number] - first)
            values[:, number] = 1 if own is None else own
        starts, shape = (
            np.arange(self.rows + 1, dtype=np.int32) * count,
            (self.rows, self.offsets[-1] - first),
        )
        coded: csr_array = csr_array((values.ravel(), columns.ravel(), starts), shape)
        return coded if self.sparse is None else csr_array(hstack([coded, self.sparse], "csr"))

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

    def gram_times(self, weights: Floats, vector: Floats) -> Floats:
        """Zᵀ diag(weights) Z @ vector."""
        if self.sparse is None:
            return self.transposed_times(weights * self.times(vector))
        rest, out = Block(self.dense, self.coded), np.zeros(self.sparse.shape[1])
        sums, own = rest.times(vector), vector[self.offsets[-1] :]
        kernels.add_weighted_product(*csr_parts(self.sparse), own, weights, sums, out)
        return np.append(rest.transposed_times(sums), out)

    def group_sums(self, groups: Codes, count: int, weights: Floats) -> Floats:
        """For each group, the weighted sum of its rows."""
        result, width = np.zeros((count, self.width)), len(self.dense)
        result[:, :width] = Coded(groups, count).dense_sums(weights, self.dense)[1]
        others = np.zeros((count, self.width - width))
        kernels.add_group_rows(*csr_parts(self.beyond_dense()), groups, weights, others)
        result[:, width:] = others
        return result

    def squares(self, weights: Floats) -> Floats:
        """The diagonal of Zᵀ diag(weights) Z."""
        pieces = [np.einsum("ji,ji,i->j", self.dense, self.dense, weights)]
        pieces += [part.sums(part.weighted(part.weighted(weights))) for part in self.coded]
        if self.sparse is not None:
            powers = np.zeros((self.sparse.shape[1], 2))
            kernels.add_column_powers(*csr_parts(self.sparse), weights, powers)
            pieces.append(powers[:, 1])
        return np.concatenate(pieces)

    def gram(self, weights: Floats) -> Gram:
        """Zᵀ diag(weights) Z, for weights that are not negative."""
        width = len(self.dense)
        gram = Gram([Tile(0, 0, _dense_gram(self.dense, weights))] if width else [], [])
        for number, (part, offset) in enumerate(zip(self.coded, self.offsets, strict=False)):
            checkpoint()
            weighted = part.weighted(weights)
            totals, sums = part.dense_sums(weighted, self.dense)
            squares = totals if part.values is None else part.sums(part.weighted(weighted))
            gram.tiles.append(Tile(offset, offset, squares))
            if width:
                gram.tiles.append(Tile(offset, 0, sums))
            for other, column in zip(self.coded[:number], self.offsets, strict=False):
                shape, products = (part.size, other.size), other.weighted(weighted)
                gram.add_cross((offset, column), shape, part.codes, other.codes, products)
        if self.sparse is not None:
            self._add_sparse_tiles(gram, self.sparse, weights)
        return gram

    def _add_sparse_tiles(self, gram: Gram, sparse: "csr_array", weights: Floats) -> None:
        offset, width, lengths = self.offsets[-1], sparse.shape[1], np.diff(sparse.indptr)
        gram.tiles.append(Tile(offset, offset, sparse_gram(sparse, weights)))
        if len(self.dense):
            gram.tiles.append(Tile(offset, 0, sparse.T @ (self.dense * weights).T))
        for part, column in zip(self.coded, self.offsets, strict=False):
            products = part.weighted(weights).repeat(lengths) * sparse.data
            codes = sparse.indices.astype(np.uint32), part.codes.repeat(lengths)
            gram.add_cross((offset, column), (width, part.size), *codes, products)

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


def csr_parts(sparse: "csr_array") -> tuple[Ints, Codes, Floats]:
    """A CSR matrix in the one set of types that the kernels are compiled for."""
    columns = sparse.indices.astype(np.int32, copy=False).view(np.uint32)
    return sparse.indptr.astype(np.intp), columns, sparse.data


def sparse_gram(sparse: "csr_array", weights: Floats, rows: slice = slice(0, None)) -> Floats:
    """Sᵀ diag(weights) S over some rows of S, which must not repeat a column within a row."""
    starts, columns, values = csr_parts(sparse)
    half = np.zeros((sparse.shape[1], sparse.shape[1]))
    kernels.add_sparse_gram(starts[rows.start :], columns, values, weights[rows], half)
    return half + half.T


def _dense_gram(dense: Floats, weights: Floats) -> Floats:
    result = np.zeros((len(dense), len(dense)))
    if len(dense) <= _NARROW:
        for j, column in enumerate(dense):
            result[j, : j + 1] = result[: j + 1, j] = np.dot(dense[: j + 1], weights * column)
    else:
        roots, step = np.sqrt(weights), max(_CACHED_CELLS // len(dense), 2048)
        for start in range(0, len(weights), step):
            checkpoint()
            scaled = dense[:, start : start + step] * roots[start : start + step]
            result += np.dot(scaled, scaled.T)
    return result
