"""Time to score a DataFrame with a PMML file that is loaded already.

The GLM is the `insurance` model, as tildefit exports it. The forests are scikit-learn's, of 100
trees grown in full on 20,000 rows of 20 numbers, and written out here. Probabilities agree to 1e-9.
jpmml-evaluator is too slow for the full row count, so its cases have 20,000 rows.
"""

import tempfile
from functools import cache, partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import jpmml_evaluator
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

import tildefit
from tildefit.pmml.elements import element, written

from .. import workloads
from ..harness import Case, Entrant

FOLDER = tempfile.TemporaryDirectory()


def node_of(tree: Any, number: int, predicate: Element) -> Element:
    if tree.children_left[number] < 0:
        shares = enumerate(tree.value[number, 0].tolist())
        counts = (element("ScoreDistribution", value=k, recordCount=x) for k, x in shares)
        return element("Node", predicate, *counts, score=tree.value[number, 0].argmax())
    test = {"field": f"x{tree.feature[number]}", "operator": "lessOrEqual"}
    # The largest float that passes, since scikit-learn rounds its input but not its thresholds.
    limit = np.float32(threshold := tree.threshold[number])
    limit = limit if limit <= threshold else np.nextafter(limit, np.float32(-np.inf))
    low = element("SimplePredicate", **test, value=float(limit))
    children = (tree.children_left[number], low), (tree.children_right[number], element("True"))
    return element("Node", predicate, *(node_of(tree, *x) for x in children))


@cache
def forest(**options: Any) -> tuple[Any, Path]:
    data = workloads.measurements(20_000, seed=0)
    noise = np.random.default_rng(0).standard_normal(len(data))
    y = np.digitize(data.x0 * data.x1 + data.x2 - abs(data.x3) + noise, [-1.5, 0.5])
    model = RandomForestClassifier(random_state=0, n_jobs=-1, **options).fit(data, y)
    schema = element("MiningSchema", *(element("MiningField", name=x) for x in data))
    trees = (
        element(
            "TreeModel", schema, node_of(x.tree_, 0, element("True")), functionName="classification"
        )
        for x in model.estimators_
    )
    segments = (element("Segment", element("True"), tree) for tree in trees)
    outputs = (
        element("OutputField", name=f"p{k}", feature="probability", value=k, dataType="double")
        for k in range(3)
    )
    fields = (element("DataField", name=x, optype="continuous", dataType="float") for x in data)
    parts = (
        element("Output", *outputs),
        element("Segmentation", *segments, multipleModelMethod="average"),
    )
    root = element(
        "PMML",
        element("Header"),
        element("DataDictionary", *fields),
        element("MiningModel", schema, *parts, functionName="classification"),
        version="4.4",
        xmlns="http://www.dmg.org/PMML-4_4",
    )
    (path := Path(FOLDER.name, f"forest{len(options)}.pmml")).write_bytes(written(root))
    return model, path


@cache
def glm() -> tuple[Any, Path]:
    job = workloads.insurance(200_000)
    model = tildefit.fit(job.formula, job.data, family=job.family)
    model.to_pmml(path := Path(FOLDER.name, "glm.pmml"))
    return model, path


read_pmml, make_evaluator = cache(tildefit.read_pmml), cache(jpmml_evaluator.make_evaluator)


def ours(source: Any, data: pd.DataFrame) -> Any:
    model = read_pmml(source()[1])
    return model.predict_proba(data) if model.classes else model.predict(data)


def jpmml(source: Any, data: pd.DataFrame) -> Any:
    results = make_evaluator(str(source()[1])).evaluateAll(data)
    return results["claims"] if "claims" in results else results[["p0", "p1", "p2"]]


def sklearn(source: Any, data: pd.DataFrame) -> Any:
    return source()[0].predict_proba(data)


def difference(ours: Any, theirs: Any) -> str | None:
    return None if np.allclose(ours, theirs, 1e-9, 1e-12) else "the scores differ"


def case(name: str, source: Any, peer: Any, target: float, rows: int) -> Case:
    def make(rows: int = rows) -> pd.DataFrame:
        if source is glm:
            return workloads.insurance(rows, seed=9).data.drop(columns="claims")
        return workloads.measurements(rows, seed=0)

    theirs = Entrant(peer.__name__, partial(peer, source))
    return Case(
        name,
        Entrant("tildefit", partial(ours, source)),
        [theirs],
        difference,
        target,
        workload=make,
    )


small_forest = partial(forest, n_estimators=15, max_leaf_nodes=115)

CASES = [
    case("glm", glm, jpmml, 20, 20_000),
    case("forest", forest, jpmml, 20, 20_000),
    case("small forest", small_forest, jpmml, 20, 20_000),
    case("forest, 200,000 rows", forest, sklearn, 1, 200_000),
    case("small forest, 200,000 rows", small_forest, sklearn, 1, 200_000),
    case("forest, 200 rows", forest, sklearn, 1, 200),
]
