"""Many shapes of table and model, each at any number of rows."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from .workloads import Workload

PLAIN = "a + b + c + x0 + x1 + x2"


@dataclass(frozen=True)
class Shape(Workload):
    options: dict[str, Any] = field(default_factory=dict)
    convert: Callable[[pd.DataFrame], Any] | None = None
    """To the kind of table that each library is handed."""


def _table(
    rows: int, levels: dict[str, int], numbers: int = 3, shared: float = 0.0
) -> tuple[pd.DataFrame, np.ndarray]:
    """Columns and their linear predictor. With `shared`, factors agree in that share of rows."""
    rng = np.random.default_rng(rows)
    columns, eta, common = {}, np.zeros(rows), rng.random(rows)
    for name, most in levels.items():
        count = max(min(most, rows // 50), 2)
        drawn = (count * np.where(rng.random(rows) < shared, common, rng.random(rows))).astype(int)
        columns[name] = pd.Categorical.from_codes(drawn, [f"{name}{i}" for i in range(count)])
        eta += 0.4 * rng.standard_normal(count)[drawn] / len(levels) ** 0.5
    for j in range(numbers):
        columns[f"x{j}"] = rng.standard_normal(rows)
        eta += 0.3 * rng.standard_normal() * columns[f"x{j}"] / numbers**0.5
    return pd.DataFrame(columns), eta


def _response(family: str, eta: np.ndarray) -> Any:
    rng, mu = np.random.default_rng(1), np.exp(eta)
    if family == "multinomial":
        return pd.Categorical(np.array(list("pqrs"))[np.digitize(rng.logistic(eta), [-1, 0, 1])])
    return {
        "gaussian": lambda: rng.normal(eta),
        "binomial": lambda: (rng.logistic(eta) > 0).astype(int),
        "poisson": lambda: rng.poisson(mu),
        "gamma": lambda: rng.gamma(3, mu / 3),
        "inverse_gaussian": lambda: rng.wald(mu, 4),
        "tweedie": lambda: rng.gamma(2 * rng.poisson(mu**0.5), mu**0.5 / 2),
        "negative_binomial": lambda: rng.negative_binomial(2, 2 / (2 + mu)),
    }[family.removeprefix("quasi")]()


def shape(
    rows: int,
    family: str = "poisson",
    terms: str | None = PLAIN,
    levels: dict[str, int] | None = None,
    shift: float = 0.0,
    options: dict[str, Any] | None = None,
    **more: Any,
) -> Shape:
    table, eta = _table(rows, {"a": 8, "b": 30, "c": 150} if levels is None else levels, **more)
    formula = f"y ~ {terms or ' + '.join(table.columns)}"
    return Shape(table.assign(y=_response(family, eta + shift)), formula, family, options or {})


def _changed(change: Callable[[pd.DataFrame], pd.DataFrame], rows: int, **more: Any) -> Shape:
    plain = shape(rows, **more)
    return replace(plain, data=change(plain.data))


def _as_objects(table: pd.DataFrame) -> pd.DataFrame:
    """Each cell a string of its own, as a database driver makes them."""
    texts = {x: pd.Series(table[x].to_numpy(str).tolist(), dtype=object) for x in "abc"}
    return table.assign(**texts)


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype(dict.fromkeys("abc", "string[pyarrow]"))


def _with_gaps(table: pd.DataFrame) -> pd.DataFrame:
    rng = np.random.default_rng(2)
    return table.assign(**{x: table[x].mask(rng.random(len(table)) < 0.03) for x in ("b", "x0")})


def _with_weights(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(w=np.random.default_rng(3).uniform(0.5, 2, len(table)))


def _many_numbers(rows: int) -> Shape:
    """A tenth of the largest size is already 100 million numbers."""
    rows = rows // 10 if rows > 100_000 else rows
    return shape(rows, "binomial", None, {}, numbers=min(500, rows // 10))


def _rare_events(rows: int) -> Shape:
    """About one row in 500, or enough for every level to have some."""
    return shape(
        rows, "binomial", levels={"a": 3, "b": 4, "c": 5}, shift=max(-6, -np.log(rows / 80))
    )


SHAPES: dict[str, Callable[[int], Shape]] = {
    "object strings": partial(_changed, _as_objects),
    "Arrow strings": partial(_changed, _as_text),
    "Polars": lambda rows: replace(_changed(_as_text, rows), convert=pl.from_pandas),
    "missing values": partial(_changed, _with_gaps),
    "weights": partial(_changed, _with_weights, options={"weights": "w"}),
    "sorted rows": partial(_changed, lambda table: table.sort_values(["c", "y"])),
    **{x: partial(shape, family=x) for x in ("gaussian", "binomial", "poisson")},
    **{x: partial(shape, family=x) for x in ("quasibinomial", "quasipoisson")},
    **{x: partial(shape, family=x, options={"link": "log"}) for x in ("gamma", "inverse_gaussian")},
    "tweedie": partial(shape, family="tweedie", options={"power": 1.5}),
    "negative_binomial": partial(shape, family="negative_binomial", options={"theta": 2.0}),
    "multinomial": partial(shape, family="multinomial"),
    "40 factors": lambda rows: shape(
        rows, terms=None, levels={f"f{j}": min(3 + j, rows // 100) for j in range(40)}
    ),
    "500 numbers": _many_numbers,
    "three-way interaction": lambda rows: shape(
        rows,
        terms="a * b * c + x0",
        levels={"a": 2, "b": 2, "c": 3} if rows < 1000 else {"a": 4, "b": 6, "c": 10},
    ),
    "factor × spline": partial(shape, terms="a * bs(x0, df=5) + b + x1"),
    "correlated factors": partial(shape, shared=0.9),
    "rare events": _rare_events,
}
