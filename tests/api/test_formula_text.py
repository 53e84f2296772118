import pytest

import tildefit
from tildefit import Formula


def test_a_formula_lists_its_parts_without_data():
    formula = Formula("log(y) ~ 0 + C(a, sum) * I(pi * k * `x 1`) + offset(z)", params={"k": 2})
    assert formula.response == "log(y)"
    assert formula.terms == ("C(a, sum)", "I(pi * k * `x 1`)", "C(a, sum):I(pi * k * `x 1`)")
    assert (formula.intercept, formula.offsets) == (False, ("offset(z)",))
    assert formula.columns == ("y", "a", "x 1", "z")


def test_the_dot_stands_for_itself():
    formula = Formula("~ . - id")
    assert (formula.response, formula.terms, formula.columns) == (None, (".",), ("id",))


def test_formulas_are_values():
    assert len({Formula("y ~ x"), Formula(Formula("y ~ x")), Formula("y ~ z")}) == 2


@pytest.mark.parametrize(
    ("text", "options"), [(None, {}), ("", {}), ("~ x", {"limits": 3}), ("~ x", {"param": {}})]
)
def test_refusals(text, options):
    with pytest.raises(tildefit.Error):
        Formula(text, **options)
