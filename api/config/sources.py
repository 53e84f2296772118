"""The files that a config file names, found from its own folder."""

import glob
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from tildefit.config.keys import FILE_KEYS
from tildefit.runtime.errors import OptionError, choose
from tildefit.tables.files import File, is_path
from tildefit.tables.table import Table


def located(path: object, folder: Path, name: str) -> Path:
    """Where an output of the model `name` goes."""
    if not isinstance(path, str) or not path or "\0" in path + name:
        raise OptionError(f"an output must be a path, not {path!r:.80}")
    return folder / os.path.expanduser(path.replace("{name}", name))


class Sources:
    """One table for all the models that read the same files in the same way."""

    def __init__(self, folder: Path) -> None:
        self.paths: list[str] = []
        self._folder = folder
        self._tables: dict[File, Table] = {}

    def table(self, data: Any) -> Table:
        given: Any = data if isinstance(data, dict) else {"path": data}
        if not is_path(path := given.get("path")):
            raise OptionError("data must be a path, a glob, a list of them, or a table with path")
        patterns: Any = path if isinstance(path, list) else [path]
        paths = File([self._found(pattern) for pattern in patterns]).paths()
        self.paths += paths  # even if they cannot be read, they must not be overwritten
        for key in given:
            choose("option for data", key, FILE_KEYS)
        file = File(**given | {"path": paths})
        key = replace(file, path=[os.path.realpath(path) for path in paths])
        if key not in self._tables:
            self._tables[key] = Table(file)
        return self._tables[key]

    def _found(self, pattern: str) -> str:
        """A bracket in the name of the config's own folder is not part of a glob."""
        if "://" in pattern:
            return pattern  # for `File` to refuse
        plain = self._folder / (pattern := os.path.expanduser(pattern))
        is_literal = os.path.exists(plain) or glob.escape(pattern) == pattern
        return str(plain if is_literal else Path(glob.escape(str(self._folder)), pattern))
