"""PMML's expressions as our syntax tree. Types are settled here, once, and not row by row."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element

import numpy as np

from tildefit.formula.syntax import Literal, Node
from tildefit.pmml.builtins import BUILTINS, RELATION_NAMES, Builtin
from tildefit.pmml.elements import (
    attribute,
    child,
    choice,
    is_set,
    malformed,
    unsupported,
)
from tildefit.pmml.inputs import Domain
from tildefit.pmml.program import call, literal, name_node
from tildefit.pmml.rules import (
    binning,
    caster,
    interpolation,
    is_found,
    itself,
    looked_up,
    validity,
    whole_part,
)
from tildefit.pmml.values import (
    NUMERIC,
    TEMPORAL,
    Interval,
    Lookup,
    Value,
    constant,
    type_of,
)
from tildefit.pmml.vocabulary import EXPRESSIONS, require_known
from tildefit.runtime.arrays import Ints
from tildefit.runtime.errors import FileError
from tildefit.runtime.progress import checkpoint
from tildefit.tables.columns import Column, Factor, Level, Logical
from tildefit.tables.levels import read_number

if TYPE_CHECKING:
    from tildefit.pmml.scope import Document

_ON_INVALID = ("returnInvalid", "asMissing", "asIs")
_NOT_FINITE = {"nan": None, "inf": np.inf, "-inf": -np.inf}


@dataclass(frozen=True)
class Field:
    """A compiled expression, named or not."""

    node: Node
    type: str
    domain: Domain | None = None
    is_ordinal: bool = False
    is_screened: bool = False
    """Whether a MiningField has dealt with the values outside its domain."""

    @property
    def order(self) -> list[Level]:
        """An ordinal field's values from the least, unless they are numbers that ascend anyway."""
        values = self.domain.listed("valid") if self.domain and self.is_ordinal else []
        return values if self.type == "string" or values != sorted(values) else []


