"""A model from a PMML file, or an ensemble of several."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial, reduce
from typing import Any, Self

import numpy as np

from tildefit.evaluation import by_class, by_metric
from tildefit.formula.functions.kinds import numbers
from tildefit.formula.records import one_row
from tildefit.model import index_of
from tildefit.piecewise import Out, is_piecewise, piecewise
from tildefit.pmml.reading import MEMORY_PER_BYTE, read
from tildefit.pmml.scores import codes_of
from tildefit.pmml.scoring import Invalid, Run, Scorer
from tildefit.pmml.values import TEMPORAL
from tildefit.runtime.arrays import Floats
from tildefit.runtime.errors import (
    DataError,
    FileError,
    MissingValueWarning,
    OptionError,
    counted,
    listing,
    warn,
)
from tildefit.runtime.libraries import pd
from tildefit.runtime.limits import DEFAULT_LIMITS, Limits
from tildefit.runtime.options import refuse_unknown
from tildefit.runtime.progress import within
from tildefit.runtime.storage import Target, name_of, read_bytes, write_bytes
from tildefit.stats.metrics import Confusion
from tildefit.tables.blocks import Several, Sums
from tildefit.tables.columns import Column, Factor, Level, is_missing, take
from tildefit.tables.files_columns import FileColumns
from tildefit.tables.levels import LevelIndex, as_factor, as_texts
from tildefit.tables.opening import cluster_of, open_table
from tildefit.tables.roles import Role
from tildefit.tables.table import Rows, Table


@refuse_unknown
def read_pmml(source: Target, *, limits: Limits = DEFAULT_LIMITS) -> PMMLModel:
    """The model in a PMML file, from a path or an open file. What cannot be scored is refused."""
    content = read_bytes(source, int(min(limits.memory, 2**50)) // MEMORY_PER_BYTE + 1)
    limits.check("memory", len(content) * MEMORY_PER_BYTE, "reading this file would take over {}")
    try:
        return PMMLModel.of(content, limits)
    except FileError as error:
        raise FileError(f"cannot score {name_of(source)}: {error.message}") from None


@dataclass(frozen=True, eq=False, repr=False)
class PMMLModel:
    """A row with an invalid value, by the file's own rules, gets no result and a warning."""

    _content: bytes
    _scorer: Scorer

    @classmethod
    def of(cls, content: bytes, limits: Limits) -> Self:
        with within(limits.seconds):
            return cls(content, read(content, limits))

    @property
    def function(self) -> str:
        """`"regression"`, `"classification"` or `"clustering"`."""
        return self._scorer.outcome.function

    @property
    def inputs(self) -> list[str]:
        """The columns that data must have."""
        return list(self._scorer.domains)

    @property
    def target(self) -> str | None:
        """The column that it predicts."""
        return self._scorer.target.name

    @property
    def classes(self) -> tuple[Level, ...]:
        """The labels that it can predict. A regression has none."""
        return self._scorer.outcome.labels

    @refuse_unknown
    def predict(
        self, data: Any, *, threads: int | None = None, out: Out = None, keep: Sequence[str] = ()
    ) -> Any:
        """For each row a number, a class, or a cluster's id. It is missing where there is none."""
        table = open_table(data)
        if is_piecewise(table, out, keep):
            return self._piecewise(self.predict, table, out, keep, threads=threads)
        values: Any = np.concatenate(self._each(table, threads, _values))
        if self.function == "clustering" and not isinstance(self.classes[0], str):
            ids = np.array(self.classes).take(codes_of(values))
            values = pd.arrays.IntegerArray(ids, np.isnan(values))
        elif self.classes:
            values = pd.Categorical.from_codes(codes_of(values), pd.Index(self.classes))
        name = "cluster" if self.function == "clustering" else "prediction"
        return pd.Series(values, index_of(table), name=name, copy=False)

    @refuse_unknown
    def predict_proba(
        self, data: Any, *, threads: int | None = None, out: Out = None, keep: Sequence[str] = ()
    ) -> Any:
        """Rows by classes. Under a vote, these are the shares of the votes."""
        if "probability" not in self._scorer.outcome.details:
            raise OptionError(f"this {self.function} model gives no probabilities")
        table = open_table(data)
        if is_piecewise(table, out, keep):
            return self._piecewise(self.predict_proba, table, out, keep, threads=threads)
        chances = np.hstack(self._each(table, threads, _probabilities))
        return pd.DataFrame(chances.T, index_of(table), list(self.classes), copy=False)

    @refuse_unknown
    def outputs(
        self, data: Any, *, threads: int | None = None, out: Out = None, keep: Sequence[str] = ()
    ) -> Any:
        """A column for each of the file's OutputFields."""
        scorer, table = self._scorer, open_table(data)
        if scorer.left_out:
            warn(f"some outputs are left out: {listing(scorer.left_out, 3)}")
        if not scorer.outputs:
            raise OptionError("this model has no Output; use predict()")
        if is_piecewise(table, out, keep):
            return self._piecewise(self.outputs, table, out, keep, threads=threads)
        frames = self._each(table, threads, partial(_outputs, scorer.outputs), with_outputs=True)
        return pd.concat(frames).set_axis(index_of(table))

    def predict_one(self, record: Mapping[str, Any]) -> Any:
        """`predict` for one record, such as a dict. No result is NaN, or None for a label."""
        table = Table(one_row(record, {}))
        value = float(self._each(table, 1, _values)[0][0])
        if not self.classes:
            return value
        return None if math.isnan(value) else self.classes[int(value)]

    @refuse_unknown
    def confusion_matrix(self, data: Any, *, target: str | None = None) -> pd.DataFrame:
        """Counts, the observed class by the predicted. `target` names the column of true labels."""
        if self.function != "classification":
            raise OptionError(f"a confusion matrix needs a classifier, not a {self.function} model")
        pairs = self._judged(data, target, Role("factor"), _pairs).counts
        index = LevelIndex(self.classes)
        labels = [*self.classes, *sorted({x for x, _ in pairs if index.position(x) < 0}, key=str)]
        index, counts = LevelIndex(labels), np.zeros((len(labels), len(labels)))
        for (observed, predicted), count in pairs.items():
            counts[index.position(observed), predicted] += count
        return by_class(labels, Confusion(counts)).iloc[:, : len(self.classes)]

    @refuse_unknown
    def evaluate(self, data: Any, *, target: str | None = None) -> pd.DataFrame:
        """RMSE and MAE or, for a classifier, accuracy and the mean precision and recall."""
        if self.function == "clustering":
            raise OptionError("a clustering model has no true values to be judged by")
        if self.function == "classification":
            counts = self.confusion_matrix(data, target=target)
            return by_metric(
                Confusion(counts.reindex(columns=counts.index, fill_value=0).to_numpy()).metrics()
            )
        rows, squared, absolute = self._judged(data, target, Role("number"), _errors).totals
        return by_metric({"rmse": math.sqrt(squared / rows), "mae": absolute / rows})

    def to_pmml(self, target: Target) -> None:
        """Write the document to a path or an open file."""
        write_bytes(target, self._content)

    def __repr__(self) -> str:
        inputs = counted(len(self.inputs), "input")
        return f"<PMMLModel {self._scorer.kind}: {self.function}, {inputs}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _compiled_once, (self._content, self._scorer.program.limits)

    def _piecewise(
        self,
        method: Callable[..., Any],
        table: Table,
        out: Out,
        keep: Sequence[str],
        **options: Any,
    ) -> Any:
        if cluster_of(table):
            options["threads"] = 1
        return piecewise(partial(method, **options), table, self._scorer.roles, out, keep)

    def _roles(self, table: Table) -> dict[str, Role]:
        """Text in a table is left for the model to judge. A file's reader knows its own dialect."""
        roles = dict(self._scorer.roles)
        for name, role in roles.items():
            table.require(name)
            is_plain = role.kind in ("number", "logical") and not isinstance(
                table.data, FileColumns
            )
            if is_plain and table.role(name).kind == "factor":
                roles[name] = Role("factor")
        return roles

    def _each(
        self,
        table: Table,
        threads: int | None,
        pick: Callable[[Run], Any],
        with_outputs: bool = False,
    ) -> list[Any]:
        """What `pick` takes from each run of rows."""
        blocks = table.blocks(self._roles(table), threads)
        picked = [x for own in blocks.each(partial(_picked, self, pick, with_outputs)) for x in own]
        if (invalid := reduce(Invalid.merge, (report for _, report in picked))).rows:
            warn(invalid.described(), MissingValueWarning)
        return [part for part, _ in picked]

    def _judged(
        self, data: Any, target: str | None, role: Role, measure: Callable[..., Any]
    ) -> Any:
        table, name = open_table(data), target or self.target
        if name is None:
            raise OptionError("the model does not name its target; give target=")
        table.require(name)
        blocks = table.blocks({name: role} | self._roles(table))
        rows, result = blocks.reduce(partial(_judged_block, self, name, measure)).parts
        if not (used := int(rows.totals[0])):
            raise DataError("no row has both a true value and a prediction")
        if lost := table.rows - used:
            warn(
                f"left out {counted(lost, 'row')} with no true value or no prediction",
                MissingValueWarning,
            )
        return result


