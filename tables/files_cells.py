"""What the cells of a text file mean. Every cell counts: nothing is decided from a sample.

A column is numbers, truth values or dates if most of it looks so, and then all of it must be.
So `1, 2, ?, 1` is refused at the `?`, where a reader that falls back on text would make a factor.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import product
from typing import Any, Literal, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tildefit.runtime.errors import OptionError
from tildefit.tables.files import File

Cells: TypeAlias = Any
"""An Arrow array of text."""

MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", r"\N")

_TRUTH = r"TRUE|True|true|FALSE|False|false"
_GAPS = " \u00a0\u202f\u2009'’"  # between thousands, whatever the decimal mark
_OTHER = {".": ",", ",": "."}
_NUMBER = {
    mark: rf"[+−-]?(((\d+|[1-9]\d?\d?([{other}{_GAPS}]\d\d\d)+)([{mark}]\d*)?|[{mark}]\d+)"
    r"([eE][+-]?\d+)?|(?i:inf|infinity))"
    for mark, other in _OTHER.items()
}
# Amounts and percentages are not read, but must not pass for levels either.
_UNIT = "[-+−$€£¥₹%()'\"= \u00a0\u202f]*"
_LIKE_NUMBER = rf"{_UNIT}({_NUMBER['.']}|{_NUMBER[',']}|\d\d?(,\d\d)+,\d\d\d(\.\d*)?){_UNIT}"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*\.?"
_LIKE_DATE = (
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d"
    rf"|\d\d?[a-z]*[ -]?{_MONTH}[ ,-]*\d{{2,4}}|{_MONTH} \d\d?[a-z]*,? \d{{4}})([T ,]+\d\d?:.*)?"
)
_ZONED = r".*:\d\d(\.\d+)? ?(Z|[+-]\d\d(:?\d\d)?)"
_ISO = "ISO8601"
_DAYS = [
    *(
        order.replace("/", mark)
        for order in ("%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y")
        for mark in "/-."
    ),
    *("%y-%m-%d", "%d-%b-%Y", "%d-%b-%y", "%d%b%Y", "%d %b %Y", "%d %B %Y"),
    *("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
]
_HOURS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]


class Doubt(Exception):
    """A cell that stops the reading of its column, and what would settle the matter."""

    def __init__(self, cells: Cells, flagged: Any, cause: str, *, is_open: bool = False) -> None:
        self.row: int = pc.index(flagged, True).as_py()
        self.cell: str = cells[self.row].as_py()
        self.cause = cause
        self.is_open = is_open
        """Whether more cells could settle it."""


@dataclass(frozen=True)
class Reading:
    """How the cells of one column are read."""

    kind: Literal["empty", "text", "logical", "integer", "number", "date"]
    form: str = ""
    """The decimal mark, or the pattern of a date."""
    zone: str | None = None

    @property
    def type(self) -> pa.DataType:
        others = {"text": pa.string(), "logical": pa.bool_(), "integer": pa.int64()}
        if self.kind == "date":
            return pa.timestamp("us", self.zone)
        return others.get(self.kind, pa.float64())


def is_like_number(cell: str) -> bool:
    return bool(re.fullmatch(_LIKE_NUMBER, cell, re.ASCII))


def is_like_data(cell: str) -> bool:
    """Whether a cell is more likely a value than a column's name."""
    return is_like_number(cell) or bool(re.fullmatch(_LIKE_DATE, cell))


def decimal_marks(cells: Sequence[str]) -> set[str]:
    """The marks that some of these cells can only be using as a decimal mark."""
    array = pa.array(cells, pa.string())
    fits = {mark: _match(array, pattern) for mark, pattern in _NUMBER.items()}
    return {x for x, other in _OTHER.items() if pc.any(pc.and_not(fits[x], fits[other])).as_py()}


def _match(cells: Cells, pattern: str) -> Any:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def _all(flags: Any) -> bool:
    return bool(pc.all(flags, min_count=0).as_py())


def _cast(cells: Cells, kind: pa.DataType) -> Any:
    try:
        cells[:100].cast(kind)  # a cast that fails is slow, and most fail at once
        return cells.cast(kind)
    except pa.ArrowInvalid:
        return None