@dataclass(frozen=True)
class Expressions:
    document: "Document"
    field: Callable[[str], Field]
    calling: tuple[str, ...] = ()
    """The DefineFunctions that are being expanded."""

    def derived(self, item: Element) -> Field:
        require_known(item)
        found = self.within(item)
        is_ordinal = item.get("optype") == "ordinal"
        return Field(self.named(found).node, found.type, Domain(item, found.type), is_ordinal)

    def within(self, item: Element) -> Field:
        """The one expression in an element, in the type that the element declares."""
        inner = child(item, *EXPRESSIONS)
        wanted = type_of(item, "string") if "dataType" in item.attrib else None
        found = self.compiled(inner, wanted)
        return self.cast(found, wanted or found.type, item)

    def named(self, found: Field) -> Field:
        """As a step of its own, so that it is worked out once, however often it is used."""
        if isinstance(found.node, Literal):
            return found
        return replace(found, node=name_node(self.document.program.define(found.node)))

    def cast(self, found: Field, type_: str, item: Element) -> Field:
        if type_ == found.type or (type_ == "double" and found.type in NUMERIC):
            return replace(found, type=type_)
        if (type_ in TEMPORAL) != (found.type in TEMPORAL):
            if isinstance(found.node, Literal) and isinstance(found.node.value, str):
                return Field(literal(constant(item, found.node.value, type_)), type_)
            raise unsupported(item, where=f"from {found.type} to {type_}")
        return Field(call("rule", found.node, using=[caster(type_, found.type)]), type_)

    def numeric(self, found: Field, item: Element) -> Field:
        return found if found.type in NUMERIC else self.cast(found, "double", item)

    def compiled(self, item: Element, wanted: str | None = None) -> Field:
        """`wanted` is the type of a result that does not declare one."""
        checkpoint()
        match item.tag:
            case "Constant":
                return _constant(item)
            case "FieldRef":
                found = self.field(attribute(item, "field"))
                return self._or_else(found, item, "mapMissingTo")
            case "Apply":
                return self._apply(item)
            case "NormContinuous":
                source = self.numeric(self.field(attribute(item, "field")), item)
                return _ruled(item, interpolation(item), [source], "double")
            case "NormDiscrete":
                choice(item, "method", ["indicator"], "indicator")
                source = self.field(attribute(item, "field"))
                lookup = Lookup([constant(item, attribute(item, "value"), source.type)])
                return _ruled(item, lambda x: is_found(lookup, x).values, [source], "double")
            case "Discretize":
                return self._discretize(item, type_of(item, wanted or "string"))
        return self._map_values(item, type_of(item, wanted or "string"))

    def _or_else(self, found: Field, item: Element, key: str) -> Field:
        if (value := constant(item, item.get(key), found.type)) is None:
            return found
        return replace(found, node=call("rule", found.node, using=[itself], default=value))

    def _discretize(self, item: Element, type_: str) -> Field:
        source = self.field(attribute(item, "field"))
        source = source if source.type in TEMPORAL else self.numeric(source, item)
        bins = item.findall("DiscretizeBin")
        # As in jpmml, a margin is not rounded to suit a field of floats.
        intervals = [Interval.of(child(x, "Interval"), _widened(source.type)) for x in bins]
        results = [attribute(x, "binValue") for x in bins]
        return _tabled(item, binning(intervals), [source], results, type_)

    def _map_values(self, item: Element, type_: str) -> Field:
        def cells(column: str) -> list[str]:
            found = [row.get(column.rpartition(":")[2]) for row in rows]
            if None in found:
                raise malformed(item, f"has a row with no {column!r:.80}")
            return found  # type: ignore[return-value]

        rows = [{x.tag: x.text or "" for x in row} for row in item.iterfind("InlineTable/row")]
        if not (pairs := item.findall("FieldColumnPair")):
            raise malformed(item, "has no FieldColumnPair")
        sources = [self.field(attribute(pair, "field")) for pair in pairs]
        keys = (
            [constant(item, text, source.type) for text in cells(attribute(pair, "column"))]
            for pair, source in zip(pairs, sources, strict=True)
        )
        return _tabled(item, Lookup(*keys), sources, cells(attribute(item, "outputColumn")), type_)

    def _apply(self, item: Element) -> Field:
        name = attribute(item, "function")
        arguments = [self.compiled(x) for x in item if x.tag in EXPRESSIONS]
        if "mapMissingTo" in item.attrib:  # they may be read twice
            arguments = [self.named(x) for x in arguments]
        if name in self.document.functions:
            found = self._expanded(self.document.functions[name], item, arguments)
        elif name == "if":
            found = self._conditional(item, arguments)
            arguments = arguments[:1]
        elif name in ("isIn", "isNotIn"):
            found = self._membership(item, arguments, name == "isIn")
        elif name in ("isValid", "isNotValid"):
            _count(item, arguments, 1, 1)
            rule = partial(validity, arguments[0].domain, name == "isValid")
            found = Field(call("rule", arguments[0].node, using=[rule]), "boolean")
        elif (name := name.removeprefix("x-")) in BUILTINS:
            return self._builtin(item, name, BUILTINS[name], arguments)
        else:
            raise FileError(f"the function {item.get('function')!r:.80} is not supported")
        if "mapMissingTo" in item.attrib:
            absent = [literal(False), *(call("isMissing", x.node) for x in arguments)]
            value = literal(constant(item, item.get("mapMissingTo"), found.type))
            found = Field(call("if", call("or", *absent), value, found.node), found.type)
        return self._or_else(found, item, "defaultValue")

    def _conditional(self, item: Element, arguments: list[Field]) -> Field:
        _count(item, arguments, 2, 3)
        test, *branches = arguments
        type_ = _common(branches)
        nodes = (
            self._or_else(self.cast(x, type_, item), item, "mapMissingTo").node for x in branches
        )
        return Field(call("if", self.cast(test, "boolean", item).node, *nodes), type_)

    def _expanded(self, definition: Element, item: Element, arguments: list[Field]) -> Field:
        name, parameters = definition.attrib["name"], definition.findall("ParameterField")
        if name in self.calling:
            raise unsupported(definition, where="calling itself")
        if choice(item, "invalidValueTreatment", _ON_INVALID, "returnInvalid") == "asMissing":
            raise unsupported(item, "invalidValueTreatment")
        require_known(definition)
        if not self.calling:
            self.document.expand(self.document.size_of(name))
        _count(item, arguments, len(parameters), len(parameters))
        given = {
            attribute(x, "name"): self.named(self.cast(value, type_of(x, value.type), x))
            for x, value in zip(parameters, arguments, strict=True)
        }
        inner = Expressions(
            self.document, lambda x: given.get(x) or self.field(x), (*self.calling, name)
        )
        return self.named(inner.within(definition))

    def _membership(self, item: Element, arguments: list[Field], is_wanted: bool) -> Field:
        _count(item, arguments, 2, len(arguments))
        first = self.named(arguments[0])
        if all(isinstance(x.node, Literal) for x in arguments[1:]):
            texts = (x.text or "" for x in item.findall("Constant")[1 - len(arguments) :])
            lookup = Lookup([constant(item, text, first.type) for text in texts])
            node = call("rule", first.node, using=[partial(is_found, lookup)], default=False)
        else:
            node = call(
                "or", *(call("equal", first.node, x.node, default=False) for x in arguments[1:])
            )
        return Field(node if is_wanted else call("not", node), "boolean")

    def _builtin(self, item: Element, name: str, row: Builtin, arguments: list[Field]) -> Field:
        _count(item, arguments, *row.counts)
        varying = len(arguments) - row.constants
        settings = [getattr(x.node, "value", None) for x in arguments[varying:]]
        if None in settings:
            raise unsupported(item, where="with a setting that is not a Constant")
        arguments = self._suited(item, name, row, arguments[:varying])
        type_ = _common(arguments) if row.gives == "common" else row.gives
        node = call(
            name,
            *(x.node for x in arguments),
            using=settings,
            missing=constant(item, item.get("mapMissingTo"), _widened(type_)),
            default=constant(item, item.get("defaultValue"), _widened(type_)),
            lenient=choice(item, "invalidValueTreatment", _ON_INVALID, "asIs") == "asMissing",
        )
        if type_ == "float" or (type_ == "integer" and name in ("/", "pow")):
            node = call("rule", node, using=[caster(type_, "") if type_ == "float" else whole_part])
        return Field(node, type_)

    def _suited(
        self, item: Element, name: str, row: Builtin, arguments: list[Field]
    ) -> list[Field]:
        """The arguments in the types that the function takes."""
        if row.takes == "number":
            return [self.numeric(x, item) for x in arguments]
        if row.takes == "date":
            return [self.cast(x, "dateTime", item) for x in arguments]
        if row.takes != "any" or name == "concat":
            return [self.cast(x, row.takes.replace("any", "string"), item) for x in arguments]
        if name not in RELATION_NAMES.values():
            return arguments
        if not name.endswith(("equal", "notEqual")) and (
            order := arguments[0].order or arguments[1].order
        ):
            return [tabulated(x, order, range(len(order))) for x in arguments]
        typed = [x for x in arguments if x.type != "string"] or arguments
        if {x.type for x in arguments} == {"string", "integer"}:
            return arguments
        # As in jpmml, `x == 0.1` is judged in the type of x, if that is float or string.
        left = arguments[0]
        leads = left.type in ("float", "string") and not isinstance(left.node, Literal)
        return [self.cast(x, left.type if leads else _common(typed), item) for x in arguments]


