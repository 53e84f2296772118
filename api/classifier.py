"""A fitted naive Bayes model or linear support vector machine."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tildefit.display import Summary, aligned, shown, with_gap
from tildefit.evaluation import by_class, by_metric
from tildefit.learned_model import LearnedModel
from tildefit.model import best_labels, index_of, scored
from tildefit.piecewise import Out, is_piecewise
from tildefit.runtime.errors import OptionError, counted, listing
from tildefit.runtime.libraries import pd, special
from tildefit.runtime.options import refuse_unknown
from tildefit.stats.linear_classifiers import LinearScores
from tildefit.summary import design_facts
from tildefit.tables.columns import Level
from tildefit.tables.levels import spell
from tildefit.tables.opening import open_table

_TITLES = {"naive_bayes": "Multinomial naive Bayes", "svm": "Linear support vector machine"}


@dataclass(frozen=True, eq=False, repr=False)
class Classifier(LearnedModel):
    """Each class has a linear score, and the highest wins."""

    _solution: LinearScores

    @property
    def classes(self) -> tuple[Level, ...]:
        return self._classes

    @property
    def biases(self) -> pd.Series[float]:
        """Added to each class's score: for naive Bayes the log prior, and otherwise 0."""
        return pd.Series(self._solution.biases, list(self.classes), name="bias", copy=True)

    @property
    def coef(self) -> pd.DataFrame:
        """Columns of the design by classes. For naive Bayes they are log probabilities."""
        values = self._solution.coefficients.T
        return pd.DataFrame(values, self._column_index.view(), list(self.classes), copy=True)

    def summary(self) -> Summary:
        solution, names = self._solution, [spell(level) for level in self.classes]
        shares = solution.class_weights / solution.class_weights.sum()
        facts = list(design_facts(self._schema, self.n_obs, self.dropped))
        facts.append(
            (
                "Classes",
                listing(f"{x} ({share:.1%})" for x, share in zip(names, shares, strict=True)),
            )
        )
        places = shown(self._schema.width)
        cells = zip(*(aligned(row[places]) for row in solution.coefficients), strict=True)
        rows = [[self._schema.columns[j], *own, ""] for j, own in zip(places, cells, strict=True)]
        figures = [("Penalty" if self.method == "svm" else "Smoothing", f"{solution.strength:.4g}")]
        notes = [] if self.converged else ["The fit did not converge; raise max_iter."]
        table = ["", *names, ""], with_gap(rows, self._schema.width)
        return Summary(_TITLES[self.method], facts, *table, figures, notes)

    @refuse_unknown
    def scores(
        self,
        data: Any,
        *,
        unseen: str | None = None,
        threads: int | None = None,
        out: Out = None,
        keep: Sequence[str] = (),
    ) -> Any:
        """Rows by classes. A row with a missing value gets NaN."""
        solution, table = self._solution, open_table(data)
        if is_piecewise(table, out, keep):
            return self._piecewise(self.scores, table, out, keep, unseen=unseen, threads=threads)
        encoded = self._encode(table, unseen, threads)
        values = scored(table, encoded, solution.scorer(encoded)).T
        return pd.DataFrame(values, index_of(table), list(self.classes), copy=False)

    @refuse_unknown
    def predict_proba(
        self,
        data: Any,
        *,
        unseen: str | None = None,
        threads: int | None = None,
        out: Out = None,
        keep: Sequence[str] = (),
    ) -> Any:
        """Rows by classes, for naive Bayes."""
        if self.method == "svm":
            raise OptionError("a support vector machine gives no probabilities; use scores()")
        if is_piecewise(table := open_table(data), out, keep):
            return self._piecewise(
                self.predict_proba, table, out, keep, unseen=unseen, threads=threads
            )
        scores = self.scores(table, unseen=unseen, threads=threads)
        return pd.DataFrame(
            special.softmax(scores.to_numpy(), axis=1), scores.index, scores.columns
        )

    @refuse_unknown
    def predict(
        self,
        data: Any,
        *,
        unseen: str | None = None,
        threads: int | None = None,
        out: Out = None,
        keep: Sequence[str] = (),
    ) -> Any:
        """The class of each row."""
        if is_piecewise(table := open_table(data), out, keep):
            return self._piecewise(self.predict, table, out, keep, unseen=unseen, threads=threads)
        return best_labels(self.scores(table, unseen=unseen, threads=threads))

    @refuse_unknown
    def evaluate(
        self, data: Any, *, weights: Any = None, unseen: str | None = None
    ) -> pd.DataFrame:
        """The accuracy, and the means over the classes of precision and recall."""
        confusion = self._solution.confusion(self._rows_to_judge(open_table(data), weights, unseen))
        return by_metric(confusion.metrics())

    @refuse_unknown
    def confusion_matrix(
        self, data: Any, *, weights: Any = None, unseen: str | None = None
    ) -> pd.DataFrame:
        """Total weights, the observed class by the predicted."""
        encoded = self._rows_to_judge(open_table(data), weights, unseen)
        return by_class(self._classes, self._solution.confusion(encoded))

    def predict_one(self, record: Mapping[str, Any], **options: Any) -> Level | None:
        """`predict` for one record, such as a dict. A missing value gives None."""
        code = self.predict(self._as_table(record), **options).cat.codes.iloc[0]
        return None if code < 0 else self.classes[code]

    def __repr__(self) -> str:
        size = f"{len(self.classes)} classes, {counted(self.n_obs, 'row')}"
        return f"<Classifier {self.formula!r}: {self.method}, {size}>"
