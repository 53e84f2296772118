"""Separated data are named, and data that only come close are not."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from tildefit import ConvergenceWarning, fit

BINOMIAL = [{"family": "binomial", "link": link} for link in ("logit", "probit")]
COUNTS = [{"family": "poisson"}, {"family": "quasipoisson"}, {"family": "tweedie", "power": 1.5}]


@pytest.fixture(params=["written out", "coded"], autouse=True)
def any_path(request):
    if request.param == "coded":
        request.getfixturevalue("compiled_path")


@pytest.fixture
def data():
    random = np.random.default_rng(0)
    x, z = random.uniform(size=300), random.normal(size=300)
    factors = {"a": np.resize(list("pqrs"), 300), "b": np.resize(list("uvw"), 300)}
    return pd.DataFrame({"x": x, "z": z, "y": random.binomial(1, 0.3 + 0.4 * x), **factors})


def separated(formula, data, **options):
    with pytest.warns(ConvergenceWarning, match="separation") as caught:
        model = fit(formula, data, **options)
    assert len(caught) == 1
    assert model.aliased == []
    return model, str(caught[0].message)


@pytest.mark.parametrize("options", BINOMIAL, ids=str)
@pytest.mark.parametrize(
    ("formula", "columns"),
    [
        ("x > 0.5 ~ x", ["(Intercept)", "x"]),
        ("x + z > 0.5 ~ x + z", ["(Intercept)", "x", "z"]),
        ("x > 0.7 | x > 0.3 & y ~ I((x > 0.7) - (x <= 0.3)) + z", ["I((x > 0.7) - (x <= 0.3))"]),
        ("y ~ z + I(y * x * (a == 'q'))", ['I(y * x * (a == "q"))']),
        ("y & a != 'r' ~ x + a", ["ar"]),
        ("y & a != 'r' | a == 'q' ~ x + a + b", ["aq", "ar"]),
        ("y & (a != 's' | b != 'w') ~ x + a * b", ["as:bw"]),
        ("y & a != 'p' ~ x + a", ["(Intercept)", "aq", "ar", "as"]),
        ("y & a != 'p' ~ 0 + a + x", ["ap"]),
        ("y > 1 ~ 1", ["(Intercept)"]),
    ],
)
def test_the_columns_that_run_off_are_flagged(formula, columns, options, data):
    assert separated(formula, data, **options)[0].separated == columns


@pytest.mark.parametrize("options", BINOMIAL + COUNTS, ids=str)
@pytest.mark.parametrize("level", ["p", "r"], ids=["baseline", "another level"])
def test_the_other_rows_are_fitted_as_if_alone(level, options, data):
    rest = data[data.a != level]
    model, message = separated("y ~ x + a", data.assign(y=data.y * (data.a != level)), **options)
    alone = fit("y ~ x + a", rest, **options)
    assert level in message.partition(":")[0].removeprefix("separation in")
    assert ("baseline" in message) == (level == "p")
    assert "x" not in model.separated
    assert_allclose(model.predict(rest), alone.predict(rest), rtol=1e-6)
    assert model.predict(data[data.a == level]).max() < 1e-6
    assert model.deviance == pytest.approx(alone.deviance)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
@pytest.mark.parametrize("case", ["steep", "outlier", "one event", "one overlap"])
def test_no_false_alarm(case, link, data):
    """R warns of fitted probabilities of 0 or 1 in most of these, though the estimates exist."""
    if case == "steep":
        data["y"] = np.random.default_rng(1).binomial(1, expit(25 * data.z))
    elif case == "outlier":
        data["z"] = data.x.where(data.index != data.y.idxmax(), 1e4)
    elif case == "one event":
        data["y"] = data.index == data.z.abs().idxmin()
    else:
        data["z"] = np.arange(300.0)
        data["y"] = (data.z >= 150) ^ data.z.isin([149, 150])
    model = fit("y ~ z", data, link=link)
    assert model.converged
    assert model.separated == []


def test_small_rates_are_not_separation(data):
    data["exposure"] = np.where(data.a == "r", 1e15, 1.0)
    model = fit("y ~ a + offset(log(exposure))", data, family="poisson")
    rates = data.groupby("a").y.sum() / data.groupby("a").exposure.sum()
    assert model.coef["ar"] == pytest.approx(np.log(rates["r"] / rates["p"]))


@pytest.mark.parametrize("link", ["cloglog", "cauchit"])
@pytest.mark.parametrize(
    ("formula", "columns"),
    [
        ("y & a != 'r' ~ x + a", ["ar"]),
        ("y & a != 'p' ~ x + a", ["(Intercept)", "aq", "ar", "as"]),
        ("y ~ x + u", ["u"]),
    ],
)
def test_links_with_other_tails(formula, columns, link, data):
    data["u"] = data.y * np.exp(3 * data.z) * (data.a == "q")
    assert separated(formula, data, link=link)[0].separated == columns


@pytest.mark.parametrize(
    "options",
    [{"family": "gaussian", "link": "log"}, {"family": "tweedie", "power": 1.95}],
    ids=str,
)
def test_a_level_of_zeros_under_any_log_link(options, data):
    assert separated("y * (a != 'r') ~ x + a", data, **options)[0].separated == ["ar"]


@pytest.mark.parametrize("unit", [1e-12, 1e9])
@pytest.mark.parametrize("scaled", ["y", "w"])
@pytest.mark.parametrize(
    ("level", "columns"), [("r", ["ar"]), ("p", ["(Intercept)", "aq", "ar", "as"])]
)
def test_units_do_not_hide_separation(level, columns, scaled, unit, data):
    data = data.assign(y=data.y * (data.a != level), w=1.0)
    data[scaled] *= unit
    family = "quasipoisson" if scaled == "y" else "quasibinomial"
    assert separated("y ~ x + a", data, family=family, weights="w")[0].separated == columns


def test_the_baseline_and_another_level_are_both_named(data):
    message = separated("y & a != 'p' & a != 's' ~ x + a", data)[1]
    assert message.startswith("separation in ap (the baseline), as:")
