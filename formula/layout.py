"""Which parts a block has, and how the terms' columns are made from them.

`y ~ a * b + c + x + a:x` needs only two coded parts and no dense one:

    codes of (a, b, c)       gives the intercept, a, b, c and a:b
    codes of a, times x      gives x and a:x

A term is served by any part that has its numbers and at least its factors. Small factors are fused
into one code, since Xᵀ W X costs a pass over the rows for each *pair* of parts.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np

from tildefit.formula.contrasts import CONTRASTS
from tildefit.formula.schema import Schema, Term
from tildefit.matrix.column_map import ColumnMap
from tildefit.runtime.limits import Limits

Numbers: TypeAlias = tuple[tuple[int, int], ...]
"""Columns to multiply, each as a variable and a column of it."""
Factors: TypeAlias = tuple[int, ...]
_Group: TypeAlias = tuple[frozenset[int], list[Factors]]

_WIDEST_REMEMBERED = 200  # columns; only a small fit notices the time that a layout takes
_LARGEST_FUSED = 512  # levels, so that a cross table stays in the cache
_ROWS_PER_CELL = 6  # clearing, merging and folding a cell of a table costs as much as so many rows


class Part(NamedTuple):
    numbers: Numbers
    factors: Factors
    """Their codes are the digits of one code, the first the least significant. So are the
    columns of a sparse matrix, if the first of these is one."""


class _Piece(NamedTuple):
    """The columns of a term that share their numbers."""

    part: Part
    first_column: int
    strides: dict[int, int]
    all_levels: frozenset[int]


@dataclass(frozen=True, eq=False)
class Layout:
    dense: Sequence[Numbers]
    coded: Sequence[Part]
    sparse: Sequence[Part]
    columns: ColumnMap


def lay_out(schema: Schema, limits: Limits, block_rows: int | None) -> Layout:
    """Without `block_rows`, each term has parts of its own, as writing X out needs."""
    if schema.width > _WIDEST_REMEMBERED:
        return _lay_out(schema, limits, block_rows)
    return _remembered(_Shape(schema), limits, block_rows)


class _Shape:
    """Equal for schemas that differ only in names and constants, as those of many groups do."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        variables = tuple(
            (x.size, x.levels is None, x.contrast, x.base, x.sparse) for x in schema.variables
        )
        self.key = variables, schema.interactions, schema.intercept, schema.one_hot

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Shape) and other.key == self.key

    def __hash__(self) -> int:
        return hash(self.key)


@lru_cache(maxsize=32)
def _remembered(shape: _Shape, limits: Limits, block_rows: int | None) -> Layout:
    return _lay_out(shape.schema, limits, block_rows)


def _lay_out(schema: Schema, limits: Limits, block_rows: int | None) -> Layout:
    pieces = [_Piece(Part((), ()), 0, {}, frozenset())] * schema.intercept
    pieces += [piece for term in schema.terms for piece in _pieces(schema, term)]
    sizes = [variable.size for variable in schema.variables]
    is_sparse = [variable.sparse for variable in schema.variables]

    def size(part: Part) -> int:
        return math.prod(sizes[i] for i in part.factors)

    def kind(part: Part) -> int:
        return 0 if not part.factors else 2 if is_sparse[part.factors[0]] else 1

    hosts = {piece.part: piece.part for piece in pieces}
    if block_rows is not None:
        hosts |= _shared([part for part in hosts if kind(part) < 2], sizes, block_rows)
    parts = sorted(dict.fromkeys(hosts.values()), key=kind)
    offsets, width = {}, 0
    for part in parts:
        offsets[part], width = width, width + size(part)
    entries = sum(_entries(schema, piece, hosts[piece.part]) for piece in pieces)
    limits.check("memory", 64 * entries, "the contrasts would take {}")

    codings: dict[tuple[int, bool], ColumnMap] = {}
    mapped = [
        _mapped(schema, piece, hosts[piece.part], offsets[hosts[piece.part]], codings)
        for piece in pieces
    ]
    sources, targets, values = (np.concatenate(x) for x in zip(_NOTHING, *mapped, strict=True))
    return Layout(
        [part.numbers for part in parts if kind(part) == 0],
        [part for part in parts if kind(part) == 1],
        [part for part in parts if kind(part) == 2],
        ColumnMap(sources, targets, values, (width, schema.width)),
    )


