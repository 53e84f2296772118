"""Singular vectors and principal components of any design matrix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import partial
from operator import attrgetter
from typing import Any, NoReturn

import numpy as np

from tildefit.display import Summary, aligned, shown, with_gap
from tildefit.formula.parser import parse_formula
from tildefit.formula.training import Context, train
from tildefit.formula_text import Formula, text_of
from tildefit.matrix.batch import Batch
from tildefit.matrix.principal_axes import Axes, principal_axes, require_room
from tildefit.model import Model, index_of, scored
from tildefit.options import Options
from tildefit.piecewise import Out, is_piecewise
from tildefit.runtime.arrays import Floats
from tildefit.runtime.errors import FormulaError, OptionError, counted
from tildefit.runtime.libraries import pd
from tildefit.runtime.options import refuse_unknown, require_known, whole_number
from tildefit.runtime.threads import serial_blas
from tildefit.summary import design_facts
from tildefit.tables.opening import open_table
from tildefit.tables.plans import carry_out


@dataclass(frozen=True, eq=False, repr=False)
class Decomposition(Model):
    """Axes, numbered from 1, each with its largest loading positive."""

    _solution: Axes

    @property
    def loadings(self) -> pd.DataFrame:
        """Columns of the design by axes."""
        return pd.DataFrame(
            self._solution.vectors, self._column_index.view(), self._axes, copy=True
        )

    @property
    def singular_values(self) -> pd.Series[float]:
        return pd.Series(
            self._solution.singular_values, self._axes, name="singular_value", copy=True
        )

    @property
    def explained(self) -> pd.Series[float]:
        """Each axis's share of the sum of squares which, for `pca`, is of the variance."""
        return (self.singular_values**2 / (self._solution.total or np.nan)).rename("explained")

    @property
    def n_obs(self) -> int:
        return self._solution.rows

    def summary(self) -> Summary:
        shares, count = self.explained.to_numpy(), len(self._axes)
        places = shown(count)
        figures = np.array([self._solution.singular_values, shares, shares.cumsum()], np.float64)
        columns = map(aligned, figures[:, places])
        rows = [[str(j + 1), *cells, ""] for j, *cells in zip(places, *columns, strict=True)]
        title = "Principal components" if self._solution.means.any() else "Singular vectors"
        facts = list(design_facts(self._schema, self.n_obs, self.dropped))
        header = ["Axis", "Singular value", "Explained", "Cumulative", ""]
        return Summary(title, facts, header, with_gap(rows, count), [], [])

    def update(self, formula: str | Formula, data: Any, **options: Any) -> NoReturn:
        raise OptionError("a decomposition cannot be updated; call svd() or pca() again")

    @refuse_unknown
    def transform(
        self,
        data: Any,
        *,
        unseen: str | None = None,
        threads: int | None = None,
        out: Out = None,
        keep: Sequence[str] = (),
    ) -> Any:
        """Rows by axes. A row with a missing value gets NaN."""
        axes, table = self._solution, open_table(data)
        if is_piecewise(table, out, keep):
            return self._piecewise(self.transform, table, out, keep, unseen=unseen, threads=threads)
        encoded, loadings = (
            self._encode(table, unseen, threads),
            axes.vectors / axes.divisors[:, None],
        )
        dense, others = encoded.dense_columns(), axes.means.copy()
        others[dense] = 0
        project = partial(
            _scores, axes.means[dense], encoded.columns.csr @ loadings, others @ loadings
        )
        return pd.DataFrame(
            scored(table, encoded, project).T, index_of(table), self._axes, copy=False
        )

    def __repr__(self) -> str:
        size = f"k={len(self._axes)}, {counted(self.n_obs, 'row')}"
        return f"<Decomposition {self.formula!r}: {size}, {self.explained.sum():.1%} explained>"

    @property
    def _axes(self) -> pd.RangeIndex:
        return pd.RangeIndex(1, len(self._solution.singular_values) + 1, name="axis")


def _scores(means: Floats, in_z: Floats, shift: Floats, batch: Batch) -> Floats:
    dense = (batch.z.dense.T - means) @ in_z[: len(means)]
    return np.asarray((dense + batch.z.beyond_dense() @ in_z[len(means) :] - shift).T)


def svd(formula: str | Formula, data: Any, k: int, **options: Any) -> Decomposition:
    """The first k singular vectors. There is no intercept, and a factor has all its levels.

    >>> svd("~ x + z", {"x": [3, 0], "z": [0, 4]}, 2).singular_values.round(9).tolist()
    [4.0, 3.0]
    """
    return _decompose("svd", formula, data, k, False, options)


def pca(
    formula: str | Formula, data: Any, k: int, *, scale: bool = False, **options: Any
) -> Decomposition:
    """The same for the centred columns, which stay sparse. `scale` gives each a variance of 1."""
    if not isinstance(scale, bool | np.bool_):
        raise OptionError(f"scale must be True or False, not {scale!r}")
    return _decompose("pca", formula, data, k, bool(scale), options)


def _decompose(
    name: str, formula: str | Formula, data: Any, k: int, scaled: bool, given: dict[str, Any]
) -> Decomposition:
    require_known(name, given, ["unseen", *(field.name for field in fields(Context))])
    options, text, k = Options.of(name, formula, given), text_of(formula), whole_number("k", k, 1)
    if parse_formula(text, options.limits).left is not None:
        raise FormulaError(f"{name}() takes a formula with no response, such as '~ x + z'")
    with options.watched(), serial_blas(), np.errstate(all="ignore"):
        encoder, frames, rows, dropped = train(text, open_table(data), options, one_hot=True)
        if encoder.schema.offsets:
            raise FormulaError(f"{name}() can use no offset")
        encoded = encoder.encode(frames, rows)
        require_room(options.limits, encoded.width, k, 0)
        plan = principal_axes(encoded.columns, len(encoded.empty.dense), k, name == "pca", scaled)
        axes = carry_out(plan, encoded.batches.map(attrgetter("z")))
    return Decomposition(encoder, options, dropped, axes)
