"""One logistic fit, of three factors and three numbers, through each way of calling it.

Each stands beside what a user of the peers would write: pandas to read a file and fereg to fit it,
in a new process for the command line, and glum as a scikit-learn estimator. On Dask the peer first
collects the rows. Deviances agree to 1e-7. Spark has a suite of its own.
"""

import atexit
import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any

import dask.dataframe
import fereg
import pandas as pd
from sklearn.metrics import log_loss

import tildefit
from tildefit.sklearn import FormulaClassifier

from ..clusters import dask_client
from ..harness import Case, Entrant, milliseconds
from ..shapes import Shape, shape
from .wide import GLUM, SIZES, difference

FOLDER = tempfile.TemporaryDirectory()
ABSORBED = "y ~ x0 + x1 + x2 | a + b + c"
OPTIONS = {"iwls_tol": 1e-6, "fixef_tol": 1e-6, "fixef_rm": "none", "lean": True, "vcov": "iid"}
SCRIPT = f"""import sys, fereg, pandas
data = pandas.read_csv(sys.argv[1], engine="pyarrow")
print(fereg.feglm({ABSORBED!r}, data, "logit", **{OPTIONS!r}).deviance)"""


def stored(suffix: str, job: Shape) -> Path:
    """With a config file beside it."""
    if not (path := Path(FOLDER.name, f"{len(job.data)}.{suffix}")).exists():
        (job.data.to_csv if suffix == "csv" else job.data.to_parquet)(path, index=False)
        models = {"m": {"formula": job.formula, "data": path.name}}
        Path(f"{path}.json").write_text(json.dumps({"models": models}))
    return path


def with_fereg(data: pd.DataFrame) -> float:
    return fereg.feglm(ABSORBED, data, "logit", **OPTIONS).deviance


def read_and_fit(path: Path) -> float:
    read = partial(pd.read_csv, engine="pyarrow") if path.suffix == ".csv" else pd.read_parquet
    return with_fereg(read(path))


def run_config(path: Path) -> float:
    return tildefit.run(f"{path}.json")["m"].deviance


def python(*arguments: Any) -> Any:
    command = [sys.executable, *map(str, arguments)]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def run_command(path: Path) -> float:
    formula = ABSORBED.replace("|", "+")
    return python("-m", "tildefit", "fit", formula, path, "--json")["deviance"]


def run_adapter(job: Shape) -> Any:
    return FormulaClassifier(job.formula.removeprefix("y ")).fit(job.data, job.data["y"])


def read_adapter(model: Any, job: Shape) -> float:
    return 2 * log_loss(job.data["y"], model.predict_proba(job.data), normalize=False)


@cache
def client() -> Any:
    stack = ExitStack()
    atexit.register(stack.close)
    started = stack.enter_context(dask_client())
    stack.enter_context(dask.config.set(scheduler=started))
    return started


def on_dask(job: Shape) -> tuple[str, Any]:
    frame = client().persist(dask.dataframe.from_pandas(job.data, npartitions=2))
    len(frame)
    return job.formula, frame


def from_a_file(suffix: str, ours: Any, theirs: Any) -> tuple[Entrant, Entrant]:
    prepare = partial(stored, suffix)
    return Entrant("tildefit", ours, prepare), Entrant("fereg", theirs, prepare)


PAIRS = {
    "config, CSV": from_a_file("csv", run_config, read_and_fit),
    "config, Parquet": from_a_file("parquet", run_config, read_and_fit),
    "command line, CSV": from_a_file("csv", run_command, partial(python, "-c", SCRIPT)),
    "scikit-learn adapter": (Entrant("tildefit", run_adapter, read=read_adapter), GLUM),
    "Dask": (
        Entrant("tildefit", lambda given: tildefit.fit(*given).deviance, on_dask),
        Entrant("fereg", lambda given: with_fereg(given[1].compute()), on_dask),
    ),
}

CASES = [
    Case(
        f"{name} {rows}",
        ours,
        [peer],
        difference,
        target=1,
        workload=lambda rows=rows: shape(rows, "binomial"),
        measure=milliseconds,
        unit="ms",
    )
    for name, (ours, peer) in PAIRS.items()
    for rows in SIZES
]
