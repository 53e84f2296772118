import importlib
import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier, is_clusterer, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tildefit
from tildefit.sklearn import FormulaClassifier, FormulaKMeans, FormulaRegressor, FormulaTransformer

ESTIMATORS = [
    FormulaTransformer("~ x + a", sparse_output=False),
    FormulaRegressor("~ x + a", family="poisson", limits=tildefit.Limits(terms=9)),
    FormulaClassifier(tildefit.Formula("~ I(x * k) + a", params={"k": 2}), penalty=0.01),
    FormulaKMeans("~ x + a", k=3, scale="standardization"),
]


def apply(estimator, X):
    return (getattr(estimator, "predict", None) or estimator.transform)(X)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda x: type(x).__name__)
def test_the_estimator_protocol(estimator, mixed):
    X, fresh = mixed[["x", "a"]], clone(estimator)
    with pytest.raises(NotFittedError):
        apply(fresh, X)
    expected = apply(fresh.fit(X, mixed.n), X)
    assert fresh.get_params() == estimator.get_params()
    assert (fresh.n_features_in_, list(fresh.feature_names_in_)) == (2, ["x", "a"])
    assert type(estimator).__name__ in fresh._repr_html_()
    for same in X[["a", "x"]], X.to_numpy(), X.to_numpy().tolist(), pl.from_pandas(X), dict(X):
        np.testing.assert_array_equal(apply(pickle.loads(pickle.dumps(fresh)), same), expected)
    for wrong in np.ones((2, 3)), np.ones(2), X[["x"]], None:
        with pytest.raises(tildefit.DataError):
            apply(fresh, wrong)


def test_scikit_learn_knows_their_kinds():
    _, regressor, classifier, clusterer = ESTIMATORS
    assert all([is_regressor(regressor), is_classifier(classifier), is_clusterer(clusterer)])


def test_arrays_and_weights_agree_with_scikit_learn(mixed):
    X, weights = mixed[["x", "z"]].to_numpy(), np.arange(48) % 3
    theirs = PoissonRegressor(alpha=0, tol=1e-10, solver="newton-cholesky").fit(X, mixed.n, weights)
    for formula, data in ("~ .", X), ("~ x0 + x1", pd.DataFrame(X)), ("~ x", sparse.csr_array(X)):
        ours = FormulaRegressor(formula, family="quasipoisson").fit(data, mixed.n, weights)
        for new in X, sparse.csr_array(X):
            np.testing.assert_allclose(ours.predict(new), theirs.predict(X), rtol=1e-6)


@pytest.mark.parametrize("column", ["l", "a", "b", "o", "n"])
def test_classes_are_sorted_as_scikit_learn_sorts_them(column, mixed):
    X, y = mixed[["x", "z"]], mixed[column]
    theirs = LogisticRegression(C=np.inf, tol=1e-10, solver="newton-cholesky").fit(X, y)
    for ours in FormulaClassifier().fit(X, y), FormulaClassifier(f"{column} ~ x + z").fit(mixed):
        np.testing.assert_array_equal(ours.classes_, theirs.classes_)
        np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
        assert ours.score(X, y) == theirs.score(X, y)


def test_the_response_may_come_from_either_place(mixed):
    data = mixed[["y", "x", "a"]]
    expected = tildefit.fit("y ~ x + a", data).predict(data)
    for formula, X, y in [
        ("y ~ .", data, None),
        ("y ~ .", data.assign(y=0), data.y),
        ("target ~ .", data[["x", "a"]], data[["y"]]),
        ("~ y + a", data.assign(y=data.x), data.y.set_axis(range(48, 0, -1))),
        ("I(y) ~ .", data, data.y),
    ]:
        np.testing.assert_allclose(FormulaRegressor(formula).fit(X, y).predict(X), expected)


def test_a_score_needs_no_y_if_the_formula_has_one(mixed):
    for estimator, y in [
        (FormulaRegressor("log(z) ~ x"), np.log(mixed.z)),
        (FormulaRegressor("cbind(n, 3 * n^2) ~ x", family="quasibinomial"), 1 / (1 + 3 * mixed.n)),
        (FormulaClassifier("y > 0 ~ x + offset(x)"), mixed.y > 0),
    ]:
        assert estimator.fit(mixed).score(mixed) == pytest.approx(
            estimator.fit(mixed, y).score(mixed, y)
        )


