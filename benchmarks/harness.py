"""Check that the entrants give one answer, measure them in turn, and report the ratios."""

import gc
import multiprocessing
import re
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any


def unchanged(value: Any, *_: Any) -> Any:
    return value


@dataclass(frozen=True)
class Entrant:
    """One library's way to do a job. Only `run` is measured."""

    name: str
    run: Callable[..., Any]  # (input, **setting) -> result
    prepare: Callable[[Any], Any] = unchanged  # workload -> input
    read: Callable[[Any, Any], Any] = unchanged  # (result, input) -> an answer to compare
    settings: Sequence[Mapping[str, Any]] = ({},)  # fastest first; the first to agree is measured


def seconds(entrant: Entrant, workload: Any) -> float:
    """The wall time of one run."""
    given = entrant.prepare(workload)
    gc.collect()
    time.sleep(0.2)  # the last entrant's BLAS and OpenMP threads spin for a while before sleeping
    start = time.perf_counter()
    entrant.run(given)
    return time.perf_counter() - start


def milliseconds(entrant: Entrant, workload: Any) -> float:
    """The best of as many runs as fit in a quarter of a second, and at least one."""
    given, times = entrant.prepare(workload), []
    gc.collect()
    time.sleep(0.1)
    while sum(times) < 0.25:
        start = time.perf_counter()
        entrant.run(given)
        times.append(time.perf_counter() - start)
    return 1e3 * min(times)


def in_a_child(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        return child.submit(function, *arguments).result()


def peak_megabytes() -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


@dataclass(frozen=True)
class Case:
    """A job, who does it, and how many times less than a peer tildefit should need."""

    name: str
    ours: Entrant
    peers: Sequence[Entrant]
    difference: Callable[[Any, Any], str | None]  # (our answer, theirs) -> what differs, if any
    target: float
    against: str | None = None  # the peer that the target refers to; by default the best
    workload: str | Callable[..., Any] | None = None  # a generator, by default the case's namesake
    share: float = 1.0  # of the generator's rows
    measure: Callable[[Entrant, Any], float] = seconds
    unit: str = "s"


@dataclass(frozen=True)
class Outcome:
    case: Case
    best: dict[str, float]
    settings: dict[str, Mapping[str, Any]]
    refused: dict[str, str]  # the peers left unmeasured, and why


class Disagreement(Exception):
    """No setting of a peer gave tildefit's answer."""


def answer(entrant: Entrant, workload: Any, setting: Mapping[str, Any]) -> Any:
    given = entrant.prepare(workload)
    return entrant.read(entrant.run(given, **setting), given)


def fastest_setting(case: Case, peer: Entrant, workload: Any, expected: Any) -> Mapping[str, Any]:
    for setting in peer.settings:
        difference = case.difference(expected, answer(peer, workload, setting))
        if difference is None:
            return setting
    raise Disagreement(difference)


def contest(case: Case, workload: Any, repeats: int) -> Outcome:
    """Measure tildefit and each peer that agrees with it. The check doubles as the warm-up."""
    entrants, settings, refused = [case.ours], {}, {}
    with warnings.catch_warnings(action="ignore"):  # real data warns, on every run
        expected = answer(case.ours, workload, {})
        for peer in case.peers:
            try:
                settings[peer.name] = fastest_setting(case, peer, workload, expected)
            except Exception as error:  # one peer's failure should not cost the whole table
                refused[peer.name] = f"{type(error).__name__}: {error}"
            else:
                entrants.append(replace(peer, run=partial(peer.run, **settings[peer.name])))
        # In turn, so that a busy spell on the machine falls on every entrant.
        rounds = [{e.name: case.measure(e, workload) for e in entrants} for _ in range(repeats)]
    best = {name: min(values[name] for values in rounds) for name in rounds[0]}
    return Outcome(case, best, settings, refused)


def report(outcomes: Sequence[Outcome]) -> str:
    """A Markdown table, then the settings used and the peers left out."""
    names = list(dict.fromkeys(e.name for o in outcomes for e in (o.case.ours, *o.case.peers)))
    header = ["case", *names, "best peer / tildefit", "target", "result"]
    rows = [header, ["---"] * len(header), *(_row(outcome, names) for outcome in outcomes)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows]
    notes = [note for outcome in outcomes for note in _notes(outcome)]
    return "\n".join([*table, "", *notes]).rstrip()


def _row(outcome: Outcome, names: Sequence[str]) -> list[str]:
    case, best = outcome.case, outcome.best
    cells = {name: f"{value:.{3 + (value >= 1000)}g} {case.unit}" for name, value in best.items()}
    cells |= dict.fromkeys(outcome.refused, "left out")
    ours = max(best[case.ours.name], 1e-9)  # a tiny job can add no memory at all
    ratios = {peer.name: best[peer.name] / ours for peer in case.peers if peer.name in best}
    lead = min(ratios.values(), default=None)
    judged = ratios.get(case.against) if case.against else lead
    if judged is None or (outcome.refused and not case.against and judged >= case.target):
        verdict = "unknown"  # the peer left out may be the one to beat
    else:
        verdict = "met" if judged >= case.target else "missed"
        verdict += f" ({judged:.2f}x)" if case.against else ""
    return [
        case.name,
        *(cells.get(name, "") for name in names),
        "" if lead is None else f"{lead:.2f}x",
        f"{case.target:g}x {case.against or 'best peer'}",
        verdict,
    ]


def _notes(outcome: Outcome) -> Iterator[str]:
    used = [f"{p} `{k}={v}`" for p, setting in outcome.settings.items() for k, v in setting.items()]
    if used:
        yield f"- {outcome.case.name}: {', '.join(used)}"
    for peer, reason in outcome.refused.items():
        yield f"- {outcome.case.name}: **{peer} was left out.** {reason}"
