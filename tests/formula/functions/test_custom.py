import pickle

import numpy as np
import pytest

import tildefit

DATA = {"x": np.arange(1.0, 22)}


def matrix(call, function):
    return tildefit.model_matrix(f"~ 0 + {call}", DATA, functions={"f": function})


@pytest.mark.parametrize(
    ("call", "function", "last_row"),
    [
        ("f(x, mean(x))", np.subtract, [10]),
        ("f(x)", np.vectorize(lambda x: x + 1), [22]),
        ("f(x)", lambda x: ["high" if cell > 9 else "low" for cell in x], [1, 0]),
        ("f(x)", lambda x: [cell > 9 for cell in x], [0, 1]),
        ("f(x)", lambda x: np.c_[x, -x], [21, -21]),
        ("f(x / 8, decimals = 1)", np.round, [2.6]),
        ("f(x, c(21, 3))", np.isin, [0, 1]),
        ("I(x * f(2))", lambda k: k + 1, [63]),
    ],
)
def test_functions_of_every_shape(call, function, last_row, any_blocks):
    assert matrix(call, function).X.toarray()[-1].tolist() == last_row


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x - x.mean(), "row by row"),
        (lambda x: x / x.max(), "row by row"),
        (np.cumsum, "row by row"),
        (np.sum, "one value for each row"),
        (lambda x: None, r"the result of f\(\)"),
        (lambda x: x.nothing, r"f\(\) failed: AttributeError"),
        (lambda x: np.negative(x, out=x), "read-only"),
    ],
)
def test_faulty_functions_are_refused(function, message):
    with pytest.raises(tildefit.Error, match=message):
        matrix("f(x)", function)


def test_a_function_travels_with_its_design_and_no_further():
    design = pickle.loads(pickle.dumps(matrix("f(x)", np.square).design))
    assert design.transform({"x": [3]}).X.data.tolist() == [9]
    with pytest.raises(tildefit.FormulaError, match="no function 'f'"):
        tildefit.model_matrix("~ f(x)", DATA)


@pytest.mark.parametrize("functions", [{"log": np.log}, {"f": 3}, {1: abs}, [abs]])
def test_bad_tables_of_functions(functions):
    with pytest.raises(tildefit.OptionError):
        tildefit.model_matrix("~ x", DATA, functions=functions)
