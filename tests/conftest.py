"""Fixtures for the whole suite."""

import numpy as np
import pandas as pd
import pytest

from tildefit.matrix.batch import Encoded
from tildefit.tables import table


@pytest.fixture
def small_blocks(monkeypatch):
    """Cut every table into blocks of at most 8 rows."""
    monkeypatch.setattr(table, "BLOCK_ROWS", 8)


@pytest.fixture(params=["one block", "many blocks"])
def any_blocks(request):
    """Run a test twice: as a small table is worked on, and as a large one is."""
    if request.param == "many blocks":
        request.getfixturevalue("small_blocks")


@pytest.fixture
def compiled_path(monkeypatch):
    """Use the kernels even for a matrix that is small enough to write out densely."""
    monkeypatch.setattr(Encoded, "is_small", lambda self: False)


@pytest.fixture
def mixed():
    """48 complete rows, with a column of each kind."""
    random = np.random.default_rng(11)

    def shuffled(*values):
        return random.permutation(np.resize(values, 48))

    return pd.DataFrame(
        {
            "y": random.normal(size=48).round(2),
            "x": random.normal(size=48).round(2),
            "z": random.uniform(0.5, 9, size=48).round(2),
            "n": shuffled(1, 2, 3, 5, 10),
            "a": shuffled("p", "q", "r"),
            "b": pd.Categorical(shuffled("v", "u"), ["v", "u"]),
            "o": pd.Categorical(shuffled("lo", "mid", "hi"), ["lo", "mid", "hi"], ordered=True),
            "l": shuffled(True, False),
            "t": pd.Timestamp("2023-12-25") + pd.to_timedelta(random.permutation(48) * 101, "h"),
        }
    )
