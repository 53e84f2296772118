"""How long each headline job would take if it did nothing but read its rows from memory.

Run as `python -m benchmarks.floors [WORKLOADS.py]`. The floor is the table read once, and the
encoded blocks written once and read in every pass, at the speed of `np.dot` on all the cores.
"""

import runpy
import sys
import timeit
import warnings
from functools import partial
from typing import Any

import numpy as np

import tildefit
from tildefit.options import Options
from tildefit.regression import Job
from tildefit.tables.table import Table

from . import workloads

PASSES = {"insurance": 4, "airline": 4, "sensors": 6, "retail": 5}
"""Over all the rows, by the solver."""


def best(task: Any) -> float:
    return min(timeit.repeat(task, number=1, repeat=5))


def block_bytes(batch: Any) -> int:
    coded = (x for part in batch.z.coded for x in (part.codes, part.values))
    return sum(x.nbytes for x in (batch.z.dense, batch.y, batch.log_y, *coded) if x is not None)


def main() -> None:
    warnings.simplefilter("ignore")
    tables = runpy.run_path(sys.argv[1]) if sys.argv[1:] else vars(workloads)
    numbers = np.ones(2**26)
    speed = numbers.nbytes / best(lambda: numbers @ numbers)
    print(f"Memory is read at {speed / 1e9:.0f} GB/s.\n")
    print("| Job | Read | Floor | tildefit | Times the floor |\n" + "| --- " * 5 + "|")

    def report(name: str, size: float, task: Any) -> None:
        took, floor = best(task), size / speed
        print(
            f"| {name} | {size / 1e6:,.0f} MB | {1e3 * floor:.0f} ms | {1e3 * took:.0f} ms", end=""
        )
        print(f" | {took / floor:.0f} |")

    for name, passes in PASSES.items():
        job = tables[name]()
        encoded = Job.of(job.formula, Table(job.data), Options(family=job.family)).encoded
        size = job.data.memory_usage().sum() + (1 + passes) * sum(encoded.batches.each(block_bytes))
        report(name, size, partial(tildefit.fit, job.formula, job.data, family=job.family))
    x = tables["documents"]()
    task = partial(tildefit.fit, "~ x", {"x": x}, init=x[:20], max_iter=20, tol=0)
    report("documents", 21 * (x.data.nbytes + x.indices.nbytes), task)


if __name__ == "__main__":
    main()
