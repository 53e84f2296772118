"""Several documents as the segments of one MiningModel.

Members can disagree on a column: its type, its valid values, what stands for missing. So the
ensemble takes each column as it comes, and every member gets fields of its own, under its rules.
"""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

from tildefit.formula.syntax import Node
from tildefit.pmml import writing_expressions as pmml
from tildefit.pmml.elements import element
from tildefit.pmml.members import Member, as_member
from tildefit.pmml.scoring import Scorer
from tildefit.pmml.values import NUMERIC, TEMPORAL
from tildefit.pmml.writing_conditions import holds, implied_types
from tildefit.pmml.writing_expressions import Written
from tildefit.pmml.writing_fields import FieldBook
from tildefit.runtime.errors import OptionError, listing
from tildefit.tables.columns import Level
from tildefit.tables.levels import LevelIndex


def combined(
    members: Sequence[tuple[Element, Scorer]],
    method: str,
    weights: Sequence[float] | None,
    conditions: Sequence[Node | None],
) -> Element:
    """The members' documents are used up."""
    scorers = [scorer for _, scorer in members]
    labels = _shared_labels(scorers)
    types = _column_types(scorers)
    for condition in filter(None, conditions):
        types |= implied_types(condition, types)
    book, function, target = FieldBook(types), scorers[0].outcome.function, None
    for name, type_ in types.items():
        zones = {x.domains[name].zone for x in scorers if name in x.domains} - {None}
        if len(zones) > 1:
            raise OptionError(f"the models read {name!r} in different time zones")
        book.column(name, type_)
        book.note_zone(name, next(iter(zones), None))
    if function != "clustering":
        target = book.unique(scorers[0].target.name or "prediction")
        book.target(target, labels)

    segments, functions = [], []
    for number, ((root, scorer), node) in enumerate(zip(members, conditions, strict=True), 1):
        book.subject = f"model {number}"
        member = as_member(book, root, scorer, f" (model {number})", target)
        predicate = _predicate(book, member, holds(book, node, types) if node else None)
        weight = weights[number - 1] if weights else None
        segments.append(element("Segment", predicate, member.model, id=number, weight=weight))
        functions += member.functions

    model = element(
        "MiningModel",
        book.mining_schema(target),
        _output(book, scorers, method, labels),
        element("LocalTransformations", *book.derived),
        element(
            "Segmentation",
            *segments,
            multipleModelMethod=method,
            missingPredictionTreatment="returnMissing",
        ),
        functionName=function,
    )
    return book.document(model, f"An ensemble of {len(members)} models", functions)


def _output(
    book: FieldBook, scorers: Sequence[Scorer], method: str, labels: Sequence[Level]
) -> Element | None:
    outcomes = [x.outcome for x in scorers]
    if outcomes[0].function == "clustering":
        return book.cluster(labels)
    if method == "selectFirst" and not all("probability" in x.details for x in outcomes):
        return None
    return book.probabilities(labels)


def _predicate(book: FieldBook, member: Member, condition: Written | None) -> Element:
    """A member's checks go here, so that they can only spoil the rows that it is chosen for."""
    test = condition
    if member.checks:
        passed = pmml.required(pmml.every(member.checks), pmml.constant(True))
        test = pmml.choose(condition, passed, pmml.constant(False)) if condition else passed
    if test is None:
        return element("True")
    return element("SimplePredicate", field=book.field(test), operator="equal", value=True)


def _shared_labels(scorers: Sequence[Scorer]) -> tuple[Level, ...]:
    """Classes match by value, as levels do. They take the type that can read every spelling."""
    first = scorers[0].outcome
    index = LevelIndex(first.labels)
    for number, outcome in enumerate((x.outcome for x in scorers), 1):
        if outcome.function != first.function:
            raise OptionError(
                f"model 1 is for {first.function}, but model {number} is for {outcome.function}"
            )
        if sorted(map(index.position, outcome.labels)) != list(range(len(first.labels))):
            ours, theirs = (listing(map(repr, x.labels)) for x in (first, outcome))
            raise OptionError(f"model 1 predicts {ours}, but model {number} predicts {theirs}")
    by_type = {pmml.type_of_level(x.outcome.labels[0]): x for x in scorers[::-1] if first.labels}
    chosen = by_type.get("boolean") or by_type.get("double") or scorers[0]
    return tuple(sorted(chosen.outcome.labels, key=index.position))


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
