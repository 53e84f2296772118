"""Refusing, before any work is done, an output that would fail or would destroy something."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tildefit.runtime.errors import FileError

PMML_SUFFIXES = (".pmml", ".xml")


def write_model(model: Any, path: Path) -> None:
    (model.to_pmml if path.suffix.lower() in PMML_SUFFIXES else model.save)(path)


class Outputs:
    """The paths that one run writes."""

    def __init__(self, inputs: Iterable[str | os.PathLike[str]]) -> None:
        self._inputs = set(map(_identity, inputs))
        self._owners: dict[object, str] = {}

    def claim(self, path: Path, owner: str) -> None:
        identity, folder = _identity(path), os.path.dirname(os.path.realpath(path))
        if identity in self._inputs:
            raise FileError(f"{path} is an input, and would be overwritten")
        if identity in self._owners:
            raise FileError(f"{path} is also written by {self._owners[identity]}")
        self._owners[identity] = owner
        if not os.path.isdir(folder):
            raise FileError(f"cannot write {path}: there is no folder {path.parent}")
        if os.path.exists(path) and not os.path.isfile(path):
            raise FileError(f"cannot write {path}: it is not an ordinary file")
        if not os.access(folder, os.W_OK):
            raise FileError(f"cannot write {path}: its folder is read-only")


def _identity(path: str | os.PathLike[str]) -> object:
    """The same for every spelling of a file, and every link to it."""
    try:
        status = os.stat(path)
    except OSError:
        return os.path.normcase(os.path.realpath(path))
    return status.st_dev, status.st_ino
