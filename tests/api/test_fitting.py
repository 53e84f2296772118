"""`fit` against R's answers, the laws that any fit obeys, and what it refuses."""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import tildefit
from tildefit import DataError, FitError, OptionError, fit

DATA = Path(__file__).parent / "data"
ANSWERS = [json.loads(line) for line in (DATA / "glm.jsonl").read_text().splitlines()]

MODELS = {
    "gaussian": ("size ~ x * a + b", {}),
    "binomial": ("event ~ x * a + b", {"family": "binomial"}),
    "probit": ("cbind(wins, losses) ~ x * a + b", {"family": "binomial", "link": "probit"}),
    "poisson": ("count ~ x * a + b + offset(o)", {"family": "poisson"}),
    "gamma": ("size ~ x * a + b", {"family": "gamma", "link": "log"}),
    "tweedie": ("amount ~ x * a + b", {"family": "tweedie", "power": 1.5}),
}
each_model = pytest.mark.parametrize(("formula", "options"), MODELS.values(), ids=MODELS)


@pytest.fixture
def data():
    return pd.read_csv(DATA / "glm.csv")


@pytest.fixture(params=["written out", "coded", "eliminated"])
def any_path(request, monkeypatch):
    if request.param != "written out":
        request.getfixturevalue("compiled_path")
    if request.param == "eliminated":
        monkeypatch.setattr("tildefit.stats.solvers.ALWAYS_DENSE", 0)


def assert_same_fit(model, other, statistics=("std_err", "deviance", "null_deviance", "aic")):
    assert_allclose(model.coef, other.coef, rtol=1e-6, atol=1e-7)
    for name in statistics:
        assert_allclose(getattr(model, name), getattr(other, name), rtol=1e-5, err_msg=name)


def described(answer):
    return " ".join([answer["formula"], *map(str, answer["options"].values())])


@pytest.mark.parametrize("answer", ANSWERS, ids=described)
def test_agrees_with_r(answer, data, any_path):
    model = fit(answer["formula"], data, **answer["options"])
    coef, std_err = (np.array(answer[name], float) for name in ("coef", "std_err"))
    unit = np.maximum(np.abs(coef), std_err)

    assert model.converged
    assert model.separated == []
    assert_allclose(model.coef / unit, coef / unit, rtol=0, atol=1e-6)
    assert_allclose(model.std_err, std_err, rtol=1e-5)
    assert_allclose(model.predict(data[:2]), answer["fitted"], rtol=1e-6)
    assert model.dispersion == pytest.approx(answer["dispersion"], rel=1e-5)
    for name in "deviance", "null_deviance", "aic", "df_residual", "df_null":
        if answer[name] is not None:
            assert getattr(model, name) == pytest.approx(answer[name], rel=1e-7), name


@each_model
def test_one_block_equals_many(formula, options, data, any_path, request):
    whole = fit(formula, data, weights="w0", **options)
    request.getfixturevalue("small_blocks")
    assert_same_fit(fit(formula, data, weights="w0", **options), whole)


@each_model
def test_frequency_weights_equal_repeated_rows(formula, options, data):
    weighted = fit(formula, data, weights="w0", **options)
    repeated = fit(formula, data.loc[data.index.repeat(data["w0"])], **options)
    assert_same_fit(weighted, repeated, ["deviance", "null_deviance"])
    # An estimated dispersion is divided by the count of rows, as in R, and not by their weight.
    assert_allclose(
        weighted.std_err**2 / weighted.dispersion, repeated.std_err**2 / repeated.dispersion, 1e-5
    )


@each_model
def test_a_weight_of_zero_equals_no_row(formula, options, data):
    weighted, fewer = (fit(formula, x, weights="w0", **options) for x in (data, data[data.w0 > 0]))
    assert_same_fit(weighted, fewer)
    assert (weighted.n_obs, weighted.df_residual) == (fewer.n_obs, fewer.df_residual)


@each_model
def test_the_order_of_rows_does_not_matter(formula, options, data):
    by_response = data.sort_values(["event", "count"])
    assert_same_fit(fit(formula, by_response, **options), fit(formula, data, **options))


@each_model
def test_read_only_inputs_are_left_as_they_were(formula, options, data, any_path):
    columns = {name: np.array(data[name], float) for name in data.select_dtypes("number")}
    columns |= {name: np.array(data[name], str) for name in "ab"}
    for values in columns.values():
        values.flags.writeable = False
    fit(formula, columns, weights=columns["w"], **options).predict(columns)
    assert all((values == data[name]).all() for name, values in columns.items())


def test_three_ways_to_give_binomial_counts(data):
    data["trials"] = data["wins"] + data["losses"]
    counts = fit("cbind(wins, losses) ~ x + a", data)
    shares = fit("wins / trials ~ x + a", data, family="binomial", weights="trials")
    singly = data.loc[data.index.repeat(data["trials"])]
    singly = singly.assign(won=singly.groupby(level=0).cumcount().to_numpy() < singly["wins"].array)
    assert_same_fit(shares, counts)
    assert_same_fit(fit("won ~ x + a", singly), counts, ["std_err"])


