"""A design on new data."""

import pickle

import numpy as np
import pandas as pd
import pytest

import tildefit
from tildefit import DataError, MissingValueWarning, model_matrix


def moved(term, old, new, **options):
    design = model_matrix(f"~ 0 + {term}", {"x": old}).design
    return design.transform({"x": new}, **options).X.toarray().tolist()


@pytest.mark.parametrize(
    ("term", "old", "new"),
    [
        ("x", ["1", "2"], [2.0]),
        ("x", ["01", "02"], [2]),
        ("x", ["p", "q"], pd.Categorical(["q"], ["q", "unused", "p"])),
        ("x", pd.Categorical([1, 2]), ["2"]),
        ("x", [False, True], ["true"]),
        ("x", [False, True], [1]),
        ("F(x)", [1, 2], ["2.0"]),
        ("F(x)", [0.1, 0.3], [0.1 + 0.2]),
        ("as.character(x)", [1, 100000], [1e5]),
        ("interaction(x, x)", [1.0, 1e5], [100000]),
        ("ifelse(x > 1, x, '0')", [1, 100000], [1e5]),
    ],
)
def test_levels_match_by_value(term, old, new):
    assert moved(term, old, new) == [[0, 1]]


def test_text_must_match_text_exactly():
    with pytest.raises(DataError, match="did not see"):
        moved("x", ["01", "02"], ["1"])


def test_unseen_levels(any_blocks):
    new = ["q"] * 17 + ["s", "t", "s"]
    with pytest.raises(DataError, match="x has 2 levels .* in 3 rows: 's', 't'") as caught:
        moved("x", ["p", "q"], new)
    assert (caught.value.column, caught.value.row) == ("x", 17)
    assert moved("x", ["p", "q"], new, unseen="baseline")[-1] == [1, 0]


def test_unseen_levels_can_count_as_missing():
    with pytest.warns(tildefit.TildefitWarning, match="1 row with unseen levels"):
        assert moved("x", ["p", "q"], ["s", "q"], unseen="nan") == [[0, 1]]


def test_the_pool_takes_rare_and_unseen_levels():
    assert moved("pool(x, 2)", [*"ppqr"], [*"pqz"]) == [[1, 0], [0, 1], [0, 1]]


def test_the_outer_bands_are_unbounded():
    assert moved("bands(x, 2)", [1, 2, 3, 4], [-99, 99]) == [[1, 0], [0, 1]]


def test_missing_as_a_level_is_not_the_text_na():
    assert moved("addNA(x)", ["NA", None], [None, "NA"]) == [[0, 1], [1, 0]]


def test_incomplete_rows_are_dropped_and_the_response_is_optional(mixed):
    design = model_matrix("b ~ x", mixed).design
    new = {"x": [1, None, 3], "b": ["u", "u", "v"]}
    with pytest.warns(MissingValueWarning, match="x: 1"):
        without, with_ = design.transform(new), design.transform(new, response=True)
    assert (without.rows.tolist(), without.y, with_.y.tolist()) == ([0, 2], None, [1, 0])


@pytest.mark.parametrize(
    ("term", "cells"),
    [
        ("ordered(x)", [-(2**62) - 1, -(2**62) - 2, 2**53 + 1]),
        ("ordered(x)", ['a"b', "c\\d", "e\nf"]),
        ("interaction(pool(x, 5), x)", ["p", "q", "r"]),
        ("as.numeric(F(x))", [1 / 3, 1e-20, 1e20]),
    ],
)
def test_awkward_levels_survive_pickling(term, cells):
    matrix = model_matrix(f"~ {term}", {"x": cells})
    again = pickle.loads(pickle.dumps(matrix.design)).transform({"x": cells})
    assert np.array_equal(again.X.toarray(), matrix.X.toarray())


def test_inlining_keeps_the_order_within_an_interaction(mixed):
    design = model_matrix("y ~ (o + z):l + l", mixed).design
    assert model_matrix(design.inlined, mixed).columns == design.columns