_NOTHING = np.arange(0), np.arange(0), np.empty(0)


def _pieces(schema: Schema, term: Term) -> Iterator[_Piece]:
    strides, stride = {}, 1
    for i in term.variables:
        strides[i], stride = stride, stride * schema.variables[i].width(i in term.all_levels)
    sparse = [i for i in term.variables if schema.variables[i].sparse]
    factors = (*sparse, *(i for i in term.variables if schema.variables[i].levels))
    numeric = [i for i in term.variables if i not in factors]
    for columns in product(*(range(schema.variables[i].size) for i in numeric)):
        numbers = tuple(zip(numeric, columns, strict=True))
        first = term.columns.start + sum(strides[i] * column for i, column in numbers)
        own = {i: strides[i] for i in factors}
        yield _Piece(Part(numbers, factors), first, own, term.all_levels | set(sparse))


def _shared(parts: Iterable[Part], sizes: Sequence[int], block_rows: int) -> dict[Part, Part]:
    """The part that is to serve each of these."""
    by_numbers = defaultdict(list)
    for part in parts:
        by_numbers[part.numbers].append(part.factors)

    def size(factors: Iterable[int]) -> int:
        return math.prod(sizes[i] for i in factors)

    groups = {numbers: _widest(wanted, size) for numbers, wanted in by_numbers.items()}
    count = sum(map(len, groups.values()))
    width = sum(size(group) for some in groups.values() for group, _ in some)
    widest = max(width * 1.25, 2 * _LARGEST_FUSED)
    for some in groups.values():
        while len(some) > 1:
            some.sort(key=lambda group: size(group[0]))
            (a, first), (b, second) = some[:2]
            growth = size(a | b) - size(a) - size(b)
            worth_it = growth * width * _ROWS_PER_CELL < (count + 2) * block_rows
            if size(a | b) > _LARGEST_FUSED or width + growth > widest or not worth_it:
                break
            some[:2] = [(a | b, first + second)]
            count, width = count - 1, width + growth
    return {
        Part(numbers, factors): Part(numbers, tuple(sorted(group)))
        for numbers, some in groups.items()
        for group, served in some
        for factors in served
    }


def _widest(wanted: Sequence[Factors], size: Callable[[Iterable[int]], int]) -> list[_Group]:
    """The sets of factors that lie within no other, each with the sets that it is to serve."""
    groups: list[_Group] = []
    holding: dict[int, list[_Group]] = defaultdict(list)
    for factors in sorted(wanted, key=len, reverse=True):
        near = holding[factors[0]] if factors else groups
        if holders := [group for group in near if group[0].issuperset(factors)]:
            min(holders, key=lambda group: size(group[0]))[1].append(factors)
        else:
            groups.append((frozenset(factors), [factors]))
            for i in factors:
                holding[i].append(groups[-1])
    return groups


def _entries(schema: Schema, piece: _Piece, host: Part) -> int:
    def of(i: int) -> int:
        variable, contrasted = schema.variables[i], i in piece.strides and i not in piece.all_levels
        is_dense = contrasted and CONTRASTS[variable.contrast].is_dense
        return variable.size**2 if is_dense else variable.size

    return math.prod(map(of, host.factors))


def _mapped(
    schema: Schema,
    piece: _Piece,
    host: Part,
    offset: int,
    codings: dict[tuple[int, bool], ColumnMap],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The entries of T for a piece: a Kronecker product over the factors of its host."""
    sources, targets, values = np.array([offset]), np.array([piece.first_column]), np.ones(1)
    radix = 1
    for i in host.factors:
        # A factor that the piece lacks sends all its levels to one column, by a stride of 0.
        key = i, i in piece.all_levels or i not in piece.strides
        if key not in codings:
            codings[key] = schema.variables[i].coding(key[1])
        coding = codings[key]
        sources = np.add.outer(radix * coding.sources, sources).ravel()
        targets = np.add.outer(piece.strides.get(i, 0) * coding.targets, targets).ravel()
        values = np.multiply.outer(coding.values, values).ravel()
        radix *= coding.shape[0]
    return sources, targets, values
