"""Several documents as the segments of one MiningModel.

Members can disagree on a column: its type, its valid values, what stands for missing. So the
ensemble takes each column as it comes, and every member gets fields of its own, under its rules.
"""

from collections.abc import Iterator, Mapping, Sequence
from xml.etree.ElementTree import Element

from tildefit.formula.evaluator import Expression, columns_of
from tildefit.formula.functions import FUNCTIONS
from tildefit.formula.syntax import Call, Chain, Literal, Name, Node, Prefix, ungrouped
from tildefit.pmml import writing_fields as pmml
from tildefit.pmml.elements import child, element
from tildefit.pmml.inputs import Domain, Treatment
from tildefit.pmml.reading import model_of
from tildefit.pmml.scope import use_of
from tildefit.pmml.scoring import Scorer
from tildefit.pmml.values import NUMERIC, TEMPORAL
from tildefit.pmml.vocabulary import DESCRIPTIONS
from tildefit.pmml.writing_fields import FieldBook, Written
from tildefit.pmml.writing_terms import translator
from tildefit.runtime.errors import OptionError, listing
from tildefit.tables.roles import Role

_REFERENCES = (
    "field",
    "predictorName",
    "fieldName",
    "offsetVariable",
    "trialsVariable",
    "targetField",
    "targetFieldName",
    "targetVariableName",
)
_NAMED = (
    "MiningField",
    "DerivedField",
    "OutputField",
    "ParameterField",
    "NumericPredictor",
    "CategoricalPredictor",
    "Predictor",
)
_ROLES = {"string": "factor", "boolean": "logical"}


def combined(
    members: Sequence[tuple[Element, Scorer]],
    method: str,
    weights: Sequence[float] | None,
    conditions: Sequence[Node | None],
) -> Element:
    """The members' documents are used up."""
    first = members[0][1]
    _require_alike([scorer for _, scorer in members])
    types = _column_types([scorer for _, scorer in members])
    types = dict(x for node in filter(None, conditions) for x in _implied_types(node)) | types
    book = FieldBook(types)
    for name, type_ in types.items():
        book.column(name, type_)
    target = None
    if first.outcome.function != "clustering":
        target = book.unique(first.target.name or "prediction")
        book.target(target, first.outcome.labels)
    segments, functions = [], []
    for number, ((root, scorer), condition) in enumerate(zip(members, conditions, strict=True), 1):
        book.subject = f"model {number}"
        member = _Member(book, root, scorer, f" (model {number})", target)
        functions += member.functions
        test = (
            pmml.required(pmml.every(member.checks), pmml.constant(True)) if member.checks else None
        )
        if condition is not None:
            holds = _condition(book, condition, types)
            test = holds if test is None else pmml.choose(holds, test, pmml.constant(False))
        predicate = element("True")
        if test is not None:
            predicate = element(
                "SimplePredicate", field=book.field(test), operator="equal", value=True
            )
        weight = weights[number - 1] if weights else None
        segments.append(element("Segment", predicate, member.model, id=number, weight=weight))
    has_chances = method != "selectFirst" or all(
        "probability" in x.outcome.details for _, x in members
    )
    model = element(
        "MiningModel",
        book.mining_schema(target),
        book.probabilities(first.outcome.labels if target and has_chances else ()),
        element("LocalTransformations", *book.derived),
        element(
            "Segmentation",
            *segments,
            multipleModelMethod=method,
            missingPredictionTreatment="returnMissing",
        ),
        functionName=first.outcome.function,
    )
    return book.document(model, f"An ensemble of {len(members)} models", functions)


def _require_alike(scorers: Sequence[Scorer]) -> None:
    first = scorers[0].outcome
    for number, outcome in enumerate((x.outcome for x in scorers), 1):
        if outcome.function != first.function:
            raise OptionError(
                f"model 1 is for {first.function}, but model {number} is for {outcome.function}"
            )
        if set(outcome.labels) != set(first.labels):
            ours, theirs = (listing(map(repr, x.labels)) for x in (first, outcome))
            raise OptionError(f"model 1 predicts {ours}, but model {number} predicts {theirs}")


def _column_types(scorers: Sequence[Scorer]) -> dict[str, str]:
    """Text where they differ or hold words, since text can be cast to anything."""
    found: dict[str, set[str]] = {}
    for scorer in scorers:
        for name, domain in scorer.domains.items():
            found.setdefault(name, set()).add("string" if domain.has_tokens else domain.type)
    for name, types in found.items():
        if len(types) > 1 and not types <= {*NUMERIC} and types & {*TEMPORAL, "boolean"}:
            raise OptionError(f"the models take {name!r} as {' and as '.join(sorted(types))}")
    return {
        name: "double" if types <= {*NUMERIC} else "string" if len(types) > 1 else min(types)
        for name, types in found.items()
    }


def _implied_types(node: Node, type_: str = "boolean") -> Iterator[tuple[str, str]]:
    """For the columns of a condition, by what they are compared with."""
    if isinstance(node := ungrouped(node), Name):
        yield node.name, type_
    is_logic = isinstance(node, Chain) and node.operators[0][0] in "&|"
    if is_logic or (isinstance(node, Prefix) and node.operator == "!"):
        type_ = "boolean"
    elif isinstance(node, Call):
        kinds = [x.kind.needs for x in FUNCTIONS[node.function].parameters[:1]]
        type_ = "double" if kinds == ["numbers"] else "string"
    else:
        values = [y.value for x in node.children for y in x.walk() if isinstance(y, Literal)]
        type_ = pmml.type_of_level(values[-1] if values else None)  # type: ignore[arg-type]
    for inner in node.children:
        yield from _implied_types(inner, type_)


