"""What each subcommand does. Files are written before anything is printed, as a pipe may close."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import pandas as pd

import tildefit
from tildefit.cli.commands import Outcome
from tildefit.cli.console import Console
from tildefit.cli.results import description_text, model_result, records, strict, table_text
from tildefit.config.checking import checked_tasks, limits_of
from tildefit.config.keys import FILE_KEYS
from tildefit.config.outputs import PMML_SUFFIXES, Outputs, write_model
from tildefit.config.problems import Findings
from tildefit.config.running import carry_out
from tildefit.decomposition import Decomposition
from tildefit.description import describe
from tildefit.fitting import fit
from tildefit.glm import GLM
from tildefit.matrices import model_matrix
from tildefit.model import Model
from tildefit.piecewise import Out
from tildefit.runtime.errors import FileError, OptionError, counted, without_warnings
from tildefit.saved import load
from tildefit.scalers import Scaler
from tildefit.tables.files import File
from tildefit.tables.opening import open_table
from tildefit.tables.table import Table
from tildefit.tables.writing import write_table

_READ, _WRITTEN = ("model", "using"), ("output", "save", "report")


def perform(name: str, console: Console, as_json: bool, flags: dict[str, Any]) -> Outcome:
    """Turn the flags that commands share into the library's values, and run one command."""
    given = {key: value for key, value in flags.items() if value not in (None, ())}
    if "limits" in given:
        given["limits"] = limits_of(given["limits"])
    if "data" in given:
        file = File(given["data"], **{key: given.pop(key) for key in FILE_KEYS if key in given})
        outputs = Outputs([*file.paths(), *(given[key] for key in _READ if key in given)])
        for key in (key for key in _WRITTEN if key in given):
            given[key] = Path(given[key])
            outputs.claim(given[key], f"--{key}")
        given["data"] = Table(file)
    outcome: Outcome = getattr(_Actions(console, as_json), name)(**given)
    return outcome


@dataclass(frozen=True)
class _Actions:
    console: Console
    as_json: bool

    def fit(
        self,
        formula: str,
        data: Table,
        save: Path | None = None,
        report: Path | None = None,
        **options: Any,
    ) -> Outcome:
        model = fit(formula, data, **options)
        if save:
            write_model(model, save)
        if report:
            model.report(report, data)
        self._wrote(save, report)
        return Outcome(self._model(model))

    def run(self, config: str) -> Outcome:
        findings, models = Findings(config), {}
        for task in checked_tasks(config):
            self.console.subject = task.name
            if model := carry_out(task, findings):
                models[task.name] = model
                failed = {x.key for x in findings.problems if x.model == task.name}
                self._wrote(*(path for key, path in task.outputs.items() if key not in failed))
        results: dict[str, Any] = {}
        for name, model in models.items():
            self._print("\n" * bool(results) + f"== {name!r} ==")
            results[name] = self._model(model)
        return Outcome({"models": results}, findings.problems)

    def check(self, config: str) -> Outcome:
        names = [task.name for task in checked_tasks(config)]
        self._print(f"{config}: no problems in {counted(len(names), 'model')}")
        return Outcome({"models": names})

    def predict(
        self,
        model: str,
        data: Table,
        probabilities: bool,
        keep: Sequence[str] = (),
        output: Path | None = None,
        **options: Any,
    ) -> Outcome:
        scorer = _model_in(model, options)
        if "scale" in options and not isinstance(scorer, GLM):
            raise OptionError("--scale is for a GLM")
        if probabilities and not hasattr(scorer, "predict_proba"):
            raise OptionError(
                "--probabilities is for a model that predicts labels; a binomial's are given"
            )
        predictions = _Predictions(scorer, probabilities, keep)
        if not (out := self._stream_to(output)):
            return self._table(_beside(_kept(data, keep), predictions(data, **options)), None)
        scorer._piecewise(predictions, open_table(data), out, keep, **options)
        return self._streamed(output, predictions.rows, [*keep, *predictions.columns])

    def evaluate(self, model: str, data: Table, **options: Any) -> Outcome:
        scorer = _model_in(model, options)
        if not hasattr(scorer, "evaluate"):
            raise OptionError(f"a {type(scorer).__name__} has no true values to be judged by")
        metrics = scorer.evaluate(data, **options)
        result: dict[str, Any] = {"metrics": strict(metrics["value"].to_dict())}
        self._print(table_text(metrics))
        if "accuracy" in metrics.index:
            with without_warnings():
                counts = scorer.confusion_matrix(data, **options)
            self._print(f"\nObserved (rows) by predicted (columns)\n{table_text(counts)}")
            cells = counts.stack().to_frame("count")
            result["confusion"] = records(cells, cells.index.names)
        return Outcome(result)

    def matrix(
        self,
        formula: str,
        data: Table,
        keep: Sequence[str] = (),
        output: Path | None = None,
        **options: Any,
    ) -> Outcome:
        from tildefit.cli.matrix_files import SPARSE_WRITERS, dense, parts  # slow to import

        writer = output and SPARSE_WRITERS.get(output.suffix.lower())
        is_sparse = writer or (self.as_json and not output)
        if keep and is_sparse:
            raise OptionError("--keep is for a dense table, not for a sparse matrix")
        matrix = model_matrix(formula, data, **options)
        if not is_sparse:
            kept = _kept(data, keep).iloc[matrix.rows]
            return self._table(_beside(kept, dense(matrix)), output)
        if not (writer and output):
            return Outcome(strict(parts(matrix)))
        writer(matrix, output)
        return self._written(output, matrix.X.shape[0], matrix.columns)

    def describe(self, data: Table, **options: Any) -> Outcome:
        frame = describe(data, **options)
        self._print(description_text(frame, data.rows))
        return Outcome({"n_rows": data.rows, "columns": records(frame, ["name"])})

    def scale(
        self,
        data: Table,
        invert: bool,
        using: str | None = None,
        save: Path | None = None,
        output: Path | None = None,
        threads: int | None = None,
        **options: Any,
    ) -> Outcome:
        if using and options:
            raise OptionError(
                "a saved scaler has its own method and columns; --using takes neither"
            )
        if invert and not using:
            raise OptionError("--invert needs a saved scaler, from --using")
        if using:
            scaler = _loaded(using, Scaler, "a scaler")
        else:
            scaler = Scaler.fit(data, threads=threads, **options)
        if save:
            scaler.save(save)
        self._wrote(save)
        apply, out = scaler.invert if invert else scaler.transform, self._stream_to(output)
        frame = apply(data, threads=threads, out=out)
        if not out:
            return self._table(frame, None)
        return self._streamed(output, data.rows if self.as_json else 0, data.names)

    def _stream_to(self, output: Path | None) -> Out:
        """JSON is one value, and a terminal would mix the rows with the progress bar."""
        return output or (None if self.as_json or sys.stdout.isatty() else sys.stdout.buffer)

    def _streamed(self, output: Path | None, rows: int, columns: Sequence[str]) -> Outcome:
        return self._written(output, rows, columns) if output else Outcome({})

    def _print(self, text: str) -> None:
        self.console.clear()
        if not self.as_json:
            click.echo(text)

    def _wrote(self, *paths: Path | None) -> None:
        for path in filter(None, paths):
            self.console.say(f"wrote {path}")

    def _model(self, model: Any) -> dict[str, Any]:
        if self.as_json:
            return model_result(model)
        self._print(str(model.summary()))
        return {}

    def _table(self, frame: pd.DataFrame, output: Path | None) -> Outcome:
        if output:
            write_table(frame, output)
            return self._written(output, len(frame), list(frame.columns))
        if self.as_json:
            return Outcome({"rows": records(frame)})
        self.console.clear()
        write_table(frame, sys.stdout.buffer)
        return Outcome({})

    def _written(self, output: Path, rows: int, columns: Sequence[str]) -> Outcome:
        self._wrote(output)
        return Outcome({"output": str(output), "n_rows": rows, "columns": list(columns)})


