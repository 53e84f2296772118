"""Several documents as the segments of one MiningModel.

Members can disagree on a column: its type, its valid values, what stands for missing. So the
ensemble takes each column as it comes, and every member gets fields of its own, under its rules.
"""

from collections.abc import Iterator, Mapping, Sequence
from xml.etree.ElementTree import Element

from tildefit.formula.evaluator import Expression, columns_of
from tildefit.formula.functions import FUNCTIONS
from tildefit.formula.syntax import Call, Chain, Literal, Name, Node, Prefix, ungrouped
from tildefit.pmml import writing_expressions as pmml
from tildefit.pmml.elements import element
from tildefit.pmml.members import Member, as_member
from tildefit.pmml.scoring import Scorer
from tildefit.pmml.values import NUMERIC, TEMPORAL
from tildefit.pmml.writing_expressions import Written
from tildefit.pmml.writing_fields import FieldBook
from tildefit.pmml.writing_terms import translator
from tildefit.runtime.errors import OptionError, listing
from tildefit.tables.roles import Kind, Role

_ROLES: dict[str, Kind] = {"string": "factor", "boolean": "logical"}


def combined(
    members: Sequence[tuple[Element, Scorer]],
    method: str,
    weights: Sequence[float] | None,
    conditions: Sequence[Node | None],
) -> Element:
    """The members' documents are used up."""
    scorers = [scorer for _, scorer in members]
    _require_alike(scorers)
    types = dict(x for node in filter(None, conditions) for x in _implied_types(node))
    types |= _column_types(scorers)
    book, outcome, target = FieldBook(types), scorers[0].outcome, None
    for name, type_ in types.items():
        book.column(name, type_)
    if outcome.function != "clustering":
        target = book.unique(scorers[0].target.name or "prediction")
        book.target(target, outcome.labels)

    segments, functions = [], []
    for number, ((root, scorer), node) in enumerate(zip(members, conditions, strict=True), 1):
        book.subject = f"model {number}"
        member = as_member(book, root, scorer, f" (model {number})", target)
        predicate = _predicate(book, member, _condition(book, node, types) if node else None)
        weight = weights[number - 1] if weights else None
        segments.append(element("Segment", predicate, member.model, id=number, weight=weight))
        functions += member.functions

    model = element(
        "MiningModel",
        book.mining_schema(target),
        _output(book, scorers, method),
        element("LocalTransformations", *book.derived),
        element(
            "Segmentation",
            *segments,
            multipleModelMethod=method,
            missingPredictionTreatment="returnMissing",
        ),
        functionName=outcome.function,
    )
    return book.document(model, f"An ensemble of {len(members)} models", functions)


def _output(book: FieldBook, scorers: Sequence[Scorer], method: str) -> Element | None:
    outcomes = [x.outcome for x in scorers]
    if outcomes[0].function == "clustering":
        return book.cluster(outcomes[0].labels)
    if method == "selectFirst" and not all("probability" in x.details for x in outcomes):
        return None
    return book.probabilities(outcomes[0].labels)


def _predicate(book: FieldBook, member: Member, condition: Written | None) -> Element:
    """A member's checks go here, so that they can only spoil the rows that it is chosen for."""
    test = condition
    if member.checks:
        passed = pmml.required(pmml.every(member.checks), pmml.constant(True))
        test = pmml.choose(condition, passed, pmml.constant(False)) if condition else passed
    if test is None:
        return element("True")
    return element("SimplePredicate", field=book.field(test), operator="equal", value=True)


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
    roles = {name: Role(_ROLES.get(types[name], "number")) for name in columns_of([node])}
    if dated := [name for name in roles if types[name] in TEMPORAL]:
        raise pmml.refusal(f"a condition on {dated[0]!r}, which a model takes as a date", node)
    own, node = translator(book, Expression(node, FUNCTIONS), roles, {})
    if (value := own.one(node)).type != "boolean":
        raise OptionError(f"{node.label} is not a condition")
    return book.or_else(value, False)
