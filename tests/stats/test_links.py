"""Each link against an independent formula, its own inverse and finite differences."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from tildefit.stats.links import LINKS, link_named

MEANS = np.array([0.001, 0.1, 0.5, 0.75, 0.999])
PROBABILITY_LINKS = {
    "logit": stats.logistic,
    "probit": stats.norm,
    "cauchit": stats.cauchy,
    "cloglog": stats.gumbel_l,
}
PREDICTORS = {
    "identity": MEANS,
    "log": np.log(MEANS),
    "sqrt": MEANS**0.5,
    "inverse": 1 / MEANS,
    "inverse_squared": 1 / MEANS**2,
} | {name: law.ppf(MEANS) for name, law in PROBABILITY_LINKS.items()}


def test_every_link_is_tested():
    assert PREDICTORS.keys() == LINKS.keys()


@pytest.mark.parametrize("name", PREDICTORS)
def test_values_both_ways(name):
    assert_allclose(LINKS[name].eta(MEANS), PREDICTORS[name], rtol=1e-11, atol=1e-15)
    assert_allclose(LINKS[name].mu(PREDICTORS[name]), MEANS, rtol=1e-12)


@pytest.mark.parametrize("name", PREDICTORS)
def test_the_slope_matches_finite_differences(name):
    link, eta = LINKS[name], PREDICTORS[name]
    h = 1e-6 * (np.abs(eta) + 0.01)
    expected = (link.mu(eta + h) - link.mu(eta - h)) / (2 * h)
    assert_allclose(link.slope(eta, MEANS), expected, rtol=1e-6)


@pytest.mark.parametrize("name", PROBABILITY_LINKS)
def test_small_probabilities_keep_their_digits(name):
    assert LINKS[name].mu(PROBABILITY_LINKS[name].ppf([1e-13])) / 1e-13 == pytest.approx(1, 1e-9)


@pytest.mark.parametrize("name", PROBABILITY_LINKS)
def test_a_probability_is_never_0_or_1(name):
    with np.errstate(all="ignore"):
        mu = LINKS[name].mu(np.array([-1e300, -800, 800, 1e300]))
    assert ((mu > 0) & (mu < 1)).all()


@pytest.mark.parametrize("name", PREDICTORS)
def test_missing_stays_missing(name):
    assert np.isnan(LINKS[name].mu(np.array([np.nan]))).all()


@pytest.mark.parametrize("name", PREDICTORS)
def test_a_link_survives_pickling(name):
    assert pickle.loads(pickle.dumps(LINKS[name])) is LINKS[name]


def test_the_spelling_of_r():
    assert link_named("1/mu^2") is LINKS["inverse_squared"]
