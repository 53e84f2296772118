"""`predict_one` has a path of its own, which must agree with `predict`."""

import math
import random
from collections import OrderedDict, defaultdict
from datetime import date
from decimal import Decimal
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import tildefit

TERMS = (Path(__file__).parent / "data" / "terms.txt").read_text("utf-8").splitlines()

pytestmark = pytest.mark.filterwarnings("ignore::tildefit.TildefitWarning")


def assert_agrees(model, data):
    alone = [model.predict_one(record) for record in data.to_dict("records")]
    if isinstance(model, tildefit.GLM):
        assert {type(value) for value in alone} == {float}
        np.testing.assert_allclose(alone, model.predict(data), rtol=1e-12, atol=1e-12)
    else:
        assert alone == model.predict(data).tolist()


@pytest.mark.parametrize("term", TERMS)
def test_each_kind_of_term(term, mixed):
    assert_agrees(tildefit.fit(f"y ~ {term}", mixed), mixed[:8])


@pytest.mark.parametrize("seed", range(24))
def test_random_formulas(seed, mixed):
    choose = random.Random(seed)
    first, second, third = choose.sample(TERMS, 3)
    right = f"{first} {choose.choice('+*:/')} {second} + {third}{choose.choice(['', ' - 1'])}"
    formula, options = [
        (f"n ~ {right} + offset(log(z))", {"family": "poisson", "penalty": 0.05}),
        (f"y ~ {right}", {}),
        (f"cut(y, 3) ~ {right}", {"penalty": 0.05, "l1_ratio": 0}),
        (f"~ y + {right}", {"k": 3, "starts": 1}),
    ][seed % 4]
    assert_agrees(tildefit.fit(formula, mixed, **options), mixed[:8])


ODD = [
    *(None, math.nan, pd.NA, pd.NaT, math.inf, -1e308, 10**30, 2**53 + 1, -(2**63)),
    *(True, np.True_, 0, 3, 3.0, 2.5, np.float32(2.1), np.int8(3), np.uint64(3), Decimal(3)),
    *("3", " 3", "3.0", "p", np.str_("q"), "mid", "TRUE", "", "new", "2024-02-03"),
    *(date(2024, 2, 3), pd.Timestamp("2024-02-03", tz="UTC"), b"p", [3], {}, 3j),
]


def outcome(predict):
    try:
        return pytest.approx(predict(), rel=1e-12, nan_ok=True)
    except tildefit.Error as error:
        return type(error)


@pytest.mark.parametrize(
    ("term", "column"),
    [
        ("log(z)", "z"),
        ("F(n)", "n"),
        ("as.character(n > 2)", "n"),
        ("a", "a"),
        ("pool(a, top = 1)", "a"),
        ("addNA(a) + I(a == 'p')", "a"),
        ("I(o > 'lo')", "o"),
        ("l", "l"),
        ("month(t)", "t"),
        ("ifelse(is.na(x), 0, 1 / x)", "x"),
    ],
)
def test_odd_values_mean_what_they_would_in_a_table(term, column, mixed):
    model = tildefit.fit(f"y ~ {term}", mixed)
    for value in ODD:
        alone = outcome(lambda: model.predict_one({column: value}))  # noqa: B023
        in_table = outcome(lambda: model.predict({column: [value]}).iloc[0])  # noqa: B023
        assert getattr(alone, "expected", alone) == in_table, value


@pytest.mark.parametrize("kind", [OrderedDict, MappingProxyType, pd.Series])
def test_kinds_of_record(kind, mixed):
    model, record = tildefit.fit("y ~ a * x", mixed), {"a": "q", "x": 2, "unused": [1, 2]}
    assert model.predict_one(kind(record)) == pytest.approx(model.predict_one(record), rel=1e-12)


@pytest.mark.parametrize("record", [None, [("x", 1)], "x", {}, {"X": 1}, defaultdict(None)])
def test_what_is_no_record(record, mixed):
    with pytest.raises(tildefit.DataError):
        tildefit.fit("y ~ x", mixed).predict_one(record)


def test_identifiers_stay_exact():
    ids = [2**62, 2**62 + 1, 2**62 + 2]
    model = tildefit.fit("y ~ F(id)", {"y": [1, 2, 3] * 2, "id": ids * 2})
    assert [model.predict_one({"id": x}) for x in ids] == pytest.approx([1, 2, 3])


def test_matrix_columns(mixed):
    dense = mixed[["x", "z"]].to_numpy()
    for matrix in dense, sparse.csr_array(dense):
        model = tildefit.fit("y ~ M", {"y": mixed.y, "M": matrix})
        expected = model.predict({"M": matrix}).iloc[0]
        for row in dense[0], dense[0].tolist(), sparse.csr_array(dense[:1]):
            assert model.predict_one({"M": row}) == pytest.approx(expected, rel=1e-12)


def test_own_functions_and_deviates(mixed):
    functions = {"initial": lambda a: [x[0] for x in a], "cube": lambda x: x**3}
    assert_agrees(tildefit.fit("y ~ initial(o) + cube(x)", mixed, functions=functions), mixed[:8])
    assert_agrees(tildefit.fit("y ~ x + rnorm() + F(runif(0, 1) > 0.5)", mixed), mixed[:1])


def test_options_and_missing_values(mixed):
    model, record = tildefit.fit("n ~ a", mixed, family="poisson"), {"a": "p"}
    assert model.predict_one(record, scale="link") == pytest.approx(model.coef.iloc[0])
    assert math.isnan(model.predict_one({"a": "new"}, unseen="nan"))
    assert tildefit.fit("a ~ x", mixed).predict_one({"x": None}) is None
    assert tildefit.fit("~ x", mixed, k=2).predict_one({"x": None}) is None
    assert tildefit.fit("y ~ 1", mixed).predict_one({}) == pytest.approx(mixed.y.mean())


def test_a_record_that_is_not_estimable_warns(mixed):
    model = tildefit.fit("y ~ x + u", mixed.assign(u=2 * mixed.x))
    with pytest.warns(tildefit.TildefitWarning, match="do not determine"):
        model.predict_one({"x": 1, "u": 5})


def test_an_ordinary_record_builds_no_table(mixed, monkeypatch):
    models = [
        tildefit.fit(f"{left} ~ o * ns(z, 2) + l + F(n)", mixed, **options)
        for left, options in [("y", {}), ("a", {"penalty": 0.1}), ("", {"k": 2})]
    ]
    for model in models:
        monkeypatch.delattr(type(model), "predict")
        model.predict_one({"o": "lo", "z": 2.5, "l": True, "n": 3})
