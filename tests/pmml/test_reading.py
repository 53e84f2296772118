"""Small documents, whose scores were worked out by hand, and ones that must be refused."""

import io
import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tildefit
from tildefit import FileError, LimitError, Limits, MissingValueWarning

NAN = math.nan
ROWS = pd.DataFrame({"x": [-1.0, 2.0, NAN], "g": ["a", "b", "b"]})
X = '<DataField name="x" optype="continuous" dataType="double"/>'
LEVELS = '<Value value="a"/><Value value="b"/>'
G = f'<DataField name="g" optype="categorical" dataType="string">{LEVELS}</DataField>'
NEGATIVE = '<SimplePredicate field="x" operator="lessThan" value="0"/>'
IS_A, IS_B = (f'<SimplePredicate field="g" operator="equal" value="{x}"/>' for x in "ab")


def tag(tag_, *inner, **attributes):
    written = "".join(f' {key}="{value}"' for key, value in attributes.items())
    return f"<{tag_}{written}>{''.join(map(str, inner))}</{tag_}>"


def document(model, x=X, y="double", shared=""):
    kind = "categorical" if y == "string" else "continuous"
    fields = tag("DataDictionary", x, G, tag("DataField", name="y", optype=kind, dataType=y))
    parts = "<Header/>", fields, tag("TransformationDictionary", shared), model
    return tag("PMML", *parts, xmlns="http://www.dmg.org/PMML-4_4", version="4.4")


def model(tag_, *inner, function="regression", fields="xg", treatment=None, **attributes):
    schema = [tag("MiningField", name=x, **(treatment or {}) if x == "x" else {}) for x in fields]
    schema.append(tag("MiningField", name="y", usageType="target"))
    return tag(tag_, tag("MiningSchema", *schema), *inner, functionName=function, **attributes)


def line(intercept, slope=None, *inner, name="x", exponent=1, **more):
    term = tag("NumericPredictor", name=name, coefficient=slope, exponent=exponent)
    table = tag("RegressionTable", "" if slope is None else term, intercept=intercept)
    return model("RegressionModel", *inner, table, **more)


def ensemble(method, *members, parts="", **attributes):
    """A member is a model, or a predicate and a model. The weights are 1, 2, 3 and so on."""
    segments = (
        tag("Segment", *(("<True/>", x) if isinstance(x, str) else x), weight=i, id=i)
        for i, x in enumerate(members, 1)
    )
    inner = tag("Segmentation", *segments, multipleModelMethod=method, **attributes)
    return model("MiningModel", parts, inner)


def stump(predicate, **attributes):
    left, right = tag("Node", predicate, id="l", score=1), tag("Node", "<True/>", id="r", score=2)
    root = tag("Node", "<True/>", left, right, score=3, defaultChild="l")
    return model("TreeModel", root, **attributes)


def apply(function, *arguments, **attributes):
    def written(x):
        if x in ("x", "g", "p"):
            return tag("FieldRef", field=x)
        return x if str(x).startswith("<") else tag("Constant", x)

    return tag("Apply", *map(written, arguments), function=function, **attributes)


def derived(name, expression):
    return tag("DerivedField", expression, name=name, optype="continuous", dataType="double")


def function(name, body):
    return tag("DefineFunction", '<ParameterField name="p"/>', body, name=name, optype="continuous")


def computing(expression, shared="", **more):
    return document(line(0, 1, name="d"), shared=shared + derived("d", expression), **more)


def targets(*values, **attributes):
    return tag("Targets", tag("Target", *values, field="y", **attributes))


def compound(operator, *parts):
    return tag("CompoundPredicate", *parts, booleanOperator=operator)


def read(text, **limits):
    content = text.encode() if isinstance(text, str) else text
    return tildefit.read_pmml(io.BytesIO(content), limits=Limits(**limits))


@pytest.fixture
def scored(score, tmp_path):
    def run(text, rows=ROWS):
        (path := tmp_path / "model.pmml").write_text(text)
        return score(path, rows)

    return run


