"""A summary for people to read: as text in a terminal, and as HTML in a notebook."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

import numpy as np

from tildefit.runtime.arrays import Floats

MOST_ROWS = 200  # of a table; a longer one loses its middle


@dataclass(frozen=True, repr=False)
class Summary:
    """Print it, or leave it as the last value of a notebook's cell."""

    title: str
    facts: Sequence[tuple[str, str]]
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    """A name, then figures, then a remark."""
    figures: Sequence[tuple[str, str]]
    notes: Sequence[str]

    def __repr__(self) -> str:
        indent = max((len(name) for name, _ in (*self.facts, *self.figures)), default=0) + 2
        facts, figures = (
            "\n".join(name.ljust(indent) + _one_line(value) for name, value in pairs)
            for pairs in (self.facts, self.figures)
        )
        table, notes = "\n".join(self._lines()), "\n".join(map(_one_line, self.notes))
        return "\n\n".join(filter(None, (self.title, facts, table, figures, notes)))

    def _lines(self) -> Iterator[str]:
        table = [[_one_line(cell) for cell in row] for row in (self.header, *self.rows)]
        first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
        for name, *figures, remark in table if self.rows else ():
            yield "  ".join([name.ljust(first), *map(str.rjust, figures, widths), remark]).rstrip()

    def _repr_html_(self) -> str:
        def row(cells: Sequence[str], tag: str = "td") -> str:
            name, *figures, remark = map(escape, cells)
            middle = "".join(f'<{tag} style="text-align:right">{x}</{tag}>' for x in figures)
            left = 'style="text-align:left"'
            return f"<tr><th {left}>{name}</th>{middle}<{tag} {left}>{remark}</{tag}></tr>"

        facts, figures = ("".join(map(row, pairs)) for pairs in (self.facts, self.figures))
        table = (
            f"<thead>{row(self.header, 'th')}</thead><tbody>{''.join(map(row, self.rows))}</tbody>"
        )
        tables = "".join(f"<table>{part}</table>" for part in (facts, table, figures))
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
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


def aligned(values: Floats) -> list[str]:
    """With one number of decimals, and three digits of the smallest, unless that would be long."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    if not sizes.size or sizes.min() < 1e-5 or sizes.max() > 1e7:
        return [number(value) if value else "0" for value in values.tolist()]
    decimals = max(
        2 - math.floor(math.log10(sizes.min())), 4 - math.floor(math.log10(sizes.max())), 0
    )
    return [f"{x:,.{decimals}f}" if math.isfinite(x) else number(x) for x in values.tolist()]


def shown(count: int) -> list[int]:
    """The rows of a table to show."""
    if count <= MOST_ROWS:
        return list(range(count))
    return [*range(MOST_ROWS // 2), *range(count - MOST_ROWS // 2, count)]


def with_gap(rows: list[list[str]], count: int) -> list[list[str]]:
    """The rows that `shown` chose, with a line for those that it left out."""
    if count <= MOST_ROWS:
        return rows
    gap = [f"... {count - MOST_ROWS:,} more", *[""] * (len(rows[0]) - 1)]
    return [*rows[: MOST_ROWS // 2], gap, *rows[MOST_ROWS // 2 :]]
