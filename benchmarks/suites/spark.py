"""Time from a cached DataFrame to a model on Spark `local[2]`, against MLlib in the same session.

The logistic model has 5 numbers and factors of 20, 50 and 100 levels; the deviances agree to 1e-8.
k-means runs 20 iterations on `documents`, each library from its own seeding, so tildefit's inertia
must only be no more than 1% above MLlib's. MLlib uses a native BLAS if `libblas.so.3` and
`liblapack.so.3` are on `LD_LIBRARY_PATH`; the one that it found is printed.
"""

import atexit
import sys
import tempfile
from contextlib import ExitStack
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.clustering import KMeans
from pyspark.ml.feature import RFormula
from pyspark.ml.linalg import VectorUDT
from pyspark.ml.regression import GeneralizedLinearRegression
from pyspark.sql.types import StructField, StructType

import tildefit
from tildefit.tables.spark_vectors import to_vectors

from ..clusters import spark_session
from ..harness import Case, Entrant

FORMULA = "y ~ a + b + c + x0 + x1 + x2 + x3 + x4"
FOLDER = tempfile.TemporaryDirectory()

_held: dict[str, Any] = {}


@cache
def session() -> Any:
    stack = ExitStack()
    atexit.register(stack.close)
    spark = stack.enter_context(spark_session(**{"spark.driver.memory": "8g"}))
    blas = spark._jvm.dev.ludovic.netlib.blas.BLAS.getInstance().getClass().getSimpleName()
    print(f"MLlib's BLAS: {blas}", file=sys.stderr)
    return spark


def labelled(numbers: pd.DataFrame) -> pa.Table:
    """Five of the numbers, three factors of text, and a response."""
    rng, rows = np.random.default_rng(0), len(numbers)
    columns: dict[str, Any] = {f"x{j}": numbers[f"x{j}"].to_numpy() for j in range(5)}
    eta = sum(columns.values()) / 5
    for name, count in {"a": 20, "b": 50, "c": 100}.items():
        drawn = rng.integers(count, size=rows)
        columns[name] = pa.array([f"{name}{level}" for level in range(count)]).take(drawn)
        eta += 0.2 * rng.standard_normal(count)[drawn]
    return pa.table(columns | {"y": (rng.logistic(eta) > 0).astype(np.int32)})


def cached(workload: Any) -> Any:
    """In two partitions. Only the latest table stays cached."""
    if _held.get("workload") is not workload:
        spark, schema = session(), None
        spark.catalog.clearCache()
        if isinstance(workload, pd.DataFrame):
            table = labelled(workload)
        else:
            table = pa.table({"features": to_vectors(workload)})
            schema = StructType([StructField("features", VectorUDT())])
        path = f"{FOLDER.name}/{len(table)}.parquet"
        pq.write_table(table, path, row_group_size=len(table) // 20)
        frame = (spark.read.schema(schema) if schema else spark.read).parquet(path).coalesce(2)
        _held.update(workload=workload, frame=frame.cache())
        frame.count()
    return _held["frame"]


def tildefit_logistic(frame: Any) -> Any:
    return tildefit.fit(FORMULA, frame, family="binomial")


def mllib_logistic(frame: Any) -> Any:
    vectors = RFormula(formula=FORMULA).fit(frame).transform(frame)
    return GeneralizedLinearRegression(family="binomial").fit(vectors)


def tildefit_kmeans(frame: Any) -> float:
    return tildefit.fit("~ features", frame, k=20, max_iter=20, tol=0).inertia


def mllib_kmeans(frame: Any) -> float:
    return KMeans(k=20, maxIter=20, tol=0, seed=0).fit(frame).summary.trainingCost


def the_same(ours: float, theirs: float) -> str | None:
    return None if np.isclose(ours, theirs, 1e-8) else f"the deviance is {theirs}, not {ours}"


def as_good(ours: float, theirs: float) -> str | None:
    return None if ours <= 1.01 * theirs else f"its inertia, {theirs}, is well below {ours}"


OURS = Entrant("tildefit", tildefit_logistic, cached, lambda model, _: model.deviance)
# MLlib's summary is lazy, so its deviance is not timed.
MLLIB = Entrant("MLlib", mllib_logistic, cached, lambda model, _: model.summary.deviance)

CASES = [
    Case("logistic-1m", OURS, [MLLIB], the_same, target=2, workload="measurements"),
    Case("logistic-10m", OURS, [MLLIB], the_same, target=4, workload="measurements", share=10),
    Case(
        "vectors",
        Entrant("tildefit", tildefit_kmeans, cached),
        [Entrant("MLlib", mllib_kmeans, cached)],
        as_good,
        target=2,
        workload="documents",
    ),
]
