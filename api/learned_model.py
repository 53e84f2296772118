"""What the models that `method=` chooses share."""

from dataclasses import dataclass
from typing import Any

from tildefit.matrix.batch import Encoded
from tildefit.model import Model
from tildefit.runtime.errors import DataError, MissingValueWarning, counted, warn
from tildefit.stats.als import Factorisation
from tildefit.stats.linear_classifiers import LinearScores
from tildefit.stats.response import with_positive_weights
from tildefit.tables.table import Table


@dataclass(frozen=True, eq=False, repr=False)
class LearnedModel(Model):
    _solution: LinearScores | Factorisation

    @property
    def method(self) -> str:
        return str(self._options.method)

    @property
    def n_obs(self) -> int:
        """The rows used, not counting those of weight 0."""
        return self._solution.rows

    @property
    def iterations(self) -> int:
        return self._solution.iterations

    @property
    def converged(self) -> bool:
        return self._solution.converged

    def _rows_to_judge(self, table: Table, weights: Any, unseen: str | None) -> Encoded:
        encoded = self._encode_observed(table, weights, unseen)
        if not encoded.rows:
            raise DataError("the data have no complete rows")
        if lost := table.rows - encoded.rows:
            warn(f"left out {counted(lost, 'row')} that cannot be scored", MissingValueWarning)
        return with_positive_weights(encoded)
