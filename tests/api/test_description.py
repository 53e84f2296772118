import numpy as np
import pytest
from scipy import sparse

from tildefit import describe


def test_numbers_agree_with_pandas(mixed, any_blocks):
    x = mixed["x"] = mixed["x"].round().mask(mixed.index < 9)
    expected = [39, 9, (x.abs() > 0).sum(), x.min(), x.max(), x.mean(), x.std()]
    assert describe(mixed).loc["x", "count":"sd"].tolist() == pytest.approx(expected)


def test_types_and_levels(mixed, any_blocks):
    found = describe(mixed.sort_values("a")).loc[[*"xnabolt"]]
    assert " ".join(found["type"]) == "number integer text factor ordered logical time"
    assert found["levels"].fillna(0).tolist() == [0, 0, 3, 2, 3, 2, 48]


@pytest.mark.parametrize("make", [np.array, sparse.csr_array])
def test_matrices(make):
    found = describe({"m": make(np.array([[1, np.nan], [0, -2]]))})
    assert found.loc["m", "type":"non_zeros"].tolist() == ["matrix", 1, 1, 2]


def test_awkward_tables():
    assert describe({}).empty
    assert describe({"x": []}).loc["x", "count"] == 0
    found = describe({"lists": [[1], [2]], "x": [1, np.inf]})
    assert (found.loc["lists", "type"], found.loc["x", "mean"]) == ("other", np.inf)