def _condition(book: FieldBook, node: Node, types: Mapping[str, str]) -> Written:
    roles = {name: Role(_ROLES.get(types[name], "number")) for name in columns_of([node])}  # type: ignore[arg-type]
    if dated := [name for name in roles if types[name] in TEMPORAL]:
        raise pmml.refusal(f"a condition on {dated[0]!r}, which a model takes as a date", node)
    own, node = translator(book, Expression(node, FUNCTIONS), roles, {})
    if (value := own.one(node)).type != "boolean":
        raise OptionError(f"{node.label} is not a condition")
    return book.or_else(value, False)


class _Member:
    def __init__(
        self, book: FieldBook, root: Element, scorer: Scorer, suffix: str, target: str | None
    ) -> None:
        self.book, self.model = book, model_of(root)
        self.functions = root.findall("TransformationDictionary/DefineFunction")
        self.checks: list[Written] = []
        """That a row's values are valid."""
        self._names = {} if scorer.target.name is None else {scorer.target.name: target}
        self._suffix, self._own_functions = suffix, {x.attrib["name"] for x in self.functions}
        schema = child(self.model, "MiningSchema")
        items = {x.attrib["name"]: x for x in schema.iterfind("MiningField")}
        for part in self.model.findall("Output"):
            self.model.remove(part)
        if shared := root.findall("TransformationDictionary/DerivedField"):
            if (local := self.model.find("LocalTransformations")) is None:
                place = 1 + max(
                    i for i, x in enumerate(self.model) if x.tag in ("MiningSchema", "Targets")
                )
                self.model.insert(place, local := element("LocalTransformations"))
            local[:0] = shared
        schema[:] = [x for x in items.values() if use_of(x) == "target" and target]
        for name, domain in scorer.domains.items():
            item = items.get(name, element("MiningField", name=name))
            self._names[name] = book.field(self._screened(Treatment(item, domain), domain))
            for key in (
                "usageType",
                "invalidValueTreatment",
                "invalidValueReplacement",
                "x-invalidValueReplacement",
            ):
                item.attrib.pop(key, None)
            schema.append(item)
        for part in (self.model, *self.functions):
            self._rename(part)

    def _screened(self, treatment: Treatment, domain: Domain) -> Written:
        """A column under a member's rules for invalid values. Its MiningField keeps the others."""
        book, declaration = self.book, domain.declaration
        value = book.column(declaration.attrib["name"], domain.type)
        texts: dict[str, list[str]] = {"valid": [], "invalid": [], "missing": []}
        for item in declaration.iterfind("Value"):
            texts[item.get("property", "valid")].append(item.attrib["value"])
        if value.type != "string":  # in which words cannot occur
            for key in ("invalid", "missing"):
                texts[key] = [
                    x
                    for x, y in zip(texts[key], domain.listed(key), strict=True)
                    if not isinstance(y, str)
                ]

        def among(column: Written, key: str) -> Written:
            listed = (
                Written(element("Constant", text=x, dataType=column.type)) for x in texts[key]
            )
            return pmml.apply("isIn", column, *listed, type_="boolean")

        faults = [among(value, "invalid")] if texts["invalid"] else []
        for key in ("missing", *["invalid"] * (value.type != domain.type)):
            if texts[key]:
                value = book.named(pmml.choose(among(value, key), pmml.constant(None), value))
        if value.type != domain.type or declaration.get("optype") != pmml.optype_of(value.type):
            value = pmml.reference(
                book.derive(
                    Written(value.expression, domain.type), None, declaration.get("optype")
                ),
                domain.type,
            )
            if declaration.get("optype") != "continuous":
                book.derived[-1].extend(element("Value", value=x) for x in texts["valid"])
        within = [among(value, "valid")] if texts["valid"] else []
        if intervals := declaration.findall("Interval"):
            bins = (element("DiscretizeBin", x, binValue=True) for x in intervals)
            settings = {"defaultValue": False, "mapMissingTo": False, "dataType": "boolean"}
            within.append(
                Written(element("Discretize", *bins, field=book.field(value), **settings))
            )
        if within:
            outside = pmml.apply("not", pmml.every(within, "or"), type_="boolean")
            faults.append(pmml.every([book.present([value]), outside]))
        if not faults or treatment.invalid == "asIs":
            return value
        if treatment.invalid == "returnInvalid":
            self.checks.append(pmml.apply("not", pmml.every(faults, "or"), type_="boolean"))
            return value
        stand_in = pmml.constant(treatment.for_invalid if treatment.invalid == "asValue" else None)
        return Written(
            pmml.choose(pmml.every(faults, "or"), stand_in, value).expression, value.type
        )

    def _rename(self, part: Element) -> None:
        for item in list(part.iter()):
            item[:] = [x for x in item if x.tag not in DESCRIPTIONS]
            for key in (*_REFERENCES, *["name"] * (item.tag in _NAMED)):
                if (name := item.get(key)) is not None:
                    item.set(key, self._names.get(name) or name + self._suffix)
            key = {"DefineFunction": "name", "Apply": "function"}.get(item.tag, "")
            if item.get(key) in self._own_functions:
                item.attrib[key] += self._suffix
            for key in ("column", "outputColumn"):
                if key in item.attrib:
                    item.set(key, "data:" + item.attrib[key].rpartition(":")[2])
            for cell in item if item.tag == "row" else ():
                cell.tag = f"data:{cell.tag}"
