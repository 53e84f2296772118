"""Checking a formula against names and types, with no rows."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import tildefit
from tildefit import Formula

TERMS = (Path(__file__).parent / "data" / "terms.txt").read_text("utf-8").splitlines()
TYPES = {"y": "number", "x": "number", "a": "text", "l": "logical", "t": "time"}

DESCRIPTIONS = {
    "table": lambda data: data,
    "no rows": lambda data: data[:0],
    "dtypes": lambda data: data.dtypes,
    "dict of dtypes": lambda data: dict(data.dtypes),
    "dict of columns": lambda data: dict(data),
    "names": lambda data: data.columns,
    "keys": lambda data: dict(data).keys(),
    "arrow": pa.Schema.from_pandas,
    "dict of arrow types": lambda data: {x.name: x.type for x in pa.Schema.from_pandas(data)},
}


@pytest.mark.parametrize("describe", DESCRIPTIONS.values(), ids=DESCRIPTIONS)
def test_no_false_alarms(describe, mixed):
    assert Formula(f"y ~ {' + '.join(TERMS)}").problems(describe(mixed)) == []


def test_a_polars_schema():
    schema = pl.DataFrame({"y": [1], "a": ["u"]}).schema
    assert [error.column for error in Formula("y ~ a + log(a)").problems(schema)] == ["a"]


@pytest.mark.parametrize(
    "right",
    [
        "relevel(a, 'rare')",
        "factor(a, labels = c('one', 'two'))",
        "log(as.numeric(a)) + month(a) + I(t > a)",
        "I(x | l) + qnorm(x + 5) + log(x - 100)",
        "ns(x, knots = 1000) + poly(l, 5) + cut(x, c(1000, quantile(x)))",
        "bs(round(x), 8) + scale(round(x / 10)) + I(x / sd(floor(x)))",
        "I(ordered(a) > 'rare') + C(a, base = 9)",
        "log(code(a)) + F(code(a))",
        ". - t",
    ],
)
def test_what_depends_on_the_rows_is_no_problem(right):
    functions = {"code": lambda a: [{"rare": 1}[x] for x in a]}
    assert Formula(f"y ~ {right}", functions=functions).problems(TYPES) == []


@pytest.mark.parametrize(
    ("right", "cause", "message"),
    [
        ("x + aa", "aa", "no column 'aa'; did you mean 'a'"),
        ("x - typo", "typo", "no column"),
        ("log(a)", "a", "a is text"),
        ("scale(a)", "a", "a is text"),
        ("I(t + 1)", "t", "t is a date"),
        ("month(x)", "x", "x is numeric"),
        ("I(a > 'p')", "a > 'p'", "no order"),
        ("poly(x, 99)", "99", "from 1 to 25"),
        ("poly(x, x)", "x", "whole number"),
        ("C(a, typo)", "C(a, typo)", "no contrast"),
        ("mean(x)", "mean(x)", "is a constant"),
        ("log(2)", "log(2)", "is a constant"),
    ],
)
def test_a_problem_points_at_its_cause(right, cause, message):
    formula = Formula(f"y ~ {right}")
    (problem,) = formula.problems(TYPES)
    assert formula.text[slice(*problem.position)] == cause
    with pytest.raises(type(problem), match=message):
        formula.check(TYPES)


def test_every_problem_is_found_once():
    formula = Formula("u ~ log(a) + I(v * w) + v + x")
    assert [error.column for error in formula.problems(TYPES)] == ["u", "a", "v", "w"]
    assert [error.column for error in formula.problems(list(TYPES))] == ["u", "v", "w"]


def test_matrix_columns():
    data = {"y": [1, 2], "S": sparse.eye_array(2, 50_000), "D": np.eye(2)}
    assert [error.column for error in Formula("y ~ S + D + log(S)").problems(data)] == ["S"]


def test_a_name_that_two_columns_have():
    data = pd.DataFrame([[1, 2, 3]], columns=["y", "x", "x"])
    for columns in data, data.dtypes, data.columns:
        with pytest.raises(tildefit.DataError, match="more than one column"):
            Formula("y ~ x").check(columns)


@pytest.mark.parametrize(
    "columns", [None, 3, [["y"]], {"y": "numbr"}, {"y": "datetime64"}, {"y": "a,,"}, {"y": 3}]
)
def test_what_describes_no_columns(columns):
    with pytest.raises(tildefit.Error):
        Formula("y ~ 1").problems(columns)


def test_checking_keeps_to_the_time_limit():
    text = "y ~ " + " + ".join(f"ns(x + {i}, 99)" for i in range(300))
    formula = Formula(text)
    formula.limits, start = tildefit.Limits(seconds=0.05), time.monotonic()
    assert [type(error) for error in formula.problems(TYPES)] == [tildefit.LimitError]
    assert time.monotonic() - start < 3
