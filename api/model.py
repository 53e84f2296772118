"""What every fitted model has: a design, and a way to score new rows through it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property, partial
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from tildefit.formula.design import Design
from tildefit.formula.encoder import Encoder
from tildefit.formula.records import RecordEncoder, one_row
from tildefit.formula.schema import Schema
from tildefit.formula_text import Formula, text_of
from tildefit.matrix.batch import Batch, Encoded
from tildefit.options import WEIGHTS, Options, context_of
from tildefit.piecewise import Out, piecewise
from tildefit.runtime.arrays import Floats, Ints
from tildefit.runtime.errors import MissingValueWarning, OptionError, counted, warn
from tildefit.runtime.libraries import pd
from tildefit.runtime.plain import to_plain
from tildefit.runtime.storage import Target, write_bytes, write_document
from tildefit.runtime.threads import serial_blas
from tildefit.tables.columns import Level
from tildefit.tables.opening import cluster_of, open_table
from tildefit.tables.table import Table
from tildefit.updating import updated_formula, updated_options

if TYPE_CHECKING:
    from tildefit.pmml.writing_models import DesignWriter

Scorer = Callable[[Batch], Floats]
"""Gives one or more results for each row of a batch, along the last axis."""


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """It holds no rows, and never changes."""

    _encoder: Encoder
    _options: Options
    dropped: int
    """Rows left out for missing values."""

    def __post_init__(self) -> None:
        if self._options.progress:  # it belongs to one call
            object.__setattr__(self, "_options", replace(self._options, progress=None))
        _freeze(getattr(self, "_solution", None))

    @property
    def design(self) -> Design:
        return Design(self._encoder)

    @property
    def formula(self) -> str:
        return self._schema.formula

    def update(self, formula: str | Formula, data: Any, **options: Any) -> Any:
        """Fit again, with this model's options unless others are given.

        In `formula`, `.` stands for the same side of this model's own: `". ~ . + x - z"`.
        """
        from tildefit.fitting import fit_with  # which imports the models

        if "weights" not in options:
            self._require_named_weights()
        chosen = context_of(formula, updated_options(self._options, options))
        text = updated_formula(self._schema, text_of(formula), chosen.limits)
        return fit_with(text, open_table(data), chosen)

    def save(self, target: Target) -> None:
        """Write JSON, with no code and no rows, to a path or an open file, for `tildefit.load`."""
        own = {x.name.lstrip("_"): to_plain(getattr(self, x.name)) for x in fields(self)[1:]}
        write_document(target, type(self).__name__, self._encoder.to_plain() | own)

    def to_pmml(self, target: Target) -> None:
        """Write PMML 4.4, formula and all, to a path or an open file."""
        from tildefit.pmml.elements import written
        from tildefit.pmml.writing_models import DesignWriter

        write_bytes(
            target, written(self._as_pmml(DesignWriter(self._encoder, self._options.unseen)))
        )

    def _as_pmml(self, writer: DesignWriter) -> Any:
        raise OptionError(f"a {type(self).__name__} has no PMML; GLMs and k-means models have")

    def report(self, path: str | PathLike[str], data: Any) -> None:
        """Write one self-contained HTML page, with the model's tables and its plots on `data`."""
        from tildefit.report import write_report  # which imports the models

        write_report(self, data, path)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # and no caches

    @cached_property
    def _records(self) -> RecordEncoder:
        return RecordEncoder(self._encoder)

    def _as_table(self, record: Mapping[str, Any]) -> dict[str, Any]:
        return one_row(record, self._schema.roles)

    @property
    def _classes(self) -> tuple[Level, ...]:
        """Of a response that has them. The event of a binomial is the later one."""
        response = self._schema.response
        assert response
        return response.levels or ((False, True) if response.is_logical else (0, 1))

    @property
    def _schema(self) -> Schema:
        return self._encoder.schema

    @cached_property
    def _column_index(self) -> pd.Index[str]:
        return pd.Index(list(self._schema.columns), dtype=str)

    def _require_named_weights(self) -> None:
        if self._options.weights == WEIGHTS:
            raise OptionError("the model's weights were an array; pass them again, as weights=")

    def _piecewise(
        self,
        method: Callable[..., Any],
        table: Table,
        out: Out,
        keep: Sequence[str],
        **options: Any,
    ) -> Any:
        """A scoring method's results, written to a file or left on a cluster."""
        if cluster_of(table):  # so that errors and warnings come now, and as our own
            unseen = options["unseen"] or self._options.unseen
            self._encoder.frames(table, unseen, None)
            options["threads"] = 1
        roles = {name: self._schema.roles[name] for name in self.design.inputs}
        return piecewise(partial(method, **options), table, roles, out, keep)

    def _encode(self, table: Table, unseen: str | None, threads: int | None) -> Encoded:
        policy = self._options.unseen if unseen is None else unseen
        frames, rows, _ = self._encoder.frames(table, policy, threads or self._options.threads)
        encoded = self._encoder.encode(frames, rows)
        return replace(encoded, weighted=False)

    def _encode_observed(
        self, table: Table, weights: Any = None, unseen: str | None = None
    ) -> Encoded:
        """With the response, and the weights if the model had any. Incomplete rows are left out."""
        name = self._options.weights
        if weights is not None:
            if name is None:
                raise OptionError("the model was fitted without weights")
            if isinstance(weights, str):
                table.require(weights)
            table.add(name, table.data[weights] if isinstance(weights, str) else weights)
        elif not table.has(WEIGHTS):
            self._require_named_weights()
        policy = self._options.unseen if unseen is None else unseen
        frames, rows, _ = self._encoder.frames(table, policy, self._options.threads, True, True)
        return self._encoder.encode(frames, rows)


