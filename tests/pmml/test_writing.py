"""Exported models give what `predict` gives, missing values and unseen levels included."""

import io
import re
from functools import reduce

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tildefit
from tildefit.formula.functions import FUNCTIONS
from tildefit.pmml.recipes import RECIPES

pytestmark = pytest.mark.filterwarnings("ignore::tildefit.TildefitWarning")

TERMS = [
    "abs(x) + sqrt(z) + exp(x) + expm1(x) + log10(z) + rint(z) + log(z) + log1p(z)",
    "sin(x) + cos(x) + tan(x / 4) + asin(z / 10) + acos(x / 9) + atan(x)",
    "sinh(x) + cosh(x) + tanh(x) + asinh(x * 1e4) + acosh(z + 1) + atanh(z / 10)",
    "log2(z) + log(z + 1, 10) + log(z, n + 1) + floor(log2(n + 3)) + floor(log(n * 100, 10))",
    "sign(x) + signum(z - 3) + cbrt(x) + plogis(x) + qlogis(z / 10) + toDegrees(x) + toRadians(z)",
    "floor(x) + ceiling(z) + ceil(3 * x) + trunc(2 * x) + round(z) + I(floor(z * 1e12) / floor(n))",
    "round(x, 1) + round(z * 37, -1) + atan2(x, z - 4) + atan2(x, n - 2) + as.integer(z)",
    "I(x %% 0.7) + I(z %/% -1.5) + I(-x^2) + I(2^x) + I(+z) + I(n %% 2 %in% 1)",
    "I(x %/% 0.01) + I(z %% 0.1) + I(-z %/% (n / 10)) + I(x^(n - 1)) + I(n^x)",
    "pmin(x, z - 4, 1) + pmax(x, z - 4, na.rm = TRUE) + pmin(1 / (n - 1), 5)",
    "I(x > 0 | z > 4) + I(x > 0 & z > 4) + I(!l) + I(l + (n == 2)) + l:x",
    "is.na(x) + ifelse(is.na(z), 0, z) + addNA(a) + addNA(F(n)) + addNA(cut(x, -1:1))",
    "ifelse(x > 0, log(x), 0) + ifelse(l, a, 'none') + ifelse(z > 4, n, 'low') + ifelse(n, l, NA)",
    "I(a == 'p') + I(b != 'u') + I(a %in% c('q', NA)) + I(n %in% c(2, 3)) + I(n == '5')",
    "I(o > 'lo') + as.numeric(o):x + I(ordered(n) <= 3)",
    "I(cut(z, 3, ordered = TRUE, labels = 3:1) < 2)",
    "as.numeric(as.character(F(n))) + as.numeric(l) + as.numeric(b) + cut(z, 3, labels = FALSE)",
    "factor(a, levels = c('r', 'p')) + factor(n, labels = c('A', 'B', 'B', 'C', 'C')) + F(l)",
    "F(n * 0.1) + F(round(z / 7, 1)) + n:x",
    "pool(a, top = 1) + pool(n, top = 2) + pool(interaction(b, n / 2), top = 4)",
    "interaction(n - 3, l, sep = '-') + interaction(a, n, sep = '')",
    "C(a, sum) * C(F(n), helmert) + o + C(b, SAS):x",
    "0 + a:b + a:poly(x, 2) + relevel(F(n), '3')",
    "cut(z, c(0, 2, 5, 8)) + cut(n, c(1, 3, 10), right = FALSE, include.lowest = TRUE) + bands(x)",
    "poly(x, 6) + poly(z, 3, raw = TRUE) + cbind(n, u = x * z)",
    "bs(x, 6) + ns(z, 4):b + bs(n, degree = 1, knots = 4)",
    "scale(x) + scale(z, 'unitization') + I(n / max(n) - mean(abs(x - median(x))))",
    "year(t) + quarter(t) + F(month(t)) + day(t) + weekday(t) + yday(t) + hour(t) + minute(t)",
    "days(t) + I(t > '2024-03-01') + I(t == '2023-12-25')",
    "dnorm(x) + dnorm(z, 4, n, log = TRUE) + pnorm(x, 1, z) + pnorm(z, lower.tail = FALSE)",
    "qnorm(z / 10) + qnorm(n / 11, lower.tail = FALSE)",
    "dlnorm(x) + plnorm(x, 0, 2) + qlnorm(z / 10)",
    "dexp(x, 2) + pexp(x) + pexp(z, lower.tail = FALSE) + qexp(z / 10, n)",
    "dcauchy(x) + pcauchy(x, 1, 2) + qcauchy(z / 10)",
    "dunif(x) + punif(x, -1, 1) + qunif(z / 10, 0, n)",
    "dweibull(x, 2) + pweibull(x, 2, 3) + qweibull(z / 10, 2)",
    "dpareto(z, 2, 3) + ppareto(z, 2, 3) + qpareto(z / 10, 1, 2)",
    "dtriangular(x, -1, 0, 2) + ptriangular(x, -1, 0, 2) + qtriangular(z / 10, 0, 1, 3)",
    "x + offset(log(z)) + offset(n)",
    "1",
    "I(" + " + ".join(f"x^{k % 3} / {k}" for k in range(1, 400)) + ")",
]
LINKS = {
    "gaussian": ["identity", "log", "inverse"],
    "poisson": ["log", "identity", "sqrt"],
    "quasipoisson": ["log"],
    "gamma": ["inverse", "log"],
    "inverse_gaussian": ["inverse_squared"],
    "tweedie": ["log"],
    "negative_binomial": ["log", "sqrt"],
}


