"""What an application that embeds the library may rely on."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tildefit

ROOT = Path(__file__).parents[2]
FORMULA = "n ~ a * ns(x, 2) + b"

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and RLIMIT_AS")


def run(script, folder, *arguments, **environment):
    """What a script from data/embedding prints, in a process of its own."""
    command = [sys.executable, Path(__file__).parent / "data" / "embedding" / script, *arguments]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, timeout=120
    )
    assert (done.returncode, done.stderr.decode()) == (0, "")
    return done.stdout.decode()


@on_linux
def test_oversized_formulas_end_soon_under_a_memory_cap(tmp_path):
    outcomes = json.loads(run("oversized.py", tmp_path, OPENBLAS_NUM_THREADS="1"))
    assert len(outcomes) > 20
    assert not {name: outcome for name, outcome in outcomes.items() if outcome != "handled"}


@on_linux
def test_a_guest_leaves_no_trace_and_survives_a_fork(tmp_path):
    assert run("guest.py", tmp_path) == ""
    assert not [*tmp_path.iterdir()]


@on_linux
def test_an_install_where_nothing_can_be_written(tmp_path):
    """Files stand where the caches would go, since permissions do not bind a superuser."""
    package, wall = tmp_path / "site" / "tildefit", tmp_path / "wall"
    for folder in sorted(path.parent for path in ROOT.glob("*/__init__.py")):
        if folder.name not in ("benchmarks", "tests"):
            target = package if folder.name == "api" else package / folder.name
            shutil.copytree(folder, target, ignore=lambda *_: ["__pycache__"], dirs_exist_ok=True)
            (target / "__pycache__").touch()
    wall.touch()
    walled = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(wall))
    site = {"PYTHONPATH": str(package.parent), "PYTHONDONTWRITEBYTECODE": "1"}
    before = set(tmp_path.rglob("*"))
    assert Path(run("compiled.py", tmp_path, **walled, **site).strip()).parent == package
    assert set(tmp_path.rglob("*")) == before


def test_scoring_saved_models_loads_no_heavy_library(mixed, tmp_path):
    right = "a * ns(x, 2) + log(z) + poly(n, 2) + o + month(t)"
    tildefit.fit(f"n ~ {right}", mixed, family="gamma", link="log").save(tmp_path / "glm.json")
    tildefit.fit(f"l ~ {right}", mixed, link="probit", penalty=0.1).save(tmp_path / "probit.json")
    tildefit.fit(f"~ {right}", mixed, k=2, scale="standardization").save(tmp_path / "kmeans.json")
    tildefit.fit("y ~ a * x + log(z) + F(n) + o", mixed).save(tmp_path / "plain.saved")
    loaded = set(run("scoring.py", tmp_path).split())
    assert "tildefit" in loaded
    assert not loaded & {"numba", "scipy.stats", "sklearn", "matplotlib", "duckdb"}


@pytest.mark.usefixtures("small_blocks", "compiled_path")
@pytest.mark.filterwarnings("ignore::tildefit.TildefitWarning")
def test_many_threads_get_the_answers_of_one(mixed):
    shared = tildefit.fit(FORMULA, mixed, family="poisson")
    jobs = [
        lambda: tildefit.fit(FORMULA, mixed, family="poisson", threads=2).coef,
        lambda: tildefit.fit("a ~ x + b", mixed, penalty=0.01).coef,
        lambda: tildefit.fit("~ x + a", mixed, k=3, starts=2).centers,
        lambda: shared.predict(mixed),
        lambda: shared.predict(mixed[::-3]),
        lambda: [shared.predict_one(record) for record in mixed.to_dict("records")],
    ]
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(lambda job: np.asarray(job()).tobytes(), jobs * 3))
    assert together == [np.asarray(job()).tobytes() for job in jobs] * 3


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ scale(x)", {}), ("a ~ x", {}), ("y ~ x", {"penalty": 0.1}), ("~ x", {"k": 2})],
)
def test_progress_is_reported_to_the_callers_thread(formula, options, mixed):
    reports, threads = [], set()

    def note(progress):
        reports.append(progress)
        threads.add(threading.get_ident())

    model = tildefit.fit(formula, mixed, progress=note, threads=2, **options)
    count = len(reports)
    assert threads == {threading.get_ident()}
    assert (reports[0].stage, reports[-1].stage) == ("preparing", "fitting")
    assert all(1 <= x.done <= x.total for x in reports)
    assert [x.passes for x in reports] == sorted(x.passes for x in reports)
    model.update(". ~ ." if model._schema.response else "~ .", mixed)
    assert len(reports) == count  # the model does not keep the callback


@pytest.mark.parametrize(
    "work",
    [
        lambda data: tildefit.fit(FORMULA, data, family="negative_binomial", theta=2),
        lambda data: tildefit.cross_validate("y ~ x + a", data, 3, folds=2),
        lambda data: tildefit.compare_k("~ x", data, [2, 3], starts=1),
        lambda data: tildefit.model_matrix(FORMULA, data),
    ],
)
def test_work_can_be_cancelled_at_any_point(work, mixed):
    with tildefit.reporting((reports := []).append):
        work(mixed)
    for last in 0, len(reports) // 2, len(reports) - 1:
        answers = iter([True] * last + [False])
        with pytest.raises(tildefit.Cancelled), tildefit.reporting(lambda _: next(answers)):  # noqa: B023
            work(mixed)


@pytest.mark.parametrize("call", [tildefit.fit, tildefit.model_matrix, tildefit.fit_path])
def test_the_time_limit_covers_one_call(call, mixed):
    functions = {"slow": lambda x: time.sleep(0.02) or x}
    with pytest.raises(tildefit.LimitError, match="over 0.01 seconds"):
        call("y ~ slow(x)", mixed, functions=functions, limits=tildefit.Limits(seconds=0.01))
    call("y ~ x", mixed)


def test_errors_carry_their_place(mixed):
    with pytest.raises(tildefit.DataError) as caught:
        tildefit.fit("y ~ z + x", mixed.assign(x=mixed.x.mask(mixed.index == 7, np.inf)))
    assert (caught.value.position, caught.value.column, caught.value.row) == ((8, 9), "x", 7)


@pytest.mark.parametrize(
    "right", ["open('f')", "eval('1')", "x.__class__", "`__import__`('os')", "np.load('f')", "os"]
)
def test_a_formula_reaches_nothing_but_columns_and_its_own_functions(right, mixed):
    with pytest.raises(tildefit.Error, match=r"no function|no column"):
        tildefit.fit(f"y ~ {right}", mixed)
