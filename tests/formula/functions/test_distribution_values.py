"""Values of the distributions and special functions: R's, and laws where R is no guide."""

import pickle
from fractions import Fraction
from itertools import product
from math import comb
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tildefit.formula.evaluator import Expression
from tildefit.formula.functions import FUNCTIONS, deviates, distributions, special
from tildefit.formula.parser import parse_expression
from tildefit.runtime.limits import DEFAULT_LIMITS
from tildefit.tables.table import Rows

EXAMPLES = {
    "beta": (2.5, 6),
    "binom": (40, 0.3),
    "cauchy": (1, 2),
    "chisq": (3,),
    "exp": (2,),
    "f": (5, 12),
    "gamma": (3, 2),
    "geom": (0.2,),
    "hyper": (90, 40, 30),
    "lnorm": (1, 0.5),
    "norm": (1, 2),
    "pareto": (2, 30),
    "pois": (9,),
    "t": (3,),
    "triangular": (0, 1, 5),
    "unif": (0, 3),
    "weibull": (2, 3),
}
COUNTING = ("binom", "geom", "hyper", "pois")


def values(text, **columns):
    expression = Expression(parse_expression(text, DEFAULT_LIMITS), FUNCTIONS)
    arrays = {name: np.asarray(column, dtype=float) for name, column in columns.items()}
    with np.errstate(all="ignore"):
        return expression(Rows(0, arrays["x"].size, arrays))


def call(kind, name, parameters=None, lower=True):
    listed = ", ".join(map(str, parameters or EXAMPLES[name]))
    return f"{kind}{name}(x, {listed}{'' if lower else ', lower.tail = FALSE'})"


def answers_from_r():
    for name in ("distributions.tsv", "special.tsv"):
        for line in (Path(__file__).parent / "data" / name).read_text().splitlines():
            text, *numbers = line.split("\t")
            x, want = (np.array(n.replace("NA", "NaN").split(), dtype=float) for n in numbers)
            yield pytest.param(text, x, want, id=text)


@pytest.mark.parametrize(("text", "x", "want"), list(answers_from_r()))
def test_agrees_with_r(text, x, want):
    got = values(text, x=x)
    if text.startswith("p") and "log.p" in text:  # a tail that underflows may be lost
        want = np.where((want < -708) & (got == -np.inf), -np.inf, want)
    near_zero = 1e-14 if text.startswith(("l", "qt", "qcauchy")) else 1e-307
    assert_allclose(got, want, rtol=1e-9, atol=near_zero)
    assert_allclose([values(text, x=one) for one in x], got, rtol=1e-13)


def test_rows_can_be_sent_to_a_worker():
    rows = distributions.FUNCTIONS | deviates.FUNCTIONS | special.FUNCTIONS
    pickle.loads(pickle.dumps([(row.apply, row.learn) for row in rows.values()]))


def test_every_distribution_has_an_example():
    assert EXAMPLES.keys() == distributions.DISTRIBUTIONS.keys()


@pytest.mark.parametrize(("name", "kind"), list(product(EXAMPLES, "dpq")))
def test_parameters_may_be_columns_and_missing_stays_missing(name, kind):
    x = np.array([0.1, 0.5, 1, 2, 3, 14, np.nan])
    want = values(call(kind, name), x=x)
    assert np.isnan(want[-1])
    assert values(call(kind, name), x=[]).shape == (0,)
    for number, spoiled in product(range(len(EXAMPLES[name])), [np.nan, -np.inf]):
        parameters = list(EXAMPLES[name])
        value, parameters[number] = parameters[number], "a"
        text = call(kind, name, parameters)
        column = np.array([spoiled, *[value] * 6])
        assert_allclose(values(text, x=x, a=column), [np.nan, *want[1:]], rtol=1e-13)
        assert_allclose(values(text, x=x[2], a=column), [np.nan, *[want[2]] * 6], rtol=1e-13)
        assert np.isnan(values(text, x=x[2], a=spoiled))


