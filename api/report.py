"""One HTML page about a model. It needs no other file, runs no script and fetches nothing."""

from __future__ import annotations

import base64
import io
import os
from collections.abc import Callable, Iterator
from functools import partial
from html import escape
from importlib.resources import files
from importlib.util import find_spec
from typing import Any, TypeAlias

from tildefit import plots
from tildefit.classifier import Classifier
from tildefit.decomposition import Decomposition
from tildefit.display import MOST_ROWS, Summary, aligned, number, shown, with_gap
from tildefit.external import External
from tildefit.glm import GLM
from tildefit.kmeans import KMeans
from tildefit.model import Model
from tildefit.multinomial import Multinomial
from tildefit.recommender import Recommender
from tildefit.runtime.errors import Cancelled, Error, OptionError, without_warnings
from tildefit.runtime.libraries import pd
from tildefit.runtime.storage import atomically
from tildefit.tables.levels import spell
from tildefit.tables.opening import open_table
from tildefit.tables.table import Table

Plot: TypeAlias = tuple[str, Callable[[], Any]]
Plotted: TypeAlias = GLM | Multinomial | KMeans
Judged: TypeAlias = GLM | Multinomial | Classifier | Recommender
Reported: TypeAlias = Plotted | Judged | Decomposition | External

_MOST_EFFECTS = 12
_MOST_CLASSES = 30
_PIXELS_PER_INCH = 76  # on the page; an image has twice as many, for dense screens
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_INSTALL = 'The plots need matplotlib: pip install "tildefit[plots]"'


def write_report(model: Model, data: Any, path: str | os.PathLike[str]) -> None:
    """`data` are the rows that the model is judged on: those of training, or others."""
    if not isinstance(model, Reported):
        raise OptionError(f"a report is of a fitted model, not of a {type(model).__name__}")
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"give the report's path, not a {type(path).__name__}")
    with atomically(path) as temporary, without_warnings():  # the page says what they would
        temporary.write_text(_page(model, open_table(data)), "utf-8", "backslashreplace")


def _page(model: Reported, table: Table) -> str:
    heading = {KMeans: "Clusters", Decomposition: "Axes"}.get(type(model), "Coefficients")
    parts = [*_overview(model.summary(), heading)]
    if isinstance(model, Judged):
        parts += _evaluation(model, table)
    if isinstance(model, Plotted):
        parts.append("<h2>Plots</h2>")
        if find_spec("matplotlib"):
            parts += ['<div class="plots">', *(_figure(*x) for x in _plots(model, table)), "</div>"]
        else:
            parts.append(_note(_INSTALL))
    body = "\n".join(parts)
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(model.formula[:200])}</title>
<style>
{(files("tildefit") / "report.css").read_text("utf-8")}</style>
</head>
<body>
{body}
</body>
</html>
"""


def _overview(summary: Summary, heading: str) -> Iterator[str]:
    yield f"<h1>{escape(summary.title)}</h1>"
    pairs = (*summary.facts, *summary.figures)
    yield f"<dl>{''.join(f'<dt>{escape(a)}</dt><dd>{escape(b)}</dd>' for a, b in pairs)}</dl>"
    yield from map(_note, summary.notes)
    if summary.rows:
        yield f"<h2>{heading}</h2>"
        yield _table(list(summary.header), [list(row) for row in summary.rows])


def _evaluation(model: Judged, table: Table) -> Iterator[str]:
    if isinstance(model, GLM) and model.link in ("log", "logit") and len(model.coef) <= MOST_ROWS:
        yield f"<h2>{'Relativities' if model.link == 'log' else 'Odds ratios'}</h2>"
        yield _or_why_not("The table", lambda: _frame(_relativities(model)))
    yield "<h2>Performance on the rows that could be scored</h2>"
    metrics = model.evaluate(table)["value"]  # data that do not suit the model are an error
    yield _table(["", "value"], [[str(name), number(x)] for name, x in metrics.items()])
    if isinstance(model, Recommender):
        return
    if "accuracy" in metrics and len(model._classes) <= _MOST_CLASSES:
        yield "<h2>Observed classes (rows) by predicted</h2>"
        yield _frame(model.confusion_matrix(table))


def _relativities(model: GLM) -> pd.DataFrame:
    table = model.relativities().dropna(axis=1, how="all").drop(columns=["term", "level"])
    return table.rename(columns={"relativity": "ratio", "lower": "lower 95%", "upper": "upper 95%"})


def _plots(model: Plotted, table: Table) -> Iterator[Plot]:
    if isinstance(model, KMeans):
        yield "Cluster profiles", partial(plots.profiles, model)
        return
    yield "Coefficients", partial(plots.coefficients, model)
    if isinstance(model, GLM):
        yield "Residuals", partial(plots.residuals, model, table)
        yield "Calibration", partial(plots.calibration, model, table)
        if model._solution.family.support.low >= 0:
            yield "Lift", partial(plots.lift, model, table)
        if model._solution.family.is_share:
            yield "ROC curve", partial(plots.roc, model, table)
    for term in list(model.design.terms)[:_MOST_EFFECTS]:
        yield f"Effect of {term}", partial(plots.effect, model, term, table)


def _figure(name: str, draw: Callable[[], Any]) -> str:
    def image() -> str:
        # As pixels, a user's text cannot be markup, and many points make no larger a page.
        figure, png = draw(), io.BytesIO()
        figure.savefig(png, format="png", dpi=2 * _PIXELS_PER_INCH, metadata={"Software": None})
        source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
        width = round(figure.get_figwidth() * _PIXELS_PER_INCH)
        return f'<img alt="{escape(name)}" width="{width}" src="{source}">'

    return f"<figure>{_or_why_not(name, image)}</figure>"


def _or_why_not(name: str, part: Callable[[], str]) -> str:
    """A part that does not suit this model gives way to the reason."""
    try:
        return part()
    except Cancelled:
        raise
    except Error as error:
        return _note(f"{name} cannot be shown: {error.message}.")


def _frame(frame: pd.DataFrame) -> str:
    part = frame.iloc[shown(len(frame))]
    is_whole = bool((part.to_numpy() % 1 == 0).all())
    columns = (
        [f"{x:,.0f}" for x in values] if is_whole else aligned(values)
        for values in part.to_numpy(float).T
    )
    rows = [list(row) for row in zip(map(spell, part.index.tolist()), *columns, strict=True)]
    return _table(["", *map(spell, frame.columns.tolist())], with_gap(rows, len(frame)))


def _table(header: list[str], rows: list[list[str]]) -> str:
    head = "".join(f'<th scope="col">{escape(cell)}</th>' for cell in header)
    body = "\n".join(
        f'<tr><th scope="row">{escape(name)}</th>'
        f"{''.join(f'<td>{escape(cell)}</td>' for cell in cells)}</tr>"
        for name, *cells in rows
    )
    table = f"<table><thead><tr>{head}</tr></thead><tbody>\n{body}\n</tbody></table>"
    return f'<div class="wide">{table}</div>'


def _note(text: str) -> str:
    return f'<p class="note">{escape(text)}</p>'
