"""Fitting k-means, for one k or for several."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from tildefit.formula.design import Design
from tildefit.formula.encoder import Encoder
from tildefit.formula.evaluator import columns_of
from tildefit.formula.frames import evaluate
from tildefit.formula.functions.kinds import numbers
from tildefit.formula.parser import parse_formula
from tildefit.formula.schema import Schema
from tildefit.formula.syntax import quote_name
from tildefit.formula.training import train
from tildefit.formula_text import Formula, text_of
from tildefit.kmeans import KMeans
from tildefit.options import Options
from tildefit.runtime.arrays import Floats
from tildefit.runtime.errors import (
    ConvergenceWarning,
    DataError,
    FormulaError,
    OptionError,
    counted,
    listing,
    warn,
)
from tildefit.runtime.libraries import pd
from tildefit.runtime.options import whole_number
from tildefit.runtime.progress import stage
from tildefit.runtime.threads import serial_blas
from tildefit.scaling.methods import method_named
from tildefit.stats.kmeans import Cloud
from tildefit.stats.newton import Stopping
from tildefit.stats.points import Space, assign
from tildefit.tables.blocks import Blocks, Sums
from tildefit.tables.decoding import decode
from tildefit.tables.opening import open_table
from tildefit.tables.table import Rows, Table

_STOPPING = Stopping(tol=1e-6, max_iter=300)
_STARTS = 10
_DOMINANT = 0.95  # of the variance


@dataclass(frozen=True, eq=False, repr=False)
class KComparison:
    """k-means for several k. `comparison[4]` is the model with four clusters."""

    _models: Mapping[int, KMeans]
    _silhouettes: Sequence[float]

    @property
    def table(self) -> pd.DataFrame:
        """By k: the inertia, the share of the total that it removes, and the mean silhouette."""
        models = self._models.values()
        columns = {
            "inertia": [model.inertia for model in models],
            "explained": [
                1 - x.inertia / x.total_inertia if x.total_inertia else 0.0 for x in models
            ],
            "silhouette": list(self._silhouettes),
            "smallest": [model.sizes.min() for model in models],
        }
        return pd.DataFrame(columns, pd.Index(self._models, name="k"))

    @property
    def best(self) -> KMeans:
        """The model with the highest silhouette."""
        return list(self._models.values())[int(np.nan_to_num(self._silhouettes, nan=-2).argmax())]

    def __getitem__(self, k: int) -> KMeans:
        if k not in self._models:
            raise OptionError(f"k={k!r} was not tried, only {listing(map(str, self._models))}")
        return self._models[k]

    def __iter__(self) -> Iterator[KMeans]:
        return iter(self._models.values())

    def __len__(self) -> int:
        return len(self._models)

    def __repr__(self) -> str:
        return repr(self.table)


def compare_k(
    formula: str | Formula, data: Any, k: Iterable[int] = range(2, 9), **options: Any
) -> KComparison:
    """Fit k-means for each k, on one encoding of the data. The other options are `fit`'s.

    >>> data = {"x": [0, 1, 2, 10, 11, 12, 20, 21, 22]}
    >>> compare_k("~ x", data, range(2, 5)).best.k
    3
    """
    chosen, text = Options.of("compare_k", formula, options), text_of(formula)
    if parse_formula(text, chosen.limits).left is not None:
        raise FormulaError("k-means takes a formula with no response, such as '~ x + z'")
    if not isinstance(k, Iterable) or not (ks := sorted({whole_number("k", x, 1) for x in k})):
        raise OptionError(f"k must be several numbers, such as range(2, 9), not {k!r}")
    if chosen.init is not None:
        raise OptionError("init= suits only one k")
    with chosen.watched(), stage("fitting"), serial_blas(), np.errstate(all="ignore"):
        models, cloud = fit_kmeans(text, open_table(data), chosen, ks)
        silhouettes = cloud.silhouettes([model._solution for model in models], chosen.seed)
    return KComparison(dict(zip(ks, models, strict=True)), silhouettes)


def fit_kmeans(
    text: str, table: Table, options: Options, ks: Sequence[int]
) -> tuple[list[KMeans], Cloud]:
    """With no `ks`, k is the number of centers in `init`."""
    options.require_purpose(clustering=True)
    options = options.attached_to(table)
    encoder, frames, rows, dropped = train(text, table, options, options.weights, one_hot=True)
    schema = encoder.schema
    if schema.offsets or not schema.terms:
        raise FormulaError("k-means needs at least one term, and can use no offset")
    init = None if options.init is None else _centers(options, encoder)
    ks = ks or [0 if init is None else len(init)]
    encoded = encoder.encode(frames, rows)
    cells = max(ks) * (encoded.width + encoded.columns.shape[0] + min(rows, 400 * max(ks)))
    options.limits.check("memory", 32 * cells, f"{max(ks):,} clusters would take {{}}")
    with serial_blas(not encoded.is_small()), np.errstate(all="ignore"):
        cloud = Cloud.of(
            encoded, method_named(options.scale) if options.scale else None, schema.columns
        )
        del frames, encoded
        stopping, starts = options.stopping(_STOPPING), options.starts or _STARTS
        solutions = [cloud.cluster(k, init, starts, options.seed, stopping) for k in ks]
    if not options.scale:
        _warn_of_dominance(schema, cloud.spreads)
    if unfinished := [str(len(x.centers)) for x in solutions if not x.converged]:
        warn(
            f"for k = {listing(unfinished)}, rows were still changing cluster after"
            f" {counted(stopping.max_iter, 'iteration')}; raise max_iter",
            ConvergenceWarning,
        )
    models = [
        KMeans(encoder, replace(options, k=len(x.centers), init=None), dropped, x, {})
        for x in solutions
    ]
    return [replace(model, _input_means=_input_means(model, table)) for model in models], cloud


def _centers(options: Options, encoder: Encoder) -> Floats:
    """`init` as an array, a table of the design's columns, or rows like those of the data."""
    init, columns = options.init, encoder.schema.columns
    if hasattr(init, "toarray"):
        init = init.toarray()
    elif not isinstance(init, np.ndarray | pd.Series | Sequence | Real):
        init = _rows_as_centers(init, encoder)
    try:
        centers = np.array(init, dtype=np.float64)
    except (TypeError, ValueError):
        raise OptionError("init must be a table, or an array with a row for each center") from None
    centers = centers[:, None] if centers.ndim == len(columns) == 1 else centers
    if not np.isfinite(centers).all():
        raise OptionError("init has a missing or infinite value")
    wanted = options.k or (len(centers) if centers.ndim else 1), len(columns)
    if centers.shape != wanted or not centers.size:
        raise OptionError(
            f"init must be {wanted[0]} rows of {wanted[1]} numbers, for the columns"
            f" {listing(columns)}; its shape is {centers.shape}"
        )
    return centers


