import numpy as np
import pandas as pd
import pytest

from tildefit import DataError, model_matrix


def design(cells, term="x"):
    return model_matrix(f"~ 0 + {term}", {"x": cells}).design


@pytest.mark.parametrize("new", [["7", " 1e0"], pd.Categorical([7, 1], [7, 1, "z"]), [7, True]])
def test_a_number_stays_a_number(new):
    assert design([1.5]).transform({"x": new}).X.data.tolist() == [7, 1]


def test_an_order_is_kept_when_text_arrives():
    sizes = pd.Categorical(["s", "l"], ["s", "m", "l"], ordered=True)
    found = design(sizes, 'I(x > "s")').transform({"x": ["l", "m", "s"]})
    assert found.X.toarray()[:, 1].tolist() == [1, 1, 0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ([1.5], ["1"] * 19 + ["n/a"], "should be numeric, but holds 'n/a' in row 19"),
        ([True], [1, 2], "should be logical, but holds 2 in row 1"),
        (np.eye(2), np.eye(3), "was a matrix of 2 columns, and is a matrix of 3"),
        (np.eye(1), [1], "was a matrix of 1 column, and is a single column"),
    ],
)
def test_what_cannot_take_the_role_is_refused(old, new, message, any_blocks):
    with pytest.raises(DataError, match=f"column 'x': it {message}"):
        design(old).transform({"x": new})
