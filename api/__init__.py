"""R-style formulas to sparse design matrices and fitted models, fast."""

from tildefit.description import describe
from tildefit.fitting import fit
from tildefit.formula.design import Design, ModelMatrix
from tildefit.formula_text import Formula
from tildefit.glm import GLM
from tildefit.matrices import model_matrix
from tildefit.runtime.errors import (
    ConvergenceWarning,
    DataError,
    Error,
    FitError,
    FormulaError,
    LimitError,
    MissingValueWarning,
    OptionError,
    TildefitWarning,
)
from tildefit.runtime.limits import Limits
from tildefit.scalers import Scaler, scale

__all__ = [
    "GLM",
    "ConvergenceWarning",
    "DataError",
    "Design",
    "Error",
    "FitError",
    "Formula",
    "FormulaError",
    "LimitError",
    "Limits",
    "MissingValueWarning",
    "ModelMatrix",
    "OptionError",
    "Scaler",
    "TildefitWarning",
    "describe",
    "fit",
    "model_matrix",
    "scale",
]
