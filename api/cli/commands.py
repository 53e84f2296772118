"""The subcommands and their flags. What each does is in `actions`."""

from collections.abc import Callable, Sequence
from functools import wraps
from importlib import import_module
from typing import Any, NamedTuple

import click

from tildefit.cli.console import Console
from tildefit.cli.flags import FILE, FIT, flags


class Outcome(NamedTuple):
    result: dict[str, Any] | None
    """What `--json` prints."""
    faults: Sequence[Any] = ()


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="tildefit", message="tildefit %(version)s")
def tildefit() -> None:
    """Fit R-style formulas to CSV, TSV and Parquet files.

    \b
    tildefit fit "y ~ group + log(x)" data.csv --save model.json
    tildefit predict model.json new.csv --keep id
    """


def _command(declared: Callable[[], None]) -> click.Command:
    """A subcommand that runs the action of its name. Only then is the library imported."""

    @click.pass_obj
    @wraps(declared)
    def act(console: Console, /, as_json: bool, **given: Any) -> Any:
        actions = import_module("tildefit.cli.actions")
        with console.watching():
            return actions.perform(declared.__name__, console, as_json, given)

    command = tildefit.command(declared.__name__)(act)
    text = "Print one JSON object, with any warnings and errors."
    command.params.append(click.Option(["--json", "as_json"], is_flag=True, help=text))
    return command


def _path(*names: str, text: str) -> Callable[[Any], Any]:
    return click.option(*names, metavar="PATH", help=text)


_formula = click.argument("formula")
_data = click.argument("data", nargs=-1, required=True)
_keep = click.option(
    "--keep", multiple=True, metavar="COLUMN", help="Copy a column to the output. Repeatable."
)
_output = _path("-o", "--output", text="Write a CSV, TSV or Parquet file, and not to stdout.")


@_command
@_formula
@_data
@_path("--save", text="Save the model as JSON, or as PMML if PATH ends in .pmml.")
@_path("--report", text="Write an HTML report.")
@flags(FIT)
@flags(FILE)
def fit() -> None:
    """Fit a model, and print its summary.

    A FORMULA with a response gives a GLM, and one without gives k-means. DATA is one file, several
    with the same columns, or a glob.
    """


@_command
@click.argument("config")
def run() -> None:
    """Fit every model of a TOML, YAML or JSON file."""


@_command
@click.argument("config")
def check() -> None:
    """Report every problem of a config file, and fit nothing."""


@_command
@click.argument("model")
@_data
@_output
@_keep
@click.option("--scale", metavar="response|link", help="The scale of a GLM's predictions.")
@click.option("--probabilities", is_flag=True, help="Add each class's, for a model of labels.")
@flags(FIT, ["unseen", "threads"])
@flags(FILE)
def predict() -> None:
    """Score each row with a saved model or a PMML file, as CSV."""


@_command
@click.argument("model")
@_data
@click.option("--target", metavar="COLUMN", help="The true values, if a PMML file names others.")
@flags(FIT, ["unseen"])
@flags(FILE)
def evaluate() -> None:
    """Print a model's errors or its confusion matrix, on rows that have the true values."""


@_command
@_formula
@_data
@_path("-o", "--output", text="Write a sparse .npz or .mtx file, or CSV, TSV or Parquet.")
@_keep
@flags(FIT, ["params", "seed", "threads", "limits"])
@flags(FILE)
def matrix() -> None:
    """Write a formula's design matrix."""


@_command
@_data
@flags(FIT, ["threads"])
@flags(FILE)
def describe() -> None:
    """Summarise each column."""


@_command
@_data
@_output
@click.option(
    "--method",
    help=f"One of {', '.join(filter(None, FIT['scale']['enum']))}. The first is the default.",
)
@click.option(
    "--column", "columns", multiple=True, help="Scale only this numeric column. Repeatable."
)
@_path("--save", text="Save the scaler as JSON.")
@_path("--using", text="Apply a saved scaler, and learn nothing from these data.")
@click.option("--invert", is_flag=True, help="With --using, go back to the original units.")
@flags(FIT, ["threads"])
@flags(FILE)
def scale() -> None:
    """Scale the numeric columns, as CSV."""
