"""Standard errors, intervals, residuals and relativities. R's answers are from data/inference.R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tildefit
from tildefit import DataError, FitError, LimitError, OptionError, TildefitWarning, fit
from tildefit.stats import solvers

pytestmark = pytest.mark.filterwarnings("ignore:dropped 3 rows")

FOLDER = Path(__file__).parent / "data"
DATA = pd.read_csv(FOLDER / "inference.csv").set_axis(range(500, 620))
LINES = (FOLDER / "inference.jsonl").read_text().splitlines()
R = {name: np.array(value, float) for name, value in map(json.loads, LINES)}
MODELS = {
    "linear": ("size ~ a * x + z", {"weights": "w"}),
    "poisson": ("count ~ a * b + z + offset(log(years))", {"family": "poisson"}),
    "probit": ("event ~ a + x + z", {"link": "probit"}),
    "grouped": ("cbind(wins, losses) ~ b + x + z", {}),
    "gamma": ("size ~ a + poly(x, 2) + z", {"family": "gamma", "weights": "w"}),
}
every_model = pytest.mark.parametrize("name", MODELS)


def fitted(name):
    return fit(MODELS[name][0], DATA, tol=1e-10, **MODELS[name][1])


def poisson(formula, data=DATA, **options):
    return fit(formula, data, family="poisson", **options)


def close(actual, expected):
    assert_allclose(np.asarray(actual, float), expected, rtol=2e-6, atol=1e-10)


@pytest.fixture
def eliminating(monkeypatch, compiled_path):
    monkeypatch.setattr(solvers, "ALWAYS_DENSE", 0)


@pytest.fixture
def iterating(monkeypatch):
    monkeypatch.setattr(solvers, "fits_densely", lambda *_: False)


@every_model
def test_table_and_covariance(name):
    model = fitted(name)
    close(model.coef_table(level=0.9).iloc[:, 2:], R[f"{name} table"])
    close(model.conf_int(level=0.9), R[f"{name} table"][:, 4:])
    close(model.covariance().iloc[1], R[f"{name} covariance"])
    close(model.overdispersion, R[f"{name} overdispersion"])


def test_table_names_terms_and_levels():
    table = fit("size ~ a * x + poly(year, 2)", DATA).coef_table()
    assert " ".join(table) == "term level estimate std_err statistic p_value lower upper"
    assert table.index[-1] == "ar:x"
    assert table["term"].tolist()[:4] == ["(Intercept)", "a", "a", "x"]
    assert table["level"].tolist() == ["", "q", "r", "", "1", "2", "q", "r"]


@every_model
def test_robust_errors(name, any_blocks):
    model = fitted(name)
    for kind in "HC0", "HC1", "HC2", "HC3":
        close(model.coef_table(DATA, robust=kind)["std_err"], R[f"{name} {kind}"])
    close(model.coef_table(DATA, robust=True)["std_err"], R[f"{name} HC1"])
    close(model.covariance(DATA, robust="HC3").iloc[1], R[f"{name} HC3 covariance"])


@every_model
def test_clustered_errors(name, any_blocks):
    model = fitted(name)
    for kind, cluster in ("HC0", "firm"), ("HC1", DATA["firm"].tolist()):
        table = model.coef_table(DATA, robust=kind, cluster=cluster)
        close(table["std_err"], R[f"{name} firm {kind}"])
    for both in ["firm", "year"], DATA[["firm", "year"]]:
        close(model.covariance(DATA, robust=True, cluster=both).iloc[1], R[f"{name} two ways"])


def test_the_default_correction_for_clusters_is_that_of_vcovcl():
    close(fitted("linear").coef_table(DATA, cluster="firm")["std_err"], R["lm by firm"])
    close(fitted("poisson").coef_table(DATA, cluster="firm")["std_err"], R["poisson firm HC0"])


def test_an_aliased_column_has_no_robust_error():
    model = fit("size ~ x + twice + a", DATA)
    close(model.coef_table(DATA, robust="HC2")["std_err"], np.insert(R["aliased HC2"], 2, np.nan))
    assert model.covariance()["twice"].isna().all()


@pytest.mark.parametrize("solver", ["compiled_path", "eliminating"])
def test_robust_errors_with_many_levels(solver, request, any_blocks):
    request.getfixturevalue(solver)
    model = poisson("count ~ x + firm + b")
    assert (model._solution.covariance.loadings is None) == (solver == "compiled_path")
    close(model.covariance(DATA, robust="HC3").iloc[[0, 1, 4]], R["firm effects"])
    variances = model.coef_table(DATA, robust="HC3")["std_err"] ** 2
    close(variances.iloc[[0, 1, 4]], R["firm effects"][:, [0, 1, 4]].diagonal())
    close(model.coef_table(DATA, cluster="year")["std_err"], R["firm effects by year"])


def test_robust_errors_survive_ill_conditioning(compiled_path):
    model = fit("size ~ firm + year + I(year^2) + I(year^3)", DATA)
    assert_allclose(model.coef_table(DATA, robust=True)["std_err"].iloc[-1], R["cubic"], rtol=1e-5)


def test_weights_given_as_an_array_are_given_again():
    weights = DATA["w"].to_numpy()
    model = fit("size ~ a * x + z", DATA, weights=weights)
    close(model.coef_table(DATA, robust="HC3", weights=weights)["std_err"], R["linear HC3"])
    close(model.residuals(DATA, weights="w")[:6], R["linear deviance"])
    with pytest.raises(OptionError, match="pass them again"):
        model.residuals(DATA)
    with pytest.raises(DataError, match="no column 'ww'"):
        model.residuals(DATA, weights="ww")


def test_rows_of_weight_zero_count_for_nothing():
    padded = pd.concat([DATA, DATA.assign(w=0, firm="other")], ignore_index=True)
    model = fit("size ~ a * x + z", padded.dropna(), weights="w")
    close(model.coef_table(padded, cluster="firm")["std_err"], R["lm by firm"])


@pytest.mark.parametrize(
    ("data", "options", "error", "message"),
    [
        (None, {"robust": True}, OptionError, "need the data"),
        (DATA[1:], {"robust": True}, DataError, "117 rows with a deviance of .*, not 116"),
        (DATA.assign(years=1), {"robust": True}, DataError, "that the model was fitted to"),
        (DATA, {"robust": "hc3"}, OptionError, "did you mean 'HC3'"),
        (DATA, {"robust": "HC3", "cluster": "firm"}, OptionError, '"HC0" or "HC1"'),
        (DATA, {"cluster": "frim"}, DataError, "did you mean 'firm'"),
        (DATA, {"cluster": np.ones(120)}, DataError, "at least two clusters"),
        (DATA, {"cluster": np.ones(7)}, DataError, "7 values for 120 rows"),
        (DATA, {"cluster": [None, *"ab" * 59, "a"]}, DataError, "row 0 .* is missing"),
        (DATA, {"level": 95}, OptionError, "level must be"),
        (DATA, {"level": 1}, OptionError, "level must lie"),
        (DATA, {"clusters": "firm"}, OptionError, "did you mean 'cluster'"),
    ],
)
def test_refusals(data, options, error, message):
    with pytest.raises(error, match=message):
        fitted("poisson").coef_table(data, **options)


def test_a_leverage_of_one_is_refused():
    data = DATA.assign(a=["lone", *DATA["a"][1:]])
    with pytest.raises(DataError, match="row 0 .* leverage of 1"):
        fit("size ~ a", data).coef_table(data, robust="HC3")


def test_a_covariance_past_the_memory_limit_is_refused():
    data = {"y": np.arange(6000.0) % 7, "id": np.arange(6000) // 3}
    model = fit("y ~ F(id)", data, limits=tildefit.Limits(memory=2**24))
    assert model.coef_table(data, robust=True)["std_err"].notna().all()
    with pytest.raises(LimitError, match="covariance of 2,000 coefficients"):
        model.covariance()


def test_a_penalty_leaves_no_errors():
    model = poisson("count ~ a + x", penalty=0.01)
    assert model.coef_table().iloc[:, 3:].isna().all(axis=None)
    assert model.relativities()["lower"].isna().tolist() == [True, False, True, True, True]
    for refused in (
        model.covariance,
        lambda: model.coef_table(DATA, robust=True),
        lambda: model.predict_interval(DATA),
        lambda: model.std_errors(DATA, "x"),
    ):
        with pytest.raises(FitError, match="penalty"):
            refused()


def test_the_iterative_solver_gives_exact_errors_on_request(iterating):
    model = poisson("count ~ x + firm + b")
    table = model.std_errors(DATA, ["bv", "x", "(Intercept)"])
    close(table["std_err"], R["firm effects plain"][[-1, 1, 0]])
    close(fitted("linear").std_errors(DATA, "x").iloc[0], R["linear table"][3, :2])
    with pytest.warns(TildefitWarning, match="std_errors"):
        assert model.coef_table()["std_err"].isna().all()
    with pytest.raises(FitError, match="too wide for intervals"):
        model.predict_interval(DATA)
    with pytest.raises(OptionError, match="no column 'b'; did you mean 'bv'"):
        model.std_errors(DATA, "b")


@every_model
def test_prediction_intervals(name, any_blocks):
    model = fitted(name)
    table = model.predict_interval(DATA, level=0.9)
    assert table.index.equals(DATA.index)
    close(table[["prediction", "std_err", "lower", "upper"]][:4], R[f"{name} interval"])
    close(model.predict_interval(DATA[:4], scale="link").iloc[:, :2], R[f"{name} link"])


def test_intervals_for_observations():
    model = fitted("linear")
    table = model.predict_interval(DATA[:4], kind="observation", weights="w")
    close(table[["prediction", "lower", "upper"]], R["observation"])
    with pytest.warns(TildefitWarning, match="taken to weigh 1"):
        model.predict_interval(DATA, kind="observation")
    with pytest.raises(OptionError, match="gaussian"):
        fitted("gamma").predict_interval(DATA, kind="observation")


def test_an_interval_that_reaches_the_pole_of_its_link_is_unbounded():
    row = fit("size ~ x", DATA, family="gamma").predict_interval({"x": [1.8]}).iloc[0]
    assert 0 < row["lower"] < row["prediction"] < row["upper"] == np.inf


@every_model
@pytest.mark.parametrize("kind", ["deviance", "pearson", "working", "response"])
def test_residuals(name, kind):
    residuals = fitted(name).residuals(DATA, kind=kind)
    assert residuals.index.equals(DATA.index)
    close(residuals[:6], R[f"{name} {kind}"])


def test_residuals_refuse_an_impossible_response():
    with pytest.raises(DataError, match="must be 0 or more"):
        fitted("poisson").residuals(DATA.assign(count=-1))


@pytest.mark.parametrize("contrast", ["treatment", "sum", "helmert", "poly"])
@pytest.mark.parametrize(
    ("formula", "answer"),
    [
        ("a * b + a * x", "relativities"),
        ("a / b", "relativities nested"),
        ("0 + a + b", "relativities no intercept"),
    ],
)
def test_relativities_are_those_of_treatment_contrasts(formula, answer, contrast):
    coded = formula.replace("a", f"C(a, {contrast})").replace("b", f"C(b, {contrast})")
    table = poisson(f"count ~ {coded}").relativities()[["relativity", "lower", "upper"]]
    close(table[(table != 1).any(axis=1)], R[answer])


def test_relativities_show_every_level():
    table = poisson("count ~ C(a, SAS) * b").relativities()
    assert " ".join(table["level"]) == " p q r u v p:u q:u r:u p:v q:v r:v"
    assert " ".join(table["level"][table["relativity"] == 1]) == "r u p:u q:u r:u r:v"


def test_relativities_of_cells_are_ratios_of_means():
    means = DATA.groupby(["b", "a"])["count"].mean().to_numpy()
    close(poisson("count ~ a:b").relativities()["relativity"], [means[0], *means / means[0]])


def test_an_empty_cell_has_no_relativity():
    table = poisson("count ~ a * b", DATA.query("a != 'r' or b != 'v'")).relativities()
    assert table.index[table["relativity"].isna()].tolist() == ["ar:bv"]
    with pytest.raises(OptionError, match="not the probit link"):
        fitted("probit").relativities()


def test_the_summary_notes_overdispersion():
    assert "Overdispersion: the variance is 1.7" in repr(fitted("poisson").summary())
    spread = {"wins": [1, 19, 2, 18, 10], "losses": [19, 1, 18, 2, 10]}
    assert "quasibinomial" in repr(fit("cbind(wins, losses) ~ 1", spread).summary())
    for model in (
        fitted("grouped"),
        fit("event ~ x", DATA, weights="w"),
        poisson("y ~ 1", {"y": [1, 5, 2]}),
        fit("count ~ x", DATA, family="quasipoisson"),
    ):
        assert "Overdispersion" not in repr(model.summary())


def test_multinomial_table():
    model = fit("class ~ x + b", DATA, tol=1e-10)
    table = model.coef_table()
    assert table.index[4] == ("c3", "x")
    close(table.iloc[:, 2:6], R["classes table"])
    close(np.diag(model.covariance()), R["classes table"][:, 1] ** 2)
    close(model.conf_int()["upper"], R["classes table"][:, :2] @ [1, 1.959963985])
    assert len(fit("class ~ x + b", DATA, penalty=0.01).coef_table()) == 9
