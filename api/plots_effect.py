"""A model's predictions as one or two columns vary, and the rest stay typical.

It is the data's own columns that vary, so `x + I(x^2)` is one curve, and `log(x)` is drawn against
x. A factor that the formula makes, such as `cut(age, 3)`, is set by a value from each level.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from tildefit import plots_drawing as draw
from tildefit.formula.evaluator import columns_of
from tildefit.formula.frames import Frame
from tildefit.glm import GLM
from tildefit.inference import confidence
from tildefit.multinomial import Multinomial
from tildefit.regression import Regression
from tildefit.runtime.arrays import Floats, Ints
from tildefit.runtime.errors import DataError, FitError, OptionError, choose, listing
from tildefit.runtime.options import refuse_unknown
from tildefit.tables.columns import Column, Factor, Integers, Logical, Matrix, Times, take
from tildefit.tables.decoding import decode
from tildefit.tables.levels import as_factor, spell
from tildefit.tables.opening import open_table
from tildefit.tables.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_POINTS = 200
_MOST_LEVELS = 30
_TAIL = 0.005  # of the rows, left off each end of a curve, lest a few outliers squash it


@dataclass(frozen=True, eq=False)
class _Input:
    """A column of the data, in the rows that the model can score."""

    name: str
    values: Any
    codes: Ints | None = None
    """Each row's level, if the column acts as a factor."""
    levels: Sequence[str] = ()

    def middle(self, code: int | None = None) -> Any:
        """A value that occurs: the median number, or else the commonest, within a level."""
        values = self.values if code is None else self.values[self.codes == code]
        present = pd.Series(values).dropna()
        if present.empty:
            return values[0]
        if values.dtype == object:
            return present.value_counts().index[0]
        return np.sort(present.to_numpy())[len(present) // 2]

    def typical(self) -> Any:
        if self.values.ndim == 2:
            return np.asarray(self.values.mean(axis=0)).ravel()
        if self.codes is None or self.values.dtype == object:
            return self.middle()  # not a pool of rare levels, which together may be the commonest
        return self.middle(self.commonest(1)[0])

    def commonest(self, most: int) -> list[int]:
        assert self.codes is not None
        counts = np.bincount(self.codes)
        return [code for code in draw.largest(counts, most).tolist() if counts[code]]

    def quantiles(self, shares: Any, rows: Any = slice(None)) -> Any:
        values = self.values[rows]
        values = np.sort(values[~pd.isna(values)])
        places = np.round(np.multiply(shares, len(values) - 1)).astype(np.intp)
        return values[places] if values.size else values


class _Series(NamedTuple):
    name: str
    places: Any
    """Values of a number, or the rows of a factor's levels."""
    values: Floats
    """Predictions, lower ends and upper ends."""


@refuse_unknown
def effect(
    model: Regression,
    term: str,
    data: Any,
    *,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
    scale: str = "response",
    ax: "Axes | None" = None,
) -> "Figure":
    """Predictions along a term, a column, or two joined by `:`, with their interval.

    Every other column is held at its median or its commonest level in `data`, or as `at` says.
    """
    draw.require(model, GLM | Multinomial, "a GLM or a Multinomial")
    draw.require(at, Mapping | None, "at= to be a dict of values")
    level, names, at = confidence(level), _varied(model, term), dict(at or {})
    choose("scale", scale, dict.fromkeys(["response", "link"][: 1 + isinstance(model, GLM)]))
    inputs = _inputs(model, open_table(data))
    if any(inputs[name].values.ndim == 2 for name in names):
        raise OptionError(f"{term} reads a matrix, which has no one axis; plot its coefficients")
    # A number makes the better axis, and of two factors the one with more levels.
    along, *others = sorted(
        (inputs.pop(name) for name in names), key=lambda x: (x.codes is not None, -len(x.levels))
    )
    for name, value in at.items():
        choose("column to hold", name, inputs)
        if np.ndim(value) != inputs[name].values.ndim - 1:
            raise OptionError(f"at= needs one row's value for {name!r}, not {value!r}")
    held = {name: at[name] if name in at else x.typical() for name, x in inputs.items()}

    codes = [] if along.codes is None else along.commonest(_MOST_LEVELS)
    series, notes = [], [_left_out(along, _MOST_LEVELS)]
    for name, setting, rows in _groups(others[0]) if others else [("", {}, slice(None))]:
        places, values = _grid(along, codes, rows)
        grid = {key: _repeated(x, len(values)) for key, x in (held | setting).items()}
        found = _predicted(model, grid | {along.name: values}, level, scale)
        series += [_Series(label or name, places, x) for label, x in found.items()]
    notes += [_left_out(x, len(draw.COLOURS)) for x in others]
    if len(series) > len(draw.COLOURS):
        notes.append(f"The {len(draw.COLOURS)} likeliest of {len(series):,} classes.")
        likeliest = draw.largest([x.values[0].max() for x in series], len(draw.COLOURS))
        series = [series[i] for i in likeliest]
    if any(np.isfinite(x.values[1:]).any() for x in series):
        notes.insert(0, f"{100 * level:g}% intervals.")
    else:
        notes.insert(0, "No intervals.")
    notes.append("Separation makes some estimates unreliable." * bool(model.separated))
    if held:
        settings = (f"{draw.short(name, 24)}={_shown(x)}" for name, x in held.items())
        notes.append(f"Held at {listing(settings, 8)}.")

    assert model._schema.response
    response = model._schema.response.label
    outcome = f"Predicted {response}" if scale == "response" else "Linear predictor"
    if isinstance(model, Multinomial):
        outcome = "Probability"
    elif scale == "response" and model._solution.family.is_share:
        event = f" = {spell(model._classes[-1])}" if model._schema.response.levels else ""
        outcome = f"Probability of {response}{event}"
    if codes:
        ax = draw.named_rows(ax, [along.levels[code] for code in codes], len(series))
        handles = [draw.dots(ax, x.places, x.values, i, len(series)) for i, x in enumerate(series)]
    else:
        ax = draw.axes(ax, 7 + (len(series) > 1))
        handles = _curves(ax, series, along)
        notes.append(f"The middle {1 - 2 * _TAIL:.0%} of the rows; triangles mark deciles.")
    if len(series) > 1:
        draw.legend(ax, handles, [x.name for x in series], others[0].name if others else response)
    x_label, y_label = (outcome, along.name) if codes else (along.name, outcome)
    return draw.finished(ax, f"Effect of {' and '.join(names)}", x_label, y_label, notes)


def _reads(model: Regression) -> list[list[str]]:
    """The columns that each variable reads."""
    slots = model._encoder.slots[: len(model._schema.variables)]
    return [columns_of([slot.expression.node]) for slot in slots]


def _varied(model: Regression, term: str) -> list[str]:
    draw.require(term, str, "the name of a term")
    reads, schema = _reads(model), model._schema
    known = {name: [name] for names in reads for name in names}
    known |= {x.label: names for x, names in zip(schema.variables, reads, strict=True)}
    known |= {x.label: [name for i in x.variables for name in reads[i]] for x in schema.terms}
    parts = [term] if term in known else [part.strip() for part in term.split(":")]
    names = list(dict.fromkeys(name for part in parts for name in choose("term", part, known)))
    if not 1 <= len(names) <= 1 + isinstance(model, GLM):
        raise OptionError(
            f"{term} reads {len(names)} columns; an effect varies one or two, and for a multinomial"
            " only one. Name those to vary, and set the others with at="
        )
    return names


def _inputs(model: Regression, table: Table) -> dict[str, _Input]:
    framed = model._encoder.frames(table, "nan", model._options.threads)
    if not framed.rows:
        raise DataError("the data have no complete rows")
    frames: list[Frame] = list(framed.frames.each(lambda frame: frame))
    usable = np.concatenate([np.asarray(frame.positions, np.intp) for frame in frames])
    reads, inputs = _reads(model), {}
    for name in model.design.inputs:
        role = model._schema.roles[name]
        column = take(role.impose(decode(table.stored(name), slice(None), role.zone)), usable)
        values, readers = _values(column), [i for i, names in enumerate(reads) if name in names]
        inputs[name] = _Input(name, values)
        if values.ndim == 2:
            continue
        only = readers[0] if [reads[i] for i in readers] == [[name]] else None
        if only is not None and (variable := model._schema.variables[only]).levels:
            factors = (as_factor(frame.values[only]) for frame in frames)
            codes = np.concatenate([variable.index.positions(x.levels)[x.codes] for x in factors])
            inputs[name] = _Input(name, values, codes, variable.column_suffixes(all_levels=True))
        elif values.dtype == object or len(pd.unique(values)) <= 2:
            codes, levels = pd.factorize(values, sort=True, use_na_sentinel=False)
            inputs[name] = _Input(name, values, codes, [_shown(x) for x in levels])
    return inputs


def _values(column: Column) -> Any:
    """As an array that can be given back to the model."""
    match column:
        case Integers():
            return column.values if column.missing is None else column.as_floats()
        case Factor() | Logical():
            factor = as_factor(column)
            return factor.per_row(factor.levels, None, object)
        case Times() | Matrix():
            return column.values
        case _:
            return column


def _shown(value: Any) -> str:
    if np.ndim(value):
        return "its means"
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, unit="auto"))
    return f"{value:.5g}" if isinstance(value, float) else draw.short(spell(value), 24)


