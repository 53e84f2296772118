"""A fitted GLM: its figures, its predictions, and copies of it."""

import copy
import math
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tildefit import DataError, OptionError, TildefitWarning, fit, model_matrix

COUNTS = {"y": [2, 4, 6, 12], "a": ["u", "u", "v", "v"], "years": [1, 1, 1, 2]}


@pytest.fixture
def model():
    """Rates of 3 and 6 a year, from 6 and 18 events."""
    return fit("y ~ a + offset(log(years))", COUNTS, family="poisson")


def test_figures_worked_by_hand(model):
    log_likelihood = sum(
        y * math.log(mu) - mu - math.lgamma(y + 1) for y, mu in [(2, 3), (4, 3), (6, 6), (12, 12)]
    )
    assert model.coef.to_dict() == pytest.approx({"(Intercept)": math.log(3), "av": math.log(2)})
    assert (model.std_err**2).to_dict() == pytest.approx({"(Intercept)": 1 / 6, "av": 4 / 18})
    assert model.deviance == pytest.approx(4 * math.log(2 / 3) + 8 * math.log(4 / 3))
    assert model.aic == pytest.approx(4 - 2 * log_likelihood)
    assert model.bic == pytest.approx(2 * math.log(4) - 2 * log_likelihood)
    assert (model.n_obs, model.df_residual, model.df_null, model.dispersion) == (4, 2, 3, 1)
    assert repr(model) == (
        "<GLM 'y ~ a + offset(log(years))': poisson, log link, 4 rows, 2 coefficients>"
    )


