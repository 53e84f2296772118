"""The public names, for type checkers and editors."""

from tildefit.classifier import Classifier
from tildefit.clustering import KComparison, compare_k
from tildefit.comparison import anova
from tildefit.config.problems import ConfigError
from tildefit.config.running import run
from tildefit.decomposition import Decomposition, pca, svd
from tildefit.description import describe
from tildefit.ensembles import ensemble
from tildefit.external import External
from tildefit.fitting import fit
from tildefit.formula.design import Design, ModelMatrix
from tildefit.formula_text import Formula
from tildefit.glm import GLM
from tildefit.kmeans import KMeans
from tildefit.matrices import model_matrix
from tildefit.multinomial import Multinomial
from tildefit.paths import CrossValidation, PenaltyPath, cross_validate, fit_path
from tildefit.pmml_model import PMMLModel, read_pmml
from tildefit.recommender import Recommender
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
from tildefit.sparse_files import read_sparse, to_besr, write_sparse
from tildefit.tables.files import File
from tildefit.transactions import RolledUp, roll_up

__all__ = [
    "GLM",
    "Cancelled",
    "Classifier",
    "ConfigError",
    "ConvergenceWarning",
    "CrossValidation",
    "DataError",
    "Decomposition",
    "Design",
    "Error",
    "External",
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
    "PMMLModel",
    "PenaltyPath",
    "Progress",
    "Recommender",
    "RolledUp",
    "Scaler",
    "TildefitWarning",
    "anova",
    "compare_k",
    "cross_validate",
    "describe",
    "ensemble",
    "fit",
    "fit_path",
    "load",
    "model_matrix",
    "pca",
    "read_pmml",
    "read_sparse",
    "reporting",
    "roll_up",
    "run",
    "scale",
    "svd",
    "to_besr",
    "write_sparse",
]
