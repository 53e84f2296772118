"""Spark DataFrames, through the DataFrame API alone, so that Spark Connect works too.

Between jobs, blocks and statistics are pickled into a binary column. A job costs far more than most
functions do, so `map` only notes its function, and blocks are cached only where they are `kept`.
"""

import pickle
import secrets
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from inspect import signature
from itertools import accumulate
from typing import Any, TypeVar

import pandas as pd
import pyarrow as pa
from pyspark import TaskContext
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import functions, types
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_schema

from tildefit.runtime.errors import DataError
from tildefit.runtime.threads import serial_blas
from tildefit.tables.blocks import Blocks, Statistic
from tildefit.tables.files import Kinds
from tildefit.tables.partitions import (
    FAN_IN,
    Cluster,
    Failure,
    Reader,
    RemoteBlocks,
    Transform,
    mapped,
    merged,
    received,
    total,
)
from tildefit.tables.spark_vectors import to_matrix, to_vectors

T = TypeVar("T")
U = TypeVar("U")
S = TypeVar("S", bound=Statistic)

Batches = Iterable[Any]

MOST_RECEIVED = 4 * FAN_IN  # statistics; a shuffle is only worth it for more
_PACKED = "place long, rows long, pickled binary"


def _pack(place: int, values: Sequence[Any] | Failure, rows: int = 0) -> Iterator[Any]:
    """A row for each value, so that none need approach the limit of 2 GB."""
    for value in [values] if isinstance(values, Failure) else values:
        pickled = pa.array([pickle.dumps(value, 5)], pa.binary())
        yield pa.record_batch({"place": [place], "rows": [rows], "pickled": pickled})


def _unpack(batches: Batches) -> dict[int, Any]:
    """By place, and in the order of the places: a list of values, or a failure."""
    found: dict[int, list[Any]] = defaultdict(list)
    for batch in batches:
        for place, pickled in zip(batch["place"].to_pylist(), batch["pickled"], strict=True):
            found[place].append(pickle.loads(pickled.as_buffer()))
    return {place: x[0] if isinstance(x[0], Failure) else x for place, x in sorted(found.items())}


def _cached_blocks(batches: Batches) -> Any:
    return next(iter(_unpack(batches).values()), [])


def _partition() -> int:
    context = TaskContext.get()
    assert context
    return int(context.partitionId())


class _Cache:
    """A DataFrame that stays on the executors for as long as this is alive."""

    def __init__(self, frame: Any, source: "_Cache | None" = None) -> None:
        # Spark knows a cache by its plan, so two fits alike would release each other's.
        self.frame = frame.withColumn("owner", functions.lit(secrets.token_hex(8))).persist()
        self._source = source
        weakref.finalize(self, _release, self.frame).atexit = False


def _release(frame: Any) -> None:
    with suppress(Exception):  # the session may be gone already
        frame.unpersist()


