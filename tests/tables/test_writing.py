import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tildefit
from tildefit.tables.files_columns import open_source
from tildefit.tables.writing import write_table


def written(table, **options):
    write_table(table, stream := io.BytesIO(), **options)
    return stream.getvalue().decode()


@pytest.mark.parametrize("name", ["a.csv", "a.TSV", "a.csv.gz", "a.tsv.zst", "a.parquet"])
def test_what_is_written_reads_back_exactly(name, tmp_path):
    random = np.random.default_rng(0)
    columns = {
        "x": (random.normal(size=99) * 10.0 ** random.integers(-300, 300, 99)).tolist(),
        "id": [2**60 + 1, None, 3] * 33,
        'a "b"': ["p,q", 'r"\ts', "t\nu"] * 33,
        "flag": [True, False, None] * 33,
    }
    write_table(pa.table(columns), tmp_path / name)
    assert open_source(tmp_path / name).read(list(columns)).to_pydict() == columns


@pytest.mark.parametrize("kind", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_text_is_never_a_spreadsheet_formula(kind):
    table = kind({"=a": ["=1+1", "@x", " -x", "-5"], "n": [-1, 2, 3, 4]})
    assert written(table) == "'=a,n\n'=1+1,-1\n'@x,2\n' -x,3\n-5,4\n"


def test_levels_are_never_a_spreadsheet_formula():
    assert written(pd.DataFrame({"a": pd.Categorical(["+x"])}), format="tsv") == "a\n'+x\n"


def test_a_row_of_missing_values_is_not_a_blank_line():
    assert written({"p": [1.5, np.nan]}) == "p\n1.5\nNA\n"


def test_a_failure_leaves_the_old_file(tmp_path):
    (path := tmp_path / "a.parquet").write_text("old")
    with pytest.raises(tildefit.DataError):
        write_table(pd.DataFrame({"a": [1, "x"]}), path)
    for name in ("a.xlsx", "absent/a.csv"):
        with pytest.raises(tildefit.FileError, match="cannot write"):
            write_table({"a": [1]}, tmp_path / name)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_a_scaled_file_is_a_frame_with_the_rest_as_it_was(tmp_path):
    (path := tmp_path / "a.csv").write_text("id,x,day,n\n007,0,01/02/2024,5\n010,4,03/04/2024,\n")
    scaled = tildefit.scale(path, "unitization_zero_minimum", columns=["x"])
    assert written(scaled) == "id,x,day,n\n007,0.0,01/02/2024,5\n010,1.0,03/04/2024,\n"
