"""NaiveBayesModel. An input that is missing, or that training did not count, says nothing."""

from collections.abc import Callable, Sequence
from xml.etree.ElementTree import Element

import numpy as np

from tildefit.formula.functions import FUNCTIONS
from tildefit.formula.functions.kinds import numbers
from tildefit.pmml.elements import attribute, child, choice, malformed, number
from tildefit.pmml.linear import softmax
from tildefit.pmml.program import Fields
from tildefit.pmml.scope import Scope
from tildefit.pmml.scores import Outcome, Scores
from tildefit.pmml.values import Lookup, constant, unmarked
from tildefit.runtime.arrays import Floats
from tildefit.tables.columns import Column, Level

Evidence = Callable[[Column], Floats]
"""Classes by rows: the log of a value's probability."""


def naive_bayes_model(model: Element, scope: Scope) -> Outcome:
    choice(model, "functionName", ["classification"])
    threshold = number(model, "threshold")
    output = child(child(model, "BayesOutput"), "TargetValueCounts")
    labels = scope.target.labels(attribute(x, "value") for x in output.iterfind("TargetValueCount"))
    if not labels:
        raise malformed(output, "is empty")
    places = {label: place for place, label in enumerate(labels)}
    priors = np.log(_counts(output, scope, places))[:, None]
    steps, evidence = [], []
    for item in child(model, "BayesInputs").iterfind("BayesInput"):
        found = scope[attribute(item, "fieldName")]
        if (derived := item.find("DerivedField")) is not None:
            found = scope.expressions.derived(derived)
        if item.find("TargetValueStats") is None:
            evidence.append(_counted(item, found.type, scope, places, threshold))
        else:
            found = scope.expressions.numeric(found, item)
            evidence.append(_distributed(item, scope, labels, threshold))
        steps.append(scope.program.define(found.node))

    def compute(fields: Fields) -> Scores:
        columns, invalid = unmarked(fields[step] for step in steps)
        logs = priors.repeat(fields.count, axis=1)
        for of, column in zip(evidence, columns, strict=True):
            logs += of(column)
        return Scores.likeliest(softmax(logs), invalid)

    step = scope.program.add(compute, steps, 4 * len(labels))
    return Outcome(step, "classification", labels, frozenset(["probability"]))


def _counts(item: Element, scope: Scope, places: dict[Level, int]) -> Floats:
    scope.reserve(24 * len(places))
    counts = np.zeros(len(places))
    for count in item.iterfind("TargetValueCount"):
        if (label := scope.target.label(attribute(count, "value"))) not in places:
            raise malformed(count, f"counts {label!r:.80}, which is not a class")
        counts[places[label]] = number(count, "count")
    return counts


def _counted(
    item: Element, type_: str, scope: Scope, places: dict[Level, int], threshold: float
) -> Evidence:
    pairs = item.findall("PairCounts")
    lookup = Lookup([constant(pair, attribute(pair, "value"), type_) for pair in pairs])
    rows = [_counts(child(pair, "TargetValueCounts"), scope, places) for pair in pairs]
    counts = np.reshape(rows, (len(pairs), len(places)))
    logs = np.log(np.where(counts > 0, counts / counts.sum(axis=0), threshold))
    table = np.vstack([logs, np.zeros(len(places))]).T.copy()
    return lambda column: table.take(lookup(column), axis=1)


def _distributed(
    item: Element, scope: Scope, labels: Sequence[Level], threshold: float
) -> Evidence:
    stats = item.iterfind("TargetValueStats/TargetValueStat")
    by_class = {scope.target.label(attribute(x, "value")): x for x in stats}
    if set(by_class) != set(labels):
        raise malformed(item, "needs a TargetValueStat for each class")
    laws = []
    for label in labels:
        law = child(by_class[label], "GaussianDistribution", "PoissonDistribution")
        is_normal = law.tag == "GaussianDistribution"
        if (spread := number(law, "variance" if is_normal else "mean")) <= 0:
            raise malformed(item, f"has a variance of {spread:g} for {label!r:.80}")
        density = FUNCTIONS["dnorm" if is_normal else "dpois"].evaluate
        laws.append((density, [number(law, "mean"), spread**0.5][: 1 + is_normal]))

    def evidence(column: Column) -> Floats:
        x = numbers(column)
        logs = np.array([density(x, *parameters, log=True) for density, parameters in laws])
        return np.where(np.isnan(x), 0, np.maximum(logs, np.log(threshold)))

    return evidence
