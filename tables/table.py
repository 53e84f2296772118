"""A user's table, whatever library it comes from, cut into blocks of rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import pairwise
from typing import Any

from tildefit.runtime.arrays import Ints
from tildefit.runtime.errors import DataError, suggestion
from tildefit.runtime.libraries import pa, pd
from tildefit.runtime.threads import thread_count
from tildefit.tables.blocks import Blocks
from tildefit.tables.columns import Column, Factor, Matrix, take
from tildefit.tables.decoding import Stored, decode, is_from, length_of, store, time_zone
from tildefit.tables.files import File, Kinds, is_path, matrix_kind
from tildefit.tables.files_columns import FileColumns
from tildefit.tables.roles import Role

# Large enough that threads seldom meet at the GIL, small enough to stay in the cache.
BLOCK_ROWS = 2**17

_KINDS_IN_FILES = {"factor": "text", "number": "number", "time": "date"}


@dataclass(frozen=True, eq=False)
class Rows:
    """One block of a table. `start` is the position of its first row."""

    start: int
    count: int
    columns: Mapping[str, Column]

    def part(self, start: int, stop: int) -> Rows:
        columns = {name: take(column, slice(start, stop)) for name, column in self.columns.items()}
        return Rows(self.start + start, stop - start, columns)


class Table:
    """Named columns of one length. A column is not looked at until it is asked for.

    A table made from another shares what that has read from files, and can be changed apart.
    """

    def __init__(self, data: Any) -> None:
        if isinstance(data, Table):
            vars(self).update(vars(data), _stored=dict(data._stored))
            return
        self.index: pd.Index | None = None
        if is_from("polars", data) and hasattr(data, "collect"):
            data = data.collect()
        if isinstance(data, File) or is_path(data):
            data = FileColumns(data)
            labels = data.source.names
        elif isinstance(data, pd.DataFrame):
            labels, self.rows, self.index = data.columns.tolist(), len(data), data.index
        elif isinstance(data, Mapping):
            labels, self.rows, self.index = list(data), _common_length(data), _common_index(data)
        elif is_from("polars", data) and hasattr(data, "columns"):
            labels, self.rows = data.columns, len(data)
        else:
            data = _as_arrow(data)
            labels, self.rows = data.column_names, len(data)
        self.data: Any = data
        self.names = [str(label) for label in labels]
        self._labels = dict(zip(self.names, labels, strict=True))
        self._repeated = {name for name, count in Counter(self.names).items() if count > 1}
        self._stored: dict[str, Stored] = {}
        self._whole: tuple[Table, Ints] | None = None
        self._from_files: dict[int, Stored] = {}

    @cached_property
    def rows(self) -> int:
        """Files know this once a column is loaded. Before that, it costs a pass."""
        return len(self.data)

    def add(self, name: str, values: Any) -> None:
        """Attach a column that the user gave beside the table."""
        with _about(name):
            foreign = isinstance(values, pd.Series) and self.index is not None
            if foreign and not values.index.equals(self.index):
                raise DataError("its index is not the data's; align it, or pass an array")
            self._stored[name] = store(values)
            if (length := length_of(self._stored[name])) != self.rows:
                raise DataError(f"it has {length:,} values for {self.rows:,} rows")

    def subset(self, rows: Ints) -> Table:
        """A table of some rows. Its columns, too, are only looked at when they are asked for."""
        result = copy(self)
        result.rows, result.index, result._whole = len(rows), None, (self, rows)
        result._stored = {name: _taken(stored, rows) for name, stored in self._stored.items()}
        return result

    def set_aside(self, name: str) -> None:
        """Keep a column out of `.`, as it serves another purpose."""
        self.names = [other for other in self.names if other != name]

    def has(self, name: str) -> bool:
        return name in self._labels or name in self._stored

    def require(self, name: str) -> None:
        """Refuse a name that is not that of exactly one column."""
        if name in self._repeated:
            raise DataError(f"more than one column is named {name!r}", column=name)
        if not self.has(name):
            raise DataError(f"no column {name!r}{suggestion(name, self.names)}", column=name)

    def load(self, names: Iterable[str], kinds: Kinds | None = None) -> dict[str, Any]:
        """Read from files, in one go, those of these columns that have not been read yet."""
        if not isinstance(self.data, FileColumns):
            return {}
        return self.data.load([name for name in names if name not in self._stored], kinds)

    def _stored_for(self, roles: Mapping[str, Role]) -> dict[str, Stored]:
        """A file's text is read by its role: `007` stays `007` if training saw text."""
        loaded = self.load(roles, kinds_in_files(roles))
        return {x: self._kept(x, loaded[x]) if x in loaded else self.stored(x) for x in roles}

    def _kept(self, name: str, array: Any) -> Stored:
        if id(array) not in self._from_files:  # `data` keeps each array alive
            with _about(name):
                self._from_files[id(array)] = store(array)
        stored, table, picks = self._from_files[id(array)], self, []
        while table._whole:
            table, rows = table._whole
            picks.append(rows)
        return reduce(_taken, reversed(picks), stored)

    def stored(self, name: str) -> Stored:
        if name not in self._stored:
            self.require(name)
            if isinstance(self.data, FileColumns):
                return self._kept(name, self.data[name])
            if self._whole:
                self._stored[name] = _taken(self._whole[0].stored(name), self._whole[1])
            else:
                with _about(name):
                    self._stored[name] = store(self.data[self._labels[name]])
        return self._stored[name]

    def is_readable(self, name: str) -> bool:
        """Whether a column has a type that a formula can use."""
        self.require(name)
        self.load([name])  # a stray cell is an error, not a reason to pass a column over
        try:
            self.stored(name)
        except DataError:
            return False
        return True

    def holds_numbers(self, name: str) -> bool:
        return self.is_readable(name) and self.role(name).kind == "number"

    def role(self, name: str) -> Role:
        stored = self.stored(name)
        return Role.of(decode(stored, slice(0, 0)), time_zone(stored))

    def no_rows(self, roles: Mapping[str, Role]) -> Rows:
        """An empty block, on which a formula shows its types and widths at no cost."""
        return read_rows(self._stored_for(roles), roles, slice(0, 0))

    def blocks(self, roles: Mapping[str, Role], threads: int | None = None) -> Blocks[Rows]:
        """The named columns, each in its role."""
        stored = self._stored_for(roles)
        cuts = Blocks(list(_cuts(self.rows)), thread_count(threads))
        return cuts.map(partial(read_rows, stored, roles))


