"""Distributions in a formula: their arguments, refusals and warnings."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tildefit

DATA = {"x": [0.0, 1.0, 2.0, 3.0], "s": [1.0, 2.0, 3.0, 4.0]}


def column(term):
    return tildefit.model_matrix(f"~ 0 + {term}", DATA).X.toarray().ravel()


@pytest.mark.parametrize(
    ("term", "same"),
    [
        ("pnorm(x, sd = s)", "pnorm(x / s)"),
        ("pnorm(x, mean(s), sd(s))", "pnorm((x - 2.5) / sqrt(5 / 3))"),
        ("pnorm(x, lower = FALSE, log = TRUE)", "log(pnorm(-x))"),
        ("I(x * qnorm(0.975))", "I(x * 1.959963984540054)"),
        ("pgamma(x, 2, rate = s)", "pgamma(x, shape = 2, scale = 1 / s)"),
        ("dbinom(x, probability = 0.4, nTrials = 0.1 * 30)", "dbinom(x, size = 3, prob = 0.4)"),
        ("pweibull(x, beta = 2, alpha = 3)", "pweibull(x, scale = 2, shape = 3)"),
        (
            "dhyper(x, populationSize = 9, nSuccesses = 4, sampleSize = 3)",
            "dhyper(x, m = 4, n = 5, k = 3)",
        ),
    ],
)
def test_spellings_agree(term, same):
    assert_allclose(column(term), column(same), rtol=1e-12)


@pytest.mark.parametrize(
    ("term", "named", "warning"),
    [
        ("pgamma(x, 2, 3)", "pgamma(x, 2, scale = 3)", "where R takes it as the rate"),
        ("rgamma(2, 3)", "rgamma(2, scale = 3)", "where R takes it as the rate"),
        ("dhyper(x, 9, 4, 3)", "dhyper(x, m = 4, n = 5, k = 3)", "name the arguments"),
        ("rnorm(100)", "rnorm(mean = 100)", "where R takes it as the number of rows"),
    ],
)
def test_positions_that_r_reads_otherwise_warn_once(term, named, warning):
    with pytest.warns(tildefit.TildefitWarning, match=warning) as caught:
        got = column(term)
    assert len(caught) == 1
    assert np.array_equal(got, column(named))


@pytest.mark.parametrize(
    ("term", "problem"),
    [
        ("dnorm(x, s, 1 - 2)", "needs a finite number above 0 for 'sd', not -1"),
        ("dnorm(x, NA)", "needs a finite number for 'mean', not NA"),
        ("rexp(0)", "needs a finite number above 0 for 'rate', not 0"),
        ("pbinom(x, 2.5, 0.5)", "needs a whole number from 1 to 1e12 for 'nTrials', not 2.5"),
        ("pbinom(x, 3, 1.5)", "needs a number from 0 to 1 for 'probability', not 1.5"),
        ("punif(x, 3)", "needs lower < upper"),
        ("punif(x, lower = FALSE)", "for the tail, write lower.tail"),
        ("ptriangular(x, 1, 0, s)", "needs lower <= mode"),
        ("pgamma(x, 2, scale = 1, rate = 1)", "takes 'scale' or 'rate', not both"),
        ("phyper(x, 5, 6, 2)", "needs nSuccesses <= populationSize"),
        ("phyper(x, m = 6, k = 2)", "needs either 'populationSize' or R's 'n'"),
        ("qhyper(x, 1e15, 5, 2)", "from 1 to 1e12 for 'populationSize'"),
        ("qhyper(x, 1e9, 1e8, 1e8)", "at most 1,000,000 apart"),
        ("pnorm(x, 0, 1, FALSE)", "too many arguments"),
    ],
)
def test_refusals(term, problem):
    with pytest.raises(tildefit.FormulaError, match=re.escape(problem)) as caught:
        column(term)
    assert term[: term.index("(")] in caught.value.message


def test_a_column_out_of_range_is_an_error_in_training():
    with pytest.raises(tildefit.DataError, match=re.escape("dnorm(s, 0, x)")):
        column("dnorm(s, 0, x)")
