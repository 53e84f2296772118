"""Fits that strain floating point: extreme units, near and exact collinearity, exact fits."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

from tildefit import fit, model_matrix

FAMILIES = ["gaussian", "quasipoisson", "gamma", "inverse_gaussian"]


@pytest.fixture(params=["written out", "coded"], autouse=True)
def any_path(request):
    if request.param == "coded":
        request.getfixturevalue("compiled_path")


@pytest.fixture
def data():
    random = np.random.default_rng(3)
    x, z = random.uniform(size=240), random.normal(size=240)
    columns = {"x": x, "z": z, "a": np.resize(list("pqrs"), 240)}
    return pd.DataFrame({"y": random.gamma(6, (1 + x) / 2), **columns})


@pytest.mark.parametrize("unit", [1e-12, 1e12])
@pytest.mark.parametrize("link", [None, "log"])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_unit_of_the_response_does_not_matter(family, link, unit, data):
    plain, scaled = (
        fit("y ~ x + a", data.assign(y=data.y * factor), family=family, link=link)
        for factor in (1, unit)
    )
    assert_allclose(scaled.predict(data) / unit, plain.predict(data), rtol=1e-6)
    assert_allclose((scaled.coef / scaled.std_err)[1:], (plain.coef / plain.std_err)[1:], 1e-5)


@pytest.mark.parametrize("unit", [1e-100, 1e-12, 1e12, 1e100])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_unit_of_a_column_does_not_matter(family, unit, data):
    plain, scaled = (fit("y ~ x + z", data.assign(x=data.x * k), family=family) for k in (1, unit))
    assert_allclose(scaled.coef * [1, unit, 1], plain.coef, rtol=1e-6)
    assert_allclose(scaled.std_err * [1, unit, 1], plain.std_err, rtol=1e-5)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_unit_of_the_weights_does_not_matter(family, unit, data):
    plain, scaled = (fit("y ~ x + a", data, family=family, weights=data.x * k) for k in (1, unit))
    assert_allclose(scaled.coef, plain.coef, rtol=1e-6)
    assert_allclose(scaled.std_err, plain.std_err, rtol=1e-5)


@pytest.mark.parametrize("family", ["gaussian", "gamma"])
@pytest.mark.parametrize(
    ("strained", "easy"),
    [
        ("year + I(year^2) + I(year^3)", "poly(year, 3)"),
        ("a * (year + I(year^2))", "a * poly(year, 2)"),
        ("a * I(1.7e12 + 1e5 * x)", "a * x"),
        ("x + I(x + z / 1e8)", "x + z"),
        (" + ".join(f"I(x^{k})" for k in range(1, 11)), "poly(x, 10)"),
    ],
)
def test_an_ill_conditioned_basis_fits_as_a_good_one_does(strained, easy, family, data):
    data["year"] = 1990 + (30 * data.x).round()
    hard, good = (fit(f"y ~ {right} + sin(z)", data, family=family) for right in (strained, easy))
    assert hard.aliased == []
    assert_allclose(hard.predict(data), good.predict(data), rtol=1e-6)
    assert hard.std_err["sin(z)"] == pytest.approx(good.std_err["sin(z)"], rel=1e-5)


def dependent_columns(matrix):
    """Those that add nothing to the span of the earlier ones, by Gram-Schmidt done twice."""
    basis, dependent = np.empty((0, len(matrix))), []
    for j, column in enumerate(matrix.T):
        rest = column - (basis @ column) @ basis
        rest -= (basis @ rest) @ basis
        if np.linalg.norm(rest) <= 1e-11 * np.linalg.norm(column):
            dependent.append(j)
        else:
            basis = np.vstack([basis, rest / np.linalg.norm(rest)])
    return dependent


@pytest.mark.parametrize(
    "right",
    [
        "F(town %/% 2) + F(town) + x",
        "F(town) + F(town %/% 2) + sqrt(town)",
        "F(town %/% 10) * F(shop) + year + I(year^2)",
        "F(town %/% 30) * F(shop) * year",
    ],
    ids=["coarse first", "fine first", "empty cells", "empty cells and large values"],
)
def test_many_aliased_columns(right):
    random = np.random.default_rng(4)
    town = random.integers(0, 150, 900)
    data = {
        "y": random.gamma(5, size=900),
        "x": random.normal(size=900),
        "year": random.integers(2000, 2020, 900),
        "town": town,
        "shop": (town // 10 + random.integers(0, 2, 900)) % 15,
    }
    matrix = model_matrix(f"y ~ {right}", data).X.toarray()
    dependent = dependent_columns(matrix)
    basis = np.linalg.qr(np.delete(matrix, dependent, axis=1))[0]

    linear, curved = (fit(f"y ~ {right}", data, family=name) for name in ("gaussian", "gamma"))
    assert len(dependent) > 50
    assert np.flatnonzero(linear.coef.isna()).tolist() == dependent
    assert curved.aliased == linear.aliased
    assert_allclose(linear.predict(data), basis @ (data["y"] @ basis), rtol=1e-7)
    assert_allclose((data["y"] - curved.predict(data)) @ basis, 0, atol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("formula", "rows"), [("y ~ a", 4), ("y ~ a * x * z", 7), ("y ~ x", 1)])
def test_as_many_columns_as_rows_or_more(formula, rows, family, data):
    model = fit(formula, data[:rows], family=family)
    assert (model.coef.count(), model.df_residual) == (rows, 0)
    assert math.isnan(model.dispersion)
    assert model.std_err.isna().all()
    assert_allclose(model.predict(data[:rows]), data.y[:rows], rtol=1e-9)
    assert "NA" in str(model.summary())


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("slope", "response"), [(0, "0 * x + 3"), (2, "3 * exp(2 * x)")])
def test_a_perfect_fit(slope, response, family, data):
    model = fit("y ~ x + z", data.assign(y=data.eval(response)), family=family, link="log")
    assert_allclose(model.coef, [math.log(3), slope, 0], atol=1e-10)
    assert 0 <= model.deviance < 1e-10


def test_a_response_of_zeros(data):
    model = fit("y ~ x + a", data.assign(y=0.0))
    assert (model.coef == 0).all()
    assert (model.deviance, model.null_deviance) == (0, 0)


def test_a_large_mean_leaves_the_slopes_alone(data):
    plain, raised = (fit("y ~ x + a", data.assign(y=data.y + shift)) for shift in (0, 1e9))
    assert_allclose(raised.coef[1:], plain.coef[1:], atol=1e-6)
    assert raised.null_deviance == pytest.approx(plain.null_deviance)


@pytest.mark.parametrize(("intercept", "slope"), [(27, 1), (0, 30)])
def test_huge_counts(intercept, slope, data):
    data["y"] = np.random.default_rng(0).poisson(np.exp(intercept + slope * data.x))
    model = fit("y ~ x", data, family="poisson")
    assert ((model.coef - [intercept, slope]).abs() < 4 * model.std_err).all()
    assert 180 < model.deviance < 300


def test_rare_events_in_many_trials():
    data = {"hits": [3, 12], "misses": [1e12, 1e12], "a": ["u", "v"]}
    model = fit("cbind(hits, misses) ~ a", data)
    assert_allclose(model.coef, np.log([3e-12, 4]), rtol=1e-8)
    assert_allclose(model.std_err**2, [1 / 3, 1 / 3 + 1 / 12], rtol=1e-5)


@pytest.mark.parametrize("link", ["log", "inverse"])
def test_responses_that_the_link_cannot_take(link, data):
    """R asks for starting values here."""
    data["y"] = (np.exp(data.x) + data.z).round()
    mean = {"log": np.exp, "inverse": np.reciprocal}[link]
    best = optimize.least_squares(
        lambda b: data.y - mean(b[0] + b[1] * data.x), [0.5, 0], ftol=1e-15, xtol=1e-15
    )
    assert_allclose(fit("y ~ x", data, link=link).coef, best.x, atol=1e-6)


@pytest.mark.filterwarnings("ignore::tildefit.ConvergenceWarning")
def test_a_solution_on_the_boundary_keeps_its_means_valid(data):
    data["y"] = np.random.default_rng(0).poisson(8 * np.maximum(data.x - 0.3, 0))
    model = fit("y ~ x", data, family="poisson", link="identity")
    rise = data.x - data.x.min()  # the best line passes through 0 at the smallest x
    assert model.predict(data).min() >= -1e-12
    assert_allclose(model.predict(data), rise * data.y.sum() / rise.sum(), atol=0.05)


@pytest.mark.parametrize(("link", "sentinel"), [("log", 99_999), ("identity", -100)])
def test_a_row_of_weight_zero_may_hold_anything(link, sentinel, data):
    data.loc[0, "x"] = sentinel
    weighted = fit("y ~ x", data, family="gamma", link=link, weights=data.index > 0)
    assert_allclose(weighted.coef, fit("y ~ x", data[1:], family="gamma", link=link).coef, 1e-6)


def test_responses_over_sixty_orders_of_magnitude(data):
    data["y"] = np.random.default_rng(0).gamma(0.05, 1 + data.x)
    model = fit("y ~ a", data, family="gamma", link="log", max_iter=30)
    assert_allclose(model.predict(data), data.groupby("a").y.transform("mean"), rtol=1e-6)


def test_the_likelihood_of_huge_counts():
    """So large a count is as good as normal."""
    y = 1e12 + np.array([-1e6, 0, 1e6])
    model = fit("y ~ 1", {"y": y}, family="poisson")
    assert model.aic == pytest.approx(2 + np.log(2 * np.pi * y).sum() + 2, abs=1e-3)
