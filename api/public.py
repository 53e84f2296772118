"""The public names, which `tildefit` hands on."""

from tildefit.clustering import KComparison, compare_k
from tildefit.comparison import anova
from tildefit.config.problems import ConfigError
from tildefit.config.running import run
from tildefit.description import describe
from tildefit.fitting import fit
from tildefit.formula.design import Design, ModelMatrix
from tildefit.formula_text import Formula
from tildefit.glm import GLM
from tildefit.kmeans import KMeans
from tildefit.matrices import model_matrix
from tildefit.multinomial import Multinomial
from tildefit.paths import CrossValidation, PenaltyPath, cross_validate, fit_path
from tildefit.runtime.errors import (
    Cancelled,
    ConvergenceWarning,
    DataError,
    Error,
    FileError,
    FitError,
    FormulaError,
    LimitError,
    MissingValueWarning,
    OptionError,
    TildefitWarning,
)
from tildefit.runtime.limits import Limits
from tildefit.runtime.progress import Progress, reporting
from tildefit.saved import load
from tildefit.scalers import Scaler, scale
from tildefit.tables.files import File

__all__ = [
    "GLM",
    "Cancelled",
    "ConfigError",
    "ConvergenceWarning",
    "CrossValidation",
    "DataError",
    "Design",
    "Error",
    "File",
    "FileError",
    "FitError",
    "Formula",
    "FormulaError",
    "KComparison",
    "KMeans",
    "LimitError",
    "Limits",
    "MissingValueWarning",
    "ModelMatrix",
    "Multinomial",
    "OptionError",
    "PenaltyPath",
    "Progress",
    "Scaler",
    "TildefitWarning",
    "anova",
    "compare_k",
    "cross_validate",
    "describe",
    "fit",
    "fit_path",
    "load",
    "model_matrix",
    "reporting",
    "run",
    "scale",
]
