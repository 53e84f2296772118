"""The fields of a document that is being written, and the expressions that need fields."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from xml.etree.ElementTree import Element

from tildefit.pmml.elements import element, spelled
from tildefit.pmml.writing_expressions import (
    Written,
    apply,
    choose,
    constant,
    every,
    is_absent,
    key_of,
    optype_of,
    reference,
    test,
    type_of_level,
)
from tildefit.runtime.progress import checkpoint
from tildefit.tables.columns import Level

NAMESPACE = "http://www.dmg.org/PMML-4_4"

_TAKE_MISSING = {"+", "-", "*", "/", "modulo", "min", "max", "concat"}
_CAN_FAIL = {"+", "-", "*", "/", "modulo", "pow", "ln", "ln1p", "log10", "sqrt", "asin", "acos"}


def output_field(name: str, type_: str, feature: str, **settings: object) -> Element:
    optype = "continuous" if type_ == "double" else "categorical"
    return element(
        "OutputField", name=name, optype=optype, dataType=type_, feature=feature, **settings
    )


class FieldBook:
    """Gives each column and each distinct expression one field, under a name of its own."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.columns: dict[str, Element] = {}
        self.derived: list[Element] = []
        self._taken = set(taken)
        self._by_expression: dict[Hashable, str] = {}
        self._recalled: dict[Hashable, Written] = {}
        self._matrices: dict[str, list[Written]] = {}
        self.subject = "field"
        """What new fields are named after."""

    def unique(self, wanted: str) -> str:
        checkpoint()
        name, count = wanted, len(self.derived)
        while name in self._taken:
            name, count = f"{wanted} #{count}", count + 1
        self._taken.add(name)
        return name

    def column(self, name: str, type_: str, values: Iterable[Level] = ()) -> Written:
        if name not in self.columns:
            self.columns[name] = element(
                "DataField", name=name, optype=optype_of(type_), dataType=type_
            )
        self.columns[name].extend(element("Value", value=x) for x in values)
        return reference(name, self.columns[name].attrib["dataType"])

    def note_zone(self, name: str, zone: str | None) -> None:
        """PMML has no time zones. This lets our own reader convert timestamps to the right one."""
        if zone and self.columns[name].find("Extension") is None:
            noted = element("Extension", extender="tildefit", name="zone", value=zone)
            self.columns[name].insert(0, noted)

    def matrix(self, name: str, width: int) -> list[Written]:
        """PMML has only single columns, so these are numbered as in the design."""
        if name not in self._matrices:
            names = (self.unique(f"{name}{j + 1}") for j in range(width))
            self._matrices[name] = [self.column(x, "double") for x in names]
        return self._matrices[name]

    def target(self, name: str, classes: Sequence[Level]) -> None:
        type_ = type_of_level(classes[0] if classes else None)
        self.column(name, "integer" if {type(x) for x in classes} == {int} else type_, classes)
        self.columns[name].set("optype", "categorical" if classes else "continuous")

    def probabilities(self, classes: Sequence[Level]) -> Element | None:
        names = (self.unique(f"probability({spelled(x)})") for x in classes)
        fields = (
            output_field(name, "double", "probability", value=x)
            for name, x in zip(names, classes, strict=True)
        )
        return element("Output", *fields) if classes else None

    def cluster(self, ids: Sequence[Level]) -> Element:
        """A clustering has no target, so a scorer gives nothing unless there is an output."""
        type_ = "string" if any(isinstance(x, str) for x in ids) else "integer"
        return element("Output", output_field(self.unique("cluster"), type_, "predictedValue"))

    def derive(self, value: Written, name: str | None = None, optype: str | None = None) -> str:
        name = self.unique(name or f"{self.subject:.60} #{len(self.derived)}")
        settings = {"optype": optype or optype_of(value.type), "dataType": value.type}
        self.derived.append(element("DerivedField", value.expression, name=name, **settings))
        return name

    def field(self, value: Written, name: str | None = None) -> str:
        """The name of a field that holds the value, which is made only if there is none."""
        if value.expression.tag == "FieldRef" and len(value.expression.attrib) == 1:
            return value.expression.attrib["field"]
        if (key := key_of(value)) not in self._by_expression:
            self._by_expression[key] = self.derive(value, name)
        return self._by_expression[key]

    def recalled(self, key: Hashable, write: Callable[[], Written]) -> Written:
        if key not in self._recalled:
            self._recalled[key] = write()
        return self._recalled[key]

    def named(self, value: Written) -> Written:
        """Short enough to repeat."""
        if value.expression.tag == "Constant":
            return value
        return reference(self.field(value), value.type)

    def cast(self, value: Written, type_: str) -> Written:
        return reference(self.derive(Written(value.expression, type_)), type_)

    def as_number(self, value: Written) -> Written:
        if value.type != "boolean":
            return value
        return Written(element("NormDiscrete", field=self.field(value), value=True))

    def choose(self, condition: Written, *branches: Written) -> Written:
        """Missing where the condition is."""
        return choose(self.present([condition]), choose(self.named(condition), *branches))

    def or_else(self, value: Written, otherwise: Level) -> Written:
        return Written(
            element("FieldRef", field=self.field(value), mapMissingTo=otherwise), value.type
        )

    def present(self, values: Iterable[Written]) -> Written:
        varying = (x for x in values if x.expression.tag != "Constant" or is_absent(x))
        return every([test("isNotMissing", self.named(x)) for x in varying])

    def call(self, function: str, *arguments: Written, type_: str = "double") -> Written:
        """Missing where an argument is, or where it is undefined. JPMML would raise an error."""
        lenient = {"invalidValueTreatment": "asMissing"} if function in _CAN_FAIL else {}
        if function in _TAKE_MISSING:
            return apply(function, *arguments, type_=type_, **lenient)
        arguments = tuple(map(self.named, arguments))
        result = apply(function, *arguments, type_=type_, **lenient)
        present = self.present(arguments)
        return result if present.expression.tag == "Constant" else choose(present, result)

    def mapped(
        self,
        source: Written,
        table: Mapping[Level, Level | None],
        default: Level | None = None,
        missing: Level | None = None,
    ) -> Written:
        type_ = type_of_level(
            next((x for x in (*table.values(), default, missing) if x is not None), None)
        )
        rows = [
            element("row", element("data:input", text=key), element("data:output", text=result))
            for key, result in table.items()
            if result is not None and result != default
        ]
        if not rows:
            found = choose(self.present([source]), constant(default), constant(missing))
        else:
            pair = element("FieldColumnPair", field=self.field(source), column="data:input")
            settings = {"defaultValue": default, "mapMissingTo": missing, "dataType": type_}
            inline = element("InlineTable", *rows)
            found = Written(
                element("MapValues", pair, inline, outputColumn="data:output", **settings), type_
            )
        if default is not None and (voids := [key for key in table if table[key] is None]):
            is_void = test("isIn", self.named(source), *map(constant, voids))
            found = choose(is_void, constant(None), found)
        return Written(found.expression, type_)

    def binned(
        self,
        source: Written,
        bins: Iterable[tuple[Level, float, float, str]],
        default: Level | None = None,
    ) -> Written:
        """Each bin is a result, two margins and a closure."""

        def margin(value: float) -> float | None:
            return value if abs(value) < float("inf") else None

        bins = list(bins)
        parts = (
            element(
                "DiscretizeBin",
                element(
                    "Interval", closure=closure, leftMargin=margin(low), rightMargin=margin(high)
                ),
                binValue=result,
            )
            for result, low, high, closure in bins
        )
        type_ = type_of_level(bins[0][0])
        settings = {"field": self.field(source), "defaultValue": default, "dataType": type_}
        return Written(element("Discretize", *parts, **settings), type_)

    def mining_schema(self, target: str | None, names: Iterable[str] | None = None) -> Element:
        return element(
            "MiningSchema",
            element("MiningField", name=target, usageType="target") if target is not None else None,
            *(
                element("MiningField", name=x)
                for x in (self.columns if names is None else names)
                if x != target
            ),
        )

    def document(self, model: Element, description: str, shared: Iterable[Element]) -> Element:
        namespaces = {"xmlns": NAMESPACE, "xmlns:data": "http://jpmml.org/jpmml-model/InlineTable"}
        return element(
            "PMML",
            element("Header", element("Application", name="tildefit"), description=description),
            element("DataDictionary", *self.columns.values(), numberOfFields=len(self.columns)),
            element("TransformationDictionary", *shared),
            model,
            version="4.4",
            **namespaces,
        )
