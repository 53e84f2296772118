"""Fitting the models of a config file, and writing their outputs."""

import os
from typing import Any

from tildefit.config.checking import Task, checked_tasks
from tildefit.config.outputs import write_model
from tildefit.config.problems import Findings
from tildefit.fitting import fit_with


def run(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Fit the models of a TOML, YAML or JSON file, and return them by name.

    Nothing is fitted unless the whole file passes its checks. After that, a model that fails does
    not stop the others: the `ConfigError` comes at the end, and has them as `models`.
    """
    tasks, findings = checked_tasks(path), Findings(os.fspath(path))
    models = {task.name: model for task in tasks if (model := carry_out(task, findings))}
    findings.raise_any(models)
    return models


def carry_out(task: Task, findings: Findings) -> Any:
    """The model, or None if it cannot be fitted. An output that fails costs nothing else."""
    model = None
    with findings.at(task.name, None):
        model = fit_with(task.formula, task.table, task.options)
    if model and "save" in task.outputs:
        with findings.at(task.name, "save"):
            write_model(model, task.outputs["save"])
    if model and "report" in task.outputs:
        with findings.at(task.name, "report"):
            model.report(task.outputs["report"], task.table)
    return model
