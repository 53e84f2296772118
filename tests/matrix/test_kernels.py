"""Kernels against their contracts in dense NumPy. Those that sum add to what `out` holds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from tildefit.matrix import kernels
from tildefit.matrix.block import Coded

pytestmark = pytest.mark.parametrize("rows", [0, 1, 103])


def sample(rows, levels=5):
    """Codes, the dummies that they stand for, weights, and three dense columns."""
    random = np.random.default_rng(levels)
    codes = random.integers(levels, size=rows, dtype=np.uint32)
    return codes, np.eye(levels)[codes], random.random(rows), random.normal(size=(3, rows))


def test_level_sums(rows):
    codes, dummies, weights, _ = sample(rows)
    kernels.add_level_sums(codes, weights, out := np.ones(5))
    assert_allclose(out, 1 + weights @ dummies)


def test_cross_table(rows):
    first, left, weights, _ = sample(rows)
    second, right, _, _ = sample(rows, levels=2)
    kernels.add_cross_table(first, second, weights, out := np.ones((5, 2)))
    assert_allclose(out, 1 + left.T * weights @ right)


def test_dense_sums(rows):
    codes, dummies, weights, dense = sample(rows)
    for count in range(8):
        columns = np.resize(dense, (count, len(codes)))
        totals, sums = Coded(codes, 5).dense_sums(weights, columns)
        assert_allclose(totals, weights @ dummies)
        assert_allclose(sums.T, columns * weights @ dummies)


def test_sparse_gram(rows):
    _, _, weights, dense = sample(rows)
    matrix = np.maximum(dense.T, 0)
    s = csr_array(matrix)
    starts, columns = s.indptr.astype(np.intp), s.indices.astype(np.uint32)
    kernels.add_sparse_gram(starts, columns, s.data, weights, out := np.ones((3, 3)))
    assert_allclose(out + out.T, 2 + matrix.T * weights @ matrix)


def test_quadratic_forms(rows):
    matrix, inner = np.maximum(sample(rows)[3].T, 0), np.cov(sample(9)[3])
    s = csr_array(matrix)
    starts, columns = s.indptr.astype(np.intp), s.indices.astype(np.uint32)
    kernels.quadratic_forms(starts, columns, s.data, inner, out := np.empty(rows))
    assert_allclose(out, (matrix @ inner * matrix).sum(axis=1))


def test_group_pairs(rows):
    first, second = sample(rows)[0], sample(rows, levels=30)[0]
    starts, found, places = np.zeros(6, np.intp), np.empty_like(first), np.empty_like(first)
    kernels.group_pairs(first, second, 30, starts, found, places)
    assert starts[-1] == len(set(zip(first, second, strict=True)))
    assert_array_equal(starts.searchsorted(places, side="right") - 1, first)
    assert_array_equal(found[places], second)
