"""Models and tables as strict JSON values, and a description as text."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tildefit.classifier import Classifier
from tildefit.display import Summary, number
from tildefit.kmeans import KMeans
from tildefit.recommender import Recommender
from tildefit.runtime.errors import without_warnings

_FACTS = (
    *("formula", "family", "link", "classes", "theta", "penalty", "k"),
    *("n_obs", "dropped", "converged", "iterations", "aliased", "separated"),
    *("deviance", "null_deviance", "df_residual", "df_null", "dispersion"),
    *("log_likelihood", "aic", "bic", "inertia", "total_inertia"),
    *("method", "rank", "mean", "rmse"),
)


def strict(value: Any) -> Any:
    """JSON has no NaN or infinity, so they are null. Dates and the like are text."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    return value if isinstance(value, str | int) else str(value)


def records(frame: pd.DataFrame, index: list[str] | None = None) -> Any:
    """With `index`, the frame's own is written too, under those names."""
    return strict((frame.reset_index(names=index) if index else frame).to_dict("records"))


def model_result(model: Any) -> dict[str, Any]:
    result = {"kind": type(model).__name__}
    result |= {name: strict(getattr(model, name)) for name in _FACTS if hasattr(model, name)}
    if isinstance(model, KMeans):
        return result | {"sizes": strict(model.sizes.tolist()), "centers": records(model.centers)}
    if isinstance(model, Recommender):
        sides = {"users": model.users, "items": model.items}
        return result | {name: records(side, ["level"]) for name, side in sides.items()}
    if isinstance(model, Classifier):
        table = pd.DataFrame({"estimate": model.coef.unstack()})
        result["biases"] = strict(model.biases.tolist())
        return result | {"coefficients": records(table, ["class", "column"])}
    with without_warnings():  # of standard errors that are absent, which null shows
        table = model.coef_table()
    return result | {"coefficients": records(table, ["class", "column"][-table.index.nlevels :])}


def description_text(frame: pd.DataFrame, rows: int) -> str:
    return table_text(frame, [("Rows", f"{rows:,}"), ("Columns", f"{len(frame):,}")])


def table_text(frame: pd.DataFrame, facts: Sequence[tuple[str, str]] = ()) -> str:
    def cell(value: Any) -> str:
        if pd.isna(value):
            return ""
        if isinstance(value, str | bool):
            return str(value)
        return f"{value:,.0f}" if abs(value) < 1e15 and value % 1 == 0 else number(value)

    cells = [[*map(cell, row), ""] for row in frame.itertuples()]
    return str(Summary("", list(facts), ["", *map(cell, frame.columns), ""], cells, [], []))
