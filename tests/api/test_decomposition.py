"""`svd` and `pca`, against NumPy's SVD of the dense matrix and R's prcomp."""

import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import tildefit
from tildefit.cli.main import main
from tildefit.matrix import principal_axes

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"


@pytest.fixture(params=["direct", "lanczos"])
def width(request, monkeypatch):
    monkeypatch.setattr(principal_axes, "WIDEST_DIRECT", 0)
    return 40 if request.param == "direct" else 560


def scattered(rows, width, density=0.1):
    random = np.random.default_rng(3)
    return random.normal(size=(rows, width)) * (random.random((rows, width)) < density)


def check(x, k, centred, stored=sparse.csr_array, rtol=1e-7):
    model = (tildefit.pca if centred else tildefit.svd)("~ X", data := {"X": stored(x)}, k)
    x = x - x.mean(axis=0) * centred
    expected, loadings = np.linalg.svd(x, compute_uv=False), model.loadings.to_numpy()
    assert_allclose(model.singular_values, expected[:k], rtol, 1e-13 * expected[0])
    assert_allclose(model.explained, expected[:k] ** 2 / (expected**2).sum(), 1e-6, 1e-20)
    assert_allclose(loadings.T @ loadings, np.eye(k), atol=1e-10)
    scores = model.transform(data).to_numpy()
    assert_allclose(scores, x @ loadings, atol=1e-7 * expected[0])
    assert_allclose(np.linalg.norm(scores, axis=0), expected[:k], 1e-6, 1e-12 * expected[0])
    return model


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_against_numpy_with_empty_rows_and_columns(width, centred, stored):
    x = np.abs(scattered(300, width))
    x[::7], x[:, ::9] = 0, 0
    loadings = check(x, 6, centred, stored).loadings.to_numpy()
    assert (loadings.max(axis=0) > -loadings.min(axis=0)).all()


@pytest.mark.parametrize("centred", [False, True])
def test_axes_beyond_the_rank_are_exactly_zero(width, centred):
    model = check(np.tile(scattered(5, width, 0.4), (20, 1)), 20, centred)
    assert np.count_nonzero(model.singular_values) == 5 - centred


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_columns_far_from_zero_do_not_blur_the_rest(width, centred, stored):
    x = scattered(100, width)
    x[:, [3, 11]] += 1e7
    check(x, 5, centred, stored)


@pytest.mark.parametrize("size", [1e-120, 1e120])
def test_the_unit_does_not_matter(width, size):
    check(scattered(60, width) * size, 3, True)


@pytest.mark.parametrize("ties", [35, 700])
def test_more_ties_than_vectors_in_a_pass(ties, monkeypatch):
    monkeypatch.setattr(principal_axes, "WIDEST_DIRECT", 0)
    diagonal = np.append(np.full(ties, 9.0), 2 * 0.8 ** np.arange(700 - ties))
    model = tildefit.svd("~ X", {"X": sparse.diags_array(diagonal).tocsr()}, 38)
    assert_allclose(model.singular_values, diagonal[:38], 1e-9)


def test_a_flat_spectrum_needs_restarts():
    diagonal, passes = np.linspace(2, 1, 1600), set()
    data = {"X": sparse.diags_array(diagonal).tocsr()}
    model = tildefit.svd("~ X", data, 4, progress=lambda x: passes.add((x.stage, x.passes)))
    assert len(passes) > 30  # 17 fill the basis
    assert_allclose(model.singular_values, diagonal[:4], 1e-10)
    assert_allclose(model.loadings, np.eye(1600, 4), atol=1e-3)


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (7, 1), (7, 7), (3, 1600)])
def test_k_at_its_limit(shape):
    x = scattered(*shape, 1)
    check(x, min(shape), False)
    assert tildefit.pca("~ X", {"X": x}, min(shape)).singular_values.notna().all()
    with pytest.raises(tildefit.DataError, match="fewer than"):
        tildefit.svd("~ X", {"X": x}, min(shape) + 1)


