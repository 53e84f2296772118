"""Xᵀ W X with its largest factor eliminated exactly.

The columns J of one factor never meet in a row, so their block D of the Gram matrix is diagonal.
With C for their products with the rest, what is left to factorise is the Schur complement

    S = (the rest's own Gram matrix) - Cᵀ D⁻¹ C,

which is only as wide as the rest. C stays sparse, and nothing of size J × J is ever built.
"""

from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tildefit.matrix import kernels
from tildefit.matrix.batch import Encoded
from tildefit.matrix.block import sparse_gram
from tildefit.matrix.column_map import ColumnMap
from tildefit.matrix.gram import Gram
from tildefit.runtime.arrays import Codes, Floats, Ints
from tildefit.tables.blocks import Blocks, Sums

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_SLICES = 4  # of the levels, for threads to share


@dataclass(frozen=True, eq=False)
class Reduced:
    """A Gram matrix from which nothing is eliminated."""

    gram: Floats
    """Of the columns in `rest`."""
    rest: Ints
    squares: Floats
    """The whole diagonal."""

    @staticmethod
    def of(gram: Gram, columns: ColumnMap) -> "Reduced":
        whole = columns.sandwich(gram)
        return Reduced(whole, np.arange(len(whole)), whole.diagonal())

    def expand(self, vectors: Floats) -> Floats:
        """Combinations of the rest, completed by the eliminated columns' best answer to them."""
        return vectors

    def project(self, gradient: Floats) -> Floats:
        """The transpose of `expand`."""
        return gradient

    def own_variances(self) -> Floats:
        """D⁻¹ for the eliminated columns, and 0 for the rest."""
        return np.zeros(len(self.squares))

    def loadings(self) -> "csr_array | None":
        """`expand` as a matrix, unless it changes nothing."""
        return None


@dataclass(frozen=True, eq=False)
class _Schur(Reduced):
    eliminated: Ints
    cells: Ints
    """The level of the part that each eliminated column stands for."""
    inverses: Floats
    """For each level: 1 / D, or 0 if it has no rows or no column of its own."""
    cross: "csr_array"
    """Levels by the other columns of Z."""
    from_others: "csr_array"
    from_levels: "csr_array"
    """These two are the rows of T, for the rest."""

    def _answer(self, vectors: Any) -> Any:
        through_others = (self.cross @ (self.from_others @ vectors)).T * self.inverses
        return -(through_others.T + self.from_levels @ vectors)

    def expand(self, vectors: Floats) -> Floats:
        result = np.zeros((*vectors.shape[:-1], len(self.squares)))
        result[..., self.rest] = vectors
        result[..., self.eliminated] = self._answer(vectors.T)[self.cells].T
        return result * (self.squares > 0)

    def project(self, gradient: Floats) -> Floats:
        levels = np.zeros(len(self.inverses))
        levels[self.cells] = gradient[self.eliminated]
        moved = (levels * self.inverses) @ self.cross @ self.from_others + levels @ self.from_levels
        return np.asarray(gradient[self.rest] - moved)

    def own_variances(self) -> Floats:
        result = np.zeros(len(self.squares))
        result[self.eliminated] = self.inverses[self.cells]
        return result

    def loadings(self) -> "csr_array":
        from scipy import sparse

        scaled = self.cross.copy()
        scaled.data *= -self.inverses.repeat(np.diff(scaled.indptr))
        answers = scaled @ self.from_others
        answers = answers - self.from_levels if self.from_levels.nnz else answers
        places = np.empty(len(self.squares), np.intp)
        places[self.eliminated] = self.cells
        places[self.rest] = len(self.inverses) + np.arange(len(self.rest))
        stacked = sparse.vstack([answers, sparse.eye_array(len(self.rest), format="csr")], "csr")
        return sparse.csr_array(stacked[places])


class _Pattern(NamedTuple):
    """Where the entries of C go. It is the same in every pass."""

    starts: Ints
    columns: Codes
    places: Codes


