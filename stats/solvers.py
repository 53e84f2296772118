"""Choosing how to solve, by the shape of the problem. The fitted values do not depend on it."""

from tildefit.matrix.batch import Encoded
from tildefit.matrix.elimination import Eliminator
from tildefit.runtime.limits import Limits
from tildefit.stats.general_equations import GeneralEquations
from tildefit.stats.normal_equations import NormalEquations, TooWide

ALWAYS_DENSE = 1_000  # columns
WIDEST_DENSE = 6_000
WIDEST_DENSE_PENALISED = 2_500
_BYTES_PER_CELL = 48  # the Gram matrices of Z and X, their copies, and the factor


def fits_densely(columns: int, limits: Limits, widest: int | None = None) -> bool:
    return columns <= (widest or WIDEST_DENSE) and _BYTES_PER_CELL * columns**2 <= limits.memory


def require_room(encoded: Encoded, limits: Limits) -> None:
    """Whatever the solver, the dense columns are multiplied by each other."""
    dense = len(encoded.empty.dense)
    limits.check(
        "memory",
        _BYTES_PER_CELL * dense**2,
        f"solving for {dense:,} numeric columns would take {{}}",
    )


def exact(encoded: Encoded, limits: Limits, constant_weights: bool = False) -> NormalEquations:
    """Raises `TooWide` if only conjugate gradients will do."""
    is_dense = fits_densely(encoded.width, limits) and fits_densely(
        encoded.columns.shape[0] // 2, limits
    )
    if (encoded.width > ALWAYS_DENSE or not is_dense) and (
        eliminator := Eliminator.largest(encoded)
    ):
        rest = encoded.columns.shape[0] - len(eliminator.cells)
        if fits_densely(rest, limits) and (2 * rest < encoded.width or not is_dense):
            return NormalEquations(encoded, eliminator, constant_weights, limits.memory // 320)
    if is_dense:
        return NormalEquations(encoded, None, constant_weights)
    raise TooWide


def penalised(encoded: Encoded, predictors: int, limits: Limits) -> GeneralEquations:
    written_out = fits_densely(predictors * encoded.width, limits, WIDEST_DENSE_PENALISED)
    return GeneralEquations(encoded, predictors, written_out)
