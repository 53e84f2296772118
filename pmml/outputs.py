"""What comes after a model's own arithmetic: its Targets, and its Output."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from tildefit.pmml.elements import attribute, choice, malformed, number, unsupported
from tildefit.pmml.expressions import Field
from tildefit.pmml.program import Fields, call, name_node
from tildefit.pmml.scope import Scope, use_of
from tildefit.pmml.scores import Outcome, Scores, codes_of, places_among
from tildefit.pmml.values import as_floats, marked, type_of
from tildefit.pmml.vocabulary import EXPRESSIONS, require_known
from tildefit.runtime.arrays import Floats, Ints, Mask
from tildefit.tables.columns import Column, Factor, Level, Logical
from tildefit.tables.levels import LevelIndex, relabel

_CASTS: dict[str, Callable[[Floats], Floats]] = {
    "none": np.positive,
    "round": lambda x: np.floor(x + 0.5),
    "ceiling": np.ceil,
    "floor": np.floor,
}
_NEUTRAL = {"min": -np.inf, "max": np.inf, "rescaleFactor": 1.0, "rescaleConstant": 0.0}
_SYNONYMS = {"clusterId": "entityId", "clusterAffinity": "affinity", "entityAffinity": "affinity"}


def in_target_type(model: Element, scope: Scope, outcome: Outcome) -> Outcome:
    """A number is rounded, if the model names a target that is a float."""
    names_it = any(use_of(x) == "target" for x in model.iterfind("MiningSchema/MiningField"))
    if outcome.labels or scope.target.type != "float" or not names_it:
        return outcome
    return _adjusted(scope, outcome, lambda x: replace(x, value=as_floats(x.value)))


def _adjusted(scope: Scope, outcome: Outcome, adjust: Callable[[Scores], Scores]) -> Outcome:
    step = scope.program.add(lambda fields: adjust(fields[outcome.step]), [outcome.step])
    return replace(outcome, step=step)


def with_targets(model: Element, scope: Scope, outcome: Outcome) -> Outcome:
    """Rescale a number, and fill in the default or the priors where there is no prediction."""
    targets = model.findall("Targets/Target")
    if not targets:
        return outcome
    if len(targets) > 1 or targets[0].get("field") not in (
        None,
        scope.target.name or targets[0].get("field"),
    ):
        raise unsupported(targets[-1], where="for another field than the model's own target")
    target, values = targets[0], targets[0].findall("TargetValue")
    if outcome.function == "regression":
        adjust = _rescaling(
            target, next((number(x, "defaultValue", np.nan) for x in values), np.nan)
        )
    elif outcome.function == "clustering":
        return outcome
    else:
        by_label = {scope.target.label(attribute(x, "value")): x for x in values}
        own, likely = (
            outcome.labels,
            (x for x in by_label if "priorProbability" in by_label[x].attrib),
        )
        outcome = replace(outcome, labels=(*own, *(x for x in likely if x not in own)))
        items = [by_label.get(label, Element("TargetValue")) for label in outcome.labels]
        names = (x.get("displayValue", str(y)) for x, y in zip(items, outcome.labels, strict=True))
        outcome = replace(outcome, names=tuple(names))
        priors = np.array([number(x, "priorProbability", 0.0) for x in items])
        if not priors.any():
            return replace(outcome, labels=own)
        adjust = partial(_with_priors, priors / priors.sum(), places_among(outcome.labels, own))
    return _adjusted(scope, outcome, adjust)


def rescales(target: Element) -> str | None:
    """The first attribute by which a Target changes a number."""
    changed = (key for key, neutral in _NEUTRAL.items() if number(target, key, neutral) != neutral)
    return next(changed, "castInteger" if "castInteger" in target.attrib else None)


def _rescaling(target: Element, default: float) -> Callable[[Scores], Scores]:
    low, high, factor, shift = (number(target, key, x) for key, x in _NEUTRAL.items())
    cast = _CASTS[choice(target, "castInteger", _CASTS, "none")]

    def adjust(scores: Scores) -> Scores:
        value = np.where(np.isnan(scores.value), default, scores.value)
        return replace(scores, value=cast(value.clip(low, high) * factor + shift))

    return adjust


def _with_priors(priors: Floats, places: Ints | None, scores: Scores) -> Scores:
    """A class can have a prior, and yet be in none of the model's own scores."""
    scores = scores.relabelled(places, len(priors))
    absent, details = np.isnan(scores.value), dict(scores.details)
    if "probability" in details:
        details["probability"] = np.where(absent, priors[:, None], details["probability"])
    return Scores(np.where(absent, priors.argmax(), scores.value), scores.invalid, details)


