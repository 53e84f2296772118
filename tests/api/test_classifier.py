"""Naive Bayes and support vector machines, against scikit-learn."""

import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import metrics
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC

import tildefit
from tildefit.cli.main import main

RANDOM = np.random.default_rng(2)
CODES = RANDOM.integers(3, size=90)
COUNTS = RANDOM.poisson(RANDOM.uniform(0.1, 2, (3, 10))[CODES]).astype(float)
COUNTS[3], COUNTS[:, 6] = 0, 0
WEIGHTS = RANDOM.integers(4, size=90) / 2
RESPONSES = {
    "text": np.array(["p", "q", "r"])[CODES],
    "logical": CODES > 0,
    "number": CODES * 5 - 1,
}
DATA = {"X": sparse.csr_array(COUNTS), "w": WEIGHTS, **RESPONSES}

either_method = pytest.mark.parametrize("method", ["svm", "naive_bayes"])


@pytest.mark.parametrize("response", RESPONSES)
def test_naive_bayes(response, any_blocks):
    model = tildefit.fit(f"{response} ~ X", DATA, method="naive_bayes", weights="w", smoothing=0.3)
    theirs = MultinomialNB(alpha=0.3).fit(COUNTS, DATA[response], WEIGHTS)
    assert list(model.classes) == theirs.classes_.tolist()
    assert_allclose(model.coef.T, theirs.feature_log_prob_)
    assert_allclose(model.biases, theirs.class_log_prior_)
    assert_allclose(model.predict_proba(DATA), theirs.predict_proba(COUNTS))
    assert model.predict(DATA).tolist() == theirs.predict(COUNTS).tolist()
    assert model.n_obs == np.count_nonzero(WEIGHTS)


def test_naive_bayes_counts_every_level(mixed):
    model = tildefit.fit("l ~ z + a + o", mixed, method="naive_bayes")
    x = pd.get_dummies(mixed[["z", "a", "o"]])
    assert_allclose(model.predict_proba(mixed), MultinomialNB().fit(x, mixed.l).predict_proba(x))


@pytest.mark.parametrize("response", RESPONSES)
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_svm(response, weights, compiled_path):
    model = tildefit.fit(f"{response} ~ 0 + X", DATA, method="svm", weights=weights, tol=1e-9)
    theirs = LinearSVC(fit_intercept=False, tol=1e-12).fit(COUNTS, DATA[response], weights)
    assert_allclose(model.coef.T[-len(theirs.coef_) :], theirs.coef_, atol=1e-5)
    assert model.converged
    assert model.iterations > 1


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_svm_is_at_its_minimum_far_from_zero(l1_ratio, any_blocks):
    data, options = DATA | {"X": COUNTS + 1e6}, {"penalty": 0.02, "l1_ratio": l1_ratio}
    model = tildefit.fit("logical ~ X", data, method="svm", tol=1e-9, **options)
    slopes, sides = model.coef.to_numpy()[1:, 1], np.where(DATA["logical"], 1, -1)
    pulls = sides * np.maximum(1 - sides * model.scores(data).to_numpy()[:, 1], 0)
    gradient = pulls @ COUNTS / 90 - 0.02 * (1 - l1_ratio) * slopes
    assert pulls.mean() == pytest.approx(0, abs=1e-6)
    assert_allclose(
        gradient[slopes != 0], 0.02 * l1_ratio * np.sign(slopes[slopes != 0]), atol=1e-6
    )
    assert (np.abs(gradient) <= 0.02 * l1_ratio + 1e-6).all()


def test_svm_on_separable_classes_and_out_of_iterations(mixed):
    model = tildefit.fit("x > 0 ~ x + a", mixed, method="svm", penalty=1e-9)
    assert model.evaluate(mixed)["value"]["accuracy"] == 1
    with pytest.raises(tildefit.OptionError, match="no probabilities"):
        model.predict_proba(mixed)
    with pytest.warns(tildefit.ConvergenceWarning):
        assert not model.update(". ~ .", mixed, max_iter=1).converged


@either_method
@pytest.mark.parametrize("response", RESPONSES)
def test_evaluation(method, response):
    model = tildefit.fit(f"{response} ~ X", DATA, method=method, weights=WEIGHTS)
    pair = DATA[response], model.predict(DATA).tolist()
    precision, recall, *_ = metrics.precision_recall_fscore_support(
        *pair, average="macro", sample_weight=WEIGHTS
    )
    expected = [metrics.accuracy_score(*pair, sample_weight=WEIGHTS), precision, recall]
    assert_allclose(model.evaluate(DATA, weights="w")["value"], expected)
    found = model.confusion_matrix(DATA, weights=WEIGHTS)
    assert_allclose(found, metrics.confusion_matrix(*pair, sample_weight=WEIGHTS))


