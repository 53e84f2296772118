"""Time from a DataFrame to a matrix of terms that learn from the data, and to a scaled table.

tildefit's matrix is sparse. formulaic is timed for its sparse output and for its dense one.
"""

from functools import partial
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import StandardScaler

import tildefit

from ..harness import Case, Entrant

FORMULAS = {  # ours, and formulaic's where it differs
    "splines": ["bs(x0, df=6) + bs(x1, df=4)"],
    "poly": ["poly(x0, 3) + poly(x1, 2)"],
    "scale terms": ["scale(x0) + scale(x1) + scale(x2)"],
    "aggregates": [
        "I(x0 / max(x0)) + I((x1 - mean(x1)) / sd(x1)) + I(x2 - median(x2))",
        "I(x0 / x0.max()) + I((x1 - x1.mean()) / x1.std()) + I(x2 - x2.median())",
    ],
}


def as_array(result: Any, _given: Any) -> np.ndarray:
    result = getattr(result, "__wrapped__", result)
    return result.toarray() if sparse.issparse(result) else np.asarray(result)


def difference(ours: np.ndarray, theirs: np.ndarray) -> str | None:
    if ours.shape != theirs.shape:
        return f"the shape is {theirs.shape}, not {ours.shape}"
    gap = (np.abs(ours - theirs) / np.abs(ours).max(axis=0)).max()
    return None if gap < 1e-6 else f"entries differ by up to {gap:.3g} of their column"


def run_tildefit(formula: str, data: pd.DataFrame) -> Any:
    return tildefit.model_matrix(f"~ {formula}", data).X


def case(name: str, ours: str, theirs: str | None = None) -> Case:
    peers = [
        Entrant(
            label, partial(formulaic.model_matrix, theirs or ours, output=output), read=as_array
        )
        for label, output in (("formulaic", "sparse"), ("formulaic, dense", "pandas"))
    ]
    entrant = Entrant("tildefit", partial(run_tildefit, ours), read=as_array)
    return Case(name, entrant, peers, difference, 3, "formulaic", "measurements")


def run_scaler(data: pd.DataFrame) -> np.ndarray:
    return StandardScaler().fit_transform(data)


def on_n_minus_one(result: np.ndarray, data: pd.DataFrame) -> np.ndarray:
    return result * np.sqrt(1 - 1 / len(data))


CASES = [
    *(case(name, *formulas) for name, formulas in FORMULAS.items()),
    Case(
        "scale",
        Entrant("tildefit", tildefit.scale, read=as_array),
        [Entrant("StandardScaler", run_scaler, read=on_n_minus_one)],
        difference,
        target=2,
        workload="measurements",
    ),
]
