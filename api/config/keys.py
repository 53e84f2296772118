"""The keys of a config file, read off the classes that they fill, so that the two cannot differ."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, get_args, get_origin, get_type_hints

from tildefit.options import Estimator, Options
from tildefit.runtime.limits import Limits
from tildefit.tables.files import File


def _is_code(hint: Any) -> bool:
    return hint is Estimator or get_origin(hint) is Callable or any(map(_is_code, get_args(hint)))


def _data_fields(kind: Any) -> dict[str, Any]:
    """The type of each field that a file can fill, the class's own before those it inherits."""
    hints = get_type_hints(kind)
    names = sorted((x.name for x in fields(kind)), key=lambda x: x not in kind.__annotations__)
    return {name: hints[name] for name in names if not _is_code(hints[name])}


OPTIONS, FILE_KEYS, LIMITS = map(_data_fields, (Options, File, Limits))
OUTPUTS = "save", "report"
MODEL_KEYS = "formula", "data", *OUTPUTS, *OPTIONS
TOP_KEYS = "models", "defaults", "$schema"
