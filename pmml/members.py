"""A whole document's model, made fit to stand in a segment beside others."""

from collections.abc import Collection, Mapping
from typing import NamedTuple
from xml.etree.ElementTree import Element

from tildefit.pmml.elements import child, element
from tildefit.pmml.inputs import Treatment
from tildefit.pmml.reading import model_of
from tildefit.pmml.scope import use_of
from tildefit.pmml.scoring import Scorer
from tildefit.pmml.vocabulary import DESCRIPTIONS
from tildefit.pmml.writing_expressions import Written
from tildefit.pmml.writing_fields import FieldBook
from tildefit.pmml.writing_screens import screened

# The attributes that refer to a field, and the elements whose `name` is a field's.
_REFERENCES = ("field", "predictorName", "fieldName", "offsetVariable", "trialsVariable")
_TO_TARGET = ("targetField", "targetFieldName", "targetVariableName")
_FIELDS = ("MiningField", "DerivedField", "OutputField", "ParameterField")
_PREDICTORS = ("NumericPredictor", "CategoricalPredictor", "Predictor")
# What a MiningField no longer says, once its column has been screened.
_SETTLED = ("usageType", "invalidValueTreatment", "invalidValueReplacement")
_REFERENCE_CLASS = "targetReferenceCategory"


class Member(NamedTuple):
    model: Element
    functions: list[Element]
    """Its DefineFunctions, which only the document as a whole can hold."""
    checks: list[Written]
    """That a row's values are valid for it."""


def as_member(
    book: FieldBook, root: Element, scorer: Scorer, suffix: str, target: str | None
) -> Member:
    """Uses up the document. It reads the book's columns, and its other names gain the suffix."""
    model, functions = model_of(root), root.findall("TransformationDictionary/DefineFunction")
    model[:] = [x for x in model if x.tag != "Output"]
    _make_local(model, root.findall("TransformationDictionary/DerivedField"))
    if target and book.columns[target].get("dataType") != "string":
        _drop_reference(model, len(scorer.outcome.labels))

    schema, checks = child(model, "MiningSchema"), []
    items = {x.attrib["name"]: x for x in schema.iterfind("MiningField")}
    schema[:] = [x for x in items.values() if use_of(x) == "target" and target]
    names = {scorer.target.name: target} if scorer.target.name and target else {}
    for name, domain in scorer.domains.items():
        item = items.get(name, element("MiningField", name=name))
        value, is_valid = screened(book, Treatment(item, domain))
        names[name] = book.field(value)
        checks += [is_valid] if is_valid else []
        item.attrib = {k: v for k, v in item.items() if k.removeprefix("x-") not in _SETTLED}
        schema.append(item)

    defined = {x.attrib["name"] for x in functions}
    for item in [x for part in (model, *functions) for x in part.iter()]:
        item[:] = [x for x in item if x.tag not in DESCRIPTIONS]  # they hold the old names
        _rename(item, names, defined, suffix)
        _requalify(item)
    return Member(model, functions, checks)


def _make_local(model: Element, shared: list[Element]) -> None:
    """Derived fields of the whole document would not see the member's own inputs."""
    if not shared:
        return
    if (local := model.find("LocalTransformations")) is None:
        last = max(i for i, x in enumerate(model) if x.tag in ("MiningSchema", "Targets"))
        model.insert(last + 1, local := element("LocalTransformations"))
    local[:0] = shared


def _drop_reference(model: Element, classes: int) -> None:
    """JPMML misreads a reference class that is not text. Where the PCells imply it, it can go."""
    fitted = {x.get("targetCategory") for x in model.iterfind("ParamMatrix/PCell")}
    if len(fitted) == classes - 1 and fitted.isdisjoint([None, model.get(_REFERENCE_CLASS)]):
        model.attrib.pop(_REFERENCE_CLASS, None)


def _rename(
    item: Element, names: Mapping[str, str], functions: Collection[str], suffix: str
) -> None:
    own = ["name"] if item.tag in (*_FIELDS, *_PREDICTORS) else []
    for key in (*_REFERENCES, *_TO_TARGET, *own):
        if (name := item.get(key)) is not None:
            item.set(key, names.get(name, name + suffix))
    key = "name" if item.tag == "DefineFunction" else "function"
    if item.get(key) in functions:
        item.attrib[key] += suffix


def _requalify(item: Element) -> None:
    """Parsing dropped the namespace of an InlineTable's cells, so they take the book's."""
    for key in ("column", "outputColumn"):
        if key in item.attrib:
            item.set(key, "data:" + item.attrib[key].rpartition(":")[2])
    if item.tag == "row":
        for cell in item:
            cell.tag = f"data:{cell.tag}"
