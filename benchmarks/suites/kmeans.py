"""Time to k-means centers and their inertia.

On `documents` both run 20 iterations from the same 20 centers, and the inertias agree to 1e-9.
The others include the seeding, at each library's defaults, and tildefit's inertia must be no more
than 0.1% above the peer's. The peer is given a dense matrix there, which is faster for it.
"""

from functools import partial
from typing import Any

import formulaic
import pandas as pd
from scipy import sparse
from sklearn.cluster import KMeans

import tildefit

from ..harness import Case, Entrant

FACTORS, NUMBERS = ["region", "brand", "power", "fuel", "area"], ["scale(age)", "scale(bonus)"]
SKLEARN = "formulaic + sklearn"


def the_same(ours: float, theirs: float) -> str | None:
    return None if abs(ours - theirs) <= 1e-9 * ours else f"the inertia is {theirs}, not {ours}"


def as_good(ours: float, theirs: float) -> str | None:
    return None if ours <= 1.001 * theirs else f"its inertia, {theirs}, is well below {ours}"


def tildefit_from_centers(points: sparse.csr_array) -> float:
    return tildefit.fit("~ x", {"x": points}, init=points[:20], max_iter=20, tol=0).inertia


def sklearn_from_centers(points: sparse.csr_array) -> float:
    return KMeans(20, init=points[:20].toarray(), max_iter=20, tol=0).fit(points).inertia_


def run_tildefit(formula: str, k: int, data: pd.DataFrame) -> float:
    return tildefit.fit(formula, data, k=k).inertia


def run_sklearn(formula: str, k: int, data: pd.DataFrame) -> float:
    points = formulaic.model_matrix(f"0 + {formula}", data, ensure_full_rank=False)
    return KMeans(k, random_state=0).fit(points.to_numpy(float)).inertia_


def table_of(workload: Any) -> pd.DataFrame:
    return workload if isinstance(workload, pd.DataFrame) else workload.data


def seeded(name: str, terms: list[str], k: int, target: float, workload: str) -> Case:
    formula = " + ".join(terms)
    ours = Entrant("tildefit", partial(run_tildefit, f"~ {formula}", k), table_of)
    peer = Entrant(SKLEARN, partial(run_sklearn, formula, k), table_of)
    return Case(name, ours, [peer], as_good, target, workload=workload)


CASES = [
    Case(
        "documents",
        Entrant("tildefit", tildefit_from_centers),
        [Entrant("sklearn", sklearn_from_centers)],
        the_same,
        target=3,
    ),
    seeded("factors", FACTORS + NUMBERS, k=8, target=3, workload="insurance"),
    seeded("dense", [f"x{j}" for j in range(20)], k=10, target=1.5, workload="measurements"),
]
