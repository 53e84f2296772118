"""What the models that have a response share: measures of fit, and how the solver ended."""

import math
from dataclasses import dataclass

import numpy as np

from tildefit.model import Model
from tildefit.runtime.arrays import Mask
from tildefit.stats.glm import Solution
from tildefit.stats.multinomial import MultinomialSolution


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodModel(Model):
    _solution: Solution | MultinomialSolution

    @property
    def penalty(self) -> float:
        return self._solution.penalty.strength if self._solution.penalty else 0.0

    @property
    def deviance(self) -> float:
        return self._solution.deviance

    @property
    def null_deviance(self) -> float:
        return self._solution.null_deviance

    @property
    def log_likelihood(self) -> float:
        """NaN for a family that has none, and for counts that are not whole."""
        return self._solution.log_likelihood

    @property
    def aic(self) -> float:
        return 2 * self._solution.parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return math.log(self.n_obs) * self._solution.parameters - 2 * self.log_likelihood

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

    @property
    def aliased(self) -> list[str]:
        """The columns that repeat earlier ones, or are empty."""
        return self._named(self._solution.aliased)

    @property
    def separated(self) -> list[str]:
        """The columns whose coefficient, for some class, has no finite estimate."""
        return self._named(self._solution.separated)

    def _named(self, flags: Mask) -> list[str]:
        return [self._schema.columns[j] for j in np.flatnonzero(np.atleast_2d(flags).any(axis=0))]
