"""What is peculiar to Spark."""

import gc

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import tildefit


@pytest.fixture
def data(spark, frame):
    return spark.createDataFrame(pa.table(frame)).coalesce(2)


def cached(spark):
    return spark.sparkContext._jsc.getPersistentRDDs().size()


def test_only_the_users_own_cache_remains(spark, data):
    gc.collect()
    data = data.select("id", "x").cache()
    data.count()
    gc.disable()  # a cycle would keep the cache until the collector ran
    try:
        tildefit.fit("id ~ x", data)
        assert cached(spark) == 1
        with pytest.raises(tildefit.DataError, match="one value for each row"):
            tildefit.fit("id ~ f(x)", data, functions={"f": lambda x: x[:1]})
        with pytest.raises(tildefit.DataError):
            tildefit.fit("I(5 - id) ~ x", data, family="poisson")
        assert cached(spark) == 1
    finally:
        gc.enable()
        data.unpersist()


def test_statistics_merge_in_a_tree(spark, monkeypatch):
    monkeypatch.setattr("tildefit.tables.spark_engine.MOST_RECEIVED", 1)
    data = spark.range(180, numPartitions=18)
    with pytest.raises(tildefit.DataError, match=r"in row 95 \(from 0\); 85 rows"):
        tildefit.fit("id ~ log(95 - id)", data)


def test_mllib_accepts_the_matrix(data, frame):
    from pyspark.ml.regression import GeneralizedLinearRegression

    formula = "count ~ a + x + offset(log(u))"
    expected, vectors = (
        tildefit.fit(formula, frame, family="poisson"),
        tildefit.model_matrix(formula, data),
    )
    theirs = GeneralizedLinearRegression(family="poisson", offsetCol="offset")
    found = theirs.fit(vectors)  # it fits its own intercept, and gives a constant column 0
    assert_allclose([found.intercept, *found.coefficients.toArray()[1:]], expected.coef, atol=1e-4)


def test_vector_columns(spark):
    from pyspark.ml.linalg import Vectors

    x = np.random.default_rng(1).normal(size=(40, 4)).clip(0)
    y = x.sum(axis=1) + np.arange(40) % 3
    vectors = [
        Vectors.dense(row)
        if number % 2
        else Vectors.sparse(4, {j: v for j, v in enumerate(row) if v})
        for number, row in enumerate(x)
    ]
    vectors[0], x[0] = None, np.nan
    data = spark.createDataFrame(zip(y.tolist(), vectors, strict=True), ["y", "v"])
    found, expected = (tildefit.fit("y ~ v", table) for table in (data, {"y": y, "v": x}))
    assert_allclose(found.coef, expected.coef, atol=1e-8)
    rows = found.predict(data).collect()
    assert [row.v for row in rows] == vectors
    assert_allclose(np.array([row.prediction for row in rows], float), expected.predict({"v": x}))

    vectors[33] = Vectors.dense([1.0])
    with pytest.raises(tildefit.DataError, match="vector in row 33 has 1 entries, not 4"):
        tildefit.describe(spark.createDataFrame([[vector] for vector in vectors], ["v"]))


def test_columns_of_other_types(spark):
    data = spark.range(6, numPartitions=1).selectExpr(
        "cast(id / 4 as decimal(9, 2)) as price", "array(id) as list", "map(id, id) as pairs",
        "named_struct('a', id) as record", "cast(id as float) as single", "null as nothing",
    )  # fmt: skip
    described = tildefit.describe(data)
    assert described["type"].tolist()[:5] == ["number", "other", "other", "other", "number"]
    row = tildefit.scale(data, "unitization_zero_minimum", columns=["price"]).collect()[-1]
    assert (row.price, row.list, row.pairs, row.record.a) == (1, [5], {5: 5}, 5)


def test_names_that_differ_by_case(data, frame):
    found = tildefit.fit("size ~ x + X", data.withColumnRenamed("u", "X"))
    assert_allclose(found.coef, tildefit.fit("size ~ x + u", frame).coef)


def test_refusals(data, frame):
    model = tildefit.fit("size ~ x", frame)
    with pytest.raises(tildefit.DataError, match="already have a column 'prediction'"):
        model.predict(data.withColumnRenamed("id", "Prediction"))
    with pytest.raises(tildefit.DataError, match="must be a Spark DataFrame"):
        tildefit.describe(data["x"])
    with pytest.raises(tildefit.DataError, match="more than one column is named 'x'"):
        tildefit.fit("size ~ x", data.select("size", "x", "x"))
    with pytest.raises(tildefit.DataError, match="response of one column"):
        tildefit.model_matrix("cbind(count, n) ~ x", data)
