"""Time from a table to a fit, on many shapes, at 200, 20,000 and 2 million rows.

Each peer runs at the loosest tolerance that gives tildefit's deviance to 1e-7. tildefit always
works out standard errors, and glum and scikit-learn are not asked for them. statsmodels runs at the
smallest size only, and at the largest glum only where fereg cannot.
`--scale 10` with `--only` gives the next size.
"""

from functools import partial
from typing import Any

import fereg
import formulaic
import glum
import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import tildefit

from ..dialects import factor_columns, for_fereg
from ..harness import Case, Entrant, milliseconds
from ..shapes import SHAPES, Shape

SIZES = 200, 20_000, 2_000_000
TOLERANCES = [{"tol": 10.0**-digits} for digits in (3, 4, 6, 8)]

Given = tuple[Shape, Any]


def handed(job: Shape) -> Given:
    return job, job.convert(job.data) if job.convert else job.data


def as_pandas(given: Given) -> pd.DataFrame:
    job, data = given
    data = data.to_pandas() if job.convert else data
    data = data.astype(dict.fromkeys(factor_columns(job), "category"))
    return data.dropna() if "x0" in data and data["x0"].hasnans else data


def family_of(job: Shape) -> str:
    return job.family.removeprefix("quasi")


def run_tildefit(given: Given) -> float:
    job, data = given
    model = tildefit.fit(job.formula, data, family=job.family, **job.options)
    _ = model.std_err
    return model.deviance


def for_absorbing(job: Shape) -> tuple[Given, str]:
    return handed(job), for_fereg(job).formula


def run_fereg(prepared: tuple[Given, str], tol: float) -> float:
    (job, data), formula = prepared
    family = family_of(job).replace("binomial", "logit")
    options = {"iwls_tol": tol, "fixef_tol": tol, "fixef_rm": "none", "vcov": "iid"}
    options["lean"] = family != "gaussian"  # which gives its residuals, and no deviance
    model = fereg.feglm(formula, data, family, weights=job.options.get("weights"), **options)
    return model.deviance or float(np.square(model.resid()).sum())


def run_glum(given: Given, tol: float) -> Any:
    job, data = given[0], as_pandas(given)
    names = {"tweedie": "tweedie (1.5)", "negative_binomial": "negative.binomial (0.5)"}
    model = glum.GeneralizedLinearRegressor(
        formula=job.formula,
        family=names.get(job.family, family_of(job).replace("_", ".")),
        link=job.options.get("link", "auto"),
        alpha=0,
        drop_first=True,
        gradient_tol=tol,
    )
    return model.fit(data, sample_weight=data.get("w"))


def read_glum(model: Any, given: Given) -> float:
    data = as_pandas(given)
    weights = data["w"].to_numpy(copy=True) if "w" in data else None
    y = data["y"].to_numpy(float, copy=True)
    return model.family_instance.deviance(y, model.predict(data), weights)


def run_sklearn(given: Given, tol: float) -> Any:
    job, data = given[0], as_pandas(given)
    if factor_columns(job):
        design = formulaic.model_matrix(job.formula.split("~")[1], data, output="sparse")
        x = sparse.csr_array(design.__wrapped__)[:, 1:]
    else:
        x = data.drop(columns="y").to_numpy()
    solver = "newton-cholesky" if factor_columns(job) else "lbfgs"
    return LogisticRegression(C=np.inf, solver=solver, tol=tol, max_iter=500).fit(x, data["y"]), x


def read_sklearn(result: Any, given: Given) -> float:
    (model, x), y = result, np.asarray(given[0].data["y"])
    return -2 * model.predict_log_proba(x)[np.arange(len(y)), model.classes_.searchsorted(y)].sum()


def run_statsmodels(given: Given, tol: float) -> float:
    job, data = given[0], given[1].to_pandas() if given[0].convert else given[1]
    kinds, log = sm.families, sm.families.links.Log()
    family = {
        "gaussian": kinds.Gaussian,
        "binomial": kinds.Binomial,
        "poisson": kinds.Poisson,
        "gamma": partial(kinds.Gamma, log),
        "inverse_gaussian": partial(kinds.InverseGaussian, log),
        "tweedie": partial(kinds.Tweedie, var_power=1.5),
        "negative_binomial": partial(kinds.NegativeBinomial, alpha=0.5),
    }[family_of(job)]()
    return (
        smf.glm(job.formula, data, family=family, var_weights=data.get("w")).fit(tol=tol).deviance
    )


def difference(ours: float, theirs: float) -> str | None:
    return None if abs(theirs / ours - 1) <= 1e-7 else f"the deviance is {theirs}, not {ours}"


OURS = Entrant("tildefit", run_tildefit, handed)
FEREG = Entrant("fereg", run_fereg, for_absorbing, settings=TOLERANCES)
GLUM = Entrant("glum", run_glum, handed, read_glum, TOLERANCES)
SKLEARN = Entrant("sklearn", run_sklearn, handed, read_sklearn, TOLERANCES)
STATSMODELS = Entrant("statsmodels", run_statsmodels, handed, settings=TOLERANCES)


def peers(name: str, rows: int) -> list[Entrant]:
    if name == "multinomial":
        return [SKLEARN]
    if name in ("gamma", "inverse_gaussian", "tweedie", "negative_binomial", "factor × spline"):
        found = [GLUM]
    else:
        found = (
            [FEREG, SKLEARN] if name == "500 numbers" else [FEREG, GLUM][: 1 + (rows < SIZES[-1])]
        )
    # statsmodels puts the knots of a spline elsewhere.
    return found + [STATSMODELS] * (rows == SIZES[0] and "spline" not in name)


CASES = [
    Case(
        f"{name} {rows}",
        OURS,
        peers(name, rows),
        difference,
        target=1,
        workload=lambda rows=rows, make=make: make(rows),
        measure=milliseconds,
        unit="ms",
    )
    for name, make in SHAPES.items()
    for rows in SIZES
]
