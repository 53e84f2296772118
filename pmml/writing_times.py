"""A column of dates or times. It arrives as ISO 8601 text, the one form that takes both."""

from tildefit.pmml import writing_expressions as pmml
from tildefit.pmml.writing_expressions import Written, constant
from tildefit.pmml.writing_fields import FieldBook

_ANY_OFFSET, _NO_OFFSET = "Z|[+-][0-9:]+", "Z|[+-][0:]+"
_UTC = ("UTC", "Etc/UTC", "GMT", "+00:00")
_RESPELLINGS = (
    (r"( \d\d:\d\d)$", "$1:00"),
    (r"(\.\d{3})0+$", "$1"),
    (r"\.0+$", ""),
    (" 00:00:00$", ""),
)
_CLOCK = r"^\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d+)?)?$"


def clock_text(book: FieldBook, name: str, zone: str | None) -> Written:
    """Spelled as our levels are: `2024-01-31T00:00` becomes `2024-01-31`. Other text is invalid.

    PMML knows no time zones, so an offset is only accepted where `predict` would not convert.
    """
    text = column = book.column(name, "string")
    book.note_zone(name, zone)
    steps = [("T", " ")]
    if zone is None or zone in _UTC:
        steps.append((f"( [0-9:.]+) ?({_NO_OFFSET if zone else _ANY_OFFSET})$", "$1"))
    for pattern, replacement in (*steps, *_RESPELLINGS):
        text = pmml.apply("replace", text, constant(pattern), constant(replacement), type_="string")
    text = book.named(pmml.choose(book.present([column]), text))
    is_clock = book.call("matches", text, constant(_CLOCK), type_="boolean")
    return book.named(pmml.required(book.or_else(is_clock, True), text))
