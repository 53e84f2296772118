"""Functions that pass values on, choose between them or bind them together."""

from dataclasses import replace

import numpy as np

from tildefit.formula.functions.kinds import NA, Anything, Numbers, Single, Truths, Values, numbers
from tildefit.formula.functions.signature import Excuse, Function, Site, parameters_of
from tildefit.formula.syntax import Name, Node
from tildefit.runtime.arrays import Floats, Mask
from tildefit.runtime.errors import FormulaError
from tildefit.tables.columns import Column, Factor, Logical, Matrix, Times, is_missing
from tildefit.tables.levels import as_factor, as_texts, relabel
from tildefit.tables.plans import Plan, done


def _identity(x: Anything) -> Column:
    """The value itself. Within it, operators do arithmetic."""
    return x


def _offset(x: Numbers) -> Floats:
    """A term whose coefficient is fixed at 1."""
    return x


def _is_missing(x: Anything) -> Logical:
    """Whether the value is missing."""
    return Logical(is_missing(x).astype(np.float64))


def _ifelse(test: Truths, yes: Single, no: Single) -> Column:
    """`yes` where the test holds, and `no` where it fails. The other one may be missing."""
    if not isinstance(yes, Factor | Times) and not isinstance(no, Factor | Times):
        chosen = np.where(test == 1, numbers(yes), np.where(test == 0, numbers(no), np.nan))
        return Logical(chosen) if isinstance(yes, Logical) and isinstance(no, Logical) else chosen
    a, b = as_factor(yes), as_factor(no)
    shifted = b.per_row(len(a.levels) + np.arange(len(b.levels)), -1, np.intp)
    codes = np.where(test == 1, a.codes, np.where(test == 0, shifted, -1))
    names = as_texts([*a.levels, *b.levels])
    return relabel(Factor(codes, names), names)


def _chose_missing(_result: Column, test: Floats, yes: Column, no: Column) -> Mask:
    return np.asarray((test == 1) & (yes is NA) | (test == 0) & (no is NA))


def _cbind(*columns: Numbers, suffixes: Values = ()) -> Matrix:
    """Columns side by side. As a response: successes and failures."""
    if len(suffixes) != len(columns):
        raise FormulaError("cbind() needs columns, not constants")
    return Matrix(np.stack(np.broadcast_arrays(*columns)).T, [str(name) for name in suffixes])


def _name_columns(site: Site) -> Plan[Node]:
    if site.settings["suffixes"]:
        return done(site.call)
    names = tuple(
        keyword or (node.name if isinstance(node, Name) else "")
        for keyword, node in zip(site.call.keywords, site.call.arguments, strict=True)
    )
    return done(site.rewritten("cbind", *site.call.arguments, suffixes=names))


_COLUMNS, _SUFFIXES = parameters_of(_cbind)

FUNCTIONS = {
    "I": Function.of(_identity),
    "offset": Function.of(_offset),
    "is.na": Function.of(_is_missing),
    "ifelse": Function.of(_ifelse, excuse=Excuse("set to NA", _chose_missing)),
    "cbind": replace(
        Function.of(_cbind, learn=_name_columns),
        parameters=(replace(_COLUMNS, takes_any_name=True), _SUFFIXES),
    ),
}
