import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import tildefit
from tildefit import Scaler, scale
from tildefit.scaling.methods import METHODS

UNEMPLOYED = np.array(
    [
        [235.6, 232.5, 368.2, 335.1, 209.9, 193.2, 187.0, 357.8],
        [290.4, 282.2, 293.6, 468.1, 381.3, 393.1, 480.6, 400.7],
    ]
).ravel()
DEFINITIONS = {
    "standardization": lambda x: (x - x.mean()) / x.std(ddof=1),
    "unitization": lambda x: (x - x.mean()) / np.ptp(x),
    "unitization_zero_minimum": lambda x: (x - x.min()) / np.ptp(x),
    "normalization": lambda x: (2 * x - x.min() - x.max()) / np.ptp(x),
    "normalization_2": lambda x: (x - x.mean()) / abs(x - x.mean()).max(),
    "normalization_3": lambda x: (x - x.mean()) / np.linalg.norm(x - x.mean()),
    "quotient_sd": lambda x: x / x.std(ddof=1),
    "quotient_range": lambda x: x / np.ptp(x),
    "quotient_max": lambda x: x / x.max(),
    "quotient_mean": lambda x: x / x.mean(),
    "quotient_sum": lambda x: x / x.sum(),
    "quotient_sqrt_ssq": lambda x: x / np.linalg.norm(x),
}


def test_longley_as_oraah_prints_it():
    found = scale({"Unemployed": UNEMPLOYED}, "normalization_2")["Unemployed"]
    printed = [-0.5192031934271204, -0.8205635003681736, 1.0, 0.5045537340619308]
    assert_allclose(found[[0, 6, 14, 15]], printed, rtol=1e-14)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("x", [UNEMPLOYED, 400 - UNEMPLOYED], ids=["longley", "mirrored"])
def test_each_method_in_a_table_in_a_formula_and_inverted(method, x, any_blocks):
    expected, scaler = DEFINITIONS[method](x), Scaler.fit({"x": x}, method)
    matrix = tildefit.model_matrix(f"~ 0 + scale(x, '{method}')", {"x": x})
    assert_allclose(matrix.X.toarray()[:, 0], expected, rtol=1e-12)
    assert_allclose(scaler.transform({"x": x[:3]})["x"], expected[:3], rtol=1e-12)
    assert_allclose(scaler.invert({"x": expected})["x"], x, rtol=1e-12)


def test_other_columns_the_index_and_the_input_are_left_alone(mixed):
    mixed.index = mixed.index[::-1]
    before, scaled = mixed.copy(), scale(mixed)
    pd.testing.assert_frame_equal(mixed, before)
    pd.testing.assert_frame_equal(scaled[[*"abolt"]], before[[*"abolt"]])
    assert scaled["n"].dtype == np.float64
    assert scale(mixed, columns="x")["n"].equals(before["n"])


def test_writing_to_a_scaled_table_leaves_the_data_alone():
    data = pd.DataFrame({"x": [1.0, 2.0], "z": [3.0, 4.0]})
    scaled = scale(data, columns="x")
    scaled.loc[0, "z"] = 0
    assert data["z"].tolist() == [3, 4]


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_table_comes_back_in_its_own_kind_with_its_gaps(make):
    data = make({"x": [1, None, 3]})
    scaled = scale(data, "normalization")
    assert type(scaled) is type(data)
    assert pa.table(scaled)["x"].to_pylist() == [-1, None, 1]


@pytest.mark.parametrize(
    ("cells", "method", "reason"),
    [
        ([0.1] * 30, "standardization", "its standard deviation is 0"),
        ([0.1, 0.2, -0.3], "quotient_mean", "its mean is 0"),
        ([-1, 0], "quotient_max", "its maximum is 0"),
        ([None], "unitization", "it has no values"),
        ([1, np.inf], "unitization", "it holds an infinity"),
        (["a"], "unitization", "it is not numeric"),
    ],
)
def test_a_column_that_cannot_be_scaled_is_named(cells, method, reason, any_blocks):
    with pytest.raises(tildefit.DataError, match=f"x cannot be scaled: {reason}"):
        scale({"x": cells}, method, columns=["x"])


@pytest.mark.parametrize("options", [{"method": "standardise"}, {"column": "x"}, {"columns": "xx"}])
def test_slips_get_a_suggestion(options):
    with pytest.raises(tildefit.Error, match="did you mean"):
        scale({"x": [1, 2]}, **options)