@dataclass(frozen=True)
class SparkBlocks(RemoteBlocks[T]):
    """Here `items` are the functions that are yet to be applied to what `load` gives."""

    cache: Any = None
    load: Any = None
    partitions: int = 0

    is_lazy = True

    def each(self, function: Callable[[T], U]) -> Iterator[U]:
        return received(list(_unpack(self._job([function]).toArrow().to_batches()).values()))

    def map(self, function: Callable[[T], U]) -> Blocks[U]:
        result: Any = replace(self, items=(*self.items, function), blank=self.first(function))
        return result  # type: ignore[no-any-return]

    def kept(self) -> Blocks[T]:
        return replace(self, items=(), cache=_Cache(self._job([]), self.cache), load=_cached_blocks)

    def reduce(self, function: Callable[[T], S]) -> S:
        frame, count = self._job([function], merged), self.partitions
        while count > MOST_RECEIVED:
            count, group = -(-count // FAN_IN), functions.floor(functions.col("place") / FAN_IN)
            frame = frame.repartition(count, group).mapInArrow(_merge_groups, _PACKED)
        statistic: S = total(list(_unpack(frame.toArrow().to_batches()).values()))
        return statistic

    def _job(self, more: Sequence[Any], finish: Any = None) -> Any:
        return self.cache.frame.mapInArrow(
            partial(_work, self.load, (*self.items, *more), finish), _PACKED
        )


def _work(load: Any, steps: Sequence[Any], finish: Any, batches: Batches) -> Iterator[Any]:
    blocks = load(batches)
    for step in steps:
        blocks = mapped(step, blocks)
    return _pack(_partition(), finish(blocks) if finish else blocks)


def _merge_groups(batches: Batches) -> Iterator[Any]:
    groups = defaultdict(list)
    for place, part in _unpack(batches).items():
        groups[place // FAN_IN].append(part)
    for group, parts in groups.items():
        yield from _pack(group, merged(*parts))


@dataclass(frozen=True)
class _Localiser:
    """From Spark's Arrow batches to a dict of columns."""

    schema: Any
    aliases: Sequence[str]
    zone: str
    widths: Mapping[str, int]

    def __call__(self, batches: Batches) -> dict[str, Any]:
        tables = [pa.table(batch).select(self.aliases) for batch in batches]
        table = pa.concat_tables(tables) if tables else self.schema.empty_table()
        return {name: self._column(name, table[n]) for n, name in enumerate(self.schema.names)}

    def _column(self, name: str, column: Any) -> Any:
        if name in self.widths:
            return to_matrix(column, name, self.widths[name])
        if pa.types.is_timestamp(column.type) and column.type.tz:
            return column.cast(pa.timestamp(column.type.unit, self.zone))  # as Spark shows it
        return column.combine_chunks()


def _read(localise: _Localiser, reader: Reader[T], batches: Batches) -> Iterator[Any]:
    batches = list(batches)
    whole = Reader(lambda given: reader.read(localise(given)), reader.move)
    return _pack(_partition(), whole.blocks(batches), sum(map(len, batches)))


def _moved_blocks(reader: Reader[T], starts: Mapping[int, int], batches: Batches) -> Any:
    return reader.moved(starts.get(_partition(), 0), _cached_blocks(batches))


class SparkTable(Cluster):
    def __init__(self, frame: Any) -> None:
        if not hasattr(type(frame), "mapInArrow"):
            raise DataError(f"data must be a Spark DataFrame, not a {type(frame).__name__}")
        if frame.isStreaming:
            raise DataError("a streaming DataFrame has no end; use foreachBatch")
        self.fields, self.names = list(frame.schema), [field.name for field in frame.schema]
        self._places = {name: place for place, name in enumerate(self.names)}
        # Spark ignores the case of a name, and `mapInArrow` fails on one that has a dot.
        self.frame = frame.toDF(*map(_alias, range(len(self.names))))
        self._zone = frame.sparkSession.conf.get("spark.sql.session.timeZone")
        self._widths: dict[str, int] = {}

    def _select(self, names: Sequence[str]) -> Any:
        return self.frame.select(self._aliases(names))

    def _aliases(self, names: Sequence[str]) -> list[str]:
        return [_alias(self._places[name]) for name in names]

    def _localiser(self, names: Sequence[str]) -> _Localiser:
        fields = [self.fields[self._places[name]] for name in names]
        vectors = [field.name for field in fields if isinstance(field.dataType, VectorUDT)]
        for name in set(vectors) - set(self._widths):
            column = self._select([name]).toDF("vector")
            first = column.where("vector is not null").first()
            self._widths[name] = len(first[0]) if first else 1
        schema = _arrow_schema(fields)
        widths = {name: self._widths[name] for name in vectors}
        return _Localiser(schema, self._aliases(names), self._zone, widths)

    def sample(self, names: Sequence[str], kinds: Kinds) -> Any:
        return self._localiser(names)([])

    def blocks(
        self, names: Sequence[str], kinds: Kinds, reader: Reader[T], blank: T, threads: int
    ) -> tuple[Blocks[T], int]:
        names = names or self.names[:1]
        # Cached, so that the rows which are counted are the rows which are read; and as blocks,
        # since Spark takes far longer to cache rows, and to hand them over again.
        read = partial(_read, self._localiser(names), reader)
        source = _Cache(self._select(names).mapInArrow(read, _PACKED))
        sizes = dict(sorted(map(tuple, source.frame.select("place", "rows").collect())))
        if not sizes:
            return Blocks([blank]), 0
        starts = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))
        load = partial(_moved_blocks, reader, starts)
        return SparkBlocks((), threads, blank, source, load, max(sizes) + 1), sum(sizes.values())

    def collect(self, name: str) -> Any:
        return self._localiser([name])(self._select([name]).toArrow().to_batches())[name]

    def count(self) -> int:
        return int(self.frame.count())

    def transformed(
        self, function: Transform, names: Sequence[str], example: pd.DataFrame, replace: bool
    ) -> Any:
        """Spark's rows have no index, so the results always stand beside the other columns."""
        results, fields, places = _arrow_columns(example), list(self.frame.schema), []
        added = [] if replace else list(results)
        folded = {name.casefold() for name in self.names}
        if taken := [name for name in added if name.casefold() in folded]:
            raise DataError(f"the data already have a column {taken[0]!r}; drop or rename it")
        for name, column in results.items():
            places.append(place := self._places[name] if replace else len(fields))
            field = types.StructField(_alias(place), from_arrow_type(column.type))
            fields[place : place + 1] = [field]
        work = partial(_beside, self._localiser(names), function, list(map(_alias, places)))
        return self.frame.mapInArrow(work, types.StructType(fields)).toDF(*self.names, *added)

    def vectorised(
        self,
        function: Callable[[Any], dict[str, Any]],
        names: Sequence[str],
        features: Sequence[str],
    ) -> Any:
        """A table of a sparse matrix named `features`, and of whatever numbers go beside it."""
        localise = self._localiser(names)
        attributes = [{"idx": number, "name": name} for number, name in enumerate(features)]
        metadata = {"ml_attr": {"num_attrs": len(features), "attrs": {"numeric": attributes}}}
        fields = [types.StructField("features", VectorUDT(), metadata=metadata)]
        fields += [
            types.StructField(name, types.DoubleType()) for name in list(function(localise([])))[1:]
        ]
        return self._select(names).mapInArrow(
            partial(_vectors, localise, function), types.StructType(fields)
        )


