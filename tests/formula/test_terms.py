import numpy as np
import pytest

import tildefit
from tildefit import Formula, Limits, model_matrix


def test_the_dot_leaves_out_the_response_and_offsets(mixed):
    matrix = model_matrix("log(z) ~ . - y + offset(n)", mixed[["y", "x", "z", "n", "l"]])
    assert matrix.columns == ("(Intercept)", "x", "lTRUE")
    assert matrix.offset.tolist() == mixed["n"].tolist()


@pytest.mark.parametrize(
    ("right", "remark", "terms"),
    [
        ("x^2", r"write I\(x\^2\)", ["x"]),
        ("x / z", r"write I\(x/z\)", ["x", "x:z"]),
        ("x + y", "the response y is also a term", ["x"]),
    ],
)
def test_likely_slips_warn(right, remark, terms, mixed):
    with pytest.warns(tildefit.TildefitWarning, match=remark):
        assert list(model_matrix(f"y ~ {right}", mixed).design.terms) == terms


@pytest.mark.parametrize("right", ["x | a", "l | n", "x + z | a", "l | a + b", "x + (1 | a)"])
def test_a_bar_between_terms_suggests_a_factor(right, mixed):
    with pytest.raises(tildefit.Error, match=r"\+ F\(group\)"):
        model_matrix(f"y ~ {right}", mixed)


@pytest.mark.parametrize("right", ["x^0.5", "x^z", "x * 1", "a %in% c('p')"])
def test_arithmetic_among_terms_suggests_the_identity(right):
    with pytest.raises(tildefit.FormulaError, match=r"I\("):
        Formula(f"y ~ {right}")


def test_large_but_harmless_formulas_work():
    assert len(Formula("y ~ (a + b + c)^20").terms) == 7
    data = {f"x{i}": np.array([i, 1.0]) for i in range(5000)}
    assert model_matrix("~ 0 + " + " + ".join(data), data).X.shape == (2, 5000)


@pytest.mark.parametrize(
    "right",
    [
        pytest.param("*".join(f"x{i}" for i in range(40)), id="terms"),
        pytest.param("(" * 3000 + "x" + ")" * 3000, id="nesting"),
        pytest.param("x + " * 60_000 + "x", id="length"),
    ],
)
def test_runaway_formulas_are_refused(right):
    with pytest.raises(tildefit.LimitError, match="tildefit.Limits"):
        Formula(f"y ~ {right}")


@pytest.mark.parametrize("limit", [{"terms": 2}, {"columns": 5}, {"memory": 100}, {"length": 5}])
def test_limits_can_be_set(limit, mixed):
    with pytest.raises(tildefit.LimitError, match=next(iter(limit))):
        model_matrix("y ~ a * b * x", mixed, limits=Limits(**limit))


def test_columns_are_counted_before_they_are_built():
    with pytest.raises(tildefit.LimitError, match="1,000,000,001 columns"):
        model_matrix("~ F(x):F(-x):F(x + 1)", {"x": np.arange(1000)})


def test_products_of_matrices_are_counted_too():
    with pytest.raises(tildefit.LimitError, match="941,094"):
        model_matrix("~ bs(x, 99):bs(x, 98):bs(x, 97)", {"x": np.arange(300)})
