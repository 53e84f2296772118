"""A fitted k-means model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tildefit.display import Summary
from tildefit.matrix.batch import Batch
from tildefit.model import Model, index_of, scored, without_infinities
from tildefit.piecewise import Out, is_piecewise
from tildefit.runtime.arrays import Floats
from tildefit.runtime.errors import counted
from tildefit.runtime.libraries import pd
from tildefit.runtime.options import refuse_unknown
from tildefit.stats.kmeans import KMeansSolution
from tildefit.stats.points import Space
from tildefit.summary import summarise_kmeans
from tildefit.tables.opening import open_table
from tildefit.tables.table import Table

if TYPE_CHECKING:
    from tildefit.pmml.writing_models import DesignWriter


@dataclass(frozen=True, eq=False, repr=False)
class KMeans(Model):
    """Clusters, numbered from 0. Inertia and distances are measured after any `scale=`."""

    _solution: KMeansSolution
    _input_means: Mapping[str, Floats]
    """Each cluster's mean of the numeric columns that the formula transforms."""

    @property
    def k(self) -> int:
        return len(self._solution.centers)

    @property
    def centers(self) -> pd.DataFrame:
        """Clusters by the columns of the design, in those columns' own units."""
        solution = self._solution
        values = solution.centers * solution.divisors + solution.shifts
        return pd.DataFrame(values, self._clusters, self._column_index.view())

    @property
    def sizes(self) -> pd.Series[int]:
        """The rows in each cluster."""
        return pd.Series(self._solution.counts, self._clusters, name="size", copy=True)

    @property
    def inertia(self) -> float:
        """The weighted sum of squared distances from each row to its center."""
        return float(self._solution.inertias.sum())

    @property
    def inertias(self) -> pd.Series[float]:
        return pd.Series(self._solution.inertias, self._clusters, name="inertia", copy=True)

    @property
    def total_inertia(self) -> float:
        """The inertia of a single cluster."""
        return self._solution.total_inertia

    @property
    def n_obs(self) -> int:
        return int(self._solution.counts.sum())

    @property
    def iterations(self) -> int:
        return self._solution.iterations

    @property
    def converged(self) -> bool:
        return self._solution.converged

    def profile(self) -> pd.DataFrame:
        """A column for each cluster and one for all: size, share, means, and each level's share.

        A transformed column, as in `log(income)`, is given in its original units too.
        """
        schema, weights, centers = self._schema, self._solution.weights, self.centers.to_numpy().T
        names, rows = list(self._input_means), list(self._input_means.values())
        for term in schema.terms:
            variables = [schema.variables[i] for i in term.variables]
            for column, suffixes in zip(term.columns, schema.suffixes(term), strict=True):
                pairs = zip(variables, suffixes, strict=True)
                names.append(
                    ":".join(f"{x.label} = {s}" if x.levels else x.label + s for x, s in pairs)
                )
                rows.append(centers[column])
        counts, shares = self._solution.counts, weights / weights.sum()
        by_cluster = np.array([counts, shares, *rows])
        overall = np.array([counts.sum(), 1.0, *(by_cluster[2:] @ shares)])
        columns = pd.Index([*range(self.k), "all"], name="cluster")
        return pd.DataFrame(
            np.column_stack([by_cluster, overall]), ["(size)", "(share)", *names], columns
        )

    def summary(self) -> Summary:
        return summarise_kmeans(
            self._schema, self._solution, self._options, self.dropped, self.profile()
        )

    @refuse_unknown
    def predict(
        self,
        data: Any,
        *,
        unseen: str | None = None,
        threads: int | None = None,
        out: Out = None,
        keep: Sequence[str] = (),
    ) -> Any:
        """The nearest cluster of each row. A row with a missing value gets NA."""
        table = open_table(data)
        if is_piecewise(table, out):
            return self._piecewise(self.predict, table, out, keep, unseen=unseen, threads=threads)
        labels = self._score(table, _nearest, unseen, threads)
        missing = np.isnan(labels)
        values = pd.arrays.IntegerArray(np.where(missing, 0, labels).astype(np.int64), missing)
        return pd.Series(values, index_of(table), name="cluster")

    @refuse_unknown
    def distances(
        self,
        data: Any,
        *,
        unseen: str | None = None,
        threads: int | None = None,
        out: Out = None,
        keep: Sequence[str] = (),
    ) -> Any:
        """Rows by clusters: the Euclidean distance to each center."""
        table = open_table(data)
        if is_piecewise(table, out):
            return self._piecewise(self.distances, table, out, keep, unseen=unseen, threads=threads)
        values = self._score(table, _distances, unseen, threads)
        return pd.DataFrame(values.T, index_of(table), self._clusters, copy=False)

    def predict_one(self, record: Mapping[str, Any], **options: Any) -> int | None:
        """`predict` for one record, such as a dict. A missing value gives None."""
        if not options and hasattr(record, "keys"):
            with np.errstate(all="ignore"):
                if row := self._records.row(record):
                    solution, columns = self._solution, self._records.columns
                    z = np.zeros(columns.shape[0])
                    z[[column for column, _ in row.entries]] = [value for _, value in row.entries]
                    gaps = (
                        columns.transposed_times(z) - solution.shifts
                    ) / solution.divisors - solution.centers
                    if np.isfinite(squares := np.einsum("ij,ij->i", gaps, gaps)).all():
                        return int(squares.argmin())
        label: Any = self.predict(self._as_table(record), **options).iloc[0]
        return None if label is pd.NA else int(label)

    def __repr__(self) -> str:
        return (
            f"<KMeans {self.formula!r}: {counted(self.k, 'cluster')}, {counted(self.n_obs, 'row')}>"
        )

    @property
    def _clusters(self) -> pd.RangeIndex:
        return pd.RangeIndex(self.k, name="cluster")

    def _as_pmml(self, writer: DesignWriter) -> Any:
        return writer.kmeans(self._solution)

    def _score(self, table: Table, measure: Any, unseen: str | None, threads: int | None) -> Floats:
        encoded, solution = self._encode(table, unseen, threads), self._solution
        encoded = encoded.with_dense(solution.made_dense)
        space = Space.of(encoded, solution.shifts, solution.divisors)
        values = scored(table, encoded, partial(measure, space, solution.centers))
        return without_infinities(values, encoded) if values.ndim == 1 else values


def _nearest(space: Space, centers: Floats, batch: Batch) -> Floats:
    squares = space.distances(centers, batch)
    return np.where(np.isfinite(squares[0]), squares.argmin(axis=0), np.nan)


def _distances(space: Space, centers: Floats, batch: Batch) -> Floats:
    return np.sqrt(space.distances(centers, batch))
