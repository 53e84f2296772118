"""What is peculiar to Dask."""

import os
import signal
import time
from concurrent.futures import ProcessPoolExecutor

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tildefit

FORMULA = "event ~ a + ns(x, 2) + u"


@pytest.fixture
def on_workers(dask, client):
    with dask.config.set(scheduler=client):
        yield


@pytest.mark.parametrize("scheduler", ["synchronous", "threads", "processes"])
def test_local_schedulers(dask, frame, scheduler):
    # Without a pool of its own, each pass would start new processes.
    with ProcessPoolExecutor(1, dask.multiprocessing.get_context()) as pool:
        more = {"pool": pool} if scheduler == "processes" else {}
        with dask.config.set(scheduler=scheduler, **more):
            found = tildefit.fit(FORMULA, dask.dataframe.from_pandas(frame, npartitions=3))
    assert_allclose(found.coef, tildefit.fit(FORMULA, frame).coef, atol=1e-8)


def test_many_partitions_merge_in_order(dask, frame):
    data = dask.dataframe.from_pandas(frame, npartitions=40)
    assert_allclose(tildefit.fit(FORMULA, data).coef, tildefit.fit(FORMULA, frame).coef, atol=1e-8)
    with pytest.raises(tildefit.DataError, match="in row 300 "):
        tildefit.fit("size ~ log(300 - id)", data)


def test_predictions_keep_the_index(dask, frame):
    frame = frame.set_index("day").rename(columns={"x": 0})
    model = tildefit.fit("size ~ `0` + u", data := dask.dataframe.from_pandas(frame, npartitions=3))
    pd.testing.assert_series_equal(model.predict(data).compute(), model.predict(frame))
    assert_allclose(tildefit.scale(data).compute()[0], tildefit.scale(frame)[0])


def test_categories_that_dask_does_not_know(dask, frame):
    data = dask.dataframe.from_pandas(frame, npartitions=4).astype({"a": "category"})
    assert_allclose(tildefit.fit(FORMULA, data).coef, tildefit.fit(FORMULA, frame).coef, atol=1e-8)


def test_what_needs_one_machine_is_refused(dask, frame, tmp_path):
    data, model = dask.dataframe.from_pandas(frame, npartitions=2), tildefit.fit(FORMULA, frame)
    with pytest.raises(tildefit.OptionError, match="must name a column"):
        tildefit.fit(FORMULA, data, weights=frame["w"].to_numpy())
    with pytest.raises(tildefit.OptionError, match="are for files"):
        model.predict(data, out=tmp_path / "out.csv")
    with pytest.raises(tildefit.DataError, match="must be a Dask DataFrame"):
        tildefit.describe(data["x"])


@pytest.mark.usefixtures("on_workers")
def test_workers_hold_nothing_afterwards(dask, client, frame):
    tildefit.fit(FORMULA, dask.dataframe.from_pandas(frame, npartitions=3))
    deadline = time.monotonic() + 20
    while any(client.has_what().values()):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_worker_killed_in_the_middle_of_a_fit(dask, own_client, frame):
    client = own_client
    data, killed = dask.dataframe.from_pandas(frame, npartitions=8), []
    expected = tildefit.fit(FORMULA, data)

    def kill(progress):
        if progress.stage == "fitting" and not killed:
            held = client.has_what()
            assert any(held.values())
            killed.append(client.run(os.getpid)[max(held, key=lambda x: len(held[x]))])
            os.kill(killed[0], signal.SIGKILL)

    found = tildefit.fit(FORMULA, data, progress=kill)
    assert killed
    assert found.coef.equals(expected.coef)
