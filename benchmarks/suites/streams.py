"""The `airline` fit from Parquet, against the same fit from memory and from fewer rows.

The larger tables are 5 and 50 files, each a copy of the 2 million rows, so the coefficients must be
the same. Memory is the whole process's peak, libraries included (Linux only). The 50 files, and
the blocks that spill from them, need room in the temporary folder.
"""

import shutil
import tempfile
import time
from dataclasses import replace
from functools import partial
from typing import Any

import tildefit

from ..harness import Case, Entrant, in_a_child, peak_megabytes
from ..workloads import Workload

BOUND = 1000  # megabytes


class Files:
    """Copies of a table, which last as long as this does."""

    def __init__(self, copies: int, job: Workload) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self.paths = [f"{self._folder.name}/{number}.parquet" for number in range(copies)]
        job.data.to_parquet(self.paths[0])
        for path in self.paths[1:]:
            shutil.copy(self.paths[0], path)
        self.rows, self.job = copies * len(job.data), Workload(self.paths, job.formula, job.family)


def fit(given: Any) -> Any:
    job = given.job if isinstance(given, Files) else given
    return tildefit.fit(job.formula, job.data, family=job.family).coef


def difference(ours: Any, theirs: Any) -> str | None:
    gap = (ours - theirs).abs().max(skipna=False)
    return None if gap <= 1e-8 else f"the coefficients differ by {gap:.2g}"


def fit_here(job: Workload, warm_up: Workload) -> tuple[float, float]:
    """Seconds, and the peak in megabytes."""
    fit(warm_up)
    start = time.perf_counter()
    fit(job)
    return time.perf_counter() - start, peak_megabytes()


def fit_afresh(files: Files, job: Workload) -> tuple[float, float]:
    warm_up = replace(files.job, data=job.data.head(200_000).copy())  # loads the kernels
    return in_a_child(fit_here, files.job, warm_up)


def per_row(entrant: Entrant, job: Workload) -> float:
    files = entrant.prepare(job)
    return 1e9 * fit_afresh(files, job)[0] / files.rows


def resident(entrant: Entrant, job: Workload) -> float:
    return BOUND if entrant.name == LIMIT.name else fit_afresh(entrant.prepare(job), job)[1]


SMALL, LARGE = (Entrant("tildefit", fit, partial(Files, copies)) for copies in (1, 50))
MEMORY, FEWER = Entrant("from memory", fit), Entrant("a tenth of the rows", fit, partial(Files, 5))
LIMIT = Entrant("the bound", fit)

case = partial(Case, difference=difference, workload="airline")
CASES = [
    case("parquet", SMALL, [MEMORY], target=0.5),
    case("per-row", LARGE, [FEWER], target=0.667, measure=per_row, unit="ns"),
    case("resident", LARGE, [LIMIT], target=1, measure=resident, unit="MB"),
]
