"""Each family against the definition of a deviance, and against SciPy's densities."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import tildefit
from tildefit.stats.families import family_named

# The family, its power, its variance, and responses that reach the edges of its support.
CASES = [
    ("gaussian", None, lambda mu: mu**0, [-2, 0, 3.5]),
    ("binomial", None, lambda mu: mu * (1 - mu), [0, 1, 1]),
    ("binomial", None, lambda mu: mu * (1 - mu), [0, 0.25, 1]),
    ("quasibinomial", None, lambda mu: mu * (1 - mu), [0.01, 0.5, 1]),
    ("poisson", None, lambda mu: mu, [0, 1, 40]),
    ("quasipoisson", None, lambda mu: mu, [0, 0.5, 40]),
    ("gamma", None, lambda mu: mu**2, [0.01, 1, 40]),
    ("inverse_gaussian", None, lambda mu: mu**3, [0.01, 1, 40]),
    ("tweedie", 0, lambda mu: mu**0, [-2, 0, 40]),
    *(("tweedie", p, lambda mu, p=p: mu**p, [0, 1, 40]) for p in (1, 1 + 1e-10, 1.5)),
    *(("tweedie", p, lambda mu, p=p: mu**p, [0.01, 1, 40]) for p in (2 - 1e-10, 2, 3, 4.5)),
]
each_case = pytest.mark.parametrize(
    ("family", "variance", "y"),
    [
        pytest.param(family_named(name, power=power), variance, np.array(y, float), id=name)
        for name, power, variance, y in CASES
    ],
)
MEANS = np.array([0.2, 0.6, 0.9])


@each_case
def test_the_deviance_is_the_integral_that_defines_it(family, variance, y):
    def half(y, mu):
        return integrate.quad(lambda t: (y - t) / variance(t), mu, y)[0]

    assert_allclose(family.unit_deviance(y, MEANS) / 2, list(map(half, y, MEANS)), rtol=1e-7)


@each_case
def test_the_variance_matches_the_slope_of_the_deviance(family, variance, y):
    above, below = (family.unit_deviance(y, MEANS + h) for h in (1e-5, -1e-5))
    assert_allclose(family.variance(MEANS), variance(MEANS), rtol=1e-12)
    assert_allclose((above - below) / 2e-5, -2 * (y - MEANS) / variance(MEANS), rtol=1e-5)


@each_case
def test_an_exact_fit_has_no_deviance(family, variance, y):
    assert_allclose(family.unit_deviance(MEANS, MEANS), 0, atol=1e-15)


@pytest.mark.parametrize(
    ("name", "power", "link", "allowed"),
    [
        ("gaussian", None, "identity", [-1, 0, 0.5, 1, 2]),
        ("binomial", None, "logit", [0, 0.5, 1]),
        ("quasibinomial", None, "logit", [0, 0.5, 1]),
        ("poisson", None, "log", [0, 0.5, 1, 2]),
        ("quasipoisson", None, "log", [0, 0.5, 1, 2]),
        ("gamma", None, "inverse", [0.5, 1, 2]),
        ("inverse_gaussian", None, "inverse_squared", [0.5, 1, 2]),
        ("tweedie", 0, "log", [-1, 0, 0.5, 1, 2]),
        ("tweedie", 1.5, "log", [0, 0.5, 1, 2]),
        ("tweedie", 2, "log", [0.5, 1, 2]),
    ],
)
def test_default_link_and_support(name, power, link, allowed):
    family, y = family_named(name, power=power), np.array([-1, 0, 0.5, 1, 2])
    assert family.link.name == link
    assert_array_equal(y[~family.support.excludes(y)], allowed)


# As in R, the dispersion `phi` within a likelihood is the deviance per row.
LAWS = {
    "gaussian": lambda mu, phi: stats.norm(mu, math.sqrt(phi)),
    "gamma": lambda mu, phi: stats.gamma(1 / phi, scale=mu * phi),
    "inverse_gaussian": lambda mu, phi: stats.invgauss(mu * phi, scale=1 / phi),
}


@pytest.mark.parametrize("phi", [0.3, 1e-5])
@pytest.mark.parametrize("name", LAWS)
def test_the_likelihood_of_amounts(name, phi):
    y = LAWS[name](3, phi).rvs(50, random_state=1)
    model = tildefit.fit("y ~ 1", {"y": y}, family=name)
    expected = LAWS[name](y.mean(), model.deviance / 50).logpdf(y).sum()
    assert model.log_likelihood == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("mean", [1, 4, 5e4])
@pytest.mark.parametrize("rows", [20, 3000])
def test_the_likelihood_of_counts(rows, mean):
    y, weights = stats.poisson(mean).rvs(rows, random_state=1), np.resize([1, 0, 2.5], rows)
    model = tildefit.fit("y ~ 1", {"y": y}, family="poisson", weights=weights)
    expected = weights @ stats.poisson(np.average(y, weights=weights)).logpmf(y)
    assert model.log_likelihood == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("trials", [1, 3, 50_000])
def test_the_likelihood_of_successes(trials):
    y, weights = stats.binom(trials, 0.4).rvs(30, random_state=1), np.resize([1, 0, 2], 30)
    model = tildefit.fit("cbind(y, n) ~ 1", {"y": y, "n": trials - y}, weights=weights)
    expected = weights @ stats.binom(trials, np.average(y, weights=weights) / trials).logpmf(y)
    assert model.log_likelihood == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize(
    ("name", "power"), [("quasibinomial", None), ("quasipoisson", None), ("tweedie", 1.5)]
)
def test_families_without_a_likelihood(name, power):
    model = tildefit.fit("y ~ 1", {"y": [0, 1, 1]}, family=name, power=power)
    assert np.isnan([model.log_likelihood, model.aic, model.bic]).all()