def _repeated(value: Any, count: int) -> Any:
    return np.broadcast_to(value, (count, len(value))) if np.ndim(value) else [value] * count


def _left_out(column: _Input, most: int) -> str:
    count = 0 if column.codes is None else len(column.commonest(len(column.levels)))
    note = f"The {most} commonest of {count:,} levels of {draw.short(column.name)}."
    return note if count > most else ""


def _groups(by: _Input) -> list[tuple[str, dict[str, Any], Any]]:
    """For each series: its name, its value of the column, and the rows whose range it spans."""
    if by.codes is None:
        values = np.unique(by.quantiles([0.1, 0.5, 0.9]))
        return [(_shown(value), {by.name: value}, slice(None)) for value in values]
    codes = by.commonest(len(draw.COLOURS))
    return [(by.levels[code], {by.name: by.middle(code)}, by.codes == code) for code in codes]


def _grid(along: _Input, codes: list[int], rows: Any) -> tuple[Any, Any]:
    """Places on the axis, and the column's value at each. They stay where the rows have been."""
    if along.codes is not None:
        places = np.flatnonzero(np.isin(codes, along.codes[rows]))
        return places, [along.middle(codes[place]) for place in places]
    values = np.unique(along.quantiles(np.linspace(_TAIL, 1 - _TAIL, _POINTS), rows))
    # Values in between smooth a curve. They might not be valid as dates, or as whole numbers.
    if values.dtype.kind == "f" and (values % 1).any():
        values = np.union1d(values, np.linspace(values[0], values[-1], _POINTS))
    return values, values