def _freeze(value: object) -> None:
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    elif is_dataclass(value):
        for item in vars(value).values():
            _freeze(item)


def scored(table: Table, encoded: Encoded, scorer: Scorer) -> Floats:
    """A result for each row of the table, along the last axis, with NaN where a row is unusable."""
    result = None
    with serial_blas(not encoded.is_small()):
        for positions, values in encoded.batches.each(partial(_placed, scorer)):
            if result is None:
                result = np.full((*values.shape[:-1], table.rows), np.nan)
            result[..., positions] = values
    assert result is not None
    return result


def _placed(scorer: Scorer, batch: Batch) -> tuple[Ints | slice, Floats]:
    rows = batch.positions
    return slice(rows.start, rows.stop) if isinstance(rows, range) else rows, scorer(batch)


def without_infinities(values: Floats, encoded: Encoded) -> Floats:
    """NaN, and a warning, for the usable rows whose result is not finite."""
    if lost := encoded.rows - int(np.count_nonzero(is_finite := np.isfinite(values))):
        usable = np.concatenate(list(encoded.batches.each(Batch.all_positions)))
        first = usable[np.argmin(is_finite[usable])]
        warn(
            f"no result for {counted(lost, 'row')} whose mean is infinite or undefined,"
            f" the first in row {first} (from 0)",
            MissingValueWarning,
        )
        values[~is_finite] = np.nan
    return values


def best_labels(scores: pd.DataFrame) -> pd.Series[Any]:
    """For each row, the name of the column that is highest."""
    values = scores.to_numpy()
    codes = np.where(np.isnan(values).any(axis=1), -1, values.argmax(axis=1))
    return pd.Series(
        pd.Categorical.from_codes(codes, scores.columns), scores.index, name="prediction"
    )


def index_of(table: Table) -> pd.Index[Any]:
    return pd.RangeIndex(table.rows) if table.index is None else table.index


def warn_if_not_estimable(table: Table, encoded: Encoded, probe: Floats, is_exact: bool) -> None:
    """`probe` is a change of the coefficients that no training row could see. Most others see 1."""
    if not probe.any():
        return
    columns, tolerance = encoded.columns, 1e-9 if is_exact else 1e-3
    sizes = replace(columns, values=np.abs(columns.values)).times(np.abs(probe) * tolerance)
    excess = scored(table, encoded, partial(_beyond_rounding, columns.times(probe), sizes))
    if (rows := np.flatnonzero(excess > tolerance / 10)).size:
        warn(
            f"the training data do not determine {counted(len(rows), 'prediction')},"
            f" the first in row {rows[0]} (from 0), because some columns are aliased"
        )


def _beyond_rounding(probe: Floats, sizes: Floats, batch: Batch) -> Floats:
    return np.abs(batch.z.times(probe)) - batch.z.absolute().times(sizes)
