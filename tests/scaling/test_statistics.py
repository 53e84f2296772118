"""Statistics merged over uneven blocks, against whole columns."""

import statistics
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tildefit.scaling.counts import LevelCounts
from tildefit.scaling.moments import Moments
from tildefit.scaling.polynomials import Quadrature
from tildefit.scaling.quantiles import quantiles
from tildefit.tables.blocks import Blocks
from tildefit.tables.columns import Factor
from tildefit.tables.plans import carry_out

NOISE = np.random.default_rng(3).gamma(2, size=9000)


def blocks(values):
    return Blocks(np.split(values, [0, 1, 4, 3000, 3000, 7000]))


def test_moments_stay_accurate_far_from_zero():
    values = 1e9 + NOISE
    found = blocks(np.append(np.nan, values)).reduce(Moments.up_to_fourth)
    deviations = (values - 1e9) - (values - 1e9).mean()  # the first subtraction is exact
    assert (found.count, found.min, found.max) == (9000, values.min(), values.max())
    assert found.mean == pytest.approx(statistics.mean(values.tolist()), rel=1e-15)
    assert found.variance == pytest.approx(statistics.variance(values.tolist()), rel=1e-13)
    for order in (3, 4):
        expected = np.mean((deviations / deviations.std()) ** order)
        assert found.standardized(order) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    "values",
    [NOISE, np.sort(NOISE), NOISE.round(), np.ones(9000), np.where(NOISE > 1, NOISE, np.nan)],
    ids=["shuffled", "sorted", "tied", "constant", "holed"],
)
def test_quantiles_are_exact(values):
    shares = np.linspace(0, 1, 38).tolist()
    found = carry_out(quantiles(shares), blocks(values))
    assert_allclose(found, np.nanquantile(values, shares), rtol=1e-12)


@pytest.mark.parametrize("values", [NOISE, np.sort(NOISE.round()), 1e6 + NOISE])
def test_polynomials_are_orthonormal_over_all_the_blocks(values):
    basis = blocks(values).reduce(partial(Quadrature.of, degree=6)).recurrence().evaluate(values)
    assert_allclose(basis.T @ basis, np.eye(6), atol=1e-9)
    assert_allclose(basis.mean(axis=0), 0, atol=1e-9)


def test_level_counts_merge_by_value():
    factors = [Factor(np.array([0, 0, -1]), ["q", "unused"]), Factor(np.array([1, 0]), ["p", "q"])]
    counts = Blocks(factors).reduce(LevelCounts.of)
    assert (list(counts.occurring().items()), counts.missing) == ([("p", 1), ("q", 3)], 1)