@pytest.mark.parametrize(
    ("scale", "deviations", "first"),
    [
        # p <- prcomp(na.omit(penguins[, 3:6]), scale. = scale); p$sdev; p$x[1, ]
        (
            False,
            [802.05523004, 7.1794717156, 4.0044526179, 1.5308472349],
            [-452.02320938, 13.336636353, -1.1479801872, -0.35349190922],
        ),
        (
            True,
            [1.6594442214, 0.87892932245, 0.60434750468, 0.32938156572],
            [-1.8407478244, -0.047632426112, 0.23245357093, 0.52313646722],
        ),
    ],
)
def test_against_prcomp(scale, deviations, first):
    data = pd.read_csv(PENGUINS).iloc[:, 2:6]
    with pytest.warns(tildefit.MissingValueWarning):
        model = tildefit.pca("~ .", data, 4, scale=scale)
    assert (model.n_obs, model.dropped) == (342, 2)
    assert_allclose(model.singular_values / np.sqrt(341), deviations, 1e-9)
    scores = model.transform(data)
    assert_allclose(scores.iloc[0].abs(), np.abs(first), 1e-8)
    assert scores.isna().any(axis=1).equals(data.isna().any(axis=1))


def test_factors_interactions_and_a_constant(mixed, any_blocks):
    data = mixed.assign(far=mixed.y + 1e8, same=0.1, yes=True)
    model = tildefit.pca("~ x + a + o + same + yes:far + b:z", data, 12, scale=True)
    x = model.design.transform(data).X.toarray()
    x = x[:, np.ptp(x, axis=0) > 0]
    expected = np.linalg.svd((x - x.mean(axis=0)) / x.std(axis=0, ddof=1), compute_uv=False)
    assert_allclose(model.singular_values[:8], expected[:8], 1e-7)
    assert not model.singular_values[8:].any()
    assert_allclose(np.linalg.norm(model.transform(data), axis=0)[:8], expected[:8], 1e-6)


def test_saved_pickled_alone_and_reported(mixed, tmp_path):
    model = tildefit.pca("~ log(z) + x + a", mixed, 3, scale=True)
    model.save(file := io.StringIO())
    for copy in tildefit.load(io.StringIO(file.getvalue())), pickle.loads(pickle.dumps(model)):
        assert_allclose(copy.transform(mixed[5:6]), model.transform(mixed)[5:6], atol=1e-12)
        assert str(copy.summary()) == str(model.summary())
    assert model.transform(mixed.assign(a="new"), unseen="nan").isna().all(axis=None)
    assert model.transform(mixed[:0]).shape == (0, 3)
    model.report(tmp_path / "axes.html", mixed)
    assert "Principal components" in (tmp_path / "axes.html").read_text("utf-8")
    with pytest.raises(tildefit.OptionError, match="call svd"):
        model.update("~ . + y", mixed)


@pytest.mark.parametrize(
    ("formula", "k", "options"),
    [
        ("y ~ x", 1, {}),
        ("~ x", 0, {}),
        ("~ x", 1.5, {}),
        ("~ 1", 1, {}),
        ("~ x + offset(z)", 1, {}),
        ("~ I(x * 1e200)", 1, {}),
        ("~ x", 1, {"scale": "no"}),
        ("~ x", 1, {"weights": "z"}),
        ("~ F(t)", 9, {"limits": tildefit.Limits(memory=50_000)}),
    ],
)
def test_refusals(mixed, formula, k, options):
    with pytest.raises(tildefit.Error):
        tildefit.pca(formula, mixed, k, **options)


def test_the_command_line_gives_the_scores(mixed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mixed.to_csv("d.csv", index=False)
    (model := tildefit.svd("~ x + a", mixed, 2)).save("m.json")
    assert main(["predict", "m.json", "d.csv", "-o", "out.csv"]) == 0
    assert_allclose(pd.read_csv("out.csv")[["axis_1", "axis_2"]], model.transform(mixed))
