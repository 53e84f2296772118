"""A PMML model gives on each engine what it gives in memory."""

import io

import pandas as pd
import pytest

import tildefit

# The level "z" is invalid for the second member, and `u` is missing in some rows.
FORMULAS = "kind ~ x + flag + hour(day)", "kind ~ a + log(u) + F(n)"


def assert_same(found, expected):
    found, expected = (pd.DataFrame(x).rename(columns=str) for x in (found, expected))
    found = found[expected.columns]  # Spark keeps the data's columns too
    found, expected = (x.astype(object).where(x.notna(), None) for x in (found, expected))
    pd.testing.assert_frame_equal(found, expected, check_exact=False, rtol=1e-12)


@pytest.fixture
def ensemble(frame):
    return tildefit.ensemble([tildefit.fit(x, frame[frame.a != "z"]) for x in FORMULAS])


@pytest.mark.parametrize("method", ["predict", "predict_proba", "outputs"])
def test_rows(method, engine, frame, ensemble):
    score = getattr(ensemble, method)
    assert_same(engine.rows(score, engine(frame)), score(frame))


def test_confusion_matrix(engine, frame, ensemble):
    assert_same(ensemble.confusion_matrix(engine(frame)), ensemble.confusion_matrix(frame))


def test_regression(engine, frame):
    tildefit.fit("size ~ a * x + u", frame).to_pmml(stream := io.BytesIO())
    model, data = tildefit.read_pmml(io.BytesIO(stream.getvalue())), engine(frame)
    assert_same(engine.rows(model.predict, data), model.predict(frame))
    assert_same(model.evaluate(data), model.evaluate(frame))


def test_clusters(engine, frame):
    model = tildefit.ensemble([tildefit.fit("~ x + u", frame, k=3)], "vote")
    assert_same(engine.rows(model.predict, engine(frame)), model.predict(frame))
