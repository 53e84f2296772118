"""Time from a DataFrame to a sparse design matrix. The entries agree to 1e-12 of the largest."""

from typing import Any

import formulaic
from scipy import sparse

import tildefit

from ..dialects import common_names, for_formulaic
from ..harness import Case, Entrant
from ..workloads import Workload

Named = tuple[Any, list[str]]  # a sparse matrix, and the names of its columns


def difference(ours: Named, theirs: Named) -> str | None:
    a, b = sparse.csc_array(ours[0]), sparse.csc_array(theirs[0])
    our_names, their_names = common_names(ours[1]), common_names(theirs[1])
    if unmatched := set(our_names) ^ set(their_names):
        return f"only one side has a column `{min(unmatched)}`"
    if a.shape != b.shape:
        return f"the shape is {b.shape}, not {a.shape}"
    gap = abs(a - b[:, their_names.get_indexer(our_names)]).max()
    return None if gap <= 1e-12 * abs(a).max() else f"entries differ by up to {gap:.3g}"


def run_tildefit(job: Workload) -> Named:
    matrix = tildefit.model_matrix(job.formula, job.data)
    return matrix.X, list(matrix.columns)


def run_formulaic(job: Workload) -> Named:
    matrix = formulaic.model_matrix(job.formula, job.data, output="sparse").rhs
    return matrix.__wrapped__, list(matrix.model_spec.column_names)


TILDEFIT = Entrant("tildefit", run_tildefit)
FORMULAIC = Entrant("formulaic", run_formulaic, for_formulaic)

CASES = [
    Case(name, TILDEFIT, [FORMULAIC], difference, target=5)
    for name in ("insurance", "airline", "sensors")
]
