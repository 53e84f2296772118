"""Design matrices, for users who fit their own models."""

from collections.abc import Callable, Mapping
from typing import Any

from tildefit.formula.design import written_out
from tildefit.formula.training import Context, train
from tildefit.formula_text import Formula, text_of
from tildefit.options import context_of
from tildefit.runtime.limits import DEFAULT_LIMITS, Limits
from tildefit.runtime.options import refuse_unknown
from tildefit.tables.opening import open_table


@refuse_unknown
def model_matrix(
    formula: str | Formula,
    data: Any,
    *,
    params: Mapping[str, Any] | None = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
    seed: int = 0,
    threads: int | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> Any:
    """R's design matrix, as a SciPy CSR array.

    >>> matrix = model_matrix("y ~ a", {"y": [1, 2, 3], "a": ["u", "v", "u"]})
    >>> matrix.columns
    ('(Intercept)', 'av')

    `matrix.design.transform(new_data)` gives the same columns for other rows.
    """
    given = Context(params=params, functions=functions, seed=seed, threads=threads, limits=limits)
    with (context := context_of(formula, given)).watched():
        encoder, frames, rows, _ = train(text_of(formula), table := open_table(data), context)
        return written_out(encoder, table, frames, rows, True, "error")
