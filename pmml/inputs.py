"""A MiningField at work: which values are missing or invalid, and what they become."""

from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from tildefit.formula.functions.kinds import numbers
from tildefit.pmml.elements import attribute, choice, malformed
from tildefit.pmml.values import (
    NUMERIC,
    Interval,
    Lookup,
    Value,
    constant,
    converted,
    either,
    marked,
    replaced,
)
from tildefit.runtime.errors import FileError, MissingValueWarning, warn
from tildefit.tables.columns import Column, Factor, Level, is_missing

_INVALID = ("returnInvalid", "asIs", "asMissing", "asValue")
_MISSING = ("asIs", "asMean", "asMode", "asMedian", "asValue", "returnInvalid")
_PROPERTIES = ("valid", "invalid", "missing")
_NOT_TOKENS = ("", "nan", "na")  # a file's reader takes these for missing already

OUTLIERS = ("asIs", "asMissingValues", "asExtremeValues")


def property_of(value: Element) -> str:
    return choice(value, "property", _PROPERTIES, "valid")


class Domain:
    """The values that a DataField or a DerivedField declares."""

    def __init__(self, declaration: Element, type_: str) -> None:
        self.declaration, self.type = declaration, type_
        lists = {x: self.listed(x) for x in _PROPERTIES}
        self.lookups = {name: Lookup(values) for name, values in lists.items() if values}
        found = declaration.findall("Interval")
        if found and type_ in ("string", "boolean"):
            raise malformed(declaration, f"is a {type_}, and cannot have an Interval")
        self.intervals = [Interval.of(item, type_) for item in found]

    def listed(self, property_: str) -> list[Level]:
        found = []
        for item in self.declaration.iterfind("Value"):
            if property_of(item) == property_:
                try:
                    found.append(constant(item, attribute(item, "value"), self.type))
                except FileError:
                    if property_ == "valid" or "value" not in item.attrib:
                        raise
                    found.append(item.attrib["value"])  # such as "?" in a column of numbers
        return found

    @property
    def zone(self) -> str | None:
        """Of a column of times in a file of our own."""
        noted = self.declaration.find("Extension[@extender='tildefit'][@name='zone']")
        return None if noted is None else noted.get("value")

    @property
    def is_open(self) -> bool:
        return not self.lookups and not self.intervals

    @property
    def has_tokens(self) -> bool:
        """Whether a column of it may hold words among its numbers."""
        values = (*self.listed("missing"), *self.listed("invalid"))
        return any(isinstance(x, str) and x.lower() not in _NOT_TOKENS for x in values)

    def has(self, property_: str, *spellings: Column) -> Any:
        lookup = self.lookups.get(property_)
        return either(lookup(x) >= 0 for x in spellings) if lookup else np.False_

    def rejects(self, column: Column) -> Any:
        """The rows whose values are present, and not valid."""
        invalid = self.has("invalid", column)
        if "valid" in self.lookups or self.intervals:
            within = either(interval.holds(numbers(column)) for interval in self.intervals)
            invalid = invalid | ~(self.has("valid", column) | within | is_missing(column))
        return invalid


class Treatment:
    def __init__(self, item: Element, domain: Domain) -> None:
        self.domain, self.name = domain, item.get("name")
        self.invalid = choice(item, "invalidValueTreatment", _INVALID, "returnInvalid")
        self.is_required = choice(item, "missingValueTreatment", _MISSING, "asIs") == _MISSING[-1]
        self.for_missing, self.for_invalid = (
            constant(item, attribute(item, f"{x}ValueReplacement", None), domain.type)
            for x in ("missing", "invalid")
        )
        if self.for_invalid is not None and self.invalid == "asIs":
            self.invalid = "asValue"
        if self.invalid == "asValue" and self.for_invalid is None:
            raise malformed(item, "has no invalidValueReplacement")
        self.outliers = choice(item, "outliers", OUTLIERS, "asIs")
        if self.outliers != "asIs":
            if domain.type not in NUMERIC:
                raise malformed(item, f"is a {domain.type}, and cannot have outliers")
            self.low = constant(item, item.get("lowValue", "-inf"), domain.type)
            self.high = constant(item, item.get("highValue", "inf"), domain.type)

    @property
    def changes_values(self) -> bool:
        return (
            self.invalid in ("asMissing", "asValue")
            or self.outliers != "asIs"
            or self.for_missing is not None
            or self.is_required
        )

    def __call__(self, raw: Column) -> Value:
        domain = self.domain
        column, unfit = converted(raw, domain.type)
        words = [raw] if isinstance(raw, Factor) and raw is not column else []
        declared = domain.has("missing", column, *words)
        invalid = (unfit | domain.rejects(column)) & ~declared
        column = replaced(column, declared, None)
        if self.outliers != "asIs":
            values = numbers(column)
            beyond = ((values < self.low) | (values > self.high)) & ~invalid
            limited = values.clip(self.low, self.high)
            column = np.where(beyond, limited if "Extreme" in self.outliers else np.nan, values)
        if self.invalid == "asIs":
            invalid = invalid & is_missing(column) if words else np.False_
        elif self.invalid != "returnInvalid":
            if (
                words
                and (unread := invalid & is_missing(column) & ~domain.has("invalid", raw)).any()
            ):
                word = words[0].levels[words[0].codes[unread.argmax()]]
                warn(f"{self.name!r} holds text, such as {word!r}: invalid", MissingValueWarning)
            stand_in = self.for_invalid if self.invalid == "asValue" else None
            column, invalid = replaced(column, invalid, stand_in), np.False_
        if self.for_missing is not None:
            column = replaced(column, is_missing(column), self.for_missing)
        return marked(column, invalid | is_missing(column) if self.is_required else invalid)
