"""Transactions: (row, column, value) records rolled up into a sparse matrix, and back."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tildefit.runtime.errors import (
    DataError,
    FileError,
    MissingValueWarning,
    OptionError,
    counted,
    listing,
    warn,
)
from tildefit.runtime.libraries import pd
from tildefit.runtime.options import refuse_unknown
from tildefit.runtime.storage import Target, read_document, write_document
from tildefit.tables.columns import Level
from tildefit.tables.decoding import decode
from tildefit.tables.files import FEATURES
from tildefit.tables.levels import LevelIndex, as_factor
from tildefit.tables.opening import open_table
from tildefit.tables.roles import Role
from tildefit.tables.table import Table
from tildefit.tables.writing import columns_in_memory

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class RolledUp:
    """`matrix[i, j]` is the sum of the records that have `ids[i]` and `keys[j]`."""

    matrix: csr_array
    ids: pd.Index
    keys: pd.Index
    _value: str

    def key_table(self, name: str = FEATURES) -> pd.DataFrame:
        """Each key, under the name that its column has in a model, if the matrix is `name`."""
        columns = [f"{name}{number}" for number in range(1, len(self.keys) + 1)]
        return self.keys.to_frame().set_axis(columns)

    def save_keys(self, target: Target) -> None:
        """Write JSON to a path or an open file, for `roll_up`'s `keys`."""
        write_document(target, "Keys", self.keys.tolist())

    def to_table(self, name: str = FEATURES) -> dict[str, Any]:
        """The ids and the matrix, as `data`."""
        return _with_matrix({str(self.ids.name): pd.Series(self.ids)}, name, self.matrix)

    def join(self, data: Any, *, on: str | None = None, name: str = FEATURES) -> dict[str, Any]:
        """The columns of `data`, and beside each row the matrix's row for its id, as `data`.

        An id with no records gets zeros. `on` names the ids, if the records named them otherwise.
        """
        from scipy.sparse import csr_array

        table, on = open_table(data), str(self.ids.name) if on is None else on
        table.require(on)
        if _is_text(self.ids):  # so that a file's 007 stays 007
            loaded = table.load([on], {on: "text"})
            own = Table(loaded) if loaded else table
        else:
            own = table
        ids = as_factor(decode(own.stored(on), slice(None)))
        if (missing := np.flatnonzero(ids.codes < 0)).size:
            row = int(missing[0])
            raise DataError(f"column {on!r}: row {row} has no id", column=on, row=row)
        rows = ids.per_row(LevelIndex(self.ids.tolist()).positions(ids.levels), -1, np.int64)
        if len(rows) and len(self.ids) and (rows < 0).all():
            warn(f"no id in {on!r} has any records, whose ids are such as {self.ids.tolist()[0]!r}")
        empty_last = np.append(self.matrix.indptr, self.matrix.indptr[-1])
        shape = len(self.ids) + 1, len(self.keys)
        padded = csr_array((self.matrix.data, self.matrix.indices, empty_last), shape)
        return _with_matrix(columns_in_memory(table), name, padded[rows])

    def records(self) -> pd.DataFrame:
        """A record for each cell that is not zero, by id and then in the order of the keys."""
        ids = self.ids.repeat(np.diff(self.matrix.indptr))
        parts = ids, self.keys.take(self.matrix.indices), self.matrix.data
        frame = pd.DataFrame(dict(enumerate(parts)))
        return frame.set_axis([self.ids.name, self.keys.name, self._value], axis=1)

    def __repr__(self) -> str:
        size = f"{counted(len(self.ids), 'id')}, {counted(len(self.keys), 'key')}"
        return f"<RolledUp {self.ids.name} by {self.keys.name}: {size}, {self.matrix.nnz:,} cells>"


@refuse_unknown
def roll_up(
    data: Any,
    row: str,
    column: str,
    value: str | None = None,
    *,
    keys: Any = None,
    threads: int | None = None,
) -> RolledUp:
    """Sum `value`, or count the records, for each id in `row` and each key in `column`.

    >>> roll_up({"who": [7, 3, 7], "what": ["b", "a", "b"]}, "who", "what").matrix.toarray()
    array([[1., 0.],
           [0., 2.]])

    `keys` fixes the columns: an earlier result, a list, or a file of `save_keys`. Records with
    other keys are left out, with a warning.
    """
    from tildefit.tables.rolling import Cells

    names = [row, column] if value is None else [row, column, value]
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise OptionError(f"row, column and value must name different columns, not {names!r:.200}")
    table, known = open_table(data), None if keys is None else _keys(keys)
    for name in names:
        table.require(name)
    roles = {} if value is None else {value: Role("number")}
    if known is not None and _is_text(known):
        roles[column] = Role("factor")
    table.load(names, {column: "text"} if column in roles else None)
    roles |= {name: table.role(name) for name in (row, column) if name not in roles}
    if matrix_name := next((x for x in (row, column) if roles[x].kind == "matrix"), None):
        raise DataError(f"column {matrix_name!r} is a matrix, not ids", column=matrix_name)
    cells = table.blocks(roles, threads).reduce(partial(Cells.of, row, column, value))
    if cells.unplaced:
        lacking = f"{counted(cells.unplaced, 'record')} with no {row!r} or no {column!r}"
        warn(f"dropped {lacking}", MissingValueWarning)
    matrix, ids, found = cells.assembled()
    if known is not None:
        matrix, found = _under(known, matrix, found, column), known
    matrix.sum_duplicates()
    for array in matrix.data, matrix.indices, matrix.indptr:
        array.flags.writeable = False
    return RolledUp(matrix, ids.rename(row), found.rename(column), value or "count")


def _under(known: pd.Index, matrix: Any, found: pd.Index, column: str) -> Any:
    """The matrix with its columns moved to the places of the known keys."""
    places = LevelIndex(known.tolist()).positions(found.tolist())
    if len(unseen := found[places < 0]):
        warn(
            f"ignored {counted(len(unseen), 'unseen key')} of {column!r}:"
            f" {listing(map(repr, unseen.tolist()))}"
        )
    kept = matrix[:, np.flatnonzero(places >= 0)]
    parts = kept.data, places[places >= 0][kept.indices], kept.indptr
    return type(matrix)(parts, (matrix.shape[0], len(known)))


def _keys(given: Any) -> pd.Index:
    if isinstance(given, RolledUp):
        return given.keys
    if isinstance(given, str | os.PathLike) or hasattr(given, "read"):
        with read_document(given) as (kind, content):
            if kind != "Keys":
                raise FileError(f"keys: the file holds a {kind!r:.50}, not what save_keys writes")
            given = list(content)
    elif isinstance(given, pd.DataFrame) and given.shape[1] == 1:
        given = given.iloc[:, 0]
    keys = given.tolist() if hasattr(given, "tolist") else given
    if not isinstance(keys, list | tuple | range) or not all(
        isinstance(key, Level | np.number) and key == key for key in keys
    ):
        raise OptionError("keys must be an earlier result, a path, or a list of text or numbers")
    index: pd.Index = pd.Index(list(keys))
    if index.has_duplicates:
        raise OptionError(f"keys has {index[index.duplicated()].tolist()[0]!r} more than once")
    return index


def _is_text(labels: pd.Index) -> bool:
    return labels.inferred_type == "string"


def _with_matrix(columns: dict[str, Any], name: str, matrix: Any) -> dict[str, Any]:
    if name in columns:
        raise OptionError(f"there is a column {name!r} already; give the matrix another name=")
    return columns | {name: matrix}
