"""MiningModel: several models, of which one is chosen or all are combined."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import ge, gt
from typing import TypeAlias
from xml.etree.ElementTree import Element

import numpy as np

from tildefit.pmml.decisions import Decisions, condition
from tildefit.pmml.elements import child, choice, malformed, number, unsupported
from tildefit.pmml.outputs import Outputs, rescales
from tildefit.pmml.program import Fields
from tildefit.pmml.scope import Scope
from tildefit.pmml.scores import Outcome, Scores, codes_of, places_among
from tildefit.pmml.trees import plant
from tildefit.pmml.vocabulary import MODELS, PREDICATES
from tildefit.runtime.arrays import Floats, Ints, Mask
from tildefit.tables.columns import Level

Compile: TypeAlias = Callable[[Element, Scope], Outcome]
"""For a model whose scope has been entered."""

_PICKS, _VOTES = ("selectFirst", "modelChain"), ("majorityVote", "weightedMajorityVote")
_AVERAGES = ("average", "weightedAverage")
_MEDIANS = ("median", "weightedMedian")
_METHODS = {
    "regression": (*_PICKS, *_AVERAGES, "sum", "weightedSum", *_MEDIANS),
    "classification": (*_PICKS, *_AVERAGES, *_VOTES),
    "clustering": (*_PICKS, *_VOTES),
}
_ON_MISSING = ("continue", "skipSegment", "returnMissing")


@dataclass(frozen=True, eq=False)
class _Segment:
    chosen: Callable[[Fields], tuple[Ints, Mask]]
    needs: Sequence[str]
    outcome: Outcome
    spread: Outcome
    """The same for all rows: missing in those that it is not for."""
    weight: float

    def scores(self, fields: Fields) -> tuple[Ints, Mask, Scores]:
        """The rows that it is for, those whose predicate is invalid, and its scores."""
        rows, invalid = self.chosen(fields)
        return rows, invalid, fields.within(rows)[self.outcome.step]

    def everywhere(self, fields: Fields) -> Scores:
        rows, invalid, scores = self.scores(fields)
        result = replace(Scores.blank(fields.count, self.outcome.heights), invalid=invalid)
        result.put(rows, scores)
        return result


@dataclass(frozen=True)
class _Rule:
    function: str
    method: str
    on_missing: str
    threshold: float
    labels: tuple[Level, ...] = ()

    def aligned(self, scores: Scores, labels: Sequence[Level]) -> Scores:
        return scores.relabelled(places_among(self.labels, labels), len(self.labels))

    def ballots(self, scores: Scores, weight: float) -> Floats:
        """What a segment adds to each row's totals: its answer, and its weight if it has none.

        Totals are all that the methods need, so a forest's can be added up as it is walked.
        """
        if self.method in _VOTES:
            answer = codes_of(scores.value) == np.arange(len(self.labels))[:, None]
        else:
            answer = scores.details["probability"] if self.labels else scores.value[None]
        absent = np.isnan(scores.value) | np.isnan(answer[0])
        counted = self.counted(weight)
        rest = [absent * counted] + [absent * weight] * (self.threshold < 1)
        return np.vstack([np.where(absent, 0, answer * counted), *rest])

    def counted(self, weight: float) -> float:
        return weight if self.method.startswith("weighted") else 1.0

    def result(self, totals: Floats, counted: Floats, weights: Floats, invalid: Mask) -> Scores:
        """`counted` and `weights` are those of all the segments that each row was for."""
        answers, absent = totals[: len(self.labels) or 1], totals[len(self.labels) or 1]
        present = counted - absent
        lost = present <= 1e-12 * counted
        if self.on_missing == "continue" and self.method in _VOTES:
            lost |= absent > answers.max(axis=0)
        elif self.on_missing != "skipSegment":
            lost |= absent > 0
        if self.threshold < 1:
            lost |= totals[-1] > self.threshold * weights
        if self.method not in ("sum", "weightedSum"):
            answers = answers / present
        if self.labels:
            return Scores.likeliest(answers, invalid).without(lost)
        return Scores.of(answers[0], invalid).without(lost)


def mining_model(compile_: Compile, model: Element, scope: Scope) -> Outcome:
    item = child(model, "Segmentation")
    function = choice(model, "functionName", _METHODS)
    rule = _Rule(
        function,
        choice(item, "multipleModelMethod", _METHODS[function]),
        choice(item, "missingPredictionTreatment", _ON_MISSING, "continue"),
        number(item, "missingThreshold", 1.0),
    )
    if not (parts := item.findall("Segment")):
        raise malformed(item, "has no Segment")
    for target in model.iterfind("Targets/Target") if rule.method in _PICKS else ():
        if key := rescales(target):  # the standard applies it, and jpmml does not
            raise unsupported(target, key, f"after {rule.method}")
    singled_out = {x.get("segmentId") for x in model.iterfind("Output/OutputField")} - {None}
    if rule.method not in (*_PICKS, *_MEDIANS) and not singled_out and all(map(_is_plain, parts)):
        return _forest(rule, parts, scope)

    segments = [_segment(compile_, rule, part, scope) for part in parts]
    final = _final(rule, parts, segments)
    rule = replace(rule, labels=_joined(scope, [x.labels for x in final]))
    combine, has_probability = _median if rule.method in _MEDIANS else _combined, bool(rule.labels)
    if rule.method in _PICKS:
        has_probability = any("probability" in x.details for x in final)
        heights = {"probability": len(rule.labels)} if has_probability else {}
        combine = partial(
            _first if rule.method == "selectFirst" else partial(_last, final), heights
        )
    needs = [step for segment in segments for step in segment.needs]
    step = scope.program.add(partial(combine, rule, segments), needs, 4 + len(rule.labels), True)
    ids = (part.get("id", str(place)) for place, part in enumerate(parts, 1))
    by_id = {id_: segment.spread for id_, segment in zip(ids, segments, strict=True)}
    details = frozenset(["probability"] * has_probability)
    return Outcome(step, function, rule.labels, details, segments=by_id)


def _segment(compile_: Compile, rule: _Rule, part: Element, scope: Scope) -> _Segment:
    chosen, reads = condition(child(part, *PREDICATES), scope)
    inner = scope.entered(member := child(part, *MODELS))
    outcome, weight = compile_(member, inner), number(part, "weight", 1.0)
    segment = _Segment(chosen, [*reads, outcome.step], outcome, outcome, weight)
    if part.find("True") is None:
        step = scope.program.add(segment.everywhere, segment.needs, is_lazy=True)
        segment = replace(segment, spread=replace(outcome, step=step))
    if rule.method == "modelChain":
        Outputs(member, inner, segment.spread).declare_in(scope, chosen, reads)
    else:
        _require_suited(rule, member, outcome.function, "probability" in outcome.details)
    return segment


def _final(rule: _Rule, parts: Sequence[Element], segments: Sequence[_Segment]) -> list[Outcome]:
    """Those whose scores can be the result. In a chain, each overrules the ones before it."""
    first = 0
    if rule.method == "modelChain":
        _require_suited(rule, child(parts[-1], *MODELS), segments[-1].outcome.function, True)
        first = max((i for i, part in enumerate(parts) if part.find("True") is not None), default=0)
    return [x.outcome for x in segments[first:] if x.outcome.function == rule.function]


def _is_plain(part: Element) -> bool:
    has_targets = part.find("TreeModel/Targets") is not None
    return part.find("True") is not None and part.find("TreeModel") is not None and not has_targets


def _require_suited(rule: _Rule, member: Element, function: str, has_probability: bool) -> None:
    if function != rule.function:
        raise unsupported(member, "functionName", f"within a {rule.function} by {rule.method}")
    if rule.method in _AVERAGES and function != "regression" and not has_probability:
        raise malformed(member, "gives no probabilities to average")


def _joined(scope: Scope, labels: Sequence[Sequence[Level]]) -> tuple[Level, ...]:
    return scope.target.in_order(label for own in labels for label in own)


def _forest(rule: _Rule, parts: Sequence[Element], scope: Scope) -> Outcome:
    decisions, trees, count = Decisions(), [], 0
    for part in parts:
        member = child(part, *MODELS)
        trees.append(tree := plant(member, scope.entered(member), decisions, count))
        count += len(tree.endings)
        _require_suited(
            rule, member, member.attrib["functionName"], "probability" in tree.scores.details
        )
    rule = replace(rule, labels=_joined(scope, [tree.labels for tree in trees]))
    scope.reserve(16 * count * len(rule.labels))
    weights = [number(part, "weight", 1.0) for part in parts]
    ballots = [
        rule.ballots(rule.aligned(tree.scores, tree.labels), weight)
        for tree, weight in zip(trees, weights, strict=True)
    ]
    outcomes = np.ascontiguousarray(np.hstack(ballots).T)
    walker = decisions.walker(scope, [tree.root for tree in trees])
    counted, weight = np.array([sum(map(rule.counted, weights))]), np.array([sum(weights)])

    def compute(fields: Fields) -> Scores:
        totals, invalid = walker.totals(fields, outcomes)
        return rule.result(totals, counted, weight, invalid)

    step = scope.program.add(compute, walker.steps, 4 + len(rule.labels) + len(walker.steps))
    return Outcome(step, rule.function, rule.labels, frozenset(["probability"] * bool(rule.labels)))


def _combined(rule: _Rule, segments: Sequence[_Segment], fields: Fields) -> Scores:
    totals = np.zeros(((len(rule.labels) or 1) + 1 + (rule.threshold < 1), fields.count))
    (counted, weights), invalid = np.zeros((2, fields.count)), np.zeros(fields.count, bool)
    for segment in segments:
        chosen, spoilt, scores = segment.scores(fields)
        rows = slice(None) if len(chosen) == fields.count else chosen
        totals[:, rows] += rule.ballots(
            rule.aligned(scores, segment.outcome.labels), segment.weight
        )
        counted[rows] += rule.counted(segment.weight)
        weights[rows] += segment.weight
        invalid |= spoilt
        invalid[rows] |= scores.invalid
    return rule.result(totals, counted, weights, invalid)


def _median(rule: _Rule, segments: Sequence[_Segment], fields: Fields) -> Scores:
    """The value at which the weights reach their half. Only a plain median lies between two."""
    mean = _combined(rule, segments, fields)  # which knows the rows that have no result
    values = np.array([segment.everywhere(fields).value for segment in segments])
    order, rows = values.argsort(axis=0), np.arange(fields.count)
    values = values[order, rows]
    weights = np.array([rule.counted(segment.weight) for segment in segments])
    passed = (weights[order] * ~np.isnan(values)).cumsum(axis=0)
    low, high = (values[x(passed, passed[-1] / 2).argmax(axis=0), rows] for x in (ge, gt))
    middle = (low + high) / 2 if rule.method == "median" else low
    return Scores.of(middle, mean.invalid).without(np.isnan(mean.value))


def _first(
    heights: dict[str, int], rule: _Rule, segments: Sequence[_Segment], fields: Fields
) -> Scores:
    result, is_open = Scores.blank(fields.count, heights), np.ones(fields.count, bool)
    for segment in segments:
        rows, invalid = segment.chosen(fields)
        result.invalid[invalid & is_open] = True
        rows = rows[is_open[rows]]
        scores = fields.within(rows)[segment.outcome.step]
        result.put(rows, rule.aligned(scores, segment.outcome.labels))
        is_open[rows] = np.isnan(scores.value) if rule.on_missing == "skipSegment" else False
    return result


def _last(
    final: Sequence[Outcome],
    heights: dict[str, int],
    rule: _Rule,
    segments: Sequence[_Segment],
    fields: Fields,
) -> Scores:
    result, lost = Scores.blank(fields.count, heights), np.zeros(fields.count, bool)
    for segment in segments:
        rows, invalid, scores = segment.scores(fields)
        result.invalid[invalid & ~lost] = True
        scores = replace(scores, invalid=scores.invalid & ~lost[rows])
        if rule.on_missing == "returnMissing":
            lost[rows] |= np.isnan(scores.value)
        if segment.outcome in final:
            result.put(rows, rule.aligned(scores, segment.outcome.labels))
        else:
            result.put(rows, Scores(np.full(len(rows), np.nan), scores.invalid))
    return result.without(lost)
