"""Saving, loading and pickling. Run as a script, this writes any kept file that is absent."""

import contextlib
import copy
import io
import json
import pickle
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import tildefit
from tildefit.formula.functions import FUNCTIONS
from tildefit.formula.parser import parse_formula
from tildefit.formula.syntax import Call
from tildefit.matrix.batch import Encoded
from tildefit.runtime import storage
from tildefit.stats import solvers

DATA = Path(__file__).parent / "data" / "saved"
OWN = {"minus": np.negative}
WIDEST_DENSE = {"eliminated": 40, "iterative": 1}  # so that small models take the wide solvers


def table(rows=240):
    """By arithmetic alone, so that no release of NumPy can change it."""
    i = np.arange(rows)

    def spread(step):
        return i * step % 241 / 241

    return {
        "y": spread(37) + spread(101),
        "count": (spread(53) ** 4 * 30).astype(int),
        "x": spread(101) + 0.5,
        "z": spread(67) * 8 + 1,
        "a": np.array(["p", "q", 'é\n"`', "NA"])[i * 7 % 11 % 4],
        "o": pd.Categorical.from_codes(i * 5 % 13 % 3, ["lo", "mid", "hi"], ordered=True),
        "l": spread(29) > 0.4,
        "id": 2**62 + i % 7 % 3,
        "shop": i % 80,
        "town": i * 3 % 71,
        "t": pd.date_range("2023-12-25", periods=rows, freq="101h", tz="Europe/Paris"),
        "S": sparse.csr_array(np.column_stack([spread(k) * (i % k == 0) for k in (3, 4, 5)])),
        "D": np.column_stack([spread(17), spread(19)]),
    }


AGGREGATES = "mean avg sum min max sd stddev var variance skewness kurtosis median".split()  # noqa: SIM905
MODELS = {
    "gaussian": (
        "y ~ poly(x, 2) + bs(z, 4) + ns(days(t), 2) + scale(shop) + F(month(t) > 6) + F(id) + S + D"
        f" + I(x^3 / ({' + '.join(f'{name}(z)' for name in AGGREGATES)}))"
        " + I(z %in% range(z)) + I(z > quantile(z, 0.3)) + rnorm() + rpois(lambda = 2)",
        {"weights": "z"},
    ),
    "arguments": (
        "y ~ 0 + bs(x, 4, degree = 2, intercept = TRUE) + addNA(a) + pgamma(z, 2, 3)"
        " + factor(o, labels = c('u', 'v', 'u')) + dnorm(x) + qbeta(z / 10, 2, 3)",
        {},
    ),
    "binomial": (
        "l ~ relevel(a, 'q') + C(o, sum) + cut(x, 3) + bands(z, 3) + pool(count, top = 2)",
        {"link": "probit"},
    ),
    "trials": (
        "cbind(count, shop + 1) ~ ordered(a) + addNA(l) + as.numeric(o) + as.integer(z)"
        " + I(o > 'lo')",
        {"family": "quasibinomial"},
    ),
    "negative_binomial": (
        "count ~ I(x * k) + I(a %in% some) + I(t > when) + minus(z) + offset(log(z))",
        {
            "family": "negative_binomial",
            "params": {"k": np.float64(0.1), "some": ["p", None], "when": "2025-01-01"},
            "functions": OWN,
        },
    ),
    "tweedie": ("count ~ x + I(2 * x) + o", {"family": "tweedie", "power": 1.5, "seed": 3}),
    "separated": ("x > 1 ~ x", {"max_iter": 50, "tol": 1e-8}),
    "penalised": ("y ~ x * a", {"penalty": 0.01, "l1_ratio": 0.5, "standardize": False}),
    "eliminated": ("y ~ x + F(shop)", {}),
    "iterative": ("y ~ x + F(shop) + F(town)", {}),
    "multinomial": ("a ~ x + l + I(2 * x)", {"unseen": "nan"}),
    "multinomial_penalised": ("o ~ z + a", {"penalty": 0.01}),
    "kmeans": ("~ log(z) + x + a + S", {"k": 3, "scale": "standardization"}),
    "reduced": (
        "l ~ svd(weigh(S, mi, count), 2, unit = TRUE) + pca(cbind(x, z), 1) + top(S, 1, variance)",
        {},
    ),
    "svm": ("a ~ x + S", {"method": "svm"}),
    "naive_bayes": ("l ~ a + count", {"method": "naive_bayes", "smoothing": 0.5}),
    "ratings": ("y ~ shop + a", {"method": "als", "rank": 2}),
}
UNKEPT = {
    "cross_validated": ("y ~ x + z", {"penalty": "cv", "weights": np.arange(240.0)}),
    "numpy_options": ("~ x", {"k": np.int64(2), "seed": np.uint8(1), "tol": np.float32(0.001)}),
    "given_centers": ("~ x + I(1e9 + z):l", {"init": np.array([[1, 1e9, 0], [1, 0, 1e9]])}),
    "empty": ("count ~ 0 + offset(x)", {"family": "poisson"}),
    "known_theta": ("count ~ x", {"family": "negative_binomial", "theta": 2}),
    "odd_levels": ("y ~ F(round(x, 1)) + F(t < '2025-01-01') + F(count * 1e20) + I(x < Inf):z", {}),
    "odd_params": ("y ~ pmin(x, k) + I(id == j)", {"params": {"k": np.inf, "j": 2**62 + 1}}),
    "classes_by_number": ("id ~ x", {"family": "multinomial"}),
    "large": ("y ~ F(shop) + x", {}),
}
KEPT = [*MODELS, "design", "scaler", "axes"]