@dataclass(frozen=True)
class Reader:
    file: File
    likely_decimal: str | None = "."
    """The mark that can be trusted to be a decimal one in `1.234` or `1,234`."""

    def cleaned(self, cells: Cells) -> Cells:
        """Without the spaces around them, and null where they stand for a missing value."""
        cells = pc.utf8_trim_whitespace(cells)
        missing = ["", *(MISSING if self.file.missing is None else self.file.missing)]
        absent = pc.is_in(cells, pa.array(missing))
        return pc.if_else(absent, None, cells) if pc.any(absent).as_py() else cells

    def read(self, cells: Cells, kind: str | None) -> tuple[Reading, Any]:
        """How a column is to be read, and its values."""
        # Cells that are all numbers need no cleaning, unless a number stands for a missing value.
        if self.file.missing is None and (plain := self._plain_numbers(cells, kind)):
            return plain
        cells = self.cleaned(cells)
        if kind == "text":
            return Reading("text"), cells
        if cells.null_count == len(cells):
            return Reading("empty"), cells.cast(pa.float64())
        if plain := self._plain_numbers(cells, kind):
            return plain
        if kind is None and not self.file.date_format and (plain := _plain_dates(cells)):
            return plain
        reading = self._settle(cells, kind)
        return reading, self.convert(cells, reading)

    def _plain_numbers(self, cells: Cells, kind: str | None) -> tuple[Reading, Any] | None:
        """The usual case, at the cost of a cast."""
        if kind in ("text", "date") or cells.null_count == len(cells):
            return None
        if kind is None and self._is_dated(cells[:100].drop_null()):
            return None
        if (values := _cast(cells, pa.int64())) is not None:
            # Arrow reads 007 and 0x1F, too.
            padded = pc.filter(cells, pc.starts_with(cells, "0"))
            if _all(pc.equal(padded, "0")) or (kind and _all(pc.ascii_is_decimal(padded))):
                return Reading("integer"), values
        elif self.file.decimal != "," and (values := _cast(cells, pa.float64())) is not None:
            trusted = "." in (self.file.decimal, self.likely_decimal)
            if trusted and pc.any(pc.match_substring(cells[:10_000], ".")).as_py():
                return Reading("number", "."), values
        return None

    def _is_dated(self, cells: Cells) -> bool:
        """Whether most cells fit the user's own pattern, which may be all digits."""
        if not self.file.date_format or not len(cells):
            return False
        return bool(2 * _dates(cells, self.file.date_format).null_count < len(cells))

    def _settle(self, cells: Cells, kind: str | None) -> Reading:
        counts = pc.value_counts(cells.drop_null())
        distinct, weights = counts.field("values"), counts.field("counts")

        def mostly(pattern: str) -> bool:
            """By rows or, since one word such as `unknown` can fill most of them, by values."""
            fits = _match(distinct, pattern)
            rows = pc.sum(pc.filter(weights, fits), min_count=0).as_py()
            by_values = fits.true_count >= 2 * (len(fits) - fits.true_count)
            return bool(by_values or 2 * rows >= pc.sum(weights).as_py())

        if kind == "date" or (kind is None and self._is_dated(distinct)):
            return self._date_reading(cells, distinct)
        if _all(_match(distinct, _TRUTH)):
            return Reading("logical")
        if kind is None and _all(pc.ascii_is_decimal(distinct)):
            widths = pc.unique(pc.binary_length(distinct)).to_pylist()
            is_padded = pc.any(_match(distinct, r"0\d+")).as_py()
            if len(widths) == 1 and (is_padded or widths[0] > 18):
                return Reading("text")
            if is_padded:
                cause = 'could be a number or a code; give types={NAME: "number"} or "text"'
                raise Doubt(cells, _match(cells, r"0\d+"), cause)
        if kind == "number" or mostly(_LIKE_NUMBER):
            return self._number_reading(cells, distinct)
        if mostly(_LIKE_DATE):
            return self._date_reading(cells, distinct)
        return Reading("logical" if mostly(_TRUTH) else "text")

    def _number_reading(self, cells: Cells, distinct: Cells) -> Reading:
        fits = {mark: _match(distinct, _NUMBER[mark]).true_count for mark in _NUMBER}
        mark = self.file.decimal or max(fits, key=fits.__getitem__)
        if not self.file.decimal and min(fits.values()) == len(distinct):
            used = [x for x in _NUMBER if pc.any(pc.match_substring(distinct, x)).as_py()]
            if used and used != [self.likely_decimal]:
                cause = 'has two readings; give decimal="." or decimal="," for the decimal mark'
                raise Doubt(cells, pc.match_substring(cells, used[0]), cause, is_open=True)
            mark = used[0] if used else mark
        if _all(_match(distinct, rf"[+−-]?[\d{_OTHER[mark]}{_GAPS}]{{1,18}}")):
            return Reading("integer", mark)
        return Reading("number", mark)

    def _date_reading(self, cells: Cells, distinct: Cells) -> Reading:
        own = self.file.date_format
        if own and self._is_dated(distinct):
            return Reading("date", own, "UTC" if "%z" in own else None)
        if 2 * _match(distinct, r"\d{4}-\d\d-\d\d.*").true_count >= len(distinct):
            return Reading("date", _ISO, "UTC" if _match(distinct, _ZONED)[0].as_py() else None)
        examples = pc.filter(distinct, _match(distinct, _LIKE_DATE))[:3].to_pylist()
        forms = [own] if own else _forms_of(examples)
        if not forms:
            cause = 'is not a known spelling of a date; give date_format=, or types={NAME: "text"}'
            raise Doubt(cells, cells.is_valid(), cause)
        dates = {form: _dates(distinct, form) for form in forms}
        best = min(forms, key=lambda form: dates[form].null_count)
        for form in forms:
            if not dates[form].null_count and not dates[form].equals(dates[best]):
                twofold = pc.filter(distinct, pc.not_equal(dates[form], dates[best]))
                cause = f'has two readings; give date_format="{best}" or date_format="{form}"'
                raise Doubt(cells, pc.is_in(cells, twofold), cause, is_open=True)
        return Reading("date", best)

    def convert(self, cells: Cells, reading: Reading) -> Any:
        """The values of cells, every one of which must fit the reading."""
        if reading.kind in ("text", "empty"):
            return cells.cast(reading.type)
        if reading.kind == "logical":
            _require(cells, _match(cells, _TRUTH), "TRUE or FALSE")
            return cells.cast(pa.bool_())
        if reading.kind == "date":
            return _converted_dates(cells, reading)
        mark = reading.form or self.file.decimal or "."
        if mark == "." and (values := _cast(cells, reading.type)) is not None:
            return values
        _require(cells, _match(cells, _NUMBER[mark]), "a number")
        if pc.any(pc.match_substring_regex(cells, f"[+−{_OTHER[mark]}{_GAPS}]")).as_py():
            cells = pc.replace_substring_regex(cells, f"[+{_OTHER[mark]}{_GAPS}]", "")
            cells = pc.replace_substring(cells, "−", "-")
        return pc.replace_substring(cells, ",", ".").cast(reading.type)


