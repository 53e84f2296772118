"""Handing a table back in the form that it came in."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tildefit.runtime.arrays import Floats
from tildefit.tables.table import Table


def with_columns(table: Table, columns: Mapping[str, Floats]) -> Any:
    """A new table with these columns replaced. NaN becomes the library's own missing value."""
    data = table.data
    if isinstance(data, pd.DataFrame):
        # Setting a column would copy it, so the frame is built anew around the arrays.
        parts = [columns.get(name, None) for name in table.names]
        every = {i: data.iloc[:, i] if part is None else part for i, part in enumerate(parts)}
        result = pd.DataFrame(every, index=data.index, copy=False)
        result.columns, result.attrs = data.columns, data.attrs
        return result
    if isinstance(data, Mapping):
        return {label: _like(values, columns.get(str(label))) for label, values in data.items()}
    arrays = {name: pa.array(values, mask=np.isnan(values)) for name, values in columns.items()}
    if isinstance(data, pa.Table):
        for name, array in arrays.items():
            data = data.set_column(table.names.index(name), name, array)
        return data
    return data.with_columns(type(data)(pa.table(arrays))) if arrays else data


def _like(old: Any, new: Floats | None) -> Any:
    if new is None:
        return old
    return (
        pd.Series(new, old.index, name=old.name, copy=False) if isinstance(old, pd.Series) else new
    )
