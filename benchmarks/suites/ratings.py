"""Alternating least squares in memory, against MLlib's on a cached DataFrame in Spark `local[2]`.

Both have rank 10, a penalty of 0.1 for each rating, and 10 sweeps. tildefit also fits a mean and
biases, so MLlib is given the ratings less their mean. Every tenth rating is held out, and
tildefit's RMSE on those must be no more than 2% above MLlib's: these ratings have no biases, so
fitting some costs a little. Both are printed.
"""

import atexit
import sys
from contextlib import ExitStack
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from pyspark.ml.recommendation import ALS

import tildefit

from ..clusters import spark_session
from ..harness import Case, Entrant

RANK, PENALTY, SWEEPS = 10, 0.1, 10

Split = tuple[Any, pd.DataFrame]


@cache
def session() -> Any:
    stack = ExitStack()
    atexit.register(stack.close)
    settings = {"spark.sql.execution.arrow.pyspark.enabled": "true"}
    return stack.enter_context(spark_session(**settings))


def split(ratings: pd.DataFrame) -> Split:
    is_held = np.arange(len(ratings)) % 10 == 0
    centred = ratings.assign(rating=ratings["rating"] - ratings["rating"][~is_held].mean())
    return centred[~is_held], centred[is_held]


def cached(ratings: pd.DataFrame) -> Split:
    training, held = split(ratings)
    session().catalog.clearCache()
    frame = session().createDataFrame(training).repartition(2).localCheckpoint().cache()
    frame.count()
    return frame, held


def tildefit_als(data: Split) -> Any:
    options = {"rank": RANK, "penalty": PENALTY, "max_iter": SWEEPS, "tol": 0}
    return tildefit.fit("rating ~ user + item", data[0], method="als", **options)


def mllib_als(data: Split) -> Any:
    # A block for each core, in place of its default of ten.
    blocks = {"numUserBlocks": 2, "numItemBlocks": 2}
    return ALS(rank=RANK, regParam=PENALTY, maxIter=SWEEPS, seed=0, **blocks).fit(data[0])


def tildefit_rmse(model: Any, data: Split) -> float:
    return model.evaluate(data[1], unseen="baseline")["value"]["rmse"]


def mllib_rmse(model: Any, data: Split) -> float:
    scored = model.transform(session().createDataFrame(data[1])).toPandas()
    return float(np.sqrt(((scored["rating"] - scored["prediction"].fillna(0)) ** 2).mean()))


def as_good(ours: float, theirs: float) -> str | None:
    print(f"held-out RMSE: tildefit {ours:.4f}, MLlib {theirs:.4f}", file=sys.stderr)
    return None if ours <= 1.02 * theirs else f"its RMSE, {theirs}, is well below {ours}"


CASES = [
    Case(
        "als",
        Entrant("tildefit", tildefit_als, split, tildefit_rmse),
        [Entrant("MLlib", mllib_als, cached, mllib_rmse)],
        as_good,
        target=1,
        workload="ratings",
    )
]
