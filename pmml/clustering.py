"""ClusteringModel: the center that is nearest, or most alike."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from tildefit.formula.functions.kinds import numbers
from tildefit.pmml.elements import child, choice, is_set, items_of, malformed, number, numbers_in
from tildefit.pmml.program import Fields
from tildefit.pmml.scope import Scope
from tildefit.pmml.scores import Outcome, Scores, highest
from tildefit.pmml.values import unmarked
from tildefit.pmml.vocabulary import DISTANCES, SIMILARITIES
from tildefit.runtime.arrays import Floats
from tildefit.tables.columns import Level
from tildefit.tables.levels import read_number

_COMPARISONS: dict[str, Callable[[Floats, float], Any]] = {
    "absDiff": lambda gap, _: np.abs(gap, out=gap),
    "gaussSim": lambda gap, scale: np.exp2(-((gap / scale) ** 2)),
    "delta": lambda gap, _: (gap != 0) * 1.0,
    "equal": lambda gap, _: (gap == 0) * 1.0,
}
_EXPONENTS = {"squaredEuclidean": 2.0, "euclidean": 2.0, "cityBlock": 1.0, "chebychev": 1.0}
_CELLS = ("00", "01", "10", "11")  # a row's bit, then a center's
_RATIOS = {
    "simpleMatching": ((1, 0, 0, 1), (1, 1, 1, 1)),
    "jaccard": ((0, 0, 0, 1), (0, 1, 1, 1)),
    "tanimoto": ((1, 0, 0, 1), (1, 2, 2, 1)),
}


def clustering_model(model: Element, scope: Scope) -> Outcome:
    choice(model, "functionName", ["clustering"])
    choice(model, "modelClass", ["centerBased"])
    comparison = child(model, "ComparisonMeasure")
    measure = child(comparison, *DISTANCES, *SIMILARITIES)
    sign = -1 if choice(comparison, "kind", ("distance", "similarity")) == "distance" else 1
    items = [x for x in model.iterfind("ClusteringField") if is_set(x, "isCenterField", True)]
    clusters = model.findall("Cluster")
    if not items or not clusters:
        raise malformed(model, "needs a ClusteringField and a Cluster")
    centers = np.array([_vector(cluster, len(items)) for cluster in clusters])
    steps = [scope.numeric(item) for item in items]
    if measure.tag in DISTANCES:
        affinities = _distances(model, comparison, measure, items, centers)
    else:
        given = ([number(measure, f"{x}{cell}-parameter") for cell in _CELLS] for x in "cd")
        affinities = partial(_similarities, np.array(_RATIOS.get(measure.tag) or [*given]), centers)

    def compute(fields: Fields) -> Scores:
        columns, invalid = unmarked(fields[step] for step in steps)
        affinity = affinities([numbers(column) for column in columns])
        return Scores.of(highest(sign * affinity), invalid, affinity=affinity)

    ids = [x.get("id", str(place)) for place, x in enumerate(clusters, 1)]
    if len(set(ids)) < len(ids):
        raise malformed(model, "has two clusters with one id")
    are_numbers = all(x.isdecimal() and str(read_number(x)) == x and len(x) < 18 for x in ids)
    labels: tuple[Level, ...] = tuple(map(int, ids) if are_numbers else ids)
    names = tuple(x.get("name", id_) for x, id_ in zip(clusters, ids, strict=True))
    step = scope.program.add(compute, steps, 4 * len(clusters))
    return Outcome(step, "clustering", labels, frozenset(["affinity"]), names)


def _vector(item: Element, length: int) -> list[float]:
    values = numbers_in(item, items_of(child(item, "Array")))
    if len(values) != length:
        raise malformed(item, f"has {len(values)} numbers for {length} fields")
    return values


def _distances(
    model: Element, comparison: Element, measure: Element, items: Sequence[Element], centers: Floats
) -> Callable[[Sequence[Floats]], Floats]:
    """Fields that are missing are left out, and the rest are scaled up to make up for them."""
    usual = choice(comparison, "compareFunction", _COMPARISONS, "absDiff")
    names = [choice(item, "compareFunction", _COMPARISONS, usual) for item in items]
    scales = [
        number(x, "similarityScale") if name == "gaussSim" else 1
        for x, name in zip(items, names, strict=True)
    ]
    weights = [number(item, "fieldWeight", 1.0) for item in items]
    exponent = _EXPONENTS.get(measure.tag) or number(measure, "p-parameter")
    if exponent <= 0:
        raise malformed(measure, "needs a p-parameter above 0")
    stated = model.find("MissingValueWeights")
    shares = [1.0] * len(items) if stated is None else _vector(stated, len(items))
    gather = np.maximum if measure.tag == "chebychev" else np.add

    def distances(columns: Sequence[Floats]) -> Floats:
        total, present = np.zeros((len(centers), len(columns[0]))), np.zeros(len(columns[0]))
        for j, column in enumerate(columns):
            terms = _COMPARISONS[names[j]](column - centers[:, j, None], scales[j])
            terms **= exponent
            terms *= weights[j]
            terms[:, absent := np.isnan(column)] = 0
            gather(total, terms, out=total)
            present += ~absent * shares[j]
        total *= sum(shares) / present
        return total if measure.tag == "squaredEuclidean" else total ** (1 / exponent)

    return distances


def _similarities(ratio: Floats, centers: Floats, columns: Sequence[Floats]) -> Floats:
    bits = np.array(columns)
    counts = [(centers == int(x[1])) @ (bits == int(x[0])).astype(float) for x in _CELLS]
    above, below = np.tensordot(ratio, counts, 1)
    result: Floats = above / below
    return result
