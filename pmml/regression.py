"""RegressionModel: a table of terms for the mean, or for each class."""

from collections.abc import Iterable
from functools import partial
from xml.etree.ElementTree import Element

import numpy as np

from tildefit.pmml.elements import (
    attribute,
    child,
    choice,
    malformed,
    number,
)
from tildefit.pmml.linear import (
    CHANCES,
    Mean,
    Predictors,
    Product,
    cumulative,
    level_of,
    linear_outcome,
    shares,
    softmax,
    with_rest,
)
from tildefit.pmml.scope import Scope
from tildefit.pmml.scores import Outcome

_NORMALISED: dict[str, Mean] = {"none": np.positive, "exp": np.exp, "softmax": CHANCES["logit"]}
_NORMALISED |= CHANCES


def regression_model(model: Element, scope: Scope) -> Outcome:
    function = choice(model, "functionName", ("regression", "classification"))
    tables = (
        model.findall("RegressionTable")
        if function != "regression"
        else [child(model, "RegressionTable")]
    )
    terms = ((n, *term) for n, table in enumerate(tables) for term in _table_terms(table, scope))
    predictors = Predictors(len(tables), terms, scope, strict=False)
    if function == "regression":
        mean = _NORMALISED[choice(model, "normalizationMethod", _NORMALISED, "none")]
        return linear_outcome(scope, predictors, (), mean)
    labels = [scope.target.label(attribute(table, "targetCategory")) for table in tables]
    if len(set(labels)) < max(len(labels), 2):
        raise malformed(model, "needs a RegressionTable for each of two or more classes")
    way = cumulative if scope.target.is_ordinal else with_rest
    ways: dict[str, Mean] = {"none": partial(way, np.positive)}
    if len(labels) == 2 or scope.target.is_ordinal:
        ways |= {name: partial(way, mean) for name, mean in CHANCES.items()}
    else:  # one against the rest
        ways["logit"] = lambda eta: shares(CHANCES["logit"](eta))
    if not scope.target.is_ordinal:
        ways |= {"softmax": softmax, "simplemax": shares}
    return linear_outcome(
        scope, predictors, labels, ways[choice(model, "normalizationMethod", ways, "none")]
    )


def _table_terms(table: Element, scope: Scope) -> Iterable[tuple[Product, float]]:
    yield Product(), number(table, "intercept")
    for item in table:
        match item.tag:
            case "NumericPredictor":
                product = Product(((scope.numeric(item, "name"), number(item, "exponent", 1.0)),))
            case "CategoricalPredictor":
                product = Product(levels=(level_of(item, "name", scope),))
            case "PredictorTerm":
                parts = (scope.expressions.compiled(x) for x in item.iterfind("FieldRef"))
                nodes = (scope.expressions.numeric(part, item).node for part in parts)
                product = Product(tuple((scope.program.define(node), 1.0) for node in nodes))
            case _:
                continue
        yield product, number(item, "coefficient")
