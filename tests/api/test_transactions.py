"""Records rolled up into a matrix, and back."""

import numpy as np
import pandas as pd
import pytest

import tildefit
from tildefit import roll_up
from tildefit.tables import streams


@pytest.fixture
def sales():
    random = np.random.default_rng(3)
    columns = {
        "who": random.choice([5, 2**60, 2**60 + 1, -3, 40], 100),
        "what": random.choice(["tea", "007", "jam", "7"], 100),
        "spent": random.integers(1, 9, 100),
    }
    return pd.DataFrame(columns)


def assert_sums(rolled, sales):
    expected = sales.groupby(["who", "what"])["spent"].sum().astype(float).reset_index()
    pd.testing.assert_frame_equal(rolled.records(), expected)


def test_duplicates_add_up_in_any_order(sales, any_blocks):
    assert_sums(roll_up(sales, "who", "what", "spent"), sales)
    assert_sums(roll_up(sales[::-1].astype({"what": "category"}), "who", "what", "spent"), sales)
    counts = roll_up(sales, "who", "what").matrix.toarray()
    np.testing.assert_array_equal(counts, pd.crosstab(sales["who"], sales["what"]))


def test_a_streamed_file(sales, tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "LARGEST_LOADED", 0)
    monkeypatch.setattr(streams, "BATCH_ROWS", 16)
    sales.to_parquet(tmp_path / "sales.parquet")
    assert_sums(roll_up(tmp_path / "sales.parquet", "who", "what", "spent"), sales)


def test_dask_partitions(sales):
    frame = pytest.importorskip("dask.dataframe").from_pandas(sales, npartitions=5)
    assert_sums(roll_up(frame, "who", "what", "spent"), sales)


def test_new_data_reuse_the_keys(sales, tmp_path):
    first = roll_up(sales, "who", "what")
    first.save_keys(tmp_path / "keys.json")
    (tmp_path / "new.csv").write_text("who,what\n1,007\n1,7\n1,7\n2,8\n")
    for keys in first, first.keys, first.key_table(), tmp_path / "keys.json":
        with pytest.warns(tildefit.TildefitWarning, match="1 unseen key of 'what': '8'"):
            new = roll_up(tmp_path / "new.csv", "who", "what", keys=keys)
        assert new.matrix.toarray().tolist() == [[1, 2, 0, 0], [0, 0, 0, 0]]
        assert new.keys.equals(first.keys)


def test_given_keys_keep_their_order_and_match_by_value():
    rolled = roll_up({"r": ["a", "a"], "c": ["1", "3"], "v": [5, 6]}, "r", "c", "v", keys=[3, 2, 1])
    assert rolled.matrix.toarray().tolist() == [[6, 0, 5]]
    assert rolled.key_table("w")["c"].to_dict() == {"w1": 3, "w2": 2, "w3": 1}


def test_missing_values():
    records = pd.DataFrame({"r": [1, 2, None, 2], "c": ["a", "a", "b", None], "v": [1, None, 1, 1]})
    with pytest.warns(tildefit.MissingValueWarning, match="dropped 2 records"):
        rolled = roll_up(records, "r", "c", "v")
    np.testing.assert_array_equal(rolled.matrix.toarray(), [[1], [np.nan]])
    assert rolled.ids.dtype == np.int64
    assert roll_up(records[:0], "r", "c", keys=rolled).matrix.shape == (0, 1)


def test_join_follows_the_rows_of_the_table(sales):
    rolled = roll_up(sales, "who", "what", "spent")
    people = pd.DataFrame({"id": [40, 99, -3, 40], "y": [1, 2, 3, 4]}, index=list("pqrs"))
    joined, sums = rolled.join(people, on="id", name="basket"), rolled.matrix.toarray()
    np.testing.assert_array_equal(joined["basket"].toarray(), [sums[2], [0] * 4, sums[0], sums[2]])
    model = tildefit.fit("y ~ basket", joined, penalty=1.0, l1_ratio=0)
    assert list(model.predict(joined).index) == list("pqrs")
    assert tildefit.model_matrix("~ features - 1", rolled.to_table()).X.shape == (5, 4)


def test_the_result_cannot_be_changed(sales):
    with pytest.raises(ValueError, match="read-only"):
        roll_up(sales, "who", "what").matrix.data[0] = 0


@pytest.mark.parametrize(
    ("names", "keys", "message"),
    [
        (["who", "wat"], None, "did you mean 'what'"),
        (["who", "who"], None, "different columns"),
        (["who", "spent", "what"], None, "should be numeric"),
        (["who", "what"], ["a", "a"], "'a' more than once"),
        (["who", "what"], {"a"}, "keys must be"),
    ],
)
def test_refusals(sales, names, keys, message):
    with pytest.raises(tildefit.Error, match=message):
        roll_up(sales, *names, keys=keys)
