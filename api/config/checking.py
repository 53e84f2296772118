"""Checking a whole config file, against its data's columns too, before anything is fitted."""

import os
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tildefit.config.keys import LIMITS, MODEL_KEYS, OPTIONS, OUTPUTS, TOP_KEYS
from tildefit.config.outputs import Outputs
from tildefit.config.problems import Findings
from tildefit.config.reading import read_config
from tildefit.config.sources import Sources, located
from tildefit.formula.checking import problems
from tildefit.formula.learning import named_constants
from tildefit.formula.parser import parse_formula
from tildefit.formula_text import Formula, text_of
from tildefit.options import METHODS, Options
from tildefit.runtime.errors import DataError, Error, OptionError, choose
from tildefit.runtime.limits import Limits
from tildefit.runtime.options import whole_number
from tildefit.tables.table import Table

_FAMILY = "family", "power", "theta"  # none of these can be judged alone
_MERGED = "params", "limits"


@dataclass(frozen=True)
class Task:
    """One model, ready to be fitted."""

    name: str
    formula: str
    table: Table
    options: Options
    outputs: Mapping[str, Path]


def checked_tasks(path: str | os.PathLike[str]) -> list[Task]:
    """The file's models in order, or a `ConfigError` with all its problems."""
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"give the path of a config file, not a {type(path).__name__}")
    findings, folder = Findings(os.fspath(path)), Path(path).parent
    entries, sources, tables, tasks = _entries(Path(path), findings), Sources(folder), {}, []
    for entry in entries:
        with entry.at("data"):
            tables[entry.name] = sources.table(entry.required("data"))
    outputs = Outputs([path, *sources.paths])
    for entry in entries:
        table = tables.get(entry.name)
        text, options = entry.model(table)
        paths = entry.outputs(folder, outputs)
        if table is not None:
            tasks.append(Task(entry.name, text, table, options, paths))
    order = {entry.name: i for i, entry in enumerate(entries)}
    findings.problems.sort(key=lambda problem: order.get(problem.model or "", -1))
    findings.raise_any()
    return tasks


def _entries(path: Path, findings: Findings) -> list["_Entry"]:
    with findings.at(None, None):
        document = _table(read_config(path) or {}, "the file")
    findings.raise_any()
    top = _known(document, TOP_KEYS, findings, None)
    defaults, models, entries = {}, {}, []
    with findings.at(None, "defaults"):
        given = _table(top.get("defaults") or {}, "defaults")
        defaults = _known(given, MODEL_KEYS, findings, None, "defaults.")
    with findings.at(None, "models"):
        if not top.get("models"):
            raise OptionError("there are no models; add a table such as [models.NAME]")
        models = _table(top["models"], "models")
    for name, value in models.items():
        with findings.at(str(name), None):
            if not isinstance(name, str):
                raise OptionError("a model's name must be text; put it in quotes")
            own = _known(_table(value, "a model"), MODEL_KEYS, findings, name)
            entries.append(_Entry(name, _with_defaults(own, defaults), own.keys(), findings))
    return entries


def _table(value: object, what: str) -> dict[Any, Any]:
    if not isinstance(value, dict):
        raise OptionError(f"{what} must be a table of keys, not a {type(value).__name__}")
    return value


def _known(
    given: dict[Any, Any],
    keys: Collection[str],
    findings: Findings,
    model: str | None,
    prefix: str = "",
) -> dict[str, Any]:
    for key in given:
        with findings.at(model, f"{prefix}{key}"):
            choose("key", key, dict.fromkeys(keys))
    return {key: value for key, value in given.items() if key in keys}