def _rows_as_centers(init: Any, encoder: Encoder) -> Floats:
    try:
        table, columns = Table(init), encoder.schema.columns
    except DataError:
        raise OptionError(
            f"init must be a table or an array, not a {type(init).__name__}"
        ) from None
    if all(table.has(name) and table.holds_numbers(name) for name in columns):
        return np.array([_whole(table, name) for name in columns]).T
    matrix, centers = Design(encoder).transform(init), np.full((table.rows, len(columns)), np.nan)
    centers[matrix.rows] = matrix.X.toarray()
    return centers


def _whole(table: Table, name: str) -> Floats:
    return numbers(decode(table.stored(name), slice(None)))


def _warn_of_dominance(schema: Schema, spreads: Floats) -> None:
    largest = int(spreads.argmax())
    if np.count_nonzero(spreads) > 1 and spreads[largest] > _DOMINANT * spreads.sum():
        warn(
            f"{schema.columns[largest]} has {spreads[largest] / spreads.sum():.1%} of the"
            ' variance, so it alone decides the clusters; scale="standardization" evens them out'
        )


def _input_means(model: KMeans, table: Table) -> dict[str, Floats]:
    schema = model._schema
    plain = {variable.label for variable in schema.variables}
    numeric = (name for name in model.design.inputs if schema.roles[name].kind == "number")
    if not (names := [name for name in numeric if quote_name(name) not in plain]):
        return {}
    encoder = model._encoder
    needed = columns_of([slot.expression.node for slot in encoder.slots])
    blocks = table.blocks({name: schema.roles[name] for name in needed}, model._options.threads)
    totals, sizes = blocks.reduce(partial(_input_sums, model, names)).totals
    return dict(zip(names, totals / np.where(sizes > 0, sizes, np.nan), strict=True))


def _input_sums(model: KMeans, names: Sequence[str], rows: Rows) -> Sums:
    """For each input and each cluster: the weighted sum of the values, and of their weights."""
    encoder, solution = model._encoder, model._solution
    frame = evaluate(
        encoder.slots, [x.levels is not None for x in encoder.schema.slots.flat()], rows
    )
    encoded = encoder.encode(Blocks([frame]), rows.count).with_dense(solution.made_dense)
    space, (batch,) = Space.of(encoded, solution.shifts, solution.divisors), encoded.batches.items
    labels = assign(space.points(batch), space.tables(solution.centers), model.k).labels
    sums = np.empty((2, len(names), model.k))
    for number, name in enumerate(names):
        values = numbers(rows.columns[name])[batch.all_positions() - rows.start]
        is_known = np.isfinite(values)
        for own, x in zip(sums[:, number], (np.where(is_known, values, 0), is_known), strict=True):
            own[:] = np.bincount(labels, batch.weighted(x), model.k)
    return Sums(sums)