def kinds_in_files(roles: Mapping[str, Role]) -> Kinds:
    kinds = {x: kind for x, role in roles.items() if (kind := _KINDS_IN_FILES.get(role.kind))}
    return kinds | {
        x: matrix_kind(role.width) for x, role in roles.items() if role.kind == "matrix"
    }


def _taken(stored: Stored, rows: Ints) -> Stored:
    return take(stored, rows) if isinstance(stored, Factor | Matrix) else stored.take(rows)


def _cuts(rows: int) -> Iterable[slice]:
    """Equal blocks, an even number of them. They depend on the row count and on nothing else."""
    count = 1 if rows <= BLOCK_ROWS // 8 else 2 * -(-rows // (2 * BLOCK_ROWS))
    return (slice(a, b) for a, b in pairwise(rows * i // count for i in range(count + 1)))


def read_rows(stored: Mapping[str, Stored], roles: Mapping[str, Role], cut: slice) -> Rows:
    columns = {}
    for name, role in roles.items():
        with _about(name, cut.start):
            columns[name] = role.impose(decode(stored[name], cut, role.zone))
    return Rows(cut.start, cut.stop - cut.start, columns)


@contextmanager
def _about(name: str, first_row: int | None = None) -> Iterator[None]:
    """Add the column's name, and the row's place in the whole table, to an error."""
    try:
        yield
    except DataError as error:
        row, where = error.row, ""
        if row is not None and first_row is not None:
            row += first_row
            where = f" in row {row}"
        raise DataError(f"column {name!r}: {error.message}{where}", column=name, row=row) from None


def _as_arrow(data: Any) -> Any:
    if not hasattr(data, "__arrow_c_stream__") or isinstance(data, pd.Series):
        raise DataError(
            "data must be a pandas, Polars or Arrow table, or a dict of columns,"
            f" or a file's path, not a {type(data).__name__}"
        )
    return data if isinstance(data, pa.Table) else pa.table(data)


def _common_length(columns: Mapping[Any, Any]) -> int:
    lengths: dict[int, Any] = {}
    for name, values in columns.items():
        shape = getattr(values, "shape", None)
        if not shape and (shape == () or isinstance(values, str) or not hasattr(values, "__len__")):
            raise DataError(f"column {name!r} is a single value; put it in a list", column=name)
        lengths.setdefault(shape[0] if shape else len(values), name)
    if len(lengths) > 1:
        found = ", ".join(f"{name!r} has {length:,}" for length, name in lengths.items())
        raise DataError(f"the columns differ in their number of rows: {found}")
    return next(iter(lengths), 0)


def _common_index(columns: Mapping[Any, Any]) -> pd.Index | None:
    """Rows are matched by position, which is only safe for Series that share an index."""
    series = {name: values for name, values in columns.items() if isinstance(values, pd.Series)}
    index = next((values.index for values in series.values()), None)
    for name, values in series.items():
        if not values.index.equals(index):
            raise DataError(
                f"column {name!r} has another index than {next(iter(series))!r};"
                " align them, or pass arrays",
                column=name,
            )
    return index
