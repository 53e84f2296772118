"""A sequence of blocks, and the two things that an algorithm may do with it: map and merge."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass
from functools import partial, reduce
from typing import ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np

from tildefit.runtime.progress import report
from tildefit.runtime.threads import map_in_order


class Statistic(Protocol):
    def merge(self, other: Self, /) -> Self:
        """The statistic of this one's rows followed by the other's. Both may be used up."""


T = TypeVar("T")
U = TypeVar("U")
S = TypeVar("S", bound=Statistic)

_ROWS_IN_FLIGHT = 2**19


@dataclass(frozen=True)
class Blocks(Generic[T]):
    """Blocks held in memory and worked on by threads. The other engines are subclasses.

    The functions passed in must have no side effects, must accept a block with no rows, and must be
    fit to send to another process. Results merge in block order, so the thread count cannot change
    the rounding.
    """

    items: Sequence[T]
    threads: int = 1

    is_resident: ClassVar[bool] = True
    """Whether all the blocks are in this process's memory."""
    is_lazy: ClassVar[bool] = False
    """Whether `map` only notes its function, to be applied in every pass until `kept` is called."""

    def each(self, function: Callable[[T], U]) -> Iterator[U]:
        """The result for each block, in order."""
        return each_of(function, self.items, self.threads)

    def first(self, function: Callable[[T], U]) -> U:
        """The result for one block, when all would give the same. It costs no pass."""
        return quietly(function, self.items[0])

    def map(self, function: Callable[[T], U]) -> "Blocks[U]":
        """New blocks, for as many passes as they are needed."""
        return Blocks(list(self.each(function)), self.threads)

    def kept(self) -> "Blocks[T]":
        """A hint that these were costly to make, and will serve many passes."""
        return self

    def gathered(self) -> "Blocks[T]":
        """In this process's memory."""
        return self if self.is_resident else Blocks(list(self.each(_itself)), self.threads)

    def reduce(self, function: Callable[[T], S]) -> S:
        """One pass: the merged statistics of all the blocks."""
        return reduce(lambda left, right: left.merge(right), self.each(function))

    def rows_held(self, rows: int) -> int:
        """How many of all their rows are in one process's memory at a time."""
        return rows if self.is_resident else min(rows, _ROWS_IN_FLIGHT)


def each_of(function: Callable[[T], U], items: Iterable[T], threads: int) -> Iterator[U]:
    total = len(items) if isinstance(items, Sized) else 0
    results = map_in_order(partial(quietly, function), items, 1 if total == 1 else threads)
    for done, result in enumerate(results, 1):
        report(done, max(total, done + (not total)))
        yield result


def quietly(function: Callable[[T], U], block: T) -> U:
    # NaN and overflow are found in the results, where the term and the row can be named.
    with np.errstate(all="ignore"):
        return function(block)


def _itself(block: T) -> T:
    return block


@dataclass(frozen=True)
class Several(Generic[S]):
    """Statistics that share a pass."""

    parts: Sequence[S]

    def merge(self, other: Self) -> "Several[S]":
        return Several([a.merge(b) for a, b in zip(self.parts, other.parts, strict=True)])


@dataclass(frozen=True)
class Sums:
    """Numbers that add up across blocks."""

    totals: np.ndarray

    def merge(self, other: Self) -> "Sums":
        return Sums(self.totals + other.totals)
