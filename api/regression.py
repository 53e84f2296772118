"""Fitting a formula that has a response: choosing the family, solving, and warning."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from tildefit.formula.encoder import Encoder
from tildefit.formula.parser import parse_formula
from tildefit.formula.schema import Schema, Variable
from tildefit.formula.training import train
from tildefit.glm import GLM
from tildefit.matrix.batch import Encoded
from tildefit.multinomial import Multinomial
from tildefit.options import Options
from tildefit.runtime.errors import (
    ConvergenceWarning,
    DataError,
    FormulaError,
    OptionError,
    TildefitWarning,
    listing,
    warn,
)
from tildefit.runtime.limits import Limits
from tildefit.runtime.threads import serial_blas
from tildefit.stats.families import Family, family_named
from tildefit.stats.glm import Solution, fit_glm, glm_path
from tildefit.stats.multinomial import MultinomialSolution, fit_multinomial, multinomial_path
from tildefit.stats.newton import Stopping
from tildefit.stats.penalties import Grid
from tildefit.stats.response import is_binary
from tildefit.tables.levels import spell
from tildefit.tables.table import Table
from tildefit.troubles import cautions, failures

Regression: TypeAlias = GLM | Multinomial

_MOST_CLASSES = 1_000


@dataclass(frozen=True, eq=False)
class Job:
    """A formula on its data, ready to be solved."""

    encoder: Encoder
    encoded: Encoded
    options: Options
    dropped: int
    family: Family | None
    """None for the multinomial."""

    @staticmethod
    def of(text: str, table: Table, options: Options, whole: Schema | None = None) -> "Job":
        """`whole` is the schema of the table that this one is a fold of."""
        options.require_purpose(clustering=False)
        if parse_formula(text, options.limits).left is None:
            raise FormulaError("the formula has no response to the left of '~'")
        options = options.attached_to(table)
        is_multinomial = options.family == "multinomial"
        encoder, frames, rows, dropped = train(
            text, table, options, options.weights, classes=is_multinomial, whole=whole
        )
        encoded = encoder.encode(frames, rows)
        name = options.family or _usual_family(encoder.schema, encoded)
        family = _checked_family(encoder.schema, replace(options, family=name))
        return Job(encoder, encoded, options, dropped, family)

    def solve(self) -> Regression:
        stopping, limits = self.options.stopping(Stopping()), self.options.limits
        solution: Solution | MultinomialSolution
        with serial_blas(not self.encoded.is_small()), np.errstate(all="ignore"):
            if self.family:
                solution = fit_glm(
                    self.encoded, self.family, self._response.label, stopping, limits
                )
            else:
                solution = fit_multinomial(self.encoded, self._classes, stopping, limits)
        return self._model(solution)

    def solve_path(self, strengths: list[float] | int) -> list[Regression]:
        """From the strongest penalty down."""
        options, encoded = self.options, self.encoded
        stopping, limits = options.stopping(Stopping()), options.limits
        l1_ratio = 1.0 if options.l1_ratio is None else float(options.l1_ratio)
        grid = Grid(
            strengths=strengths, l1_ratio=l1_ratio, standardize=options.standardize is not False
        )
        solutions: Iterator[Solution | MultinomialSolution]
        with serial_blas(not encoded.is_small()), np.errstate(all="ignore"):
            if self.family:
                solutions = glm_path(
                    encoded, self.family, self._response.label, grid, stopping, limits
                )
            else:
                solutions = multinomial_path(encoded, self._classes, grid, stopping, limits)
            return [self._model(solution) for solution in solutions]

    @property
    def _response(self) -> Variable:
        assert self.encoder.schema.response
        return self.encoder.schema.response

    @property
    def _classes(self) -> list[str]:
        return classes_of(self.encoder.schema, self.encoded, self.options.limits)

    def _model(self, solution: Solution | MultinomialSolution) -> Regression:
        options = replace(self.options, penalty=solution.penalty and solution.penalty.strength)
        if isinstance(solution, Solution):
            return GLM(self.encoder, options, self.dropped, solution)
        return Multinomial(self.encoder, options, self.dropped, solution)


def classes_of(schema: Schema, encoded: Encoded, limits: Limits) -> list[str]:
    """The names of a response's classes, unless they are too many."""
    assert schema.response
    classes = [spell(level) for level in schema.response.levels or ()]
    if len(classes) > min(max(20, encoded.rows / 2), _MOST_CLASSES):
        found = f"{len(classes):,} classes in {encoded.rows:,} rows"
        raise DataError(f"the response {schema.response.label} has {found}, too many to fit")
    cells = len(classes) * (encoded.batches.rows_held(encoded.rows) + 4 * encoded.width)
    limits.check("memory", 24 * cells, f"{len(classes):,} classes would take {{}}")
    return classes


def warn_of_troubles(*models: Regression) -> None:
    for find, category in (cautions, TildefitWarning), (failures, ConvergenceWarning):
        found = (text for model in models for text in find(model._schema, model._solution))
        for text in dict.fromkeys(found):
            warn(text, category)


def _usual_family(schema: Schema, encoded: Encoded) -> str:
    response = schema.response
    assert response
    if schema.offsets and len(response.levels or ()) <= 2:
        raise OptionError('a formula with an offset needs family=, such as family="poisson"')
    if response.levels:
        return "binomial" if len(response.levels) == 2 else "multinomial"
    return (
        "binomial" if response.size > 1 or response.is_logical or is_binary(encoded) else "gaussian"
    )


def _checked_family(schema: Schema, options: Options) -> Family | None:
    assert schema.response
    label, levels = schema.response.label, schema.response.levels or ()
    if options.family == "multinomial":
        if schema.offsets:
            raise FormulaError("the multinomial family can use no offset")
        return None
    family = family_named(options.family, options.link, options.power, options.theta)
    if levels and not family.is_share:
        raise DataError(
            f"the response {label} is a factor, and the {family.name} family needs numbers"
        )
    if len(levels) > 2:
        raise DataError(
            f"the response {label} has {len(levels):,} levels ({listing(map(spell, levels), 5)});"
            f' use family="multinomial", or model one of them, as {label} == "{spell(levels[-1])}"'
        )
    return family
