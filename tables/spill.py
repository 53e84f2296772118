"""Blocks that stay in memory up to a budget, and go to disk beyond it.

The files have no names, so the system removes them however the process ends. An array that was
read from one, and is still part of the next block, is not written a second time.
"""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from tildefit.runtime.errors import FileError
from tildefit.tables.blocks import Blocks, each_of

T = TypeVar("T")
U = TypeVar("U")

_SMALLEST_SPILLED = 2**12  # bytes


class Budget:
    """The bytes that may still be held."""

    def __init__(self, size: float) -> None:
        self._left, self._lock = size, threading.RLock()  # a finaliser can run at any time

    def claim(self, size: int, holder: object) -> bool:
        """If they are there, take so many until the holder is gone."""
        with self._lock:
            if size > self._left:
                return False
            self._left -= size
        weakref.finalize(holder, self._release, size)
        return True

    def _release(self, size: int) -> None:
        with self._lock:
            self._left += size


class _File:
    def __init__(self) -> None:
        self._stream: Any = None
        self._lock = threading.Lock()

    def write(self, raw: memoryview) -> "_Extent":
        try:
            with self._lock:
                if self._stream is None:
                    self._stream = tempfile.TemporaryFile(prefix="tildefit-")  # noqa: SIM115
                    weakref.finalize(self, self._stream.raw.close)
                start = self._stream.seek(0, 2)
                self._stream.write(raw)
                self._stream.flush()
        except OSError as error:
            raise FileError(
                f"cannot spill to {tempfile.gettempdir()}: {error.strerror}; set TMPDIR to a folder"
                " with more room"
            ) from error
        return _Extent(self, start, raw.nbytes)

    def read(self, start: int, into: Any) -> None:
        with self._lock:
            self._stream.seek(start)
            self._stream.readinto(into)


class _Extent(NamedTuple):
    file: _File
    start: int
    size: int

    def read(self) -> "_Bytes":
        result = _Bytes(self.size, np.uint8)
        self.file.read(self.start, result)
        result.extent = self
        return result


class _Bytes(np.ndarray):
    """Bytes that remember where they were read from."""

    extent: _Extent


def _origin(buffer: pickle.PickleBuffer) -> _Extent | None:
    owner: Any = buffer.raw().obj
    while owner is not None and not isinstance(owner, _Bytes):
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
    return owner.extent if owner is not None and owner.nbytes == buffer.raw().nbytes else None


class _Kept(Generic[T]):
    """One block. Blocks are never changed in place, so a copy on disk stays true."""

    def __init__(self, block: T, budget: Budget, file: _File) -> None:
        buffers: list[pickle.PickleBuffer] = []
        skeleton = pickle.dumps(block, 5, buffer_callback=partial(_is_in_band, buffers))
        self._held: list[T] = []
        if budget.claim(len(skeleton) + sum(x.raw().nbytes for x in buffers), self):
            self._held.append(block)
        else:
            self._skeleton = file.write(memoryview(skeleton))
            self._extents = [_origin(x) or file.write(x.raw()) for x in buffers]

    def load(self) -> T:
        if self._held:
            return self._held[0]
        block: T = pickle.loads(
            self._skeleton.read().data, buffers=[x.read() for x in self._extents]
        )
        return block


def _is_in_band(buffers: list[pickle.PickleBuffer], buffer: pickle.PickleBuffer) -> bool:
    if is_large := buffer.raw().nbytes >= _SMALLEST_SPILLED:
        buffers.append(buffer)
    return not is_large


@dataclass(frozen=True)
class SpilledBlocks(Blocks[T]):
    """Here `items` are handles, and only the blocks being worked on need be in memory."""

    items: Sequence[Any]
    budget: Budget = field(default_factory=lambda: Budget(0))

    is_resident = False

    @staticmethod
    def of(
        function: Callable[[T], U], sources: Iterable[T], threads: int, budget: Budget
    ) -> "SpilledBlocks[U]":
        """Keep what the function makes of each source, reading only a little ahead."""
        keep = partial(_keep, function, budget, _File())
        return SpilledBlocks(list(each_of(keep, sources, threads)), threads, budget)

    def each(self, function: Callable[[T], U]) -> Iterator[U]:
        return each_of(partial(_loaded, function), self.items, self.threads)

    def first(self, function: Callable[[T], U]) -> U:
        return Blocks([self.items[0].load()]).first(function)

    def map(self, function: Callable[[T], U]) -> "Blocks[U]":
        return SpilledBlocks.of(partial(_loaded, function), self.items, self.threads, self.budget)


def _keep(function: Callable[[T], U], budget: Budget, file: _File, source: T) -> _Kept[U]:
    return _Kept(function(source), budget, file)


def _loaded(function: Callable[[T], U], kept: _Kept[T]) -> U:
    return function(kept.load())
