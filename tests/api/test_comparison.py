"""anova, drop1 and update. R's answers are from data/inference.R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tildefit import DataError, FitError, OptionError, TildefitWarning, anova, fit
from tildefit.stats import solvers

pytestmark = pytest.mark.filterwarnings("ignore:dropped 3 rows")

FOLDER = Path(__file__).parent / "data"
DATA = pd.read_csv(FOLDER / "inference.csv")
LINES = (FOLDER / "inference.jsonl").read_text().splitlines()
R = {name: np.array(value, float) for name, value in map(json.loads, LINES)}


def poisson(formula, data=DATA, **options):
    return fit(formula, data, family="poisson", **options)


def close(actual, expected):
    assert_allclose(np.asarray(actual, float), expected, rtol=2e-6, atol=1e-9)


def test_anova_by_chi_squared():
    table = anova(*(poisson(f"count ~ {terms}") for terms in ("1", "a", "a * b")))
    assert table.index[1] == "count ~ a"
    close(table.drop(columns="statistic"), R["anova poisson"])


def test_anova_by_f_from_the_larger_model_down():
    models = (fit(text, DATA, family="gamma", tol=1e-10) for text in ("size ~ a + x", "size ~ x"))
    close(anova(*models), R["anova gamma"])


def test_anova_of_negative_binomials_compares_likelihoods():
    models = (fit(f"count ~ {x}", DATA, family="negative_binomial") for x in ("x", "x + a"))
    close(anova(*models)[["df", "statistic", "p_value"]].iloc[1], R["anova negbin"])


def test_multinomial_tests():
    model = fit("class ~ x + b", DATA)
    close(anova(model.update(". ~ . - b", DATA), model)["p_value"], [np.nan, R["classes p"]])
    table = model.drop1(DATA)
    close(table["deviance"], R["classes deviances"])
    close(table.loc["b", ["df", "p_value"]], [2, R["classes p"]])


@pytest.mark.parametrize(
    ("formula", "data", "options", "error", "message"),
    [
        ("count ~ x + z", DATA, {}, DataError, "120 and 117 rows"),
        ("wins ~ x + a", DATA, {}, DataError, "response: count and wins"),
        ("count ~ x + a", DATA, {"weights": "w"}, DataError, "different weights"),
        ("count ~ x + a", DATA.assign(count=DATA["wins"]), {}, DataError, "different rows"),
        ("count ~ x + a", DATA, {"link": "sqrt"}, OptionError, "differ in family"),
        ("count ~ x + a", DATA, {"penalty": 0.1}, FitError, "has a penalty"),
    ],
)
def test_anova_refuses(formula, data, options, error, message):
    with pytest.raises(error, match=message):
        anova(poisson("count ~ x"), poisson(formula, data, **options))


def test_anova_needs_two_regressions():
    for models in [], [poisson("count ~ x")], [poisson("count ~ x"), DATA]:
        with pytest.raises(OptionError, match="two or more"):
            anova(*models)


def test_anova_refuses_a_larger_model_that_fits_worse():
    with pytest.raises(OptionError, match="not nested"):
        anova(poisson("count ~ years"), poisson("count ~ w + year"))


def test_anova_doubts_models_of_other_columns():
    with pytest.warns(TildefitWarning, match="does not use w"):
        anova(poisson("count ~ w"), poisson("count ~ x + a"))


@pytest.mark.parametrize("path", ["small_blocks", "compiled_path"])
@pytest.mark.parametrize(
    ("answer", "formula", "options"),
    [
        ("linear drop1", "size ~ a * x + z", {"weights": "w"}),
        ("poisson drop1", "count ~ a * b + z + offset(log(years))", {"family": "poisson"}),
        ("probit drop1", "event ~ a + x + z", {"link": "probit"}),
        ("grouped drop1", "cbind(wins, losses) ~ b + x + z", {}),
        ("gamma drop1", "size ~ a + poly(x, 2) + z", {"family": "gamma", "weights": "w"}),
        ("drop1 no intercept", "count ~ 0 + a + b", {"family": "poisson"}),
    ],
)
def test_drop1(answer, formula, options, path, request):
    request.getfixturevalue(path)
    close(fit(formula, DATA, **options).drop1(DATA), R[answer])


def test_drop1_holds_theta_but_counts_it_in_the_aic():
    table = fit("count ~ x + a", DATA, family="negative_binomial").drop1(DATA)
    close(table.assign(aic=table["aic"] - 2), R["drop1 negbin"])


def test_drop1_keeps_to_marginality():
    assert poisson("count ~ a * b + x").drop1(DATA).index.tolist() == ["<none>", "x", "a:b"]
    assert poisson("count ~ 1").drop1(DATA).index.tolist() == ["<none>"]


def test_drop1_can_leave_no_columns():
    model = fit("size ~ 0 + x", DATA)
    close(model.drop1(DATA)["deviance"]["x"], (DATA["size"] ** 2).sum())


def test_an_aliased_term_has_no_test():
    table = poisson("count ~ x + twice + a").drop1(DATA)
    close(table.drop(columns="statistic"), np.delete(R["drop1 aliased"], 3, axis=1))


@pytest.mark.parametrize(
    ("name", "value"), [("ALWAYS_DENSE", 0), ("fits_densely", lambda *_: False)]
)
def test_drop1_with_the_wide_solvers(name, value, monkeypatch, compiled_path):
    monkeypatch.setattr(solvers, name, value)
    close(poisson("count ~ x + firm + b").drop1(DATA), R["drop1 firm"])


def test_drop1_refuses_other_data():
    with pytest.raises(DataError, match="that the model was fitted to"):
        poisson("count ~ x").drop1(DATA[:50])


@pytest.mark.parametrize(
    ("old", "change", "new"),
    [
        ("size ~ a", ". ~ . + x", "size ~ a + x"),
        ("size ~ a * x", "~ . - a:x", "size ~ a + x"),
        ("size ~ a + x", ". ~ . * b", "size ~ a + x + b + a:b + x:b"),
        ("size ~ a + x", "log(.) ~ .^2", "log(size) ~ a + x + a:x"),
        ("size + 1 ~ x - 1", ". * 2 ~ . + w", "(size + 1) * 2 ~ 0 + x + w"),
        ("size ~ 0 + x", ". ~ . + 1 - x", "size ~ 1"),
        ("size ~ (x > 0.5) + scale(w)", "count ~ .", "count ~ (x > 0.5) + scale(w)"),
        ("size ~ x + offset(w)", ". ~ . + a", "size ~ x + a + offset(w)"),
        ("size ~ x + offset(w)", ". ~ . - offset(w)", "size ~ x"),
    ],
)
def test_update_rewrites_the_formula(old, change, new):
    assert fit(old, DATA, family="gaussian").update(change, DATA).formula == new


def test_update_keeps_the_columns_that_a_dot_stood_for():
    model = fit("size ~ .", DATA[["size", "x", "a"]])
    assert model.update(". ~ . + b", DATA).formula == "size ~ x + a + b"
    with pytest.raises(DataError, match="no column 'xx'"):
        model.update(". ~ . - xx", DATA)


def test_update_keeps_options_unless_they_are_given():
    model = fit("size ~ x", DATA, family="tweedie", power=1.5, link="sqrt", weights="w")
    assert model.update(". ~ .", DATA).deviance == model.deviance
    changed = model.update(". ~ a + poly(x, 2) + z", DATA, family="gamma")
    close(changed.coef, R["gamma table"][:, 0])
    ridge = poisson("count ~ x", penalty=0.1, l1_ratio=0)
    assert ridge.update(". ~ .", DATA, penalty=None).penalty == 0
    with pytest.raises(OptionError, match="did you mean 'family'"):
        model.update(". ~ .", DATA, famly="gamma")
    with pytest.raises(OptionError, match="pass them again"):
        fit("size ~ x", DATA, weights=DATA["w"]).update(". ~ .", DATA)


def test_k_means_can_be_updated():
    model = fit("~ x + b", DATA, k=2).update("~ . + years", DATA, k=3)
    assert (model.formula, model.k) == ("~ x + b + years", 3)
