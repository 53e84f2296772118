"""Choosing how to solve, by the shape of the problem. The fitted values do not depend on it."""

from tildefit.matrix.batch import Encoded
from tildefit.matrix.elimination import Eliminator
from tildefit.runtime.limits import Limits
from tildefit.stats.general_equations import GeneralEquations
from tildefit.stats.normal_equations import NormalEquations

ALWAYS_DENSE = 1_000  # columns
WIDEST_DENSE = 6_000
WIDEST_DENSE_PENALISED = 2_500
_BYTES_PER_CELL = 48  # the Gram matrices of Z and X, their copies, and the factor


def fits_densely(columns: int, limits: Limits, widest: int | None = None) -> bool:
    return columns <= (widest or WIDEST_DENSE) and _BYTES_PER_CELL * columns**2 <= limits.memory


def unpenalised(
    encoded: Encoded, limits: Limits, constant_weights: bool = False
) -> NormalEquations | GeneralEquations:
    is_dense = fits_densely(encoded.width, limits) and fits_densely(
        encoded.columns.shape[0] // 2, limits
    )
    if (encoded.width > ALWAYS_DENSE or not is_dense) and (
        eliminator := Eliminator.largest(encoded)
    ):
        rest = encoded.columns.shape[0] - len(eliminator.cells)
        if fits_densely(rest, limits) and (2 * rest < encoded.width or not is_dense):
            return NormalEquations(encoded, eliminator, constant_weights)
    if is_dense:
        return NormalEquations(encoded, None, constant_weights)
    return GeneralEquations(encoded, 1, written_out=False)


def general(encoded: Encoded, predictors: int, limits: Limits, penalised: bool) -> GeneralEquations:
    widest = WIDEST_DENSE_PENALISED if penalised else WIDEST_DENSE
    written_out = fits_densely(predictors * encoded.width, limits, widest)
    return GeneralEquations(encoded, predictors, written_out)
