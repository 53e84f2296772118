"""A thread pool that keeps results in order, and a guard on BLAS's own threads.

Both survive a fork, and both may be used from many threads at once.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache, lru_cache
from typing import Any, TypeVar

from tildefit.runtime.options import whole_number

T = TypeVar("T")
R = TypeVar("R")

_this_thread = threading.local()


def usable_cpus() -> int:
    """The CPUs that this process may run on, which can be fewer than the machine has."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def thread_count(asked: object) -> int:
    return usable_cpus() if asked is None else whole_number("threads", asked, 1)


@lru_cache(maxsize=4)
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "tildefit", setattr, (_this_thread, "is_worker", True))


def map_in_order(function: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """Yield `function(item)` for each item, working only a little ahead of the consumer."""
    # A worker that waited on its own pool could wait for ever.
    if threads == 1 or hasattr(_this_thread, "is_worker"):
        yield from map(function, items)
        return
    pool = _pool(threads)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(copy_context().run, function, item))
            if len(pending) >= 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401 - SciPy has a BLAS of its own, found only once it is loaded
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _give_up_control() -> None:
    """threadpoolctl ignores every other thread until the one that set a limit leaves a `with`."""
    with _blas().limit(limits=None):
        pass


class _BlasGuard:
    """BLAS's limit is global, so the first to enter sets it and the last to leave restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.limit: Any = None

    @contextmanager
    def held(self) -> Iterator[None]:
        with self.lock:
            if not self.holders:
                self.limit = _blas().limit(limits=1)
                _give_up_control()
            self.holders += 1
        try:
            yield
        finally:
            with self.lock:
                self.holders -= 1
                if not self.holders:
                    self.restore()

    def restore(self) -> None:
        self.limit.restore_original_limits()
        _give_up_control()


_guard = _BlasGuard()


@contextmanager
def serial_blas(needed: bool = True) -> Iterator[None]:
    """Keep BLAS on the calling thread, so that it neither fights the pool nor varies rounding."""
    if needed:
        with _guard.held():
            yield
    else:
        yield


def _start_afresh() -> None:
    """A forked child has none of its parent's threads, and may hold their locks."""
    global _guard
    _pool.cache_clear()
    if _guard.holders:
        _guard.restore()
    _guard = _BlasGuard()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
