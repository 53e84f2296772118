"""`svd`, `pca`, `top`, `weigh` and `unit` within a formula, against dense NumPy."""

import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import xlogy

import tildefit
from tildefit.matrix import principal_axes

RANDOM = np.random.default_rng(5)
COUNTS = RANDOM.poisson(RANDOM.uniform(0.1, 1.5, 12), (60, 12)).astype(float)
COUNTS[4], COUNTS[:, 7] = 0, 0
CLASSES = RANDOM.choice(["p", "q", "r"], 60)
Y = RANDOM.normal(size=60)


@pytest.fixture(params=[np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def stored(request):
    return request.param


def matrix(term, x, response="c"):
    return tildefit.model_matrix(f"{response} ~ 0 + {term}", {"X": x, "c": CLASSES}).X.toarray()


def scores(x, k):
    axes = np.linalg.svd(x, full_matrices=False)[2][:k]
    return x @ axes.T * np.sign(axes[np.arange(k), np.abs(axes).argmax(axis=1)])


def unit(x):
    return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-300)


def term_weights(name):
    holds = COUNTS > 0
    if name == "entropy":
        shares = COUNTS / np.maximum(COUNTS.sum(axis=0), 1)
        return (1 + xlogy(shares, shares).sum(axis=0) / np.log(60)) * holds.any(axis=0)
    overall = np.maximum(holds.mean(axis=0), 1e-9)
    if name == "mi":
        within = np.max([holds[np.equal(CLASSES, c)].mean(axis=0) for c in "pqr"], axis=0)
        return np.log(np.maximum(within, 1e-9) / overall)
    return 1 - np.log2(overall) if name == "idf" else 1


def test_several_reductions_in_one_formula(stored, any_blocks):
    centred, spreads = COUNTS - COUNTS.mean(axis=0), COUNTS.std(axis=0, ddof=1)
    expected = {
        "svd(X, 3)": scores(COUNTS, 3),
        "svd(X, 3, unit = TRUE)": unit(scores(COUNTS, 3)),
        "pca(X, 2)": scores(centred, 2),
        "pca(X, 2, scale = TRUE)": scores(centred / np.where(spreads, spreads, 1), 2),
        "unit(X)": unit(COUNTS),
        "svd(weigh(X, mi), 2)": scores(np.log2(1 + COUNTS) * term_weights("mi"), 2),
    }
    found = matrix(" + ".join(expected), stored(COUNTS))
    assert_allclose(found, np.hstack(list(expected.values())), atol=1e-10)


def test_two_searches_share_their_passes(monkeypatch):
    monkeypatch.setattr(principal_axes, "WIDEST_DIRECT", 0)
    x = np.random.default_rng(0).poisson(0.1, (60, 600)).astype(float)
    found = matrix("svd(X, 3) + pca(X, 2)", sparse.csr_array(x))
    assert_allclose(found, np.hstack([scores(x, 3), scores(x - x.mean(axis=0), 2)]), atol=1e-5)


@pytest.mark.parametrize("term", ["entropy", "mi", "idf", "none"])
def test_weights(stored, any_blocks, term):
    cells = {"log": np.log2(1 + COUNTS), "binary": COUNTS > 0, "count": COUNTS}
    found = matrix(" + ".join(f"weigh(X, {term}, {cell})" for cell in cells), stored(COUNTS))
    assert_allclose(found, np.hstack([x * term_weights(term) for x in cells.values()]), atol=1e-12)


@pytest.mark.parametrize(("response", "measure"), [("c", "mi"), ("", "entropy")])
def test_top_by_default(stored, any_blocks, response, measure):
    worth = term_weights(measure) * np.sqrt((COUNTS > 0).sum(axis=0))
    kept = np.sort(np.argsort(-worth)[:4])
    assert_allclose(matrix("top(X, 4)", stored(COUNTS), response), COUNTS[:, kept])
    assert_allclose(matrix("top(X, 99)", stored(COUNTS), response), COUNTS)


def test_top_by_variance_far_from_zero(stored, any_blocks):
    x = COUNTS + 1e9 * (np.arange(12) % 2)
    kept = np.sort(np.argsort(-COUNTS.var(axis=0))[:4])
    assert_allclose(matrix("top(X, 4, variance)", stored(x)), x[:, kept])


def test_stored_zeros_and_repeated_entries():
    whole = sparse.csr_array(COUNTS + 1)
    halves = (whole.data - 1).repeat(2) / 2, whole.indices.repeat(2), 2 * whole.indptr
    terms = "weigh(X, idf) + weigh(X, mi) + pca(X, 2) + top(X, 3, variance) + unit(X)"
    assert_allclose(matrix(terms, sparse.csr_array(halves)), matrix(terms, COUNTS), atol=1e-10)


@pytest.mark.parametrize("term", ["pca(X, 2)", "svd(weigh(X, mi), 2)", "unit(weigh(X))"])
def test_incomplete_rows_teach_nothing(stored, any_blocks, term):
    data = {"X": stored(np.vstack([np.full((9, 12), np.nan), COUNTS])), "c": ["z"] * 9 + [*CLASSES]}
    with pytest.warns(tildefit.MissingValueWarning, match="9 rows"):
        found = tildefit.model_matrix(f"c ~ 0 + {term}", data).X.toarray()
    assert_allclose(found, matrix(term, COUNTS), atol=1e-10)


def test_axes_beyond_the_rank_are_aliased(stored):
    x = COUNTS[:, :2] @ np.array([[1, 0.3, 0.7, 2], [0.1, 1, 3, 0.9]])
    model = tildefit.fit("y ~ pca(X, 4)", {"X": stored(x), "y": Y})
    assert model.aliased == ["pca(X, 4)3", "pca(X, 4)4"]
    residuals = np.linalg.lstsq(np.column_stack([np.ones(60), COUNTS[:, :2]]), Y)[1]
    assert model.deviance == pytest.approx(residuals[0])


def test_frozen_alone_saved_and_pickled(stored):
    data = {"X": stored(COUNTS), "y": Y}
    formula = "y > 0 ~ svd(weigh(X, mi), 2, unit = TRUE) + top(X, 2) + pca(X, 1, scale = TRUE)"
    model = tildefit.fit(formula, data)
    model.save(file := io.StringIO())
    fitted = model.predict(data)
    for copy in (
        model,
        tildefit.load(io.StringIO(file.getvalue())),
        pickle.loads(pickle.dumps(model)),
    ):
        for i in 0, 4:
            row = stored(COUNTS[i : i + 1])
            assert copy.predict({"X": row})[0] == pytest.approx(fitted[i], abs=1e-12)
            assert copy.predict_one({"X": row}) == pytest.approx(fitted[i], abs=1e-12)
            assert copy.predict_one({"X": COUNTS[i]}) == pytest.approx(fitted[i], abs=1e-12)
    assert model.predict({"X": stored(COUNTS * np.nan)}).isna().all()
    assert model.update(". ~ . - top(X, 2)", data).coef.size == 4
    with pytest.raises(tildefit.DataError, match="columns"):
        model.predict({"X": stored(COUNTS[:, :5])})


def test_each_fold_chooses_its_own_columns():
    """Chosen on all the rows, some of this noise would seem to predict the held-out ones."""
    random = np.random.default_rng(1)
    x, y, folds = random.poisson(0.3, (80, 500)), random.random(80) < 0.5, np.arange(80) % 2
    formula, options = "y ~ top(X, 10)", {"l1_ratio": 0}
    found = tildefit.cross_validate(
        formula, {"X": x, "y": y}, penalties=[0.1], folds=folds, **options
    )
    deviance = 0
    for held in folds == 0, folds == 1:
        model = tildefit.fit(formula, {"X": x[~held], "y": y[~held]}, penalty=0.1, **options)
        chances = model.predict({"X": x[held]}).to_numpy()
        deviance -= 2 * np.log(np.where(y[held], chances, 1 - chances)).sum()
    assert found.table["deviance"].iloc[0] == pytest.approx(deviance / 80, rel=1e-5)
    assert deviance / 80 > 2 * np.log(2)


@pytest.mark.parametrize(
    "term",
    [
        *("svd(y, 1)", "svd(X, 0)", "svd(X, 1001)", "svd(X)", "pca(X, y)", "unit(c)", "top(1, 1)"),
        *("top(X, 2, best)", "weigh(X, cell = root)", "top(X, 1, kept = 1)", "project(X, 1)"),
    ],
)
def test_mistakes_show_without_rows(term):
    data = {"X": sparse.csr_array(COUNTS), "y": Y, "c": CLASSES}
    with pytest.raises(tildefit.Error):
        tildefit.Formula(f"c ~ {term}").check(data)
    with pytest.raises(tildefit.Error):
        tildefit.fit(f"c ~ {term}", data)


def test_sound_formulas_have_no_problems():
    data = {"X": sparse.csr_array((200, 300)), "y": np.arange(200.0)}
    formula = "y > 9 ~ svd(weigh(X, mi), 100) + pca(X, 3, scale = TRUE) + top(X, 5)"
    assert not tildefit.Formula(formula).problems(data)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ svd(X, 13)", "fewer than 13"),
        ("y ~ svd(Nothing, 1)", "every column is 0"),
        ("y ~ pca(Absent, 1)", "0 rows"),
        ("y > 0 ~ top(Absent, 1)", "two or more classes"),
        ("y ~ weigh(Negative)", "negative"),
        ("y ~ weigh(Negative, none)", "undefined"),
        ("~ weigh(X, mi)", "needs a response"),
        ("cbind(y, y) ~ top(X, 2)", "one column"),
    ],
)
def test_unsuitable_data(stored, formula, message):
    factors = {"X": 1, "Nothing": 0, "Absent": np.nan, "Negative": -1}
    data = {name: stored(COUNTS * factor) for name, factor in factors.items()}
    with pytest.raises(tildefit.DataError, match=message):
        tildefit.model_matrix(formula, data | {"y": Y})


def test_memory_is_counted_first():
    data, limits = {"X": sparse.csr_array((60, 100_000))}, tildefit.Limits(memory=2**26)
    with pytest.raises(tildefit.LimitError, match="50 axes"):
        tildefit.model_matrix("~ svd(X, 50)", data, limits=limits)