@pytest.fixture
def new(mixed):
    """The training rows, then some beyond their range, with a gap, or with an unseen level."""
    odd = mixed.astype({"l": object, "n": float, "b": object, "o": object}).head(16)
    for row, name in enumerate("xznalbot"):
        odd.loc[row, name] = None
    odd.loc[8, "a"], odd.loc[9, "n"], odd.loc[10, "z"], odd.loc[11, "x"] = "new", 7, -3, 5
    odd.loc[12, "t"], odd.loc[13, "t"] = (
        pd.Timestamp("2100-03-01 00:01:30.25"),
        pd.Timestamp("1968-02-29"),
    )
    return pd.concat([mixed, odd], ignore_index=True)


@pytest.fixture
def exported(tmp_path, score, new):
    def scored(model, data=new):
        model.to_pmml(tmp_path / "model.pmml")
        found = score(tmp_path / "model.pmml", data)
        errors = found.get("error", pd.Series()).dropna()
        assert not [x for x in errors if not re.search("invalid value|offset.* is not defined", x)]
        return found

    return scored


def assert_agree(found, expected):
    scale = np.nanmax(np.abs(expected))
    assert_allclose(found.astype(float), expected, rtol=1e-9, atol=1e-12 * scale)


@pytest.mark.parametrize("terms", TERMS, ids=lambda terms: terms[:40])
def test_terms(terms, mixed, new, exported):
    mixed.loc[:5, "x"] = mixed.loc[4:9, "z"] = mixed.loc[9:14, "a"] = mixed.loc[14:19, "n"] = None
    model = tildefit.fit(f"y ~ {terms}", mixed, family="gaussian", penalty=0.01, l1_ratio=0)
    assert_agree(exported(model)["y"], model.predict(new, unseen="nan"))


def test_every_recipe_has_a_case():
    typed = " ".join(TERMS)
    assert {x for x in RECIPES if x in FUNCTIONS and f"{x}(" not in typed} == set()


def test_random_formulas(formula, mixed, new, exported):
    model = tildefit.fit(formula, mixed, penalty=0.01, l1_ratio=0)
    assert_agree(exported(model)["y"], model.predict(new, unseen="nan"))


@pytest.mark.parametrize(("family", "link"), [(x, y) for x in LINKS for y in LINKS[x]])
def test_families(family, link, mixed, new, exported):
    more = {"power": 1.5} if family == "tweedie" else {}
    model = tildefit.fit("n ~ a + x + offset(z / 900)", mixed, family=family, link=link, **more)
    assert_agree(exported(model)["n"], model.predict(new, unseen="nan"))


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit", "log"])
@pytest.mark.parametrize(
    ("response", "column"),
    [
        ("l", "probability(true)"),
        ("b", "probability(u)"),
        ("as.numeric(y > 0)", "probability(1)"),
        ("cbind(n, 9)", "cbind(n, 9)"),
    ],
)
def test_binomial(response, column, link, mixed, new, exported):
    formula = f"{response} ~ a + sqrt(z) + offset(x / 90)"
    model = tildefit.fit(formula, mixed, family="binomial", link=link)
    assert_agree(exported(model)[column], model.predict(new, unseen="nan"))


@pytest.mark.parametrize("options", [{}, {"penalty": 0.02}])
def test_multinomial(options, mixed, new, exported):
    model = tildefit.fit("o ~ a * x + ns(z, 2)", mixed, unseen="nan", **options)
    found = exported(model)
    assert_agree(found[[f"probability({x})" for x in model.classes]], model.predict_proba(new))
    assert found["o"].dropna().tolist() == model.predict(new).dropna().tolist()


@pytest.mark.parametrize("scale", [None, "standardization"])
@pytest.mark.parametrize("terms", ["x + z", "a + l:x + poly(z, 2):b + F(n) + cut(x, -2:2)"])
def test_kmeans(terms, scale, mixed, new, exported):
    model = tildefit.fit(f"~ {terms}", mixed, k=4, scale=scale)
    assert_agree(exported(model)["cluster"], model.predict(new, unseen="nan").astype(float))


def test_an_aliased_column_and_unseen_levels_as_the_baseline(mixed, new, exported):
    model = tildefit.fit(
        "y ~ x + I(2 * x) + C(a, sum) + relevel(F(n), '3')", mixed, unseen="baseline"
    )
    assert_agree(exported(model)["y"], model.predict(new))


def test_names_and_levels_stay_text(exported):
    levels = ["<a> & 'b'", ' "c" ', "é\n\r\t", "]]>", "01", "1"]
    data = pd.DataFrame({"g <&>": levels * 3, "y #0": np.arange(18.0) ** 2, "log(y)": range(18)})
    data["k"] = pd.Categorical([3, 1] * 4 + [2] * 10)
    for unseen in ("error", "nan"):
        model = tildefit.fit("`y #0` ~ .", data, unseen=unseen)
        assert_agree(exported(model, data)["y #0"], model.predict(data))


