"""Seeded random documents, on rows with missing and invalid values: whole, and damaged."""

import io
import random
import re
from contextlib import suppress
from itertools import count
from xml.etree import ElementTree

import pandas as pd
import pytest

import tildefit
from tildefit.pmml.elements import element as E
from tildefit.pmml.elements import written

pytestmark = pytest.mark.filterwarnings("ignore::tildefit.MissingValueWarning")

KINDS = ("tree", "mining", "regression", "general", "clustering", "bayes", "expression")
CLASSES = ("no", "yes", "maybe")
VALUES = {
    "x": (-1.5, -0.25, 0.0, 0.5, 1.0, 2.5),
    "z": (0.1, 0.7, 1.3, 2.0, 3.9),
    "f": (0.1, 0.3, 1.7, -2.2),
    "n": (-3, 0, 1, 2, 5),
    "k": (1, 2, 3),
    "b": (True, False),
    "g": ("a", "b", "c d"),
    "o": ("low", "mid", "high"),
    "s": ("ab", " Ab c ", "b", "12"),
}
TYPES = dict(zip(VALUES, ["double"] * 2 + ["float"] + ["integer"] * 2 + ["boolean"], strict=False))
INVALID = {"z": 9.0, "k": 7, "g": "other"}
NUMBERS, FACTORS = "xzfn", "kgo"
PICKS = ("selectFirst", "modelChain")
CHANCES = ("logit", "probit", "cloglog", "loglog", "cauchit")
CLOSURES = ("openOpen", "openClosed", "closedOpen", "closedClosed")
RELATIONS = ("equal", "notEqual", "lessThan", "lessOrEqual", "greaterThan", "greaterOrEqual")
UNARY = (
    "abs sqrt exp expm1 ln ln1p log10 floor ceil round rint sin cos tan asin acos atan sinh cosh"
    " tanh erf stdNormalCDF stdNormalPDF"
)


def array(values, type_="real"):
    texts = (f'"{x}"' if isinstance(x, str) else str(x).lower() for x in values)
    return E("Array", text=" ".join(texts), type=type_, n=len(values))


def ref(name, **more):
    return E("FieldRef", field=name, **more)


def optype(type_):
    return "categorical" if type_ in ("string", "boolean") else "continuous"


