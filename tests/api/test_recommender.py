"""Alternating least squares, against its objective written out in NumPy."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tildefit


@pytest.fixture
def ratings():
    random = np.random.default_rng(4)
    users, items = random.integers(25, size=400), random.integers(12, size=400)
    tastes, traits = random.normal(size=(25, 2)), random.normal(size=(12, 2))
    rating = 3 + (tastes[users] * traits[items]).sum(axis=1) + random.normal(0, 0.1, 400)
    columns = {"user": users * 10, "item": [f"i{x}" for x in items], "rating": rating}
    return pd.DataFrame(columns | {"w": random.integers(3, size=400)})


def fit(data, formula="rating ~ user + item", **options):
    return tildefit.fit(formula, data, **{"method": "als", "rank": 2} | options)


def test_the_gradient_of_the_objective_is_zero(ratings):
    model = fit(ratings, weights="w", penalty=0.2, tol=0, max_iter=1000)
    users, items = model.users.loc[ratings.user].values, model.items.loc[ratings.item].values
    assert model.mean == pytest.approx(np.average(ratings.rating, weights=ratings.w))
    fitted = model.mean + users[:, 0] + items[:, 0] + (users * items)[:, 1:].sum(axis=1)
    assert_allclose(model.predict(ratings), fitted)
    errors, weights = (ratings.rating - fitted).to_numpy(), ratings.w.to_numpy()
    for name, own, other in ("user", users, items), ("item", items, users):
        slopes = errors[:, None] * np.column_stack([np.ones(400), other[:, 1:]]) - 0.2 * own
        totals = pd.DataFrame(weights[:, None] * slopes).groupby(ratings[name]).sum()
        assert_allclose(totals, 0, atol=1e-4)
    expected = (
        np.average(errors**2, weights=weights) ** 0.5,
        np.average(abs(errors), weights=weights),
    )
    assert_allclose(model.evaluate(ratings)["value"], expected)
    assert model.rmse == pytest.approx(expected[0])
    assert model.converged


@pytest.mark.parametrize("formula", ["rating ~ user + item", "rating ~ item + user"])
def test_held_out_ratings_are_recovered(ratings, formula):
    model = fit(ratings[:340], formula, penalty=0.005, max_iter=50)
    assert model.evaluate(ratings[340:])["value"]["rmse"] < 0.2 * ratings.rating.std()


def test_blocks_weights_and_a_shift_change_nothing(ratings, request):
    expected = fit(ratings.loc[ratings.index.repeat(ratings.w)]).predict(ratings)
    request.getfixturevalue("small_blocks")
    model = fit(ratings, "I(rating + 1e6) ~ user + item", weights="w")
    assert_allclose(model.predict(ratings) - 1e6, expected, atol=1e-7)


def test_strangers_and_missing_values(ratings):
    model = fit(ratings)
    new = {"user": [5, 10, 5, None], "item": ["i1", "new", "new", "i1"], "rating": [1, 2, 3, 4]}
    with pytest.raises(tildefit.DataError, match="did not see"):
        model.predict(new)
    assert model.predict(new, unseen="nan").isna().all()
    expected = model.mean + np.array([model.items.bias["i1"], model.users.bias[10], 0, np.nan])
    assert_allclose(model.predict(new, unseen="baseline"), expected)
    with pytest.warns(tildefit.MissingValueWarning, match="1 row"):
        found = model.evaluate(new, unseen="baseline")["value"]
    assert found["mae"] == pytest.approx(np.nanmean(abs(expected - new["rating"])))
    assert np.isnan(model.predict_one({"user": None, "item": "i1"}))
    assert model.predict(ratings[:0]).empty


def test_recommend(ratings):
    model = fit(ratings)
    items = model.items.index
    ranked = model.predict(pd.DataFrame({"user": 20, "item": items}, items)).nlargest(12)
    assert model.recommend(np.int64(20), 99).to_dict() == pytest.approx(ranked.to_dict())
    rest = model.recommend("20", 2, exclude={ranked.index[0], "new"})
    assert list(rest.index) == list(ranked.index[1:3])
    assert model.recommend(20, exclude=items).empty
    for user, options in (5, {}), ([20], {}), (None, {}), (20, {"n": 0}), (20, {"exclude": "i1"}):
        with pytest.raises(tildefit.Error):
            model.recommend(user, **options)


def test_saved_pickled_updated_and_alone(ratings):
    model = fit(ratings)
    model.save(file := io.StringIO())
    fitted = model.predict(ratings)
    for copy in tildefit.load(io.StringIO(file.getvalue())), pickle.loads(pickle.dumps(model)):
        assert copy.predict_one(ratings.iloc[7]) == pytest.approx(fitted[7], abs=1e-12)
        assert_allclose(copy.update(". ~ .", ratings).predict(ratings), fitted)


def test_a_high_rank_on_few_ratings_is_within_the_limit(ratings):
    assert fit(ratings, rank=100).rmse < 0.5
    with pytest.raises(tildefit.LimitError, match="rank 100"):
        fit(ratings, rank=100, limits=tildefit.Limits(memory=2**20))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("rating ~ user", {}),
        ("rating ~ user * item", {}),
        ("rating ~ user + cbind(w, w)", {}),
        ("item ~ user + w", {}),
        ("cbind(rating, w) ~ user + item", {}),
        ("I(rating * 1e200) ~ user + item", {}),
        ("rating ~ user + item", {"rank": 40, "penalty": 1e-300}),
        ("rating ~ user + item", {"penalty": 0}),
    ],
)
def test_refusals(ratings, formula, options):
    with pytest.raises(tildefit.Error):
        fit(ratings, formula, **options)
