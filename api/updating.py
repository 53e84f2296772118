"""A model's formula and options, changed as R's `update` changes them."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from tildefit.formula.parser import parse_formula
from tildefit.formula.schema import Schema
from tildefit.formula.syntax import Call, Dot, Group, Name, Node
from tildefit.formula.terms import expand
from tildefit.options import Options
from tildefit.runtime.errors import FormulaError, warn
from tildefit.runtime.limits import LEARNED_TEXT, Limits
from tildefit.runtime.options import require_known

# An option that is given anew takes with it those that only made sense of its old value.
_DEPENDENTS = {"family": ("link", "power", "theta"), "init": ("k", "starts")}


def updated_options(options: Options, changes: Mapping[str, Any]) -> Options:
    require_known("update", changes, [field.name for field in fields(options)])
    stale = [name for owner in changes for name in _DEPENDENTS.get(owner, ())]
    if "penalty" in changes and changes["penalty"] is None:
        stale += ["l1_ratio", "standardize"]
    return replace(options, **{**dict.fromkeys(stale), **changes})


def updated_formula(schema: Schema, text: str, limits: Limits) -> str:
    """`text`, with each `.` standing for that side of the old formula, written term by term."""
    old_left, old_right = parse_formula(_term_by_term(schema), LEARNED_TEXT)
    left, right = parse_formula(text, limits)
    if left is None or isinstance(left, Dot):
        left = old_left
    elif old_left:
        left = _substituted(left, old_left)
    elif any(isinstance(node, Dot) for node in left.walk()):
        raise FormulaError("the model has no response for '.' to stand for", left.span)
    terms = expand(left, _substituted(right, old_right), None, limits)
    for remark in terms.remarks:
        warn(remark)
    names = [_enclosed(node).text for node in terms.variables]
    added = [":".join(names[i] for i in term) for term in terms.terms]
    added += [offset.text for offset in terms.offsets]
    # What is removed without ever having been there stays in, so that a misspelling is refused.
    known = {node.text for node in old_right.walk()}
    strays = [f" - {_enclosed(node).text}" for node in terms.removed if node.text not in known]
    return _formula(left, terms.intercept, added) + "".join(strays)


def _term_by_term(schema: Schema) -> str:
    """The formula with its own `.` expanded, and nothing that was learned written in."""
    left, right = parse_formula(schema.formula, LEARNED_TEXT)
    typed = {node.label: _enclosed(node).text for node in right.walk()}
    names = [typed.get(variable.label, variable.label) for variable in schema.variables]
    terms = [":".join(names[i] for i in term) for term in schema.interactions]
    terms += [typed[offset.label] for offset in schema.offsets]
    return _formula(left, schema.intercept or schema.one_hot, terms)


def _formula(left: Node | None, intercept: bool, terms: list[str]) -> str:
    right = " + ".join(["0"] * (not intercept) + terms) or "1"
    return f"{left.text} ~ {right}" if left else f"~ {right}"


def _substituted(node: Node, old: Node, is_operand: bool = False) -> Node:
    if isinstance(node, Dot):
        return _enclosed(old) if is_operand else old
    is_operator = not isinstance(node, Call | Group)
    return node.with_children([_substituted(child, old, is_operator) for child in node.children])


def _enclosed(node: Node) -> Node:
    return node if isinstance(node, Call | Name | Group) else Group(node.span, node)
