"""The conditions that choose among an ensemble's members.

No data come with a condition, so a column that no member reads has the kind that its use implies.
"""

import re
from collections.abc import Iterator, Mapping

from tildefit.formula.checking import on_no_rows
from tildefit.formula.evaluator import Expression
from tildefit.formula.functions import FUNCTIONS
from tildefit.formula.syntax import Call, Chain, Literal, Name, Node, Prefix, ungrouped
from tildefit.pmml.builtins import RELATION_NAMES
from tildefit.pmml.values import TEMPORAL
from tildefit.pmml.writing_expressions import Written, refusal
from tildefit.pmml.writing_fields import FieldBook
from tildefit.pmml.writing_terms import translator
from tildefit.runtime.errors import OptionError
from tildefit.tables.roles import Kind, Role

_TYPES = {"number": "double", "logical": "boolean", "factor": "string", "time": "string"}
_BY_TYPE: dict[str, Kind] = {"string": "factor", "boolean": "logical"}
_BY_NEED: dict[str, Kind] = {
    "numbers": "number",
    "a condition": "logical",
    "a date or a timestamp": "time",
}
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def implied_types(node: Node, known: Mapping[str, str]) -> dict[str, str]:
    """For the columns of a condition that are not among the `known`."""
    return {name: _TYPES[kind] for name, kind in _kinds(node, known).items() if name not in known}


def holds(book: FieldBook, node: Node, types: Mapping[str, str]) -> Written:
    """False where the condition is missing."""
    roles = {}
    for name, kind in _kinds(node, types).items():
        if types[name] in TEMPORAL:
            raise refusal(f"a condition on {name!r}, which a model takes as a date", node)
        is_time = kind == "time" and types[name] == "string"
        roles[name] = Role("time" if is_time else _BY_TYPE.get(types[name], "number"))
    expression = Expression(node, FUNCTIONS)
    on_no_rows(expression, roles)  # for its errors
    writer, node = translator(book, expression, roles, {})
    if (value := writer.one(node)).type != "boolean":
        raise OptionError(f"{node.label} is not a condition")
    return book.or_else(value, False)


def _kinds(node: Node, known: Mapping[str, str]) -> dict[str, Kind]:
    """Text, unless some use asks for more."""
    kinds: dict[str, Kind] = {}
    for name, kind in _uses(node, "logical", known):
        kinds[name] = kind or kinds.get(name, "factor")
    return kinds


def _uses(
    node: Node, wanted: Kind | None, known: Mapping[str, str]
) -> Iterator[tuple[str, Kind | None]]:
    if isinstance(node := ungrouped(node), Name):
        yield node.name, wanted
    for inner, kind in zip(node.children, _wanted_by(node, wanted, known), strict=True):
        yield from _uses(inner, kind, known)


def _wanted_by(node: Node, own: Kind | None, known: Mapping[str, str]) -> list[Kind | None]:
    """The kind that each child should have, if that can be told."""
    match node:
        case Call():
            passed_on = own if node.function in ("I", "ifelse") else None
            return [
                _BY_NEED.get(x.kind.needs, passed_on) for x in FUNCTIONS[node.function].bind(node)
            ]
        case Prefix(operator="!") | Chain(operators=["&" | "&&" | "|" | "||", *_]):
            return ["logical"] * len(node.children)
        case Chain(operators=[operator]) if operator in (*RELATION_NAMES, "%in%"):
            usual: Kind | None = None if operator in ("==", "!=", "%in%") else "number"
            return [_evident(other, known) or usual for other in node.operands[::-1]]
    return ["number"] * len(node.children)


def _evident(node: Node, known: Mapping[str, str]) -> Kind | None:
    """The kind of one side of a comparison, which the other side should share."""
    match ungrouped(node):
        case Literal(value=bool() | [bool(), *_]):
            return "logical"
        case Literal(value=str(text)) if _DATE.match(text):
            return "time"
        case Literal(value=str() | [str(), *_]):
            return "factor"
        case Name(name=name):
            return _BY_TYPE.get(known[name], "number") if name in known else None
    return "number"
