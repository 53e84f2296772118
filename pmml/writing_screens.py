"""A DataField's rules for missing and invalid values, restated as expressions.

A scorer applies a DataField to the whole document, but in an ensemble it is only one member's.
"""

from typing import NamedTuple

from tildefit.pmml import writing_expressions as pmml
from tildefit.pmml.elements import element
from tildefit.pmml.inputs import Domain, Treatment
from tildefit.pmml.writing_expressions import Written, constant
from tildefit.pmml.writing_fields import FieldBook


class Screened(NamedTuple):
    value: Written
    is_valid: Written | None = None
    """Given if an invalid value must leave the row without a result."""


def screened(book: FieldBook, treatment: Treatment) -> Screened:
    """A column under a member's rules for invalid values. Its MiningField keeps the others."""
    domain = treatment.domain
    raw = book.column(domain.declaration.attrib["name"], domain.type)
    value = _typed(book, raw, domain)
    faults = [x for x in (_among(raw, domain, "invalid"), _outside(book, value, domain)) if x]
    if not faults or treatment.invalid == "asIs":
        return Screened(value)
    is_invalid = pmml.every(faults, "or")
    if treatment.invalid == "returnInvalid":
        return Screened(value, pmml.test("not", is_invalid))
    stand_in = constant(treatment.for_invalid if treatment.invalid == "asValue" else None)
    return Screened(pmml.choose(is_invalid, stand_in, value)._replace(type=value.type))


def _typed(book: FieldBook, value: Written, domain: Domain) -> Written:
    """In the member's own type. Listed values that a cast might fail on are made missing first."""
    is_cast, optype = value.type != domain.type, domain.declaration.get("optype")
    for property_ in ("missing", "invalid") if is_cast else ("missing",):
        if is_listed := _among(value, domain, property_):
            value = book.named(pmml.choose(is_listed, constant(None), value))
    if not is_cast and optype == pmml.optype_of(value.type):
        return value
    name = book.derive(value._replace(type=domain.type), optype=optype)
    if optype != "continuous":  # an ordinal field has its order from these
        texts = _listed(domain, "valid", domain.type)
        book.derived[-1].extend(element("Value", value=x) for x in texts)
    return pmml.reference(name, domain.type)


def _outside(book: FieldBook, value: Written, domain: Domain) -> Written | None:
    """Whether a value is present, and outside the valid values and intervals, if there are any."""
    within = [x for x in (_among(value, domain, "valid"), _in_intervals(book, value, domain)) if x]
    if not within:
        return None
    return pmml.every([book.present([value]), pmml.test("not", pmml.every(within, "or"))])


def _in_intervals(book: FieldBook, value: Written, domain: Domain) -> Written | None:
    if not (intervals := domain.declaration.findall("Interval")):
        return None
    bins = (element("DiscretizeBin", x, binValue=True) for x in intervals)
    settings = {"defaultValue": False, "mapMissingTo": False, "dataType": "boolean"}
    return Written(element("Discretize", *bins, field=book.field(value), **settings), "boolean")


def _among(value: Written, domain: Domain, property_: str) -> Written | None:
    texts = _listed(domain, property_, value.type)
    listed = [Written(element("Constant", text=x, dataType=value.type)) for x in texts]
    return pmml.test("isIn", value, *listed) if listed else None


def _listed(domain: Domain, property_: str, type_: str) -> list[str]:
    """As the file spells them, but for words, such as "?", that a column of numbers cannot hold."""
    items = domain.declaration.findall("Value")
    texts = [x.attrib["value"] for x in items if x.get("property", "valid") == property_]
    if type_ == "string" or property_ == "valid":
        return texts
    pairs = zip(texts, domain.listed(property_), strict=True)
    return [text for text, value in pairs if not isinstance(value, str)]
