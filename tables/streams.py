"""Files and Arrow datasets, read a block at a time."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from tildefit.runtime.errors import FileError
from tildefit.runtime.libraries import pa
from tildefit.tables.blocks import Blocks
from tildefit.tables.files import BATCH_ROWS, File, Kinds, Source
from tildefit.tables.partitions import Failure, Partitions, Reader
from tildefit.tables.spill import Budget, SpilledBlocks

T = TypeVar("T")

HELD_BYTES = 2**26  # of blocks, beyond which they spill; the system caches the rest if it can
LARGEST_LOADED = 2**28  # bytes, roughly, that files may come to and still be read whole
_GROWTH = {".parquet": 5, ".gz": 5, ".bz2": 5, ".zst": 5}


def is_large(file: File) -> bool:
    sizes = (
        os.path.getsize(x) * _GROWTH.get(os.path.splitext(x)[1].lower(), 1) for x in file.paths()
    )
    return sum(sizes) > LARGEST_LOADED


class Stream(Partitions):
    """It can be read again from the start."""

    @abstractmethod
    def batches(self, names: Sequence[str], kinds: Kinds) -> Iterable[pa.RecordBatch]: ...

    @abstractmethod
    def schema(self, names: Sequence[str], kinds: Kinds) -> pa.Schema: ...

    def sample(self, names: Sequence[str], kinds: Kinds) -> pa.Table:
        table = self.schema(names, kinds).empty_table()
        for number, field in enumerate(table.schema):
            # The order of levels is not in the type, but comes with the rows.
            if pa.types.is_dictionary(field.type) and field.type.ordered:
                for batch in islice(filter(len, self.batches([field.name], kinds)), 1):
                    table = table.set_column(number, field, batch[0].slice(0, 0))
        return table

    def pieces(self, names: Sequence[str], kinds: Kinds) -> Iterator[tuple[pa.Table, int]]:
        """Tables of `BATCH_ROWS` however the files are cut, at least one, and their first rows."""
        waiting, start = self.sample(names, kinds), 0
        for batch in self.batches(names, kinds):
            waiting = pa.Table.from_batches([*waiting.to_batches(), batch], waiting.schema)
            while len(waiting) > BATCH_ROWS:
                yield waiting[:BATCH_ROWS].combine_chunks(), start
                waiting, start = waiting[BATCH_ROWS:], start + BATCH_ROWS
        yield waiting.combine_chunks(), start

    def blocks(
        self, names: Sequence[str], kinds: Kinds, reader: Reader[T], blank: T, threads: int
    ) -> tuple[Blocks[T], int]:
        rows = 0

        def counted() -> Iterator[tuple[pa.Table, int]]:
            nonlocal rows
            for piece, start in self.pieces(names or self.names[:1], kinds):
                rows = start + len(piece)
                yield piece, start

        blocks = SpilledBlocks.of(
            partial(_only_block, reader), counted(), threads, Budget(HELD_BYTES)
        )
        return blocks, rows


def _only_block(reader: Reader[T], piece: tuple[pa.Table, int]) -> T:
    partition, start = piece
    if isinstance(blocks := reader.moved(start, reader.blocks(partition)), Failure):
        blocks.throw()
    (block,) = blocks
    return block


class FileStream(Stream):
    def __init__(self, source: Source) -> None:
        self.source, self.names = source, source.names

    def schema(self, names: Sequence[str], kinds: Kinds) -> pa.Schema:
        return self.source.schema(names, kinds)

    def batches(self, names: Sequence[str], kinds: Kinds) -> Iterable[pa.RecordBatch]:
        return self.source.batches(names, kinds)

    def collect(self, name: str) -> Any:
        return self.source.read([name])[name]

    def count(self) -> int:
        return self.source.count()


class DatasetStream(Stream):
    """A `pyarrow.dataset.Dataset`."""

    def __init__(self, dataset: Any) -> None:
        self.dataset, self.names = dataset, dataset.schema.names

    def schema(self, names: Sequence[str], kinds: Kinds) -> pa.Schema:
        return pa.schema(map(self.dataset.schema.field, names))

    def batches(self, names: Sequence[str], kinds: Kinds) -> Iterator[pa.RecordBatch]:
        try:
            # Arrow's own reading ahead has no bound when the consumer is slower.
            for fragment in self.dataset.get_fragments():
                yield from fragment.to_batches(
                    self.dataset.schema, columns=list(names), batch_readahead=2, use_threads=False
                )
        except (OSError, pa.ArrowException) as error:
            raise FileError(f"cannot read the dataset: {error}") from error

    def collect(self, name: str) -> Any:
        return pa.concat_tables(piece for piece, _ in self.pieces([name], {}))[name]

    def count(self) -> int:
        return int(self.dataset.count_rows())