@dataclass
class _Predictions:
    """Scores a table, or each piece of one, and notes what it has given."""

    model: Any
    probabilities: bool
    keep: Sequence[str]
    rows: int = 0
    columns: Sequence[str] = ()

    def __call__(self, data: Any, **options: Any) -> pd.DataFrame:
        frame: pd.DataFrame = (
            self.model.transform(data, **options).add_prefix("axis_")
            if isinstance(self.model, Decomposition)
            else self.model.predict(data, **options).to_frame()
        )
        if self.probabilities:
            chances = self.model.predict_proba(data, **options)
            frame = frame.join(chances.add_prefix("probability_"))
        _refuse_clash(self.keep, frame)
        self.rows, self.columns = self.rows + len(frame), list(frame.columns)
        return frame


def _model_in(path: str, options: Mapping[str, Any]) -> Any:
    is_pmml = Path(path).suffix.lower() in PMML_SUFFIXES
    if is_pmml and "unseen" in options:
        raise OptionError("--unseen is not for PMML, which has its own rules for invalid values")
    if not is_pmml and "target" in options:
        raise OptionError("--target is for PMML; a saved model reads its own response")
    return tildefit.read_pmml(path) if is_pmml else _loaded(path, Model, "a model")


def _loaded(path: str, kind: type, wanted: str) -> Any:
    if not isinstance(loaded := load(path), kind):
        raise FileError(f"{path} holds a {type(loaded).__name__}, not {wanted}")
    return loaded


def _kept(table: Table, names: Sequence[str]) -> pd.DataFrame:
    """As the file has them: an identifier keeps its zeros and all its digits."""
    copied = table.data.to_copy(dict.fromkeys(names))
    columns = {name: pd.arrays.ArrowExtensionArray(values) for name, values in copied.items()}
    return pd.DataFrame(columns, pd.RangeIndex(table.rows))


def _beside(kept: pd.DataFrame, result: pd.DataFrame) -> pd.DataFrame:
    _refuse_clash(list(kept.columns), result)
    return pd.concat([x.reset_index(drop=True) for x in (kept, result)], axis=1)


def _refuse_clash(keep: Sequence[str], result: pd.DataFrame) -> None:
    if both := [name for name in keep if name in result.columns]:
        raise OptionError(f"--keep {both[0]}: the output has a column of that name already")
