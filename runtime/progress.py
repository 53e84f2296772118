"""Telling an application how work is going, and stopping it when asked or out of time."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from tildefit.runtime.errors import Cancelled, LimitError, OptionError


class Progress(NamedTuple):
    stage: str
    """`"preparing"`, `"fitting"`, or `"working"` for anything else."""
    passes: int
    """Passes over the rows begun so far. How many a fit will need is not known ahead."""
    done: int
    total: int
    """Blocks of the current pass."""


Callback: TypeAlias = Callable[[Progress], object]


@dataclass
class _Listener:
    callback: Callback
    thread: int = field(default_factory=threading.get_ident)
    passes: int = 0
    has_cancelled: bool = False


@dataclass(frozen=True)
class _Watch:
    listener: _Listener | None = None
    stage: str = "working"
    deadline: float = math.inf
    seconds: float = math.inf


_watch: ContextVar[_Watch | None] = ContextVar("tildefit_watch", default=None)


@contextmanager
def _changed(**changes: object) -> Iterator[None]:
    token = _watch.set(replace(_watch.get() or _Watch(), **changes))  # type: ignore[arg-type]
    try:
        yield
    finally:
        _watch.reset(token)


@contextmanager
def reporting(callback: Callback | None) -> Iterator[None]:
    """Within this, call `callback(progress)` after each block of rows, from the caller's thread.

    If it returns False, the work stops with `Cancelled`. Other threads' work is not affected.
    """
    if callback is None:
        yield
        return
    if not callable(callback):
        raise OptionError(f"progress must be a function, not {callback!r}")
    with _changed(listener=_Listener(callback)):
        yield


@contextmanager
def within(seconds: float) -> Iterator[None]:
    """Stop the work once so long has passed, or sooner if an outer limit says so."""
    deadline, outer = time.monotonic() + seconds, _watch.get()
    if deadline >= (outer.deadline if outer else math.inf):
        yield
        return
    with _changed(deadline=deadline, seconds=seconds):
        yield


@contextmanager
def stage(name: str) -> Iterator[None]:
    if _watch.get() is None:
        yield
        return
    with _changed(stage=name):
        yield


def checkpoint() -> None:
    """A place where long work may be stopped, on any thread."""
    if (watch := _watch.get()) is None:
        return
    if watch.listener and watch.listener.has_cancelled:
        raise Cancelled("the work was cancelled")
    if time.monotonic() > watch.deadline:
        raise LimitError(
            f"the work took over {watch.seconds:g} seconds;"
            " limits=tildefit.Limits(seconds=...) allows more"
        )


def report(done: int, total: int) -> None:
    """So many blocks of a pass are finished."""
    if (watch := _watch.get()) is None:
        return
    if (listener := watch.listener) and listener.thread == threading.get_ident():
        listener.passes += done == 1
        token = _watch.set(None)  # the callback may itself use the library
        try:
            answer = listener.callback(Progress(watch.stage, listener.passes, done, total))
        finally:
            _watch.reset(token)
        listener.has_cancelled |= answer is False or answer is np.False_
    checkpoint()