def _with_defaults(own: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    values = defaults | own
    for key in _MERGED:
        if isinstance(own.get(key), dict) and isinstance(defaults.get(key), dict):
            values[key] = defaults[key] | own[key]
    return {key: value for key, value in values.items() if value is not None}


@dataclass(frozen=True)
class _Entry:
    """A model's keys, with the defaults filled in."""

    name: str
    values: dict[str, Any]
    own: Collection[str]
    findings: Findings

    def at(self, key: str | None) -> AbstractContextManager[None]:
        return self.findings.at(self.name, self._place(key))

    def _note(self, key: str, error: Error) -> None:
        self.findings.add(self.name, self._place(key), error)

    def _place(self, key: str | None) -> str | None:
        """A fault in a value that came from the defaults is to be mended there."""
        return f"defaults.{key}" if key in self.values and key not in self.own else key

    def required(self, key: str) -> Any:
        if key not in self.values:
            raise OptionError(f"every model needs {key}, of its own or from the defaults")
        return self.values[key]

    def model(self, table: Table | None) -> tuple[str, Options]:
        """As far as they are sound: what is not has been noted."""
        given, text, clustering = self._converted(table), "", None
        context = {key: given[key] for key in _MERGED if key in given}
        with self.at("formula"):
            text = text_of(self.required("formula"))
            clustering = parse_formula(text, Options(**context).limits).left is None
            # Without its constants, a formula would seem to lack columns.
            has_constants = "params" in given or "params" not in self.values
            self._check_formula(text, context, table if has_constants else None)
        groups = [[key for key in _FAMILY if key in given]]
        groups += [[key] for key in given if key not in _FAMILY]
        sound: dict[str, Any] = {}
        for group in filter(None, groups):
            sound |= self._sound({key: given[key] for key in group}, clustering)
        sound = {key: x for key, x in sound.items() if key in self.own or _suits(key, sound)}
        options = Options()
        with self.at(_blamed(sound)):
            options = Options(**sound)
        # A key whose value was refused is absent from the options, but is not to be asked for.
        if clustering is not None and not {"k", "init", "penalty"} & (
            self.values.keys() - sound.keys()
        ) & set(self.own):
            for key, conflict in options.conflicts(clustering).items():
                self._note(key, OptionError(conflict))
        return text, options

    def outputs(self, folder: Path, outputs: Outputs) -> dict[str, Path]:
        paths = {}
        for key in (key for key in OUTPUTS if key in self.values):
            with self.at(key):
                paths[key] = located(self.values[key], folder, name=self.name)
                outputs.claim(paths[key], f"{key} of model {self.name!r}")
        return paths

    def _converted(self, table: Table | None) -> dict[str, Any]:
        given = {}
        for key in (key for key in OPTIONS if key in self.values):
            with self.at(key):
                given[key] = _option(key, self.values[key], table)
        return given

    def _check_formula(self, text: str, context: dict[str, Any], table: Table | None) -> None:
        if table is not None:
            with suppress(Error):  # one pass for all the columns; a fault is met again below
                table.load(filter(table.has, Formula(text, **context).columns))
            for error in problems(text, table, Options(**context)):
                self._note("formula", error)
        formula = Formula(text, **context)
        if formula.offsets and formula.response and "family" not in self.values:
            self._note("family", OptionError('an offset needs a family, such as "poisson"'))

    def _sound(self, group: dict[str, Any], clustering: bool | None) -> dict[str, Any]:
        with self.at(_blamed(group) or next(iter(group))):
            options = Options(**group)
            try:
                if clustering is not None:
                    options.require_purpose(clustering)
            except OptionError:
                # So that one file can hold both kinds, a default for the other kind is passed over.
                if any(key in self.own for key in group):
                    raise
                return {}
            return group
        return {}


def _suits(key: str, given: Mapping[str, Any]) -> bool:
    """Whether a default is of use to the chosen method or, if there is none, to a GLM."""
    learners = {name for names in METHODS.values() for name in names}
    if method := given.get("method"):
        return key in METHODS[method] or key not in (*learners, *_FAMILY, "link")
    return key not in learners - {"penalty", "l1_ratio", "standardize"}


def limits_of(given: object) -> Limits:
    for name in (values := _table(given, "limits")):
        choose("limit", name, LIMITS)
    return Limits(**values)


def _option(key: str, value: Any, table: Table | None) -> Any:
    """Convert or check what `Options` itself leaves until the fit."""
    match key:
        case "limits":
            return limits_of(value)
        case "params":
            named_constants(_table(value, key), ())
        case "threads":
            whole_number(key, value, 1)
        case "init" if not isinstance(value, list | dict):
            raise OptionError("init must be a list of centers, or a table of columns")
        case "weights" if not isinstance(value, str):
            raise OptionError("weights must be the name of a column")
        case "weights" if table is not None and table.role(value).kind not in ("number", "logical"):
            raise DataError(f"the weights {value!r} are not numbers", column=value)
    return value


def _blamed(given: dict[str, Any]) -> str | None:
    """The last key that the first complaint of `Options` depends on."""
    if (complaint := _complaint(given)) is None:
        return None
    others = {key: {k: v for k, v in given.items() if k != key} for key in reversed(given)}
    return next((key for key, rest in others.items() if _complaint(rest) != complaint), None)


def _complaint(given: dict[str, Any]) -> str | None:
    try:
        Options(**given)
    except Error as error:
        return error.message
    return None
