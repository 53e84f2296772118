"""What is wrong with a formula, as far as the names and types of the columns can tell.

Each expression is learned and evaluated on a few made-up rows. An error counts only if it would
arise whatever the rows held.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tildefit.formula.evaluator import Expression, Functions, columns_of
from tildefit.formula.learning import Learner, function_table, named_constants, resolved
from tildefit.formula.parser import parse_formula
from tildefit.formula.syntax import Name, Node
from tildefit.formula.terms import expand
from tildefit.formula.training import Context, dot_columns, require_columns, require_varying
from tildefit.runtime.errors import DataError, Error, KindError
from tildefit.tables.plans import carry_out, through
from tildefit.tables.roles import Role
from tildefit.tables.table import Table

_ROWS = 64


def problems(text: str, table: Table, context: Context, typed: bool = True) -> list[Error]:
    """Only the table's names are used, and its types if it is `typed`."""
    functions = function_table(context.functions)
    try:
        constants = named_constants(context.params, set(table.names))
        resolve = partial(resolved, constants=constants, functions=functions)
        left, right = parse_formula(text, context.limits)
        dot = dot_columns(right, [left] if left else [], table, resolve)
        terms = expand(left, right, dot, context.limits)
    except Error as error:
        return [error]
    found: list[Error] = []
    for original in filter(None, (left, *terms.variables, *terms.offsets, *terms.removed)):
        try:
            node = resolve(original)
            found += (absent := list(_absent(node, table)))
            if typed and not absent and original not in terms.removed:
                _try_out(node, original, table, functions)
        except Error as error:
            found.append(error)
    return list({error.message: error for error in found}.values())


def _absent(node: Node, table: Table) -> Iterator[Error]:
    for name in (part for part in node.walk() if isinstance(part, Name)):
        try:
            require_columns([name], table)
        except Error as error:
            yield error


def _try_out(node: Node, original: Node, table: Table, functions: Functions) -> None:
    roles = {name: table.role(name) for name in columns_of([node])}
    made_up, passes = Table(_made_up(roles)), [0]
    blocks = made_up.blocks(roles, 1)
    try:
        plan = Learner(functions, made_up.no_rows(roles), 0).learn(node, original)
        with np.errstate(all="ignore"):
            expression = Expression(
                carry_out(through(partial(_noted, passes), plan), blocks), functions
            )
        passes[0] *= not expression.is_constant()
        require_varying(expression, original)
        blocks.first(expression)
    except Error as error:
        if isinstance(error, KindError) or not (passes[0] or isinstance(error, DataError)):
            raise


def _noted(passes: list[int], block: Any) -> Any:
    passes[0] += 1
    return block


def _made_up(roles: Mapping[str, Role]) -> dict[str, Any]:
    numbers = np.linspace(0.1, 0.9, _ROWS)

    def column(role: Role) -> Any:
        match role.kind:
            case "number":
                return numbers
            case "logical":
                return numbers > 0.5
            case "time":
                return pd.date_range("2024-01-01", periods=_ROWS, freq="37h", tz=role.zone)
            case "matrix":
                return np.broadcast_to(numbers[:, None], (_ROWS, role.width))
        return np.resize(np.array(role.order or ("a", "b", "c"), dtype=object), _ROWS)

    return {name: column(role) for name, role in roles.items()} or {"": numbers}
