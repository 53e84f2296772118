"""One table, and each engine's way to hold it in partitions.

Spark and Dask are skipped where they are not installed, unless TILDEFIT_REQUIRE_ENGINES is set.
Set to "all", it also adds the cases that take many Spark jobs and try nothing new of Spark.
"""

import os
import runpy
import shutil
import warnings
from functools import reduce
from importlib.util import find_spec
from itertools import count, pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from tildefit.tables import streams

CLUSTERS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "clusters.py"))
ROWS = 600
MANY_JOBS = "negative binomial", "inverse gaussian", "gamma", "tweedie", "iterative", "drop1"


def pytest_collection_modifyitems(items):
    if os.environ.get("TILDEFIT_REQUIRE_ENGINES") != "all":
        items[:] = [
            x for x in items if not x.name.endswith(tuple(f"[spark-{y}]" for y in MANY_JOBS))
        ]
    for item in items:
        if item.path.parent == Path(__file__).parent:
            item.add_marker(pytest.mark.filterwarnings("ignore:PySpark does not yet fully support"))
            item.add_marker(pytest.mark.filterwarnings("ignore::tildefit.TildefitWarning"))
            # PySpark leaves the socket of each result to the garbage collector.
            item.add_marker(pytest.mark.filterwarnings("ignore:unclosed <socket:ResourceWarning"))


@pytest.fixture(scope="package")
def spark(require):
    require(find_spec("pyspark"), "pyspark")
    require(shutil.which("java") or os.environ.get("JAVA_HOME"), "Java")
    with CLUSTERS["spark_session"]() as session:
        yield session


@pytest.fixture(scope="package")
def dask(require):
    require(find_spec("distributed"), "dask")
    with warnings.catch_warnings(action="ignore"):
        import dask.dataframe
    return dask


@pytest.fixture(scope="package")
def client(dask):
    with CLUSTERS["dask_client"]() as started:
        yield started


@pytest.fixture
def own_client(dask):
    """For a test that harms its cluster."""
    # Not through Dask's settings, which a restarted worker is sent, and a client would not pickle.
    with CLUSTERS["dask_client"]() as started, started.as_current():
        yield started


@pytest.fixture
def frame():
    """Sorted by `x`. The level "z" is only in the last rows, and `u` lacks only some first ones."""
    random = np.random.default_rng(5)
    x = np.sort(random.normal(size=ROWS))
    mean = np.exp(0.4 * x)
    table = pd.DataFrame(
        {
            "id": np.arange(ROWS),
            "x": x,
            "u": np.r_[np.full(4, np.nan), random.uniform(1, 3, ROWS - 4)],
            "a": np.r_[random.choice(["p", "q", "r"], ROWS - 30), ["z"] * 30],
            "n": random.integers(1, 5, ROWS),
            "w": random.integers(0, 4, ROWS).astype(float),
            "flag": random.random(ROWS) < 0.4,
            "count": random.negative_binomial(3, 3 / (3 + 2 * mean)),
            "size": random.gamma(8, mean / 8),
            "event": (random.logistic(x) > 0).astype(int),
            "kind": random.choice(["s", "t", "v"], ROWS),
            "day": pd.date_range("2023-12-31 22:00", periods=ROWS, freq="13h", unit="us"),
        }
    )
    return table.assign(**{"odd `name`.1": random.normal(size=ROWS)})


class Engine:
    """`engine(frame)` is that table in partitions, one of which is empty."""

    def __init__(self, name, folder, host):
        self.name, self.folder, self.host, self._numbers = name, folder, host, count()
        self.is_cluster = name in ("dask", "spark")

    def __call__(self, frame, cuts=None):
        cuts = cuts or [0, len(frame) // 3, len(frame) // 3, len(frame)]
        if self.name == "dask":
            parts = [self.host.delayed(frame.iloc[a:b]) for a, b in pairwise(cuts)]
            return self.host.dataframe.from_delayed(parts, meta=frame.iloc[:0])
        table, paths = pa.Table.from_pandas(frame, preserve_index=False), []
        for a, b in pairwise(cuts):
            paths.append(str(self.folder / f"{next(self._numbers)}.parquet"))
            pq.write_table(table[a:b], paths[-1])
        if self.name == "spark":
            return reduce(lambda a, b: a.union(b), map(self.host.read.parquet, paths))
        return ds.dataset(paths) if self.name == "dataset" else paths

    def rows(self, method, data, **options):
        """What a method gives for each row, as a pandas DataFrame."""
        if not self.is_cluster:
            assert method(data, out=self.folder / "out.parquet", **options) is None
            return pd.read_parquet(self.folder / "out.parquet")
        result = method(data, **options)
        local = result.toArrow().to_pandas() if self.name == "spark" else result.compute()
        return pd.DataFrame(local).reset_index(drop=True)


@pytest.fixture
def streamed(monkeypatch):
    """Any file is streamed in small pieces, and most blocks spill."""
    monkeypatch.setattr(streams, "LARGEST_LOADED", 0)
    monkeypatch.setattr(streams, "HELD_BYTES", 10_000)
    monkeypatch.setattr(streams, "BATCH_ROWS", 128)


@pytest.fixture(params=["files", "dataset", "dask", "spark"])
def engine(request, tmp_path, streamed):
    name = request.param
    host = request.getfixturevalue(name) if name in ("dask", "spark") else None
    if name == "dask":
        with host.config.set(scheduler=request.getfixturevalue("client")):
            yield Engine(name, tmp_path, host)
    else:
        yield Engine(name, tmp_path, host)
