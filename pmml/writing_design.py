"""A design's variables as fields, and its columns in terms of those fields."""

from collections.abc import Iterator, Mapping
from functools import partial, reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from tildefit.formula.encoder import Encoder
from tildefit.formula.evaluator import Expression, columns_of
from tildefit.formula.schema import INTERCEPT, Term, Variable
from tildefit.formula.syntax import Name
from tildefit.pmml import writing_expressions as pmml
from tildefit.pmml.elements import element
from tildefit.pmml.writing_expressions import Written
from tildefit.pmml.writing_fields import FieldBook
from tildefit.pmml.writing_terms import translator
from tildefit.runtime.arrays import Floats
from tildefit.tables.columns import Column, Factor
from tildefit.tables.levels import as_factor, as_texts


class Cell(NamedTuple):
    field: str
    value: str | int
    """A factor's level, or a number's exponent."""


class Parameter(NamedTuple):
    """The product of its cells."""

    label: str
    cells: tuple[Cell, ...]
    coefficients: Floats
    """One for each linear predictor."""


class DesignFields:
    def __init__(self, encoder: Encoder, unseen: str) -> None:
        self.schema, self._unseen = encoder.schema, unseen
        expressions = [slot.expression for slot in encoder.predictors]
        pairs = list(zip(expressions, self.schema.slots.flat(), strict=False))
        self.book = FieldBook(columns_of([x.node for x in expressions]))
        types = self._factor_types(pairs)
        self._fields = [self._fields_of(*pair, types) for pair in pairs]
        """For each variable and then each offset: a factor's one field, or one for each column."""

    def predictors(self, *, factors: bool) -> list[str]:
        """The fields of the factors, or those of the numbers."""
        pairs = zip(self.schema.variables, self._fields, strict=False)
        chosen = (own for variable, own in pairs if bool(variable.levels) == factors)
        return list(dict.fromkeys(name for own in chosen for name in own))

    def offset(self) -> str | None:
        """One field for the sum of them all."""
        parts = [pmml.reference(x) for (x,) in self._fields[len(self.schema.variables) :]]
        if not parts:
            return None
        return self.book.field(reduce(partial(self.book.call, "+"), parts), "offset")

    def is_complete(self) -> Written:
        return self.book.present(pmml.reference(x) for own in self._fields for x in own)

    def columns(self) -> list[Written]:
        """Of a design that has every level of every factor, as that of k-means has."""
        return [
            reduce(partial(self.book.call, "*"), parts[::-1])
            for term in self.schema.terms
            for parts in product(*(self._indicators(i) for i in term.variables[::-1]))
        ]

    def parameters(self, coefficients: Floats) -> list[Parameter]:
        """`coefficients` has a row for each linear predictor."""
        first = [Parameter(INTERCEPT, (), coefficients[:, 0])] if self.schema.intercept else []
        return first + [x for term in self.schema.terms for x in self._of_term(term, coefficients)]

    def _factor_types(self, pairs: list[tuple[Expression, Variable]]) -> dict[str, str]:
        """A factor may hold numbers or truth values, which only its levels can show."""
        roles = self.schema.roles
        levels = {name: role.order for name, role in roles.items()}
        levels |= {x.node.name: own.levels for x, own in pairs if isinstance(x.node, Name)}
        return {
            name: pmml.type_of_level(own[0])
            for name, own in levels.items()
            if own and roles[name].kind == "factor"
        }

    def _fields_of(
        self, expression: Expression, variable: Variable, types: Mapping[str, str]
    ) -> list[str]:
        book, levels = self.book, variable.levels
        book.subject = variable.label
        writer, node = translator(book, expression, self.schema.roles, types, levels or ())
        if levels is None:
            values = [book.as_number(x) for x in writer.several(node)]
            names = [variable.label + x for x in variable.column_suffixes(True)]
            return [book.field(x, name) for x, name in zip(values, names, strict=True)]
        if isinstance(node, Name) and types.get(node.name) == "string" and self._unseen == "error":
            value = book.column(node.name, "string", levels)  # so that any other level is invalid
        else:
            value = writer.tabulated(writer.one(node), partial(_as_level, variable, self._unseen))
        return [book.field(value, variable.label)]

    def _indicators(self, variable: int) -> list[Written]:
        fields, levels = self._fields[variable], self.schema.variables[variable].levels
        if levels is None:
            return [pmml.reference(name) for name in fields]
        texts = as_texts(levels)
        return [Written(element("NormDiscrete", field=fields[0], value=x)) for x in texts]

    def _of_term(self, term: Term, coefficients: Floats) -> Iterator[Parameter]:
        """Scorers disagree on contrasts, so these are folded into a coefficient for each level."""
        variables = [(i, self.schema.variables[i]) for i in term.variables]
        widths = [x.width(i in term.all_levels) for i, x in variables]
        values = coefficients[:, term.columns].T.reshape(*widths, len(coefficients), order="F")
        axes = []  # for each variable, the place, label and cell of its columns or levels
        for axis, (i, variable) in enumerate(variables):
            labels = [variable.label + x for x in variable.column_suffixes(True)]
            if variable.levels is None:
                axes.append([(j, labels[j], Cell(x, 1)) for j, x in enumerate(self._fields[i])])
                continue
            coding, texts = variable.coding(i in term.all_levels), as_texts(variable.levels)
            values = np.apply_along_axis(coding.times, axis, values)
            used = np.unique(coding.sources).tolist()
            axes.append([(j, labels[j], Cell(self._fields[i][0], texts[j])) for j in used])
        for combination in product(*axes[::-1]):  # the first variable changes fastest, as in R
            places, names, cells = zip(*combination[::-1], strict=True)
            yield Parameter(":".join(names), cells, values[places])


def _as_level(variable: Variable, unseen: str, column: Column) -> Factor:
    factor, other = as_factor(column), variable.base if unseen == "baseline" else -1
    positions = variable.index.positions(factor.levels)
    codes = factor.per_row(np.where(positions < 0, other, positions), -1, np.intp)
    return Factor(codes, variable.levels or ())
