"""Peak resident memory that a fit adds to a fresh, warmed process holding the data (Linux only)."""

import ctypes
import gc
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow

from ..harness import Case, Entrant, in_a_child, peak_megabytes
from ..workloads import Workload
from .fit import GLUM, TILDEFIT, difference

WARM_UP_ROWS = 50_000  # enough to load kernels and start threads, too few to leave big buffers


def added_here(run: Callable[[Any], Any], warm_up: Any, job: Any) -> float:
    warnings.simplefilter("ignore")
    run(warm_up)
    # Pages that an allocator kept from earlier work would be reused without being counted.
    gc.collect()
    pyarrow.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # lowers the recorded peak to the present size
    before = peak_megabytes()
    run(job)
    return peak_megabytes() - before


def added(entrant: Entrant, workload: Workload) -> float:
    # Rebuilt as our own class, because the child cannot import one that came from --workloads.
    job = entrant.prepare(Workload(workload.data, workload.formula, workload.family))
    return in_a_child(added_here, entrant.run, replace(job, data=job.data.head(WARM_UP_ROWS)), job)


CASES = [
    Case(name, TILDEFIT, [GLUM], difference, target=2, measure=added, unit="MB")
    for name in ("insurance", "airline", "sensors")
]
