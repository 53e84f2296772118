"""A sequence of blocks, and the two things that an algorithm may do with it: map and merge."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

from tildefit.runtime.progress import report
from tildefit.runtime.threads import map_in_order


class Statistic(Protocol):
    def merge(self, other: Self, /) -> Self:
        """The statistic of this one's rows followed by the other's. Both may be used up."""


T = TypeVar("T")
U = TypeVar("U")
S = TypeVar("S", bound=Statistic)


@dataclass(frozen=True)
class Blocks(Generic[T]):
    """Blocks held in memory and worked on by threads.

    The functions passed in must not depend on the order in which they run. Results merge in block
    order, so the thread count cannot change the rounding.
    """

    items: Sequence[T]
    threads: int = 1

    def each(self, function: Callable[[T], U]) -> Iterator[U]:
        """The result for each block, in order."""
        results = map_in_order(partial(_quietly, function), self.items, self.threads)
        for done, result in enumerate(results, 1):
            report(done, len(self.items))
            yield result

    def first(self, function: Callable[[T], U]) -> U:
        """The result for one block, when all would give the same."""
        return _quietly(function, self.items[0])

    def map(self, function: Callable[[T], U]) -> "Blocks[U]":
        """New blocks, kept for as many passes as they are needed."""
        return Blocks(list(self.each(function)), self.threads)

    def reduce(self, function: Callable[[T], S]) -> S:
        """One pass: the merged statistics of all the blocks."""
        return reduce(lambda left, right: left.merge(right), self.each(function))


def _quietly(function: Callable[[T], U], block: T) -> U:
    # NaN and overflow are found in the results, where the term and the row can be named.
    with np.errstate(all="ignore"):
        return function(block)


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
