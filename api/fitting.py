"""`fit`: from a formula and data to a model."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tildefit.formula.design import UNSEEN
from tildefit.formula.parser import parse_formula
from tildefit.formula.schema import Schema
from tildefit.formula.training import Context, train
from tildefit.formula_text import Formula, text_of
from tildefit.glm import GLM
from tildefit.matrix.batch import Encoded
from tildefit.runtime.errors import (
    ConvergenceWarning,
    DataError,
    FormulaError,
    OptionError,
    choose,
    listing,
    warn,
)
from tildefit.runtime.limits import DEFAULT_LIMITS, Limits
from tildefit.runtime.options import positive, refuse_unknown, whole_number
from tildefit.runtime.threads import serial_blas
from tildefit.stats.families import Family, QuasiBinomial, family_named
from tildefit.stats.glm import fit_glm
from tildefit.stats.newton import Stopping
from tildefit.stats.response import is_binary, prepared
from tildefit.summary import glm_troubles
from tildefit.tables.levels import spell
from tildefit.tables.table import Table


@refuse_unknown
def fit(
    formula: str | Formula,
    data: Any,
    *,
    family: str | None = None,
    link: str | None = None,
    power: float | None = None,
    weights: Any = None,
    unseen: str = "error",
    max_iter: int = 100,
    tol: float = 1e-7,
    params: Mapping[str, Any] | None = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
    seed: int = 0,
    threads: int | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> GLM:
    """Fit a generalised linear model.

    >>> data = {"y": [2, 4, 6, 12], "a": ["u", "u", "v", "v"]}
    >>> fit("y ~ a", data, family="poisson").predict({"a": ["u", "v"]}).round(6).tolist()
    [3.0, 9.0]
    """
    text = text_of(formula)
    context = Context(params=params, functions=functions, seed=seed, threads=threads, limits=limits)
    stopping = Stopping(tol=positive("tol", tol), max_iter=whole_number("max_iter", max_iter, 1))
    choose("choice for unseen=", unseen, UNSEEN)
    chosen = family_named("gaussian" if family is None else family, link, power)
    if parse_formula(text, limits).left is None:
        raise FormulaError("the formula has no response to the left of '~'")

    design, frames, rows, dropped = train(text, Table(data), context, weights)
    schema = design.schema
    assert schema.response
    limits.check(
        "memory", 48 * schema.width**2, f"solving for {schema.width:,} columns would take {{}}"
    )
    encoded = design.encode(frames, rows)
    del frames
    if family is None:
        chosen = family_named(_usual_family(schema, encoded), link)
    _check_factor_response(schema, chosen)
    with serial_blas(not encoded.is_small()), np.errstate(all="ignore"):
        columns = len(schema.response.suffixes or "y")
        encoded, response = prepared(encoded, chosen, schema.response.label, columns)
        solution = fit_glm(encoded, chosen, response, stopping)
    model = GLM(design, solution, dropped, family is None, unseen)
    if response.fractional:
        warn(
            f"{response.label} does not give whole counts, so there is no AIC; for shares give the"
            f' trials as weights, or use family="quasi{chosen.name}"'
        )
    for trouble in glm_troubles(model):
        warn(trouble, ConvergenceWarning)
    return model


def _usual_family(schema: Schema, encoded: Encoded) -> str:
    assert schema.response
    if schema.offsets:
        raise OptionError('a formula with an offset needs family=, such as family="poisson"')
    response = schema.response
    two_valued = response.levels or response.size > 1 or response.is_logical or is_binary(encoded)
    return "binomial" if two_valued else "gaussian"


def _check_factor_response(schema: Schema, family: Family) -> None:
    assert schema.response
    label, levels = schema.response.label, schema.response.levels
    if levels and len(levels) > 2:
        raise DataError(
            f"the response {label} has {len(levels):,} levels ({listing(map(spell, levels), 5)});"
            f' to model one of them, write {label} == "{spell(levels[-1])}"'
        )
    if levels and not isinstance(family, QuasiBinomial):
        raise DataError(
            f"the response {label} is a factor, and the {family.name} family needs numbers"
        )
