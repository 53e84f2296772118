"""An ensemble gives what its members give, combined, and so does its file."""

import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tildefit

pytestmark = pytest.mark.filterwarnings("ignore::tildefit.TildefitWarning")

# It has rules of its own for `a` and `z`, a function, and a derived field named like a column.
FOREIGN = """<PMML xmlns="http://www.dmg.org/PMML-4_2" xmlns:t="urn:t" version="4.2"><Header/>
<DataDictionary>
 <DataField name="a" optype="categorical" dataType="string">
  <Value value="p"/><Value value="q"/><Value value="r" property="missing"/></DataField>
 <DataField name="z" optype="continuous" dataType="float">
  <Interval closure="closedOpen" leftMargin="1" rightMargin="8"/></DataField>
 <DataField name="n" optype="categorical" dataType="integer">
  <Value value="1"/><Value value="2"/><Value value="3"/><Value value="5"/></DataField>
 <DataField name="out" optype="continuous" dataType="double"/>
</DataDictionary>
<TransformationDictionary>
 <DefineFunction name="twice" optype="continuous" dataType="double"><ParameterField name="z"/>
  <Apply function="+"><FieldRef field="z"/><FieldRef field="z"/></Apply></DefineFunction>
 <DerivedField name="x" optype="continuous" dataType="double"><Apply function="twice">
  <MapValues outputColumn="t:to" dataType="double" defaultValue="7">
   <FieldColumnPair field="a" column="t:from"/>
   <InlineTable><row><t:from>p</t:from><t:to>3</t:to></row></InlineTable></MapValues>
 </Apply></DerivedField>
</TransformationDictionary>
<RegressionModel functionName="regression"><MiningSchema>
 <MiningField name="a" invalidValueTreatment="asMissing" missingValueReplacement="p"/>
 <MiningField name="z" invalidValueTreatment="asMissing" missingValueReplacement="4"/>
 <MiningField name="n"/><MiningField name="out" usageType="predicted"/></MiningSchema>
 <Targets><Target field="out" rescaleFactor="2"/></Targets>
 <RegressionTable intercept="1"><NumericPredictor name="x" coefficient="1"/>
  <NumericPredictor name="z" coefficient="0.5"/>
  <CategoricalPredictor name="n" value="2" coefficient="-3"/></RegressionTable>
</RegressionModel></PMML>"""


@pytest.fixture
def new(mixed):
    data = mixed.copy()
    data.loc[0, "a"], data.loc[1, "x"], data.loc[2, "z"], data.loc[3, "a"] = "new", None, None, None
    return data


@pytest.fixture
def scored(tmp_path, score, new):
    def run(model):
        model.to_pmml(tmp_path / "all.pmml")
        return score(tmp_path / "all.pmml", new)

    return run


@pytest.mark.parametrize("weights", [None, [1, 2, 5]])
def test_average(weights, mixed, new, scored):
    ours = [tildefit.fit(x, mixed, unseen="baseline") for x in ("y ~ a * x", "y ~ ns(x, 2) + b")]
    models = [*ours, tildefit.read_pmml(io.StringIO(FOREIGN))]
    expected = np.average([model.predict(new) for model in models], 0, weights)
    assert 30 < np.isfinite(expected).sum() < 47
    assert_allclose(scored(tildefit.ensemble(models, weights=weights))["y"], expected, 1e-9)


def test_first(mixed, new, scored):
    """Each member knows only its own rows' levels, which must not spoil the others' rows."""
    own = mixed.a != "p"
    models = [tildefit.fit("y ~ a + x", mixed[own]), tildefit.fit("y ~ z", mixed[~own])]
    models.append(tildefit.fit("y ~ 1", mixed))
    first, second, third = (model.predict(new, unseen="nan") for model in models)
    expected = first.where(new.a.notna() & (new.a != "p"), second.where(new.l & (new.n > 1), third))
    whole = tildefit.ensemble(models, "first", when=['a != "p"', "l & n > 1", None])
    assert_allclose(scored(whole)["y"], expected, 1e-9)
    nested = tildefit.ensemble([whole, models[2]])
    assert_allclose(scored(nested)["y"], (expected + third) / 2, 1e-9)


