"""Libraries that load when first used. Together they take longer than loading and scoring a model.

A module that names their types in annotations needs `from __future__ import annotations`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any


class _Library:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):  # tools that inspect a module's globals should not load it
            raise AttributeError(attribute)
        value = vars(self)[attribute] = getattr(import_module(self._name), attribute)
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return _Library, (self._name,)


if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa
    import pyarrow.compute as pc
    from scipy import special
else:
    pd, pa, pc, special = map(_Library, ("pandas", "pyarrow", "pyarrow.compute", "scipy.special"))

__all__ = ["pa", "pc", "pd", "special"]
