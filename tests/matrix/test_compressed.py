"""Writing a design matrix out in CSR form, against columns built by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from tildefit import LimitError, Limits, model_matrix

ROWS = np.arange(40)
X, Z = ROWS % 5 - 2.0, ROWS % 7 / 2  # both have zeros
A, B = np.eye(3)[ROWS % 3], np.eye(2)[ROWS // 3 % 2]
M = np.column_stack([X * (ROWS % 2), Z * (ROWS > 30)])
ONE = np.ones(40)
DATA = {
    "x": X,
    "z": Z,
    "a": np.array(list("pqr"))[ROWS % 3],
    "b": np.array(list("uv"))[ROWS // 3 % 2],
    "m": M,
    "s": csr_array(M),
}


def crossed(first, second):
    """The products of their columns, with the first varying fastest."""
    first, second = (x.reshape(40, -1) for x in (first, second))
    return np.hstack([first * column[:, None] for column in second.T])


CASES = {
    "~ 1": [ONE],
    "~ 0": [np.empty((40, 0))],
    "~ 0 + x + z": [X, Z],
    "~ 0 + a": [A],
    "~ x + a + z + b": [ONE, X, A[:, 1:], Z, B[:, 1]],
    "~ a * b": [ONE, A[:, 1:], B[:, 1], crossed(A[:, 1:], B[:, 1])],
    "~ 0 + a:x + b:z": [crossed(A, X), crossed(B, Z)],
    "~ C(a, helmert) * x": [ONE, (H := A @ [[-1, -1], [1, -1], [0, 2]]), X, crossed(H, X)],
    "~ 0 + m:a": [crossed(M, A)],
    "~ 0 + s": [M],
    "~ s + a + x": [ONE, M, A[:, 1:], X],
    "~ 0 + a:s + s:z": [crossed(A, M), crossed(M, Z)],
}


@pytest.mark.parametrize("compiled", [False, True], ids=["written out", "coded"])
@pytest.mark.parametrize("formula", CASES)
def test_values_and_canonical_form(formula, compiled, any_blocks, request):
    if compiled:
        request.getfixturevalue("compiled_path")
    matrix, expected = model_matrix(formula, DATA).X, csr_array(np.column_stack(CASES[formula]))
    assert isinstance(matrix, csr_array)
    assert matrix.shape == expected.shape
    assert_array_equal(matrix.indptr, expected.indptr)
    assert_array_equal(matrix.indices, expected.indices)
    assert_allclose(matrix.data, expected.data)


def test_non_zeros_are_counted_before_they_are_written():
    data = {"a": np.arange(20_000) % 60}
    with pytest.raises(LimitError, match="the matrix would take"):
        model_matrix("~ C(F(a), helmert)", data, limits=Limits(memory=2_000_000))