def test_an_offset_is_a_column_whose_coefficient_is_known(data):
    free = fit("count ~ x + a", data, family="poisson")
    shifted = fit("count ~ x + a + offset(800 + 2 * x)", data, family="poisson")
    assert_allclose(shifted.coef, free.coef - [800, 2, 0, 0], atol=1e-7)


@pytest.mark.parametrize("wrap", [list, np.array, pd.Series])
def test_weights_may_be_given_beside_the_data(wrap, data):
    assert_same_fit(fit("size ~ x", data, weights=wrap(data.w)), fit("size ~ x", data, weights="w"))


@pytest.mark.parametrize("wrap", [np.array, sparse.csr_array])
def test_a_matrix_column_equals_its_columns(wrap, data, any_path):
    columns = {"count": data["count"], "a": data["a"], "m": wrap(data[["x", "w0"]].to_numpy())}
    separate = fit("count ~ (x + w0) * a", data, family="poisson")
    whole = fit("count ~ m * a", columns, family="poisson")
    assert_allclose(np.sort(whole.coef), np.sort(separate.coef), atol=1e-8)
    assert_allclose(whole.predict(columns), separate.predict(data))


@pytest.mark.parametrize(
    ("formula", "family"), [("size ~ x", "poisson"), ("x ~ z", "binomial")], ids=str
)
def test_fractional_counts_warn_and_have_no_aic(formula, family, data):
    with pytest.warns(tildefit.TildefitWarning, match=f'use family="quasi{family}"'):
        model = fit(formula, data, family=family)
    assert math.isnan(model.aic)
    assert_same_fit(model, fit(formula, data, family=f"quasi{family}"), ["deviance"])


def test_a_looser_tolerance_stops_sooner_and_within_it(data):
    loose, tight = (fit("event ~ x + a", data, link="cauchit", tol=tol) for tol in (1e-2, 1e-12))
    assert loose.iterations < tight.iterations
    assert ((loose.coef - tight.coef).abs() < 2e-2 * tight.std_err).all()


@pytest.mark.parametrize(
    ("spelling", "family"), [("Gamma", "gamma"), ("inverse.gaussian", "inverse_gaussian")]
)
def test_families_may_be_spelt_as_in_r(spelling, family, data):
    assert fit("size ~ x", data, family=spelling).family == family


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "poison"}, "did you mean 'poisson'"),
        ({"family": 3}, "choose from gaussian"),
        ({"link": "logt"}, "did you mean 'log"),
        ({"family": "tweedie"}, "needs power="),
        ({"family": "tweedie", "power": 0.5}, "0 or at least 1, not 0.5"),
        ({"family": "tweedie", "power": math.nan}, "not nan"),
        ({"family": "poisson", "power": 1.5}, "tweedie family, not poisson"),
        ({"max_iter": 0}, "max_iter must be"),
        ({"max_iter": 2.5}, "max_iter must be"),
        ({"tol": -1}, "tol must be"),
        ({"tol": "tight"}, "tol must be"),
        ({"threads": 0}, "threads must be"),
        ({"unseen": "ignore"}, "unseen="),
    ],
    ids=str,
)
def test_bad_options(options, message, data):
    with pytest.raises(OptionError, match=message):
        fit("size ~ x", data, **options)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y - 1 ~ x", {"family": "poisson"}, "must be 0 or more, but row 1 .* has -1"),
        ("y ~ x", {"family": "gamma"}, "must be above 0, but row 1 .* has 0"),
        ("y ~ x", {"family": "inverse_gaussian"}, "must be above 0"),
        ("y ~ x", {"family": "tweedie", "power": 2.5}, "must be above 0"),
        ("y ~ x", {"family": "binomial"}, "must be from 0 to 1, but row 2 .* has 3"),
        ("cbind(y, 2 - y) ~ x", {}, "must be 0 or more, but row 2"),
        ("cbind(y, x, x) ~ x", {"family": "binomial"}, "has 3 columns"),
        ("cbind(y, x) ~ x", {"family": "poisson"}, "has 2 columns"),
        ("a ~ x", {"family": "gaussian"}, "is a factor"),
        ("F(y) ~ x", {"family": "binomial"}, "has 4 levels"),
        ("y ~ x", {"weights": [1, 1, -2, 1]}, "cannot be negative, but row 2"),
        ("y ~ x", {"weights": [1, 1, math.inf, 1]}, "infinite or undefined in row 2"),
        ("y ~ x", {"weights": [0, 0, 0, 0]}, "every row has a weight of 0"),
        ("y ~ x", {"weights": [1, 2]}, "2 values for 4 rows"),
        ("y ~ x", {"weights": "a"}, "needs numbers"),
        ("y ~ x", {"weights": "exposure"}, "no column 'exposure'"),
        ("y ~ x", {"weights": pd.Series([1, 2, 3, 4], [3, 2, 1, 0])}, "index"),
    ],
)
def test_data_that_do_not_suit_the_model(formula, options, message):
    data = pd.DataFrame({"y": [1, 0, 3, 2], "x": [1, 2, 3, 5], "a": list("uvuv")})
    with pytest.raises(DataError, match=message):
        fit(formula, data, **options)


def test_a_link_that_can_give_no_valid_means(data):
    with pytest.raises(FitError, match="identity link gives valid means of size"):
        fit("size ~ 0 + z", data, family="gamma", link="identity")
