"""A function of a factor, as a table.

Our own code is run on every level that the formula or training names, on one other, and on a
missing value. Its answers become a MapValues, so PMML cannot differ from it.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from tildefit.formula.functions.kinds import constant_of
from tildefit.formula.syntax import Call, Learned, Literal, Node, is_identifier
from tildefit.pmml import writing_expressions as pmml
from tildefit.pmml.writing_expressions import Written, refusal
from tildefit.pmml.writing_fields import FieldBook
from tildefit.tables.columns import Column, Factor, Level, Logical
from tildefit.tables.levels import as_factor, as_texts, read_value

_OTHER, _OTHER_NUMBER = "(any other)", -7.3125e-211


class Tabulator:
    def __init__(self, book: FieldBook, node: Node, levels: Iterable[Level]) -> None:
        """For one expression, and the levels that it is known to have or to read."""
        constants = [
            x.value for x in node.walk() if isinstance(x, Literal) and not isinstance(x, Learned)
        ]
        named = [*levels, *(y for x in constants for y in (x if isinstance(x, tuple) else [x]))]
        found = [x for x in named if x is not None and x == x]
        if any(isinstance(x, int) and is_identifier(x) for x in found):
            raise refusal("whole numbers beyond 2^53; give the column as text", node)
        self.book, self.texts = book, list(dict.fromkeys(as_texts(found)))
        self.texts += sorted({x for value in found for x in _respelled(value)} - {*self.texts})
        read = map(read_value, [*self.texts, *_parts(node, self.texts)])
        numbers = (x for x in (*found, *read) if isinstance(x, int | float) and abs(x) < 1e308)
        self.numbers = sorted(set(map(float, numbers)))

    def __call__(
        self, value: Written, function: Callable[[Column], Column], exact: bool = False
    ) -> Written:
        """Unless `exact`, fractions that agree to 15 digits are one level, as in a factor."""
        keys: list[Any] = [False, True]
        probe: Column = Logical(np.array([0, 1, np.nan, np.nan]))
        if value.type == "string":
            keys = self.texts
            probe = Factor(np.append(np.arange(len(keys) + 1), -1), [*keys, _OTHER])
        elif value.type == "double":
            keys, probe = self.numbers, np.array([*self.numbers, _OTHER_NUMBER, np.nan])
        *own, default, missing = results_of(function, probe)
        table = dict(zip(keys, own, strict=True))
        if value.type == "double" and not exact:
            value = self._settled(value, [x for x in keys if x % 1 and table[x] != default])
        return self.book.mapped(value, table, default, missing)

    def as_text(self, value: Written) -> Written:
        return value if value.type == "string" else self(value, as_factor)

    def _settled(self, value: Written, fractions: list[float]) -> Written:
        if not fractions:
            return value
        margins = ((x, 0.5 * 10.0 ** (math.floor(math.log10(abs(x))) - 14)) for x in fractions)
        bins = [(x, x - margin, x + margin, "closedClosed") for x, margin in margins]
        near = self.book.named(self.book.binned(value, bins))
        return pmml.choose(self.book.present([near]), near, self.book.named(value))


def results_of(function: Callable[[Column], Column], probe: Column) -> list[Any]:
    """As constants: a factor's are text, and a missing one is None."""
    with np.errstate(all="ignore"):
        result = function(probe)
    values: Any = constant_of(result)
    if isinstance(result, Factor):
        texts = (x if x is None else as_texts([x])[0] for x in values)
        return [_OTHER if x == repr(_OTHER_NUMBER) else x for x in texts]
    return [None if x != x else x for x in values]


def _respelled(value: Level) -> list[str]:
    """What a scorer may make of a truth value or a whole number that is put in a text field."""
    if isinstance(value, bool):
        return [str(value), str(value).lower()]
    return [] if isinstance(value, str) or value % 1 else [f"{value:.1f}"]


def _parts(node: Node, texts: list[str]) -> Iterator[str]:
    """Whatever `interaction` may have joined into these. A number can hold the separator."""
    for call in node.walk():
        if isinstance(call, Call) and call.function == "interaction":
            given = [x for x in call.arguments if isinstance(x, Literal)]
            separator = next((x.value for x in given if isinstance(x.value, str)), ".")
            for text in texts:
                pieces = text.split(separator) if separator else text
                for count in range(1, 4 if separator else 22):
                    yield from (separator.join(pieces[i : i + count]) for i in range(len(pieces)))
