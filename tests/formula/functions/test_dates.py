from datetime import date, datetime

import pandas as pd
import pytest

import tildefit

# 21:00, 23:00, 01:00 and 03:00 in UTC. Berlin's clocks went forward at the third.
BERLIN = pd.Series(pd.date_range("2024-03-30 22:00", periods=4, freq="2h", tz="Europe/Berlin"))
UTC = BERLIN.dt.tz_convert("UTC")


def values(term, cells, **options):
    matrix = tildefit.model_matrix(f"~ 0 + I(1 * ({term}))", {"x": cells}, **options)
    return matrix.X.toarray()[:, 0].tolist()


@pytest.mark.parametrize("cells", [BERLIN, BERLIN.astype(str), BERLIN.tolist()])
def test_hours_are_those_of_the_local_clock(cells):
    assert values("hour(x)", cells) == [22, 0, 3, 5]


@pytest.mark.parametrize("new", [UTC, UTC.astype(str), UTC.astype("category")])
def test_new_times_are_read_in_the_zone_of_training(new):
    design = tildefit.model_matrix("~ 0 + hour(x)", {"x": BERLIN}).design
    assert design.transform({"x": new}).X.toarray()[:, 0].tolist() == [22, 0, 3, 5]


def test_a_date_among_times_does_not_cost_them_their_hours():
    assert values("hour(x)", [date(1969, 7, 20), datetime(1969, 7, 21, 2, 56)]) == [0, 2]


def test_comparisons():
    assert values('x >= "2024-03-31"', BERLIN) == [0, 1, 1, 1]
    assert values("x >= start", BERLIN, params={"start": date(2024, 3, 31)}) == [0, 1, 1, 1]
    assert values('x == "2024-03-31T01:00Z"', BERLIN) == [0, 0, 1, 0]
    assert values('x %in% c("2024-03-31T03:00", "2024-03-31")', BERLIN) == [0, 1, 1, 0]


def test_clocks_of_different_zones_are_not_compared():
    with pytest.raises(tildefit.DataError, match="Europe/Berlin and UTC"):
        tildefit.model_matrix("~ I(x > z)", {"x": BERLIN, "z": UTC})


@pytest.mark.parametrize(
    ("term", "cells"),
    [
        ("x > 'soon'", BERLIN),
        ("x - x", BERLIN),
        ("as.numeric(x)", BERLIN),
        ("year(x)", ["01/02/2024"]),
        ("year(x)", ["now"]),
        ("year(x)", [2024]),
    ],
)
def test_what_has_no_one_meaning_is_refused(term, cells):
    with pytest.raises(tildefit.Error, match="date"):
        values(term, cells)
