"""Tables that are too large for memory, or that live on a cluster.

An engine knows how to run a function on each partition of its table, and nothing about formulas.
A partition reaches that function as an ordinary pandas or Arrow table.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Generic, NoReturn, TypeAlias, TypeVar

import numpy as np

from tildefit.runtime.errors import Error
from tildefit.runtime.libraries import pd
from tildefit.runtime.progress import report
from tildefit.runtime.threads import serial_blas
from tildefit.tables.blocks import Blocks, Statistic, quietly
from tildefit.tables.files import Kinds

T = TypeVar("T")
U = TypeVar("U")
S = TypeVar("S", bound=Statistic)

Transform: TypeAlias = Callable[[Any], "pd.DataFrame"]
"""From a partition to a result for each of its rows."""

FAN_IN = 16  # statistics merged by one task, when there are more than the driver should receive


@dataclass(frozen=True)
class Reader(Generic[T]):
    """Makes blocks in two steps, since where a partition starts is known only once all are read."""

    read: Callable[[Any], Sequence[T]]
    """From a partition to one or more blocks."""
    move: Callable[[int, T], T]
    """From the position of the partition's first row, and one of those, to the final block."""

    def blocks(self, partition: Any) -> Sequence[T] | Failure:
        found = mapped(self.read, [partition])
        return found if isinstance(found, Failure) else found[0]

    def moved(self, start: int, blocks: Sequence[T] | Failure) -> Sequence[T] | Failure:
        if isinstance(blocks, Failure):
            return Failure(copy(blocks.error).moved_down(start))
        return mapped(partial(self.move, start), blocks)


class Partitions(ABC):
    names: Sequence[str]

    @abstractmethod
    def sample(self, names: Sequence[str], kinds: Kinds) -> Any:
        """A local table with these columns' types. Any rows that it has mean nothing."""

    @abstractmethod
    def blocks(
        self, names: Sequence[str], kinds: Kinds, reader: Reader[T], blank: T, threads: int
    ) -> tuple[Blocks[T], int]:
        """The blocks in row order, and the number of rows. `blank` is a block with no rows."""

    @abstractmethod
    def collect(self, name: str) -> Any:
        """One whole column, in memory."""

    @abstractmethod
    def count(self) -> int:
        """The number of rows."""


class Cluster(Partitions):
    """Results for each row stay on the cluster, and are worked out when the user asks for them."""

    @abstractmethod
    def transformed(
        self, function: Transform, names: Sequence[str], example: pd.DataFrame, replace: bool
    ) -> Any:
        """The engine's own table of the results, which come from the named columns and look like
        `example`.

        With `replace` they take the place of the columns of their names, beside all the others.
        """


@dataclass(frozen=True)
class Failure:
    """One of our errors, on its way from a worker as a value, so that no engine wraps it."""

    error: Error

    def throw(self) -> NoReturn:
        # A copy, or its traceback would hold it in a cycle, and with it the cached blocks.
        raise copy(self.error)


@dataclass(frozen=True)
class RemoteBlocks(Blocks[T]):
    """Blocks on a cluster. The driver has only a `blank` one, with no rows."""

    items: Sequence[Any]
    blank: Any = None

    is_resident = False

    def first(self, function: Callable[[T], U]) -> U:
        return quietly(function, self.blank)

    def __reduce__(self) -> tuple[Any, ...]:
        """A function for the workers may refer to an object that holds these. They stay behind."""
        return Blocks, ((),)


def mapped(function: Callable[[T], U], blocks: Sequence[T] | Failure) -> list[U] | Failure:
    """On a worker: the function of each of a partition's blocks."""
    if isinstance(blocks, Failure):
        return blocks
    try:
        with serial_blas():
            return [quietly(function, block) for block in blocks]
    except Error as error:
        return Failure(error)


def summarised(function: Callable[[T], S], blocks: Sequence[T] | Failure) -> list[S] | Failure:
    """On a worker: the statistic of a partition."""
    return merged(mapped(function, blocks))


def merged(*parts: Sequence[S] | Failure) -> list[S] | Failure:
    """On a worker: the statistics of several partitions as one or, if there are none, as none."""
    if failure := next((part for part in parts if isinstance(part, Failure)), None):
        return failure
    statistics = [x for part in parts if not isinstance(part, Failure) for x in part]
    # Merging may use up its left side, which a task that is run again would still need.
    with np.errstate(all="ignore"):
        return [reduce(_merge, statistics[1:], deepcopy(statistics[0]))] if statistics else []


def _merge(left: S, right: S) -> S:
    return left.merge(right)


def total(parts: Sequence[Sequence[S] | Failure]) -> S:
    """On the driver: the statistic of all the rows."""
    statistics = list(received(parts))
    with np.errstate(all="ignore"):
        return reduce(_merge, statistics)


def received(parts: Sequence[Sequence[U] | Failure]) -> Iterator[U]:
    """On the driver: the results in order, or the error of the earliest partition that had one."""
    for done, part in enumerate(parts, 1):
        if isinstance(part, Failure):
            part.throw()
        report(done, len(parts))
        yield from part
