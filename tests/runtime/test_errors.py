import pickle

import pytest

import tildefit
from tildefit.runtime.errors import Span, listing


def test_carets_follow_lines_and_wide_characters():
    assert Span("y ~\n年齢 + zz", 9, 11).underlined() == "  年齢 + zz\n         ^^"


def test_a_long_formula_is_shown_only_around_the_caret():
    line, carets = Span("a" * 500 + "X" + "b" * 500, 500, 501).underlined().split("\n")
    assert len(line) < 140
    assert line.index("X") == carets.index("^")


def test_errors_survive_pickling():
    error = tildefit.DataError("bad", Span("~ x", 2, 3), column="x", row=4)
    again = pickle.loads(pickle.dumps(error))
    assert (str(again), again.column, again.row) == (str(error), "x", 4)


def test_warnings_point_at_the_callers_line():
    with pytest.warns(tildefit.TildefitWarning) as caught:
        tildefit.model_matrix("~ x", {"x": [1, None]})
    assert caught[0].filename == __file__


def test_long_lists_are_cut_short():
    assert listing("abcde", 2) == "a, b and 3 more"


@pytest.mark.parametrize("limit", [{"terms": 0}, {"memory": "1 GB"}, {"nesting": 1000}])
def test_impossible_limits(limit):
    with pytest.raises(tildefit.OptionError):
        tildefit.Limits(**limit)