@pytest.mark.parametrize("table", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_both_scales_from_any_table(table, model):
    new = table({"years": [10.0, 0.5], "a": ["v", "u"]})
    assert_allclose(model.predict(new), [60, 1.5])
    assert_allclose(model.predict(new, scale="link"), np.log([60, 1.5]))


@pytest.mark.parametrize(
    "index",
    [pd.Index([7, 7, 3, 1]), pd.Index(list("wxyz")), pd.MultiIndex.from_product([[1, 2], [3, 4]])],
    ids=["repeated", "text", "two levels"],
)
def test_predictions_keep_the_index(index, model):
    assert model.predict(pd.DataFrame(COUNTS, index)).index.equals(index)


def test_no_rows_and_no_columns(model):
    assert model.predict(pd.DataFrame(COUNTS)[:0]).empty
    assert_allclose(fit("y ~ 1", COUNTS).predict(pd.DataFrame(index=[4, 5])), [6, 6])


def test_new_data_need_no_response_and_no_weights():
    assert_allclose(fit("y ~ a", COUNTS, weights="years").predict({"a": ["v"]}), [10])


def test_what_predict_refuses(model):
    with pytest.raises(OptionError, match="did you mean 'link'"):
        model.predict(COUNTS, scale="Link")
    with pytest.raises(DataError, match="no column 'years'; did you mean 'year'"):
        model.predict({"a": ["u"], "year": [1]})


@pytest.mark.parametrize(
    "right", ["a * b * x", "o + l:z + poly(x, 3)", "0 + a:b + ns(z, 3)", "C(a, sum) * scale(z)"]
)
def test_a_row_scored_alone_gets_its_fitted_value(right, mixed, any_blocks):
    model = fit(f"n ~ {right} + offset(log(z))", mixed, family="poisson")
    matrix = model_matrix(f"n ~ {right}", mixed).X
    fitted = np.exp(matrix @ model.coef.to_numpy()) * mixed["z"]
    assert_allclose(model.predict(mixed), fitted, rtol=1e-12)
    for row in 0, 17, 47:
        assert_allclose(model.predict(mixed[row : row + 1]), fitted[row], rtol=1e-12)


@pytest.mark.parametrize(
    ("formula", "weights", "estimable", "not_estimable"),
    [
        ("y ~ x + double", None, {"x": 50, "double": 100}, {"x": 1, "double": 3}),
        ("y ~ 0 + x + double", None, {"x": 50, "double": 100}, {"x": 1, "double": 3}),
        ("y ~ x + zero", None, {"x": 9, "zero": 0}, {"x": 1, "zero": 1}),
        ("y ~ year + x", None, {"year": 2050, "x": 50}, {"year": 2003, "x": 4}),
        ("y ~ a * b", None, {"a": "q", "b": "u"}, {"a": "q", "b": "v"}),
        ("y ~ a", [1, 1, 1, 1, 0, 0], {"a": "p"}, {"a": "q"}),
    ],
)
def test_only_rows_that_are_not_estimable_warn(formula, weights, estimable, not_estimable):
    x = np.arange(6.0)
    data = {"y": [1, 3, 2, 7, 4, 6], "x": x, "double": 2 * x, "zero": 0 * x, "year": 2000 + x}
    model = fit(formula, data | {"a": list("ppppqq"), "b": list("uuvvuu")}, weights=weights)
    model.predict(pd.DataFrame([estimable]))
    with pytest.warns(TildefitWarning, match="1 prediction, the first in row 1"):
        assert np.isfinite(model.predict(pd.DataFrame([estimable, not_estimable]))).all()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_the_same_model(duplicate, mixed):
    model = fit("z ~ a * scale(x) + o + I(2 * x)", mixed, family="tweedie", power=1.5, weights="n")
    predictions, twin = model.predict(mixed), duplicate(model)
    assert_array_equal(twin.predict(mixed), predictions)
    assert str(twin.summary()) == str(model.summary())


def test_a_model_holds_no_rows(mixed):
    few, many = (fit("y ~ a * x", pd.concat([mixed] * times)) for times in (1, 100))
    assert len(pickle.dumps(many)) < len(pickle.dumps(few)) + 100


def test_a_model_cannot_be_changed(model):
    with pytest.raises(AttributeError):
        model.deviance = 0
    coef = model.coef
    coef[:] = 0
    coef.index.name = "mine"
    assert model.coef["av"] == pytest.approx(math.log(2))
    assert model.coef.index.name is None


def test_importing_and_scoring_load_neither_numba_nor_scipy_stats(model):
    script = """
import pickle, sys
import tildefit

assert not {"numba", "scipy.stats"} & sys.modules.keys(), "loaded by the import"
pickle.load(sys.stdin.buffer).predict({"a": ["u", "v"] * 100_000, "years": [1, 2] * 100_000})
assert not {"numba", "scipy.stats"} & sys.modules.keys(), "loaded by scoring"
"""
    subprocess.run([sys.executable, "-c", script], input=pickle.dumps(model), check=True)


@pytest.mark.parametrize(
    ("formula", "weight", "estimable", "not_estimable"),
    [
        ("y ~ 0 + x + more", 1e12, {"x": 1, "more": 3.3}, {"x": 1, "more": 5}),
        ("y ~ x + more", 1, {"x": 1e12, "more": 3.3e12}, {"x": 1, "more": 5}),
        ("y ~ stamp + x", 1, {"stamp": 1.7e9 + 5, "x": 5}, {"stamp": 1.7e9 + 5, "x": 900}),
        ("y ~ x + zero", 1, {"x": 1, "zero": 0}, {"x": 1, "zero": 1e-7}),
    ],
)
def test_units_do_not_change_what_is_estimable(formula, weight, estimable, not_estimable):
    x = np.arange(0.0, 1000, 7)
    data = {"y": np.sin(x), "x": x, "more": 3.3 * x, "stamp": 1.7e9 + x, "zero": 0 * x}
    model = fit(formula, data, weights=np.full(len(x), weight))
    with pytest.warns(TildefitWarning, match="1 prediction, the first in row 1"):
        model.predict(pd.DataFrame([estimable, not_estimable]))


def test_the_option_of_r_is_pointed_to_ours(model):
    with pytest.raises(OptionError, match="did you mean 'scale'"):
        model.predict(COUNTS, type="link")


@pytest.mark.parametrize("family", ["poisson", "inverse_gaussian"])
def test_a_prediction_with_no_finite_mean_warns(family):
    with pytest.warns(TildefitWarning, match="1 row"):
        predictions = fit("y ~ years", COUNTS, family=family).predict({"years": [1, 1e5]})
    assert predictions.isna().tolist() == [False, True]