@pytest.mark.parametrize("response", ["l", "b", "as.numeric(l)", "F(pmin(n, 3))"])
@pytest.mark.parametrize("method", ["vote", "average"])
def test_classifiers(method, response, mixed, new, scored):
    models = [tildefit.fit(f"{response} ~ {x}", mixed) for x in ("y", "y + o", "poly(y, 3)")]
    chances = [
        x.predict_proba(new) if response[0] == "F" else np.c_[1 - x.predict(new), x.predict(new)]
        for x in models
    ]
    if method == "vote":
        chances = [np.asarray(x) == np.max(np.asarray(x), 1, keepdims=True) for x in chances]
    found = scored(tildefit.ensemble(models, method, weights=[2, 3, 4]))
    assert_allclose(found.filter(like="probability"), np.average(chances, 0, [2, 3, 4]), 1e-9)


@pytest.mark.parametrize(
    ("condition", "query"),
    [
        ("a %in% c('p', 'q') & n %in% 1:3", "a != 'r' and n <= 3"),
        ("t > '2024-03-01' | month(t) == 1", "t > '2024-03-01' or t.dt.month == 1"),
        ("ifelse(l, n, 0) > z & a != b", "l and n > z"),
    ],
)
def test_a_condition_implies_its_columns_types(condition, query, mixed, new, scored):
    models = [tildefit.fit(x, mixed) for x in ("y ~ 1", "I(y + 1) ~ 1")]
    found = scored(tildefit.ensemble(models, "first", when=[condition, None]))["y"][4:]
    assert (found < mixed.y.mean() + 0.5).tolist() == new.eval(query, engine="python")[4:].tolist()


@pytest.mark.parametrize("responses", [("i", "l"), ("s", "i"), ("i", "s"), ("l", "s")])
def test_classes_match_by_value(responses, mixed, new, scored):
    data = mixed.assign(i=mixed.l.astype(int), s=mixed.l.map({True: "1", False: "0"}))
    models = [tildefit.fit(f"{y} ~ {x}", data) for y, x in zip(responses, "xz", strict=True)]
    found = scored(tildefit.ensemble(models)).filter(like="probability").iloc[:, 1]
    assert_allclose(found, sum(model.predict(new) for model in models) / 2, 1e-9)


def test_clusterings(mixed, new, scored):
    models = [tildefit.fit(f"~ {x}", mixed, k=3) for x in ("y + n", "y + b")]
    expected = models[0].predict(new).where(new.l, models[1].predict(new))
    found = scored(tildefit.ensemble(models, "first", when=["l", None]))
    assert found["cluster"].tolist() == expected.tolist()


def test_it_pickles_and_scores_a_record(mixed):
    models = [tildefit.fit(x, mixed) for x in ("y ~ a", "y ~ x")]
    whole, record = pickle.loads(pickle.dumps(tildefit.ensemble(models))), {"a": "q", "x": 1}
    assert whole.inputs == ["a", "x"]
    assert whole.predict_one(record) == pytest.approx(
        sum(x.predict_one(record) for x in models) / 2
    )


@pytest.mark.parametrize(
    ("formulas", "options", "message"),
    [
        ([], {}, "one or more"),
        (["y ~ x", "a ~ x"], {}, "model 2 is for classification"),
        (["b ~ x", "a ~ x"], {}, "model 2 predicts 'p', 'q', 'r'"),
        (["y ~ x"], {"method": "vote"}, "cannot be combined by vote"),
        (["y ~ x"], {"method": "votes"}, "did you mean 'vote'"),
        (["y ~ x"], {"method": "first"}, "needs when="),
        (["y ~ x"], {"weights": [1, 2]}, "for 1 model"),
        (["y ~ x"], {"weights": 3}, "must be a list"),
        (["y ~ x"], {"when": ["a > 'p'"]}, "no order"),
        (["y ~ x"], {"weights": [-1]}, "above 0"),
        (["y ~ x"], {"when": ["x + 1"]}, "is not a condition"),
        (["y ~ x"], {"when": ["x > mean(x)"]}, "must be learned"),
        (["y ~ x"], {"when": ["lgama(x) > 1"]}, "no function"),
    ],
)
def test_refusals(formulas, options, message, mixed):
    with pytest.raises(tildefit.Error, match=message):
        tildefit.ensemble([tildefit.fit(x, mixed) for x in formulas], **options)