@cache
def made(name):
    if name == "scaler":
        return tildefit.Scaler.fit(table(), "unitization", columns=["z", "x"])
    if name == "design":
        return tildefit.model_matrix("y ~ a * scale(x) + o", table()).design
    if name == "axes":
        return tildefit.pca("~ x + z + a + S", table(), 2, scale=True)
    formula, options = (MODELS | UNKEPT)[name]
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
        if name in WIDEST_DENSE:
            patch.setattr(solvers, "WIDEST_DENSE", WIDEST_DENSE[name])
            patch.setattr(Encoded, "is_small", lambda self: False)
        return tildefit.fit(formula, table(), **options)


def results(thing, rows=240):
    data = table(rows)
    if isinstance(thing, tildefit.Scaler):
        return np.asarray(thing.transform(data)["z"])
    if isinstance(thing, tildefit.Design):
        return thing.transform(data).X.toarray()
    methods = {"GLM": "predict", "Multinomial": "predict_proba", "KMeans": "distances"}
    methods |= {"Classifier": "scores", "Recommender": "predict", "Decomposition": "transform"}
    return getattr(thing, methods[type(thing).__name__])(data).to_numpy()


def saved(thing):
    thing.save(stream := io.StringIO())
    return stream.getvalue()


def loaded(text, **options):
    return tildefit.load(io.StringIO(text), **options)


def resealed(document):
    return json.dumps(document | {"sha256": storage._digest(document["content"])})


@pytest.mark.parametrize("name", [*KEPT, *UNKEPT])
def test_a_copy_is_the_same_to_the_bit(name):
    original = made(name)
    text, expected = saved(original), results(original).tobytes()
    for other in loaded(text, functions=OWN), pickle.loads(pickle.dumps(original)):
        assert results(other).tobytes() == expected
        assert saved(other) == text
        if hasattr(original, "summary"):
            assert str(other.summary()) == str(original.summary())


def test_the_wide_models_are_wide():
    assert made("eliminated")._solution.covariance.loadings is not None
    assert made("iterative")._solution.is_iterative


@pytest.mark.parametrize("name", ["negative_binomial", "eliminated", "tweedie"])
def test_a_loaded_model_can_do_all_that_it_could(name):
    model, data = made(name), table()
    other = loaded(saved(model), functions=OWN)
    for ask in (
        lambda m: m.coef_table(data, robust=True),
        lambda m: m.predict_interval(data),
        lambda m: m.update(". ~ . + l", data).coef_table(),
    ):
        pd.testing.assert_frame_equal(ask(other), ask(model), check_exact=True)


def test_paths_and_streams(tmp_path):
    model, path = made("penalised"), tmp_path / "model.json"
    model.save(path)
    model.save(str(path))
    assert [*tmp_path.iterdir()] == [path]
    for mode in "", "b":
        with path.open("w" + mode) as file:
            model.save(file)
        with path.open("r" + mode) as file:
            assert saved(tildefit.load(file)) == saved(model)


def test_a_file_may_be_reformatted():
    text = saved(made("kmeans"))
    assert saved(loaded(json.dumps(json.loads(text), indent=2, sort_keys=True))) == text


