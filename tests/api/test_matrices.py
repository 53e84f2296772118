import numpy as np
import pytest
from scipy import sparse

import tildefit
from tildefit import model_matrix

DATA = {"y": [3, 1, 2], "x": [0, 2, 4], "a": ["u", "v", "u"]}


@pytest.mark.parametrize("compiled", [False, True])
def test_the_matrix_is_canonical_csr_with_no_stored_zeros(compiled, request):
    if compiled:
        request.getfixturevalue("compiled_path")
    matrix = model_matrix(tildefit.Formula("y ~ a * x"), DATA)
    assert isinstance(matrix.X, sparse.csr_array)
    assert matrix.X.toarray().tolist() == [[1, 0, 0, 0], [1, 1, 2, 2], [1, 0, 4, 0]]
    assert matrix.X.indices.tolist() == [0, 0, 1, 2, 3, 0, 2]
    assert matrix.design.terms == {"a": range(1, 2), "x": range(2, 3), "a:x": range(3, 4)}
    assert matrix.design.inputs == ["a", "x"]


@pytest.mark.parametrize(
    ("left", "y"),
    [
        ("y - x / 2", [3, 0, 0]),
        ("y > 1", [1, 0, 1]),
        ("a", [0, 1, 0]),
        ("cbind(y, 5 - y)", [[3, 2], [1, 4], [2, 3]]),
    ],
)
def test_responses(left, y):
    assert model_matrix(f"{left} ~ 1", DATA).y.tolist() == y


def test_a_formula_may_have_no_response_and_no_columns():
    matrix = model_matrix("~ 0", DATA)
    assert (matrix.X.shape, matrix.y) == ((3, 0), None)


def test_params_are_frozen_into_the_design_but_keep_their_names():
    params = {"k": np.int64(2), "chosen": np.array(["u"])}
    matrix = model_matrix("~ 0 + I(x^k * (a %in% chosen))", DATA, params=params)
    assert matrix.columns == ("I(x^k * (a %in% chosen))",)
    assert matrix.design.inlined == '~ 0 + I(x^2 * (a %in% c("u")))'
    assert matrix.X.data.tolist() == [16]


def test_a_column_hides_a_built_in_constant():
    assert model_matrix("~ 0 + I(pi * T)", {"pi": [3]}).X.data.tolist() == [3]


def test_the_callers_variables_are_not_read():
    with pytest.raises(tildefit.Error, match="no column 'DATA'"):
        model_matrix("~ I(x * DATA)", DATA)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"param": {}}, "did you mean 'params'"),
        ({"params": {"x": 1}}, "both a column and in params"),
        ({"params": {"k": np.eye(2)}}, "must be a number"),
        ({"threads": 0}, "threads"),
        ({"seed": 0.5}, "seed"),
        ({"limits": 3}, "limits"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(tildefit.OptionError, match=message):
        model_matrix("y ~ x", DATA, **options)
