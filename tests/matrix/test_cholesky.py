"""The ordered Cholesky factorisation, against the QR decomposition of the columns themselves."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tildefit.matrix.cholesky import orthonormalise


def columns(width):
    return np.random.default_rng(width).normal(size=(3 * width + 5, width))


@pytest.mark.parametrize(
    ("width", "dependent"),
    [(0, []), (1, []), (6, []), (150, []), (6, [2]), (6, [4, 5]), (150, [3, 63, 64, 65, 128, 149])],
)
@pytest.mark.parametrize("spread", [0, 40], ids=["one unit", "wild units"])
def test_independent_columns_are_kept_and_later_ones_set_aside(width, dependent, spread):
    x = columns(width)
    for j in dependent:
        x[:, j] = x[:, 0] - 2 * x[:, j - 1]
    x *= 10 ** np.random.default_rng(0).uniform(-spread, spread, width)
    found = orthonormalise(x.T @ x, np.zeros(width))

    kept = np.delete(np.arange(width), dependent)
    q, r = np.linalg.qr(x[:, kept])
    assert_array_equal(found.kept, kept)
    assert_array_equal(found.doubtful, dependent)
    assert_allclose(x @ found.root.T, q * np.sign(r.diagonal()), atol=1e-10)
    assert_allclose(found.remainders[kept], np.abs(r.diagonal()), rtol=1e-10)
    for j, combination in zip(dependent, found.residuals, strict=True):
        assert combination[j] == pytest.approx(1)
        assert not combination[j + 1 :].any()
        assert np.linalg.norm(x @ combination) < 1e-10 * np.linalg.norm(x[:, j])


def test_a_nearly_dependent_column_is_left_to_the_caller():
    year = np.arange(2000.0, 2021)
    x = np.vander(year, 3, increasing=True)
    found = orthonormalise(x.T @ x, np.zeros(3))
    assert_array_equal(found.doubtful, [2])
    square = (year - year.mean()) ** 2
    assert_allclose(x @ found.residuals[0], square - square.mean(), atol=1e-3)


def test_a_column_at_its_floor_is_set_aside():
    found = orthonormalise(np.diag([4.0, 9.0, 16.0]), np.array([1.9, 3.0, 0.0]))
    assert_array_equal(found.kept, [0, 2])
    assert_allclose(found.remainders, [2, 3, 4])


def test_the_gram_matrix_is_left_as_it_was():
    gram = columns(6).T @ columns(6)
    orthonormalise(given := gram.copy(), np.zeros(6))
    assert_array_equal(given, gram)
