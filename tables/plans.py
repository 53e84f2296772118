"""Computations that take several passes over the blocks, written so that they can share them.

A plan is a generator. It yields the summaries that it wants from the next pass, is sent their
merged statistics, and in the end returns its result:

    def mean_distance() -> Plan[float]:
        first = yield from ask(Moments.of)
        second = yield from through(partial(distance, first.mean), ask(Moments.of))
        return second.mean

Any number of plans, run `together`, cost as many passes as the longest of them.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tildefit.tables.blocks import Blocks, Several, Statistic

R = TypeVar("R")
S = TypeVar("S", bound=Statistic)

_PATIENCE = 2  # passes in a row through one view; no aggregate or quantile makes more

Summary: TypeAlias = Callable[[Any], Any]
"""From a block to a statistic. Summaries that are equal are computed once."""
Plan: TypeAlias = Generator[list[Summary], Any, R]


def ask(summary: Callable[[Any], S]) -> Plan[S]:
    """The plan that takes one pass, for one statistic."""
    statistic: S
    (statistic,) = yield [summary]
    return statistic


def done(result: R) -> Plan[R]:
    """The plan that takes no pass."""
    yield from ()
    return result


@dataclass(frozen=True)
class _Composed:
    view: Callable[[Any], Any]
    summary: Summary

    def __call__(self, block: Any) -> Any:
        return self.summary(self.view(block))


def through(view: Callable[[Any], Any], plan: Plan[R]) -> Plan[R]:
    """The same plan, on what `view` makes of each block."""
    answers = None
    while True:
        try:
            summaries = plan.send(answers)
        except StopIteration as stop:
            result: R = stop.value
            return result
        answers = yield [_Composed(view, summary) for summary in summaries]


def together(plans: Iterable[Plan[R]]) -> Plan[list[R]]:
    """Run plans in step, and return their results in order."""
    running = dict(enumerate(plans))
    results: list[Any] = [None] * len(running)
    answers: dict[int, Any] = {}
    while True:
        wanted = {}
        for number, plan in list(running.items()):
            try:
                wanted[number] = plan.send(answers.get(number))
            except StopIteration as stop:
                results[number] = stop.value
                del running[number]
        if not running:
            return results
        statistics = iter((yield [summary for some in wanted.values() for summary in some]))
        answers = {number: list(islice(statistics, len(some))) for number, some in wanted.items()}


@np.errstate(all="ignore")  # a plan finds overflow in its results, as a block does
def carry_out(plan: Plan[R], blocks: Blocks[Any]) -> R:
    """A plan that keeps looking through one view, as an iteration does, has that view kept."""
    view: Summary | None = None
    answers, repeats, viewed = None, 0, blocks
    while True:
        try:
            summaries = plan.send(answers)
        except StopIteration as stop:
            result: R = stop.value
            return result
        distinct = list(dict.fromkeys(summaries))
        previous, view = view, _shared_view(distinct)
        repeats = repeats + 1 if view is not None and view == previous else 0
        if view is not None and repeats == _PATIENCE:
            viewed = blocks.map(view).kept()
        if repeats >= _PATIENCE:
            statistics = viewed.reduce(partial(_all, [_innermost(x) for x in distinct]))
        else:
            statistics, viewed = blocks.reduce(partial(_all, distinct)), blocks
        found = dict(zip(distinct, statistics.parts, strict=True))
        answers = [found[summary] for summary in summaries]


def _innermost(summary: Summary) -> Summary:
    return _innermost(summary.summary) if isinstance(summary, _Composed) else summary


def _view_of(summary: Summary) -> Callable[[Any], Any] | None:
    if not isinstance(summary, _Composed):
        return None
    inner = _view_of(summary.summary)
    return summary.view if inner is None else _Composed(summary.view, inner)


def _shared_view(summaries: Sequence[Summary]) -> Callable[[Any], Any] | None:
    views = set(map(_view_of, summaries))
    return views.pop() if len(views) == 1 else None


def _all(summaries: Sequence[Summary], block: Any) -> Several[Any]:
    return Several([summary(block) for summary in summaries])
