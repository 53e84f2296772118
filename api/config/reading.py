"""From a file to plain values. No format can run code, and none lets a key be repeated."""

import json
import tomllib
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tildefit.runtime.errors import FileError


def read_config(path: Path) -> Any:
    if (parse := _PARSERS.get(path.suffix.lower())) is None:
        raise FileError(f"a config file's name must end in one of {', '.join(_PARSERS)}")
    try:
        return parse(path.read_text("utf-8-sig"))
    except OSError as error:
        raise FileError(f"cannot read it: {error.strerror or error}") from error
    except UnicodeDecodeError as error:
        raise FileError("it is not UTF-8 text; save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise FileError(f"it is not valid {path.suffix[1:].upper()}: {error}") from error


def _json(text: str) -> Any:
    return json.loads(text, object_pairs_hook=_without_repeats)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"found duplicate key {key!r}")
    return dict(pairs)


def _yaml(text: str) -> Any:
    # ruamel reads YAML 1.2, in which 1e-6 is a number and NO is text.
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        return YAML(typ="safe", pure=True).load(text)
    except (YAMLError, TypeError, LookupError) as error:  # the last two, for a value under a tag
        mark = getattr(error, "problem_mark", None)
        where = f" (at line {mark.line + 1}, column {mark.column + 1})" if mark else ""
        raise ValueError(f"{getattr(error, 'problem', None) or error!s:.300}{where}") from error


_PARSERS: dict[str, Callable[[str], Any]] = {
    ".toml": tomllib.loads,
    ".yaml": _yaml,
    ".yml": _yaml,
    ".json": _json,
}
