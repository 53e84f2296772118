"""How a GLM's summary reads, as text and as HTML."""

import math
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

from tildefit import ConvergenceWarning, MissingValueWarning, fit
from tildefit.summary import number

COUNTS = {"y": [2, 4, 6, 12], "a": ["u", "u", "v", "v"], "x": [1, 2, 4, 3]}


def lines(model):
    """With runs of spaces closed up."""
    return [" ".join(line.split()) for line in str(model.summary()).splitlines()]


def cells(model, name):
    return next(line for line in lines(model) if line.startswith(f"{name} ")).split()[1:]


def test_a_whole_summary():
    """The numbers are those of R's summary(glm(y ~ a, poisson))."""
    shown = lines(fit("y ~ a", COUNTS, family="poisson"))
    expected = [
        "Generalised linear model",
        "Formula y ~ a",
        "Rows 4",
        "Family poisson, log link",
        "Estimate Std. error z p",
        "(Intercept) 1.0986 0.40825 2.69 0.0071 **",
        "av 1.0986 0.47140 2.33 0.0198 *",
        "Deviance 2.718385 on 2 degrees of freedom",
        "Null deviance 8.997362 on 3",
        "Dispersion 1 (fixed)",
        "AIC 20.59190",
    ]
    assert [line for line in shown if line in expected] == expected


def test_columns_line_up_and_no_line_ends_in_a_space(mixed):
    text = str(fit("I(1000 * y) ~ a * x + I(z * 1e9)", mixed).summary())
    table = next(part for part in text.split("\n\n") if "Estimate" in part).splitlines()[1:]
    assert len({re.search(r".* -?\d+\.\d\d ", line).end() for line in table}) == 1
    assert all(line == line.rstrip() and len(line) <= 80 for line in text.splitlines())


def test_an_estimated_dispersion_gives_t_tests(mixed):
    model, expected = fit("y ~ x", mixed), stats.linregress(mixed.x, mixed.y)
    assert "Estimate Std. error t p" in lines(model)
    assert [float(cell) for cell in cells(model, "x")[:4]] == [
        pytest.approx(expected.slope, rel=1e-4),
        pytest.approx(expected.stderr, rel=1e-4),
        pytest.approx(expected.slope / expected.stderr, abs=0.005),
        pytest.approx(expected.pvalue, abs=5e-5),
    ]


@pytest.mark.parametrize(
    ("p", "shown"),
    [
        (0.06, ["0.0600"]),
        (0.04, ["0.0400", "*"]),
        (0.009, ["0.0090", "**"]),
        (3e-7, ["3.0e-07", "***"]),
        (1e-30, ["<2e-16", "***"]),
    ],
)
def test_p_values_and_stars(p, shown):
    offset = math.log(100) - stats.norm.isf(p / 2) / 10  # the standard error is 1 / 10
    model = fit("y ~ offset(o)", {"y": [100], "o": [offset]}, family="poisson")
    assert cells(model, "(Intercept)")[3:] == shown


@pytest.mark.parametrize(
    ("formula", "options", "line"),
    [
        ("y ~ a", {"family": "tweedie", "power": 1.5}, "Family tweedie (power 1.5), log link"),
        ("y ~ a", {"family": "quasipoisson"}, "AIC NA"),
        ("y ~ a", {"weights": "x"}, "Weights x"),
        ("cbind(y, x) ~ a", {}, "Event y"),
        ("y ~\n   a", {}, "Formula y ~ a"),
        ("y ~ I(x / max(x))", {}, "Learned I(x/4)"),
        ("y ~ x + I(2 * x)", {}, "I(2 * x) NA NA NA NA aliased"),
        ("y ~ x + I(2 * x)", {}, "Aliased with earlier columns, or empty: I(2 * x)."),
        ("y ~ a * x", {}, "Dispersion NA"),
        ("y ~ 0", {}, "Deviance 200.0000 on 4 degrees of freedom"),
    ],
)
def test_what_a_summary_mentions(formula, options, line):
    assert line in lines(fit(formula, COUNTS, **options))


def test_dropped_rows_are_counted():
    with pytest.warns(MissingValueWarning):
        model = fit("y ~ x", COUNTS | {"x": [1, None, 4, 3]})
    assert "Rows 3 (1 dropped for missing values)" in lines(model)


@pytest.mark.parametrize(
    ("y", "max_iter", "last_cell"), [([2, 4, 0, 0], 100, "separated"), ([0, 4, 6, 90], 1, "***")]
)
def test_warnings_are_repeated(y, max_iter, last_cell):
    with pytest.warns(ConvergenceWarning) as caught:
        model = fit("y ~ a", COUNTS | {"y": y}, family="poisson", max_iter=max_iter)
    assert str(caught[0].message)[1:] in " ".join(lines(model))
    assert cells(model, "av")[-1] == last_cell


def test_a_long_table_loses_its_middle():
    shown = lines(fit("y ~ F(a)", {"y": np.sin(np.arange(500)), "a": np.arange(500) // 2}))
    assert "... 50 more" in shown
    assert sum(line.startswith("F(a)") for line in shown) == 199


def test_names_stay_text_in_a_terminal_and_in_a_notebook():
    summary = fit("y ~ a", COUNTS | {"a": ["", "", "<b>&\n\x1b[0m", "<b>&\n\x1b[0m"]}).summary()
    assert r"a<b>&\n\x1b[0m" in str(summary)
    assert "a&lt;b&gt;&amp;" in summary._repr_html_()


def test_the_html_says_what_the_text_says():
    summary = fit("y ~ I(x < 3) + I(0 * x)", COUNTS).summary()
    page = ElementTree.fromstring(summary._repr_html_())
    assert " ".join(page.itertext()).split() == str(summary).split()


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.5, "0.50000"),
        (-12.345678, "-12.346"),
        (1234567.89, "1,234,567.9"),
        (1.5e-9, "1.5000e-09"),
        (2e15, "2.0000e+15"),
        (math.nan, "NA"),
        (-math.inf, "-inf"),
    ],
)
def test_numbers(value, text):
    assert number(value) == text
