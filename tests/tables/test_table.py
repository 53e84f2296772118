import numpy as np
import pandas as pd
import pytest

from tildefit import DataError, model_matrix
from tildefit.tables.blocks import Blocks
from tildefit.tables.table import Table


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.eye(2), "not a ndarray"),
        ({"x": 1}, "single value"),
        ({"x": [1], "z": [1, 2]}, "'x' has 1, 'z' has 2"),
        ({"x": pd.Series([1, 2]), "z": pd.Series([1, 2], [1, 0])}, "another index"),
    ],
)
def test_what_is_not_a_table(data, message):
    with pytest.raises(DataError, match=message):
        Table(data)


@pytest.mark.parametrize("rows", [0, 1, 8, 9, 100])
def test_blocks_cover_each_row_once(rows, small_blocks):
    blocks = Table({"x": np.zeros(rows)}).blocks({}).items
    assert [x.start + row for x in blocks for row in range(x.count)] == list(range(rows))


def test_aggregates_of_one_depth_share_a_pass(mixed, monkeypatch):
    passes, reduce = [], Blocks.reduce
    monkeypatch.setattr(Blocks, "reduce", lambda *given: passes.append(1) or reduce(*given))

    def count(right):
        passes.clear()
        model_matrix(f"y ~ {right}", mixed)
        return len(passes)

    plain = count("x")
    assert count("I(x - mean(x) + sd(z)) + scale(z) + poly(x, 2)") == plain + 1
    assert count("I(x / mean(abs(x - mean(x)))) + scale(z)") == plain + 2