PASSED_ON = tag("Output", tag("OutputField", name="o", dataType="double"))
MODELS = {
    "tree": (stump(NEGATIVE), [1, 2, 2]),
    "last prediction": (stump(NEGATIVE, missingValueStrategy="lastPrediction"), [1, 2, 3]),
    "null prediction": (stump(NEGATIVE, missingValueStrategy="nullPrediction"), [1, 2, NAN]),
    "default child": (stump(NEGATIVE, missingValueStrategy="defaultChild"), [1, 2, 1]),
    "surrogate": (stump(compound("surrogate", NEGATIVE, IS_B)), [1, 2, 1]),
    "false and unknown": (
        stump(compound("and", NEGATIVE, IS_A), missingValueStrategy="nullPrediction"),
        [1, 2, 2],
    ),
    "xor": (stump(compound("xor", NEGATIVE, IS_B)), [1, 1, 2]),
    "exponent 0": (line(1, 2, exponent=0), [3, 3, NAN]),
    "replacement": (line(0, 1, treatment={"missingValueReplacement": 5}), [-1, 2, 5]),
    "outliers": (
        line(0, 1, treatment={"outliers": "asExtremeValues", "lowValue": 0, "highValue": 1}),
        [0, 1, NAN],
    ),
    "a default is rescaled": (
        line(0, 1, targets('<TargetValue defaultValue="0.5"/>', max=1, rescaleFactor=10)),
        [-10, 10, 5],
    ),
    "weighted average": (ensemble("weightedAverage", line(0, 3), line(3)), [1, 4, NAN]),
    "skipped segment": (
        ensemble("average", line(0, 1), line(4), missingPredictionTreatment="skipSegment"),
        [1.5, 3, 4],
    ),
    "median": (ensemble("median", line(1), line(2), (IS_A, line(9))), [2, 1.5, 1.5]),
    "weighted median": (ensemble("weightedMedian", line(1), line(2), line(9)), [2, 2, 2]),
    "first": (ensemble("selectFirst", (NEGATIVE, line(7)), (IS_B, line(0, 1))), [7, 2, NAN]),
    "one output from either of two segments": (
        ensemble(
            "modelChain",
            (IS_A, line(1, None, PASSED_ON)),
            (IS_B, line(2, None, PASSED_ON)),
            line(0, 10, name="o", fields="o"),
        ),
        [10, 20, 20],
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_models(name, scored):
    text, expected = MODELS[name]
    np.testing.assert_allclose(scored(document(text))["y"].astype(float), expected)


IS_NEGATIVE = apply("lessThan", "x", 0)
EXPRESSIONS = {
    "modulo": (apply("modulo", "x", -1.5), [-1, -1, NAN]),
    "integer division": (apply("/", apply("floor", "x"), 2), [0, 1, NAN]),
    "threshold keeps its type": (apply("/", apply("threshold", "x", 0), 2), [0, 0.5, NAN]),
    "round": (apply("round", apply("+", "x", 0.5)), [0, 3, NAN]),
    "sum of what is present": (apply("sum", "x", 1), [0, 3, 1]),
    "missing argument": (apply("+", "x", 1, mapMissingTo=9), [0, 3, 9]),
    "undefined as missing": (
        apply("sqrt", "x", invalidValueTreatment="asMissing", defaultValue=9, mapMissingTo=8),
        [9, 2**0.5, 8],
    ),
    "no else": (apply("if", apply("equal", "g", "a"), 1, mapMissingTo=9), [1, NAN, NAN]),
    "branch not taken": (apply("if", IS_NEGATIVE, 0, apply("ln", "x")), [0, math.log(2), NAN]),
    "number as text": (  # -1.0E7 and 2.0E7
        apply("stringLength", apply("concat", apply("*", "x", "10000000.0"), "g")),
        [7, 6, 1],
    ),
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_expressions(name, scored):
    expression, expected = EXPRESSIONS[name]
    np.testing.assert_allclose(scored(computing(expression))["y"].astype(float), expected)


TENTH = float(np.float32(0.1))
BINS = tag("DiscretizeBin", '<Interval closure="openClosed" rightMargin="0.1"/>', binValue=1)


@pytest.mark.parametrize(
    ("type_", "value", "expression", "expected"),
    [
        ("float", 0.1, apply("exp", "x"), math.exp(TENTH)),
        ("float", 0.1, apply("*", "x", 3), float(np.float32(0.1) * np.float32(3))),
        ("float", 0.1, apply("if", apply("equal", "x", 0.1), 1, 0), 1),
        ("float", 0.1, tag("Discretize", BINS, field="x", defaultValue=0, dataType="double"), 0),
        ("date", "1959-12-30", apply("dateDaysSinceYear", "x", 1960), -2),
        ("dateTime", "1960-01-02T00:01:01", apply("dateSecondsSinceYear", "x", 1960), 86_461),
        ("dateTime", "1950-01-02T00:01:01", apply("dateSecondsSinceMidnight", "x"), 61),
    ],
)
def test_types(type_, value, expression, expected, scored):
    text = computing(expression, x=X.replace("double", type_))
    found = scored(text, pd.DataFrame({"x": [value], "g": "a"}))
    assert found["y"][0] == pytest.approx(expected, rel=1e-12)


def test_ordinal_numbers_keep_their_declared_order(scored):
    values = (tag("Value", value=x) for x in (2, 0, -1))
    field = tag("DataField", *values, name="x", optype="ordinal", dataType="integer")
    assert list(scored(document(stump(NEGATIVE), field))["y"]) == [2, 1, 2]


def test_a_float_target_is_rounded(scored):
    assert scored(document(line(0.1), y="float"))["y"][0] == TENTH


CHANCES = tag(
    "Output", *(tag("OutputField", name=x, feature="probability", value=x) for x in "uvw")
)


def test_probabilities_and_priors_are_scaled_to_one(scored):
    shares = (
        tag("ScoreDistribution", value=x, recordCount=1, probability=p)
        for x, p in (("u", 0.3), ("v", 0.1))
    )
    priors = (tag("TargetValue", value=x, priorProbability=p) for x, p in (("u", 0.1), ("w", 0.4)))
    parts = CHANCES, targets(*priors), tag("Node", NEGATIVE, *shares, score="u")
    found = scored(document(model("TreeModel", *parts, function="classification"), y="string"))
    assert list(found["y"]) == ["u", "w", "w"]
    np.testing.assert_allclose(found[list("uvw")][:2], [[0.75, 0.25, 0], [0.2, 0, 0.8]])


def logistic():
    term = tag("NumericPredictor", name="x", coefficient=1)
    tables = (
        tag("RegressionTable", inner, intercept=0, targetCategory=x)
        for x, inner in (("v", term), ("u", ""))
    )
    inner = model(
        "RegressionModel", *tables, function="classification", normalizationMethod="logit"
    )
    values = '<Value value="u"/><Value value="v"/>'
    return document(inner, y="string").replace('"string"></', f'"string">{values}</')


def test_a_tie_goes_to_the_first_table(scored):
    assert list(scored(logistic(), ROWS.assign(x=[-1, 0, 1]))["y"]) == ["u", "v", "v"]


def test_an_invalid_value_spoils_only_the_rows_that_read_it():
    rows = pd.DataFrame({"x": [-1, 1, 1], "g": ["?", "?", "a"]})
    with pytest.warns(MissingValueWarning, match=r"1 row .*\(g: 1\), the first in row 1"):
        found = read(document(stump(compound("or", NEGATIVE, IS_A)))).predict(rows)
    np.testing.assert_array_equal(found, [1, NAN, 1])
    with pytest.warns(MissingValueWarning, match="a derived field: 1"):
        assert math.isnan(read(computing(apply("ln", "x"))).predict(rows)[0])


def test_any_table_gives_the_same_on_any_number_of_threads(tmp_path):
    ours = read(document(ensemble("sum", stump(IS_A), (NEGATIVE, line(0, 1)))))
    rows = pd.concat([ROWS] * 25_000, ignore_index=True)
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    for data in (rows, pl.from_pandas(rows), pa.Table.from_pandas(rows), path):
        for threads in (1, 2):
            found = pickle.loads(pickle.dumps(ours)).predict(data, threads=threads)
            np.testing.assert_array_equal(found, np.tile([0, 2, 2], 25_000))


def test_true_values_judge_a_model():
    rows = pd.DataFrame({"x": [-1, 1, 2, 3], "g": "a", "y": list("uuvv")})
    assert read(logistic()).confusion_matrix(rows).to_numpy().tolist() == [[1, 1], [0, 2]]
    assert read(logistic()).evaluate(rows).loc["accuracy"].item() == 0.75
    with pytest.warns(MissingValueWarning, match="left out 1 row"):
        errors = read(document(line(0, 1))).evaluate(ROWS.assign(y=[0, 9, 0]))
    assert errors.iloc[:, 0].to_dict() == {"rmse": 5, "mae": 4}


@pytest.mark.parametrize("encoding", ["UTF-16", "ISO-8859-1", "windows-1252", "utf-8-sig"])
def test_encodings(encoding):
    head = f'<?xml version="1.0" encoding="{encoding.removesuffix("-sig")}"?>'
    text = head + document(stump(IS_A)).replace('"a"', '"é"')
    assert read(text.encode(encoding)).predict_one({"x": 0, "g": "é"}) == 1


def nested(wrap, inner, depth):
    for _ in range(depth):
        inner = wrap(inner)
    return inner


PLAIN = document(line(0, 1))
REFUSED = {
    "not well-formed": PLAIN[:-20],
    "no element found": "",
    "DOCTYPE": '<!DOCTYPE PMML [<!ENTITY a "aa">]>' + PLAIN,
    "unknown encoding": '<?xml version="1.0" encoding="none"?>' + PLAIN,
    "root is <html>": "<html/>",
    "version='5.0'": PLAIN.replace('"4.4"', '"5.0"'),
    "<NeuralNetwork>": document(model("NeuralNetwork")),
    "isScorable": document(line(0, isScorable="false")),
    "novel='1'": document(line(0, novel=1)),
    "has no intercept": PLAIN.replace('intercept="0"', ""),
    "needs a number": document(line("one")),
    "field 'w' that it does not define": document(line(0, 1, name="w")),
    "field 'w' that": document(line(0, fields="xw")),
    "'d' is defined by itself": computing(tag("FieldRef", field="d")),
    "calling itself": computing(apply("f", "x"), function("f", apply("f", "p"))),
    "function 'formatNumber'": computing(apply("formatNumber", "x", "%d")),
    "cannot take 2 arguments": computing(apply("ln", "x", "x")),
    "a start from 1": computing(apply("substring", "g", 0, 1)),
    "regular expression": computing(apply("matches", "g", "(")),
    "<Lag": computing(tag("Lag", field="x")),
    "has no closure": document(line(0), x=X.replace("/>", "><Interval/></DataField>")),
    "weightedConfidence": document(stump(IS_A, missingValueStrategy="weightedConfidence")),
    "not its child": document(stump(IS_A, missingValueStrategy="defaultChild")).replace(
        'id="l"', ""
    ),
    "selectAll": document(ensemble("selectAll", line(0))),
    "max='1' .* after selectFirst": document(
        ensemble("selectFirst", line(0), parts=targets(max=1))
    ),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_its_cause(cause):
    with pytest.raises(FileError, match=cause):
        read(REFUSED[cause])


def doubling(depth):
    twice = (
        apply("+", *(apply(f"f{i}", apply(x, "p")) for x in ("sin", "cos"))) for i in range(depth)
    )
    functions = (function(f"f{i}", x) for i, x in enumerate([apply("abs", "p"), *twice]))
    return computing(apply(f"f{depth}", "x"), "".join(functions))


def growing(count):
    fields = (
        derived(f"t{i + 1}", apply("concat", *[tag("FieldRef", field=f"t{i}")] * 2))
        for i in range(count)
    )
    shared = "".join([derived("t0", "<Constant>ab</Constant>"), *fields]).replace(
        "double", "string"
    )
    return computing(apply("stringLength", tag("FieldRef", field=f"t{count}")), shared)


TOO_MUCH = {
    "nested more than 500": (computing(nested(lambda x: apply("abs", x), "x", 600)), {}),
    "nested too deeply": (computing(nested(lambda x: apply("abs", x), "x", 450)), {}),
    "models are nested": (document(nested(lambda x: ensemble("sum", x), line(0), 60)), {}),
    "would take": (PLAIN, {"memory": 1000}),
    "functions and predicates expand": (doubling(40), {}),
    "predicates expand": (
        document(stump(nested(lambda x: compound("xor", IS_A, x, NEGATIVE), IS_B, 40))),
        {"length": 2000},
    ),
    "text of more than": (growing(40), {}),
}


@pytest.mark.parametrize("cause", TOO_MUCH)
def test_limits(cause):
    text, limits = TOO_MUCH[cause]
    with pytest.raises(LimitError, match=cause):
        read(text, **limits).predict(ROWS)


def test_long_chains_and_deep_trees_need_no_recursion():
    steps = (
        derived(f"t{i + 1}", apply("+", tag("FieldRef", field=f"t{i}"), 1)) for i in range(1200)
    )
    shared = derived("t0", tag("FieldRef", field="x")) + "".join(steps)
    assert read(computing(tag("FieldRef", field="t1200"), shared)).predict(ROWS)[1] == 1202
    root = nested(lambda x: tag("Node", NEGATIVE, x), tag("Node", IS_A, score=1), 450)
    assert read(document(model("TreeModel", root))).predict(ROWS)[0] == 1
