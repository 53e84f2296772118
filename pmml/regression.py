"""RegressionModel and GeneralRegressionModel: from linear predictors to scores."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias
from xml.etree.ElementTree import Element

import numpy as np

from tildefit.formula.functions.kinds import numbers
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
from tildefit.pmml.program import Fields
from tildefit.pmml.scope import Scope
from tildefit.pmml.scores import Outcome, Scores, places_among
from tildefit.pmml.values import Lookup, constant, either, unmarked
from tildefit.runtime.arrays import Floats
from tildefit.stats.links import LINKS
from tildefit.tables.columns import Level, is_missing

Mean: TypeAlias = Callable[[Floats], Floats]

_CHANCES: dict[str, Mean] = {
    **{name: LINKS[name].mu for name in ("logit", "probit", "cloglog", "cauchit")},
    "loglog": lambda eta: np.exp(-np.exp(-eta)),
}
_MEANS: dict[str, Mean] = {"identity": np.positive, "log": np.exp, **_CHANCES}
_MEANS["logc"] = lambda eta: -np.expm1(eta)
_NORMALISED = _CHANCES | {
    "none": _MEANS["identity"],
    "exp": _MEANS["log"],
    "softmax": _MEANS["logit"],
}
_LINEAR = ("regression", "generalLinear", "generalizedLinear")
_KINDS = {
    "regression": _LINEAR,
    "classification": ("generalizedLinear", "multinomialLogistic", "ordinalMultinomial"),
}


class _Product(NamedTuple):
    powers: tuple[tuple[str, float], ...] = ()
    """Steps, each with its exponent."""
    levels: tuple[tuple[str, Level], ...] = ()
    """Steps, each with the value that it must have."""


class _Predictors:
    """Several linear predictors. The terms in the same fields share one table of coefficients."""

    def __init__(
        self, count: int, terms: Iterable[tuple[int, _Product, float]], scope: Scope, strict: bool
    ) -> None:
        """With `strict`, a missing factor leaves no result. Otherwise it matches no level."""
        groups: dict[Any, dict[tuple[Level, ...], Floats]] = defaultdict(dict)
        for predictor, (powers, levels), coefficient in terms:
            levels = tuple(sorted(levels, key=lambda pair: pair[0]))
            table = groups[powers, tuple(step for step, _ in levels)]
            if (key := tuple(value for _, value in levels)) not in table:
                scope.reserve(16 * count)
                table[key] = np.zeros(count)
            table[key][predictor] += coefficient
        self.count = count
        self._groups = [
            (
                powers,
                factors,
                Lookup(*zip(*table, strict=True)) if factors else None,
                np.array([*table.values(), np.zeros(count)]).T.copy(),
            )
            for (powers, factors), table in groups.items()
        ]
        factors = dict.fromkeys(step for _, own in groups for step in own)
        self._required = list(factors) if strict else []
        self.steps = list(factors | dict.fromkeys(step for own, _ in groups for step, _ in own))

    def __call__(self, fields: Fields) -> tuple[Floats, Any]:
        """Predictors by rows, and the invalid rows."""
        values, invalid = unmarked(fields[step] for step in self.steps)
        columns = dict(zip(self.steps, values, strict=True))
        eta = np.zeros((self.count, fields.count))
        for powers, factors, lookup, table in self._groups:
            own = table.take(lookup(*(columns[x] for x in factors)), 1) if lookup else table[:, :1]
            eta += reduce(np.multiply, (_raised(numbers(columns[x]), n) for x, n in powers), own)
        if (absent := either(is_missing(columns[step]) for step in self._required)).any():
            eta[:, absent] = np.nan
        return eta, invalid


def _raised(x: Floats, exponent: float) -> Floats:
    if exponent == 1:
        return x
    return np.where(np.isnan(x), x, x**exponent)  # NaN ** 0 would hide a missing value


def _outcome(
    scope: Scope,
    predictors: _Predictors,
    labels: Sequence[Level],
    finish: Callable[..., Floats],
    *more: str,
) -> Outcome:
    """`finish` is given the predictors, and the values of any `more` steps."""
    ordered = scope.target.in_order(labels)
    places = places_among(ordered, labels)

    def compute(fields: Fields) -> Scores:
        eta, invalid = predictors(fields)
        others, spoilt = unmarked(fields[step] for step in more)
        result = finish(eta, *map(numbers, others))
        if labels:  # a tie goes to the first table
            return Scores.likeliest(result, invalid | spoilt).relabelled(places, len(labels))
        return Scores.of(result[0], invalid | spoilt)

    step = scope.program.add(compute, [*predictors.steps, *more], 2 + 3 * len(labels))
    if labels:
        return Outcome(step, "classification", ordered, frozenset(["probability"]))
    return Outcome(step, "regression")


def _softmax(eta: Floats) -> Floats:
    return _shares(np.exp(eta - eta.max(axis=0)))


def _shares(amounts: Floats) -> Floats:
    shares: Floats = amounts / amounts.sum(axis=0)
    return shares


def _with_rest(mean: Mean, eta: Floats) -> Floats:
    """The last class has what the others leave."""
    chances = mean(eta[:-1]) + 0 * eta[-1]
    chances = chances.clip(0, 1) if len(eta) == 2 else chances
    return np.vstack([chances, 1 - chances.sum(axis=0)])


def _cumulative(mean: Mean, eta: Floats) -> Floats:
    chances: Floats = mean(eta[:-1]) + 0 * eta[-1]  # the last table can still lack an input
    return np.diff(chances, axis=0, prepend=0, append=1)


def regression_model(model: Element, scope: Scope) -> Outcome:
    function = choice(model, "functionName", _KINDS)
    tables = (
        model.findall("RegressionTable")
        if function != "regression"
        else [child(model, "RegressionTable")]
    )
    terms = ((n, *term) for n, table in enumerate(tables) for term in _table_terms(table, scope))
    predictors = _Predictors(len(tables), terms, scope, strict=False)
    if function == "regression":
        mean = _NORMALISED[choice(model, "normalizationMethod", _NORMALISED, "none")]
        return _outcome(scope, predictors, (), mean)
    labels = [scope.target.label(attribute(table, "targetCategory")) for table in tables]
    if len(set(labels)) < max(len(labels), 2):
        raise malformed(model, "needs a RegressionTable for each of two or more classes")
    way = _cumulative if scope.target.is_ordinal else _with_rest
    ways: dict[str, Mean] = {"none": partial(way, np.positive)}
    if len(labels) == 2 or scope.target.is_ordinal:
        ways |= {name: partial(way, mean) for name, mean in _CHANCES.items()}
    else:  # one against the rest
        ways["logit"] = lambda eta: _shares(_CHANCES["logit"](eta))
    if not scope.target.is_ordinal:
        ways |= {"softmax": _softmax, "simplemax": _shares}
    return _outcome(
        scope, predictors, labels, ways[choice(model, "normalizationMethod", ways, "none")]
    )


def _table_terms(table: Element, scope: Scope) -> Iterable[tuple[_Product, float]]:
    yield _Product(), number(table, "intercept")
    for item in table:
        match item.tag:
            case "NumericPredictor":
                product = _Product(((scope.numeric(item, "name"), number(item, "exponent", 1.0)),))
            case "CategoricalPredictor":
                product = _Product(levels=(_level(item, "name", scope),))
            case "PredictorTerm":
                parts = (scope.expressions.compiled(x) for x in item.iterfind("FieldRef"))
                nodes = (scope.expressions.numeric(part, item).node for part in parts)
                product = _Product(tuple((scope.program.define(node), 1.0) for node in nodes))
            case _:
                continue
        yield product, number(item, "coefficient")


def _level(item: Element, key: str, scope: Scope) -> tuple[str, Level]:
    step, found = scope.read(item, key)
    return step, constant(item, attribute(item, "value"), found.type)


def general_regression_model(model: Element, scope: Scope) -> Outcome:
    function = choice(model, "functionName", _KINDS)
    kind = choice(model, "modelType", _KINDS[function])
    labels = _classes(model, scope, kind) if function == "classification" else []
    predictors = _Predictors(len(labels) or 1, _cell_terms(model, scope, labels), scope, True)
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
        mean = _softmax
    elif kind == "ordinalMultinomial":
        mean = partial(_cumulative, _CHANCES[choice(model, "cumulativeLink", _CHANCES)])
    elif kind == "generalizedLinear":
        mean = partial(_with_rest, _link(model)) if labels else _link(model)
    elif model.get("linkFunction", "identity") != "identity":
        raise unsupported(model, "linkFunction", f"of type {kind}")

    def finish(eta: Floats, *columns: Floats) -> Floats:
        values = given | dict(zip(steps, columns, strict=True))
        means = mean(eta + values["offset"])
        return means if labels else means * values["trials"]

    return _outcome(scope, predictors, labels, finish, *steps.values())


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
) -> Iterable[tuple[int, _Product, float]]:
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

    products: dict[tuple[str, Level | None], _Product] = defaultdict(_Product)
    for cell in child(model, "PPMatrix").iterfind("PPCell"):
        name, key = (
            attribute(cell, "predictorName"),
            (attribute(cell, "parameterName"), class_of(cell)),
        )
        powers, levels = products[key]
        if name in contrasts:
            powers += ((contrasts[name].column(cell), 1.0),)
        elif name in factors:
            levels += (_level(cell, "predictorName", scope),)
        elif name in covariates:
            powers += ((scope.numeric(cell, "predictorName"), number(cell, "value")),)
        else:
            raise malformed(cell, f"names {name!r:.80}, which is neither a factor nor a covariate")
        products[key] = _Product(powers, levels)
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
