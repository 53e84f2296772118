"""What the plots share: figures that owe nothing to pyplot, and text that stays text."""

import textwrap
from collections.abc import Iterable, Sequence
from types import UnionType
from typing import TYPE_CHECKING, Any

import numpy as np

from tildefit.display import _one_line
from tildefit.runtime.arrays import Floats, Ints
from tildefit.runtime.errors import Error, OptionError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

# Okabe and Ito's, which most colour-blind readers can tell apart.
COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"
GREY = "#777777"
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": "--", "zorder": 1}


def require(value: object, kind: type | UnionType, wanted: str) -> None:
    if not isinstance(value, kind):
        raise OptionError(f"this plot needs {wanted}, not a {type(value).__name__}")


def new_figure(width: float, height: float) -> "Figure":
    try:
        from tildefit.plots_figure import NotebookFigure
    except ImportError as error:
        raise Error('plots need matplotlib: pip install "tildefit[plots]"') from error
    return NotebookFigure((width, height), layout="constrained")


def axes(ax: "Axes | None", width: float = 7, height: float = 4.5) -> "Axes":
    """The caller's, or those of a new figure of so many inches."""
    if ax is None:
        return styled(new_figure(width, height).add_subplot())
    if not hasattr(ax, "xaxis"):
        raise OptionError(f"ax must be one matplotlib Axes, not a {type(ax).__name__}")
    return ax


def styled(ax: "Axes") -> "Axes":
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def named_rows(ax: "Axes | None", names: Iterable[object], series: int = 1) -> "Axes":
    """Axes with a row for each name, from the top down, and room for some series in each."""
    labels = [short(name) for name in names]
    width = 5.5 + 0.075 * max(map(len, labels), default=0) + 1.2 * (series > 1)
    ax = axes(ax, width, 2 + max(len(labels), 2) * (0.14 + 0.08 * series))
    ax.set_yticks(range(len(labels)), labels, fontsize=9, **LITERAL)
    ax.set_ylim(max(len(labels), 1) - 0.4, -0.6)
    return ax


def dots(ax: "Axes", rows: Ints, values: Floats, number: int, series: int) -> Any:
    """One of several series on `named_rows`. `values` is estimates, lower ends and upper ends."""
    places = rows + 0.7 * (number - (series - 1) / 2) / series
    ax.hlines(places, values[1], values[2], color=COLOURS[number], linewidth=1.3)
    return ax.plot(values[0], places, "o", color=COLOURS[number], markersize=4.5)[0]


def largest(sizes: Any, most: int) -> Ints:
    """The places of the largest few, in their own order. NaN ranks last."""
    return np.sort(np.argsort(-np.asarray(sizes, np.float64), kind="stable")[:most])


def short(name: object, length: int = 44) -> str:
    """Without its middle, as the names of one term's columns differ at the end."""
    text, head = _one_line(str(name)), length // 2 - 1
    return text if len(text) <= length else f"{text[:head]}…{text[head + 1 - length :]}"


def plain(value: float) -> str:
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:.3g}"


def logarithmic(axis: "Axis", values: Floats) -> None:
    """Label a log scale without mathtext, whose parser is shared between threads."""
    from matplotlib.ticker import AutoLocator, LogLocator, NullLocator

    span = values.max() / values.min()
    steps = (1,) if span > 300 else (1, 2, 5)
    axis.set_major_locator(LogLocator(subs=steps) if span > 8 else AutoLocator())
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(lambda value, _: plain(value))


def legend(ax: "Axes", handles: Sequence[Any], names: Iterable[object], title: str = "") -> None:
    """Beside the axes, where it can hide nothing."""
    box = ax.legend(
        handles,
        [short(name, 26) for name in names],
        title=short(title, 22),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize=9,
        alignment="left",
    )
    for text in (*box.get_texts(), box.get_title()):
        text.set(**LITERAL)


def finished(ax: "Axes", title: str, x: str, y: str = "", notes: Iterable[str] = ()) -> "Figure":
    """Label the axes. The notes go beneath, to say what was left out or summarised."""
    ax.set_title(short(title, 54), fontsize=11, **LITERAL)
    ax.set_xlabel(short(x, 60), **LITERAL)
    ax.set_ylabel(short(y, 40), **LITERAL)
    if note := " ".join(filter(None, notes)):
        ax.annotate(
            textwrap.fill(note, 76),
            (0.5, 0),
            (0, -6),
            xycoords=ax.xaxis.label,
            textcoords="offset points",
            ha="center",
            va="top",
            color="#555555",
            fontsize=8,
            **LITERAL,
        )
    figure = ax.get_figure(root=True)
    assert figure
    return figure
