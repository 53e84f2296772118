"""The defaults for missing values, levels and doubtful columns."""

import numpy as np
import pandas as pd
import pytest

import tildefit
from tildefit import DataError, MissingValueWarning, model_matrix


def test_incomplete_rows_go_by_position_with_one_warning(mixed, any_blocks):
    mixed.index = [7] * len(mixed)
    mixed.iloc[[1, 30], mixed.columns.get_loc("x")] = np.nan
    mixed.iloc[40, mixed.columns.get_loc("y")] = np.nan
    with pytest.warns(MissingValueWarning) as caught:
        matrix = model_matrix("y > 0 ~ x + offset(z)", mixed)
    assert [str(w.message) for w in caught] == ["dropped 3 rows with missing values (x: 2, y: 1)"]
    assert sorted({*range(48)} - {*matrix.rows}) == [1, 30, 40]
    assert matrix.offset.tolist() == mixed["z"].iloc[matrix.rows].tolist()
    assert matrix.y.tolist() == (mixed["y"] > 0).iloc[matrix.rows].tolist()


@pytest.mark.parametrize(
    ("term", "reason"),
    [
        ("cut(x, c(0, 1, 2))", "outside the breaks"),
        ("factor(x, levels = 1:2)", "not in levels="),
        ("ifelse(x > 2, NA, x)", "set to NA"),
    ],
)
def test_values_left_out_on_purpose_are_counted_apart(term, reason):
    with pytest.warns(MissingValueWarning, match=f"x: 1, .* {reason}: 1"):
        assert model_matrix(f"~ {term}", {"x": [1, 2, 3, None]}).rows.tolist() == [0, 1]


@pytest.mark.parametrize(("term", "cell"), [("log(x)", -1), ("I(1/x)", 0), ("x", np.inf)])
def test_undefined_values_are_an_error_in_training_and_a_warning_later(term, cell, any_blocks):
    data = {"x": [1.0] * 20 + [cell] * 2}
    with pytest.raises(DataError, match="infinite or undefined in row 20") as caught:
        model_matrix(f"~ {term}", data)
    assert caught.value.message.startswith(term)
    with pytest.warns(MissingValueWarning, match="row 20"):
        assert len(model_matrix(f"~ {term}", {"x": [1]}).design.transform(data).rows) == 20


def test_aggregates_see_all_rows_and_levels_only_the_complete_ones():
    data = {"y": [1, 2, None], "x": [1, 2, 9], "a": ["q", "r", "p"]}
    with pytest.warns(MissingValueWarning):
        design = model_matrix("y ~ a + I(x / max(x))", data).design
    assert design.levels == {"a": ("q", "r")}
    assert design.inlined == "y ~ a + I(x/9)"


def test_one_level_is_an_error_except_for_a_logical():
    data = {"a": pd.Categorical(["p", "p"], ["p", "q"]), "l": [True, True]}
    with pytest.raises(DataError, match="a has only one level, 'p'"):
        model_matrix("~ a", data)
    assert model_matrix("~ 0 + l", data).columns == ("lFALSE", "lTRUE")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*map(str, range(25)), "n/a"], "looks numeric.*'n/a'"),
        ([f"id{i}" for i in range(101)], "write '- x'"),
        (pd.date_range("2020-01-01", periods=101), r"month\(x\)"),
    ],
)
def test_doubtful_factors_must_be_asked_for(cells, message):
    with pytest.raises(DataError, match=message):
        model_matrix("~ x", {"x": cells})
    assert len(model_matrix("~ F(x)", {"x": cells}).columns) == len(cells)


@pytest.mark.parametrize("right", ["regoin", "x - regoin", "log(regoin)"])
def test_an_unknown_column_gets_a_caret_and_the_nearest_name(right):
    with pytest.raises(tildefit.Error, match=r"did you mean 'region'\?\n.*\n +\^{6}$"):
        model_matrix(f"~ {right}", {"x": [1], "region": [1]})


def test_a_repeated_name_matters_only_if_it_is_used():
    data = pd.DataFrame([[1, 2, 3]], columns=["x", "x", "z"])
    assert model_matrix("~ z", data).X.shape == (1, 2)
    with pytest.raises(DataError, match="more than one column is named 'x'"):
        model_matrix("~ x", data)


def test_arithmetic_is_in_double_precision():
    data = {"x": np.array([100], np.int8), "big": np.array([2**62])}
    assert model_matrix("~ 0 + I(x * x) + I(big * 4)", data).X.data.tolist() == [1e4, 2.0**64]


def test_type_errors_quote_the_formula_and_not_what_was_learned(mixed):
    with pytest.raises(DataError, match=r"^poly\(x, 2\) is a matrix, but log\(\) needs single"):
        model_matrix("~ log(poly(x, 2))", mixed)


@pytest.mark.parametrize("cells", [[], [None, None], [1], [2, 2, 2], [1e308, -1e308, 0]])
@pytest.mark.parametrize("term", ["poly(x, 2)", "ns(x, 3)", "bs(x)", "cut(x, 2)", "scale(x)"])
def test_columns_that_nothing_can_be_learned_from(term, cells):
    with pytest.raises(DataError):
        model_matrix(f"~ {term}", {"x": cells})


def test_an_interaction_that_overflows_is_an_error():
    with pytest.raises(DataError, match="x:z is infinite in row 1"):
        model_matrix("~ x:z", {"x": [1, 1e200], "z": [1, 1e200]})
