"""The multinomial, against nnet::multinom and the models that it must reduce to."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tildefit import ConvergenceWarning, DataError, FormulaError, Multinomial, OptionError, fit
from tildefit.stats import solvers

FOLDER = Path(__file__).parent / "data"
DATA = pd.read_csv(FOLDER / "beyond_glm.csv")
FROM_R = json.loads((FOLDER / "beyond_glm.json").read_text())["multinomial"]
each_case = pytest.mark.parametrize("case", FROM_R, ids=lambda case: case["formula"])


@pytest.fixture(scope="module")
def model():
    return fit("kind ~ x + a", DATA)


@each_case
def test_agrees_with_r(case, any_blocks):
    model = fit(case["formula"], DATA, **case["options"])
    assert_allclose(model.coef, case["coef"], atol=1e-5)
    assert_allclose(model.std_err.unstack(), case["std_err"], rtol=1e-5)
    assert (model.deviance, model.aic) == pytest.approx((case["deviance"], case["aic"]))


@each_case
def test_the_iterative_solver_agrees_with_r(case, compiled_path, monkeypatch):
    monkeypatch.setattr(solvers, "WIDEST_DENSE", 1)
    model = fit(case["formula"], DATA, **case["options"])
    assert_allclose(model.coef, case["coef"], atol=1e-5)
    assert model.deviance == pytest.approx(case["deviance"])


def test_is_the_default_for_more_than_two_levels(model):
    assert isinstance(model, Multinomial)
    assert model.classes == ("A", "B", "C")
    assert model.coef.columns.tolist() == ["B", "C"]
    assert "multinomial (chosen from the response)" in str(model.summary())


def test_two_classes_are_a_binomial():
    found, expected = fit("event ~ x + a", DATA, family="multinomial"), fit("event ~ x + a", DATA)
    assert_allclose(found.coef[1], expected.coef, rtol=1e-6)
    assert_allclose(found.std_err[1], expected.std_err, rtol=1e-5)
    assert (found.aic, found.null_deviance) == pytest.approx((expected.aic, expected.null_deviance))


def test_one_factor_gives_the_observed_shares():
    chances = fit("kind ~ a", DATA).predict_proba({"a": ["p", "q", "r"]})
    assert_allclose(chances, pd.crosstab(DATA.a, DATA.kind, normalize="index"), rtol=1e-6)


def test_predicts_labels_and_keeps_missing_rows_in_place(model):
    new = pd.DataFrame({"x": [1e5, None], "a": "p"}, index=["far", "gap"])
    assert_array_equal(model.predict_proba(new), [[0, 1, 0], [np.nan] * 3])
    assert model.predict(new).dropna().to_dict() == {"far": "B"}


@pytest.mark.parametrize("widest", [solvers.WIDEST_DENSE, 1], ids=["dense", "iterative"])
def test_ill_conditioned_columns_lose_no_accuracy(widest, monkeypatch):
    monkeypatch.setattr(solvers, "WIDEST_DENSE", widest)
    raw = fit("kind ~ z + I(z^2) + I(z^3)", DATA.assign(z=DATA.z + 2000))
    assert raw.deviance == pytest.approx(fit("kind ~ poly(z, 3)", DATA).deviance)


def test_a_repeated_column_is_aliased(model):
    repeated = fit("kind ~ x + I(2 * x) + a", DATA)
    assert repeated.aliased == ["I(2 * x)"]
    assert_allclose(repeated.coef.dropna(), model.coef, rtol=1e-6)
    assert repeated.aic == pytest.approx(model.aic)


def test_a_constant_beside_a_repeated_column_is_aliased_too(model):
    repeated = fit("kind ~ x + I(2 * x) + a + three", DATA.assign(three=3))
    assert repeated.aliased == ["I(2 * x)", "three"]
    assert repeated.deviance == pytest.approx(model.deviance)


def test_a_level_that_lacks_a_class_is_named():
    with pytest.warns(ConvergenceWarning, match="separation in ar"):
        model = fit("kind ~ x + a", DATA[(DATA.a != "r") | (DATA.kind != "B")])
    assert model.separated == ["ar"]


def test_survives_pickling(model):
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.predict_proba(DATA), model.predict_proba(DATA))


@pytest.mark.parametrize(
    ("formula", "options", "error", "message"),
    [
        ("kind ~ x + offset(o)", {}, FormulaError, "no offset"),
        ("y ~ x", {}, DataError, "classes in 120 rows"),
        ("kind ~ x", {"link": "probit"}, OptionError, "takes no link="),
        ("kind ~ x", {"weights": (DATA.kind != "B") * 1}, DataError, "'B' has only rows of weight"),
    ],
)
def test_refusals(formula, options, error, message):
    with pytest.raises(error, match=message):
        fit(formula, DATA, family="multinomial", **options)
