"""Results for each row of a table that may not fit in memory: to a file, or left on a cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import IO, Any, TypeAlias

from tildefit.runtime.errors import DataError, OptionError, without_warnings
from tildefit.runtime.libraries import pa, pd
from tildefit.runtime.progress import report
from tildefit.tables.decoding import is_from
from tildefit.tables.files import Kinds, PathLike
from tildefit.tables.files_columns import FileColumns
from tildefit.tables.opening import cluster_of, stream_of
from tildefit.tables.roles import Role
from tildefit.tables.streams import Stream
from tildefit.tables.table import Table, kinds_in_files
from tildefit.tables.writing import write_pieces

Out: TypeAlias = PathLike | IO[bytes] | None
Local: TypeAlias = Callable[[Any], Any]
"""From a table in memory to a Series or a DataFrame, row for row."""


def is_piecewise(table: Table, out: Out, keep: Sequence[str] = ()) -> bool:
    if out is None and len(keep):
        raise OptionError("keep= names the columns that go to out=, which was not given")
    return out is not None or cluster_of(table) is not None


def piecewise(
    function: Local,
    table: Table,
    roles: Mapping[str, Role],
    out: Out,
    keep: Sequence[str] = (),
    replace: bool = False,
) -> Any:
    """`roles` are of the columns that the function reads. `keep` goes to `out` beside the results.

    With `replace`, the results take the place of the columns that they are named after.
    """
    keep = table.names if replace else [keep] if isinstance(keep, str) else list(keep)
    for name in (*roles, *keep):
        table.require(name)
    apply = partial(_as_frame, function)
    if cluster := cluster_of(table):
        if out is not None or (keep and not replace):
            raise OptionError(
                "out= and keep= are for files; write the result with the engine's own methods"
            )
        with without_warnings():
            example = apply(_no_rows(cluster.sample(list(roles) or table.names[:1], {})))
        return cluster.transformed(
            partial(_quietly, apply), list(roles) or table.names[:1], example, replace
        )
    assert out is not None
    write_pieces(_pieces(apply, table, roles, keep, replace), out)
    return None


def _no_rows(sample: Any) -> Any:
    return sample.iloc[:0] if isinstance(sample, pd.DataFrame) else sample


def _quietly(function: Local, piece: Any) -> Any:
    with without_warnings():
        return function(piece)


def _as_frame(function: Local, piece: Any) -> pd.DataFrame:
    return pd.DataFrame(function(piece))


def _pieces(
    apply: Local, table: Table, roles: Mapping[str, Role], keep: Sequence[str], replace: bool
) -> Iterator[pd.DataFrame]:
    pieces: Iterable[tuple[Table, int]] = [(table, 0)]
    if stream := stream_of(table):
        names = list(dict.fromkeys([*roles, *keep])) or table.names[:1]
        kinds = _kinds(stream, names, roles)
        pieces = ((Table(piece), start) for piece, start in stream.pieces(names, kinds))
    for done, (piece, start) in enumerate(pieces, 1):
        try:
            results = apply(piece).reset_index(drop=True).rename(columns=str)
        except DataError as error:
            raise error.moved_down(start) from None
        if clash := None if replace else next((x for x in keep if x in results.columns), None):
            raise OptionError(f"keep= has {clash!r}, which is also the name of a result")
        columns = _copied(piece, [x for x in keep if x not in results.columns]) | dict(results)
        report(done, done + bool(stream))
        yield pd.DataFrame({x: columns[x] for x in (keep if replace else columns)}, copy=False)


def _kinds(stream: Stream, names: Sequence[str], roles: Mapping[str, Role]) -> Kinds:
    """A column that is only passed along stays text if it is unclear how else to read it."""
    kinds = dict(kinds_in_files(roles))
    while True:
        try:
            stream.schema(names, kinds)
        except DataError as error:
            if error.column is None or error.column in roles or error.column in kinds:
                raise
            kinds[error.column] = "text"
        else:
            return kinds


def _copied(table: Table, names: Sequence[str]) -> dict[str, Any]:
    if isinstance(table.data, FileColumns):
        columns = table.data.to_copy(names)
    else:
        columns = {name: table.data[table._labels[name]] for name in names}
    return {name: _series(name, column) for name, column in columns.items()}


def _series(name: str, column: Any) -> Any:
    if is_from("polars", column):
        column = column.to_arrow()
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column.to_pandas(types_mapper=_steady_type).reset_index(drop=True)
    if len(getattr(column, "shape", ())) > 1:
        raise DataError(f"column {name!r} is a matrix, which a file cannot hold", column=name)
    return pd.Series(column).reset_index(drop=True)


def _steady_type(kind: pa.DataType) -> Any:
    """Left to itself, pandas would choose by whether a piece has a missing value."""
    tests = pa.types.is_integer, pa.types.is_boolean, pa.types.is_string, pa.types.is_date
    is_unsteady = any(test(kind) for test in tests) or pa.types.is_decimal(kind)
    return pd.ArrowDtype(kind) if is_unsteady else None