def _plain_dates(cells: Cells) -> tuple[Reading, Any] | None:
    values = _cast(cells, pa.timestamp("us"))
    return None if values is None else (Reading("date", _ISO), values)


def _require(cells: Cells, fits: Any, what: str, option: str = "") -> None:
    if not _all(fits):
        remedies = f'{option}missing=[CELL] if it stands for no value, or types={{NAME: "text"}}'
        raise Doubt(cells, pc.invert(fits), f"is not {what}; correct it, or give {remedies}")


def _forms_of(examples: Sequence[str]) -> list[str]:
    forms: dict[str, None] = {}
    for example, day, hour in product(examples, _DAYS, _HOURS):
        if bool(hour) == (":" in example):
            with suppress(ValueError):
                datetime.strptime(example, day + hour)
                forms[day + hour] = None
    return list(forms)


def _dates(cells: Cells, form: str) -> Any:
    """Null where a cell does not fit. pandas would also take "now"."""
    texts = pc.if_else(pc.match_substring_regex(cells, r"\d"), cells, None).to_pandas()
    try:
        moments = pd.to_datetime(texts, format=form, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise OptionError(f"date_format {form!r} cannot be used: {error}") from None
    return pa.array(moments).cast(pa.timestamp("us"), safe=False)


def _converted_dates(cells: Cells, reading: Reading) -> Any:
    if reading.form == _ISO:
        if (values := _cast(cells, reading.type)) is not None:
            return values
        zoned = pc.equal(_match(cells, _ZONED), reading.zone is not None)
        _require(cells, zoned, f"a time {'with' if reading.zone else 'without'} a zone")
    distinct = pc.unique(cells)
    values = _dates(distinct, reading.form).take(pc.index_in(cells, distinct))
    what = "a date" if reading.form == _ISO else f"a date spelled {reading.form}"
    _require(cells, pc.equal(values.is_null(), cells.is_null()), what, "date_format=, ")
    return values.cast(reading.type)
