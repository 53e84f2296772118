"""Time to fit a sparse matrix of 677,000 rows and 47,000 columns.

Each peer runs at the loosest setting that matches tildefit: an objective within 1e-6, singular
values within 1e-6, or the same log probabilities. The penalties are those of scikit-learn's C = 1.
Ridge and the SVM are given tol=0.1, in standard errors, which is within that 1e-6 of the optimum.
scikit-learn's SVD uses ARPACK, since its randomized one takes minutes to be as accurate.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy.sparse.linalg import svds
from sklearn.decomposition import TruncatedSVD
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC

import tildefit

from ..harness import Case, Entrant

AXES = 50
LOOSEST_FIRST = [{"tol": 10.0**-digits} for digits in range(2, 10)]


def close(ours: Any, theirs: Any) -> str | None:
    gap = np.abs(np.asarray(theirs) / ours - 1).max()
    return None if gap <= 1e-6 else f"the answers differ by {gap:.3g}"


def objective(loss: Any, coefficients: np.ndarray, data: dict[str, Any]) -> float:
    """The intercept comes first."""
    margins = (2 * data["label"] - 1) * (data["words"] @ coefficients[1:] + coefficients[0])
    return loss(margins).sum() + coefficients[1:] @ coefficients[1:] / 2


logistic = partial(objective, lambda margins: np.logaddexp(0, -margins))
squared_hinge = partial(objective, lambda margins: np.maximum(1 - margins, 0) ** 2)


def tildefit_ridge(data: dict[str, Any]) -> np.ndarray:
    ridge = {"penalty": 1 / len(data["label"]), "l1_ratio": 0, "standardize": False, "tol": 0.1}
    return tildefit.fit("label ~ words", data, family="binomial", **ridge).coef.to_numpy()


def tildefit_svm(data: dict[str, Any]) -> np.ndarray:
    return tildefit.fit("label ~ words", data, method="svm", tol=0.1).coef[1].to_numpy()


def sklearn_linear(make: Any, data: dict[str, Any], tol: float) -> np.ndarray:
    model = make(tol=tol, max_iter=10_000).fit(data["words"], data["label"])
    return np.append(model.intercept_, model.coef_)


def tildefit_bayes(data: dict[str, Any]) -> np.ndarray:
    return tildefit.fit("label ~ words", data, method="naive_bayes").coef.to_numpy().T


def sklearn_bayes(data: dict[str, Any]) -> np.ndarray:
    return MultinomialNB().fit(data["words"], data["label"]).feature_log_prob_


def tildefit_svd(data: dict[str, Any]) -> np.ndarray:
    return tildefit.svd("~ words", data, AXES).singular_values.to_numpy()


def scipy_svd(data: dict[str, Any], tol: float) -> np.ndarray:
    return svds(data["words"], AXES, tol=tol, return_singular_vectors="vh", rng=0)[1][::-1]


def sklearn_svd(data: dict[str, Any], tol: float) -> np.ndarray:
    model = TruncatedSVD(AXES, algorithm="arpack", tol=tol, random_state=0)
    return model.fit(data["words"]).singular_values_


def linear_peer(name: str, make: Any, read: Any) -> Entrant:
    return Entrant(name, partial(sklearn_linear, make), read=read, settings=LOOSEST_FIRST)


def case(name: str, ours: Entrant, peers: list[Entrant], target: float) -> Case:
    return Case(name, ours, peers, close, target, workload="news")


SOLVERS = "lbfgs", "newton-cg", "liblinear"
ARPACK = [{"tol": 10.0**-digits} for digits in (1, 2, 3, 4)]

CASES = [
    case(
        "ridge logistic",
        Entrant("tildefit", tildefit_ridge, read=logistic),
        [linear_peer(x, partial(LogisticRegression, solver=x), logistic) for x in SOLVERS],
        target=2,
    ),
    case(
        "svd",
        Entrant("tildefit", tildefit_svd),
        [
            Entrant("scipy", scipy_svd, settings=ARPACK),
            Entrant("sklearn", sklearn_svd, settings=ARPACK),
        ],
        target=1.5,
    ),
    case(
        "naive Bayes", Entrant("tildefit", tildefit_bayes), [Entrant("sklearn", sklearn_bayes)], 1
    ),
    case(
        "svm",
        Entrant("tildefit", tildefit_svm, read=squared_hinge),
        [linear_peer("sklearn", LinearSVC, squared_hinge)],
        target=1,
    ),
]
