"""k-means against R and a naive Lloyd, and what a fitted model offers."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from tildefit import ConvergenceWarning, DataError, MissingValueWarning, TildefitWarning, fit

FOLDER = Path(__file__).parent / "data"
DATA = pd.read_csv(FOLDER / "beyond_glm.csv")
FROM_R = json.loads((FOLDER / "beyond_glm.json").read_text())["kmeans"]

RANDOM = np.random.default_rng(4)
WORDS = RANDOM.normal(size=(len(DATA), 6)) * (RANDOM.random((len(DATA), 6)) < 0.4)
PIXELS = RANDOM.normal(size=(len(DATA), 2))
WITH_MATRICES = {**DATA, "words": sparse.csr_array(WORDS), "pixels": PIXELS}
X, Y = DATA[["x"]].to_numpy(), DATA[["y"]].to_numpy()
A, KIND = (pd.get_dummies(DATA[name]).to_numpy(float) for name in ("a", "kind"))

TWO_GROUPS = {"x": [0, 1, 2, 10, 12], "a": list("uuvuv")}


def crossed(first, second):
    return np.hstack([first * column[:, None] for column in second.T])


def squared_distances(points, centers):
    return ((points[:, None] - centers) ** 2).sum(axis=2)


def naive_lloyd(points, centers, weights):
    while True:
        members = np.eye(len(centers))[squared_distances(points, centers).argmin(axis=1)].T
        means = members * weights @ points / (members @ weights)[:, None]
        if np.array_equal(means, centers):
            return centers
        centers = means


@pytest.mark.parametrize("case", FROM_R, ids=lambda case: f"k={case['k']}")
def test_agrees_with_r(case, any_blocks):
    model = fit("~ x + z + a", DATA, init=DATA[: case["k"]])
    assert_allclose(model.centers, case["centers"], atol=1e-7)
    assert_allclose(model.inertias, case["inertias"])
    assert model.sizes.tolist() == case["sizes"]
    assert model.total_inertia == pytest.approx(case["total"])


POINTS = {
    "x + y": [X, Y],
    "a + kind + x": [A, KIND, X],
    "x * a": [X, A, crossed(X, A)],
    "y + a:kind": [Y, crossed(A, KIND)],
    "words + pixels + a": [WORDS, PIXELS, A],
    "x + words:a": [X, crossed(WORDS, A)],
    "words:pixels + pixels:a": [crossed(WORDS, PIXELS), crossed(PIXELS, A)],
}


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("terms", POINTS)
def test_agrees_with_a_naive_lloyd(terms, weights, any_blocks):
    points = np.hstack(POINTS[terms])
    prior = DATA[weights].to_numpy() if weights else np.ones(len(DATA))
    start = (points[:5] + points.mean(axis=0)) / 2
    centers = naive_lloyd(points, start, prior)
    squares = squared_distances(points, centers)

    model = fit(f"~ {terms}", WITH_MATRICES, init=start, weights=weights)
    assert_allclose(model.centers, centers, atol=1e-12)
    assert_allclose(model.distances(WITH_MATRICES) ** 2, squares, atol=1e-12)
    assert_array_equal(model.predict(WITH_MATRICES), squares.argmin(axis=1))
    assert model.inertia == pytest.approx(prior @ squares.min(axis=1))


def untidy(matrix):
    """Each entry in two halves, in falling order of column, with 64-bit indices."""
    mirrored = sparse.csr_array(matrix[:, ::-1])
    columns = matrix.shape[1] - 1 - mirrored.indices.astype(np.int64)
    parts = mirrored.data.repeat(2) / 2, columns.repeat(2), 2 * mirrored.indptr.astype(np.int64)
    return sparse.csr_array(parts, matrix.shape)


@pytest.mark.parametrize("store", [sparse.csc_matrix, sparse.coo_array, sparse.lil_array, untidy])
def test_storage_of_a_matrix_does_not_matter(store):
    stored = store(WORDS)
    entries = stored.nnz
    found, dense = (fit("~ words", {"words": x}, init=WORDS[:3]) for x in (stored, WORDS))
    assert_allclose(found.centers, dense.centers, atol=1e-12)
    assert stored.nnz == entries


def test_columns_far_from_zero_lose_no_accuracy():
    far = DATA.assign(x=DATA.x + 1e9, y=DATA.y - 1e9)
    found, expected = (fit("~ x + y + a", data, init=data[:4]) for data in (far, DATA))
    assert_array_equal(found.predict(far), expected.predict(DATA))
    assert_allclose(found.distances(far), expected.distances(DATA), atol=1e-6)
    assert found.inertia == pytest.approx(expected.inertia)


@pytest.mark.parametrize("terms", ["stamp + y", "stamp:a + y"])
def test_large_values_in_sparse_columns_lose_no_accuracy(terms, any_blocks):
    data = {**DATA, "stamp": sparse.csr_array(X + 1e9)}
    points = np.hstack([crossed(X + 1e9, A) if ":" in terms else X + 1e9, Y])
    model = fit(f"~ {terms}", data, k=5)
    centers = model.centers[sorted(model.centers.columns)].to_numpy()
    squares = squared_distances(points, centers)
    assert_allclose(model.distances(data), np.sqrt(squares), atol=1e-5)
    assert model.inertia == pytest.approx(squares.min(axis=1).sum())


def test_a_huge_outlier_does_not_blur_the_other_rows():
    with pytest.warns(TildefitWarning, match="alone decides"):
        model = fit("~ x + a", {"x": [1e18, *TWO_GROUPS["x"]], "a": ["u", *TWO_GROUPS["a"]]}, k=3)
    assert_allclose(model.centers["x"], [1, 11, 1e18])


def test_outliers_may_fill_the_first_rows():
    model = fit("~ x", {"x": np.r_[np.full(200, 1e18), TWO_GROUPS["x"]]}, k=3)
    assert_allclose(model.centers["x"], [1e18, 1, 11])


def test_every_level_has_a_column_so_the_order_of_terms_cannot_matter():
    first, second = (fit(f"~ {terms}", DATA, k=3) for terms in ("a + kind + x", "x + kind + a"))
    assert first.centers.columns.tolist() == ["ap", "aq", "ar", "kindA", "kindB", "kindC", "x"]
    assert_allclose(second.centers[first.centers.columns], first.centers, atol=1e-12)


def test_weights_are_repeated_rows():
    counts = DATA.w - 1
    weighted = fit("~ x + y + a", DATA, init=DATA[:3], weights=counts)
    repeated = fit("~ x + y + a", DATA.loc[DATA.index.repeat(counts)], init=DATA[:3])
    assert_allclose(weighted.centers, repeated.centers, atol=1e-12)
    assert weighted.inertia == pytest.approx(repeated.inertia)
    assert weighted.n_obs == np.count_nonzero(counts)


def test_one_cluster_is_the_mean():
    model = fit("~ x + y", DATA, k=1)
    assert_allclose(model.centers.loc[0], DATA[["x", "y"]].mean())
    assert model.inertia == pytest.approx(model.total_inertia)


def test_each_row_may_have_a_cluster_of_its_own():
    model = fit("~ x + y + a", DATA[:20], k=20)
    assert model.sizes.tolist() == [1] * 20
    assert model.inertia == pytest.approx(0)


@pytest.mark.parametrize(("terms", "distinct"), [("a", 3), ("I(w / 7)", 4), ("I(w / 7):a", 12)])
def test_k_is_at_most_the_number_of_distinct_points(terms, distinct, any_blocks):
    assert fit(f"~ {terms}", DATA, k=distinct).inertia == pytest.approx(0)
    with pytest.raises(DataError, match=f"have {distinct} distinct points, too few"):
        fit(f"~ {terms}", DATA, k=distinct + 1)


def test_a_tie_goes_to_the_first_center():
    model = fit("~ x", {"x": [-1, 1]}, init=[[1], [-1]])
    assert model.predict({"x": [0]}).tolist() == [0]


def test_empty_clusters_are_refilled(any_blocks):
    model = fit("~ x + y", DATA, init=[[0, 0], [0, 0], [99, 99], [1e9, 1e9]])
    assert model.sizes.min() > 0
    assert_allclose(model.centers, DATA[["x", "y"]].groupby(model.predict(DATA)).mean())


def test_stopping_early_warns_and_still_describes_the_centers():
    with pytest.warns(ConvergenceWarning, match="still changing cluster after 1 iteration"):
        model = fit("~ x + y", DATA, init=DATA[:6], max_iter=1)
    assert (model.converged, model.iterations) == (False, 1)
    assert model.inertia == pytest.approx((model.distances(DATA).min(axis=1) ** 2).sum())


def test_profile_has_original_units_and_level_shares():
    profile = fit("~ sqrt(x) + a", TWO_GROUPS, k=2).profile()
    assert profile.columns.tolist() == [0, 1, "all"]
    assert profile.index.tolist() == ["(size)", "(share)", "x", "sqrt(x)", "a = u", "a = v"]
    assert_allclose(
        profile.loc[["(size)", "(share)", "x", "a = v"]],
        [[3, 2, 5], [0.6, 0.4, 1], [1, 11, 5], [1 / 3, 0.5, 0.4]],
    )


def test_missing_values_are_dropped_at_fit_and_kept_in_place_at_predict():
    data = pd.DataFrame({"x": [0, 1, None, 2, 10]}, index=list("abcde"))
    with pytest.warns(MissingValueWarning, match="dropped 1 row"):
        model = fit("~ x", data, k=2)
    assert (model.n_obs, model.dropped) == (4, 1)
    assert model.predict(data).to_dict() == {"a": 0, "b": 0, "c": None, "d": 0, "e": 1}
    assert model.distances(data).isna().all(axis=1).tolist() == data.x.isna().tolist()


def test_unseen_level():
    model, new = fit("~ a", TWO_GROUPS, k=2), {"a": ["u", "new"]}
    with pytest.raises(DataError, match="training did not see"):
        model.predict(new)
    assert model.predict(new, unseen="nan").isna().tolist() == [False, True]


def test_survives_pickling():
    model = fit("~ log(size) + words + a", WITH_MATRICES, k=3, scale="unitization")
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.distances(WITH_MATRICES), model.distances(WITH_MATRICES))
    assert str(copy.summary()) == str(model.summary())
