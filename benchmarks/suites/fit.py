"""Time from a DataFrame to coefficients and standard errors.

Each peer runs at the loosest tolerance that gives tildefit's answer: coefficients within 0.001 of
a standard error, standard errors within 0.1%, and the deviance within 1e-7 of itself. fereg absorbs
the factors, so it gives no coefficients or standard errors for them.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import fereg
import formulaic
import glum
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import linalg, sparse, special
from sklearn.linear_model import LogisticRegression, PoissonRegressor

import tildefit

from ..dialects import common_names, factor_columns, for_fereg, for_formulaic
from ..harness import Case, Entrant
from ..workloads import Workload

COEF_TOLERANCE, STD_ERR_TOLERANCE, DEVIANCE_TOLERANCE = 1e-3, 1e-3, 1e-7
# A separated level has no finite estimate, only wherever each solver happened to stop.
SEPARATED_STD_ERR = 5.0
LOOSEST_FIRST = [{"tol": 10.0**-digits} for digits in range(2, 11)]


class Estimates(NamedTuple):
    table: pd.DataFrame
    deviance: float
    absorbs: bool = False  # whether the factors' rows are absent by design


def tabulate(names: Iterable[str], coef: ArrayLike, std_err: ArrayLike) -> pd.DataFrame:
    columns = {"coef": np.asarray(coef), "std_err": np.asarray(std_err)}
    return pd.DataFrame(columns, index=common_names(names))


def difference(ours: Estimates, theirs: Estimates) -> str | None:
    unmatched = set(theirs.table.index) - set(ours.table.index)
    if not theirs.absorbs:
        unmatched |= set(ours.table.dropna().index) - set(theirs.table.index)
    if unmatched:
        return f"only one side has a coefficient `{min(unmatched)}`"
    a = ours.table.loc[theirs.table.index]
    a = a[~(a["std_err"] > SEPARATED_STD_ERR)]
    b = theirs.table.loc[a.index]
    if a.empty:
        return "no coefficient is left to compare"
    for column, tolerance in ("coef", COEF_TOLERANCE), ("std_err", STD_ERR_TOLERANCE):
        gap = ((a[column] - b[column]).abs() / a["std_err"]).fillna(np.inf)
        if gap.max() > tolerance:
            name = gap.idxmax()
            return f"{column} of `{name}` is {b[column][name]:.8g}, not {a[column][name]:.8g}"
    if not np.isclose(theirs.deviance, ours.deviance, rtol=DEVIANCE_TOLERANCE, atol=0):
        return f"the deviance is {theirs.deviance:.12g}, not {ours.deviance:.12g}"
    return None


def run_tildefit(job: Workload) -> Estimates:
    model = tildefit.fit(job.formula, job.data, family=job.family)
    return Estimates(pd.DataFrame({"coef": model.coef, "std_err": model.std_err}), model.deviance)


def read_tildefit(result: Estimates, job: Workload) -> Estimates:
    return result._replace(table=result.table.set_axis(common_names(result.table.index)))


def run_fereg(job: Workload, tol: float) -> Any:
    return fereg.feglm(
        job.formula,
        job.data,
        family={"binomial": "logit"}.get(job.family, job.family),
        vcov="iid",
        ssc=fereg.ssc(k_adj=False),
        iwls_tol=tol,
        fixef_tol=tol,
        lean=True,
    )


def read_fereg(model: Any, job: Workload) -> Estimates:
    table = tabulate(model.coef().index, model.coef(), model.se())
    return Estimates(table, model.deviance, absorbs="|" in job.formula)


def categorized(job: Workload) -> pd.DataFrame:
    """Converting the factors first saves glum more time than it costs."""
    return job.data.astype(dict.fromkeys(factor_columns(job), "category"))


def run_glum(job: Workload, tol: float) -> Any:
    model = glum.GeneralizedLinearRegressor(
        formula=job.formula,
        family=job.family,
        alpha=0,
        drop_first=True,
        gradient_tol=tol,
        robust=False,
    )
    return model.fit(categorized(job), store_covariance_matrix=True)


def read_glum(model: Any, job: Workload) -> Estimates:
    y = job.data[job.formula.split("~")[0].strip()].to_numpy(float)
    mu, coef = model.predict(categorized(job)), np.r_[model.intercept_, model.coef_]
    # glum scales the covariance by Pearson's dispersion and by n / (n - p); R does neither here.
    scale = model.family_instance.dispersion(y, mu, ddof=len(coef)) * len(y) / (len(y) - len(coef))
    std_err = np.sqrt(np.diag(model.covariance_matrix_) / scale)
    table = tabulate(["Intercept", *model.feature_names_], coef, std_err)
    return Estimates(table, model.family_instance.deviance(y, mu))


def run_sklearn(job: Workload, tol: float) -> tuple[Any, ...]:
    # Of formulaic's dense outputs, "pandas" is several times quicker than "numpy".
    output = "sparse" if factor_columns(job) else "pandas"
    y, design = formulaic.model_matrix(job.formula, job.data, output=output)
    if output == "sparse":
        y, X = y.toarray().ravel(), sparse.csr_array(design.__wrapped__)
    else:
        y, X = y.to_numpy().ravel(), design.to_numpy()
    options = {"solver": "newton-cholesky", "fit_intercept": False, "tol": tol}
    if job.family == "poisson":
        coef = PoissonRegressor(alpha=0, **options).fit(X, y).coef_
        mu = variance = np.exp(X @ coef)
    else:
        coef = LogisticRegression(C=np.inf, **options).fit(X, y).coef_[0]
        mu = special.expit(X @ coef)
        variance = mu * (1 - mu)
    # scikit-learn has no standard errors; this is the least work that gives them.
    root = X * np.sqrt(variance)[:, None]
    information = root.T @ root
    covariance = linalg.inv(information.toarray() if output == "sparse" else information)
    return design.model_spec.column_names, coef, np.sqrt(np.diag(covariance)), y, mu


def read_sklearn(result: tuple[Any, ...], job: Workload) -> Estimates:
    names, coef, std_err, y, mu = result
    family = {"poisson": glum.PoissonDistribution, "binomial": glum.BinomialDistribution}
    return Estimates(tabulate(names, coef, std_err), family[job.family]().deviance(y, mu))


TILDEFIT = Entrant("tildefit", run_tildefit, read=read_tildefit)
FEREG = Entrant("fereg", run_fereg, for_fereg, read_fereg, LOOSEST_FIRST)
GLUM = Entrant("glum", run_glum, for_formulaic, read_glum, LOOSEST_FIRST)
SKLEARN = Entrant("formulaic + sklearn", run_sklearn, for_formulaic, read_sklearn, LOOSEST_FIRST)
PEERS = [FEREG, GLUM, SKLEARN]

CASES = [
    Case("insurance", TILDEFIT, PEERS, difference, target=5),
    Case("airline", TILDEFIT, PEERS, difference, target=5),
    Case("sensors", TILDEFIT, PEERS, difference, target=3),
    Case("retail", TILDEFIT, [FEREG], difference, target=3),
    Case("flights", TILDEFIT, PEERS, difference, target=5, against="glum"),
]