def tabulated(found: Field, keys: Sequence[Level], values: Iterable[float]) -> Field:
    """A number for each of some values of a field. It is missing for any other."""
    rule = partial(looked_up, Lookup(keys), np.array([*values, np.nan, np.nan]))
    return Field(call("rule", found.node, using=[rule]), "double")


def _count(item: Element, arguments: Sequence[Field], fewest: int, most: int) -> None:
    if not fewest <= len(arguments) <= most:
        raise malformed(item, f"cannot take {len(arguments)} arguments")


def _common(arguments: Sequence[Field]) -> str:
    """The least restrictive of their types. A missing constant has none."""
    types = {x.type for x in arguments if getattr(x.node, "value", "") is not None}
    order = ("string", "dateTime", "date", *NUMERIC[::-1], "boolean")
    return next((type_ for type_ in order if type_ in types), "double")


def _widened(type_: str) -> str:
    return "double" if type_ in NUMERIC else type_


def _constant(item: Element) -> Field:
    text = item.text or ""
    value = _NOT_FINITE.get(text.strip().lower(), read_number(text))
    is_nan = text.strip().lower() == "nan"
    guess = {int: "integer", float: "double"}.get(type(value), "double" if is_nan else "string")
    type_ = type_of(item, guess)
    if is_set(item, "missing", False) or (not text and "dataType" not in item.attrib):
        return Field(literal(None), type_)
    is_absent = type_ != "string" and (is_nan or not text.strip())
    return Field(literal(None if is_absent else constant(item, text, type_)), type_)


def _ruled(item: Element, rule: Callable[..., Value], sources: list[Field], type_: str) -> Field:
    missing = constant(item, item.get("mapMissingTo"), type_)
    return Field(call("rule", *(x.node for x in sources), using=[rule], missing=missing), type_)


def _tabled(
    item: Element, find: Callable[..., Ints], sources: list[Field], texts: list[str], type_: str
) -> Field:
    """The result in the row of a table that `find` chooses, or else the default."""
    results = [constant(item, x, type_) for x in (*texts, None, item.get("defaultValue"))]
    table: Column
    if type_ == "string":
        levels = {x: i for i, x in enumerate(dict.fromkeys(x for x in results if x is not None))}
        table = Factor(np.array([levels.get(x, -1) for x in results]), tuple(levels))
    else:
        table = (
            Logical(np.array(results, float)) if type_ == "boolean" else np.array(results, float)
        )
    return _ruled(item, partial(looked_up, find, table), sources, type_)
