"""Measure tildefit beside its peers, and print a Markdown table for each suite.

The exit status is 1 if a peer failed or gave another answer. A missed target is only reported.
"""

import argparse
import fnmatch
import importlib
import inspect
import pkgutil
import runpy
import sys
from pathlib import Path
from typing import Any

from . import harness, suites, workloads

SUITES = [module.name for module in pkgutil.iter_modules(suites.__path__)]


def parser() -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = result.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)} (default: all)")
    add("--only", action="append", metavar="NAME", help="run only the cases that match; repeatable")
    add("--scale", type=float, default=1.0, help="multiply every row count by this (default: 1)")
    add("--repeats", type=int, default=5, metavar="N", help="keep the best of N (default: 5)")
    add("--workloads", type=Path, metavar="FILE", help="use this module's tables where it has them")
    return result


def generate(generator: Any, scale: float) -> Any:
    """Call a generator with a multiple of its own default row count."""
    return generator(round(scale * inspect.signature(generator).parameters["rows"].default))


def main() -> int:
    command = parser()
    options = command.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        command.error(f"no suite {min(unknown)!r}; choose from {', '.join(SUITES)}")
    if options.scale <= 0 or options.repeats < 1:
        command.error("--scale and --repeats must be positive")
    if options.workloads and not options.workloads.is_file():
        command.error(f"no file {options.workloads}")

    chosen = {
        name: importlib.import_module(f"{suites.__name__}.{name}")
        for name in options.suites or SUITES
    }
    names = {case.name for suite in chosen.values() for case in suite.CASES}
    wanted = {name for pattern in options.only or ["*"] for name in fnmatch.filter(names, pattern)}
    if not wanted:
        command.error(f"no such case; choose from {', '.join(sorted(names))}")
    generators = vars(workloads) | (runpy.run_path(options.workloads) if options.workloads else {})

    complete = True
    for name, suite in chosen.items():
        outcomes = []
        for case in suite.CASES:
            if case.name in wanted:
                print(f"{name}: {case.name}", file=sys.stderr)
                generator = case.workload or case.name
                generator = generator if callable(generator) else generators[generator]
                workload = generate(generator, options.scale * case.share)
                outcomes.append(harness.contest(case, workload, options.repeats))
        if outcomes:
            print(f"## {name}\n\n{suite.__doc__.strip()}\n" if suite.__doc__ else f"## {name}\n")
            print(f"Best of {options.repeats}, at {options.scale:g} times the full row count.\n")
            print(harness.report(outcomes), end="\n\n", flush=True)
        complete &= not any(outcome.refused for outcome in outcomes)
    return 0 if complete else 1


if __name__ == "__main__":
    sys.exit(main())