@either_method
def test_missing_values_and_unseen_levels(method, mixed):
    model = tildefit.fit("l ~ z + a", mixed, method=method)
    new = pd.DataFrame({"z": [1, None, 2], "a": ["p", "p", "new"], "l": True}, [7, 8, 9])
    with pytest.raises(tildefit.DataError, match="did not see"):
        model.predict(new)
    assert model.predict(new, unseen="nan").isna().to_dict() == {7: False, 8: True, 9: True}
    with pytest.warns(tildefit.MissingValueWarning, match="2 rows"):
        assert model.confusion_matrix(new, unseen="nan").to_numpy().sum() == 1
    with pytest.raises(tildefit.DataError, match="no complete rows"):
        model.evaluate(new[1:2])
    assert model.predict_one({"z": None, "a": "p"}) is None
    assert model.predict(new[:0]).empty


@either_method
def test_saved_pickled_and_alone(method):
    model = tildefit.fit("number ~ weigh(X)", DATA, method=method)
    model.save(file := io.StringIO())
    for copy in tildefit.load(io.StringIO(file.getvalue())), pickle.loads(pickle.dumps(model)):
        assert copy.scores(DATA).equals(model.scores(DATA))
        assert copy.predict_one({"X": COUNTS[5]}) == model.predict(DATA)[5]
        assert copy.update(". ~ . + w", DATA).method == method


@either_method
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("~ z", {}),
        ("a ~ 1", {}),
        ("y ~ z", {}),
        ("z > 0 ~ z", {}),
        ("cbind(n, n) ~ z", {}),
        ("a ~ z + offset(z)", {}),
        ("a ~ I(z * 1e307)", {}),
        ("a ~ z", {"weights": "x"}),
        ("a ~ z", {"family": "binomial"}),
        ("a ~ z", {"penalty": "cv"}),
        ("a ~ z", {"limits": tildefit.Limits(memory=2000)}),
    ],
)
def test_refusals(method, mixed, formula, options):
    with pytest.raises(tildefit.Error):
        tildefit.fit(formula, mixed, method=method, **options)


def test_naive_bayes_refuses_negative_values(mixed):
    with pytest.raises(tildefit.DataError, match="negative"):
        tildefit.fit("a ~ x", mixed, method="naive_bayes")


def test_a_config_file_passes_over_the_defaults_of_other_models(mixed, tmp_path):
    mixed.to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "models.toml").write_text("""
        [defaults]
        data = "data.csv"
        formula = "l ~ a + z"
        family = "binomial"
        penalty = 0.2
        rank = 2
        report = "{name}.html"
        save = "{name}.json"
        [models]
        bayes = {method = "naive_bayes"}
        svm = {method = "svm"}
        als = {method = "als", formula = "y ~ a + n"}
    """)
    models = tildefit.run(tmp_path / "models.toml")
    alone = tildefit.fit("l ~ a + z", mixed, method="svm", penalty=0.2)
    assert_allclose(models["svm"].coef, alone.coef)
    assert tildefit.load(tmp_path / "als.json").rank == 2
    for name, text in {"bayes": "Observed classes", "svm": "Coefficients", "als": "mae"}.items():
        assert text in (tmp_path / f"{name}.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("method", "formula", "table"),
    [
        ("svm", "a ~ z + l", "coefficients"),
        ("naive_bayes", "l ~ z + a", "coefficients"),
        ("als", "y ~ a + n", "users"),
    ],
)
def test_the_command_line(method, formula, table, mixed, tmp_path, monkeypatch, capsys):
    def command(*arguments):
        assert main(list(arguments)) == 0
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    mixed.to_csv("d.csv", index=False)
    fit, model = (
        ("fit", formula, "d.csv", "--method", method),
        tildefit.fit(formula, mixed, method=method),
    )
    assert command(*fit, "--save", "m.json").strip() == str(model.summary())
    result = json.loads(command(*fit, "--json"))
    assert result["method"] == method
    assert len(result[table]) == (3 if method == "als" else model.coef.size)
    more = ["--probabilities"] * (method == "naive_bayes")
    found = pd.read_csv(io.StringIO(command("predict", "m.json", "d.csv", *more)))
    assert found["prediction"].tolist() == pytest.approx(model.predict(mixed).tolist())
    assert found.shape[1] == (3 if more else 1)
