"""Ridge, lasso and elastic net, against the conditions for a minimum of glmnet's objective."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from tildefit import OptionError, fit, model_matrix
from tildefit.stats import solvers

TABLE = pd.read_csv(Path(__file__).parent / "data" / "beyond_glm.csv")
RANDOM = np.random.default_rng(7)
DATA = {
    **TABLE,
    "genes": RANDOM.normal(size=(len(TABLE), 150)),
    "words": csr_array(RANDOM.poisson(0.1, (len(TABLE), 30))),
    "stamp": 1e9 + 1e3 * TABLE.x,
}


@pytest.fixture(params=["written out", "from kernels", "by products"])
def any_solver(request, monkeypatch):
    if request.param != "written out":
        request.getfixturevalue("compiled_path")
    if request.param == "by products":
        monkeypatch.setattr(solvers, "WIDEST_DENSE_PENALISED", 1)


def assert_optimal(model, penalty, l1_ratio, weights, variance_over_slope=lambda mu: 1):
    """In standardised columns, the loss pulls on each slope just as hard as the penalty does."""
    matrix = model_matrix(model.formula, DATA)
    x, shares = matrix.X.toarray()[:, 1:], np.asarray(weights / weights.sum())
    varies, slopes = np.ptp(x, axis=0) > 0, model.coef.to_numpy()[1:]
    assert not slopes[~varies].any()
    centred = (x - shares @ x)[:, varies]
    spreads, mu = np.sqrt(shares @ centred**2), model.predict(DATA).to_numpy()
    scores, slopes = shares * (matrix.y - mu) / variance_over_slope(mu), slopes[varies] * spreads
    pulls = scores @ centred / spreads - penalty * (1 - l1_ratio) * slopes
    assert scores.sum() == pytest.approx(0, abs=1e-6)
    assert_allclose(
        pulls[slopes != 0], penalty * l1_ratio * np.sign(slopes[slopes != 0]), atol=1e-6
    )
    assert (np.abs(pulls) <= penalty * l1_ratio + 1e-6).all()


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ x * a + z + offset(o)", "gaussian"),
        ("y ~ x + I(2 * x) + I(0 * x + 0.1) + a", "gaussian"),
        ("y ~ genes", "gaussian"),
        ("event ~ stamp + z + a", "binomial"),
        ("x > 0 ~ x + z", "binomial"),
        ("count ~ words * a + x + offset(o)", "poisson"),
    ],
)
def test_reaches_the_minimum(formula, family, l1_ratio, any_solver):
    model = fit(formula, DATA, family=family, weights="w", penalty=0.08, l1_ratio=l1_ratio)
    assert_optimal(model, 0.08, l1_ratio, TABLE.w)


@pytest.mark.parametrize(
    ("response", "options", "variance_over_slope"),
    [
        ("size", {"family": "gamma", "link": "log"}, lambda mu: mu),
        ("count", {"family": "tweedie", "power": 1.5}, np.sqrt),
        ("count", {"family": "negative_binomial", "theta": 2}, lambda mu: 1 + mu / 2),
    ],
)
def test_reaches_the_minimum_under_other_links(response, options, variance_over_slope):
    model = fit(f"{response} ~ x * a + z", DATA, penalty=0.03, **options)
    assert_optimal(model, 0.03, 1, np.ones(len(TABLE)), variance_over_slope)


def test_unstandardised_ridge_has_a_closed_form(any_solver):
    x = TABLE[["x", "z"]].to_numpy()
    expected = np.linalg.solve(x.T @ x + 0.7 * len(x) * np.eye(2), x.T @ TABLE.y)
    model = fit("y ~ 0 + x + z", DATA, penalty=0.7, l1_ratio=0, standardize=False)
    assert_allclose(model.coef, expected, rtol=1e-6)


def test_there_is_no_penalty_unless_asked_for():
    model = fit("y ~ x + z", DATA)
    assert model.penalty == 0
    assert_array_equal(fit("y ~ x + z", DATA, penalty=0).coef, model.coef)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_the_intercept_is_never_penalised(l1_ratio):
    model = fit("count ~ x + a", DATA, family="poisson", penalty=1e12, l1_ratio=l1_ratio)
    assert_allclose(model.coef, [np.log(TABLE["count"].mean()), 0, 0, 0], atol=1e-9)


def test_weights_are_repeated_rows():
    counts = TABLE.w - 1
    weighted = fit("event ~ x * a", TABLE, weights=counts, penalty=0.02)
    repeated = fit("event ~ x * a", TABLE.loc[TABLE.index.repeat(counts)], penalty=0.02)
    assert_allclose(weighted.coef, repeated.coef, atol=1e-7)


def test_blocks_and_threads_change_nothing(any_solver, request):
    def coef(threads):
        return fit("event ~ x * a + words", DATA, penalty=0.05, threads=threads).coef

    whole = coef(1)
    request.getfixturevalue("small_blocks")
    assert_array_equal(cut := coef(1), coef(3))
    assert_allclose(cut, whole, atol=1e-6)


def test_has_no_standard_errors_or_aic():
    model = fit("y ~ x + z", DATA, penalty=0.1)
    assert model.std_err.isna().all()
    assert np.isnan(model.aic)
    assert "0.1 (lasso)" in str(model.summary())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": -1}, "above 0"),
        ({"penalty": np.array([0.1, 0.2])}, "penalty"),
        ({"penalty": "lasso"}, '"cv"'),
        ({"penalty": 1, "l1_ratio": 2}, "from 0 to 1"),
        ({"l1_ratio": 0.5}, "needs penalty="),
    ],
)
def test_refusals(options, message):
    with pytest.raises(OptionError, match=message):
        fit("y ~ x", DATA, **options)
