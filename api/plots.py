"""Pictures of models. Each function returns a matplotlib figure, and changes no global state."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tildefit import plots_drawing as draw
from tildefit.clustering import KComparison
from tildefit.glm import GLM
from tildefit.kmeans import KMeans
from tildefit.multinomial import Multinomial
from tildefit.paths import CrossValidation, PenaltyPath
from tildefit.plots_effect import effect
from tildefit.regression import Regression
from tildefit.runtime.arrays import Floats, Ints, Mask
from tildefit.runtime.errors import DataError, OptionError, choose, counted, without_warnings
from tildefit.runtime.options import between, refuse_unknown, whole_number
from tildefit.tables.levels import spell

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

__all__ = [
    "calibration",
    "choice_of_k",
    "coefficients",
    "effect",
    "lift",
    "path",
    "profiles",
    "residuals",
    "roc",
]

_MOST_ROWS = 200
_MOST_POINTS = 5_000
_OUTLIERS = 50
_MOST_PATHS = 300
_MOST_CLUSTERS = 12
_BLUE, _ORANGE = draw.COLOURS[:2]


@refuse_unknown
def coefficients(
    model: Regression,
    *,
    term: str | None = None,
    most: int = 30,
    level: float = 0.95,
    ax: "Axes | None" = None,
) -> "Figure":
    """The slopes, or those of one `term`, with Wald intervals. Only the `most` strongest are shown.

    Strength is the size of the test statistic or, where there is none, of the estimate.
    """
    draw.require(model, GLM | Multinomial, "a GLM or a Multinomial")
    most, schema = _row_count(most), model._schema
    with without_warnings():  # that a wide model has no intervals is said on the plot
        table = model.coef_table(level=level)
    slopes = range(schema.intercept if schema.terms else 0, schema.width)
    columns = np.array(slopes if term is None else choose("term", term, model.design.terms))
    if not columns.size:
        raise OptionError("the model has no coefficients")
    fields = table[["estimate", "lower", "upper", "statistic"]].to_numpy(copy=True)
    values = fields.T.reshape(4, -1, schema.width)  # by field, class and column
    aliased, separated = (model._column_index.isin(x) for x in (model.aliased, model.separated))
    values[..., separated] = np.nan  # such an estimate says only where the solver stopped
    notes = []

    is_tested = bool(np.isfinite(values[3]).any())
    sizes = np.nan_to_num(np.abs(values[3 if is_tested else 0]), nan=-1)
    if is_tested:
        notes.append(f"{100 * level:g}% intervals.")
    else:
        notes.append("Penalised, so no intervals." if model.penalty else "No intervals.")
    is_zero = (values[0][:, columns] == 0).all(axis=0) & bool(model.penalty)
    remarks = {"zero": is_zero, "aliased": aliased[columns], "separated": separated[columns]}
    if len(columns) > most:
        total, columns = len(columns), columns[~is_zero]
        columns = columns[draw.largest(sizes.max(axis=0)[columns], most)]
        which = "most significant" if is_tested else "largest"
        counts = "".join(f"; {x.sum():,} {name}" for name, x in remarks.items() if x.any())
        shown = f"The {len(columns)} {which}" if columns.size else "None"
        notes.append(f"{shown} of {total:,}{counts}.")
    classes = draw.largest(sizes.max(axis=1), len(draw.COLOURS))
    if len(classes) < len(sizes):
        notes.append(f"The {len(classes)} classes with the strongest slopes, of {len(sizes):,}.")

    ax = draw.named_rows(ax, [schema.columns[j] for j in columns], len(classes))
    rows = np.arange(len(columns))
    handles = [
        draw.dots(ax, rows, values[:3, k, columns], i, len(classes)) for i, k in enumerate(classes)
    ]
    ax.axvline(0, **draw.GUIDE)
    _remark(ax, aliased[columns], "aliased")
    _remark(ax, separated[columns], "separated: no finite estimate")
    if isinstance(model, GLM):
        unit = f"Estimate, on the {model.link} scale" if model.link != "identity" else "Estimate"
    else:
        names = model.classes[-len(sizes) :]
        draw.legend(ax, handles, [spell(names[k]) for k in classes], _response(model))
        unit = "Estimate" if model.penalty else f"Log odds against {spell(model.classes[0])}"
    return draw.finished(ax, f"Coefficients for {_response(model)}", unit, notes=notes)


@refuse_unknown
def residuals(
    model: GLM,
    data: Any,
    *,
    kind: str = "pearson",
    weights: Any = None,
    unseen: str | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """Residuals against predictions, with their mean in bins.

    Pearson's are the default as their mean is 0 under a true model. That of deviance residuals
    is not, for small counts and binary responses.
    """
    draw.require(model, GLM, "a GLM")
    y = np.asarray(model.residuals(data, kind=kind, weights=weights, unseen=unseen), np.float64)
    with without_warnings():
        x = np.asarray(model.predict(data, unseen=unseen), np.float64)
    usable = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    if not usable.size:
        raise DataError("the data have no complete rows")
    order = usable[np.argsort(x[usable])]
    x, y, shown = x[order], y[order], _sample(y[order])
    bins = int(np.clip(len(x) // 20, 1, 30))
    # Tied rows share a bin, lest their order in the table show as a trend.
    starts = np.unique(np.searchsorted(x, x[np.arange(bins) * len(x) // bins]))
    means = (np.add.reduceat(v, starts) / np.diff(starts, append=len(x)) for v in (x, y))

    ax = draw.axes(ax)
    opacity = 0.7 if len(shown) < 500 else 0.25
    ax.plot(x[shown], y[shown], ".", color=_BLUE, alpha=opacity, markeredgewidth=0, rasterized=True)
    notes = []
    if len(starts) > 1:
        ax.plot(*means, "o-", color=_ORANGE, markersize=3)
        notes.append(f"The line is the mean of {len(x):,} rows, in {len(starts)} bins.")
    ax.axhline(0, **draw.GUIDE)
    if model.link == "log" and not model.separated and 0 < 10 * x[0] < x[-1]:
        ax.set_xscale("log")
        draw.logarithmic(ax.xaxis, x)
    if len(shown) < len(x):
        notes.append(f"The points are a sample of {_MOST_POINTS:,}, and the {_OUTLIERS} largest.")
    label = f"{kind.capitalize()} residual"
    return draw.finished(ax, f"Residuals of {_response(model)}", "Predicted", label, notes)


@refuse_unknown
def roc(
    model: GLM,
    data: Any,
    *,
    weights: Any = None,
    unseen: str | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """The true against the false positive rate of a binomial model, and the area beneath."""
    draw.require(model, GLM, "a binomial GLM")
    _, x, y = model.roc(data, weights=weights, unseen=unseen).to_numpy().T
    if np.isnan(area := np.trapezoid(y, x)):
        raise DataError("an ROC curve needs both outcomes in the data")
    shown, notes = np.arange(len(x)), []
    if len(x) > _MOST_POINTS:  # evenly along the curve, with both ends of any long step
        ends = np.searchsorted(x + y, np.linspace(0, 2, _MOST_POINTS // 2)[1:-1])
        shown = np.unique([0, *(ends - 1), *ends, len(x) - 1])
        notes.append(f"Drawn at {len(shown):,} of {len(x):,} thresholds. The AUC uses all.")
    ax = draw.axes(ax, 5, 5)
    ax.plot(x[shown], y[shown], color=_BLUE)
    ax.plot([0, 1], [0, 1], **draw.GUIDE)
    title = f"ROC curve: AUC {area:.3f}"
    return draw.finished(ax, title, "False positive rate", "True positive rate", notes)


@refuse_unknown
def calibration(
    model: GLM,
    data: Any,
    *,
    bins: int = 10,
    weights: Any = None,
    unseen: str | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """The observed against the predicted mean, in bins. A true model lies on the diagonal."""
    draw.require(model, GLM, "a GLM")
    table = model.lift(data, bins=bins, weights=weights, unseen=unseen)
    means = table[["predicted", "observed"]].to_numpy()
    ax = draw.axes(ax, 5, 5)
    ax.plot(*means.T, "o-", color=_BLUE, markersize=5 if bins <= 50 else 0)
    ax.plot(*[[means.min(), means.max()]] * 2, **draw.GUIDE)
    title, notes = f"Calibration of {draw.short(_response(model), 30)}", [_binned(model, bins)]
    return draw.finished(ax, title, "Mean predicted", "Mean observed", notes)


@refuse_unknown
def lift(
    model: GLM,
    data: Any,
    *,
    bins: int = 10,
    weights: Any = None,
    unseen: str | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """Each bin's observed and predicted mean, as multiples of the observed mean of all rows."""
    draw.require(model, GLM, "a GLM")
    table = model.lift(data, bins=bins, weights=weights, unseen=unseen)
    if table["lift"].isna().any():
        raise DataError("lift needs a response whose mean is above 0; plot the calibration")
    ax = draw.axes(ax)
    bars = ax.bar(table.index, table["lift"], color=_BLUE, alpha=0.75)
    predicted = table["predicted"] / table["observed"].mean()
    (line,) = ax.plot(table.index, predicted, "o-", color=_ORANGE, markersize=4 * (bins <= 50))
    ax.axhline(1, **draw.GUIDE)
    ax.set_xlim(0.4, bins + 0.6)
    ax.locator_params("x", integer=True, nbins=12)
    draw.legend(ax, [bars, line], ["Observed", "Predicted"])
    labels = "Bin, from the lowest predictions to the highest", "Multiple of the overall mean"
    return draw.finished(ax, f"Lift of {_response(model)}", *labels, [_binned(model, bins)])


