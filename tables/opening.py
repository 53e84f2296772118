"""Whatever a user passes as `data`, as a table. The kind of data chooses the engine."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from tildefit.runtime.arrays import Ints
from tildefit.runtime.errors import OptionError
from tildefit.runtime.threads import thread_count
from tildefit.tables import streams
from tildefit.tables.blocks import Blocks
from tildefit.tables.columns import take
from tildefit.tables.decoding import Stored, is_from, store
from tildefit.tables.files import Kinds
from tildefit.tables.files_columns import FileColumns
from tildefit.tables.partitions import Cluster, Partitions, Reader
from tildefit.tables.roles import Role
from tildefit.tables.table import Rows, Table, kinds_in_files, read_rows


def open_table(data: Any) -> Table:
    """A table made from another can be changed apart from it."""
    if isinstance(data, PartitionedTable):
        return data.copy()
    if is_from("pyspark", data):
        from tildefit.tables.spark_engine import SparkTable

        return PartitionedTable(SparkTable(data))
    if is_from("dask", data) or is_from("dask_expr", data):
        from tildefit.tables.dask_engine import DaskTable

        return PartitionedTable(DaskTable(data))
    if is_from("pyarrow", data) and hasattr(data, "get_fragments"):
        return PartitionedTable(streams.DatasetStream(data))
    table = Table(data)
    if isinstance(table.data, FileColumns) and streams.is_large(table.data.source.file):
        return PartitionedTable(streams.FileStream(table.data.source), table.data)
    return table


def stream_of(table: Table) -> streams.Stream | None:
    partitions = table._partitions if isinstance(table, PartitionedTable) else None
    return partitions if isinstance(partitions, streams.Stream) else None


def cluster_of(table: Table) -> Cluster | None:
    return table.data if isinstance(table.data, Cluster) else None


class PartitionedTable(Table):
    """Its blocks are made where its rows are. A whole column is fetched only if asked for."""

    def __init__(self, partitions: Partitions, files: FileColumns | None = None) -> None:
        super().__init__(dict.fromkeys(partitions.names, ()))
        del self.rows
        self.names, self._partitions = list(partitions.names), partitions
        self.data = partitions if files is None else files
        self._repeated = {name for name, count in Counter(self.names).items() if count > 1}
        self._added: set[str] = set()
        self._chosen: Ints | None = None

    def copy(self) -> "PartitionedTable":
        result = copy(self)
        result._stored, result._added = dict(self._stored), set(self._added)
        return result

    @cached_property
    def rows(self) -> int:
        """Known once blocks have been made. Before that, it costs a pass."""
        return self._partitions.count()

    def add(self, name: str, values: Any) -> None:
        if isinstance(self._partitions, Cluster):
            raise OptionError(
                f"{name.strip('()')} must name a column, since the data are distributed"
            )
        super().add(name, values)
        self._added.add(name)

    def subset(self, rows: Ints) -> Table:
        result = self.copy()
        result.rows, result._chosen = len(rows), rows
        return result

    def load(self, names: Iterable[str], kinds: Kinds | None = None) -> dict[str, Any]:
        self._sample([name for name in names if name not in self._added], kinds or {})
        return {}

    def stored(self, name: str) -> Stored:
        if name not in self._stored:
            self.require(name)
            self._stored[name] = store(self._partitions.collect(name))
        return self._stored[name]

    def is_readable(self, name: str) -> bool:
        self.require(name)
        return self._sample([name], {}).is_readable(name)

    def role(self, name: str) -> Role:
        self.require(name)
        return super().role(name) if name in self._added else self._sample([name], {}).role(name)

    def no_rows(self, roles: Mapping[str, Role]) -> Rows:
        own, added = self._split(roles)
        return _with_added(added, self._sample(list(own), kinds_in_files(own)).no_rows(own))

    def blocks(self, roles: Mapping[str, Role], threads: int | None = None) -> Blocks[Rows]:
        own, added = self._split(roles)
        read = _cut_blocks if isinstance(self._partitions, Cluster) else _one_block
        reader = Reader(partial(read, own), partial(_moved, added, self._chosen))
        blocks, rows = self._partitions.blocks(
            list(own), kinds_in_files(own), reader, self.no_rows(roles), thread_count(threads)
        )
        self.rows = rows if self._chosen is None else len(self._chosen)
        return blocks

    def _sample(self, names: Sequence[str], kinds: Kinds) -> Table:
        for name in names:
            self.require(name)
        return Table(self._partitions.sample(names, kinds))

    def _split(
        self, roles: Mapping[str, Role]
    ) -> tuple[dict[str, Role], dict[str, tuple[Stored, Role]]]:
        own = {name: role for name, role in roles.items() if name not in self._added}
        return own, {name: (self._stored[name], roles[name]) for name in roles.keys() - own.keys()}


def _cut_blocks(roles: Mapping[str, Role], partition: Any) -> Sequence[Rows]:
    return Table(partition).blocks(roles, 1).items


def _one_block(roles: Mapping[str, Role], partition: Any) -> Sequence[Rows]:
    table = Table(partition)
    return [read_rows({name: table.stored(name) for name in roles}, roles, slice(0, table.rows))]


def _moved(
    added: Mapping[str, tuple[Stored, Role]], chosen: Ints | None, start: int, rows: Rows
) -> Rows:
    rows = _with_added(added, replace(rows, start=rows.start + start))
    return rows if chosen is None else _only(chosen, rows)


def _with_added(added: Mapping[str, tuple[Stored, Role]], rows: Rows) -> Rows:
    stored, roles = ({name: pair[i] for name, pair in added.items()} for i in (0, 1))
    more = read_rows(stored, roles, slice(rows.start, rows.start + rows.count))
    return replace(rows, columns={**rows.columns, **more.columns})


def _only(chosen: Ints, rows: Rows) -> Rows:
    first, last = np.searchsorted(chosen, [rows.start, rows.start + rows.count]).tolist()
    own = chosen[first:last] - rows.start
    return Rows(first, last - first, {name: take(x, own) for name, x in rows.columns.items()})
