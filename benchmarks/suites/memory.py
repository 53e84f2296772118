"""Peak resident memory that a fit adds to a fresh, warmed process holding the data (Linux only)."""

import ctypes
import gc
import multiprocessing
import re
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import pyarrow

from ..harness import Case, Entrant
from ..workloads import Workload
from .fit import GLUM, TILDEFIT, difference

WARM_UP_ROWS = 50_000  # enough to load kernels and start threads, too few to leave big buffers


def peak_megabytes() -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


def added_here(entrant: Entrant, job: Workload) -> float:
    warnings.simplefilter("ignore")
    entrant.run(replace(job, data=job.data.head(WARM_UP_ROWS)))
    # Pages that an allocator kept from earlier work would be reused without being counted.
    gc.collect()
    pyarrow.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # lowers the recorded peak to the present size
    before = peak_megabytes()
    entrant.run(job)
    return peak_megabytes() - before


def added(entrant: Entrant, workload: Workload) -> float:
    # Rebuilt as our own class, because the child cannot import one that came from --workloads.
    job = entrant.prepare(Workload(workload.data, workload.formula, workload.family))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        return child.submit(added_here, entrant, job).result()


CASES = [
    Case(name, TILDEFIT, [GLUM], difference, target=2, measure=added, unit="MB")
    for name in ("insurance", "airline", "sensors")
]