@refuse_unknown
def path(result: PenaltyPath | CrossValidation, *, ax: "Axes | None" = None) -> "Figure":
    """Against the penalty: a path's slopes, or a cross-validation's held-out deviance."""
    draw.require(result, PenaltyPath | CrossValidation, "a PenaltyPath or a CrossValidation")
    ax, table = draw.axes(ax, 8), result.table
    penalties = table.index.to_numpy()
    if isinstance(result, PenaltyPath):
        label, notes = "Coefficient", _slopes(ax, result)
    else:
        label, notes = "Mean held-out deviance", _held_out(ax, result)
    ax.set_xscale("log")
    draw.logarithmic(ax.xaxis, penalties)
    marked = np.unique(np.linspace(0, len(table) - 1, 8).astype(np.intp))
    top = ax.secondary_xaxis("top")
    top.set_xticks(penalties[marked], [f"{x:,}" for x in table["non_zeros"].iloc[marked]])
    top.minorticks_off()
    return draw.finished(ax, "Non-zero slopes", "Penalty", label, notes)


@refuse_unknown
def choice_of_k(comparison: KComparison) -> "Figure":
    """The inertia and the mean silhouette at each k, side by side, with the best marked."""
    draw.require(comparison, KComparison, "the result of compare_k")
    table, best = comparison.table.sort_index(), comparison.best.k
    figure = draw.new_figure(8, 3.5)
    titles = {"inertia": "Inertia: look for a bend", "silhouette": f"Silhouette: best at {best}"}
    for ax, (name, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        draw.styled(ax).plot(table.index, table[name], "o-", color=_BLUE)
        ax.axvline(best, **draw.GUIDE)
        ax.locator_params("x", integer=True, min_n_ticks=1)
        draw.finished(ax, title, "Number of clusters, k", name.capitalize())
    figure.axes[0].set_ylim(0, 1.05 * table["inertia"].max() or 1)
    return figure


@refuse_unknown
def profiles(model: KMeans, *, most: int = 30, ax: "Axes | None" = None) -> "Figure":
    """Each cluster's means and shares, in the `most` columns that set the clusters apart.

    A cell's colour is its distance from the overall mean, as the clustering measured it.
    """
    draw.require(model, KMeans, "a KMeans")
    most, profile, centers = _row_count(most), model.profile(), model._solution.centers
    shares = profile.iloc[1].to_numpy()
    gaps = (centers - shares[:-1] @ centers).T
    columns = draw.largest(gaps**2 @ shares[:-1], most)
    clusters = draw.largest(shares[:-1], _MOST_CLUSTERS)
    notes = ["Red is above the overall mean and blue below, after any scaling."]
    if len(columns) < len(gaps):
        notes.append(f"The {len(columns)} columns that differ most, of {len(gaps):,}.")
    if len(clusters) < model.k:
        notes.append(f"The {len(clusters)} largest of {model.k:,} clusters.")
    cells = profile.iloc[-len(gaps) :].iloc[columns, [*clusters, -1]]
    colours = np.pad(gaps[np.ix_(columns, clusters)], [(0, 0), (0, 1)])
    colours /= np.abs(colours).max() or 1

    width = 0.075 * max(len(draw.short(x)) for x in cells.index) + max(0.75 * len(cells.columns), 5)
    ax = draw.named_rows(draw.axes(ax, width + 0.4, 1.8 + 0.3 * len(cells)), cells.index)
    # The darkest colours go unused, so that black figures can be read in every cell.
    ax.imshow(colours, cmap="RdBu_r", vmin=-1.7, vmax=1.7, aspect="auto", interpolation="nearest")
    schema = model._schema
    of_levels = (x for x in schema.terms if all(schema.variables[i].levels for i in x.variables))
    is_share = np.isin(columns, [j for term in of_levels for j in term.columns])
    for (row, column), value in np.ndenumerate(cells.to_numpy()):
        text = f"{abs(value):.0%}" if is_share[row] else draw.plain(value)
        ax.text(column, row, text, ha="center", va="center", fontsize=9)
    heads = [f"{k}\n{shares[k]:.1%}" for k in clusters]
    ax.set_xticks(range(len(heads) + 1), [*heads, "all"], fontsize=9)
    ax.set_ylim(len(cells) - 0.5, -0.5)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return draw.finished(ax, "Cluster profiles", "Cluster, and its share", notes=notes)


def _row_count(most: int) -> int:
    return int(between("most", whole_number("most", most, 1), 1, _MOST_ROWS))


def _response(model: Regression) -> str:
    assert model._schema.response
    return model._schema.response.label


def _remark(ax: "Axes", rows: Mask, text: str) -> None:
    where = ax.get_yaxis_transform()
    for row in np.flatnonzero(rows).tolist():
        ax.text(0.01, row, text, transform=where, va="center", color=draw.GREY, fontsize=8)


def _sample(values: Floats) -> Ints:
    """The places to draw. A sample alone would lose the outliers, which are what one looks for."""
    if len(values) <= _MOST_POINTS + _OUTLIERS:
        return np.arange(len(values))
    drawn = np.random.default_rng(0).choice(len(values), _MOST_POINTS, replace=False)
    return np.union1d(drawn, draw.largest(np.abs(values), _OUTLIERS))


def _binned(model: GLM, bins: int) -> str:
    if model._schema.offsets and model.link == "log" and not model._solution.family.is_share:
        return f"Rates, in {counted(bins, 'bin')} of equal exposure."
    return f"{counted(bins, 'bin')} of equal {'weight' if model._options.weights else 'size'}."


def _slopes(ax: "Axes", result: PenaltyPath) -> list[str]:
    table, schema = result.coef, result[0]._schema
    is_slope = np.arange(table.shape[1]) % schema.width >= schema.intercept
    names = [f"{spell(x[0])}: {x[1]}" if isinstance(x, tuple) else x for x in table.columns]
    values = np.nan_to_num(table.to_numpy()) * is_slope
    # The first to enter matter most, whatever their units. Size breaks ties, as under ridge.
    entries, sizes = (values != 0).argmax(axis=0), np.abs(values).max(axis=0)
    ranked = np.lexsort((-sizes, entries))
    ranked = ranked[sizes[ranked] > 0]
    named, rest = np.split(ranked[:_MOST_PATHS], [len(draw.COLOURS)])
    penalties, marker = result.penalties, "o" * (len(result) == 1)
    handles = [
        ax.plot(penalties, values[:, j], color=colour, marker=marker, zorder=3)[0]
        for j, colour in zip(named, draw.COLOURS, strict=False)
    ]
    if rest.size:
        ax.plot(penalties, values[:, rest], color="#bbbbbb", marker=marker, linewidth=0.6)
    if not handles:
        ax.plot(penalties, 0 * penalties, color=draw.GREY, marker=marker)
        return ["Every slope is 0."]
    ax.axhline(0, **draw.GUIDE)
    draw.legend(ax, handles, [names[j] for j in named], "First to enter" if rest.size else "")
    notes = ["Each is in its own column's units."]
    if len(ranked) > _MOST_PATHS:
        notes.append(f"The first {_MOST_PATHS} to enter, of {len(ranked):,}.")
    # Rare levels grow without bound as the penalty fades, and would squash the named lines.
    reach = 2.5 * sizes[named].max()
    if beyond := int(np.count_nonzero(sizes[rest] > reach)):
        low, high = ax.get_ylim()
        ax.set_ylim(max(low, -reach), min(high, reach))
        notes.append(f"The scale cuts off {counted(beyond, 'line')}.")
    return notes


def _held_out(ax: "Axes", result: CrossValidation) -> list[str]:
    table = result.table.replace(np.inf, np.nan)
    x, means, errors = table.index, table["deviance"], table["std_err"]
    ax.plot(x, means, "o-", color=_BLUE, markersize=3)
    ax.fill_between(x, means - errors, means + errors, color=_BLUE, alpha=0.16, linewidth=0)
    chosen = {"best": result.best.penalty, "simplest": result.simplest.penalty}
    lines = [
        ax.axvline(penalty, color=_ORANGE, linestyle=style, linewidth=1)
        for penalty, style in zip(chosen.values(), ("-", "--"), strict=True)
    ]
    draw.legend(ax, lines, [f"{name}: {draw.plain(value)}" for name, value in chosen.items()])
    return ["The band is one standard error each way."]
