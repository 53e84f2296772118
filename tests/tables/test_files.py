import bz2
import gzip
import lzma
import pickle
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tildefit
from tildefit import DataError, File, FileError, OptionError
from tildefit.tables import files_layout
from tildefit.tables.files_columns import open_source
from tildefit.tables.files_text import TextSource
from tildefit.tables.roles import Role
from tildefit.tables.table import Table

CLEAN = "y,x,shop\n1.5,10,a\n2.25,,b\n-3.5,30,Zoë\n"
COLUMNS = {"y": [1.5, 2.25, -3.5], "x": [10, None, 30], "shop": ["a", "b", "Zoë"]}


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(files_layout, "BATCH_ROWS", 2048)


def saved(content, name="data.csv"):
    with open(name, "wb") as stream:
        stream.write(content.encode() if isinstance(content, str) else content)
    return name


def read(content, name="data.csv", **options):
    source = open_source(File(saved(content, name), **options))
    return source.read(source.names).to_pydict()


def column(cells, **options):
    return read("v|w\n" + "".join(f"{cell}|w\n" for cell in cells), **options)["v"]


SPELLINGS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "NA": CLEAN.replace(",,", ",NA,"),
    "blank rows": "\n" + CLEAN.replace("a\n", "a\n\n,,\n  \n") + "\n\n",
    "spaces": CLEAN.replace(",", ", "),
    "title": "Sales\n\n" + CLEAN,
    "title after a BOM": "\ufeffSales, by shop\r\n\r\n" + CLEAN.replace("\n", "\r\n"),
    "padded title": "Sales,,\nMade:,2024-01-02,\n,,\n" + CLEAN,
    "title of two lines": '"Sales\nby shop",,\n' + CLEAN,
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "all quoted": '"y","x","shop"\n"1.5","10","a"\n"2.25","","b"\n"-3.5","30","Zoë"',
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_of_one_table(spelling):
    assert read(SPELLINGS[spelling]) == COLUMNS


@pytest.mark.parametrize(
    ("name", "compress"),
    [
        ("a.csv.gz", gzip.compress),
        ("a.csv.bz2", bz2.compress),
        ("a.CSV.XZ", lzma.compress),
        ("a.csv.zst", lambda raw: pa.compress(raw, "zstd", asbytes=True)),
    ],
)
def test_compressed_files_leave_nothing_behind(name, compress, tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert read(compress(CLEAN.encode()), name) == COLUMNS
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert capfd.readouterr() == ("", "")
    with pytest.raises(tildefit.Error, match=name):
        read(compress(CLEAN.encode())[:-12], name)


def test_a_long_compressed_file_that_is_cut_short_is_refused():
    text = "a,b\n" + "".join(f"{n},{n * n}\n" for n in range(100_000))
    with pytest.raises(tildefit.Error, match="a.csv.gz"):
        read(gzip.compress(text.encode(), 1)[:-5000], "a.csv.gz")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for(encoding):
    with pytest.raises(DataError, match="encoding="):
        read(CLEAN.encode(encoding))
    assert read(CLEAN.encode(encoding), encoding=encoding) == COLUMNS


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "+2", "−3"], [1234.5, 2, -3]),
        (["1.234,5", "2"], [1234.5, 2]),
        (["1 234", "1,234,567"], [1234, 1234567]),
        (["1e3", "-Inf"], [1000, -np.inf]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["007", "120"], ["007", "120"]),
        (["T", "F"], ["T", "F"]),
        (["yes", "no", "NA"], ["yes", "no", None]),
        (["TRUE", "false"], [True, False]),
        (["#1", "'s", "t'"], ["#1", "'s", "t'"]),
        (["13/02/2024", "01/02/2024"], [datetime(2024, 2, 13), datetime(2024, 2, 1)]),
        (["2/13/2024 9:30", "1/2/2024 0:00"], [datetime(2024, 2, 13, 9, 30), datetime(2024, 1, 2)]),
        (["1 May 2024", "2 June 2024"], [datetime(2024, 5, 1), datetime(2024, 6, 2)]),
    ],
)
def test_cells(cells, values):
    assert column(cells) == values


