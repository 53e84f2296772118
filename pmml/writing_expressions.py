"""PMML's expressions as Python values. Those that need fields of their own are a `FieldBook`'s."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

from tildefit.formula.syntax import Node
from tildefit.pmml.elements import element
from tildefit.runtime.errors import FormulaError
from tildefit.tables.columns import Level


class Written(NamedTuple):
    expression: Element
    type: str = "double"
    """Or "boolean" or "string"."""


def type_of_level(value: Level | None) -> str:
    return (
        "boolean" if isinstance(value, bool) else "string" if isinstance(value, str) else "double"
    )


def constant(value: Level | None) -> Written:
    if value is None or value != value:
        return Written(element("Constant", missing=True))
    type_ = type_of_level(value)
    return Written(element("Constant", text=value, dataType=type_), type_)


def apply(function: str, *arguments: Written, type_: str = "double", **settings: object) -> Written:
    return Written(
        element("Apply", *(x.expression for x in arguments), function=function, **settings), type_
    )


def test(function: str, *arguments: Written) -> Written:
    return apply(function, *arguments, type_="boolean")


def whole(value: int) -> Written:
    return Written(element("Constant", text=value, dataType="integer"))


def reference(field: str, type_: str = "double") -> Written:
    return Written(element("FieldRef", field=field), type_)


def is_absent(value: Written) -> bool:
    return "missing" in value.expression.attrib


def number_in(value: Written) -> float | None:
    """Of a numeric constant."""
    is_constant = value.expression.tag == "Constant" and value.type == "double"
    return float(value.expression.text) if is_constant and value.expression.text else None


def key_of(value: Written) -> Hashable:
    """Equal for expressions that are written alike."""
    parts = value.expression.iter()
    return value.type, *((x.tag, x.text, len(x), *x.attrib.items()) for x in parts)


def refusal(what: str, node: Node) -> FormulaError:
    return FormulaError(f"PMML cannot express {what}", node.span)


def choose(condition: Written, *branches: Written) -> Written:
    """For a condition that is never missing."""
    types = [x.type for x in branches if not is_absent(x)]
    return apply("if", condition, *branches, type_=types[0] if types else "double")


def every(tests: Sequence[Written], function: str = "and") -> Written:
    if len(tests) > 1:
        return test(function, *tests)
    return tests[0] if tests else constant(function == "and")


def required(condition: Written, value: Written) -> Written:
    """Invalid where the condition fails, so that a scorer gives the row no result."""
    undefined = test("equal", apply("/", constant(0), constant(0)), constant(0))
    return choose(condition, value, choose(undefined, value))


def optype_of(type_: str) -> str:
    return "categorical" if type_ in ("string", "boolean") else "continuous"