def _arrow_schema(fields: Sequence[Any]) -> Any:
    takes_zone = "timezone" in signature(to_arrow_schema).parameters  # earlier versions assume UTC
    return to_arrow_schema(types.StructType(fields), **({"timezone": "UTC"} if takes_zone else {}))


def _alias(place: int) -> str:
    return f"c{place}"


def _arrow_columns(results: pd.DataFrame) -> dict[str, Any]:
    arrays = {str(name): pa.array(column) for name, column in results.items()}
    plain = {
        name: x.dictionary_decode() if pa.types.is_dictionary(x.type) else x
        for name, x in arrays.items()
    }
    return {
        name: x.cast(pa.string()) if x.type == pa.large_string() else x for name, x in plain.items()
    }


def _beside(
    localise: _Localiser, function: Transform, aliases: Sequence[str], batches: Batches
) -> Iterator[Any]:
    for batch in batches:
        with serial_blas():
            results = _arrow_columns(function(localise([batch])))
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        yield pa.record_batch(columns | dict(zip(aliases, results.values(), strict=True)))


def _vectors(
    localise: _Localiser, function: Callable[[Any], dict[str, Any]], batches: Batches
) -> Iterator[Any]:
    for batch in batches:
        columns = function(localise([batch]))
        yield pa.record_batch(columns | {"features": to_vectors(columns["features"])})
