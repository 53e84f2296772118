"""Time from a DataFrame to a lasso path of 50 penalties, on a fifth of the rows.

glum runs at the loosest tolerance at which its deviance is within 1e-5 of tildefit's all along the
path. It is handed tildefit's penalties.
"""

from typing import Any, NamedTuple

import glum
import numpy as np

import tildefit

from ..dialects import for_formulaic
from ..harness import Case, Entrant
from ..workloads import Workload
from .fit import LOOSEST_FIRST, categorized


class Given(NamedTuple):
    job: Workload
    penalties: np.ndarray


def run_tildefit(job: Workload) -> tildefit.PenaltyPath:
    return tildefit.fit_path(job.formula, job.data, 50, family=job.family)


def read_tildefit(path: tildefit.PenaltyPath, _job: Workload) -> np.ndarray:
    return path.table["deviance"].to_numpy()


def prepare_glum(job: Workload) -> Given:
    return Given(for_formulaic(job), run_tildefit(job).penalties)


def run_glum(given: Given, tol: float) -> Any:
    model = glum.GeneralizedLinearRegressor(
        formula=given.job.formula,
        family=given.job.family,
        alpha=given.penalties.tolist(),
        alpha_search=True,
        l1_ratio=1,
        scale_predictors=True,
        drop_first=True,
        gradient_tol=tol,
    )
    return model.fit(categorized(given.job))


def read_glum(model: Any, given: Given) -> np.ndarray:
    y = given.job.data[given.job.formula.split("~")[0].strip()].to_numpy(float)
    means = model.predict(categorized(given.job), alpha_index=list(range(len(given.penalties))))
    return np.array([model.family_instance.deviance(y, mu.copy()) for mu in means.T])


def difference(ours: np.ndarray, theirs: np.ndarray) -> str | None:
    gap = np.abs(theirs / ours - 1).max()
    return None if gap <= 1e-5 else f"deviances differ by up to {gap:.3g}"


TILDEFIT = Entrant("tildefit", run_tildefit, read=read_tildefit)
GLUM = Entrant("glum", run_glum, prepare_glum, read_glum, LOOSEST_FIRST[1:])

CASES = [Case("path", TILDEFIT, [GLUM], difference, target=10, workload="insurance", share=0.2)]
