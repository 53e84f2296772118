"""Weighting, choosing and combining the columns of a matrix, which stays sparse if it is."""

from functools import partial
from typing import Annotated, Any

import numpy as np

from tildefit.formula.functions.kinds import Flag, Kind, Unsuitable, Word, whole
from tildefit.formula.functions.signature import Function, Site
from tildefit.formula.syntax import Node
from tildefit.matrix.block import Block
from tildefit.matrix.column_map import ColumnMap
from tildefit.matrix.principal_axes import principal_axes, require_room
from tildefit.runtime.arrays import Floats
from tildefit.runtime.errors import DataError
from tildefit.scaling.term_counts import ClassCounts, TermCounts
from tildefit.tables.columns import Column, Factor, Matrix, take, zeroed_sums
from tildefit.tables.levels import as_factor
from tildefit.tables.plans import Plan, ask, through


def _of_type(kind: type, value: Any) -> Any:
    if not isinstance(value, kind):
        raise Unsuitable
    return value


_Matrix = Annotated[Matrix, Kind("a matrix, or cbind() of columns", partial(_of_type, Matrix))]
_Array = Annotated[
    Floats, Kind("what training learned", partial(_of_type, np.ndarray), is_setting=True)
]
_Count = Annotated[int, whole(1, 1_000)]


def _is_sparse(x: Matrix) -> bool:
    return not isinstance(x.values, np.ndarray)


def _as_csr(x: Matrix) -> Any:
    from scipy.sparse import csr_array

    return csr_array(np.atleast_2d(x.values)) if isinstance(x.values, np.ndarray) else x.values


def _complete(x: Matrix) -> Matrix:
    """The rows that are finite throughout, which are the ones to learn from."""
    values: Any = x.values
    if np.isfinite((values.data if _is_sparse(x) else values).sum()):
        return x
    return take(x, np.flatnonzero(zeroed_sums(x) == 0))  # type: ignore[return-value]


def _complete_csr(x: Matrix) -> Any:
    return _as_csr(_complete(x))


def _as_block(x: Matrix) -> Block:
    values: Any = _complete(x).values
    if _is_sparse(x):
        return Block(np.empty((0, values.shape[0])), (), values)
    return Block(np.ascontiguousarray(values.T))


def _with_classes(pair: tuple[Matrix, Column]) -> tuple[Any, Factor]:
    x, response = pair
    if isinstance(response, Matrix):
        raise DataError("mutual information needs a response of one column")
    usable = np.flatnonzero(zeroed_sums(x) == 0)
    return _as_csr(x)[usable], as_factor(take(as_factor(response), usable))


def _require_width(x: Matrix, width: int) -> None:
    if len(x.suffixes) != width:
        raise DataError(f"the matrix has {len(x.suffixes):,} columns, and training saw {width:,}")


def _unit(x: _Matrix) -> Matrix:
    """Each row divided by its length. A row of zeros stays so."""
    values: Any = x.values
    if not _is_sparse(x):
        lengths = np.linalg.norm(values, axis=-1, keepdims=True)
        return Matrix(values / np.where(lengths == 0, 1, lengths), x.suffixes)
    lengths = np.sqrt(values.power(2) @ np.ones(values.shape[1]))
    return _with_entries(
        x, values.data / np.where(lengths == 0, 1, lengths).repeat(np.diff(values.indptr))
    )


def _with_entries(x: Matrix, entries: Floats) -> Matrix:
    old: Any = x.values
    return Matrix(type(old)((entries, old.indices, old.indptr), old.shape), x.suffixes)


def _svd(x: _Matrix, k: _Count, *, unit: Flag = False) -> None:
    """The scores on the first k singular vectors; with `unit`, scaled to length 1 in each row."""


def _pca(x: _Matrix, k: _Count, *, scale: Flag = False) -> None:
    """The first k principal components; with `scale`, of the correlations."""


def _learn_axes(site: Site) -> Plan[Node]:
    x, k, centred = site.empty(), site.settings["k"], site.call.function == "pca"
    assert isinstance(x, Matrix)
    width = len(x.suffixes)
    require_room(site.limits, width, k, site.rows)
    dense, scaled = 0 if _is_sparse(x) else width, site.settings.get("scale", False)
    plan = principal_axes(ColumnMap.identity(width), dense, k, centred, scaled)
    axes = yield from site.over(through(_as_block, plan))
    if not axes.total:
        raise DataError(
            f"{site.typed.label} has no axes: every column is {'constant' if centred else 0}"
        )
    # Beyond the rank, scores would be rounding errors, which a regression would gladly fit.
    loadings = site.array(axes.vectors / axes.divisors[:, None] * (axes.singular_values > 0))
    means = site.array(axes.means) if centred else None
    scores = site.rewritten("project", site.arguments["x"], loadings, means=means)
    return site.rewritten("unit", scores) if site.settings.get("unit") else scores


