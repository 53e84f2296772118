"""Each engine gives the answer that memory gives."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tildefit
from tildefit import plots
from tildefit.stats import solvers


def assert_same(found, expected):
    found, expected = (pd.DataFrame(x) for x in (found, expected))
    pd.testing.assert_frame_equal(found, expected, check_exact=False, rtol=1e-8, atol=1e-8)


FITS = {
    "learned": ("size ~ a + ns(x, 3) + poly(u, 2) + I(x / max(x) * n) + rnorm()", {}),
    "types": ("event ~ flag + F(n) + F(month(day)) + `odd \\`name\\`.1`", {}),
    "poisson": ("count ~ a * x + offset(log(u))", {"family": "poisson", "weights": "w"}),
    "trials": ("cbind(count, n) ~ x", {"family": "quasibinomial", "link": "probit"}),
    "gamma": ("size ~ x + a", {"family": "gamma", "link": "log"}),
    "inverse gaussian": ("size ~ x", {"family": "inverse_gaussian", "link": "log"}),
    "tweedie": ("count ~ x", {"family": "tweedie", "power": 1.5}),
    "negative binomial": ("count ~ x", {"family": "negative_binomial"}),
    "multinomial": ("kind ~ x + a", {}),
    "elastic net": ("event ~ x + a + u", {"penalty": 0.01, "l1_ratio": 0.5}),
    "aliased": ("size ~ x + I(2 * x)", {}),
    "own": ("size ~ f(x) + I(u > c)", {"functions": {"f": lambda x: x**3}, "params": {"c": 2}}),
}


@pytest.mark.parametrize("case", FITS)
def test_regression(engine, frame, case):
    formula, options = FITS[case]
    found, expected = (tildefit.fit(formula, x, **options) for x in (engine(frame), frame))
    assert_same(found.coef, expected.coef)
    assert_same(found.std_err, expected.std_err)
    for name in "deviance", "null_deviance", "aic", "n_obs", "dropped":
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-8)


@pytest.mark.parametrize("widest", [100, 1], ids=["eliminated", "iterative"])
def test_wide_model(engine, frame, monkeypatch, widest):
    monkeypatch.setattr(solvers, "ALWAYS_DENSE", 0)
    monkeypatch.setattr(solvers, "WIDEST_DENSE", widest)
    formula = "size ~ x + F(id %% 150)"
    found, expected = (tildefit.fit(formula, x, tol=1e-10) for x in (engine(frame), frame))
    assert_same(found.predict(frame), expected.predict(frame))


def test_cross_validation(engine, frame):
    found, expected = (
        tildefit.cross_validate("size ~ a + scale(x)", x, [0.05], folds=2)
        for x in (engine(frame), frame)
    )
    assert_same(found.table, expected.table)


def test_kmeans_from_one_seed(engine, frame):
    many = pd.concat([frame] * 11, ignore_index=True)  # enough for the seeding to take a sample
    options = {"k": 3, "seed": 4, "weights": "w", "scale": "standardization", "max_iter": 3}
    found, expected = (tildefit.fit("~ a + x + log(u)", x, **options) for x in (engine(many), many))
    assert_same(found.centers, expected.centers)
    assert_same(found.profile(), expected.profile())
    rows = engine.rows(found.predict, engine(frame))
    assert_allclose(rows["cluster"].astype(float), expected.predict(frame).astype(float))


JUDGEMENTS = {
    "robust": lambda model, data: model.covariance(data, robust="HC3"),
    "clustered": lambda model, data: model.covariance(data, cluster="n"),
    "residuals": lambda model, data: model.residuals(data),
    "interval": lambda model, data: model.predict_interval(data),
    "drop1": lambda model, data: model.drop1(data),
    "evaluate": lambda model, data: model.evaluate(data),
    "lift": lambda model, data: model.lift(data),
    "effect": lambda model, data: plots.effect(model, "x", data).axes[0].lines[0].get_xydata(),
}


@pytest.mark.parametrize("case", JUDGEMENTS)
def test_inference(engine, frame, case):
    model = tildefit.fit("event ~ x + u", frame)
    assert_same(*(JUDGEMENTS[case](model, x) for x in (engine(frame), frame)))


def test_describe(engine, frame):
    assert_same(tildefit.describe(engine(frame)), tildefit.describe(frame))


def test_scale(engine, frame):
    found, expected = engine.rows(tildefit.scale, engine(frame)), tildefit.scale(frame)
    assert list(found.columns) == list(frame.columns)
    assert found["a"].tolist() == frame["a"].tolist()
    assert_same(found.select_dtypes(float), expected.select_dtypes(float))


def test_predict(engine, frame):
    model, data = tildefit.fit("kind ~ a + log(u)", frame), engine(frame)
    assert_allclose(engine.rows(model.predict_proba, data)[list("stv")], model.predict_proba(frame))
    labels = engine.rows(model.predict, data)["prediction"]
    assert labels.dropna().to_dict() == model.predict(frame).dropna().to_dict()


def test_model_matrix(engine, frame):
    found, expected = (tildefit.model_matrix("size ~ a * u", x) for x in (engine(frame), frame))
    assert found.design.columns == expected.columns
    if engine.name == "spark":
        x, y = zip(*((row.features.toArray(), row.label) for row in found.collect()), strict=True)
    else:
        x, y = found.X.toarray(), found.y
    assert_allclose(x, expected.X.toarray())
    assert_allclose(y, expected.y)


def test_categoricals_keep_their_order(engine, frame):
    if engine.name == "spark":
        frame["a"] = frame["a"].map({"r": "1", "z": "2", "p": "3", "q": "4"})  # it has only text
    else:
        frame["a"] = pd.Categorical(frame["a"], ["r", "z", "unused", "p", "q"])
        frame["kind"] = pd.Categorical(frame["kind"], ["v", "s", "t"], ordered=True)
    formula = "size ~ a + kind" + " + x:I(kind > 'v')" * (engine.name != "spark")
    assert_same(*(tildefit.fit(formula, x).coef for x in (engine(frame), frame)))


def test_times_keep_their_zone(engine, frame):
    zone = "Asia/Tokyo"
    frame["day"] = frame["day"].dt.tz_localize("UTC").dt.tz_convert(zone)
    frame["date"] = frame["day"].dt.date.astype("date32[pyarrow]")
    if engine.name == "spark":
        engine.host.conf.set("spark.sql.session.timeZone", zone)
    try:
        formula = "size ~ hour(day) + month(date)"
        assert_same(*(tildefit.fit(formula, x).coef for x in (engine(frame), frame)))
    finally:
        if engine.name == "spark":
            engine.host.conf.set("spark.sql.session.timeZone", "UTC")


def test_partition_of_only_missing_values(engine, frame):
    frame.loc[:299, "a"] = None
    frame["n"] = frame["n"].astype("Int64").mask(frame["id"] > 590)
    with warnings.catch_warnings(record=True, action="always") as heard:
        found, expected = (tildefit.fit("size ~ a + F(n)", x) for x in (engine(frame), frame))
    assert_same(found.coef, expected.coef)
    first, second = (str(x.message) for x in heard if x.category is tildefit.MissingValueWarning)
    assert first == second


def test_no_rows(engine, frame):
    with pytest.raises(tildefit.DataError, match="no rows"):
        tildefit.fit("size ~ x", engine(frame[:0]))
    model = tildefit.fit("size ~ x + a", frame)
    assert engine.rows(model.predict, engine(frame[:0]))["prediction"].tolist() == []


MISTAKES = {
    "undefined": lambda model, data: tildefit.fit("size ~ log(500 - id)", data),
    "response": lambda model, data: tildefit.fit("I(500 - id) ~ u", data, family="poisson"),
    "typo": lambda model, data: tildefit.fit("size ~ flog", data),
    "own function": lambda model, data: tildefit.fit(
        "size ~ f(id)", data, functions={"f": lambda x: x + 1 // int(x.max(initial=0) < 599)}
    ),
    "unseen": lambda model, data: model.evaluate(data),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_errors_are_those_of_memory(engine, frame, case):
    model, errors = tildefit.fit("size ~ a", frame[:500]), []
    for data in engine(frame), frame:
        with pytest.raises(tildefit.Error) as caught:
            MISTAKES[case](model, data)
        errors.append((caught.type, str(caught.value), caught.value.row, caught.value.column))
    assert errors[0] == errors[1]


def test_unreadable_cell_names_its_row(engine, frame):
    model = tildefit.fit("size ~ n", frame)
    frame["n"] = frame["n"].astype(str).mask(frame["id"] == 450, "many")
    with pytest.raises(tildefit.DataError, match="'many' in row 450") as caught:
        engine.rows(model.predict, engine(frame))
    assert (caught.value.column, caught.value.row) == ("n", 450)


def test_progress_and_cancelling(engine, frame):
    seen = []

    def stop_in_fitting(progress):
        seen.append(progress)
        return progress.stage != "fitting"

    with pytest.raises(tildefit.Cancelled):
        tildefit.fit("event ~ x", engine(frame), progress=stop_in_fitting)
    assert seen[0].stage == "preparing"
    assert all(1 <= x.done <= x.total for x in seen)
    assert np.all(np.diff([x.passes for x in seen]) >= 0)
