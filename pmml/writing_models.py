"""A design and its solution as a PMML document. The consumer is given the raw columns."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import product
from xml.etree.ElementTree import Element

import numpy as np

from tildefit.formula.encoder import Encoder
from tildefit.formula.evaluator import columns_of
from tildefit.formula.parser import parse_expression
from tildefit.formula.schema import INTERCEPT, Term, Variable
from tildefit.formula.syntax import Name
from tildefit.pmml import writing_fields as pmml
from tildefit.pmml.elements import element
from tildefit.pmml.writing_fields import FieldBook, Written
from tildefit.pmml.writing_terms import translator
from tildefit.runtime.arrays import Floats
from tildefit.runtime.limits import LEARNED_TEXT
from tildefit.stats.families import Family, NegativeBinomial
from tildefit.stats.kmeans import KMeansSolution
from tildefit.tables.columns import Column, Factor, Level
from tildefit.tables.levels import as_factor, as_texts

_POWERS = {"sqrt": 0.5, "inverse": -1, "inverse_squared": -2}
_DISTRIBUTIONS = {"gaussian": "normal", "inverse_gaussian": "igauss", "negative_binomial": "negbin"}


class DesignWriter:
    def __init__(self, encoder: Encoder, unseen: str) -> None:
        self.schema, slots = encoder.schema, encoder.predictors
        self.book = FieldBook(columns_of([slot.expression.node for slot in slots]))
        variables = self.schema.slots.flat()[: len(slots)]
        types = {
            x.expression.node.name: pmml.type_of_level(variable.levels[0])
            for x, variable in zip(slots, variables, strict=True)
            if isinstance(x.expression.node, Name) and variable.levels
        }
        types = {x: type_ for x, type_ in types.items() if self.schema.roles[x].kind == "factor"}
        self.fields: list[list[str]] = []
        """For each variable and offset: a factor's one field, or a field for each column."""
        for slot, variable in zip(slots, variables, strict=True):
            self.book.subject = variable.label
            own, node = translator(
                self.book, slot.expression, self.schema.roles, types, variable.levels or ()
            )
            if variable.levels is None:
                values = [self.book.as_number(x) for x in own.several(node)]
            elif isinstance(node, Name) and types.get(node.name) == "string" and unseen == "error":
                values = [self.book.column(node.name, "string", variable.levels)]
            else:
                values = [own.tabulated(own.one(node), partial(_as_level, variable, unseen))]
            names = (
                [variable.label]
                if variable.levels
                else [variable.label + x for x in variable.column_suffixes(True)]
            )
            self.fields.append(
                [self.book.field(x, name) for x, name in zip(values, names, strict=True)]
            )

    def glm(self, family: Family, coefficients: Floats, classes: Sequence[Level]) -> Element:
        """With `classes`, the second is the event."""
        target, link = self._target(classes), family.link.name
        if link == "cauchit":
            return self._with_cauchit(target, coefficients, classes)
        name = family.name.removeprefix("quasi")
        model = self._linear(
            target,
            coefficients[None],
            classes,
            modelType="generalizedLinear",
            distribution=_DISTRIBUTIONS.get(name, name),
            distParameter=1 / family.theta
            if isinstance(family, NegativeBinomial)
            else getattr(family, "power", None)
            if name == "tweedie"
            else None,
            linkFunction="power" if link in _POWERS else link,
            linkParameter=_POWERS.get(link),
        )
        return self._document(model)

    def multinomial(self, coefficients: Floats, classes: Sequence[Level]) -> Element:
        odds = coefficients[1:] - coefficients[0]
        return self._document(
            self._linear(self._target(classes), odds, classes, modelType="multinomialLogistic")
        )

    def kmeans(self, solution: KMeansSolution) -> Element:
        book, schema = self.book, self.schema
        columns = [
            reduce(partial(book.call, "*"), parts[::-1])
            for term in schema.terms
            for parts in product(*(self._indicators(i) for i in term.variables[::-1]))
        ]
        # A scorer would make up for a missing coordinate, where we give no cluster.
        complete = book.present(pmml.reference(x) for own in self.fields for x in own)
        columns[0] = pmml.required(complete, columns[0])
        fields = [
            element("ClusteringField", field=book.field(column, name), fieldWeight=divisor**-2)
            for column, name, divisor in zip(
                columns, schema.columns, solution.divisors.tolist(), strict=True
            )
        ]
        centers = (solution.centers * solution.divisors + solution.shifts).tolist()
        clusters = (
            element(
                "Cluster",
                element("Array", text=" ".join(map(repr, center)), n=len(center), type="real"),
                id=place,
                size=size,
            )
            for place, (center, size) in enumerate(
                zip(centers, solution.counts.tolist(), strict=True)
            )
        )
        output = pmml.output_field(book.unique("cluster"), "integer", "predictedValue")
        return self._document(
            element(
                "ClusteringModel",
                book.mining_schema(None),
                element("Output", output),
                element("ComparisonMeasure", element("squaredEuclidean"), kind="distance"),
                *fields,
                *clusters,
                functionName="clustering",
                modelClass="centerBased",
                numberOfClusters=len(centers),
            )
        )

    def _indicators(self, variable: int) -> list[Written]:
        fields, levels = self.fields[variable], self.schema.variables[variable].levels
        if levels is None:
            return [pmml.reference(name) for name in fields]
        return [
            Written(element("NormDiscrete", field=fields[0], value=x)) for x in as_texts(levels)
        ]

    def _document(self, model: Element) -> Element:
        return self.book.document(model, self.schema.formula, self.book.derived)

    def _target(self, classes: Sequence[Level]) -> str:
        response = self.schema.response
        assert response
        node = parse_expression(response.expression, LEARNED_TEXT)
        name = self.book.unique(node.name if isinstance(node, Name) else response.label)
        self.book.target(name, classes)
        return name

    def _linear(
        self, target: str | None, coefficients: Floats, classes: Sequence[Level], **settings: object
    ) -> Element:
        """`coefficients` has a row for each class but the first, or the one row of a regression."""
        book, schema = self.book, self.schema
        parameters: list[tuple[str, list[tuple[str, object]], Floats]]
        parameters = [(INTERCEPT, [], coefficients[:, 0])] if schema.intercept else []
        parameters += [x for term in schema.terms for x in self._parameters(term, coefficients)]
        offsets = [pmml.reference(x) for (x,) in self.fields[len(schema.variables) :]]
        offset = book.field(reduce(partial(book.call, "+"), offsets), "offset") if offsets else None
        lists: dict[str, dict[str, None]] = {"FactorList": {}, "CovariateList": {}}
        for variable, fields in zip(schema.variables, self.fields, strict=False):
            lists["FactorList" if variable.levels else "CovariateList"] |= dict.fromkeys(fields)
        named = list(enumerate(parameters))
        return element(
            "GeneralRegressionModel",
            book.mining_schema(target),
            book.probabilities(classes),
            element(
                "ParameterList", *(element("Parameter", name=f"p{n}", label=x[0]) for n, x in named)
            ),
            *(
                element(tag, *(element("Predictor", name=x) for x in own))
                for tag, own in lists.items()
                if own
            ),
            element(
                "PPMatrix",
                *(
                    element("PPCell", parameterName=f"p{n}", predictorName=field, value=value)
                    for n, x in named
                    for field, value in x[1]
                ),
            ),
            element(
                "ParamMatrix",
                *(
                    element(
                        "PCell", parameterName=f"p{n}", targetCategory=label, beta=float(x[2][row])
                    )
                    for row, label in enumerate(classes[1:] or [None])
                    for n, x in named
                ),
            ),
            functionName="classification" if classes else "regression",
            # JPMML misreads this unless it is text, and finds the class that has no PCells itself.
            targetReferenceCategory=next((x for x in classes[:1] if isinstance(x, str)), None),
            offsetVariable=offset,
            **settings,
        )

    def _parameters(
        self, term: Term, coefficients: Floats
    ) -> Iterator[tuple[str, list[tuple[str, object]], Floats]]:
        """Labels, cells and coefficients. Contrasts fold into a coefficient for each level."""
        variables = [self.schema.variables[i] for i in term.variables]
        widths = [
            x.width(i in term.all_levels) for i, x in zip(term.variables, variables, strict=True)
        ]
        values = coefficients[:, term.columns].T.reshape(*widths, len(coefficients), order="F")
        choices = []
        for axis, (i, variable) in enumerate(zip(term.variables, variables, strict=True)):
            names = [variable.label + x for x in variable.column_suffixes(True)]
            cells: list[tuple[str, object]] = [(field, 1) for field in self.fields[i]]
            used = range(variable.size)
            if variable.levels is not None:
                coding = variable.coding(i in term.all_levels)
                values = np.apply_along_axis(coding.times, axis, values)
                cells = [(self.fields[i][0], text) for text in as_texts(variable.levels)]
                used = np.unique(coding.sources).tolist()
            choices.append([(j, names[j], cells[j]) for j in used])
        for combination in product(*choices[::-1]):
            places, labels, own = zip(*combination[::-1], strict=True)
            yield ":".join(labels), list(own), values[places]

    def _with_cauchit(self, target: str, coefficients: Floats, classes: Sequence[Level]) -> Element:
        """Only a RegressionModel has this link, and it would take a missing factor for the base."""
        book = self.book
        linear = self._linear(
            None,
            coefficients[None],
            (),
            modelType="generalizedLinear",
            distribution="normal",
            linkFunction="identity",
        )
        eta = book.unique("linear predictor")
        output = pmml.output_field(eta, "double", "predictedValue", isFinalResult=False)
        linear.insert(1, element("Output", output))
        linear.insert(2, element("LocalTransformations", *book.derived))
        slope = element("NumericPredictor", name=eta, coefficient=1)
        tables = [
            element(
                "RegressionTable",
                slope,
                intercept=0,
                targetCategory=classes[1] if classes else None,
            )
        ]
        tables += [element("RegressionTable", intercept=0, targetCategory=x) for x in classes[:1]]
        function = "classification" if classes else "regression"
        link = element(
            "RegressionModel",
            book.mining_schema(target, [eta]),
            book.probabilities(classes),
            *tables,
            functionName=function,
            normalizationMethod="cauchit",
        )
        segments = (element("Segment", element("True"), x) for x in (linear, link))
        chain = element(
            "Segmentation",
            *segments,
            multipleModelMethod="modelChain",
            missingPredictionTreatment="returnMissing",
        )
        model = element(
            "MiningModel",
            book.mining_schema(target),
            chain,
            functionName=function,
        )
        return book.document(model, self.schema.formula, [])


def _as_level(variable: Variable, unseen: str, column: Column) -> Factor:
    factor, other = as_factor(column), variable.base if unseen == "baseline" else -1
    positions = variable.index.positions(factor.levels)
    codes = factor.per_row(np.where(positions < 0, other, positions), -1, np.intp)
    return Factor(codes, variable.levels or ())