def test_a_row_that_breaks_a_rule_is_nan():
    assert_array_equal(values("punif(x, a, 2)", x=1, a=[0, 2, 3]), [0.5, np.nan, np.nan])
    assert_array_equal(values("pbinom(x, a, 0.5)", x=0, a=[1, 1.5, 1e13]), [0.5, np.nan, np.nan])
    assert np.isnan(values("qhyper(x, a, a / 2, a / 2)", x=0.5, a=[1e12, 1e15])).all()


@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        *((name, None) for name in EXAMPLES if name not in COUNTING),
        ("beta", (0.02, 300)),
        ("beta", (30, 2e6)),
        ("f", (0.05, 7)),
        ("f", (1e6, 3e6)),
        ("gamma", (0.01, 1)),
        ("gamma", (1e9, 1)),
        ("t", (0.05,)),
        ("t", (1e8,)),
    ],
)
def test_continuous_quantiles_invert_probabilities(name, parameters, lower):
    p = np.array([1e-300, 1e-120, 1e-15, 1e-4, 0.3, 0.5 + 1e-4, 0.9, 1 - 1e-5])
    x = values(call("q", name, parameters, lower), x=p)
    size = np.minimum(np.abs(x), 1e308)  # an infinite quantile must lie beyond every float
    near, far = size * (1 - 1e-10), np.abs(x) * (1 + 1e-10) + 1e-307
    ends = [values(call("p", name, parameters, lower), x=np.copysign(e, x)) for e in (near, far)]
    assert np.all((np.minimum(*ends) <= p) & (p <= np.maximum(*ends)))


@pytest.mark.parametrize(("name", "lower"), list(product(COUNTING, [True, False])))
def test_a_count_is_the_quantile_of_its_own_tail(name, lower):
    counts = np.arange(1.0, 25)
    tails = values(call("p", name, lower=lower), x=counts)
    assert_array_equal(values(call("q", name, lower=lower), x=tails), counts)
    beyond = tails + 1e-6 * np.minimum(tails, 1 - tails) * (1 if lower else -1)
    told_apart = np.abs(beyond - tails) > 1e-14 * tails
    assert_array_equal(
        values(call("q", name, lower=lower), x=beyond[told_apart]), counts[told_apart] + 1
    )


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("pois", (1e12,)), ("binom", (1e12, 1e-3)), ("hyper", (1e12, 5e11, 1e6))],
)
def test_quantiles_at_the_limits_of_size(name, parameters):
    p = np.array([1e-300, 1e-9, 0.4, 0.999])
    counts = values(call("q", name, parameters), x=p)
    assert np.all(values(call("p", name, parameters), x=counts - 1) < p)
    assert np.all(values(call("p", name, parameters), x=counts) >= p)


def test_hypergeometric_tails_match_exact_fractions():
    terms = [Fraction(comb(400, k) * comb(600, 300 - k), comb(1000, 300)) for k in range(301)]
    counts = [0, 60, 119, 120, 200, 299]
    for lower in (True, False):
        want = [float(sum(terms[: k + 1] if lower else terms[k + 1 :])) for k in counts]
        got = values(call("p", "hyper", (1000, 400, 300), lower), x=counts)
        assert_allclose(got, want, rtol=1e-11)


def test_a_log_probability_that_underflows_is_never_a_wrong_number():
    assert values("pgamma(x, 3, lower.tail = FALSE, log.p = TRUE)", x=750) == -np.inf
    assert np.isnan(values("qgamma(x, 3, log.p = TRUE)", x=-730))


def test_short_binomial_coefficients_are_exact():
    k = range(51)
    assert values("choose(50, x)", x=k).tolist() == [comb(50, each) for each in k]


def test_trigamma_is_quick_far_below_zero():
    assert_allclose(values("trigamma(x)", x=0.5 - 1e15), np.pi**2)
