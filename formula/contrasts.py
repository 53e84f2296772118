"""R's contrasts: how the levels of a factor become columns."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tildefit.matrix.column_map import ColumnMap
from tildefit.runtime.errors import FormulaError, suggestion
from tildefit.scaling.polynomials import lanczos


class Contrast(NamedTuple):
    """Each takes the position of the baseline too, which only treatment contrasts use."""

    matrix: Callable[[int, int], ColumnMap]
    """Levels by columns, from the number of levels."""
    suffixes: Callable[[Sequence[str], int], list[str]]
    is_dense: bool = False


def _treatment(levels: int, base: int) -> ColumnMap:
    columns = np.arange(levels - 1)
    return ColumnMap(
        columns + (columns >= base), columns, np.ones(levels - 1), (levels, levels - 1)
    )


def _sum(levels: int, _base: int) -> ColumnMap:
    columns = np.arange(levels - 1)
    sources = np.append(columns, np.full(levels - 1, levels - 1))
    values = np.repeat([1.0, -1.0], levels - 1)
    return ColumnMap(sources, np.tile(columns, 2), values, (levels, levels - 1))


def _helmert(levels: int, _base: int) -> ColumnMap:
    return ColumnMap.of((np.diag(np.arange(1.0, levels + 1)) - np.tri(levels).T)[:, 1:])


def _polynomial(levels: int, _base: int) -> ColumnMap:
    _, _, basis = lanczos(np.linspace(-1, 1, levels), np.ones(levels), levels - 1)
    return ColumnMap.of(basis[1:].T)


def _all_but_base(names: Sequence[str], base: int) -> list[str]:
    return [*names[:base], *names[base + 1 :]]


def _numbers(names: Sequence[str], _base: int) -> list[str]:
    return [str(number) for number in range(1, len(names))]


def _degrees(names: Sequence[str], _base: int) -> list[str]:
    return [".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, len(names)))][: len(names) - 1]


MOST_POLYNOMIAL_LEVELS = 95  # as in R

CONTRASTS = {
    "treatment": Contrast(_treatment, _all_but_base),
    "SAS": Contrast(_treatment, _all_but_base),
    "sum": Contrast(_sum, _numbers),
    "helmert": Contrast(_helmert, _numbers, is_dense=True),
    "poly": Contrast(_polynomial, _degrees, is_dense=True),
}


def contrast_named(typed: str) -> str:
    """The table's name for `contr.sum`, `sum` or `Sum`."""
    for name in CONTRASTS:
        if typed.casefold().removeprefix("contr.") == name.casefold():
            return name
    known = [f"contr.{name}" for name in CONTRASTS]
    hint = suggestion(typed, [*CONTRASTS]) or f"; choose from {', '.join(known)}"
    raise FormulaError(f"no contrast {typed!r}{hint}")
