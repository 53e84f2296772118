import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pytest

from tildefit.runtime.arrays import Floats
from tildefit.runtime.plain import from_plain, to_plain
from tildefit.tables.columns import Level


@dataclass
class Sample:
    kind: Literal["u", "v"]
    levels: tuple[Level, ...] | None
    bounds: Mapping[str, tuple[float, float]]


def copied(kind, value):
    return from_plain(kind, json.loads(json.dumps(to_plain(value), allow_nan=False)))


@pytest.mark.parametrize("levels", [None, (), (True, 1, 1.0, "1", -0.0, 2**64 - 1, -math.inf)])
def test_types_and_order_are_kept(levels):
    sample = Sample("v", levels, {"z": (0.1, math.inf), "a": (math.nan, 5e-324)})
    assert repr(copied(Sample, sample)) == repr(sample)


@pytest.mark.parametrize(
    "array",
    [
        np.array([[0.1, -0.0], [1 / 3, 1e-310]]).T,
        np.array([np.nan, np.inf]),
        np.arange(2000) / 7,
        np.arange(2000) % 3 == 0,
        np.array([2**62 + 1]),
        np.empty((0, 3)),
    ],
)
def test_arrays_keep_their_bits(array):
    other = copied(Floats, array)
    assert (other.shape, other.dtype, other.tobytes()) == (
        array.shape,
        array.dtype,
        array.tobytes(),
    )


@pytest.mark.parametrize(
    ("kind", "plain"),
    [
        (int, True),
        (float, "1"),
        (Literal["u"], "w"),
        (tuple[int, int], [1]),
        (tuple[str, ...], "text"),
        (Sample, {"kind": "u"}),
        (Floats, {"dtype": "|O", "shape": [1], "values": [1]}),
        (Floats, {"dtype": "<f8", "shape": [10**12], "values": [1]}),
    ],
)
def test_other_data_are_refused(kind, plain):
    with pytest.raises((TypeError, ValueError, LookupError)):
        from_plain(kind, plain)
