"""Peak memory that each sparse learner adds, in bytes for each non-zero, at two sizes (Linux only).

The matrix is that of the `sparse` suite, which itself takes 12 bytes for each. The ratings number
10 million. Memory is proportional if a tenth of the rows costs about as much for each, or more.
"""

from functools import partial
from typing import Any

import tildefit

from .. import workloads
from ..harness import Case, Entrant, in_a_child
from . import sparse
from .memory import added_here


def als(ratings: Any) -> Any:
    return tildefit.fit("rating ~ user + item", ratings, method="als", rank=10, max_iter=3, tol=0)


def bytes_here(run: Any, rows: int) -> float:
    make = workloads.ratings if run is als else workloads.news
    job = make(rows)
    return 1e6 * added_here(run, make(3_000), job) / (rows if run is als else job["words"].nnz)


def bytes_each(run: Any, entrant: Entrant, rows: int) -> float:
    return in_a_child(bytes_here, run, entrant.prepare(rows))


def case(name: str, run: Any, rows: int = 677_000) -> Case:
    """No answers are compared, as the data differ."""
    return Case(
        name,
        Entrant("tildefit", int),
        [Entrant("a tenth of the rows", int, lambda rows: rows // 10)],
        lambda *_: None,
        target=0.8,
        workload=lambda rows=rows: rows,
        measure=partial(bytes_each, run),
        unit="B",
    )


CASES = [
    case("ridge logistic", sparse.tildefit_ridge),
    case("svd", sparse.tildefit_svd),
    case("naive Bayes", sparse.tildefit_bayes),
    case("svm", sparse.tildefit_svm),
    case("als", als, 10_000_000),
]