def _predicted(
    model: Regression, grid: dict[str, Any], level: float, scale: str
) -> dict[str, Floats]:
    """Predictions, lower ends and upper ends, under the name of each class if there are several."""
    if isinstance(model, Multinomial):
        chances = model.predict_proba(grid).to_numpy().T
        return {spell(x): _alone(row) for x, row in zip(model.classes, chances, strict=True)}
    try:
        table = model.predict_interval(grid, level=level, scale=scale)
    except FitError:  # penalised, or too wide to keep a covariance
        return {"": _alone(np.asarray(model.predict(grid, scale=scale), np.float64))}
    values = table[["prediction", "lower", "upper"]].to_numpy(copy=True).T
    if model.separated and scale == "response" and not model._solution.family.is_share:
        # A separated level's upper end is astronomical, and would squash all the others.
        values[1:, values[2] > 1e3 * np.nanmax(values[0], initial=0)] = np.nan
    return {"": values}


def _alone(predictions: Floats) -> Floats:
    return np.vstack([predictions, np.full((2, len(predictions)), np.nan)])


def _curves(ax: "Axes", series: Sequence[_Series], along: _Input) -> list[Any]:
    handles = []
    for (_, places, (middle, lower, upper)), colour in zip(series, draw.COLOURS, strict=False):
        ax.fill_between(places, lower, upper, color=colour, alpha=0.16, linewidth=0)
        handles += ax.plot(places, middle, color=colour, marker="o" * (len(places) == 1))
    deciles = along.quantiles(np.arange(1, 10) / 10)
    on_axis = ax.get_xaxis_transform()
    ax.plot(deciles, [0.012] * len(deciles), "^", color=draw.GREY, markersize=4, transform=on_axis)
    if deciles.dtype.kind == "M":
        ax.tick_params("x", labelrotation=30)
    elif deciles.dtype.kind == "i":
        ax.locator_params("x", integer=True)
    return handles