class Maker(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.ids, self.definitions = count(1), []
        self.classes, self.is_ordinal = CLASSES[: self.pick(2, 3)], False

    def pick(self, *options):
        return self.choice(options)

    def maybe(self, *options, chance=0.3):
        return self.choice(options) if self.random() < chance else None

    def real(self, low=-1.0, high=1.0):
        return round(self.uniform(low, high), 4)

    def several(self, make, low, high):
        return [make() for _ in range(self.randint(low, high))]

    def rows(self, count=25):
        def cell(name):
            if self.random() < 0.08:
                return None
            return self.maybe(INVALID.get(name), chance=0.03) or self.choice(VALUES[name])

        return pd.DataFrame({name: [cell(name) for _ in range(count)] for name in VALUES})

    def document(self, kind):
        functions = {"bayes": ["classification"], "clustering": ["clustering"]}
        function = self.choice(functions.get(kind, ["regression", "classification"]))
        if kind == "expression":
            model = self.computing()
        else:
            self.is_ordinal = kind in ("regression", "general") and self.random() < 0.25
            model = self.model(kind, function, 0)
        fields = [self.data_field(name) for name in VALUES]
        if model.get("functionName") == "classification":
            kind = "ordinal" if self.is_ordinal else "categorical"
            values = (E("Value", value=x) for x in self.classes)
            fields.append(E("DataField", *values, name="y", optype=kind, dataType="string"))
        else:
            fields.append(E("DataField", name="y", optype="continuous", dataType="double"))
        parts = E("DataDictionary", *fields), E("TransformationDictionary", *self.definitions)
        space = "http://www.dmg.org/PMML-4_4"
        return written(E("PMML", E("Header"), *parts, model, xmlns=space, version="4.4"))

    def data_field(self, name):
        type_ = TYPES.get(name, "string")
        kind = {"o": "ordinal", "k": "categorical"}.get(name, optype(type_))
        parts = [E("Value", value=x) for x in VALUES[name] if name in FACTORS]
        if name == "z":
            parts.append(E("Interval", closure="closedOpen", leftMargin=0, rightMargin=9))
        if name in "xns" and (property_ := self.maybe("missing", "invalid", chance=0.1)):
            parts.append(E("Value", value=VALUES[name][0], property=property_))
        return E("DataField", *parts, name=name, optype=kind, dataType=type_)

    def mining_field(self, name, chance, has_outliers=True):
        given = {"missingValueReplacement": self.maybe(*VALUES[name], chance=chance)}
        given["invalidValueTreatment"] = self.maybe("asMissing", "asIs", "asValue", chance=chance)
        if given["invalidValueTreatment"] == "asValue":
            given["invalidValueReplacement"] = self.choice(VALUES[name])
        if (
            name in NUMBERS
            and has_outliers
            and (way := self.maybe("Missing", "Extreme", chance=chance))
        ):
            given |= {"outliers": f"as{way}Values", "lowValue": 0, "highValue": 2}
        return E("MiningField", name=name, **given)

    def model(self, kind, function, depth, outputs=None, more=()):
        """`more` names the outputs of the earlier segments of a chain."""
        model = getattr(self, kind)(function, depth, more)
        model.set("functionName", function)
        # jpmml forgets a segment's outliers, if the segment before it has read the field.
        fields = [self.mining_field(name, 0.03 if depth else 0.25, not depth) for name in VALUES]
        fields += [E("MiningField", name=name) for name in more]
        if function != "clustering" and outputs is None:
            fields.append(E("MiningField", name="y", usageType="target"))
        picks = any(model.find(f"*[@multipleModelMethod='{x}']") is not None for x in PICKS)
        has_targets = outputs is None and not picks and self.random() < 0.2
        targets = self.targets(function) if has_targets else None
        if not depth:
            outputs = self.outputs(model, function, has_targets)
        parts = E("MiningSchema", *fields), E("Output", *outputs) if outputs else None, targets
        model[:0] = [part for part in parts if part is not None]
        return model

    def targets(self, function):
        if function == "clustering":
            return None
        if function == "classification":
            values = (
                E("TargetValue", value=x, displayValue=x.upper(), priorProbability=p)
                for x, p in zip(self.classes, (0.2, 0.7, 0.1), strict=False)
            )
            return E("Targets", E("Target", *values, field="y"))
        given = {"min": -0.2, "max": 0.6, "rescaleFactor": 3.5, "rescaleConstant": 0.25}
        given = {key: self.maybe(value) for key, value in given.items()}
        given["castInteger"] = self.maybe("round", "ceiling", "floor")
        default = self.maybe(E("TargetValue", defaultValue=7.5), chance=0.5)
        return E("Targets", E("Target", default, field="y", **given))

    def outputs(self, model, function, has_targets):
        wanted = [("predictedValue", None)]
        if function == "classification":
            wanted += [("probability", x) for x in (*self.classes, None)]
        if function == "clustering":
            wanted += [("entityId", None), ("affinity", None), ("affinity", "2")]
            wanted += [("predictedDisplayValue", None)]
        if model.tag == "TreeModel" and not has_targets:
            wanted.append(("entityId", None))
        return [E("OutputField", name=f"{x} {y}", feature=x, value=y) for x, y in wanted]

    def predicate(self, depth=0):
        name, draw = self.choice(list(VALUES)), self.random()
        if draw < 0.25 and depth < 2:
            parts = self.several(lambda: self.predicate(depth + 1), 2, 3)
            operator = self.pick("and", "or", "xor", "surrogate")
            return E("CompoundPredicate", *parts, booleanOperator=operator)
        if draw < 0.32:
            return E(self.pick("True", "False"))
        if draw < 0.45 and name != "b":
            members = array(self.sample(VALUES[name], 2), "string" if name in "gos" else "real")
            operator = self.pick("isIn", "isNotIn")
            return E("SimpleSetPredicate", members, field=name, booleanOperator=operator)
        if draw < 0.52:
            return E("SimplePredicate", field=name, operator=self.pick("isMissing", "isNotMissing"))
        operator = self.choice(RELATIONS[: 2 if name in "kbgs" else 6])
        return E("SimplePredicate", field=name, operator=operator, value=self.choice(VALUES[name]))

    def tree(self, function, depth, more):
        def node(predicate, level):
            count = self.pick(0, 2, 2, 3) if level else 2
            tests = [self.predicate() for _ in range(count * (level < 3 - bool(depth)))]
            if tests and self.random() < 0.6:
                tests[-1] = E("True")
            children = [node(test, level + 1) for test in tests]
            score, shares = self.real(), []
            if function == "classification":
                counts = self.sample(range(1, 1000), len(self.classes))
                score = self.classes[counts.index(max(counts))]
                shares = [
                    E("ScoreDistribution", value=x, recordCount=n)
                    for x, n in zip(self.classes, counts, strict=True)
                ]
            default = self.choice(children).get("id") if children else None
            given = {"id": next(self.ids), "score": score, "defaultChild": default}
            return E("Node", predicate, *shares, *children, **given)

        return E(
            "TreeModel",
            node(self.predicate() if self.random() < 0.1 else E("True"), 0),
            missingValueStrategy=self.pick(
                None, "lastPrediction", "nullPrediction", "defaultChild"
            ),
            noTrueChildStrategy=self.pick(None, "returnLastPrediction"),
        )

    def mining(self, function, depth, more):
        methods = [*PICKS, "average", "weightedAverage"]
        if function == "regression":
            methods += ["sum", "weightedSum", "median", "weightedMedian"]
        else:
            methods += ["majorityVote", "weightedMajorityVote"]
        method, is_forest = self.choice(methods), self.random() < 0.3
        segments, size = [], self.randint(1, 4)
        for place in range(1, size + 1):
            kind = "tree" if is_forest else self.pick("tree", "regression", "mining")
            kind = "tree" if kind == "mining" and depth > 1 else kind
            if method == "modelChain" and place < size:
                name = f"out{next(self.ids)}"
                output = E("OutputField", name=name, dataType="double", isFinalResult=False)
                model = self.model(kind, "regression", depth + 1, [output], more)
                more = (*more, name)
            else:
                model = self.model(kind, function, depth + 1, None, more)
            is_last = method == "modelChain" and place == size
            test = E("True") if is_forest or is_last or self.random() < 0.6 else self.predicate()
            segments.append(E("Segment", test, model, id=place, weight=self.real(0.1, 2)))
        ways = ("returnMissing", "skipSegment")
        given = {
            "multipleModelMethod": method,
            "missingPredictionTreatment": self.pick(None, *ways[: 2 - (method == "modelChain")]),
            "missingThreshold": self.maybe(0, 0.3, 0.6),
        }
        return E("MiningModel", E("Segmentation", *segments, **given))

    def regression(self, function, depth, more):
        def table(label):
            terms = [
                E("NumericPredictor", name=x, exponent=self.maybe(2, 3, 0))
                for x in (*self.sample(NUMBERS, self.randint(0, 2)), *more)
            ]
            for x in self.sample(FACTORS + "b", 2):
                terms.append(E("CategoricalPredictor", name=x, value=self.choice(VALUES[x])))
            if self.random() < 0.3:
                terms.append(E("PredictorTerm", *map(ref, self.sample(NUMBERS, 2))))
            for term in terms:
                term.set("coefficient", str(self.real(-0.1, 0.1)))
            if label == self.classes[-1] and self.random() < 0.5:
                terms = []
            return E("RegressionTable", *terms, intercept=self.real(0.2), targetCategory=label)

        if function == "regression":
            labels, ways = [None], ("none", "none", "softmax", "exp", *CHANCES)
        elif self.is_ordinal:
            labels, ways = self.classes, ("none", *CHANCES)
        else:
            labels = self.sample(self.classes, len(self.classes))
            ways = ("none", "softmax", "simplemax", *CHANCES[: 5 if len(labels) == 2 else 1])
        return E("RegressionModel", *map(table, labels), normalizationMethod=self.choice(ways))

    def general(self, function, depth, more):
        given, labels = {}, [None]
        if function == "regression":
            kind = self.pick("regression", "generalLinear", *["generalizedLinear"] * 4)
        elif self.is_ordinal:
            kind, labels = "ordinalMultinomial", self.classes[:-1]
            given["cumulativeLink"] = self.choice(CHANCES)
        else:
            binary = ["generalizedLinear"] * (len(self.classes) == 2)
            kind = self.pick("multinomialLogistic", *binary)
            *labels, reference = self.sample(self.classes, len(self.classes))
            given["targetReferenceCategory"] = self.maybe(reference, chance=0.6)
        if kind == "generalizedLinear":
            others = ("identity", "log", "logc", "power", "oddspower", "negbin")
            given["linkFunction"] = self.pick(*CHANCES[:4], *others * (function == "regression"))
            given |= {"linkParameter": self.pick(0, -1, 0.5), "distParameter": 1.5}
        if kind == "generalizedLinear" and function == "regression":
            given |= self.pick({}, {}, {"trialsValue": 4}, {"trialsVariable": "n"})
        if kind in ("generalizedLinear", "ordinalMultinomial"):
            given |= self.pick({}, {"offsetValue": 0.3}, {"offsetVariable": "z"})
        names, cells, betas = [f"p{i}" for i in range(5)], [], []
        for name in names[1:]:
            for x in self.sample("xzngk", self.randint(1, 2)):
                value = self.choice(VALUES[x][:2]) if x in "gk" else self.pick(1, 1, 2)
                cells.append(E("PPCell", parameterName=name, predictorName=x, value=value))
        for name in names:
            for label in [None] if self.is_ordinal and name != "p0" else labels:
                beta = self.real(-0.3, 0.3) + (name == "p0") * labels.index(label or labels[0])
                betas.append(E("PCell", parameterName=name, targetCategory=label, beta=beta))
        matrix = E("Matrix", *(array([self.real(), self.real()]) for _ in "abc"))
        categories = E("Categories", *(E("Category", value=x) for x in VALUES["g"]))
        contrasts = self.pick((), (), (categories, matrix))
        return E(
            "GeneralRegressionModel",
            E("ParameterList", *(E("Parameter", name=name) for name in names)),
            E("FactorList", E("Predictor", *contrasts, name="g"), E("Predictor", name="k")),
            E("CovariateList", *(E("Predictor", name=x) for x in "xzn")),
            E("PPMatrix", *cells),
            E("ParamMatrix", *betas),
            modelType=kind,
            **given,
        )

    def clustering(self, function, depth, more):
        functions, names = ("absDiff", "gaussSim", "delta", "equal"), self.sample("xzf", 3)
        tag = self.pick("squaredEuclidean", "euclidean", "cityBlock", "chebychev", "minkowski", "")
        kind, measure = "distance", E(tag, **{"p-parameter": 3} if tag == "minkowski" else {})
        centers = [[self.pick(self.real(), 1.0) for _ in names] for _ in range(3)]
        if not tag:
            tag = self.pick("simpleMatching", "jaccard", "tanimoto", "binarySimilarity")
            cells = [f"{x}{y}-parameter" for x in "cd" for y in ("00", "01", "10", "11")]
            given = {x: self.real(0.1) for x in cells if tag == "binarySimilarity"}
            kind, measure, names = "similarity", E(tag, **given), ["is0", "is1", "is2"]
            centers = [[self.pick(0, 1) for _ in names] for _ in range(3)]
            for name, x in zip(names, FACTORS, strict=True):
                self.define(E("NormDiscrete", field=x, value=VALUES[x][0]), "double", name)
        fields = (
            E(
                "ClusteringField",
                field=name,
                fieldWeight=self.maybe(0.5, 2),
                compareFunction=self.maybe(*functions),
                similarityScale=1.5,
            )
            for name in names
        )
        return E(
            "ClusteringModel",
            E(
                "ComparisonMeasure",
                measure,
                kind=kind,
                compareFunction=self.maybe("delta", "equal"),
            ),
            *fields,
            self.maybe(E("MissingValueWeights", array([1, 2, 0.5]))),
            *(E("Cluster", array(x), name=f"c{i}") for i, x in enumerate(centers)),
            modelClass="centerBased",
            numberOfClusters=3,
        )

    def bayes(self, function, depth, more):
        def counts(low):
            each = (
                E("TargetValueCount", value=x, count=self.pick(low, *self.sample(range(1, 99), 4)))
                for x in self.classes
            )
            return E("TargetValueCounts", *each)

        def counted(name, values, derived=None):
            pairs = (E("PairCounts", counts(0), value=x) for x in values)
            return E("BayesInput", derived, *pairs, fieldName=name)

        def distributed(name, law):
            stats = (E("TargetValueStat", law(), value=x) for x in self.classes)
            return E("BayesInput", E("TargetValueStats", *stats), fieldName=name)

        bins = E("DerivedField", self.bins("z", "uvw"), optype="categorical", dataType="string")
        inputs = [
            *(counted(x, VALUES[x]) for x in "gkb"),
            counted("z", "uvw", bins),
            distributed(
                "x", lambda: E("GaussianDistribution", mean=self.real(), variance=self.real(0.1))
            ),
        ]
        output = E("BayesOutput", counts(5), fieldName="y")
        parts = E("BayesInputs", *self.sample(inputs, 3)), output
        return E("NaiveBayesModel", *parts, threshold=self.pick(0.001, 0.05))

    def computing(self):
        """A model of nothing, whose output is an expression."""
        type_ = self.pick("double", "double", "double", "string", "boolean")
        given = {"feature": "transformedValue", "dataType": type_, "optype": optype(type_)}
        fields = [self.mining_field(name, 0.1) for name in VALUES]
        return E(
            "RegressionModel",
            E("MiningSchema", *fields, E("MiningField", name="y", usageType="target")),
            E("Output", E("OutputField", self.expression(type_, 2), name="result", **given)),
            E("RegressionTable", intercept=1),
            functionName="regression",
        )

    def define(self, expression, type_, name=None):
        name = name or f"d{next(self.ids)}"
        given = {"name": name, "dataType": type_, "optype": optype(type_)}
        self.definitions.append(E("DerivedField", expression, **given))
        return ref(name)

    def bins(self, name, results, **given):
        edges = [None, *sorted(self.sample(VALUES[name], 2)), None]
        bins = (
            E(
                "DiscretizeBin",
                E("Interval", closure=closure, leftMargin=low, rightMargin=high),
                binValue=result,
            )
            for closure in [self.choice(CLOSURES[:3])]
            for result, low, high in zip(results, edges, edges[1:], strict=False)
        )
        return E("Discretize", *bins, field=name, **given)

    def expression(self, type_, depth):
        """A "double" may be of any numeric type."""
        names = {"double": NUMBERS, "string": "gs", "boolean": "b"}[type_]
        samples = {"double": (2, 7, -4), "string": ("u", "v", "w"), "boolean": (True, False)}[type_]
        fallback = {"mapMissingTo": self.maybe(*samples), "defaultValue": self.maybe(*samples)}

        def inner(type_=type_):
            return self.expression(type_, depth - 1)

        def fixed(*values):
            return E("Constant", text=self.choice(values))

        def apply(names, *arguments):
            way = self.maybe("asMissing", "returnInvalid", chance=0.2)
            function = self.choice(names.split())
            made = E("Apply", *arguments, function=function, invalidValueTreatment=way, **fallback)
            # jpmml takes a fallback for text, until a field gives it a type.
            return made if set(fallback.values()) == {None} else self.define(made, type_)

        def mapped():
            keys = self.sample([(g, k) for g in VALUES["g"] for k in VALUES["k"]], 5)
            rows = (
                E("row", E("g", text=g), E("k", text=k), E("out", text=self.choice(samples)))
                for g, k in keys
            )
            pairs = (E("FieldColumnPair", field=x, column=x) for x in "gk")
            table = E("InlineTable", *rows)
            return E("MapValues", *pairs, table, outputColumn="out", dataType=type_, **fallback)

        def defined():
            name, given = f"fn{next(self.ids)}", {"dataType": type_, "optype": optype(type_)}
            body = E(
                "Apply", E("Apply", ref("p"), function="isMissing"), *map(ref, "qp"), function="if"
            )
            parameters = (E("ParameterField", name=x, **given) for x in "pq")
            self.definitions.insert(0, E("DefineFunction", *parameters, body, name=name, **given))
            return self.define(E("Apply", inner(), inner(), function=name, **fallback), type_)

        def normalised():
            points = (E("LinearNorm", orig=x, norm=self.real()) for x in (0, 1, 2))
            way = self.maybe("asMissingValues", "asExtremeValues", chance=0.6)
            given = {"field": self.choice(NUMBERS), "mapMissingTo": fallback["mapMissingTo"]}
            return E("NormContinuous", *points, outliers=way, **given)

        if depth <= 0:
            if self.random() < 0.25:
                values = (*samples, 0, 0.5) if type_ == "double" else samples
                return E("Constant", text=self.choice(values), dataType=self.maybe(type_))
            if self.random() < 0.1:
                return self.define(ref(self.choice(names), mapMissingTo=samples[0]), type_)
            return ref(self.choice(names))
        name = self.choice(FACTORS + "xnf")
        ways = [
            lambda: apply("if", inner("boolean"), *self.several(inner, 1, 2)),
            lambda: self.bins(self.choice(NUMBERS), samples, dataType=type_, **fallback),
            lambda: self.define(inner(), type_),
            mapped,
            defined,
        ]
        if type_ == "double":
            ways += [
                *[lambda: apply(UNARY, inner())] * 4,
                *[lambda: apply("+ - * / / pow modulo threshold hypot", inner(), inner())] * 5,
                *[lambda: apply("min max sum avg product", inner(), inner(), inner())] * 2,
                lambda: apply("normalCDF normalPDF", inner(), fixed(0.5), fixed(2)),
                lambda: apply("stringLength", inner("string")),
                lambda: self.define(inner(), self.pick("float", "integer")),
                lambda: self.define(inner("boolean"), "double"),
                lambda: E("NormDiscrete", field=name, value=self.choice(VALUES[name])),
                normalised,
            ]
        elif type_ == "string":
            ways += [
                lambda: apply("uppercase lowercase trimBlanks", inner()),
                lambda: apply("substring", inner(), fixed(1, 2), fixed(0, 1, 3)),
                lambda: apply("replace", inner(), fixed("(b)", "[a-c]+"), fixed("_", "<$0>")),
                lambda: apply("concat", inner(), inner(), ref(self.choice("nxfb"))),
                lambda: self.define(ref(self.choice("nxfb")), "string"),
            ]
        else:
            ways += [
                *[lambda: apply(" ".join(RELATIONS), inner("double"), inner("double"))] * 2,
                lambda: apply("equal notEqual", inner("string"), inner("string")),
                lambda: apply(" ".join(RELATIONS), ref("o"), fixed(*VALUES["o"])),
                lambda: apply("and or", *self.several(inner, 2, 3)),
                lambda: apply("not", inner()),
                lambda: apply("isMissing isNotMissing", inner(self.pick("double", "string"))),
                lambda: apply("isValid isNotValid", ref(name)),
                lambda: apply("isIn isNotIn", ref(name), *(fixed(*VALUES[name]) for _ in "12")),
                lambda: apply("matches", inner("string"), fixed("^a", "b$", r"\d+")),
            ]
        return self.choice(ways)()


def results(model, rows):
    found = model.outputs(rows)
    return found if "result" in found else found.assign(y=model.predict(rows))


def is_same(ours, theirs):
    if pd.isna(ours) or pd.isna(theirs):
        return pd.isna(ours) and pd.isna(theirs)
    if isinstance(ours, str):
        return ours == theirs
    return float(ours) == pytest.approx(float(theirs), rel=1e-9, abs=1e-12)


# Where jpmml stops, and the standard gives a missing value or does not say.
STOPS = re.compile(
    "MissingArgument|MissingField|NullPointer|UndefinedResult|Empty classification|PPCell"
    "|InvalidArgument|Expected (double|integer) value|intersection"
)


def disagreements(kind, rows, ours, theirs):
    for row, own, other in zip(*(x.to_dict("records") for x in (rows, ours, theirs)), strict=True):
        error, is_blank = other.get("error"), all(map(pd.isna, own.values()))
        is_invalid = any(row[name] == value for name, value in INVALID.items())
        if isinstance(error, str):
            # Either scorer may find its answer without reading an invalid value.
            if not (is_blank or is_invalid or STOPS.search(error)):
                yield row, own, error
            continue
        # jpmml reads no covariate of a term whose factor has another level.
        if (is_invalid and is_blank) or (kind == "general" and any(map(pd.isna, row.values()))):
            continue
        if sum(own[x] == own.get("probability None") for x in own if pd.notna(own[x])) > 2:
            own = {x: own[x] for x in own if x.startswith("probability")}  # a tie
        if not all(is_same(own[name], other.get(name)) for name in own if name in theirs):
            yield row, own, other


@pytest.mark.parametrize("kind", KINDS)
def test_random_documents_score_as_in_jpmml(kind, jpmml, tmp_path):
    path, compared, seeds = tmp_path / "model.pmml", 0, 60 if kind == "expression" else 10
    for seed in range(seeds):
        maker = Maker(seed)
        path.write_bytes(maker.document(kind))
        rows = maker.rows(12)
        ours, theirs = results(tildefit.read_pmml(path), rows), jpmml(path, rows)
        assert not list(disagreements(kind, rows, ours, theirs)), seed
        compared += theirs.drop(columns="error", errors="ignore").notna().any(axis=1).sum()
    assert compared > 5 * seeds


@pytest.mark.parametrize("kind", KINDS)
def test_a_row_scores_alike_alone_and_among_others(kind):
    for seed in range(2):
        maker = Maker(seed)
        model, rows = tildefit.read_pmml(io.BytesIO(maker.document(kind))), maker.rows(4)
        apart = pd.concat([model.outputs(rows[i : i + 1]) for i in range(4)])
        pd.testing.assert_frame_equal(apart, model.outputs(rows))
        assert all(
            map(is_same, map(model.predict_one, rows.to_dict("records")), model.predict(rows))
        )
        assert model.predict(rows[:0]).empty
        assert list(model.outputs(rows[:0])) == list(apart)


def damaged(document, chance):
    root, by_tag = ElementTree.fromstring(document), {}
    for parent in root.iter():
        for item in parent:
            by_tag.setdefault(item.tag, []).append((parent, item))
    parent, item = chance.choice(chance.choice(list(by_tag.values())))
    junk = chance.pick("", "?", "-1", "0", "1e999", "NaN", "g", "b", "string", "date", "(")
    way = chance.choice(range(8 if item.attrib else 3))
    if way == 0:
        parent.remove(item)
    elif way == 1:
        parent.append(item)
    elif way == 2:
        item[:], item.text = [], junk
    elif way < 5:
        del item.attrib[chance.choice(item.keys())]
    else:
        item.set(chance.choice(item.keys()), junk)
    return ElementTree.tostring(root)


@pytest.mark.parametrize("kind", KINDS)
def test_a_damaged_document_is_refused_while_loading_or_else_scores(kind):
    for seed in range(18):
        maker = Maker(seed)
        try:
            model = tildefit.read_pmml(io.BytesIO(damaged(maker.document(kind), maker)))
        except tildefit.FileError:
            continue
        with suppress(tildefit.DataError):  # a column may now need another type
            model.predict(maker.rows(4))
