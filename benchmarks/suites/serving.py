"""What an application waits for: scoring, small fits, and starting a new process.

Predictions agree to 1e-6. A new process is timed from outside, against one that only imports glum.
"""

import subprocess
import sys
import tempfile
import timeit
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf

import tildefit

from ..dialects import for_formulaic
from ..harness import Case, Entrant
from ..workloads import Workload
from .fit import categorized, run_glum

SMALL_FORMULA = "claims ~ area + fuel * age + density"
SCORE = "import tildefit; tildefit.load({path!r}).predict_one({record!r})"
FIT = "import tildefit; tildefit.fit('y ~ x + a', {data!r}, family='poisson').std_err"

_fitted: dict[tuple[str, int], Any] = {}


def model(library: str, job: Workload) -> Any:
    if (key := (library, len(job.data))) not in _fitted:
        if library == "glum":
            _fitted[key] = run_glum(for_formulaic(job), 1e-8)
        else:
            _fitted[key] = tildefit.fit(job.formula, job.data, family=job.family)
    return _fitted[key]


def record(job: Workload) -> dict[str, Any]:
    return job.data.head(1).to_dict("records")[0]


def call(task: Any) -> Any:
    return task()


def difference(ours: Any, theirs: Any) -> str | None:
    return None if np.allclose(ours, theirs, 1e-6, 1e-6) else "the answers differ"


def microseconds(entrant: Entrant, job: Workload) -> float:
    count, seconds = timeit.Timer(entrant.prepare(job)).autorange()
    return 1e6 * seconds / count


def small_tildefit(job: Workload) -> Any:
    def task() -> Any:
        found = tildefit.fit(SMALL_FORMULA, job.data, family="poisson")
        return found.coef.iloc[0], found.std_err.iloc[0]

    return task


def small_statsmodels(job: Workload) -> Any:
    def task() -> Any:
        found = smf.glm(SMALL_FORMULA, job.data, family=sm.families.Poisson()).fit(tol=1e-10)
        return found.params.iloc[0], found.bse.iloc[0]

    return task


def process(code: str) -> Any:
    return lambda: subprocess.run([sys.executable, "-Wignore", "-c", code], check=True).returncode


@cache
def folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory()


def cold_score(job: Workload) -> Any:
    model("tildefit", job).save(path := str(Path(folder().name) / "model.json"))
    return process(SCORE.format(path=path, record=record(job)))


def cold_fit(job: Workload) -> Any:
    data = job.data[["claims", "age", "area"]].set_axis(["y", "x", "a"], axis=1)
    return process(FIT.format(data=data.to_dict("list")))


def case(name: str, ours: Any, peer: str, theirs: Any, target: float, **more: Any) -> Case:
    entrants = Entrant("tildefit", call, ours), [Entrant(peer, call, theirs)]
    return Case(name, *entrants, difference, target, workload="insurance", **more)


def import_glum(_job: Workload) -> Any:
    return process("import glum")


CASES = [
    case(
        "predict_one",
        lambda job: partial(model("tildefit", job).predict_one, record(job)),
        "glum",
        lambda job: partial(model("glum", job).predict, categorized(job).head(1)),
        target=2,
        measure=microseconds,
        unit="µs",
    ),
    case(
        "predict",
        lambda job: partial(model("tildefit", job).predict, job.data),
        "glum",
        lambda job: partial(model("glum", job).predict, categorized(job)),
        target=5,
    ),
    case(
        "small fit",
        small_tildefit,
        "statsmodels",
        small_statsmodels,
        4,
        share=2e-4,
        measure=microseconds,
        unit="µs",
    ),
    case("start and score", cold_score, "glum", import_glum, target=4),
    case("start and fit", cold_fit, "glum", import_glum, target=2, share=2e-4),
]
