import pytest

import tildefit
from tildefit.formula.evaluator import folded
from tildefit.formula.functions import FUNCTIONS
from tildefit.formula.parser import parse_expression


def parsed(text):
    return parse_expression(text, tildefit.Limits())


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-2^2", -4),
        ("2**3^2", 512),
        ("2^-1", 0.5),
        ("8 / 4 / 2", 1),
        ("1 - 2 - 3", -4),
        ("2 * 7 %% 4", 6),
        ("-1:1", (-1, 0, 1)),
        ("1:2 * 2", (2, 4)),
        ("!1 == 2", True),
        ("TRUE || FALSE && FALSE", True),
        ("NA & FALSE", False),
        ("NA | FALSE", None),
        ("0x1F + .5e1 # a comment", 36),
        ("9007199254740993", 2**53 + 1),
        ("-9007199254740993", -(2**53) - 1),
        (r"'it\'s \u00e9'", "it's é"),
    ],
)
def test_precedence_and_constants(text, value):
    assert folded(parsed(text), FUNCTIONS).value == value


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("f( x/2+1 ,k='a')", 'f(x/2 + 1, k = "a")'),
        ("100000 * 0.0001 * 123456", "1e+05 * 1e-04 * 123456"),
        ("`x` + `a b` + `if` + ``", "x + `a b` + `if` + ``"),
        ("größe.1 + 年齢", "größe.1 + 年齢"),
        (r"`a\`b`", r"`a\`b`"),
    ],
)
def test_labels_are_spelled_as_in_r_and_parse_back(text, label):
    assert parsed(text).label == parsed(parsed(text).text).label == label


@pytest.mark.parametrize(
    ("text", "carets", "message"),
    [
        ("y ~ x +", "      ^", "the formula ends after '+'"),
        ("y ~ (x + z", "    ^", "this '(' is never closed"),
        ("y ~ `x", "    ^", "this ` is never closed"),
        ("y ~ x z", "      ^", "unexpected 'z'; an operator is missing, or a name needs backticks"),
        ("y ~ x ~ z", "      ^", "unexpected '~'; a formula has only one"),
        ("y ~ x = 1", "      ^", "unexpected '='; write '==' to compare"),
        ("y ~ 0 < x < 1", "          ^", "unexpected '<'; join comparisons with '&'"),
        ("y ~ < 1", "    ^", "unexpected '<'"),
        ("y + x", "^^^^^", "a formula needs a '~', as in 'y ~ x'"),
        ("y ~ s::ns(x)", "      ^", "unexpected '::'; name the function without its package"),
        ("y ~ sqr(x)", "    ^^^^^^", "no function 'sqr'; did you mean 'sqrt'?"),
        ("y ~ np.log(x)", "    ^^^^^^^^^", "no function 'np.log'; did you mean 'log'?"),
        (
            "y ~ log(x, bse = 2)",
            " " * 17 + "^",
            "log() has no argument 'bse'; did you mean 'base'?",
        ),
        ("y ~ abs(x, 2)", "           ^", "too many arguments for abs(x)"),
        ("y ~ x + 2", "        ^", "2 cannot be a term; only 0 or 1"),
        ("y ~ x:offset(z)", "      ^^^^^^^^^", "an offset cannot be part of an interaction"),
        (". ~ x", "^", "'.' can only stand among terms"),
    ],
)
def test_errors_point_at_the_cause(text, carets, message):
    with pytest.raises(tildefit.FormulaError) as caught:
        tildefit.Formula(text)
    assert str(caught.value) == f"{message}\n  {text}\n  {carets}"