class Outputs:
    """A model's OutputFields, each of which can refer to those before it."""

    def __init__(self, model: Element, scope: Scope, outcome: Outcome) -> None:
        self.scope, self.outcome = Scope(scope.document, scope), outcome
        self.items = {attribute(x, "name"): x for x in model.iterfind("Output/OutputField")}
        for name, item in self.items.items():
            self.scope.declare(name, partial(self._field, item))

    def declare_in(
        self, chain: Scope, chosen: Callable[[Fields], tuple[Ints, Mask]], needs: Sequence[str]
    ) -> None:
        """For the later segments of a chain.

        In a row that was not chosen each is missing, or is an earlier segment's of the same name.
        """

        def is_chosen(fields: Fields) -> Column:
            return Logical(
                np.bincount(chosen(fields)[0], minlength=fields.count).astype(np.float64)
            )

        def field(name: str, earlier: Callable[[], Field] | None) -> Field:
            found, expressions = self.scope[name], chain.expressions
            if not needs:
                return found
            rest = (
                [expressions.cast(earlier(), found.type, self.items[name]).node] if earlier else []
            )
            node = call("if", name_node(gate), found.node, *rest)
            return expressions.named(replace(found, node=node))

        gate = chain.program.add(is_chosen, needs) if needs else ""
        for name in self.items:
            chain.outputs[name] = partial(field, name, chain.outputs.get(name))
            chain.declare(name, chain.outputs[name])

    def _field(self, item: Element) -> Field:
        require_known(item)
        expressions = self.scope.expressions
        if is_computed(item) and any(x.tag in EXPRESSIONS for x in item):
            return expressions.named(expressions.within(item))
        if number(item, "rank", 1.0) != 1:
            raise unsupported(item, "rank")
        outcome = self.outcome
        if "segmentId" in item.attrib:
            if item.attrib["segmentId"] not in outcome.segments:
                raise unsupported(item, "segmentId")
            outcome = outcome.segments[item.attrib["segmentId"]]
        read, type_ = _reader(item, outcome)

        def compute(fields: Fields) -> Any:
            scores = fields[outcome.step]
            return marked(read(scores), scores.invalid)

        found = Field(name_node(self.scope.program.add(compute, [outcome.step])), type_)
        wanted = type_of(item, type_)
        is_number = wanted == "integer" and outcome.function == "regression"
        return found if is_number else expressions.named(expressions.cast(found, wanted, item))


def is_computed(item: Element) -> bool:
    return item.get("feature") in ("transformedValue", "decision")


def _reader(item: Element, outcome: Outcome) -> tuple[Callable[[Scores], Column], str]:
    """What takes an OutputField's feature from the scores, and its type."""
    feature = item.get("feature", "predictedValue")
    feature = _SYNONYMS.get(feature, feature)
    if feature == "entityId" and feature in outcome.details:
        return lambda scores: _labelled(scores.details[feature][0], outcome.entities), "string"
    if feature in outcome.details:
        if "value" not in item.attrib:
            return partial(_of_the_winner, feature), "double"
        if (place := LevelIndex(outcome.labels).position(item.attrib["value"])) >= 0:
            return lambda scores: scores.details[feature][place], "double"
        if feature != "probability":
            raise malformed(
                item, f"asks for {item.attrib['value']!r:.80}, which is never predicted"
            )
        return lambda scores: 0 * scores.value, "double"
    if feature == "predictedDisplayValue" and outcome.names:
        return lambda scores: _labelled(scores.value, outcome.names), "string"
    is_cluster = feature == "entityId" and outcome.function == "clustering"
    if feature not in ("predictedValue", "predictedDisplayValue") and not is_cluster:
        raise unsupported(item, "feature")
    if not outcome.labels:
        return lambda scores: scores.value, "double"
    if any(isinstance(label, str) for label in outcome.labels):
        return lambda scores: _labelled(scores.value, outcome.labels), "string"
    table = np.array([*outcome.labels, np.nan], float)
    if isinstance(outcome.labels[0], bool):
        return lambda scores: Logical(table.take(codes_of(scores.value))), "boolean"
    type_ = "integer" if isinstance(outcome.labels[0], int) else "double"
    return lambda scores: table.take(codes_of(scores.value)), type_


def _labelled(positions: Floats, labels: Sequence[Level]) -> Factor:
    return relabel(Factor(codes_of(positions), labels), labels)


def _of_the_winner(feature: str, scores: Scores) -> Floats:
    return scores.details[feature][codes_of(scores.value), np.arange(len(scores.value))]
