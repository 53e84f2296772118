"""TreeModel: the wiring of its nodes, and the scores at which it can end."""

from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

import numpy as np

from tildefit.pmml.decisions import Decisions, Exits
from tildefit.pmml.elements import attribute, child, choice, malformed, number
from tildefit.pmml.program import Fields
from tildefit.pmml.scope import Scope
from tildefit.pmml.scores import Outcome, Scores
from tildefit.pmml.vocabulary import PREDICATES
from tildefit.runtime.progress import checkpoint
from tildefit.tables.columns import Level

_ON_MISSING = ("none", "lastPrediction", "nullPrediction", "defaultChild")
_ON_NO_CHILD = ("returnNullPrediction", "returnLastPrediction")


@dataclass(frozen=True, eq=False)
class Tree:
    root: int
    endings: Sequence[Element]
    """The nodes whose scores it can give. The first stands for no prediction."""
    labels: tuple[Level, ...]
    scores: Scores
    """One for each ending."""


def plant(model: Element, scope: Scope, decisions: Decisions, first_outcome: int = 0) -> Tree:
    """Add a tree's tests to `decisions`, with its endings numbered from `first_outcome`."""
    on_missing = choice(model, "missingValueStrategy", _ON_MISSING, "none")
    keeps_last = (
        choice(model, "noTrueChildStrategy", _ON_NO_CHILD, _ON_NO_CHILD[0]) == _ON_NO_CHILD[1]
    )
    top, nothing = child(model, "Node"), ~first_outcome
    endings = [Element("Node")]
    entries: dict[Element, int] = {}  # where a row goes once it is within a node
    for node in reversed(list(top.iter("Node"))):  # children before their parents
        checkpoint()
        children, own = node.findall("Node"), nothing
        if not children or keeps_last or on_missing == "lastPrediction":
            own = ~(first_outcome + len(endings))
            endings.append(node)
        place = own if keeps_last or not children else nothing
        unknown = own if on_missing == "lastPrediction" else nothing
        if on_missing == "defaultChild" and children and "defaultChild" in node.attrib:
            chosen = [x for x in children if x.get("id") == node.attrib["defaultChild"]]
            if not chosen:
                raise malformed(node, "has a defaultChild that is not its child")
            unknown = entries[chosen[0]]
        for inner in reversed(children):
            exits = Exits(entries.pop(inner), place, place if on_missing == "none" else unknown)
            place = decisions.predicate(child(inner, *PREDICATES), scope, exits)
        entries[node] = place
    root = decisions.predicate(
        child(top, *PREDICATES), scope, Exits(entries[top], nothing, nothing)
    )
    if choice(model, "functionName", ("regression", "classification")) == "regression":
        values = np.array([number(node, "score", np.nan) for node in endings])
        return Tree(root, endings, (), Scores.of(values, False))
    return Tree(root, endings, *_class_scores(model, endings, scope))


def _class_scores(
    model: Element, endings: Sequence[Element], scope: Scope
) -> tuple[tuple[Level, ...], Scores]:
    shares = [node.findall("ScoreDistribution") for node in endings]
    texts = dict.fromkeys(attribute(x, "value") for own in shares for x in own)
    texts |= dict.fromkeys(node.attrib["score"] for node in endings if "score" in node.attrib)
    if not (labels := scope.target.labels(texts)):
        raise malformed(model, "has no scores")
    numbered = {label: place for place, label in enumerate(labels)}
    places = {text: numbered[scope.target.label(text)] for text in texts}
    scope.reserve(32 * len(labels) * len(endings))
    probability, confidence = np.zeros((2, len(labels), len(endings)))
    values = np.full(len(endings), np.nan)
    for column, (node, own) in enumerate(zip(endings, shares, strict=True)):
        key = "probability" if own and "probability" in own[0].attrib else "recordCount"
        amounts = [number(x, key) for x in own]
        total = sum(amounts)  # of probabilities too, which a producer may have rounded
        for item, amount in zip(own, amounts, strict=True):
            place = places[item.attrib["value"]]
            probability[place, column] = amount / total if total else 0.0
            confidence[place, column] = number(item, "confidence", np.nan)
        if "score" in node.attrib:
            values[column] = places[node.attrib["score"]]
        elif own:
            values[column] = places[own[amounts.index(max(amounts))].attrib["value"]]
    is_bare = np.array([not own for own in shares])
    probability[:, is_bare] = confidence[:, is_bare] = np.nan
    details = {} if is_bare.all() else {"probability": probability}
    if not np.isnan(confidence).all() and number(model, "missingValuePenalty", 1.0) == 1:
        details["confidence"] = confidence
    return labels, Scores.of(values, False, **details)


def tree_model(model: Element, scope: Scope) -> Outcome:
    decisions = Decisions()
    tree = plant(model, scope, decisions)
    walker = decisions.walker(scope, [tree.root])
    numbers = np.arange(len(tree.endings), dtype=float)
    details = dict(tree.scores.details)
    if entities := tuple(x.get("id", "") for x in tree.endings) * any(
        x.get("id") for x in tree.endings
    ):
        details["entityId"] = np.where([bool(x) for x in entities], numbers, np.nan)[None]
    wanted = {x.get("feature") for x in model.iterfind("Output/OutputField")} | {"probability"}
    details = {key: values for key, values in details.items() if key in wanted}
    table = Scores.of(tree.scores.value, False, **details)

    def compute(fields: Fields) -> Scores:
        (endings,), invalid = walker.totals(fields, numbers[:, None])
        scores = table.take(endings.astype(np.intp))
        return Scores(scores.value, invalid, scores.details)

    step = scope.program.add(compute, walker.steps, 2 + len(tree.labels) + len(walker.steps))
    function = model.attrib["functionName"]
    return Outcome(step, function, tree.labels, frozenset(details), entities=entities)
