"""R-style formulas to sparse design matrices and fitted models, fast."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

# Each is imported when first used, so that scoring a saved model waits for nothing else.
_PUBLIC = {
    "classifier": ["Classifier"],
    "clustering": ["KComparison", "compare_k"],
    "comparison": ["anova"],
    "config.problems": ["ConfigError"],
    "config.running": ["run"],
    "decomposition": ["Decomposition", "pca", "svd"],
    "description": ["describe"],
    "ensembles": ["ensemble"],
    "external": ["External"],
    "fitting": ["fit"],
    "formula.design": ["Design", "ModelMatrix"],
    "formula_text": ["Formula"],
    "glm": ["GLM"],
    "kmeans": ["KMeans"],
    "matrices": ["model_matrix"],
    "multinomial": ["Multinomial"],
    "paths": ["CrossValidation", "PenaltyPath", "cross_validate", "fit_path"],
    "pmml_model": ["PMMLModel", "read_pmml"],
    "recommender": ["Recommender"],
    "runtime.errors": [
        "Cancelled",
        "ConvergenceWarning",
        "DataError",
        "Error",
        "FileError",
        "FitError",
        "FormulaError",
        "LimitError",
        "MissingValueWarning",
        "OptionError",
        "TildefitWarning",
    ],
    "runtime.limits": ["Limits"],
    "runtime.progress": ["Progress", "reporting"],
    "saved": ["load"],
    "scalers": ["Scaler", "scale"],
    "sparse_files": ["read_sparse", "to_besr", "write_sparse"],
    "tables.files": ["File"],
    "transactions": ["RolledUp", "roll_up"],
}
_HOMES = {name: module for module, names in _PUBLIC.items() for name in names}

if TYPE_CHECKING:
    from tildefit.public import *  # noqa: F403
else:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            globals()[name] = getattr(import_module(f"tildefit.{_HOMES[name]}"), name)
            return globals()[name]
        if name.isidentifier() and find_spec(f"tildefit.{name}"):
            return import_module(f"tildefit.{name}")
        raise AttributeError(f"module 'tildefit' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
