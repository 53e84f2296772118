"""R's formulas and column names, in the peers' spelling."""

import re
from collections.abc import Iterable

import formulaic
import pandas as pd

from .workloads import Workload

_FACTOR_CALL = re.compile(r"\b(?:as\.factor|factor|F|C)\((\w+)\)")


def for_formulaic(workload: Workload) -> Workload:
    """The same model for formulaic and glum. What they cannot do is done for them, unmeasured."""
    data = workload.data
    response, terms = (side.strip() for side in workload.formula.split("~"))
    if response not in data:
        # To the peers `NaN > 15` is False, where R drops the row.
        used = data.columns.intersection(re.findall(r"\w+", workload.formula))
        data = data[used].dropna().reset_index(drop=True)
        data, response = data.assign(response=data.eval(response)), "response"
        data = data.astype({response: float})
    terms = _FACTOR_CALL.sub(r"C(\1)", terms)
    return Workload(data, f"{response} ~ {terms}", workload.family)


def for_fereg(workload: Workload) -> Workload:
    """The same model with its factors after `|`, where fereg absorbs them and is fastest."""
    workload = for_formulaic(workload)
    response, right = workload.formula.split("~")
    factors = set(factor_columns(workload))
    written = [str(term) for term in formulaic.Formula(right) if term.degree]
    terms = {text: _FACTOR_CALL.sub(r"\1", text).split(":") for text in written}
    absorbed = [parts for parts in terms.values() if factors.issuperset(parts)]
    slopes = [text for text, parts in terms.items() if parts not in absorbed]
    # An absorbed interaction spans its own margins.
    effects = ["^".join(a) for a in absorbed if not any(set(a) < set(b) for b in absorbed)]
    sides = [" + ".join(side) for side in (slopes, effects) if side]
    return Workload(workload.data, f"{response}~ {' | '.join(sides)}", workload.family)


def factor_columns(workload: Workload) -> list[str]:
    """The columns that the formula uses as factors."""
    words = re.findall(r"\w+", workload.formula)
    text = [name for name in workload.data.select_dtypes(exclude="number") if name in words]
    return [*map(str, text), *_FACTOR_CALL.findall(workload.formula)]


def common_names(names: Iterable[str]) -> "pd.Index[str]":
    """One spelling for all: `F(month)2`, `C(month)[T.2]` and `C(month)[2]` become `month2`."""

    def common(name: str) -> str:
        name = re.sub(r"\[T\.|[][ ]", "", _FACTOR_CALL.sub(r"\1", name))
        return "Intercept" if name == "(Intercept)" else ":".join(sorted(name.split(":")))

    return pd.Index([common(name) for name in names])