@pytest.mark.parametrize(
    ("cells", "option", "value", "first"),
    [
        (["1,234", "5"], "decimal", ",", 1.234),
        (["1,234", "5"], "decimal", ".", 1234),
        (["01/02/2024", "03/04/2024"], "date_format", "%m/%d/%Y", datetime(2024, 1, 2)),
        (["?", "1", "1", "0"], "missing", "?", None),
        (["?", "?", "?", "1", "0"], "missing", ["?"], None),
        (["4+", "1", "2"], "types", {"v": "text"}, "4+"),
        (["07", "120"], "types", {"v": "number"}, 7),
        (["$5", "$6"], "types", {"v": "text"}, "$5"),
        (["maybe", "TRUE", "FALSE"], "types", {"v": "text"}, "maybe"),
        (["soon", "2024-01-02", "2024-01-03"], "missing", "soon", None),
    ],
)
def test_a_doubt_names_the_cell_and_the_option_that_settles_it(cells, option, value, first):
    with pytest.raises(DataError, match=f"data.csv, line 2, column 'v': .*{option}=") as caught:
        column(cells)
    assert repr(cells[0]) in caught.value.message
    assert (caught.value.column, caught.value.row) == ("v", 0)
    assert column(cells, **{option: value})[0] == first


def test_other_columns_vouch_for_a_decimal_mark_but_not_for_thousands():
    assert read("a;b\n1,234;0,5\n")["a"] == [1.234]
    assert read("a;b\n1.234;0.5\n")["a"] == [1.234]
    for text in ("a;b\n1.234;0,5\n", "a;b\n1.234;5\n"):
        with pytest.raises(DataError, match="decimal="):
            read(text)


@pytest.mark.parametrize("title", ["", "Sales\n", "Sales, by shop\n\n"])
def test_decimal_commas_in_every_column_are_not_delimiters(title):
    assert read(title + "a;b\n" + "1,5;2,5\n" * 50) == {"a": [1.5] * 50, "b": [2.5] * 50}
    assert read("1,5;2,5\n", header=False) == {"V1": [1.5], "V2": [2.5]}


def test_options_for_text_and_dates():
    assert column(["NA", "EU", ""], missing="") == ["NA", "EU", None]
    assert column(["20240102"], date_format="%Y%m%d") == [datetime(2024, 1, 2)]
    assert read("a b\n'x y' 1\n", delimiter=" ", quote="'") == {"a": ["x y"], "b": [1]}


def test_a_header_that_looks_like_data():
    with pytest.raises(DataError, match="line 1: .*header=True"):
        read("a,2020\nb,5\n")
    assert read("a,2020\nb,5\n", header=True) == {"a": ["b"], "2020": [5]}
    assert read("a,2020\nb,5\n", header=False) == {"V1": ["a", "b"], "V2": [2020, 5]}
    assert read("p,q\na,b\n1,2\n", skip=1) == {"a": [1], "b": [2]}


@pytest.mark.parametrize(
    ("text", "line"),
    [("a,b\n1,2\n3\n5,6\n", 3), ("a,b\n1,2\n3,4,9\n5,6,9\n7,8,9\n", 3), ("a\n1,5\n2,5\n", 2)],
)
def test_rows_above_a_ragged_one_are_not_taken_for_a_title(text, line):
    with pytest.raises(DataError, match=f"data.csv, line {line}: "):
        read(text)


def test_a_quote_that_is_never_closed_swallows_no_rows():
    with pytest.raises(DataError, match="line 3"):
        read('a,b\n1,x\n2,"y\n3,z\n4,w\n')


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize(
    ("row", "message"),
    [("1,oops", ", column 'x': 'oops' is not a number"), ("1", ": 1 cell"), ("1,2,3", ": 3 cells")],
)
def test_a_fault_deep_in_the_second_file(row, message):
    saved("y,x\n1,2\n", "a.csv")
    saved("Title\ny,x\n\n" + "1,2\n0,3\n" * 15_000 + row + "\n1,2\n", "b.csv")
    with pytest.raises(DataError, match=f"b.csv, line 30004{message}"):
        tildefit.model_matrix("y ~ x", "*.csv")
    with pytest.raises(DataError, match=f"b.csv, line 30004{message}"):
        list(open_source("*.csv").batches(["x"]))


