"""CSV and TSV files as a source of typed columns."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tildefit.runtime.errors import DataError
from tildefit.runtime.threads import map_in_order, usable_cpus
from tildefit.tables.files import File, Kinds, Source, connection
from tildefit.tables.files_cells import Cells, Doubt, Reader, Reading, decimal_marks
from tildefit.tables.files_layout import Layout


class TextSource(Source):
    def __init__(self, file: File, paths: Sequence[str]) -> None:
        with connection() as database:
            self._layouts = [Layout.of(path, file, database) for path in paths]
        super().__init__(file, paths, [layout.names for layout in self._layouts])
        self._reader = Reader(file, _likely_decimal(self._layouts))
        self._readings: dict[tuple[str, str | None], Reading] = {}

    def count(self) -> int:
        self._check()
        return sum(len(batch) for layout in self._layouts for batch in layout.scan([]))

    def read(self, columns: Sequence[str], kinds: Kinds | None = None) -> pa.Table:
        def values(name: str, cells: Cells) -> Any:
            with self._about(name):
                return self._reader.read(cells, self._kind(name, kinds))[1]

        return self._whole(columns, values)

    def read_to_copy(self, columns: Sequence[str]) -> pa.Table:
        def values(name: str, cells: Cells) -> Any:
            try:
                return self._reader.read(cells, self._kind(name, None))[1]
            except Doubt:
                return cells

        return self._whole(columns, values)

    def _whole(self, columns: Sequence[str], values: Callable[[str, Cells], Any]) -> pa.Table:
        batches = list(self._cells(columns))
        texts = {x: pa.chunked_array([batch[x] for batch in batches], pa.string()) for x in columns}
        del batches  # so that each column's text is freed as soon as it is read
        arrays = map_in_order(lambda x: values(x, texts.pop(x)), list(texts), usable_cpus())
        return pa.table(dict(zip(dict.fromkeys(columns), arrays, strict=True)))

    def schema(self, columns: Sequence[str], kinds: Kinds | None = None) -> pa.Schema:
        return pa.schema({name: x.type for name, x in self._settled(columns, kinds).items()})

    def batches(
        self, columns: Sequence[str], kinds: Kinds | None = None
    ) -> Iterator[pa.RecordBatch]:
        readings, start = self._settled(columns, kinds), 0
        for batch in self._cells(columns):
            arrays = {}
            for name, reading in readings.items():
                with self._about(name, start):
                    arrays[name] = self._reader.convert(self._reader.cleaned(batch[name]), reading)
            start += len(batch)
            yield pa.record_batch(arrays) if arrays else batch

    def _settled(self, columns: Sequence[str], kinds: Kinds | None) -> dict[str, Reading]:
        """Each column's reading, found without holding the column."""
        keys = {name: (name, self._kind(name, kinds)) for name in columns}
        lacking = [name for name, key in keys.items() if key not in self._readings]
        found = dict.fromkeys(lacking, Reading("empty"))
        twofold: set[str] = set()
        start = 0
        for batch in self._cells(lacking) if lacking else ():
            for name in lacking:
                # Only whole numbers can still turn out to be something else.
                if found[name].kind in ("empty", "integer"):
                    with self._about(name, start):
                        try:
                            now = self._revised(found[name], batch[name], keys[name][1])
                        except Doubt as doubt:
                            if not doubt.is_open:
                                raise
                            twofold.add(name)
                        else:
                            found[name] = now
            start += len(batch)
        for name in sorted(twofold):
            if found[name].kind in ("empty", "integer"):
                found[name] = self._from_distinct(name, keys[name][1])
        self._readings |= {keys[name]: reading for name, reading in found.items()}
        return {name: self._readings[key] for name, key in keys.items()}

    def _revised(self, known: Reading, cells: Cells, kind: str | None) -> Reading:
        now = self._reader.read(cells, kind if known.kind == "empty" else "number")[0]
        keeps = now.kind == "empty" or (now.kind == known.kind and not now.form)
        return known if keeps else now

    def _from_distinct(self, name: str, kind: str | None) -> Reading:
        """For a column that no single batch settles."""
        parts = [pc.unique(batch[name]) for batch in self._cells([name])]
        try:
            return self._reader.read(pa.chunked_array(parts), kind)[0]
        except Doubt as doubt:
            raise _refusal(self.paths[0], name, doubt, None) from None

    def _kind(self, name: str, kinds: Kinds | None) -> str | None:
        return self.file.types.get(name) or (kinds or {}).get(name)

    def _cells(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        columns = list(dict.fromkeys(columns))
        self._check(columns)
        for layout in self._layouts:
            for batch in layout.scan(columns):
                yield batch.rename_columns(columns) if columns else batch.select([])

    @contextmanager
    def _about(self, name: str, start: int = 0) -> Iterator[None]:
        try:
            yield
        except Doubt as doubt:
            row = start + doubt.row
            places = (f"{x.path}, line {at.line}" for x in self._layouts for at in x.rows())
            raise _refusal(
                next(islice(places, row, None), self.paths[0]), name, doubt, row
            ) from None


def _refusal(place: str, name: str, doubt: Doubt, row: int | None) -> DataError:
    cell = doubt.cell[:80]
    quoted = {
        "NAME": json.dumps(name, ensure_ascii=False),
        "CELL": json.dumps(cell, ensure_ascii=False),
    }
    cause = doubt.cause.replace("[CELL]", f"[{quoted['CELL']}]").replace(
        "{NAME", "{" + quoted["NAME"]
    )
    return DataError(f"{place}, column {name!r}: {cell!r} {cause}", column=name, row=row)


def _likely_decimal(layouts: Sequence[Layout]) -> str | None:
    """What the other columns show. Failing that, semicolons hint at a land of decimal commas."""
    marks = decimal_marks([cell for x in layouts for row in x.head for cell in row.cells])
    if marks:
        return marks.pop() if len(marks) == 1 else None
    return None if any(layout.delimiter == ";" for layout in layouts) else "."
