"""Results for each row of a table that may not fit in memory: to a file, or left on a cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import IO, Any, TypeAlias

from tildefit.runtime.errors import DataError, OptionError, without_warnings
from tildefit.runtime.libraries import pa, pd
from tildefit.runtime.progress import report
from tildefit.tables.files import PathLike
from tildefit.tables.opening import cluster_of, stream_of
from tildefit.tables.roles import Role
from tildefit.tables.table import Table, kinds_in_files
from tildefit.tables.writing import write_pieces

Out: TypeAlias = PathLike | IO[bytes] | None
Local: TypeAlias = Callable[[Any], Any]
"""From a table in memory to a Series or a DataFrame, row for row."""


def is_piecewise(table: Table, out: Out) -> bool:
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
        if out is not None:
            raise OptionError("out= is for files; write the result with the engine's own methods")
        with without_warnings():
            example = apply(_no_rows(cluster.sample(list(roles) or table.names[:1], {})))
        return cluster.transformed(
            partial(_quietly, apply), list(roles) or table.names[:1], example, replace
        )
    assert out is not None
    write_pieces(_pieces(apply, table, roles, keep, replace), out)
    return None


def _no_rows(sample: Any) -> Any:
    return sample[:0] if isinstance(sample, pd.DataFrame) else sample


def _quietly(function: Local, piece: Any) -> Any:
    with without_warnings():
        return function(piece)


def _as_frame(function: Local, piece: Any) -> pd.DataFrame:
    return pd.DataFrame(function(piece))


def _pieces(
    apply: Local, table: Table, roles: Mapping[str, Role], keep: Sequence[str], replace: bool
) -> Iterator[pd.DataFrame]:
    stream, names = stream_of(table), list(dict.fromkeys([*roles, *keep])) or table.names[:1]
    for done, (piece, start) in enumerate(
        stream.pieces(names, kinds_in_files(roles)) if stream else [(table.data, 0)], 1
    ):
        try:
            results = apply(piece).reset_index(drop=True)
        except DataError as error:
            raise error.moved_down(start) from None
        if clash := None if replace else next((x for x in keep if x in results.columns), None):
            raise OptionError(f"keep= has {clash!r}, which is also the name of a result")
        kept = {x: results[x] if x in results.columns else _series(piece, x) for x in keep}
        report(done, done + 1)
        yield pd.DataFrame(kept) if replace else pd.concat([pd.DataFrame(kept), results], axis=1)


def _series(piece: Any, name: str) -> Any:
    column = piece[name]
    if isinstance(column, pa.ChunkedArray):  # so that each piece has one type, whatever it holds
        return column.to_pandas(types_mapper=pd.ArrowDtype)
    return pd.Series(column).reset_index(drop=True)
