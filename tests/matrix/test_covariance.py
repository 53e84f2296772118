"""A covariance in factored form, against the matrix that it stands for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from tildefit.matrix import covariance as module
from tildefit.matrix.covariance import Covariance, latest_pivots


@pytest.fixture
def random():
    return np.random.default_rng(3)


@pytest.fixture
def plain(random):
    root = random.normal(size=(5, 9))
    return Covariance(root), root.T @ root


@pytest.fixture
def loaded(random):
    root, own = random.normal(size=(3, 4)), random.random(9) * (np.arange(9) > 2)
    loadings = random.normal(size=(9, 4)) * (random.random((9, 4)) < 0.6)
    whole = np.diag(own) + loadings @ root.T @ root @ loadings.T
    return Covariance(root, csr_array(loadings), own), whole


@pytest.fixture(params=["plain", "loaded"])
def pair(request):
    return request.getfixturevalue(request.param)


def test_diagonal(pair):
    covariance, whole = pair
    assert covariance.size == 9
    assert_allclose(covariance.diagonal, whole.diagonal())


@pytest.mark.parametrize("shape", [(9,), (9, 2), (9, 9)])
def test_products(pair, shape, random):
    (covariance, whole), vectors = pair, random.normal(size=shape)
    assert_allclose(covariance.times(vectors), whole @ vectors)


def test_variances_of_rows_taken_a_few_at_a_time(pair, random, monkeypatch):
    monkeypatch.setattr(module, "_CELLS", 20)
    (covariance, whole), rows = pair, random.poisson(0.7, (15, 9)).astype(float)
    assert_allclose(covariance.of_rows(csr_array(rows)), np.diag(rows @ whole @ rows.T))


def test_moving_along_null_vectors(loaded, random):
    (covariance, whole), pivots = loaded, np.array([8, 4])
    nulls = random.normal(size=(2, 9))
    nulls[:, pivots] = np.eye(2)
    move = np.eye(9) - nulls.T @ np.eye(9)[pivots]
    moved = covariance.moved(csr_array(nulls), pivots)
    assert_allclose(moved.times(np.eye(9)), move @ whole @ move.T, atol=1e-12)


@pytest.mark.parametrize("units", [np.ones(6), 10.0 ** np.array([9, 0, -9, 3, 0, -6])])
def test_pivots_are_the_columns_that_depend_on_earlier_ones(units, random):
    a, b, c, d = random.normal(size=(4, 20))
    x = np.column_stack([a, b, a + b, c, b - 2 * c, d]) * units
    nulls = np.array([[1, 1, -1, 0, 0, 0], [0, 1, 0, -2, -1, 0]]) / units
    rows, pivots = latest_pivots(random.normal(size=(2, 2)) @ nulls, np.linalg.norm(x, axis=0))
    assert sorted(pivots) == [2, 4]
    assert_allclose((rows * units / units[pivots, None])[:, pivots], np.eye(2), atol=1e-12)
    assert_allclose(x @ rows.T / units[pivots], 0, atol=1e-12)
