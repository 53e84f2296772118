"""The options of k-means: seeding, given centers, scaling, and the choice of k."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from tildefit import FormulaError, OptionError, TildefitWarning, compare_k, fit, scale
from tildefit.scaling.methods import METHODS
from tildefit.tables import table

GROUPS = pd.DataFrame({"x": [0, 1, 2, 3, 5, 6], "a": list("uuuuvv")})


@pytest.fixture(scope="module")
def large():
    """Enough rows to be seeded from a sample, with no true clusters to make the seed harmless."""
    random, rows = np.random.default_rng(1), 12_000
    return {"xs": random.normal(size=(rows, 3)), "a": random.choice(list("pqrs"), rows)}


def test_starts_depend_on_the_seed_but_not_on_threads_or_blocks(large, monkeypatch):
    def centers(**options):
        return fit("~ xs + a", large, k=7, starts=2, **options).centers

    whole = centers()
    assert not np.allclose(centers(seed=1), whole)
    monkeypatch.setattr(table, "BLOCK_ROWS", 1_700)
    assert_allclose(centers(), whole, atol=1e-12)
    assert_array_equal(centers(threads=1), centers(threads=3))


def test_the_best_of_several_starts_is_the_default(mixed):
    inertias = np.array(
        [
            [fit("~ x + y", mixed, k=8, seed=seed, starts=starts).inertia for starts in (1, None)]
            for seed in range(4)
        ]
    )
    gains = inertias[:, 0] - inertias[:, 1]
    assert gains.min() > -1e-9
    assert gains.max() > 0.1


def test_small_far_clusters_are_found_in_a_large_table():
    xs = np.random.default_rng(2).normal(size=(60_000, 2))
    xs[:5, 0] += 1_000
    xs[-3:, 1] -= 1_000
    assert fit("~ xs", {"xs": xs}, k=3).sizes.tolist() == [59_992, 5, 3]


def test_rare_distinct_points_are_found_in_a_large_table():
    data = {"x": np.r_[np.zeros(20_000), 1, 2, 3]}
    assert fit("~ x", data, k=4).centers["x"].tolist() == pytest.approx([0, 1, 2, 3])


INITS = {
    "lists": [[6, 0, 1], [0, 1, 0]],
    "array": np.array([[6, 0, 1], [0, 1, 0]]),
    "sparse": csr_array([[6, 0, 1], [0, 1, 0]]),
    "dict of the design": {"x": [6, 0], "au": [0, 1], "av": [1, 0]},
    "columns of the design": pd.DataFrame({"av": [1, 0], "au": [0, 1], "x": [6, 0]}),
    "rows of the data": GROUPS.iloc[[5, 0]],
    "dict": {"x": [6, 0], "a": ["v", "u"]},
    "polars": pl.DataFrame({"x": [6, 0], "a": ["v", "u"]}),
}


@pytest.mark.parametrize("method", [None, "standardization"])
@pytest.mark.parametrize("form", INITS)
def test_given_centers_are_in_original_units_and_keep_their_order(form, method):
    model = fit("~ x + a", GROUPS, init=INITS[form], scale=method)
    assert_allclose(model.centers, [[5.5, 0, 1], [1.5, 1, 0]], atol=1e-12)


@pytest.mark.parametrize("method", METHODS)
def test_scaling_is_that_of_the_numeric_columns_alone(method, mixed):
    data = mixed.assign(x=mixed.x * 100 - 900)
    scaled = data.assign(**scale(data[["x", "z"]], method))
    found = fit("~ x + z + a", data, init=data[:3], scale=method)
    expected = fit("~ x + z + a", scaled, init=scaled[:3], scale=None)
    assert_allclose(found.distances(data), expected.distances(scaled))
    assert_allclose(found.centers[["x", "z"]], data[["x", "z"]].groupby(found.predict(data)).mean())


@pytest.mark.parametrize("method", METHODS)
def test_sparse_columns_are_scaled_as_dense_ones(method, mixed):
    values = mixed[["x", "y"]].clip(lower=0).to_numpy()
    found, expected = (
        fit("~ m", {"m": m}, init=values[[0, 5, 9]], scale=method)
        for m in (csr_array(values), values)
    )
    assert_allclose(found.centers, expected.centers, atol=1e-12)
    assert found.inertia == pytest.approx(expected.inertia)


def test_a_constant_column_needs_no_scaling(mixed):
    found = fit("~ x + one", mixed.assign(one=0.1), k=2, scale="standardization")
    assert found.inertia == pytest.approx(fit("~ x", mixed, k=2, scale="standardization").inertia)


def test_nothing_is_scaled_unasked_but_a_dominant_column_is_named(mixed):
    data = mixed.assign(income=mixed.y * 1e4)
    with pytest.warns(TildefitWarning, match="income has 100.0% of the variance"):
        model = fit("~ x + income", data, k=2)
    assert model.total_inertia == pytest.approx(data[["x", "income"]].var().sum() * 47)


@pytest.mark.parametrize(
    ("formula", "options", "error", "message"),
    [
        ("~ x", {}, FormulaError, "give k="),
        ("~ 1", {"k": 2}, FormulaError, "at least one term"),
        ("~ a + offset(x)", {"k": 2}, FormulaError, "no offset"),
        ("x ~ a", {"k": 2}, OptionError, "k= is for a formula with no response"),
        ("~ x", {"k": 2, "penalty": 1}, OptionError, "penalty= is for a formula with a response"),
        ("~ x", {"k": 0}, OptionError, "whole number"),
        ("~ x", {"k": 2, "scale": "standardisation"}, OptionError, "standardization"),
        ("~ x", {"k": 3, "init": [[0], [1]]}, OptionError, "3 rows"),
        ("~ x", {"init": [[0], [np.nan]]}, OptionError, "missing or infinite"),
        ("~ x", {"init": "k-means++"}, OptionError, "init must be"),
        ("~ x", {"init": [[0], [1]], "starts": 5}, OptionError, "starts="),
    ],
)
def test_refusals(formula, options, error, message):
    with pytest.raises(error, match=message):
        fit(formula, GROUPS, **options)


def silhouette(points, labels):
    widths = []
    for point, label in zip(points, labels, strict=True):
        distances = pd.Series(np.linalg.norm(points - point, axis=1)).groupby(labels)
        company = distances.size()[label] - 1
        inside, outside = (
            distances.sum()[label] / max(company, 1),
            distances.mean().drop(label).min(),
        )
        widths.append((outside - inside) / max(inside, outside) if company else 0)
    return np.mean(widths)


def test_comparison_has_each_inertia_and_silhouette(mixed, any_blocks):
    points = pd.get_dummies(mixed[["x", "y", "a"]]).to_numpy(float)
    comparison = compare_k("~ x + y + a", mixed, [1, 3, 30], starts=2)
    assert np.isnan(comparison.table.silhouette[1])
    for k in 3, 30:
        model = fit("~ x + y + a", mixed, k=k, starts=2)
        assert comparison[k].inertia == comparison.table.inertia[k] == model.inertia
        labels = model.predict(mixed).to_numpy(int)
        assert comparison.table.silhouette[k] == pytest.approx(silhouette(points, labels))
    assert comparison.best.k == comparison.table.silhouette.idxmax()


def test_comparison_holds_only_the_ks_that_were_tried():
    comparison = compare_k("~ x", GROUPS, [3, 2])
    assert [model.k for model in comparison] == [2, 3]
    with pytest.raises(OptionError, match="k=4 was not tried"):
        comparison[4]


def test_a_sampled_silhouette_finds_the_true_k():
    random = np.random.default_rng(3)
    xs = random.normal(size=(9_000, 3)) + 12 * np.eye(3)[random.integers(3, size=9_000)]
    assert compare_k("~ xs", {"xs": xs}, range(2, 5), starts=2).best.k == 3
