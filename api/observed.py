"""Rows with their response, for the methods that judge a model against data."""

import math
from typing import Any, TypeAlias

import numpy as np

from tildefit.matrix.batch import Encoded
from tildefit.model import Model
from tildefit.runtime.errors import DataError, MissingValueWarning, counted, warn
from tildefit.stats.glm import Solution
from tildefit.stats.held_out import held_out_deviances
from tildefit.stats.multinomial import MultinomialSolution
from tildefit.stats.response import prepared, with_positive_weights
from tildefit.tables.opening import open_table
from tildefit.tables.table import Table

Fit: TypeAlias = Solution | MultinomialSolution


def checked(encoded: Encoded, solution: Fit) -> Encoded:
    """As a fit has them: with a valid response of one column, and no weight of 0."""
    if not encoded.rows:
        raise DataError("the data have no complete rows")
    if isinstance(solution, MultinomialSolution):
        return with_positive_weights(encoded)
    return prepared(encoded, solution.family, solution.response.label)[0]


def any_rows(model: Model, solution: Fit, data: Any, weights: Any, unseen: str | None) -> Encoded:
    """Training rows or new ones. A warning counts those that cannot be scored."""
    table = open_table(data)
    encoded = model._encode_observed(table, weights, unseen)
    usable = checked(encoded, solution)
    if lost := table.rows - encoded.rows:
        warn(f"left out {counted(lost, 'row')} that cannot be scored", MissingValueWarning)
    return usable


def training_rows(model: Model, solution: Fit, table: Table, weights: Any) -> Encoded:
    """A model keeps no rows, but knows its own by their number and their deviance."""
    encoded = checked(model._encode_observed(table, weights, "nan"), solution)
    deviance = held_out_deviances(encoded, [solution])[0]
    share = max(model._options.tol or 0, 1e-6)
    rounding = 1e-10 * (1 + np.nan_to_num(solution.null_deviance))
    if encoded.rows != solution.rows or not math.isclose(
        deviance, solution.deviance, rel_tol=share, abs_tol=rounding
    ):
        raise DataError(
            f"this needs the data that the model was fitted to: {counted(solution.rows, 'row')}"
            f" with a deviance of {solution.deviance:.7g}, not {encoded.rows:,} with {deviance:.7g}"
        )
    return encoded
