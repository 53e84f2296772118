"""Predicates and trees as one flat array of tests.

A test compares one feature with a threshold, and goes on to one of three places: for low, for high
and for missing. A predicate is compiled for given places to go when it is true, false and unknown,
so that PMML's logic and its strategies for missing values leave no trace but the wiring:

    surrogate(x < 3, z < 1)      test 0:  x    low → true    high → false    missing → test 1
                                 test 1:  z    low → true    high → false    missing → unknown

A place is a test's number, or `~n` for outcome n.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from tildefit.pmml.elements import attribute, child, choice, items_of, malformed, unsupported
from tildefit.pmml.expressions import Field
from tildefit.pmml.program import Fields
from tildefit.pmml.scope import Scope
from tildefit.pmml.values import Lookup, constant
from tildefit.pmml.vocabulary import PREDICATES
from tildefit.pmml.walking import TEST, Walker
from tildefit.runtime.arrays import Ints, Mask
from tildefit.runtime.progress import checkpoint
from tildefit.tables.columns import Level

_COMPARISONS = ("lessOrEqual", "greaterThan", "lessThan", "greaterOrEqual")
_OPERATORS = (*_COMPARISONS, "equal", "notEqual", "isMissing", "isNotMissing")


class Exits(NamedTuple):
    true: int
    false: int
    unknown: int

    def negated(self) -> "Exits":
        return Exits(self.false, self.true, self.unknown)


class Decisions:
    """Collects tests. Those that a test leads to are made before it."""

    def __init__(self) -> None:
        self._tests: list[tuple[float, int, int, tuple[int, int, int]]] = []
        self._features: dict[tuple[str, bool], int] = {}
        self._codes: dict[int, dict[Level, int]] = {}
        """For a feature that is tested by its value's identity, the values that are named."""
        self._sets: list[tuple[int, list[int]]] = []
        self._compiled: Counter[Element] = Counter()

    def predicate(self, item: Element, scope: Scope, exits: Exits) -> int:
        """The place at which to start."""
        match item.tag:
            case "SimplePredicate":
                return self._simple(item, scope, exits)
            case "SimpleSetPredicate":
                step, found = scope.read(item)
                is_in = choice(item, "booleanOperator", ("isIn", "isNotIn")) == "isIn"
                values = [constant(item, x, found.type) for x in items_of(child(item, "Array"))]
                return self._among(step, values, exits if is_in else exits.negated())
            case "CompoundPredicate":
                return self._compound(item, scope, exits)
        return exits.true if item.tag == "True" else exits.false

    def _simple(self, item: Element, scope: Scope, exits: Exits) -> int:
        (step, found), operator = scope.read(item), choice(item, "operator", _OPERATORS)
        is_text = found.type == "string"
        if operator.startswith("is"):
            yes, no, _ = exits if operator == "isMissing" else exits.negated()
            return self._test(self._feature(step, is_text), 0.0, no, no, yes)
        value = constant(item, attribute(item, "value"), found.type)
        if operator in ("greaterThan", "greaterOrEqual", "notEqual"):
            exits = exits.negated()
        is_strict = operator in _COMPARISONS[2:]
        if operator in _COMPARISONS and (is_text or found.order):
            return self._among(step, _up_to(item, found, value, is_strict), exits)
        feature = self._feature(step, is_text)
        value = float(self._code(feature, value) if is_text else value)
        below = math.nextafter(value, -math.inf)
        if operator in _COMPARISONS:
            return self._test(feature, below if is_strict else value, *exits)
        at_most = self._test(feature, below, *exits.negated())
        return self._test(feature, value, at_most, exits.false, exits.unknown)

    def _among(self, step: str, values: Sequence[Level], exits: Exits) -> int:
        feature = self._feature(step, True)
        self._sets.append((feature, [self._code(feature, value) for value in values]))
        self._tests.append((0.5, feature, len(self._sets), exits.negated()))
        return len(self._tests) - 1

    def _compound(self, item: Element, scope: Scope, exits: Exits) -> int:
        """From the last part back, keeping the place to go on from in each state of the logic."""
        operator = choice(item, "booleanOperator", ("and", "or", "xor", "surrogate"))
        true, false, unknown = exits
        start = {"and": true, "surrogate": unknown}.get(operator, false)
        other = true if operator == "xor" else unknown  # after an odd count, or after an unknown

        def part_with(part: Element, *places: int) -> int:
            checkpoint()
            if self._compiled[part] > 2:
                scope.document.expand()
            self._compiled[part] += 1
            if len(set(places)) == 1:
                return places[0]
            return self.predicate(part, scope, Exits(*places))

        if not (parts := [x for x in item if x.tag in PREDICATES]):
            raise malformed(item, "is empty")
        for part in reversed(parts):
            match operator:
                case "surrogate":
                    ways = (true, false, start), (other,) * 3
                case "and":
                    ways = (start, false, other), (other, false, other)
                case "or":
                    ways = (true, start, other), (true, other, other)
                case _:
                    ways = (other, start, unknown), (start, other, unknown)
            start = part_with(part, *ways[0])
            other = other if part is parts[0] else part_with(part, *ways[1])
        return start

    def _feature(self, step: str, by_identity: bool) -> int:
        feature = self._features.setdefault((step, by_identity), len(self._features))
        if by_identity:
            self._codes.setdefault(feature, {})
        return feature

    def _code(self, feature: int, value: Level) -> int:
        """From 1. Any value that is not named has 0."""
        return self._codes[feature].setdefault(value, len(self._codes[feature]) + 1)

    def _test(self, feature: int, threshold: float, low: int, high: int, missing: int) -> int:
        """A sibling that asks the same again, as `x > 3` after `x <= 3`, is passed over."""
        places = [low, high, missing]
        for way, place in enumerate(places):
            if place >= 0:
                its_threshold, its_feature, is_of_a_set, onward = self._tests[place]
                is_same = way == 2 or (its_threshold == threshold and not is_of_a_set)
                if its_feature == feature and is_same:
                    places[way] = onward[way]
        self._tests.append((threshold, feature, 0, (places[0], places[1], places[2])))
        return len(self._tests) - 1

    def walker(self, scope: Scope, roots: Sequence[int]) -> "Walker":
        sizes = [len(self._codes[feature]) // 8 + 1 for feature, _ in self._sets]
        scope.reserve(9 * sum(sizes))
        starts = np.cumsum([1, *sizes])
        bits = np.zeros(8 * starts[-1], bool)
        for start, (_, codes) in zip(starts, self._sets, strict=False):
            bits[8 * start + np.array(codes, int)] = True
        tests, places = _reached(np.array(self._tests, TEST), np.array(roots, np.int32))
        tests["members"] = np.append(0, starts)[tests["members"]]
        lookups = [
            Lookup(list(self._codes[n])) if x[1] else None for x, n in self._features.items()
        ]
        steps = [step for step, _ in self._features]
        return Walker(steps, lookups, tests, np.packbits(bits, bitorder="little"), places)


def _up_to(item: Element, found: Field, value: Level, is_strict: bool) -> list[Level]:
    if value not in found.order:
        raise unsupported(item, "operator", "for a value that has no declared rank")
    return found.order[: found.order.index(value) + (not is_strict)]


def _reached(tests: Any, roots: Ints) -> tuple[Any, Ints]:
    """Without the tests that were passed over, which would only fill the cache."""
    is_used = np.zeros(len(tests) + 1, bool)
    for places in (tests["next"], roots):
        is_used[np.maximum(places, -1)] = True
    numbers = np.cumsum(is_used, dtype=np.int32) - 1
    tests = tests[is_used[:-1]]
    tests["next"], roots = (
        np.where(x < 0, x, numbers[np.maximum(x, 0)]) for x in (tests["next"], roots)
    )
    return tests, roots


def condition(
    item: Element, scope: Scope
) -> tuple[Callable[[Fields], tuple[Ints, Mask]], list[str]]:
    """What finds the rows where a predicate holds, and the invalid ones; and what it reads."""
    if item.tag == "True":
        return lambda fields: (np.arange(fields.count), np.zeros(fields.count, bool)), []
    decisions = Decisions()
    walker = decisions.walker(scope, [decisions.predicate(item, scope, Exits(~1, ~0, ~0))])

    def chosen(fields: Fields) -> tuple[Ints, Mask]:
        holds, invalid = walker.totals(fields, np.array([[0.0], [1.0]]))
        return np.flatnonzero(holds[0]), invalid

    return chosen, list(walker.steps)
