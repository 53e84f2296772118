"""Summaries for people to read: as text in a terminal, and as HTML in a notebook."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from tildefit.formula.schema import Schema
from tildefit.runtime.arrays import Mask
from tildefit.runtime.errors import counted, listing
from tildefit.stats.families import QuasiBinomial, Tweedie
from tildefit.tables.levels import spell

if TYPE_CHECKING:
    from tildefit.glm import GLM

_MOST_ROWS = 200  # of a table; a longer one loses its middle


@dataclass(frozen=True, repr=False)
class Summary:
    """Print it, or leave it as the last value of a notebook's cell."""

    title: str
    facts: Sequence[tuple[str, str]]
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    figures: Sequence[tuple[str, str]]
    notes: Sequence[str]

    def __repr__(self) -> str:
        table = [[_one_line(cell) for cell in row] for row in (self.header, *self.rows)]
        first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
        lines = (
            "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]).rstrip()
            for row in table
        )
        indent = max(len(name) for name, _ in (*self.facts, *self.figures)) + 2
        facts, figures = (
            "\n".join(name.ljust(indent) + _one_line(value) for name, value in pairs)
            for pairs in (self.facts, self.figures)
        )
        notes = "\n".join(map(_one_line, self.notes))
        return "\n\n".join(filter(None, (self.title, facts, "\n".join(lines), figures, notes)))

    def _repr_html_(self) -> str:
        def row(cells: Sequence[str], tag: str = "td", align: str = "right") -> str:
            name, *values = map(escape, cells)
            rest = "".join(f'<{tag} style="text-align:{align}">{value}</{tag}>' for value in values)
            return f'<tr><th style="text-align:left">{name}</th>{rest}</tr>'

        facts, figures = (
            "".join(row(pair, align="left") for pair in x) for x in (self.facts, self.figures)
        )
        table = (
            f"<thead>{row(self.header, 'th')}</thead><tbody>{''.join(map(row, self.rows))}</tbody>"
        )
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        tables = "".join(f"<table>{part}</table>" for part in (facts, table, figures))
        # These classes keep notebooks from reading a $ in a name as mathematics.
        classes = "tildefit tex2jax_ignore mathjax_ignore"
        return f'<div class="{classes}"><h4>{escape(self.title)}</h4>{tables}{notes}</div>'


def _one_line(text: str) -> str:
    """A line break or a terminal's escape code in a user's name stays text."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def number(value: float, digits: int = 5) -> str:
    if not math.isfinite(value):
        return "NA" if math.isnan(value) else str(value)
    return f"{value:,.1f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value:#,.{digits}g}"


def shown_rows(count: int) -> list[int | None]:
    """The rows of a table to show, with None for those left out."""
    if count <= _MOST_ROWS:
        return list(range(count))
    return [*range(_MOST_ROWS // 2), None, *range(count - _MOST_ROWS // 2, count)]


def design_facts(schema: Schema, rows: int, dropped: int) -> Iterator[tuple[str, str]]:
    yield "Formula", " ".join(schema.formula.split())
    if learned := schema.learned():
        yield "Learned", listing(learned, 4)
    if schema.weights:
        yield "Weights", schema.weights.label.strip("`")
    yield "Rows", f"{rows:,}" + f" ({dropped:,} dropped for missing values)" * bool(dropped)


def summarise_glm(model: "GLM") -> Summary:
    schema, solution, family = model.design.schema, model.solution, model.solution.family
    described = family.name + (f" (power {family.power:g})" if isinstance(family, Tweedie) else "")
    described += f", {model.link} link" + " (chosen from the response)" * model.guessed_family
    facts = [*design_facts(schema, model.n_obs, model.dropped), ("Family", described)]
    if isinstance(family, QuasiBinomial) and (response := schema.response):
        facts.append(("Event", _event(response.label, response.levels, response.suffixes)))

    coef, std_err = model.coef.to_numpy(), model.std_err.to_numpy()
    with np.errstate(all="ignore"):
        statistic = coef / std_err
    tail = -np.abs(statistic)
    p = 2 * (
        special.stdtr(model.df_residual, tail) if family.has_dispersion else special.ndtr(tail)
    )

    def row(j: int | None) -> list[str]:
        if j is None:
            return [f"... {len(coef) - _MOST_ROWS:,} more", "", "", "", "", ""]
        if solution.aliased[j]:
            return [schema.columns[j], "NA", "", "", "", "aliased"]
        stars = "*" * int(sum(p[j] < level for level in (0.05, 0.01, 0.001)))
        mark = "separated" if solution.separated[j] else stars.ljust(3)
        cells = number(coef[j]), number(std_err[j]), _fixed(statistic[j]), _p_value(p[j])
        return [schema.columns[j], *cells, mark]

    figures = [
        ("Deviance", f"{number(model.deviance, 7)} on {model.df_residual:,} degrees of freedom"),
        ("Null deviance", f"{number(model.null_deviance, 7)} on {model.df_null:,}"),
        ("Dispersion", number(model.dispersion) if family.has_dispersion else "1 (fixed)"),
        ("AIC", number(model.aic, 7)),
    ]
    header = "", "Estimate", "Std. error", "t" if family.has_dispersion else "z", "p", ""
    rows = [row(j) for j in shown_rows(len(coef))]
    notes = [f"{note[0].upper()}{note[1:]}." for note in glm_troubles(model)]
    if model.aliased:
        notes.insert(0, f"Aliased with earlier columns, or empty: {listing(model.aliased)}.")
    return Summary("Generalised linear model", facts, header, rows, figures, notes)


def _event(label: str, levels: Sequence[object] | None, suffixes: Sequence[str] | None) -> str:
    if suffixes:
        return suffixes[0] or f"the first column of {label}"
    return f"{label} is {spell(levels[-1])}" if levels else f"{label} is 1 or TRUE"  # type: ignore[arg-type]


def _fixed(value: float) -> str:
    return f"{value:.2f}" if abs(value) < 1e6 else number(value, 3)


def _p_value(p: float) -> str:
    return (
        "NA" if math.isnan(p) else "<2e-16" if p < 2e-16 else f"{p:.1e}" if p < 1e-4 else f"{p:.4f}"
    )


def glm_troubles(model: "GLM") -> Iterator[str]:
    """What makes some estimates unreliable. The fit warns of each, and the summary repeats it."""
    if model.solution.separated.any():
        names = listing(_separated(model.design.schema, model.solution.separated))
        yield (
            f"separation in {names}: some rows are fitted exactly, so these estimates run off to"
            " infinity and their standard errors mean nothing; pool rare levels, or drop the term"
        )
    if not model.converged:
        yield (
            f"no convergence after {counted(model.iterations, 'iteration')}; the best fit may lie"
            " on the edge of what the link allows, or need a larger max_iter"
        )


def _separated(schema: Schema, flags: Mask) -> Iterator[str]:
    """When all of a factor's levels run off with the intercept, the baseline is the cause."""
    intercept = schema.intercept and bool(flags[0])
    for term in schema.terms:
        variable, own = (
            schema.variables[term.variables[0]],
            flags[term.columns.start : term.columns.stop],
        )
        if intercept and own.all() and len(term.variables) == 1 and variable.levels:
            is_plain = variable.contrast in ("treatment", "SAS")
            yield (
                variable.label
                + f"{spell(variable.levels[variable.base])} (the baseline)" * is_plain
            )
        else:
            yield from (
                schema.columns[term.columns.start + j] for j in np.flatnonzero(own).tolist()
            )
    if intercept and flags.sum() == 1:
        yield schema.columns[0]
