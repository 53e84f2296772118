"""Flags made from the config schema, so that both take the same options in the same words."""

import json
import tomllib
from collections.abc import Callable, Iterable
from functools import partial
from importlib.resources import files
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

_DEFINITIONS = json.loads((files("tildefit.config") / "schema.json").read_bytes())["$defs"]
_NOT_OPTIONS = "formula", "data", "save", "report", "path"
FIT, FILE = (
    {key: x for key, x in _DEFINITIONS[name]["properties"].items() if key not in _NOT_OPTIONS}
    for name in ("model", "file")
)
_SIMPLE: dict[str, "click.ParamType[Any]"] = {
    "integer": click.INT,
    "number": click.FLOAT,
    "string": click.STRING,
}


def flags(options: dict[str, Any], only: Iterable[str] | None = None) -> Callable[[F], F]:
    """A flag that is not given has the value None, or an empty tuple."""

    def decorate(command: F) -> F:
        for name in reversed(list(only or options)):
            command = _flag(name, options[name])(command)
        return command

    return decorate


def _flag(name: str, schema: dict[str, Any]) -> Callable[[F], F]:
    flag, text = f"--{name.replace('_', '-')}", schema["description"]
    kinds = [kind for kind in schema["type"] if kind != "null"]
    if choices := [choice for choice in schema.get("enum", ()) if choice is not None]:
        text = f"{text} One of {', '.join(choices)}."
    repeatable = partial(click.option, multiple=True, help=f"{text} Repeatable.")
    if kinds == ["boolean"]:
        return click.option(f"{flag}/--no-{flag[2:]}", name, default=None, help=text)
    if kinds == ["object"]:
        return repeatable(flag.removesuffix("s"), name, metavar="NAME=VALUE", callback=_pairs)
    if set(kinds) <= {"array", "string"} and schema.get("items") == {"type": ["string"]}:
        return repeatable(flag, name)
    if len(kinds) == 1 and kinds[0] in _SIMPLE:
        return click.option(flag, name, type=_SIMPLE[kinds[0]], help=text)
    return click.option(flag, name, type=_value, metavar="VALUE", help=text)


def _value(text: str) -> Any:
    """As in a TOML file, except that text needs no quotes."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return text


def _pairs(_context: click.Context, _flag: click.Parameter, items: Iterable[str]) -> Any:
    pairs = {}
    for name, equals, text in (item.partition("=") for item in items):
        if not equals:
            raise click.BadParameter(f"write NAME=VALUE, not {name!r}")
        if name in pairs:
            raise click.BadParameter(f"{name!r} is given twice")
        pairs[name] = _value(text)
    return pairs or None
