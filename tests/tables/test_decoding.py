from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from tildefit import DataError, MissingValueWarning, model_matrix

FORMS = {
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow-backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda frame: frame.astype({"a": "category"}),
    "object": lambda frame: frame.astype(object),
    "dict": lambda frame: frame.to_dict("list"),
    "arrow": pa.table,
    "chunked": lambda frame: pa.Table.from_batches(pa.table(frame).to_batches(5)),
    "string views": lambda frame: pa.table(pl.from_pandas(frame)),
    "polars": pl.from_pandas,
    "polars categorical": lambda frame: pl.from_pandas(frame).cast({"a": pl.Categorical}),
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_table_gives_one_matrix(form, mixed, any_blocks):
    frame = mixed.drop(columns=["b", "o"])
    for row, name in enumerate("xnat"):
        frame[name] = frame[name].mask(frame.index == 9 * row)
    formula, other = "y ~ a * x + F(n) + l + month(t)", FORMS[form](frame)
    with pytest.warns(MissingValueWarning, match="4 rows"):
        expected, found = model_matrix(formula, frame), model_matrix(formula, other)
    assert found.columns == expected.columns
    assert_array_equal(found.X.toarray(), expected.X.toarray())
    with pytest.warns(MissingValueWarning, match="4 rows"):
        assert_array_equal(expected.design.transform(other).X.toarray(), expected.X.toarray())


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["b", "B", "a", "é"], ("B", "a", "b", "é")),
        (pl.Series(["b", "a"], dtype=pl.Enum(["b", "c", "a"])), ("b", "a")),
        (pa.array(["b", "a"]).dictionary_encode(), ("b", "a")),
        ([1, "a", 2.5], ("1", "2.5", "a")),
        ([Decimal("1.1"), 2.5], (1.1, 2.5)),
        ([2**63 + 1, 2**63 + 2], (2**63 + 1, 2**63 + 2)),
        (np.array([20000, 1], ">i8"), (1, 20000)),
        (np.array([-128, 127] * 150, np.int8), (-128, 127)),
        (np.array(["q", "p"] * 50, object), ("p", "q")),
        (pd.cut([1, 9], [0, 5, 10]), ("(0, 5]", "(5, 10]")),
        (sparse.coo_array(np.array([0.0, 2.0])), (0, 2)),
    ],
)
def test_levels_of_unusual_columns(cells, levels):
    assert model_matrix("~ F(x)", {"x": cells}).design.levels["F(x)"] == levels


@pytest.mark.parametrize(
    "cells",
    [
        np.array([1j, 2]),
        np.array([1, 2], "m8[D]"),
        np.ones((2, 2, 2)),
        sparse.csr_array(np.eye(2) * 1j),
        [[1], [2]],
        [10**400, 1],
        ["\ud800", "a"],
        {1, 2},
        [datetime(2024, 1, 1), datetime(2024, 1, 1, tzinfo=UTC)],
        pa.array([1, 2], pa.timestamp("s", "No/Where")),
    ],
)
def test_unreadable_columns_are_named_and_matter_only_if_used(cells):
    with pytest.raises(DataError, match="column 'x'"):
        model_matrix("~ x", {"x": cells})
    assert model_matrix("~ z", {"x": cells, "z": [1, 2]}).X.shape == (2, 2)


@pytest.mark.parametrize("old", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("new", [np.asarray, sparse.csc_matrix])
def test_matrix_columns(old, new, any_blocks, compiled_path):
    words = np.random.default_rng(1).poisson(0.5, (20, 3)).astype(float)
    second = np.arange(20)[:, None] % 2
    data = {"a": ["p", "q"] * 10, "w": old(words)}
    matrix = model_matrix("~ w * a", data)
    expected = np.hstack([np.ones((20, 1)), words, second, words * second])
    assert matrix.columns[3:6] == ("w3", "aq", "w1:aq")
    assert_array_equal(matrix.X.toarray(), expected)
    assert_array_equal(matrix.design.transform(data | {"w": new(words)}).X.toarray(), expected)


def test_repeated_sparse_entries_add_up_and_the_input_is_left_alone():
    words = sparse.csr_array(([1.0, 2.0, 4.0], [1, 0, 1], [0, 3]), (1, 2))
    assert model_matrix("~ 0 + w", {"w": words}).X.toarray().tolist() == [[2, 5]]
    assert words.indices.tolist() == [1, 0, 1]