def test_no_rows_are_kept():
    few, many = (tildefit.fit("y ~ x + a", table(n), weights=np.ones(n)) for n in (240, 2400))
    assert len(saved(many)) < 1.1 * len(saved(few))


def test_own_functions_must_be_given_again():
    with pytest.raises(tildefit.OptionError, match="this uses minus; pass functions="):
        loaded(saved(made("negative_binomial")))


@pytest.mark.parametrize("limit", [{"columns": 5}, {"terms": 1}])
def test_limits_apply_to_a_file(limit):
    with pytest.raises(tildefit.LimitError):
        loaded(saved(made("penalised")), limits=tildefit.Limits(**limit))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: "[1]", "not saved by tildefit"),
        (lambda text: text.replace("0.01", "0.02"), "checksum"),
        (lambda text: text.replace('"version": 1', '"version": 99'), "version 99.*upgrade"),
        (lambda text: text.replace('"version": 1', '"version": 0'), "damaged"),
        (lambda text: text.replace('"GLM"', '"Forest"'), "'Forest'.*upgrade"),
        (lambda text: text.replace('"GLM"', '"KMeans"'), "damaged"),
    ],
)
def test_damage_is_a_clear_error(change, message):
    with pytest.raises(tildefit.FileError, match=message):
        loaded(change(saved(made("penalised"))))


def test_files_that_cannot_be_used(tmp_path):
    model, pickled = made("penalised"), tmp_path / "model.pkl"
    pickled.write_bytes(pickle.dumps(model))
    (closed := io.StringIO()).close()
    for source in tmp_path / "absent", tmp_path, pickled, closed, "a\0b", 3, None:
        with pytest.raises(tildefit.Error):
            tildefit.load(source)
    with pickled.open("rb") as read_only:
        for target in tmp_path / "absent" / "m.json", tmp_path, read_only, closed, "a\0b", "", 3:
            with pytest.raises(tildefit.Error):
                model.save(target)


def places(value, path=()):
    """The way to each part of a document, but only to the first of a list's items."""
    yield path
    if isinstance(value, dict):
        for key, item in value.items():
            yield from places(item, (*path, key))
    elif isinstance(value, list):
        for key, item in enumerate(value[: 1 if len(value) > 3 else 3]):
            yield from places(item, (*path, key))


def edits(name, replacements):
    document = json.loads(saved(made(name)))
    for *path, last in places(document["content"], ("content",)):
        for replacement in replacements:
            parent = edited = copy.deepcopy(document)
            for key in path:
                parent = parent[key]
            parent[last] = replacement
            yield resealed(edited)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["eliminated", "multinomial_penalised", "kmeans", "design"])
def test_an_edited_file_is_refused_or_works(name):
    """Anyone can compute a checksum, so it is no proof that the parts agree."""
    for text in edits(name, [None, 99, True]):
        with contextlib.suppress(tildefit.Error):
            results(model := loaded(text), 8)
            getattr(model, "summary", str)()


@pytest.mark.parametrize("name", KEPT)
def test_version_1_still_loads(name):
    expected = json.loads((DATA / "v1" / "expected.json").read_text("utf-8"))[name]
    thing = tildefit.load(DATA / "v1" / f"{name}.json", functions=OWN)
    np.testing.assert_allclose(results(thing, 6), expected, rtol=1e-11, atol=1e-13)
    assert name not in MODELS or thing.formula in str(thing.summary())


def test_the_kept_files_use_every_function_that_training_rewrites():
    def rewriter(name):
        learn = FUNCTIONS[name].learn
        return learn and getattr(learn, "func", learn).__qualname__  # distributions share theirs

    files = (tildefit.load(DATA / "v1" / f"{name}.json", functions=OWN) for name in MODELS)
    sides = (side for x in files for side in parse_formula(x.formula, tildefit.Limits()) if side)
    used = {node.function for side in sides for node in side.walk() if isinstance(node, Call)}
    covered = {None, *map(rewriter, used - OWN.keys())}
    assert not [name for name in FUNCTIONS if rewriter(name) not in covered]


if __name__ == "__main__":
    (folder := DATA / f"v{storage.FORMAT_VERSION}").mkdir(parents=True, exist_ok=True)
    index = folder / "expected.json"
    known = json.loads(index.read_text("utf-8")) if index.exists() else {}
    for each in (each for each in KEPT if each not in known):
        made(each).save(folder / f"{each}.json")
        known[each] = results(made(each), 6).tolist()
    index.write_text(json.dumps(known) + "\n", "utf-8")
