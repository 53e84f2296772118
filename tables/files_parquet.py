"""Parquet files as a source of columns.

Arrow reads them, three times faster than DuckDB, and keeps what pandas and Polars note in a file:
a time's zone and a categorical's order of levels, both of which change a model.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tildefit.runtime.errors import DataError, OptionError
from tildefit.tables.files import BATCH_ROWS, File, Kinds, Source, reading

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
_TARGETS = {"text": pa.string(), "number": pa.float64(), "date": pa.timestamp("us")}


class ParquetSource(Source):
    is_typed = True

    def __init__(self, file: File, paths: Sequence[str]) -> None:
        if file != File(file.path, types=file.types):
            raise OptionError(f"{paths[0]} is Parquet, which takes no option but types")
        self._schemas, self._rows = [], 0
        for path in paths:
            with reading(path), pq.ParquetFile(path) as opened:
                self._schemas.append(opened.schema_arrow)
                self._rows += opened.metadata.num_rows
        names = [[x for x in own.names if not _UNNAMED_INDEX.fullmatch(x)] for own in self._schemas]
        super().__init__(file, paths, names)

    def count(self) -> int:
        return self._rows

    def schema(self, columns: Sequence[str], kinds: Kinds | None = None) -> pa.Schema:
        self._check(columns)
        return pa.schema({name: self._type(name) for name in columns})

    def _type(self, name: str) -> pa.DataType:
        if name in self.file.types:
            return _TARGETS[self.file.types[name]]
        types = [_declared(schema, name) for schema in self._schemas]
        merged = pa.schema({name: types[0]})
        for path, own in zip(self.paths, types, strict=True):
            try:
                merged = pa.unify_schemas(
                    [merged, pa.schema({name: own})], promote_options="permissive"
                )
            except pa.ArrowException:
                raise DataError(
                    f"column {name!r} is {own} in {path}, but {merged.types[0]} in the files"
                    " before it; give types= to read them alike",
                    column=name,
                ) from None
        return merged.types[0]

    def read(self, columns: Sequence[str], kinds: Kinds | None = None) -> pa.Table:
        return pa.Table.from_batches(list(self.batches(columns)), self.schema(columns))

    def batches(
        self, columns: Sequence[str], kinds: Kinds | None = None
    ) -> Iterator[pa.RecordBatch]:
        schema = self.schema(columns)
        levels = {x.name: _levels(self.paths, x) for x in schema if pa.types.is_dictionary(x.type)}
        for path in self.paths:
            # Reading ahead would hold a whole file's columns.
            with reading(path), pq.ParquetFile(path, pre_buffer=False) as opened:
                for batch in opened.iter_batches(BATCH_ROWS, columns=schema.names):
                    arrays = [_restored(path, x, batch[x.name], levels.get(x.name)) for x in schema]
                    yield pa.record_batch(arrays, schema=schema) if arrays else batch


def _declared(schema: pa.Schema, name: str) -> pa.DataType:
    field = schema.field(name)
    kind, notes = field.type, b" ".join(field.metadata or ())
    if pa.types.is_dictionary(kind):
        # A Polars Categorical's order is an accident, and its Enum is not an ordered factor.
        if b"_PL_CATEGORICAL" in notes:
            return pa.string()
        return pa.dictionary(pa.int32(), pa.string(), kind.ordered and b"_PL_ENUM" not in notes)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        for noted in (schema.pandas_metadata or {}).get("columns", ()):
            if (noted.get("field_name"), noted.get("pandas_type")) == (name, "categorical"):
                return pa.dictionary(pa.int32(), kind, bool(noted["metadata"].get("ordered")))
    return pa.string() if kind in (pa.large_string(), pa.string_view()) else kind


def _levels(paths: Sequence[str], field: pa.Field) -> Any:
    """Text levels are written in full, in their order. Of numbers only the values are kept."""
    kind = field.type.value_type
    parts = [pa.array([], kind)]
    for path in paths:
        with reading(path), pq.ParquetFile(path) as opened:
            if kind == pa.string():
                first = islice(opened.iter_batches(1, columns=[field.name]), 1)
                parts += [batch[0].dictionary_encode().dictionary.cast(kind) for batch in first]
            else:
                every = opened.iter_batches(columns=[field.name])
                parts += [batch[0].unique().drop_null().cast(kind) for batch in every]
    levels = pa.concat_arrays(parts).unique()
    return levels if kind == pa.string() else levels.sort()


def _restored(path: str, field: pa.Field, values: Any, levels: Any) -> Any:
    if pa.types.is_dictionary(field.type):
        coded = (
            values
            if pa.types.is_dictionary(values.type)
            else values.cast(levels.type).dictionary_encode()
        )
        coded = pa.DictionaryArray.from_arrays(coded.indices, coded.dictionary.cast(levels.type))
        levels = pa.concat_arrays([levels, coded.dictionary]).unique()
        codes = pc.index_in(coded.dictionary, levels).take(coded.indices)
        return pa.DictionaryArray.from_arrays(codes, levels, ordered=field.type.ordered)
    if pa.types.is_null(field.type):
        return pa.nulls(len(values))
    try:
        return values.cast(field.type)
    except pa.ArrowException as error:
        raise DataError(f"{path}, column {field.name!r}: {error}", column=field.name) from None