@lru_cache(maxsize=2)
def _compiled_once(content: bytes, limits: Limits) -> PMMLModel:
    """A worker is sent the model with each partition."""
    return PMMLModel.of(content, limits)


def _picked(
    model: PMMLModel, pick: Callable[[Run], Any], with_outputs: bool, block: Rows
) -> list[tuple[Any, Invalid]]:
    return [(pick(run), run.invalid) for run in model._scorer.runs(block, with_outputs)]


def _values(run: Run) -> Floats:
    return run.scores.value


def _probabilities(run: Run) -> Floats:
    return run.scores.details["probability"]


def _outputs(declared: Mapping[str, tuple[str, str]], run: Run) -> pd.DataFrame:
    columns: dict[str, Any] = {}
    for name, column in run.outputs.items():
        type_, absent = declared[name][1], is_missing(column) | run.is_invalid
        if isinstance(column, Factor):
            texts = column.per_row(as_texts(column.levels), None, object)
            columns[name] = pd.Series(texts, dtype="string").mask(absent)
            continue
        values = pd.Series(numbers(column)).mask(absent)
        if type_ in TEMPORAL:
            columns[name] = pd.to_datetime(values, unit="s").astype("datetime64[us]")
        else:
            columns[name] = values.astype("boolean") if type_ == "boolean" else values
    return pd.DataFrame(columns)


@dataclass(frozen=True)
class _Pairs:
    counts: Counter[tuple[Level, int]]
    """By the true label and the predicted class's position."""

    def merge(self, other: Self) -> _Pairs:
        return _Pairs(self.counts + other.counts)


def _pairs(observed: Column, predicted: Floats) -> _Pairs:
    factor = as_factor(observed)
    found = Counter(zip(factor.codes.tolist(), codes_of(predicted).tolist(), strict=True))
    return _Pairs(Counter({(factor.levels[code], at): n for (code, at), n in found.items()}))


def _errors(observed: Column, predicted: Floats) -> Sums:
    errors = np.abs(numbers(observed) - predicted)
    return Sums(np.array([len(errors), (errors**2).sum(), errors.sum()]))


def _judged_block(
    model: PMMLModel, name: str, measure: Callable[[Column, Floats], Any], block: Rows
) -> Several[Any]:
    predicted = np.concatenate([run.scores.value for run in model._scorer.runs(block)])
    usable = np.flatnonzero(~np.isnan(predicted) & ~is_missing(block.columns[name]))
    measured = measure(take(block.columns[name], usable), predicted[usable])
    return Several([Sums(np.array([len(usable)])), measured])
