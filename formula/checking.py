"""What is wrong with a formula, as far as the names and types of the columns can tell.

Each expression is learned and evaluated on a few made-up rows. An error counts only if it would
arise whatever the rows held.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from tildefit.formula.evaluator import Expression, Functions, columns_of
from tildefit.formula.learning import Learner, function_table, named_constants, resolved
from tildefit.formula.parser import parse_formula
from tildefit.formula.schema import Variable
from tildefit.formula.syntax import Name, Node
from tildefit.formula.terms import expand
from tildefit.formula.training import Context, dot_columns, require_columns, require_varying
from tildefit.runtime.errors import DataError, Error, KindError
from tildefit.runtime.libraries import pd
from tildefit.runtime.progress import checkpoint, within
from tildefit.tables.columns import Column, Factor, Matrix, Times
from tildefit.tables.plans import carry_out, through
from tildefit.tables.roles import Role
from tildefit.tables.table import Rows, Table

_ROWS = 64


def problems(text: str, table: Table, context: Context, typed: bool = True) -> list[Error]:
    """Only the table's names are used, and its types if it is `typed`."""
    found: dict[str, Error] = {}
    try:
        with within(context.limits.seconds):
            for problem in _problems(text, table, context, typed):
                found.setdefault(problem.message, problem)
    except Error as error:  # one that leaves nothing more to check
        found.setdefault(error.message, error)
    return list(found.values())


def _problems(text: str, table: Table, context: Context, typed: bool) -> Iterator[Error]:
    functions = function_table(context.functions)
    constants = named_constants(context.params, set(table.names))
    resolve = partial(resolved, constants=constants, functions=functions)
    left, right = parse_formula(text, context.limits)
    dot = dot_columns(right, [left] if left else [], table, resolve)
    terms = expand(left, right, dot, context.limits)
    removed = set(terms.removed)
    for original in filter(None, (left, *terms.variables, *terms.offsets, *terms.removed)):
        try:
            node = resolve(original)
            yield from (absent := list(_absent(node, table)))
            if typed and not absent and original not in removed:
                _try_out(node, original, table, functions)
        except Error as error:
            yield error
        checkpoint()


def _absent(node: Node, table: Table) -> Iterator[Error]:
    for name in (part for part in node.walk() if isinstance(part, Name)):
        checkpoint()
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


def is_as_described(expression: Expression, variable: Variable, roles: Mapping[str, Role]) -> bool:
    """Whether a saved expression gives the kind of column that was saved beside it."""
    column = on_no_rows(expression, roles)
    if isinstance(column, Matrix):
        found = len(column.suffixes), not isinstance(column.values, np.ndarray), None
        return found == (len(variable.suffixes or ()), variable.sparse, variable.levels)
    is_usable = variable.levels is not None or not isinstance(column, Factor | Times)
    return is_usable and variable.suffixes is None and not variable.sparse


def on_no_rows(expression: Expression, roles: Mapping[str, Role]) -> Column:
    """An empty column, which shows the expression's kind and any levels that it declares."""
    columns = {name: _no_rows(roles[name]) for name in columns_of([expression.node])}
    with np.errstate(all="ignore"):
        column: Column = expression(Rows(0, 0, columns))
    return column


def _no_rows(role: Role) -> Column:
    if role.kind != "matrix":
        return role.impose(np.empty(0))
    if not role.sparse:
        return Matrix.numbered(np.empty((0, role.width)))
    from scipy.sparse import csr_array

    return Matrix.numbered(csr_array((0, role.width)))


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
