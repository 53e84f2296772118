"""Fits large enough to start from a sample and to use threads."""

import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info

from tildefit import ConvergenceWarning, MissingValueWarning, fit

ROWS = 110_000


@pytest.fixture(scope="module")
def data():
    """Few distinct rows, so that a small weighted table has the same likelihood."""
    random = np.random.default_rng(6)
    x, a = random.integers(-3, 4, ROWS) / 2, random.integers(0, 4, ROWS)
    return pd.DataFrame(
        {
            "x": x,
            "a": pd.Categorical.from_codes(a, list("pqrs")),
            "year": random.choice([2001.0, 2010.0, 2014.0, 2022.0], ROWS),
            "scarce": np.isin(np.arange(ROWS), range(20, 32)),
            "count": random.poisson(np.exp(0.3 * x + 0.1 * a)),
            "rare": random.random(ROWS) < 3e-4,
        }
    )


@pytest.mark.parametrize("order", [[], ["a", "count"]], ids=["shuffled", "sorted"])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("count ~ x * a", {"family": "poisson"}),
        ("count ~ x + scarce + offset(log(year))", {"family": "poisson"}),
        ("count ~ a * (year + I(year^2))", {"family": "poisson"}),
        ("count ~ x + a + I(2 * x) + I(a == 'q')", {"family": "poisson"}),
        ("count > 0 ~ x + a", {"link": "cloglog"}),
        ("rare ~ x + a", {}),
        ("count + 1 ~ x + a", {"family": "gamma", "link": "log"}),
        ("count ~ x + a", {"family": "tweedie", "power": 1.5}),
        ("count ~ x * a", {}),
    ],
    ids=str,
)
def test_equals_the_fit_to_the_distinct_rows(formula, options, order, data):
    distinct = data.groupby(list(data), observed=True).size().reset_index(name="times")
    large = fit(formula, data.sort_values(order), **options)
    small = fit(formula, distinct, weights="times", **options)
    assert large.aliased == small.aliased
    assert ((large.coef - small.coef) / large.std_err).abs().max() < 1e-5
    assert_allclose(large.std_err**2 / large.dispersion, small.std_err**2 / small.dispersion, 1e-4)
    assert large.deviance == pytest.approx(small.deviance, rel=1e-9)
    assert large.null_deviance == pytest.approx(small.null_deviance, rel=1e-9)


def test_a_scarce_level_that_is_separated(data):
    with pytest.warns(ConvergenceWarning, match="scarceTRUE"):
        model = fit("count > 0 & !scarce ~ x + scarce", data)
    assert model.separated == ["scarceTRUE"]
    assert_allclose(model.coef[:2], fit("count > 0 ~ x", data[~data.scarce]).coef, atol=1e-7)


def test_blocks_with_no_complete_row(data):
    holed = data.assign(x=data.x.where(data.index >= 70_000))
    with pytest.warns(MissingValueWarning, match="dropped 70,000 rows"):
        model = fit("count ~ x + a", holed, family="poisson")
    assert_allclose(model.coef, fit("count ~ x + a", data[70_000:], family="poisson").coef, 1e-6)


def every_number(data, threads=2):
    model = fit("count ~ x * a + year", data, family="poisson", threads=threads)
    predictions = model.predict(data, threads=threads)
    return np.concatenate([model.coef, model.std_err, [model.deviance, model.aic], predictions])


@pytest.mark.parametrize("threads", [2, 5])
def test_the_thread_count_changes_no_bit(threads, data, monkeypatch):
    monkeypatch.setattr("tildefit.tables.table.BLOCK_ROWS", 8192)
    assert_array_equal(every_number(data, threads), every_number(data, 1))


def test_concurrent_fits_agree_and_restore_blas(data):
    alone, libraries = every_number(data), threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(every_number, [data] * 6):
            assert_array_equal(result, alone)
    assert threadpool_info() == libraries


@pytest.mark.skipif(sys.platform != "linux", reason="forking is only safe on Linux")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fit_after_a_fork(data):
    in_parent = every_number(data)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(every_number, [data]).get(timeout=60), in_parent)


def test_a_leaked_label():
    with pytest.warns(ConvergenceWarning, match="separation in"):
        model = fit("x > 0 ~ x", {"x": np.random.default_rng(0).normal(size=ROWS)})
    assert "x" in model.separated
