"""A design and its solution as a PMML document. The consumer is given the raw columns."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

from tildefit.formula.encoder import Encoder
from tildefit.formula.parser import parse_expression
from tildefit.formula.syntax import Name
from tildefit.pmml.elements import element
from tildefit.pmml.writing_design import DesignFields, Parameter
from tildefit.pmml.writing_expressions import required
from tildefit.pmml.writing_fields import output_field
from tildefit.runtime.arrays import Floats
from tildefit.runtime.limits import LEARNED_TEXT
from tildefit.stats.families import Family, NegativeBinomial
from tildefit.stats.kmeans import KMeansSolution
from tildefit.tables.columns import Level

_POWERS = {"sqrt": 0.5, "inverse": -1, "inverse_squared": -2}
_DISTRIBUTIONS = {"gaussian": "normal", "inverse_gaussian": "igauss", "negative_binomial": "negbin"}
# Scorers ignore an offset under the type "generalLinear".
_LINEAR = {"modelType": "generalizedLinear", "distribution": "normal", "linkFunction": "identity"}


class DesignWriter:
    """Writes one document, by the method that suits the model."""

    def __init__(self, encoder: Encoder, unseen: str) -> None:
        self._design = DesignFields(encoder, unseen)
        self._book, self._schema = self._design.book, encoder.schema

    def glm(self, family: Family, coefficients: Floats, classes: Sequence[Level]) -> Element:
        """With `classes`, the second is the event."""
        target = self._target(classes)
        if family.link.name == "cauchit":
            return self._with_cauchit(target, coefficients, classes)
        model = self._linear(target, coefficients[None], classes, **_settings_of(family))
        return self._document(model)

    def multinomial(self, coefficients: Floats, classes: Sequence[Level]) -> Element:
        target, odds = self._target(classes), coefficients[1:] - coefficients[0]
        return self._document(self._linear(target, odds, classes, modelType="multinomialLogistic"))

    def kmeans(self, solution: KMeansSolution) -> Element:
        """Scaling becomes the fields' weights, so the centers are in the columns' own units."""
        book, columns = self._book, self._design.columns()
        # A scorer would make up for a missing coordinate, where we give no cluster.
        columns[0] = required(self._design.is_complete(), columns[0])
        described = zip(columns, self._schema.columns, solution.divisors.tolist(), strict=True)
        fields = [
            element("ClusteringField", field=book.field(column, name), fieldWeight=divisor**-2)
            for column, name, divisor in described
        ]
        centers = (solution.centers * solution.divisors + solution.shifts).tolist()
        ids = range(len(centers))
        model = element(
            "ClusteringModel",
            book.mining_schema(None),
            book.cluster(ids),
            element("ComparisonMeasure", element("squaredEuclidean"), kind="distance"),
            *fields,
            *map(_cluster, ids, centers, solution.counts.tolist()),
            functionName="clustering",
            modelClass="centerBased",
            numberOfClusters=len(centers),
        )
        return self._document(model)

    def _document(self, model: Element) -> Element:
        return self._book.document(model, self._schema.formula, self._book.derived)

    def _target(self, classes: Sequence[Level]) -> str:
        response = self._schema.response
        assert response
        node = parse_expression(response.expression, LEARNED_TEXT)
        name = self._book.unique(node.name if isinstance(node, Name) else response.label)
        self._book.target(name, classes)
        return name

    def _linear(
        self, target: str | None, coefficients: Floats, classes: Sequence[Level], **settings: object
    ) -> Element:
        """`coefficients` has a row for each class but the first, or the one row of a regression."""
        parameters = {f"p{n}": x for n, x in enumerate(self._design.parameters(coefficients))}
        labels = (element("Parameter", name=name, label=x.label) for name, x in parameters.items())
        # JPMML misreads this unless it is text, and finds the class that has no PCells itself.
        reference = classes[0] if classes and isinstance(classes[0], str) else None
        return element(
            "GeneralRegressionModel",
            self._book.mining_schema(target),
            self._book.probabilities(classes),
            element("ParameterList", *labels),
            _predictor_list("FactorList", self._design.predictors(factors=True)),
            _predictor_list("CovariateList", self._design.predictors(factors=False)),
            _cell_matrix(parameters),
            _coefficient_matrix(parameters, classes[1:] or [None]),
            functionName=_function(classes),
            targetReferenceCategory=reference,
            offsetVariable=self._design.offset(),
            **settings,
        )

    def _with_cauchit(self, target: str, coefficients: Floats, classes: Sequence[Level]) -> Element:
        """A chain of the linear predictor and the link.

        Only a RegressionModel has this link, and alone it would take a missing factor for the base.
        """
        book, linear = self._book, self._linear(None, coefficients[None], (), **_LINEAR)
        eta = book.unique("linear predictor")
        linear[1:1] = [
            element("Output", output_field(eta, "double", "predictedValue", isFinalResult=False)),
            element("LocalTransformations", *book.derived),
        ]
        base, event = classes or (None, None)
        slope = element("NumericPredictor", name=eta, coefficient=1)
        link = element(
            "RegressionModel",
            book.mining_schema(target, [eta]),
            book.probabilities(classes),
            element("RegressionTable", slope, intercept=0, targetCategory=event),
            element("RegressionTable", intercept=0, targetCategory=base) if classes else None,
            functionName=_function(classes),
            normalizationMethod="cauchit",
        )
        chain = element(
            "Segmentation",
            *(element("Segment", element("True"), x) for x in (linear, link)),
            multipleModelMethod="modelChain",
            missingPredictionTreatment="returnMissing",
        )
        fields = book.mining_schema(target)
        model = element("MiningModel", fields, chain, functionName=_function(classes))
        return book.document(model, self._schema.formula, [])


def _function(classes: Sequence[Level]) -> str:
    return "classification" if classes else "regression"


def _settings_of(family: Family) -> dict[str, object]:
    """PMML has no quasi families, but only the link affects a score."""
    name, link = family.name.removeprefix("quasi"), family.link.name
    settings: dict[str, object] = {**_LINEAR, "linkFunction": link}
    settings["distribution"] = _DISTRIBUTIONS.get(name, name)
    if link in _POWERS:
        settings |= {"linkFunction": "power", "linkParameter": _POWERS[link]}
    if isinstance(family, NegativeBinomial):
        settings["distParameter"] = 1 / family.theta
    elif name == "tweedie":
        settings["distParameter"] = getattr(family, "power", None)
    return settings


def _predictor_list(tag: str, fields: Sequence[str]) -> Element | None:
    return element(tag, *(element("Predictor", name=x) for x in fields)) if fields else None


def _cell_matrix(parameters: dict[str, Parameter]) -> Element:
    cells = (
        element("PPCell", parameterName=name, predictorName=cell.field, value=cell.value)
        for name, parameter in parameters.items()
        for cell in parameter.cells
    )
    return element("PPMatrix", *cells)


def _coefficient_matrix(
    parameters: dict[str, Parameter], classes: Sequence[Level | None]
) -> Element:
    cells = (
        element("PCell", parameterName=name, targetCategory=label, beta=float(x.coefficients[row]))
        for row, label in enumerate(classes)
        for name, x in parameters.items()
    )
    return element("ParamMatrix", *cells)


def _cluster(number: int, center: Sequence[float], size: int) -> Element:
    array = element("Array", text=" ".join(map(repr, center)), n=len(center), type="real")
    return element("Cluster", array, id=number, size=size)
