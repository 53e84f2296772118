"""Each product of a block, and of the map to the design's columns, against dense NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from tildefit.matrix.batch import Batch
from tildefit.matrix.block import Block, Coded
from tildefit.matrix.column_map import ColumnMap

# Rows, dense columns, coded parts as (levels, whether they have values), and sparse columns.
SHAPES = {
    "no columns": (30, 0, [], 0),
    "narrow": (30, 3, [], 0),
    "wide and long": (5000, 40, [], 0),
    "one factor": (30, 0, [(4, False)], 0),
    "factors and slopes": (30, 2, [(4, False), (3, True), (50, False), (2, True)], 0),
    "sparse": (30, 0, [], 7),
    "everything": (30, 9, [(4, False), (3, True)], 7),
    "two large factors": (30, 0, [(800, False), (700, True)], 0),
    "one row": (1, 2, [(4, False), (3, True)], 7),
    "no rows": (0, 2, [(4, False), (3, True)], 7),
}


@pytest.fixture
def random():
    return np.random.default_rng(2)


@pytest.fixture(params=SHAPES.values(), ids=SHAPES)
def pair(request, random):
    """A block, and the matrix that it stands for."""
    rows, width, parts, words = request.param
    dense = random.normal(size=(width, rows))
    columns, coded = [dense.T], []
    for size, has_values in parts:
        codes = random.integers(size, size=rows, dtype=np.uint32)
        values = random.normal(size=rows) if has_values else None
        coded.append(Coded(codes, size, values))
        columns.append(np.eye(size)[codes] * (values[:, None] if has_values else 1))
    general = random.normal(size=(rows, words)) * (random.random((rows, words)) < 0.3)
    block = Block(dense, tuple(coded), csr_array(general) if words else None)
    return block, np.hstack([*columns, general])


def whole(gram, size):
    return ColumnMap.identity(size).sandwich(gram)


def test_written_out(pair):
    block, z = pair
    assert (block.rows, block.width) == z.shape
    assert_array_equal(block.transposed(), z.T)


def test_products_with_a_vector(pair, random):
    block, z = pair
    right, left = random.normal(size=block.width), random.normal(size=block.rows)
    assert_allclose(block.times(right), z @ right, atol=1e-12)
    assert_allclose(block.transposed_times(left), left @ z, atol=1e-11)


def test_gram(pair, random):
    block, z = pair
    weights = random.integers(4, size=block.rows) / 3
    assert_allclose(whole(block.gram(weights), block.width), z.T * weights @ z, atol=1e-10)


def test_the_grams_of_two_halves_merge(pair, random):
    block, z = pair
    weights, middle = random.random(block.rows), block.rows // 2
    first, second = (block.take(s).gram(weights[s]) for s in (slice(middle), slice(middle, None)))
    assert_allclose(whole(first.merge(second), block.width), z.T * weights @ z, atol=1e-10)


def test_taking_rows_and_adding_columns(pair):
    block, z = pair
    rows, extra = np.arange(block.rows)[::-2], np.ones((2, block.rows))
    assert_array_equal(block.take(rows).transposed(), z[rows].T)
    assert_array_equal(block.preceded_by(extra).transposed(), np.vstack([extra, z.T]))


@pytest.mark.parametrize(("width", "density"), [(5, 0.5), (300, 0.02)], ids=["dense", "sparse"])
def test_a_column_map(width, density, pair, random):
    block, z = pair
    shape = block.width, width
    t = random.normal(size=shape) * (random.random(shape) < density)
    columns, x, weights = ColumnMap.of(t), z @ t, random.random(block.rows)
    right, left = random.normal(size=width), random.normal(size=block.width)
    assert_array_equal(columns.toarray(), t)
    assert_array_equal(columns.csr.toarray(), t)
    assert_allclose(columns.times(right), t @ right, atol=1e-12)
    assert_allclose(columns.transposed_times(left), left @ t, atol=1e-12)
    assert_allclose(columns.sandwich(block.gram(weights)), x.T * weights @ x, atol=1e-9)


def test_a_column_map_with_columns_in_front():
    longer = ColumnMap.of(np.array([[2.0], [3.0]])).preceded_by(1)
    assert_array_equal(longer.toarray(), [[1, 0], [0, 2], [0, 3]])


def test_a_batch_keeps_its_rows_together():
    x, y, weights, offset = np.arange(1.0, 13).reshape(4, 3)
    batch = Batch(Block(x[None]), range(10, 13), y, weights, offset).take(np.array([2, 0]))
    assert_array_equal(batch.positions, [12, 10])
    assert_array_equal(batch.predictor(np.array([100.0])), [312, 110])
    assert batch.total(batch.response) == 6 * 9 + 4 * 7
