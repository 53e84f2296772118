"""Laws that hold for any formula, tried on seeded random ones."""

import contextlib
import pickle
import random

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tildefit
from tildefit import model_matrix

pytestmark = pytest.mark.filterwarnings("ignore::tildefit.TildefitWarning")

TOKENS = [
    *"~~+-*/:^()()(),,=!&|<.`'\"\\#%$ \n",
    *["x", "a", "t", "1", "0", "2L", "1e999", "NA", "TRUE", "%in%", "%%", "==", "é", "'p'"],
    *["I(", "log(", "c(", "cut(", "poly(", "F(", "mean(", "offset(", "ifelse(", "year("],
]


@pytest.fixture
def data(mixed):
    """Sorted, so that blocks differ, and with a level that only the last block has."""
    mixed.loc[[3, 9], "z"] = None
    mixed.loc[5, ["a", "x"]] = "zz", 0.0
    return mixed.sort_values(["a", "x"])


def test_one_block_equals_many(formula, data, request):
    one = model_matrix(formula, data)
    request.getfixturevalue("small_blocks")
    request.getfixturevalue("compiled_path")
    many, threaded = (model_matrix(formula, data, threads=count) for count in (1, 3))
    assert many.columns == one.columns
    assert_array_equal(many.rows, one.rows)
    assert_allclose(many.X.toarray(), one.X.toarray(), rtol=1e-10, atol=1e-11)
    assert_array_equal(threaded.X.toarray(), many.X.toarray())


def test_a_row_alone_equals_its_row_in_training(formula, data):
    matrix = model_matrix(formula, data)
    design = pickle.loads(pickle.dumps(matrix.design))
    for row in (0, 20, -1):
        alone = design.transform(data.iloc[[matrix.rows[row]]].drop(columns="y"))
        assert_allclose(alone.X.toarray()[0], matrix.X.toarray()[row], rtol=1e-12, atol=1e-12)
    assert design.transform(data[:0]).X.shape == (0, len(matrix.columns))


def test_the_inlined_formula_gives_the_same_matrix(formula, data):
    matrix = model_matrix(formula, data)
    again = model_matrix(matrix.design.inlined, data)
    assert_allclose(again.X.toarray(), matrix.X.toarray(), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_any_text_works_or_is_refused(seed, mixed):
    draw = random.Random(seed)
    for _ in range(600):
        text = draw.choice(["", "y ~ ", "~ x + "]) + "".join(draw.choices(TOKENS, k=seed + 2))
        text += ")" * (text.count("(") - text.count(")"))
        with contextlib.suppress(tildefit.Error):
            tildefit.Formula(text)
            model_matrix(text, mixed)
