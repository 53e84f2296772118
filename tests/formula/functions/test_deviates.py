import pickle
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tildefit
from tildefit.formula.functions import FUNCTIONS
from tildefit.tables.table import Rows

DATA = {"x": np.linspace(1, 2, 20_000)}


def matrix(terms, data=DATA, **options):
    return tildefit.model_matrix(f"~ 0 + {terms}", data, **options).X.toarray()


def uniforms(start, stop, key=7):
    return FUNCTIONS["uniforms"].apply(Rows(start, stop - start, {}), key=key)


@pytest.mark.parametrize("first", [0, 2**40 + 1])
def test_uniforms_depend_on_position_and_not_on_blocks(first):
    cuts = [first + cut for cut in (0, 1, 1, 3, 4, 9, 50, 103)]
    pieces = np.concatenate([uniforms(*ends) for ends in pairwise(cuts)])
    assert_array_equal(pieces, uniforms(cuts[0], cuts[-1]))
    assert np.all((pieces > 0) & (pieces < 1))


def test_uniforms_stay_the_same_for_saved_models():
    assert uniforms(0, 2).tolist() == [0.8720734548204873, 0.29536538151378366]


@pytest.mark.parametrize(
    ("term", "mean", "variance"),
    [
        ("rbeta(2, 6)", 1 / 4, 1 / 48),
        ("rbinom(10, 0.3)", 3, 2.1),
        ("atan(rcauchy())", 0, np.pi**2 / 12),
        ("rchisq(4)", 4, 8),
        ("rexp(2)", 1 / 2, 1 / 4),
        ("rf(4, 22)", 1.1, 1.21 * 2 / 3),
        ("rgamma(3, rate = 2)", 1.5, 0.75),
        ("rgeom(0.2)", 4, 20),
        ("rhyper(m = 10, n = 15, k = 5)", 2, 1),
        ("log(rlnorm(1, 2))", 1, 4),
        ("I(rnorm(x, 2) - x)", 0, 4),
        ("log(rpareto(1, 2))", 1 / 2, 1 / 4),
        ("rpois(7)", 7, 7),
        ("rt(10)", 0, 1.25),
        ("rtriangular(0, 0, 3)", 1, 1 / 2),
        ("runif(2, 8)", 5, 3),
        ("rweibull(1, 3)", 3, 9),
    ],
)
def test_deviates_have_their_moments(term, mean, variance):
    draws = matrix(term)
    assert draws.mean() == pytest.approx(mean, abs=4 * np.sqrt(variance / len(draws)))
    assert draws.var() == pytest.approx(variance, rel=0.1)


def test_the_seed_decides_and_threads_do_not():
    many = {"x": np.zeros(150_000)}
    draws = matrix("rpois(3)", many, seed=1, threads=1)
    assert_array_equal(draws, matrix("rpois(3)", many, seed=1, threads=2))
    assert_array_equal(draws[: len(DATA["x"])], matrix("rpois(3)", seed=1))
    assert not np.array_equal(draws, matrix("rpois(3)", many, seed=2))


def test_each_call_has_its_own_stream():
    assert matrix("I(rnorm() - rnorm())").var() == pytest.approx(2, rel=0.1)


def test_a_design_repeats_its_deviates():
    trained = tildefit.model_matrix("~ 0 + rnorm(x, 2)", DATA, seed=3)
    design = pickle.loads(pickle.dumps(trained.design))
    assert design.columns == ("rnorm(x, 2)",)
    assert_array_equal(design.transform(DATA).X.toarray(), trained.X.toarray())
    assert_array_equal(matrix(design.inlined.split("~")[1]), trained.X.toarray())
