"""`estimator=`, against the same estimator on a matrix that pandas made."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsRegressor

import tildefit


def dummies(data):
    return pd.get_dummies(data[["z", "a"]]).to_numpy(float)


@pytest.mark.parametrize("response", ["l", "n", "o", "half", "huge", "whole"])
def test_classes_keep_their_values_and_order(mixed, response):
    data = mixed.assign(half=mixed.n / 2, huge=mixed.n + 2**62, whole=mixed.n * 1.0)
    model = tildefit.fit(f"{response} ~ z + a", data, estimator=MultinomialNB())
    codes, levels = pd.factorize(data[response], sort=True)
    theirs = MultinomialNB().fit(dummies(data), codes)
    new = data.assign(z=data.z.mask(data.index == 0))
    chances, labels = model.predict_proba(new), model.predict(new)
    assert list(chances.columns) == list(levels)
    assert_allclose(chances[1:], theirs.predict_proba(dummies(data))[1:])
    assert labels[1:].tolist() == list(levels[theirs.predict(dummies(data))[1:]])
    assert chances.iloc[0].isna().all()
    assert pd.isna(labels[0])
    assert model.predict_one({"z": None, "a": "p"}) is None
    assert model.predict_one(data.iloc[3]) == labels[3]


def test_class_weights_name_the_classes(mixed):
    estimator = LogisticRegression(
        class_weight={1: 9, 2: 1, 3: 1, 5: 1, 10: 1}, tol=1e-8, max_iter=999
    )
    model = tildefit.fit("n ~ z + a", mixed, estimator=estimator)
    assert not hasattr(estimator, "coef_")
    expected = estimator.fit(dummies(mixed), mixed.n).predict_proba(dummies(mixed))
    assert_allclose(model.predict_proba(mixed), expected, atol=1e-4)


def test_weights_stay_with_their_rows(mixed, any_blocks):
    data = mixed.assign(y=mixed.y.mask(mixed.index < 9)).set_axis(range(100, 148))
    with pytest.warns(tildefit.MissingValueWarning):
        model = tildefit.fit("y ~ z + a", data, estimator=Ridge(tol=1e-12), weights=data.n - 1)
    theirs = Ridge().fit(dummies(data)[9:], data.y[9:], data.n[9:] - 1)
    assert_allclose(model.predict(data), theirs.predict(dummies(data)))
    assert model.predict(data).index.equals(data.index)
    assert (model.n_obs, model.dropped) == ((data.n[9:] > 1).sum(), 9)


def test_a_response_of_several_columns(mixed):
    model = tildefit.fit("cbind(x, y) ~ z + a", mixed, estimator=Ridge(tol=1e-12))
    theirs = Ridge().fit(dummies(mixed), mixed[["x", "y"]])
    assert_allclose(model.predict(mixed), theirs.predict(dummies(mixed)))


def test_with_no_response(mixed):
    model = tildefit.fit("~ z + a", mixed, estimator=TruncatedSVD(2, random_state=0))
    expected = np.linalg.svd(dummies(mixed), compute_uv=False)[:2]
    assert_allclose(np.linalg.norm(model.transform(mixed), axis=0), expected)
    assert model.transform(mixed.assign(a="new"), unseen="nan").isna().all(axis=None)
    with pytest.raises(tildefit.OptionError, match="no predict"):
        model.predict(mixed)
    clusters = tildefit.fit("~ z + a", mixed, estimator=KMeans(2, random_state=0))
    assert clusters.predict(mixed).tolist() == clusters.estimator.labels_.tolist()


def test_pickled_updated_and_reported_but_not_saved(mixed, tmp_path):
    model = tildefit.fit("y ~ z + a", mixed, estimator=Ridge())
    assert pickle.loads(pickle.dumps(model)).predict(mixed).equals(model.predict(mixed))
    assert model.update(". ~ . + x", mixed).estimator.n_features_in_ == 5
    model.report(tmp_path / "ridge.html", mixed)
    assert "Ridge()" in (tmp_path / "ridge.html").read_text("utf-8")
    with pytest.raises(tildefit.OptionError, match="pickle"):
        model.save(tmp_path / "ridge.json")


@pytest.mark.parametrize(
    ("formula", "estimator", "options"),
    [
        ("y ~ z", Ridge, {}),
        ("y ~ z", "ridge", {}),
        ("y ~ z", [Ridge()], {}),
        ("y ~ z", Ridge(alpha=-1), {}),
        ("y ~ z", Ridge(), {"penalty": 1}),
        ("y ~ z", Ridge(), {"weights": "x"}),
        ("y ~ z", KNeighborsRegressor(), {"weights": "z"}),
        ("y ~ z + offset(x)", Ridge(), {}),
        ("y ~ 1", Ridge(), {}),
        ("~ z", Ridge(), {}),
        ("a ~ z", Ridge(), {}),
        ("a ~ z", GaussianNB(), {}),
    ],
)
def test_refusals(mixed, formula, estimator, options):
    with pytest.raises(tildefit.Error):
        tildefit.fit(formula, mixed, estimator=estimator, **options)


def test_a_refusal_to_predict_is_our_own_error(mixed):
    model = tildefit.fit("y ~ z", mixed, estimator=KNeighborsRegressor(99))
    with pytest.raises(tildefit.FitError, match="refused"):
        model.predict(mixed)
