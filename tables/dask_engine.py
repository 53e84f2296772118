"""Dask DataFrames, on whichever scheduler is in use.

Blocks are persisted, so they stay on the workers, and one that is lost is made again from its rows.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from operator import itemgetter
from typing import Any, TypeVar

import dask
import pandas as pd

from tildefit.runtime.errors import DataError
from tildefit.runtime.threads import serial_blas
from tildefit.tables.blocks import Blocks, Statistic
from tildefit.tables.files import Kinds
from tildefit.tables.partitions import (
    FAN_IN,
    Cluster,
    Reader,
    RemoteBlocks,
    Transform,
    mapped,
    merged,
    received,
    summarised,
    total,
)

T = TypeVar("T")
U = TypeVar("U")
S = TypeVar("S", bound=Statistic)

_dask: Any = dask


class _Opaque:
    """Dask would look inside a list, a tuple or a dataclass, and could rebuild it wrongly."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _call(function: _Opaque, *arguments: Any) -> _Opaque:
    return _Opaque(function.value(*(x.value if isinstance(x, _Opaque) else x for x in arguments)))


def _tasks(function: Callable[..., Any], arguments: Sequence[Sequence[Any]]) -> list[Any]:
    shared = _dask.delayed(_Opaque(function), traverse=False)  # sent once, not with each task
    return [_dask.delayed(_call)(shared, *own) for own in arguments]


def _results(tasks: Sequence[Any]) -> list[Any]:
    return [result.value for result in _dask.compute(*tasks)]


@dataclass(frozen=True)
class DaskBlocks(RemoteBlocks[T]):
    """Here `items` are the partitions, each a delayed list of blocks."""

    def each(self, function: Callable[[T], U]) -> Iterator[U]:
        return received(_results(self._applied(partial(mapped, function))))

    def map(self, function: Callable[[T], U]) -> Blocks[U]:
        kept = _dask.persist(*self._applied(partial(mapped, function)))
        return DaskBlocks(kept, self.threads, self.first(function))

    def reduce(self, function: Callable[[T], S]) -> S:
        tasks = self._applied(partial(summarised, function))
        while len(tasks) > FAN_IN:
            tasks = _tasks(merged, [tasks[i : i + FAN_IN] for i in range(0, len(tasks), FAN_IN)])
        statistic: S = total(_results(tasks))
        return statistic

    def _applied(self, function: Callable[[Any], Any]) -> list[Any]:
        return _tasks(function, [[partition] for partition in self.items])


class DaskTable(Cluster):
    def __init__(self, frame: Any) -> None:
        if not isinstance(getattr(frame, "_meta", None), pd.DataFrame):
            raise DataError(f"data must be a Dask DataFrame, not a {type(frame).__name__}")
        self.frame, self.names = frame, [str(label) for label in frame.columns]
        self._labels = dict(zip(self.names, frame.columns, strict=True))

    def _select(self, names: Sequence[str]) -> Any:
        """Categories that Dask does not know may differ by partition, and so are only values."""
        frame = self.frame[[self._labels[name] for name in names]]
        unknown = {
            label: kind.categories.dtype
            for label, kind in frame.dtypes.items()
            if isinstance(kind, pd.CategoricalDtype) and not frame[label].cat.known
        }
        return frame.astype(unknown) if unknown else frame

    def sample(self, names: Sequence[str], kinds: Kinds) -> Any:
        return self._select(names)._meta_nonempty

    def blocks(
        self, names: Sequence[str], kinds: Kinds, reader: Reader[T], blank: T, threads: int
    ) -> tuple[Blocks[T], int]:
        # Persisted first, so that the rows which are counted are the rows which are read.
        partitions = [[partition] for partition in self._select(names).to_delayed()]
        read = _dask.persist(*_tasks(partial(_counted_blocks, reader), partitions))
        sizes = _results(_tasks(itemgetter(0), [[pair] for pair in read]))
        placed = list(zip(accumulate(sizes, initial=0), read, strict=False))
        kept = _dask.persist(*_tasks(partial(_moved_blocks, reader), placed))
        return DaskBlocks(kept, threads, blank), sum(sizes)

    def collect(self, name: str) -> Any:
        return self._select([name]).compute().iloc[:, 0]

    def count(self) -> int:
        return len(self.frame)

    def transformed(
        self, function: Transform, names: Sequence[str], example: pd.DataFrame, replace: bool
    ) -> Any:
        apply = _Applied(function, replace)
        frame = self.frame if replace else self._select(names)
        return frame.map_partitions(apply, meta=apply.placed(frame._meta, example))


def _counted_blocks(reader: Reader[T], partition: pd.DataFrame) -> tuple[int, Any]:
    return len(partition), reader.blocks(partition)


def _moved_blocks(reader: Reader[T], start: int, counted: tuple[int, Any]) -> Any:
    return reader.moved(start, counted[1])


class _Applied:
    def __init__(self, function: Transform, replace: bool) -> None:
        self.function, self.replace = function, replace

    def __call__(self, partition: pd.DataFrame) -> Any:
        with serial_blas():
            return self.placed(partition, self.function(partition))

    def placed(self, partition: pd.DataFrame, results: pd.DataFrame) -> Any:
        results = results.set_axis(partition.index)
        if not self.replace:
            return results.iloc[:, 0] if results.shape[1] == 1 else results
        labels, placed = (
            {str(label): label for label in partition.columns},
            partition.copy(deep=False),
        )
        for name in results.columns:
            placed[labels.get(name, name)] = results[name]
        return placed
