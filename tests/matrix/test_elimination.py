"""Eliminating a factor from Xᵀ W X, against the Schur complement in dense NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from tildefit import model_matrix
from tildefit.formula.training import Context, train
from tildefit.matrix import gram
from tildefit.matrix.elimination import Eliminator
from tildefit.tables.table import Table

RANDOM, ROWS = np.random.default_rng(9), 900
DATA = {
    "x": RANDOM.normal(size=ROWS),
    "shop": RANDOM.permutation(ROWS) % 150,
    "item": RANDOM.integers(40, size=ROWS),
    "words": csr_array(RANDOM.poisson(0.3, (ROWS, 5))),
}
WEIGHTS = RANDOM.uniform(0.5, 2, ROWS)
FORMULAS = [
    "~ F(shop)",
    "~ 0 + F(shop) + x",
    "~ x + F(item) + F(shop)",
    "~ F(shop) + F(item) + words",
    "~ F(shop) * x",
    "~ F(item) + F(shop):x",
]


def encode(formula):
    encoder, frames, rows, _ = train(formula, Table(DATA), Context())
    return encoder.encode(frames, rows)


@pytest.fixture(params=["cross-tables", "scattered entries"])
def any_storage(request, monkeypatch):
    if request.param == "scattered entries":
        monkeypatch.setattr(gram, "_LARGEST_TABLE", 0)


@pytest.fixture(params=FORMULAS)
def pair(request, any_storage):
    """The reduced Gram matrix, and the whole one."""
    encoded, x = encode(request.param), model_matrix(request.param, DATA).X.toarray()
    sums = encoded.batches.reduce(lambda batch: batch.z.gram(WEIGHTS[batch.all_positions()]))
    return Eliminator.largest(encoded).reduce(sums, encoded.columns, 0), x.T * WEIGHTS @ x


def test_what_is_left_is_the_schur_complement(pair):
    reduced, whole = pair
    assert len(whole) - len(reduced.rest) >= 149
    expected = np.linalg.inv(np.linalg.inv(whole)[np.ix_(reduced.rest, reduced.rest)])
    assert_allclose(reduced.gram, expected, atol=1e-8)
    assert_allclose(reduced.squares, whole.diagonal())


def test_the_pieces_solve_the_whole_system(pair):
    reduced, whole = pair
    gradient = np.sin(np.arange(len(whole)))
    shared = reduced.expand(np.linalg.solve(reduced.gram, reduced.project(gradient)))
    assert_allclose(whole @ (shared + reduced.own_variances() * gradient), gradient, atol=1e-9)


def test_the_pieces_give_the_whole_inverse(pair):
    reduced, whole = pair
    loadings = reduced.loadings().toarray()
    inverse = np.diag(reduced.own_variances()) + loadings @ np.linalg.solve(
        reduced.gram, loadings.T
    )
    assert_allclose(inverse, np.linalg.inv(whole), atol=1e-9)


def test_numbers_alone_leave_nothing_to_eliminate():
    assert Eliminator.largest(encode("~ 0 + x + I(x^2)")) is None
