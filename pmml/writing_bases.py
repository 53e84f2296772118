"""The columns of `poly`, `bs` and `ns`, as arithmetic on what training learned."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from tildefit.formula.functions.bases import spline_basis
from tildefit.pmml.writing_expressions import Written, constant
from tildefit.pmml.writing_fields import FieldBook


def polynomials(book: FieldBook, x: Written, settings: Mapping[str, Any]) -> list[Written]:
    """Orthogonal ones follow the three-term recurrence, with a field for each degree."""
    if settings["raw"]:
        return [x, *(book.call("pow", x, constant(k + 1)) for k in range(1, settings["degree"]))]
    norms = settings["norms"]
    found = [constant(0), constant(1 / norms[0])]
    for center, (norm, next_norm) in zip(settings["centers"], pairwise(norms), strict=True):
        lifted = book.call("*", book.call("-", x, constant(center)), found[-1])
        rest = book.call("-", lifted, book.call("*", constant(norm), found[-2]))
        found.append(book.named(book.call("/", rest, constant(next_norm))))
    return found[2:]


def splines(book: FieldBook, x: Written, settings: Mapping[str, Any]) -> list[Written]:
    """Each column by Horner's rule, with coefficients that depend on the piece."""
    knots, boundary = settings["knots"] or (), settings["Boundary.knots"]
    degree, is_natural = settings.get("degree", 3), "degree" not in settings
    basis = spline_basis(knots, boundary, degree, settings["intercept"], is_natural)
    margins = list(pairwise([-math.inf, *basis.breaks.tolist(), math.inf]))

    def by_piece(values: Sequence[float]) -> Written:
        bins = [(v, *ends, "closedOpen") for v, ends in zip(values, margins, strict=True) if v]
        return book.binned(x, bins, 0.0) if bins else constant(0)

    t, columns = book.named(book.call("-", x, by_piece(basis.origins.tolist()))), []
    for *lower, highest in basis.coefficients.tolist():
        column = by_piece(highest)
        for coefficients in reversed(lower):
            column = book.call("+", book.call("*", column, t), by_piece(coefficients))
        columns.append(column)
    return columns