@pytest.mark.parametrize(
    "terms",
    ["k + c", "I(k == 2) + I(TRUE != c)", "I(k %in% 2:3) + F(c)", "pool(k, top = 2)", "I(r > 2)"],
)
def test_categoricals_of_numbers_and_truth_values(terms, mixed, exported):
    data = mixed.assign(k=pd.Categorical(mixed.n), c=pd.Categorical(mixed.l))
    data["r"] = pd.Categorical(mixed.n, [5, 1, 2, 10, 3], ordered=True)
    model = tildefit.fit(f"y ~ {terms}", data)
    assert_agree(exported(model, data.astype({"k": float, "c": bool}))["y"], model.predict(data))


@pytest.mark.parametrize("terms", ["t", "days(t) + hour(t)"])
@pytest.mark.parametrize("zone", [None, "UTC", "Europe/Paris"])
def test_spellings_of_a_time(zone, terms, exported):
    """An offset that `predict` would convert, and text that it would refuse, give no result."""
    times = pd.to_datetime(["2024-01-31 00:00", "2024-02-01 09:30", "2024-03-01 01:00"]).repeat(2)
    model = tildefit.fit(f"y ~ {terms}", {"y": [1, 2, 4, 5, 9, 7], "t": times.tz_localize(zone)})
    texts = ["2024-01-31", "2024-01-31T00:00:00.000", "2024-02-01T09:30", "2024-02-01 09:30:00Z"]
    texts += ["2024-02-01T09:30:00+02:00", "01/02/2024"]
    scored = {None: 5, "UTC": 4}.get(zone, 3)
    expected = model.predict({"t": texts[:scored]}).reindex(range(6))
    assert_agree(exported(model, pd.DataFrame({"t": texts}))["y"], expected)


def test_nested_comparisons_stay_small(mixed):
    term = reduce(lambda inner, _: f"ifelse({inner} == 'p', 'q', n)", range(20), "a")
    tildefit.fit(f"y ~ {term}", mixed).to_pmml(stream := io.BytesIO())
    assert len(stream.getvalue()) < 200_000


def test_a_matrix_becomes_numbered_columns(mixed, exported):
    data = {"y": mixed.y, "m": mixed[["x", "z"]].to_numpy(), "a": mixed.a}
    model = tildefit.fit("y ~ m * a", data)
    found = exported(model, mixed.rename(columns={"x": "m1", "z": "m2"}))
    assert_agree(found["y"], model.predict(data))


@pytest.mark.parametrize(
    ("term", "named"),
    [
        ("I(1 + lgamma(z))", "lgamma"),
        ("pgamma(z, 2)", "pgamma"),
        ("I(x * rnorm())", "rnorm"),
        ("pnorm(x, log.p = TRUE)", r"pnorm\(\) with log.p"),
        ("svd(cbind(x, z), 1)", "svd"),
        ("twice(x)", "twice"),
        ("F(id)", r"beyond 2\^53"),
    ],
)
def test_what_cannot_be_expressed_is_refused_by_name(term, named, mixed, tmp_path):
    data = mixed.assign(id=mixed.n + 2**60)
    model = tildefit.fit(f"y ~ {term}", data, functions={"twice": lambda x: 2 * x})
    with pytest.raises(tildefit.FormulaError, match=named):
        model.to_pmml(tmp_path / "model.pmml")
    assert not list(tmp_path.iterdir())


def test_timestamps_are_read_in_the_zone_of_training(mixed):
    paris = mixed.assign(t=mixed.t.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris"))
    model, elsewhere = (
        tildefit.fit("y ~ hour(t)", paris),
        {"t": paris.t.dt.tz_convert("Asia/Tokyo")},
    )
    assert_agree(tildefit.ensemble([model]).predict(elsewhere), model.predict(paris))
    model.to_pmml(stream := io.StringIO())
    with pytest.raises(tildefit.FileError, match="Europe/Nowhere"):
        tildefit.read_pmml(io.StringIO(stream.getvalue().replace("Paris", "Nowhere")))


def test_other_refusals(mixed):
    with pytest.raises(tildefit.OptionError, match="Classifier has no PMML"):
        tildefit.fit("a ~ z", mixed, method="svm").to_pmml(io.BytesIO())
    with pytest.raises(tildefit.DataError, match="XML cannot"):
        tildefit.fit("y ~ a", mixed.replace({"a": {"p": "\x01"}})).to_pmml(io.BytesIO())


def test_a_loaded_model_writes_the_same_file(mixed):
    model, streams = tildefit.fit("y ~ a * ns(x, 2)", mixed), [io.StringIO() for _ in range(3)]
    model.save(streams[0])
    model.to_pmml(streams[1])
    tildefit.load(io.StringIO(streams[0].getvalue())).to_pmml(streams[2])
    assert streams[1].getvalue() == streams[2].getvalue()