@pytest.mark.usefixtures("small_batches")
def test_batches_have_the_types_of_the_whole():
    early, late = '1,,01/02/2024,"1,234",x\n', '1.5,7,13/02/2024,"1,5","p,q"\n'
    source = open_source(saved("a,b,c,d,e\n" + early * 5000 + " \n" + late))
    whole = source.read(source.names)
    assert len(whole) == source.count() == 5001
    assert source.schema(source.names) == whole.schema
    for _ in range(2):
        batches = list(source.batches(source.names))
        assert len(batches) > 1
        assert pa.Table.from_batches(batches).equals(whole)


@pytest.mark.usefixtures("small_batches")
def test_a_late_blank_row_goes_and_a_partly_empty_one_stays():
    rows = "".join(f"{n},a\n" for n in range(5000))
    source = open_source(saved(f"x,s\n{rows},\n,b\n{rows}"))
    assert source.read(["x"])["x"].to_pylist() == [*range(5000), None, *range(5000)]
    assert source.count() == 10_001


def test_one_column_keeps_its_missing_values():
    assert read('x\n1\n""\n\nNA\n2\n') == {"x": [1, None, None, 2]}


def test_globs_are_sorted_and_columns_match_by_name(tmp_path):
    saved("b;a\n4;3\n", "2.csv"), saved("a,b\n1,2\n", "1.csv")
    assert Table("*.csv").stored("a").to_pylist() == [1, 3]
    assert Table([tmp_path / "2.csv", "1.csv"]).stored("a").to_pylist() == [3, 1]
    saved("a,c\n1,2\n", "3.csv")
    with pytest.raises(DataError, match="3.csv has other columns than 1.csv: it lacks 'b' and"):
        Table("*.csv")


def test_awkward_names(tmp_path):
    (tmp_path / "a=5").mkdir()
    saved("other\n1\n", "a=5/it's 1.csv")
    text = 'a,A,"x""; --",c0\n1,2,3,4\n'
    expected = {"a": [1], "A": [2], 'x"; --': [3], "c0": [4]}
    assert read(text, "a=5/it's [1].csv") == expected
    pd.DataFrame(expected).to_parquet("a=5/it's [1].parquet")
    assert open_source("a=5/it's [1].parquet").read(list(expected)).to_pydict() == expected


def test_a_repeated_name_is_an_error_only_if_it_is_used():
    path = saved("y,x,x\n1,2,3\n2,4,5\n")
    assert tildefit.model_matrix("~ y", path).X.shape == (2, 2)
    with pytest.raises(DataError, match="more than one column is named 'x'"):
        tildefit.model_matrix("y ~ x", path)


@pytest.mark.parametrize("code", ["007", "1.0", "true", "2024-01-02"])
def test_what_was_text_in_training_is_text_in_scoring(code):
    path = saved(f"y,id\n1,{code}\n2,7\n3,a\n4,b\n5,c\n")
    model = tildefit.fit("y ~ id", path)
    assert model.predict(saved(f"id\n{code}\n", "new.csv")).tolist() == pytest.approx([1])


def test_what_was_a_number_in_training_is_one_in_scoring():
    model = tildefit.fit("y ~ x", {"y": [1, 2, 3.0], "x": [1, 2, 3]})
    assert model.predict(saved("x\n07\n120\n")).tolist() == pytest.approx([7, 120])


def test_only_what_is_lacking_is_read(monkeypatch):
    asked, original = [], TextSource.read
    monkeypatch.setattr(TextSource, "read", lambda *x: asked.append(x[1]) or original(*x))
    monkeypatch.setattr(TextSource, "count", None)
    table = Table(saved("y,x,z,bad\n1,2,a,1\n2,3,b,?\n4,1,a,2\n"))
    for formula in ("y ~ x", "y ~ x + z", "x ~ z"):
        tildefit.model_matrix(formula, table)
    assert [sorted(names) for names in asked] == [["x", "y"], ["z"]]


