"""What the columns of a matrix of counts are worth, as terms in documents."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tildefit.runtime.arrays import Floats
from tildefit.runtime.errors import DataError
from tildefit.tables.columns import Factor, Level

_MOST_CLASSES = 200


@dataclass(frozen=True)
class TermCounts:
    rows: int
    documents: Floats
    """For each column, the rows in which it is not zero."""
    sums: Floats
    squares: Floats
    """Of the distances from the mean."""
    logarithms: Floats
    """The sums of x log x."""
    lowest: float

    @classmethod
    def of(cls, matrix: Any) -> Self:
        """Of a CSR matrix with no missing value."""
        x, (rows, width) = matrix.data, matrix.shape
        columns, sizes = matrix.indices.astype(np.intp), np.abs(matrix.data)

        def totals(entries: Any) -> Floats:
            return np.bincount(columns, entries, width).astype(np.float64)

        means = (sums := totals(x)) / max(rows, 1)
        squares = totals((x - means[columns]) ** 2) + (rows - totals(None)) * means**2
        logarithms = totals(x * np.log(sizes + (sizes == 0)))
        return cls(rows, totals(x != 0), sums, squares, logarithms, float(x.min(initial=0)))

    def merge(self, other: Self) -> "TermCounts":
        rows = self.rows + other.rows
        gaps = self.sums / max(self.rows, 1) - other.sums / max(other.rows, 1)
        return TermCounts(
            rows,
            self.documents + other.documents,
            self.sums + other.sums,
            self.squares + other.squares + gaps**2 * (self.rows * other.rows / max(rows, 1)),
            self.logarithms + other.logarithms,
            min(self.lowest, other.lowest),
        )

    def variance(self) -> Floats:
        return self.squares / max(self.rows - 1, 1)

    def entropy(self) -> Floats:
        """1 for a term that is all in one document, down to 0 for one spread evenly over all."""
        if self.lowest < 0:
            raise DataError("entropy is a measure of counts, and some values are negative")
        sums = np.where(self.sums > 0, self.sums, 1)
        spread = (np.log(sums) - self.logarithms / sums) / np.log(max(self.rows, 2))
        return np.where(self.sums > 0, np.clip(1 - spread, 0, 1), 0.0)

    def idf(self) -> Floats:
        return np.where(
            self.documents > 0, np.log2(self.rows / np.maximum(self.documents, 1)) + 1, 0.0
        )


@dataclass(frozen=True)
class ClassCounts:
    """For each class: the documents that hold each term, and last the number of its documents."""

    by_class: dict[Level, Floats]

    @classmethod
    def of(cls, pair: tuple[Any, Factor]) -> Self:
        matrix, classes = pair
        used, codes = np.unique(classes.codes, return_inverse=True)
        _require_few(len(used))
        width = matrix.shape[1]
        cells = codes.repeat(np.diff(matrix.indptr)) * width + matrix.indices
        counts = np.bincount(cells, matrix.data != 0, len(used) * width).reshape(len(used), width)
        rows = np.column_stack([counts, np.bincount(codes, None, len(used))]).astype(np.float64)
        return cls(
            {
                classes.levels[code]: row
                for code, row in zip(used.tolist(), rows, strict=True)
                if code >= 0
            }
        )

    def merge(self, other: Self) -> "ClassCounts":
        added = {level: row + self.by_class.get(level, 0) for level, row in other.by_class.items()}
        _require_few(len(merged := self.by_class | added))
        return ClassCounts(merged)

    def documents(self) -> Floats:
        return np.asarray(self._table()[:, :-1].sum(axis=0))

    def mutual_information(self) -> Floats:
        """The largest, over the classes, of log(P(term, class) / (P(term) P(class)))."""
        table, documents = self._table(), self.documents()
        lifts = (
            (table[:, :-1] / table[:, -1:]).max(axis=0)
            * table[:, -1].sum()
            / np.maximum(documents, 1)
        )
        return np.asarray(np.log(np.maximum(lifts, 1)))

    def _table(self) -> Floats:
        if len(self.by_class) < 2:
            raise DataError("mutual information needs a response of two or more classes")
        return np.array(list(self.by_class.values()))


def _require_few(classes: int) -> None:
    if classes > _MOST_CLASSES:
        raise DataError(
            f"mutual information needs a response of at most {_MOST_CLASSES} classes;"
            ' use "entropy" or "variance"'
        )
