"""What the library raises and warns of, and the wording that its messages share."""

import difflib
import sys
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, Self, TypeVar

T = TypeVar("T")

_OURS = "tildefit", "contextlib"  # the second stands between a caller and a decorated function
_CONTEXT = 60  # characters of a long formula to show on each side of a caret


class Span(NamedTuple):
    """A stretch of a formula's text."""

    text: str
    start: int
    end: int

    def to(self, last: "Span") -> "Span":
        return Span(self.text, self.start, last.end)

    def underlined(self) -> str:
        """The line that the span starts on, with carets beneath it."""
        before = self.text[: self.start].rpartition("\n")[2]
        line = self.text[self.start :].partition("\n")[0].rstrip("\r")
        length = min(self.end - self.start, 2 * _CONTEXT)
        marked, after = line[:length], line[length:]
        if len(before) > _CONTEXT:
            before = "..." + before[-_CONTEXT:]
        if len(after) > _CONTEXT:
            after = after[:_CONTEXT] + "..."
        shown = "".join(c if c.isprintable() else " " for c in before + marked + after)
        return f"  {shown}\n  {' ' * _width(before)}{'^' * max(_width(marked), 1)}"


def _width(text: str) -> int:
    """Terminal cells: none for an accent, two for an East Asian character."""
    return sum(
        1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c)
    )


class Error(ValueError):
    """A refusal. Its fields say where the cause lies, as far as that is known.

    `span` is a place in the formula, `column` a column's name, and `row` a position from 0.
    """

    def __init__(
        self,
        message: str,
        span: Span | None = None,
        *,
        column: str | None = None,
        row: int | None = None,
    ) -> None:
        super().__init__(message)
        self.message, self.span, self.column, self.row = message, span, column, row

    @property
    def position(self) -> tuple[int, int] | None:
        """The start and the end of the cause in the formula, so that `formula[start:end]` is it."""
        return (self.span.start, self.span.end) if self.span else None

    def moved_down(self, rows: int) -> Self:
        """This error, found in a piece of a table that has so many rows above it."""
        if self.row is not None:
            self.message = self.message.replace(f"row {self.row}", f"row {self.row + rows}")
            self.row += rows
        return self

    def at(self, span: Span) -> Self:
        """This error, pointing at `span` unless it has a closer place already."""
        self.span = self.span or span
        return self

    def __str__(self) -> str:
        return f"{self.message}\n{self.span.underlined()}" if self.span else self.message


class FormulaError(Error):
    """The formula is malformed, or asks for something that does not exist."""


class DataError(Error):
    """The data do not suit the formula or the model."""


class KindError(DataError):
    """A column is of the wrong type for its use, whatever values it holds."""


class OptionError(Error):
    """An option is unknown, or has a value that it cannot take."""


class LimitError(Error):
    """The job is larger than `Limits` allows."""


class FitError(Error):
    """The model has no usable solution on these data."""


class FileError(Error):
    """A file cannot be read or written, or is not what it should be."""


class Cancelled(Error):
    """A progress callback asked for the work to stop."""


class TildefitWarning(UserWarning):
    """The category of all the library's warnings."""


class MissingValueWarning(TildefitWarning):
    """Rows were left out, or could not be scored."""


class ConvergenceWarning(TildefitWarning):
    """Some estimates are unreliable: the fit did not converge, or the data are separated."""


_is_quiet = ContextVar("tildefit_is_quiet", default=False)


@contextmanager
def without_warnings() -> Iterator[None]:
    """For work that repeats what was warned of already. Other threads are not affected."""
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)


def warn(message: str, category: type[TildefitWarning] = TildefitWarning) -> None:
    """Warn from the line of the user's own code that led here."""
    if _is_quiet.get():
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _OURS:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def suggestion(name: str, known: Iterable[str]) -> str:
    """A clause that offers the nearest known name, or nothing if none is near."""
    folded = {candidate.casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.casefold(), folded, n=1)
    return f"; did you mean {folded[nearest[0]]!r}?" if nearest else ""


def choose(what: str, name: object, options: Mapping[str, T]) -> T:
    """The option of that name, or an error that says what there is."""
    if isinstance(name, str) and name in options:
        return options[name]
    hint = suggestion(str(name), options) or f"; choose from {', '.join(options)}"
    raise OptionError(f"no {what} {name!r}{hint}")


def listing(items: Iterable[str], most: int = 8) -> str:
    """`a, b, c and 5 more`."""
    items = list(items)
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def counted(count: int, noun: str) -> str:
    """`1 row`, `1,200 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