def test_a_subset_reads_by_role():
    part = Table(saved("id\n1\n2\n3\n")).subset(np.array([2, 0])).subset(np.array([0]))
    [rows] = part.blocks({"id": Role("factor")}).items
    assert list(rows.columns["id"].levels) == ["3"]


def test_a_file_that_changes_between_reads():
    table = Table(saved(CLEAN))
    saved(CLEAN + "1,2,c\n")
    with pytest.raises(FileError, match="changed"):
        table.stored("x")


def test_parquet_gives_the_model_of_the_frame_it_came_from():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "y": random.normal(size=60),
            "size": pd.Categorical(random.choice(list("sml"), 60), list("sml"), ordered=True),
            "grade": pd.Categorical(random.choice([10, 9], 60)),
            "at": pd.date_range("2024-01-01", periods=60, freq="h", tz="Asia/Tokyo"),
            "id": random.choice(["007", "7"], 60),
            "wait": pd.to_timedelta(range(60), "s"),
        },
        index=random.permutation(60),
    )
    frame[:30].to_parquet("a.parquet"), frame[30:].to_parquet("b.parquet", row_group_size=7)
    formula = "y ~ size + grade + hour(at) + id"
    expected = tildefit.fit(formula, frame).coef
    pd.testing.assert_series_equal(tildefit.fit(formula, "*.parquet").coef, expected)
    pd.testing.assert_frame_equal(tildefit.describe("*.parquet"), tildefit.describe(frame))


def test_parquet_from_polars():
    types = {"c": pl.Categorical, "e": pl.Enum(["b", "a"])}
    frame = pl.DataFrame({"c": ["b", "a"], "e": ["a", "b"]}, schema=types)
    frame.write_parquet("a.parquet")
    assert tildefit.model_matrix("~ .", "a.parquet").columns == (
        tildefit.model_matrix("~ .", frame).columns
    )


def test_parquet_files_of_different_types():
    for name, cell in {"a": 1, "b": 2.5, "c": "3"}.items():
        pd.DataFrame({"x": [cell]}).to_parquet(f"{name}.parquet")
    assert Table("[ab].parquet").stored("x").to_pylist() == [1, 2.5]
    with pytest.raises(DataError, match="in c.parquet"):
        Table("*.parquet").stored("x")
    assert Table(File("*.parquet", types={"x": "number"})).stored("x").to_pylist() == [1, 2.5, 3]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("absent.csv", "no such file"),
        ("*.tsv", "no file matches"),
        (".", "a folder"),
        ("file:///data.csv", "only local files"),
        ("broken.parquet", "cannot read broken.parquet"),
        ("book.xlsx", "workbook"),
    ],
)
def test_what_cannot_be_opened(path, message):
    saved("PAR1", "broken.parquet"), saved(b"PK\3\4", "book.xlsx")
    with pytest.raises(FileError, match=message):
        tildefit.describe(path)


@pytest.mark.parametrize(
    "options",
    [
        {"delimeter": ";"},
        {"delimiter": ""},
        {"decimal": ";"},
        {"skip": -1},
        {"header": "no"},
        {"encoding": "klingon"},
        {"missing": [None]},
        {"date_format": "dd/mm"},
        {"types": {"x": "float"}},
        {"types": {"absent": "text"}},
    ],
    ids=str,
)
def test_bad_options(options):
    with pytest.raises(OptionError):
        read(CLEAN, **options)


def test_a_file_is_a_plain_value():
    file = File(["a.csv"], missing=-999, types={"x": "text"})
    assert {file} == {pickle.loads(pickle.dumps(file))}


def test_threads():
    path = saved(CLEAN)
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda data: Table(data).stored("y").to_pylist(), [path, Table(path)] * 4)
    assert list(found) == [COLUMNS["y"]] * 8


def test_duckdb_is_not_imported_until_a_file_is_read():
    code = "import sys, tildefit; tildefit.File('a'); assert 'duckdb' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