@pytest.mark.parametrize(
    ("estimator", "given", "message"),
    [
        (FormulaRegressor("~ x"), {}, "no response"),
        (FormulaRegressor("log(z) ~ x"), {"y": np.ones(48)}, r"y is not log\(z\)"),
        (FormulaRegressor("log(u) ~ x"), {"y": np.ones(48)}, r"y is not log\(u\)"),
        (FormulaRegressor("~ x"), {"y": np.ones(47)}, "48 values"),
        (FormulaRegressor("a ~ x", family="multinomial"), {}, "use FormulaClassifier"),
        (FormulaRegressor("y ~ x", weights="z"), {"sample_weight": np.ones(48)}, "not both"),
        (FormulaClassifier("y ~ x"), {}, "too many"),
        (FormulaKMeans("y ~ x", k=2), {}, "no response"),
        (FormulaTransformer("~ x + offset(z)"), {}, "offset"),
    ],
)
def test_refusals(estimator, given, message, mixed):
    with pytest.raises(tildefit.Error, match=message):
        estimator.fit(mixed, **given)


def test_incomplete_rows_never_shift_the_others(mixed):
    X = mixed[["x"]].assign(x=mixed.x.mask(mixed.index == 5))
    with pytest.warns(tildefit.MissingValueWarning):
        regressor, classifier, clusterer, transformer = (
            FormulaRegressor().fit(X, 2 * mixed.x),
            FormulaClassifier().fit(X, mixed.l),
            FormulaKMeans(k=2).fit(X),
            FormulaTransformer().fit(X),
        )
    np.testing.assert_allclose(regressor.predict(X), 2 * X.x, atol=1e-12)
    assert np.flatnonzero(np.isnan(classifier.predict_proba(X)[:, 0])).tolist() == [5]
    assert np.flatnonzero(clusterer.labels_ == -1).tolist() == [5]
    for refusing in classifier.predict, transformer.transform, clusterer.score:
        with pytest.raises(tildefit.DataError, match="row 5"):
            refusing(X)


def test_the_transformer_among_others(mixed):
    transformer = FormulaTransformer("y ~ .", drop_intercept=True, sparse_output=False)
    parts = [("f", transformer, ["y", "a", "x"]), ("s", StandardScaler(), ["z"])]
    pipeline = make_pipeline(ColumnTransformer(parts), LinearRegression())
    pipeline.set_output(transform="pandas").fit(mixed, mixed.y)
    assert pipeline[-1].feature_names_in_.tolist() == ["f__aq", "f__ar", "f__x", "s__z"]
    expected = tildefit.fit("y ~ a + x + z", mixed).predict(mixed)
    np.testing.assert_allclose(pipeline.predict(mixed), expected)
    assert sparse.issparse(FormulaTransformer("absent ~ a").fit_transform(mixed))


def test_the_clusterer(mixed):
    clusterer = FormulaKMeans("~ x + a", k=3)
    labels = clusterer.fit_predict(mixed, sample_weight=mixed.z)
    assert clusterer.transform(mixed).argmin(axis=1).tolist() == labels.tolist()
    assert clusterer.score(mixed, sample_weight=mixed.z) == pytest.approx(-clusterer.inertia_)
    assert clusterer.cluster_centers_.shape == (3, 4)
    assert len(clusterer.get_feature_names_out()) == 3


def test_searches(mixed):
    data, formulas = mixed.assign(y=mixed.x**2 + mixed.y / 9), ["~ x", "~ poly(x, 2)", "~ a"]
    pipeline = make_pipeline(FormulaTransformer(), LinearRegression())
    for estimator, name, choices, y in [
        (FormulaRegressor(), "formula", [f"y {right}" for right in formulas], None),
        (FormulaClassifier(penalty=0.01), "formula", formulas, data.y > 0.5),
        (pipeline, "formulatransformer__formula", formulas, data.y),
    ]:
        search = GridSearchCV(estimator, {name: choices}, cv=3, error_score="raise").fit(data, y)
        assert search.best_index_ == 1
    search = GridSearchCV(FormulaKMeans("~ x", starts=1), {"k": [2, 5]}, cv=2).fit(data)
    assert search.best_params_ == {"k": 5}


def test_cross_validation_after_another_step(mixed):
    X, pipeline = mixed[["x", "z"]], make_pipeline(StandardScaler(), FormulaClassifier("~ x0 * x1"))
    assert np.isfinite(cross_val_score(pipeline, X, mixed.b, cv=2, scoring="roc_auc")).all()
    assert cross_val_predict(pipeline, X, mixed.a, cv=2, method="predict_proba").shape == (48, 3)


def test_without_scikit_learn(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    monkeypatch.delitem(sys.modules, "tildefit.sklearn")
    with pytest.raises(tildefit.Error, match=r"tildefit\[sklearn\]") as caught:
        importlib.import_module("tildefit.sklearn")
    assert isinstance(caught.value, ImportError)
