"""GeneralRegressionModel: parameters that are products of cells, under a link."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from tildefit.pmml.elements import (
    attribute,
    child,
    choice,
    items_of,
    malformed,
    number,
    numbers_in,
    unsupported,
)
from tildefit.pmml.expressions import tabulated
from tildefit.pmml.linear import (
    CHANCES,
    Mean,
    Predictors,
    Product,
    cumulative,
    level_of,
    linear_outcome,
    softmax,
    with_rest,
)
from tildefit.pmml.scope import Scope
from tildefit.pmml.scores import Outcome
from tildefit.pmml.values import constant
from tildefit.runtime.arrays import Floats
from tildefit.tables.columns import Level

_MEANS: dict[str, Mean] = {"identity": np.positive, "log": np.exp, **CHANCES}
_MEANS["logc"] = lambda eta: -np.expm1(eta)
_LINEAR = ("regression", "generalLinear", "generalizedLinear")
_KINDS = {
    "regression": _LINEAR,
    "classification": ("generalizedLinear", "multinomialLogistic", "ordinalMultinomial"),
}


def general_regression_model(model: Element, scope: Scope) -> Outcome:
    function = choice(model, "functionName", _KINDS)
    kind = choice(model, "modelType", _KINDS[function])
    labels = _classes(model, scope, kind) if function == "classification" else []
    predictors = Predictors(len(labels) or 1, _cell_terms(model, scope, labels), scope, True)
    takes = {"generalizedLinear": ("offset", "trials"), "ordinalMultinomial": ("offset",)}
    given: dict[str, Any] = {"offset": 0.0, "trials": 1.0}
    steps = {}
    for name, neutral in given.items():
        given[name] = number(model, f"{name}Value", neutral)
        if f"{name}Variable" in model.attrib:
            steps[name] = scope.numeric(model, f"{name}Variable")
        # Scorers disagree on whether these count, so no answer would be safe.
        if (name in steps or given[name] != neutral) and name not in takes.get(kind, ()):
            raise unsupported(
                model, name + ("Variable" if name in steps else "Value"), f"of type {kind}"
            )
    mean: Mean = np.positive
    if kind == "multinomialLogistic":
        mean = softmax
    elif kind == "ordinalMultinomial":
        mean = partial(cumulative, CHANCES[choice(model, "cumulativeLink", CHANCES)])
    elif kind == "generalizedLinear":
        mean = partial(with_rest, _link(model)) if labels else _link(model)
    elif model.get("linkFunction", "identity") != "identity":
        raise unsupported(model, "linkFunction", f"of type {kind}")

    def finish(eta: Floats, *columns: Floats) -> Floats:
        values = given | dict(zip(steps, columns, strict=True))
        means = mean(eta + values["offset"])
        return means if labels else means * values["trials"]

    return linear_outcome(scope, predictors, labels, finish, *steps.values())


def _link(model: Element) -> Mean:
    name = choice(model, "linkFunction", (*_MEANS, "power", "oddspower", "negbin"))
    if name in _MEANS:
        return _MEANS[name]
    if name == "negbin":
        shape = number(model, "distParameter")
        return lambda eta: 1 / (shape * np.expm1(-eta))
    if not (power := number(model, "linkParameter")):
        return _MEANS["log" if name == "power" else "logit"]
    if name == "power":
        return lambda eta: eta ** (1 / power)
    return lambda eta: 1 / (1 + (1 + power * eta) ** (-1 / power))


def _classes(model: Element, scope: Scope, kind: str) -> list[Level]:
    """With the reference class last."""
    target = scope.target
    named = [
        x.attrib["targetCategory"] for x in model.iterfind("ParamMatrix/PCell[@targetCategory]")
    ]
    reference = [x for x in [model.get("targetReferenceCategory")] if x is not None]
    labels = list(target.labels([*target.declared, *named, *reference]))
    if len(labels) < 2 or (kind == "generalizedLinear" and len(labels) > 2):
        raise malformed(model, f"cannot be of type {kind} with {len(labels)} classes")
    if kind != "ordinalMultinomial":
        fitted = set(map(target.label, named))
        unnamed = [*map(target.label, reference), *(x for x in labels if x not in fitted)]
        if not unnamed or (not named and not reference and model.find("*/PCell") is not None):
            raise malformed(model, "does not say which class is the reference")
        labels.append(labels.pop(labels.index(unnamed[0] if named or reference else labels[-1])))
    return labels


def _cell_terms(
    model: Element, scope: Scope, labels: Sequence[Level]
) -> Iterable[tuple[int, Product, float]]:
    factors = {attribute(x, "name"): x for x in model.iterfind("FactorList/Predictor")}
    covariates = {attribute(x, "name") for x in model.iterfind("CovariateList/Predictor")}
    parameters = {attribute(x, "name") for x in child(model, "ParameterList").iterfind("Parameter")}
    contrasts = {
        x: _Contrasts(item, scope) for x, item in factors.items() if item.find("Matrix") is not None
    }

    def class_of(cell: Element) -> Level | None:
        if attribute(cell, "parameterName") not in parameters:
            raise malformed(cell, f"names {cell.get('parameterName')!r:.80}, which is no Parameter")
        text = cell.get("targetCategory")
        return scope.target.label(text) if labels and text is not None else None

    products: dict[tuple[str, Level | None], Product] = defaultdict(Product)
    for cell in child(model, "PPMatrix").iterfind("PPCell"):
        name, key = (
            attribute(cell, "predictorName"),
            (attribute(cell, "parameterName"), class_of(cell)),
        )
        powers, levels = products[key]
        if name in contrasts:
            powers += ((contrasts[name].column(cell), 1.0),)
        elif name in factors:
            levels += (level_of(cell, "predictorName", scope),)
        elif name in covariates:
            powers += ((scope.numeric(cell, "predictorName"), number(cell, "value")),)
        else:
            raise malformed(cell, f"names {name!r:.80}, which is neither a factor nor a covariate")
        products[key] = Product(powers, levels)
    for cell in child(model, "ParamMatrix").iterfind("PCell"):
        own, name, beta = class_of(cell), cell.attrib["parameterName"], number(cell, "beta")
        if (
            own is not None
            and own == labels[-1]
            and beta
            and model.get("modelType") != "multinomialLogistic"
        ):
            raise malformed(cell, "gives the reference class a coefficient")
        for place, label in enumerate(labels[: -1 if own is None else None] or [None]):
            if own in (None, label):
                yield place, products.get((name, label)) or products[name, None], beta


class _Contrasts:
    """A factor's Matrix has a row for each category, and a PPCell picks a column by a category."""

    def __init__(self, predictor: Element, scope: Scope) -> None:
        matrix, self.scope, self.field = (
            child(predictor, "Matrix"),
            scope,
            scope[predictor.attrib["name"]],
        )
        choice(matrix, "kind", ["any"], "any")
        self.rows = [numbers_in(x, items_of(x)) for x in matrix.iterfind("Array")]
        self.categories = [
            constant(x, attribute(x, "value"), self.field.type)
            for x in predictor.iterfind("*/Category")
        ] or (self.field.domain.listed("valid") if self.field.domain else [])
        if len(self.rows) != len(self.categories):
            raise malformed(predictor, "needs a row of its Matrix for each category")
        self._columns: dict[int, str] = {}

    def column(self, cell: Element) -> str:
        value = constant(cell, attribute(cell, "value"), self.field.type)
        place = self.categories.index(value) if value in self.categories else len(self.categories)
        if place >= min(map(len, self.rows), default=0):
            raise malformed(cell, f"has {value!r:.80}, for which the Matrix has no column")
        if place not in self._columns:
            found = tabulated(self.field, self.categories, [row[place] for row in self.rows])
            self._columns[place] = self.scope.program.define(found.node)
        return self._columns[place]
