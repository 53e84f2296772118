"""Terms, codings, names and every row of the function table. `data/matrices.R` asked R."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tildefit
from tildefit.formula.functions import SECTIONS
from tildefit.tables.columns import Factor, Integers, take
from tildefit.tables.table import Rows, Table

pytestmark = pytest.mark.filterwarnings("ignore::tildefit.TildefitWarning")

FOLDER = Path(__file__).parent / "data"
LINES = (FOLDER / "matrices.tsv").read_text("utf-8").splitlines()
CASES = {right: answer for right, *answer in (line.split("\t") for line in LINES)}
TYPES = {
    "n": "Int64",
    "b": pd.CategoricalDtype(["v", "u"]),
    "o": pd.CategoricalDtype(["lo", "unused", "mid", "hi"], ordered=True),
}
DATA = pd.read_csv(FOLDER / "table.csv", dtype=TYPES, parse_dates=["t"])


def check(right):
    rows, names, sums = CASES[right]
    matrix = tildefit.model_matrix(f"y ~ {right}", DATA)
    assert matrix.columns == tuple(names.split(";"))
    assert len(matrix.rows) == int(rows)
    found = np.sin(np.arange(1, int(rows) + 1)) @ matrix.X
    assert_allclose(found, np.array(sums.split(), float), rtol=1e-10, atol=1e-11)


@pytest.mark.parametrize("right", CASES)
def test_as_a_small_table(right):
    check(right)


@pytest.mark.parametrize("right", CASES)
def test_as_a_large_table(right, small_blocks, compiled_path):
    check(right)


def level_of(cell):
    return None if cell.codes < 0 else cell.levels[cell.codes]


def floats_of(cell):
    return cell.as_floats() if isinstance(cell, Integers) else getattr(cell, "values", cell)


@pytest.mark.parametrize("right", CASES)
def test_on_a_record_with_no_dimensions(right):
    design = tildefit.model_matrix(f"y ~ {right}", DATA).design
    holed = DATA.assign(l=DATA["l"].astype("boolean")).shift()  # all of row 0 is missing
    (block,) = Table(holed).blocks(design._encoder.schema.roles).items
    for row in (0, 1, 20):
        record = Rows(row, 1, {name: take(x, row) for name, x in block.columns.items()})
        for _, expression in design._encoder.slots:
            with np.errstate(all="ignore"):
                alone, among = expression(record), take(expression(block), row)
            if isinstance(among, Factor):
                assert level_of(alone) == level_of(among)
            else:
                assert_allclose(floats_of(alone), floats_of(among), rtol=1e-12, strict=True)


def test_every_function_has_a_case():
    called = set(re.findall(r"([\w.]+)\(", " ".join(CASES)))
    elsewhere = ("Special functions", "Distributions", "Matrices")
    known = {name for title, rows in SECTIONS.items() if title not in elsewhere for name in rows}
    assert known - called == set()
