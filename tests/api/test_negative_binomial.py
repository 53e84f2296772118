"""The negative binomial, against MASS::glm.nb and its own likelihood."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import nbinom

from tildefit import ConvergenceWarning, DataError, OptionError, fit

FOLDER = Path(__file__).parent / "data"
DATA = pd.read_csv(FOLDER / "beyond_glm.csv")
FROM_R = json.loads((FOLDER / "beyond_glm.json").read_text())["negative_binomial"]
FAMILY = "negative_binomial"


@pytest.mark.parametrize("case", FROM_R, ids=lambda case: case["formula"])
def test_agrees_with_r(case, any_blocks):
    model = fit(case["formula"], DATA, family=FAMILY, **case["options"])
    for name in "coef", "std_err", "theta", "deviance", "null_deviance", "aic":
        assert_allclose(getattr(model, name), case[name], rtol=1e-5, err_msg=name)


@pytest.mark.parametrize(("theta", "mean"), [(0.05, 20), (2, 0.5), (50, 300), (2, 1e7)])
def test_theta_maximises_the_likelihood(theta, mean):
    random = np.random.default_rng(0)
    x = random.normal(size=400)
    data = {"x": x, "y": random.negative_binomial(theta, theta / (theta + mean * np.exp(x / 2)))}
    model = fit("y ~ x", data, family=FAMILY)
    thetas = model.theta * np.array([[0.99], [1], [1.01]])
    chances = thetas / (thetas + model.predict(data).to_numpy())
    below, at, above = nbinom.logpmf(data["y"], thetas, chances).sum(axis=1)
    assert at > max(below, above)
    assert model.log_likelihood == pytest.approx(at)


def test_converges_when_nearly_every_count_is_zero():
    data = {"x": np.random.default_rng(0).normal(size=300), "y": np.r_[1000, 3, 1, np.zeros(297)]}
    assert fit("y ~ x", data, family=FAMILY).converged


@pytest.mark.parametrize(("theta", "mean"), [(2, 1e10), (2, 1e12), (1e7, 1e9)])
def test_huge_counts_give_back_their_theta(theta, mean):
    random = np.random.default_rng(1)
    x = random.normal(size=2_000)
    data = {"x": x, "y": random.negative_binomial(theta, theta / (theta + mean * np.exp(x)))}
    assert fit("y ~ x", data, family=FAMILY).theta == pytest.approx(theta, rel=0.1)


def test_a_given_theta_is_not_counted_as_a_parameter():
    estimated = fit("count ~ x", DATA, family=FAMILY)
    given = fit("count ~ x", DATA, family=FAMILY, theta=estimated.theta)
    assert_allclose(given.coef, estimated.coef, rtol=1e-6)
    assert given.aic == pytest.approx(estimated.aic - 2)


def test_counts_with_no_overdispersion_warn_and_fit_as_poisson():
    with pytest.warns(ConvergenceWarning, match="no overdispersion"):
        model = fit("w ~ x", DATA, family=FAMILY)
    assert_allclose(model.coef, fit("w ~ x", DATA, family="poisson").coef, atol=1e-6)


def test_a_level_of_zeros_is_named_and_leaves_theta_alone():
    data = DATA.assign(count=DATA["count"] * (DATA.a != "r"))
    with pytest.warns(ConvergenceWarning, match="separation in ar"):
        model = fit("count ~ x + a", data, family=FAMILY)
    without = fit("count ~ x + a", data[data.a != "r"], family=FAMILY)
    assert model.theta == pytest.approx(without.theta, rel=1e-5)


def test_survives_pickling():
    model = fit("count ~ x", DATA, family=FAMILY)
    assert str(pickle.loads(pickle.dumps(model)).summary()) == str(model.summary())


def test_refusals():
    with pytest.raises(DataError, match="negative_binomial family, y must be 0 or more"):
        fit("y ~ x", DATA, family=FAMILY)
    with pytest.raises(OptionError, match="theta must be a number above 0"):
        fit("count ~ x", DATA, family=FAMILY, theta=0)
    with pytest.raises(OptionError, match="theta"):
        fit("count ~ x", DATA, family="poisson", theta=2)
