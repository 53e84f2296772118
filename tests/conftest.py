"""Fixtures for the whole suite."""

import os
from random import Random

import numpy as np
import pandas as pd
import pytest

from tildefit.matrix.batch import Encoded
from tildefit.tables import table

NUMBERS = [
    "scale({})",
    'scale({}, "normalization_2")',
    "I({} - median(z))",
    "I({} / sd(x - mean(x)))",
    "pmin({}, quantile(z, 0.9))",
    "ifelse(l, {}, max(x))",
    "tanh({} / 4)",
]
VARIABLES = ["{}", "poly({}, 2)", "ns({}, 2)", "bs({})", "cut({}, 3)", "bands({}, 3)"]
FACTORS = [
    *"abol",
    "F(n)",
    "C(a, helmert)",
    "ordered(n)",
    'relevel(F(n), "3")',
    "pool(n, top = 2)",
    "interaction(a, l)",
    "addNA(ifelse(x > 1, NA, a))",
    "F(quarter(t))",
]


@pytest.fixture(scope="session")
def require():
    """Skips a test that needs what is not installed, unless TILDEFIT_REQUIRE_ENGINES is set."""

    def check(is_there, what):
        if not is_there:
            refuse = pytest.fail if os.environ.get("TILDEFIT_REQUIRE_ENGINES") else pytest.skip
            refuse(f"{what} is not installed")

    return check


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


def random_variable(draw):
    if draw.random() < 0.5:
        return draw.choice(FACTORS)
    number = draw.choice("xz")
    for _ in range(draw.randrange(3)):
        number = draw.choice(NUMBERS).format(number)
    return draw.choice(VARIABLES).format(number)


@pytest.fixture(params=range(40))
def formula(request):
    """A seeded random one, for `mixed`."""
    draw = Random(request.param)
    steps = (draw.choice([" + ", " + ", ":", " * ", "/"]) + random_variable(draw) for _ in range(3))
    return f"y ~ {draw.choice(['', '0 + '])}{random_variable(draw)}{''.join(steps)}"
