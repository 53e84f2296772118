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
from tildefit.tables.blocks import Blocks, Statistic, quietly
from tildefit.tables.files import Kinds
from tildefit.tables.partitions import (
    FAN_IN,
    Cluster,
    Failure,
    Read,
    Transform,
    mapped,
    merged,
    read_partition,
    received,
)
from tildefit.tables.spark_vectors import to_matrix, to_vectors

T = TypeVar("T")
U = TypeVar("U")
S = TypeVar("S", bound=Statistic)

Batches = Iterable[Any]

_PACKED = "place long, pickled binary"


def _pack(place: int, values: Sequence[Any] | Failure) -> Iterator[Any]:
    """A row for each value, so that none need approach the limit of 2 GB."""
    for value in [values] if isinstance(values, Failure) else values:
        yield pa.record_batch(
            {"place": [place], "pickled": pa.array([pickle.dumps(value, 5)], pa.binary())}
        )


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
        self.frame, self._source = frame.persist(), source
        weakref.finalize(self, _release, frame).atexit = False


def _release(frame: Any) -> None:
    with suppress(Exception):  # the session may be gone already
        frame.unpersist()


@dataclass(frozen=True)
class SparkBlocks(Blocks[T]):
    """Here `items` are the functions that are yet to be applied to what `load` gives."""

    items: Sequence[Any]
    cache: Any = None
    load: Any = None
    partitions: int = 0
    blank: Any = None

    is_resident = False
    is_lazy = True

    def each(self, function: Callable[[T], U]) -> Iterator[U]:
        return received(list(_unpack(self._job([function]).toArrow().to_batches()).values()))

    def first(self, function: Callable[[T], U]) -> U:
        return quietly(function, self.blank)

    def map(self, function: Callable[[T], U]) -> Blocks[U]:
        result: Any = replace(self, items=(*self.items, function), blank=self.first(function))
        return result  # type: ignore[no-any-return]

    def kept(self) -> Blocks[T]:
        return replace(self, items=(), cache=_Cache(self._job([]), self.cache), load=_cached_blocks)

    def reduce(self, function: Callable[[T], S]) -> S:
        frame, count = self._job([function], merged), self.partitions
        while count > 4 * FAN_IN:  # a shuffle is only worth it for many
            count, group = -(-count // FAN_IN), functions.floor(functions.col("place") / FAN_IN)
            frame = frame.repartition(count, group).mapInArrow(_merge_groups, _PACKED)
        parts = list(_unpack(frame.toArrow().to_batches()).values())
        statistics: Blocks[S] = Blocks(list(received(parts)))
        return statistics.reduce(lambda statistic: statistic)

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
    zone: str
    widths: Mapping[str, int]

    def __call__(self, batches: Batches) -> dict[str, Any]:
        tables = [pa.table(batch).select(self.schema.names) for batch in batches]
        table = pa.concat_tables(tables) if tables else self.schema.empty_table()
        return {name: self._column(name, table[name]) for name in self.schema.names}

    def _column(self, name: str, column: Any) -> Any:
        if name in self.widths:
            return to_matrix(column, name, self.widths[name])
        if pa.types.is_timestamp(column.type) and column.type.tz:
            return column.cast(pa.timestamp(column.type.unit, self.zone))  # as Spark shows it
        return column.combine_chunks()


def _source_blocks(
    localise: _Localiser, read: Read[T], starts: Mapping[int, int], batches: Batches
) -> Any:
    start = starts.get(_partition(), 0)
    try:
        return read_partition(read, localise(batches), start)
    except DataError as error:
        return Failure(error.moved_down(start))


class SparkTable(Cluster):
    def __init__(self, frame: Any) -> None:
        if not hasattr(frame, "mapInArrow"):
            raise DataError(f"data must be a Spark DataFrame, not a {type(frame).__name__}")
        if frame.isStreaming:
            raise DataError("a streaming DataFrame has no end; use foreachBatch")
        self.frame, self.fields = frame, {field.name: field for field in frame.schema}
        self.names = [field.name for field in frame.schema]
        self._zone = frame.sparkSession.conf.get("spark.sql.session.timeZone")
        self._widths: dict[str, int] = {}

    def _select(self, names: Sequence[str]) -> Any:
        return self.frame.select(["`" + name.replace("`", "``") + "`" for name in names])

    def _localiser(self, names: Sequence[str]) -> _Localiser:
        vectors = [name for name in names if isinstance(self.fields[name].dataType, VectorUDT)]
        for name in set(vectors) - set(self._widths):
            column = self._select([name]).toDF("vector")
            first = column.where("vector is not null").first()
            self._widths[name] = len(first[0]) if first else 1
        schema = to_arrow_schema(types.StructType([self.fields[name] for name in names]))
        return _Localiser(schema, self._zone, {name: self._widths[name] for name in vectors})

    def sample(self, names: Sequence[str], kinds: Kinds) -> Any:
        return self._localiser(names)([])

    def blocks(
        self, names: Sequence[str], kinds: Kinds, read: Read[T], blank: T, threads: int
    ) -> tuple[Blocks[T], int]:
        names = names or self.names[:1]
        # Cached, so that the rows which are counted are the rows which are read. The extra column
        # keeps Spark from taking this for a plan that the user has cached, and releasing that.
        source = _Cache(
            self._select(names).withColumn(
                f"_{secrets.token_hex(8)}", functions.lit(secrets.randbelow(2**30))
            )
        )
        sizes = dict(
            sorted(
                map(tuple, source.frame.groupBy(functions.spark_partition_id()).count().collect())
            )
        )
        if not sizes:
            return Blocks([blank]), 0
        starts = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))
        load = partial(_source_blocks, self._localiser(names), read, starts)
        return SparkBlocks((), threads, source, load, max(sizes) + 1, blank), sum(sizes.values())

    def collect(self, name: str) -> Any:
        return self._localiser([name])(self._select([name]).toArrow().to_batches())[name]

    def count(self) -> int:
        return int(self.frame.count())

    def transformed(
        self, function: Transform, names: Sequence[str], example: pd.DataFrame, replace: bool
    ) -> Any:
        """Spark's rows have no index, so the results always stand beside the other columns."""
        if not replace and (taken := set(map(str, example.columns)) & set(self.names)):
            raise DataError(f"the data already have a column {min(taken)!r}; drop or rename it")
        new = {
            name: types.StructField(name, from_arrow_type(column.type))
            for name, column in _arrow_columns(example).items()
        }
        schema = types.StructType(list((self.fields | new).values()))
        return self.frame.mapInArrow(partial(_beside, self._localiser(names), function), schema)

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


def _arrow_columns(results: pd.DataFrame) -> dict[str, Any]:
    arrays = {str(name): pa.array(column) for name, column in results.items()}
    plain = {
        name: x.dictionary_decode() if pa.types.is_dictionary(x.type) else x
        for name, x in arrays.items()
    }
    return {
        name: x.cast(pa.string()) if x.type == pa.large_string() else x for name, x in plain.items()
    }


def _beside(localise: _Localiser, function: Transform, batches: Batches) -> Iterator[Any]:
    for batch in batches:
        with serial_blas():
            results = _arrow_columns(function(localise([batch])))
        yield pa.record_batch(dict(zip(batch.schema.names, batch.columns, strict=True)) | results)


def _vectors(
    localise: _Localiser, function: Callable[[Any], dict[str, Any]], batches: Batches
) -> Iterator[Any]:
    for batch in batches:
        columns = function(localise([batch]))
        yield pa.record_batch(columns | {"features": to_vectors(columns["features"])})
