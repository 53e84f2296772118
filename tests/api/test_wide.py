"""Wide models: the solvers agree, and none builds a square matrix of all the columns."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from tildefit import ConvergenceWarning, Limits, TildefitWarning, fit
from tildefit.stats import solvers

FULL_RANK = [
    "x + F(shop) + F(item)",
    "0 + F(item) + F(shop)",
    "F(shop) * x",
    "F(shop) + I(x + 1e9)",
    "F(shop) + year + I(year^2)",
    "words + F(shop) + offset(x / 9)",
    "C(F(shop), sum) + x",
]
COLLINEAR = [
    "F(town) + F(shop) + x",
    "F(shop) + F(town) + x",
    "sin(shop) + F(shop) + x",
    "F(shop) + x + I(2 * x)",
]
MODELS = {
    "gaussian": ("y", {"family": "gaussian"}),
    "poisson": ("count", {"family": "poisson", "weights": "w"}),
    "negative binomial": ("count", {"family": "negative_binomial"}),
}


@pytest.fixture(scope="module")
def data():
    random, rows = np.random.default_rng(5), 500
    x, shop = random.normal(size=rows), random.integers(20, size=rows)
    return {
        "x": x,
        "shop": shop,
        "town": shop // 5,
        "item": random.integers(12, size=rows),
        "year": random.integers(2000, 2025, rows),
        "words": csr_array(random.poisson(0.2, (rows, 8))),
        "w": random.integers(4, size=rows),
        "y": x + shop / 10 + random.normal(size=rows),
        "count": random.negative_binomial(3, 3 / (3 + np.exp(1.5 + x / 3))),
    }


@pytest.fixture
def fit_by(monkeypatch, compiled_path):
    """Fit by the named solver, however narrow the model."""

    def fit_by(solver, *arguments, **options):
        with monkeypatch.context() as patch:
            patch.setattr(solvers, "ALWAYS_DENSE", 0)
            if solver == "iteration":
                patch.setattr(solvers, "WIDEST_DENSE", 1)
            return fit(*arguments, **options)

    return fit_by


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("terms", FULL_RANK + COLLINEAR)
def test_elimination_gives_the_whole_dense_answer(terms, kind, data, fit_by):
    response, options = MODELS[kind]
    expected = fit(f"{response} ~ {terms}", data, **options)
    found = fit_by("elimination", expected.formula, data, **options)
    assert (found.aliased, found.df_residual) == (expected.aliased, expected.df_residual)
    assert_allclose(found.coef, expected.coef, rtol=1e-5, atol=1e-7)
    assert_allclose(found.std_err, expected.std_err, rtol=1e-5)
    assert found.aic == pytest.approx(expected.aic)


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("terms", FULL_RANK)
def test_iteration_gives_the_same_fit(terms, kind, data, fit_by):
    response, options = MODELS[kind]
    expected = fit(f"{response} ~ {terms}", data, **options)
    found = fit_by("iteration", expected.formula, data, **options)
    assert_allclose(found.predict(data), expected.predict(data), atol=1e-5)
    assert found.aic == pytest.approx(expected.aic)


@pytest.mark.parametrize("terms", COLLINEAR)
def test_iteration_says_that_it_cannot_find_the_rank(terms, data, fit_by):
    expected = fit(f"y ~ {terms}", data)
    with pytest.warns(TildefitWarning, match="without finding its rank"):
        found = fit_by("iteration", expected.formula, data)
    assert set(found.aliased) >= set(expected.aliased)
    assert_allclose(found.coef.dropna(), expected.coef.drop(found.aliased), atol=1e-6)
    assert_allclose(found.predict(data), expected.predict(data), atol=1e-6)


def test_iteration_does_not_approximate_standard_errors(data, fit_by):
    model = fit_by("iteration", "y ~ x + F(shop) + F(item)", data)
    with pytest.warns(TildefitWarning, match="too wide to keep standard errors"):
        assert model.std_err.isna().all()


@pytest.mark.parametrize("solver", ["elimination", "iteration"])
def test_a_level_of_zeros_is_named(solver, data, fit_by):
    data = data | {"count": data["count"] * (data["shop"] != 7)}
    with pytest.warns(ConvergenceWarning, match="separation"):
        model = fit_by(solver, "count ~ x + F(shop)", data, family="poisson")
    assert model.separated == ["F(shop)7"]


@pytest.mark.parametrize("solver", ["elimination", "iteration"])
def test_a_baseline_of_zeros_is_separation_and_not_aliasing(solver, data, fit_by):
    data = data | {"count": data["count"] * (data["shop"] != 0)}
    with pytest.warns(ConvergenceWarning, match="the baseline"):
        model = fit_by(solver, "count ~ x + F(shop)", data, family="poisson")
    assert not model.aliased


def test_elimination_predicts_well_when_a_column_is_only_nearly_aliased(data, fit_by):
    formula = "y ~ F(shop):I(x + 1e9) + x"
    found, expected = fit_by("elimination", formula, data), fit(formula, data)
    assert_allclose(found.predict(data), expected.predict(data), atol=1e-4)


@pytest.mark.parametrize("solver", ["elimination", "iteration"])
def test_threads_and_pickling_change_nothing(solver, data, fit_by, small_blocks):
    one, three = (fit_by(solver, "y ~ x + F(shop)", data, threads=count) for count in (1, 3))
    assert_array_equal(pickle.loads(pickle.dumps(one)).predict(data), three.predict(data))


def test_a_low_memory_limit_changes_the_solver_and_not_the_fit():
    random = np.random.default_rng(1)
    data = {name: random.integers(400, size=4_000) for name in ("y", "a", "b")}
    frugal = fit("y ~ F(a) + F(b)", data, limits=Limits(memory=2**21))
    assert frugal.deviance == pytest.approx(fit("y ~ F(a) + F(b)", data).deviance)


def fit_in_little_memory(*arguments, **options):
    """A square matrix of 20,000 columns would take 3 GB."""
    tracemalloc.start()
    try:
        model = fit(*arguments, **options)
        assert tracemalloc.get_traced_memory()[1] < 300e6
    finally:
        tracemalloc.stop()
    return model


def test_a_factor_of_100_000_levels_gives_the_within_estimator():
    random, person = np.random.default_rng(2), np.arange(200_000) // 2
    data = pd.DataFrame({"x": random.normal(size=len(person)), "person": person})
    data["y"] = 2 * data.x + np.sin(person) + random.normal(size=len(person))
    within = data[["x", "y"]] - data.groupby("person").transform("mean")
    slope = within.x @ within.y / (within.x @ within.x)
    variance = ((within.y - slope * within.x) ** 2).sum() / 99_999 / (within.x @ within.x)
    model = fit_in_little_memory("y ~ x + F(person)", data)
    assert (model.coef["x"], model.std_err["x"] ** 2) == pytest.approx((slope, variance))


def test_two_factors_of_20_000_levels_leave_no_residual_in_any_level():
    random, levels = np.random.default_rng(3), np.arange(120_000) % 20_000
    data = {"a": levels, "b": random.permutation(levels), "y": random.normal(size=len(levels))}
    residuals = data["y"] - fit_in_little_memory("y ~ F(a) + F(b)", data).predict(data)
    for name in "a", "b":
        assert_allclose(np.bincount(data[name], residuals), 0, atol=1e-5)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_50_000_sparse_columns_reach_the_penalised_minimum(l1_ratio):
    random, rows, penalty = np.random.default_rng(4), 5_000, 0.001
    places = np.arange(rows).repeat(20), (50_000 * random.random(20 * rows) ** 3).astype(int)
    words = csr_array((np.ones(20 * rows), places), (rows, 50_000))
    data = {"words": words, "y": words @ random.normal(size=50_000)}
    options = {"penalty": penalty, "l1_ratio": l1_ratio, "standardize": False}
    model = fit_in_little_memory("y ~ words", data, **options)
    slopes, pulls = model.coef.to_numpy()[1:], (data["y"] - model.predict(data)).to_numpy() @ words
    expected = np.sign(slopes) if l1_ratio else slopes
    assert_allclose(pulls[slopes != 0] / rows, penalty * expected[slopes != 0], atol=1e-7)
    assert np.abs(pulls[slopes == 0] / rows).max() <= penalty * l1_ratio + 1e-7