def _project(x: _Matrix, loadings: _Array, *, means: _Array | None = None) -> Matrix:
    """`(x - means) @ loadings`. Training writes `svd` and `pca` as this."""
    _require_width(x, len(loadings))
    values: Any = x.values
    if means is None:
        return Matrix.numbered(values @ loadings)
    return Matrix.numbered(
        values @ loadings - means @ loadings if _is_sparse(x) else (values - means) @ loadings
    )


def _top(
    x: _Matrix,
    n: Annotated[int, whole(1, 10**6)],
    by: Word | None = None,
    *,
    kept: _Array | None = None,
) -> Matrix:
    """The n most useful columns, by `"variance"`, or by √documents times `"mi"` or `"entropy"`.

    The default is mutual information with the response, or entropy if there is none.
    """
    if kept is None or kept.max(initial=-1) >= len(x.suffixes):
        raise DataError("top() has not learned these columns")
    values: Any = x.values
    chosen = values[:, kept] if _is_sparse(x) else values[..., kept]
    return Matrix(chosen, [x.suffixes[j] for j in kept.tolist()])


def _measured(site: Site, measure: str) -> Plan[tuple[Floats, Floats]]:
    """For each column, the measure and the number of documents."""
    if measure == "mi":
        classes = yield from site.with_response(through(_with_classes, ask(ClassCounts.of)))
        return classes.mutual_information(), classes.documents()
    counts = yield from site.over(through(_complete_csr, ask(TermCounts.of)))
    return getattr(counts, measure)(), counts.documents


def _named(site: Site, parameter: str, name: str, known: tuple[str, ...]) -> str:
    if name not in known:
        raise site.error(f"needs one of {', '.join(known)} for {parameter!r}")
    return name


def _learn_top(site: Site) -> Plan[Node]:
    by = site.settings["by"] or ("mi" if site.response else "entropy")
    measure, documents = yield from _measured(
        site, _named(site, "by", by, ("mi", "entropy", "variance"))
    )
    worth = measure if by == "variance" else measure * np.sqrt(documents)
    # Rounded, so that the blocks cannot decide a tie.
    fractions, exponents = np.frexp(worth)
    worth = np.ldexp(fractions.round(8), exponents)
    kept = np.sort(np.argsort(-worth, kind="stable")[: site.settings["n"]])
    return site.rewritten("top", site.arguments["x"], site.arguments["n"], kept=site.array(kept))


def _weigh(
    x: _Matrix, term: Word = "entropy", cell: Word = "log", *, weights: _Array | None = None
) -> Matrix:
    """Each count's `cell` weight times its column's `term` weight.

    `term` is `"entropy"`, `"mi"` (mutual information with the response), `"idf"` or `"none"`.
    `cell` is `"log"`, which is log2(1 + x), `"binary"` or `"count"`.
    """
    values: Any = x.values
    counts = values.data if _is_sparse(x) else values
    if cell == "log":
        counts = np.log1p(np.where(counts < 0, np.nan, counts)) / np.log(2)
    elif cell == "binary":
        counts = np.abs(np.sign(counts))
    if weights is not None:
        _require_width(x, len(weights))
        counts = counts * (weights.take(values.indices) if _is_sparse(x) else weights)
    return _with_entries(x, counts) if _is_sparse(x) else Matrix(counts, x.suffixes)


def _learn_weights(site: Site) -> Plan[Node]:
    cell = _named(site, "cell", site.settings["cell"], ("log", "binary", "count"))
    term = _named(site, "term", site.settings["term"], ("entropy", "mi", "idf", "none"))
    weights = None if term == "none" else site.array((yield from _measured(site, term))[0])
    return site.rewritten("weigh", site.arguments["x"], term=term, cell=cell, weights=weights)


FUNCTIONS = {
    "svd": Function.learned(_svd, _learn_axes),
    "pca": Function.learned(_pca, _learn_axes),
    "top": Function.of(_top, learn=_learn_top),
    "weigh": Function.of(_weigh, learn=_learn_weights),
    "unit": Function.of(_unit),
    "project": Function.of(_project),
}
