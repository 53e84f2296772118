"""Applying a model to new rows, and putting the results back in their places."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tildefit.formula.design import Design
from tildefit.matrix.batch import Batch, Encoded
from tildefit.runtime.arrays import Floats, Ints
from tildefit.runtime.threads import serial_blas
from tildefit.tables.table import Table


def score(
    design: Design,
    data: Any,
    scorer: Callable[[Encoded], Callable[[Batch], Floats]],
    unseen: str,
    threads: int | None,
    response: bool = False,
) -> tuple[Floats, "pd.Index[Any]"]:
    """A result for each row of the data, along the last axis, with NaN where a row is unusable."""
    table = Table(data)
    framed = design.frames(table, unseen, threads, response, weights=response)
    encoded = design.encode(framed.frames, framed.rows)
    result = None
    with serial_blas(len(encoded.batches.items) > 1):
        for positions, values in encoded.batches.each(partial(_placed, scorer(encoded))):
            if result is None:
                result = np.full((*values.shape[:-1], table.rows), np.nan)
            result[..., positions] = values
    assert result is not None
    return result, pd.RangeIndex(table.rows) if table.index is None else table.index


def _placed(scorer: Callable[[Batch], Floats], batch: Batch) -> tuple[Ints | slice, Floats]:
    rows = batch.positions
    return slice(rows.start, rows.stop) if isinstance(rows, range) else rows, scorer(batch)