@dataclass(frozen=True, eq=False)
class Eliminator:
    part: range
    """The columns of Z that hold the factor."""
    eliminated: Ints
    cells: Ints
    threads: int
    _patterns: dict[tuple[int, int], _Pattern] = field(default_factory=dict)

    @staticmethod
    def largest(encoded: Encoded) -> "Eliminator | None":
        """For the part in which the most levels each have a column to themselves."""
        columns, z = encoded.columns, encoded.empty
        alone = (np.bincount(columns.targets)[columns.targets] == 1) & (columns.values == 1)
        found = []
        for start, stop in pairwise(z.offsets):
            own = alone & (columns.sources >= start) & (columns.sources < stop)
            cells, first = np.unique(columns.sources[own] - start, return_index=True)
            targets = columns.targets[own][first]
            found.append(Eliminator(range(start, stop), targets, cells, encoded.batches.threads))
        return max(found, key=lambda x: len(x.cells), default=None)

    def reduce(self, gram: Gram, columns: ColumnMap, added: int) -> Reduced:
        """`columns` has `added` more columns in front than the map that this was made for."""
        part, eliminated = (
            range(self.part.start + added, self.part.stop + added),
            self.eliminated + added,
        )
        is_rest = np.ones(columns.shape[1], dtype=bool)
        is_rest[eliminated] = False
        rest = np.flatnonzero(is_rest)
        narrow = columns.restricted(rest).csr
        from_levels = narrow[part.start : part.stop]
        from_others = narrow[np.r_[: part.start, part.stop : columns.shape[0]]]
        diagonal = gram.diagonal(columns.shape[0])
        sizes, inverses = diagonal[part.start : part.stop], np.zeros(len(part))
        inverses[self.cells] = 1 / np.where(sizes[self.cells] > 0, sizes[self.cells], np.inf)
        cross = self._cross(gram, part, from_others.shape[0])

        half = gram.without(part).half(from_others.shape[0]) - self._outer(cross, inverses) / 2
        half = from_others.T @ (from_others.T @ half).T
        # Levels with no column of their own, such as the baseline, count among the rest.
        others = np.flatnonzero((inverses == 0) & (sizes > 0))
        theirs = from_levels[others]
        half += (
            theirs.T @ (cross[others] @ from_others + theirs * (sizes[others, None] / 2))
        ).toarray()
        squares = columns.squared().transposed_times(diagonal)
        more = eliminated, self.cells, inverses, cross, from_others, from_levels
        return _Schur(half + half.T, rest, squares, *more)

    def _outer(self, cross: "csr_array", inverses: Floats) -> Floats:
        work = np.cumsum(np.diff(cross.indptr).astype(np.float64) ** 2)
        cuts = [
            0,
            *work.searchsorted(work[-1] * np.arange(1, _SLICES) / _SLICES).tolist(),
            len(work),
        ]
        slices = Blocks([slice(a, b) for a, b in pairwise(cuts)], self.threads)
        return slices.reduce(partial(_outer_sums, cross, inverses)).totals

    def _cross(self, gram: Gram, part: range, width: int) -> "csr_array":
        from scipy.sparse import csr_array

        def other_offset(row: int, column: int) -> int:
            return column if row == part.start else row - len(part)

        tables = [
            (other_offset(row, column), values if row == part.start else values.T)
            for row, column, values in gram.tiles
            if (row == part.start) != (column == part.start)
        ]
        scattered = [x for x in gram.scattered if part.start in x[:2]]
        chunks = [t.ravel() for _, t in tables] + [chunk for x in scattered for chunk in x.values]
        values = np.concatenate([np.empty(0), *chunks])
        if (key := (width, len(values))) not in self._patterns:
            levels = [np.arange(len(part), dtype=np.uint32).repeat(t.shape[1]) for _, t in tables]
            others = [
                np.tile(np.arange(at, at + t.shape[1], dtype=np.uint32), len(part))
                for at, t in tables
            ]
            for x in scattered:
                ours, theirs = (x.rows, x.columns) if x.row == part.start else (x.columns, x.rows)
                levels += ours
                others += [chunk + np.uint32(other_offset(x.row, x.column)) for chunk in theirs]
            self._patterns[key] = _pattern(levels, others, len(part), width)
        starts, found, places = self._patterns[key]
        data = np.zeros(len(found))
        kernels.add_level_sums(places, values, data)
        return csr_array((data, found.view(np.int32), starts), (len(part), width))


def _pattern(levels: list[Codes], others: list[Codes], height: int, width: int) -> _Pattern:
    rows, columns = (np.concatenate([np.empty(0, np.uint32), *x]) for x in (levels, others))
    starts, found, places = np.zeros(height + 1, np.intp), np.empty_like(rows), np.empty_like(rows)
    kernels.group_pairs(rows, columns, width, starts, found, places)
    return _Pattern(starts.astype(np.int32), found[: starts[-1]].copy(), places)


def _outer_sums(cross: "csr_array", inverses: Floats, levels: slice) -> Sums:
    return Sums(sparse_gram(cross, inverses, levels))
