"""The table of functions. Evaluation, suggestions and the reference page all read it."""

from tildefit.formula.functions import (
    aggregates,
    bases,
    control,
    dates,
    deviates,
    distributions,
    elementary,
    factors,
    intervals,
    reductions,
    special,
    vectors,
)

SECTIONS = {
    "Terms and conditions": control.FUNCTIONS,
    "Numbers": elementary.FUNCTIONS,
    "Factors": factors.FUNCTIONS | intervals.FUNCTIONS,
    "Polynomials and splines": bases.FUNCTIONS,
    "Aggregates and scaling": aggregates.FUNCTIONS,
    "Matrices": reductions.FUNCTIONS,
    "Dates": dates.FUNCTIONS,
    "Vectors of constants": vectors.FUNCTIONS,
    "Special functions": special.FUNCTIONS,
    "Distributions": distributions.FUNCTIONS | deviates.FUNCTIONS,
}

FUNCTIONS = {name: row for section in SECTIONS.values() for name, row in section.items()}
