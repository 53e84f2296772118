"""A model as a table of multipliers, whatever contrasts it was fitted with.

The linear predictor splits in one way into differences from the base levels. With two factors:

    f(a, b)  =  f(a₀, b₀)  +  [f(a, b₀) - f(a₀, b₀)]  +  [f(a₀, b) - f(a₀, b₀)]  +  [the rest]

There is a piece for each set of factors, and it goes to the first term that holds them all. So
`a * b` shows the four apart, and in `a + a:b` the interaction has the last two. The slope of each
product of numbers splits in the same way, on its own.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import combinations, product
from typing import Any

import numpy as np

from tildefit.formula.schema import INTERCEPT, Schema, Term
from tildefit.inference import confidence, warn_if_too_wide
from tildefit.runtime.arrays import Mask
from tildefit.runtime.errors import OptionError
from tildefit.runtime.libraries import pd
from tildefit.stats.glm import Solution
from tildefit.stats.significance import freedom_of, wald_interval


def relativities(schema: Schema, solution: Solution, level: float) -> pd.DataFrame:
    from scipy import sparse

    if (link := solution.family.link.name) not in ("log", "logit"):
        raise OptionError(f"relativities need the log or the logit link, not the {link} link")
    level = confidence(level)
    warn_if_too_wide(solution)
    terms = [Term(INTERCEPT, (), frozenset(), range(1))] * schema.intercept + schema.terms
    none = sparse.csr_array((0, schema.width))
    contrasts = sparse.csr_array(sparse.vstack([none, *_contrasts(schema, terms)], "csr"))
    contrasts.eliminate_zeros()

    estimates = np.where(_is_open(contrasts, solution), np.nan, contrasts @ solution.coefficients)
    if solution.covariance:
        std_err = np.sqrt(solution.dispersion * solution.covariance.of_rows(contrasts))
    else:
        std_err = np.where(np.diff(contrasts.indptr), np.nan, 0.0)
    interval = wald_interval(estimates, std_err, freedom_of(solution), level)
    names = [name for term in terms for name in _names(schema, term)]
    table = pd.DataFrame([x[1:] for x in names], [x[0] for x in names], ["term", "level"])
    with np.errstate(over="ignore"):
        relativity, lower, upper = np.exp([estimates, *interval])
    return table.assign(relativity=relativity, lower=lower, upper=upper)


def _contrasts(schema: Schema, terms: Sequence[Term]) -> Iterator[Any]:
    """For each term, its combinations of levels by the columns of the design."""
    numbers = [frozenset(i for i in x.variables if not schema.variables[i].levels) for x in terms]
    families = defaultdict(list)
    for own, term in zip(numbers, terms, strict=True):
        families[own].append(term)
    claimed = set()
    for own, term in zip(numbers, terms, strict=True):
        factors = [i for i in term.variables if i not in own]
        subsets = (x for size in range(len(factors) + 1) for x in combinations(factors, size))
        pieces = [piece for x in subsets if (piece := own.union(x)) not in claimed]
        claimed.update(pieces)
        yield sum(
            _piece(schema, piece, term, source)
            for piece in pieces
            for source in families[own]
            if piece.issubset(source.variables)
        )


def _piece(schema: Schema, varied: frozenset[int], term: Term, source: Term) -> Any:
    """What the columns of `source` give to one piece, in each of the rows of `term`."""
    from scipy import sparse

    def along(i: int) -> Any:
        variable = schema.variables[i]
        ones = sparse.csr_array(np.ones((variable.size if i in term.variables else 1, 1)))
        if i not in source.variables:
            return ones
        coding = variable.coding(i in source.all_levels or not variable.levels).csr
        if not variable.levels:
            return coding
        base = ones @ coding[[variable.base]]
        return coding - base if i in varied else base

    # The first variable varies fastest, in the rows and in the columns.
    each = map(along, sorted({*term.variables, *source.variables}, reverse=True))
    own = reduce(lambda a, b: sparse.kron(a, b, "csr"), each, sparse.csr_array([[1.0]]))
    placed = own.data, own.indices + source.columns.start, own.indptr
    return sparse.csr_array(placed, (own.shape[0], schema.width))


def _is_open(contrasts: Any, solution: Solution) -> Mask:
    """The rows that need an aliased coefficient, unless the data determine them all the same."""
    sizes, tolerance = abs(contrasts), 1e-3 if solution.is_iterative else 1e-8
    is_seen = np.abs(contrasts @ solution.probe) > tolerance * (sizes @ np.abs(solution.probe))
    return np.asarray(is_seen & (sizes @ solution.aliased.astype(np.float64) > 0))


def _names(schema: Schema, term: Term) -> Iterator[tuple[str, str, str]]:
    """For each row: its name as a column would have it, its term, and its levels."""
    variables = [schema.variables[i] for i in term.variables]
    for backwards in product(*(x.column_suffixes(all_levels=True) for x in variables[::-1])):
        levels = backwards[::-1]
        name = ":".join(x.label + level for x, level in zip(variables, levels, strict=True))
        yield name or term.label, term.label, ":".join(filter(None, levels))
