"""The fields that a model can see. Each is compiled when it is first named."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from xml.etree.ElementTree import Element

from tildefit.pmml.elements import attribute, by_name, child, choice, is_set, unsupported
from tildefit.pmml.expressions import Expressions, Field
from tildefit.pmml.inputs import Domain, Treatment, property_of
from tildefit.pmml.program import Program, call, input_name, name_node
from tildefit.pmml.values import TRUTHS, type_of
from tildefit.runtime.errors import FileError
from tildefit.tables.columns import Level
from tildefit.tables.levels import read_number

_USES = ("active", "predicted", "target", "supplementary", "frequencyWeight", "analysisWeight")
_ONLY_DESCRIBE = ("name", "usageType", "optype", "importance")


@dataclass
class Document:
    """What all the models of a file share."""

    program: Program
    columns: dict[str, Element]
    """The DataFields."""
    functions: dict[str, Element]
    gates: dict[str, str] = field(default_factory=dict)
    """For each column, the step that finds its invalid values."""
    treated: dict[object, Field] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    expanded: int = 0
    reserved: int = 0

    def size_of(self, function: str) -> int:
        """Its elements, with those of the functions that it calls."""
        if function in self.functions and function not in self.sizes:
            self.sizes[function] = 0  # one that calls itself is refused later
            inner = self.functions[function].iter()
            self.sizes[function] = sum(1 + self.size_of(x.get("function", "")) for x in inner)
        return self.sizes.get(function, 0)

    def expand(self, count: int = 1) -> None:
        """Count elements that are compiled again, since such repeats can multiply."""
        self.expanded += count
        what = "its functions and predicates expand to {} elements"
        self.program.limits.check("length", self.expanded, what)


@dataclass(frozen=True)
class Target:
    name: str | None = None
    type: str = "string"
    declared: tuple[str, ...] = ()
    is_ordinal: bool = False

    def label(self, text: str) -> Level:
        if self.type == "boolean":
            return TRUTHS.get(text.lower(), text)
        number = None if self.type == "string" else read_number(text)
        if number is None:
            return text
        return int(number) if self.type == "integer" and number % 1 == 0 else float(number)

    def labels(self, texts: Iterable[str]) -> tuple[Level, ...]:
        """Each once: in the order of their declaration, and then as they come."""
        return self.in_order(map(self.label, texts))

    def in_order(self, labels: Iterable[Level]) -> tuple[Level, ...]:
        found = dict.fromkeys(labels)
        return tuple({x: None for x in map(self.label, self.declared) if x in found} | found)


def use_of(item: Element) -> str:
    return choice(item, "usageType", _USES, "active").replace("predicted", "target")


class Scope:
    def __init__(self, document: Document, outer: "Scope | None" = None) -> None:
        self.document, self.program, self.outer = document, document.program, outer
        self.depth: int = outer.depth + 1 if outer else 0
        self.program.limits.check("nesting", self.depth, "models are nested {} deep")
        self.target: Target = outer.target if outer else Target()
        self.outputs: dict[str, Callable[[], Field]] = {}
        """Of the segments so far, if it is a chain's."""
        self._fields: dict[str, Field | FileError | Callable[[], Field]] = {}

    def __getitem__(self, name: str) -> Field:
        if name not in self._fields:
            if self.outer is None:
                raise FileError(f"it refers to a field {name!r:.80} that it does not define")
            return self.outer[name]
        found = self._fields[name]
        if callable(found):
            self._fields[name] = FileError(f"its field {name!r:.80} is defined by itself")
            try:
                found = found()
            except FileError as error:
                found = error
            self._fields[name] = found
        if isinstance(found, FileError):
            raise FileError(found.message)
        return found

    def read(self, item: Element, key: str = "field") -> tuple[str, Field]:
        """The field that an element names, and its step."""
        found = self[attribute(item, key)]
        return self.program.define(found.node), found

    def numeric(self, item: Element, key: str = "field") -> str:
        found = self[attribute(item, key)]
        return self.program.define(self.expressions.numeric(found, item).node)

    @property
    def expressions(self) -> Expressions:
        return Expressions(self.document, self.__getitem__)

    def reserve(self, size: int) -> None:
        """Count the bytes of a table, which can be far larger than its text."""
        self.document.reserved += size
        self.program.limits.check("memory", self.document.reserved, "its tables would take {}")

    def entered(self, model: Element) -> "Scope":
        """That of a model within this one."""
        inner = Scope(self.document, self)
        inner.enter(model)
        return inner

    def enter(self, model: Element, shared: Iterable[Element] = ()) -> None:
        if not is_set(model, "isScorable", True):
            raise unsupported(model, "isScorable")
        choice(model, "mathContext", ("double", "float"), "double")
        self._admit(child(model, "MiningSchema"))
        self._derive([*shared, *model.iterfind("LocalTransformations/DerivedField")])

    def declare(self, name: str, compile_: Callable[[], Field]) -> None:
        self._fields[name] = compile_

    def _derive(self, definitions: Iterable[Element]) -> None:
        """What is wrong with a definition only matters if it is used."""
        named = by_name(definitions)
        for name, item in named.items():
            self.declare(name, partial(self.expressions.derived, item))
        for name in named:  # in order, so that a long chain of them needs no deep recursion
            try:
                self[name]
            except FileError:
                continue

    def _admit(self, schema: Element) -> None:
        """Bring in the fields of a MiningSchema, from the data or from the outer scope."""
        items = {attribute(item, "name"): item for item in schema.iterfind("MiningField")}
        targets = [item for item in items.values() if use_of(item) == "target"]
        if len(targets) > 1:
            raise FileError("a model of several targets is not supported")
        if targets:
            self.target = self._target(targets[0])
        if self.outer is None:
            for name, column in self.document.columns.items():
                item = items.get(name, Element("MiningField", name=name))
                self.declare(name, partial(self._from_data, item, column))
            return
        for name, item in items.items():
            if use_of(item) == "active":
                self.declare(name, partial(self._from_outer, item, self.outer))

    def _target(self, item: Element) -> Target:
        name = item.attrib["name"]
        if (column := self.document.columns.get(name)) is None:
            return Target(name)
        values = [
            attribute(x, "value") for x in column.iterfind("Value") if property_of(x) == "valid"
        ]
        is_ordinal = item.get("optype", column.get("optype")) == "ordinal"
        return Target(name, type_of(column, "string"), tuple(values), is_ordinal)

    def _from_data(self, item: Element, column: Element) -> Field:
        """As in jpmml, an invalid value spoils a row only if the model comes to read it."""
        name, domain = item.attrib["name"], Domain(column, type_of(column, "double"))
        node = call("rule", name_node(input_name(name)), using=[Treatment(item, domain)])
        gate = self.document.gates[name] = self.program.define(node)
        is_ordinal = item.get("optype", column.get("optype")) == "ordinal"
        return Field(name_node(gate), domain.type, domain, is_ordinal, is_screened=True)

    def _from_outer(self, item: Element, outer: "Scope") -> Field:
        found = outer[item.attrib["name"]]
        key = found.node.text, *(x for x in item.attrib.items() if x[0] not in _ONLY_DESCRIBE)
        if key not in self.document.treated:
            domain = found.domain or Domain(item, found.type)
            treatment = Treatment(item, domain)
            if treatment.changes_values or not (found.is_screened or domain.is_open):
                step = self.program.define(call("rule", found.node, using=[treatment]))
                found = replace(found, node=name_node(step), is_screened=True)
            self.document.treated[key] = found
        return self.document.treated[key]
