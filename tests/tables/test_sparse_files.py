"""Sparse formats: round trips, other programs' files, refusals, and use as `data`."""

import base64
import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import io, sparse

import tildefit
from tildefit import File, read_sparse, write_sparse
from tildefit.cli.matrix_files import SPARSE_WRITERS
from tildefit.tables import sparse_lines, streams
from tildefit.tables.spark_vectors import to_vectors

LABELLED = ["m.svm", "m.svm.gz", "m.mllib", "m.npz", "m.besr", "m.csv", "m.tsv.zst", "m.parquet"]
MARKET = "%%MatrixMarket matrix coordinate real general\n"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    matrix = sparse.random_array((60, 5), density=0.5, rng=random, format="csr")
    return {"label": random.normal(size=60), "features": matrix}


def file(name, text):
    Path(name).write_bytes(text.encode())
    return name


def dense(data, **options):
    return read_sparse(data, **options)["features"].toarray().tolist()


@pytest.mark.parametrize("name", [*LABELLED, "m.mtx", "m.mtx.gz"])
def test_round_trips_are_exact(name):
    values = np.zeros((40, 9))  # the first and last rows, and the last column, are empty
    values[1:-1, :-1] = np.frombuffer(np.random.default_rng(1).bytes(38 * 64)).reshape(38, 8)
    values[1, :6] = 5e-324, np.finfo(float).max, np.nan, np.inf, -np.inf, 0.1 + 0.2
    label = {"label": np.arange(40) / 7} if name in LABELLED else {}
    write_sparse(label | {"words": sparse.csr_array(values)}, name)
    back = read_sparse(name)
    assert list(back) == [*label, "features"]
    assert back["features"].nnz == np.count_nonzero(values)
    np.testing.assert_array_equal(back["features"].toarray(), values)
    np.testing.assert_array_equal(back.get("label", []), label.get("label", []))


@pytest.mark.parametrize("name", ["m.svm", "m.mllib", "m.mtx", "m.npz", "m.csv", "m.parquet"])
def test_a_bare_matrix_of_zeros(name):
    write_sparse(sparse.csr_array((2, 3)), name)
    assert dense(name) == [[0, 0, 0]] * 2


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("name", ["m.svm", "m.mllib", "m.npz", "m.csv", "m.parquet"])
def test_a_file_fits_as_its_table_does(name, is_streamed, table, monkeypatch):
    if is_streamed:
        monkeypatch.setattr(streams, "LARGEST_LOADED", 0)
        monkeypatch.setattr(streams, "BATCH_ROWS", 16)
        monkeypatch.setattr(sparse_lines, "STRETCH", 200)
    write_sparse(table, name)
    expected, model = (tildefit.fit("label ~ features", data) for data in (table, name))
    np.testing.assert_allclose(model.coef, expected.coef)
    np.testing.assert_allclose(model.predict(name), expected.predict(table))


@pytest.mark.parametrize("out", [None, "scores.csv"])
@pytest.mark.parametrize("name", ["new.svm", "new.csv"])
def test_new_data_are_read_at_the_width_of_training(name, out, table):
    model = tildefit.fit("label ~ features", table)

    def scored(row):
        write_sparse(np.array([row]), name)
        scores = model.predict(name, out=out)
        return pd.read_csv(out).iloc[0, 0] if out else np.asarray(scores)[0]

    expected = pytest.approx(model.coef.iloc[0] + 2 * model.coef["features2"])
    assert scored([0, 2]) == expected
    assert scored([0, 2, 0, 0, 0, 0, 0]) == expected
    with pytest.warns(tildefit.TildefitWarning, match="beyond the 5 that training saw, in 1 row"):
        assert scored([0, 2, 0, 0, 0, 0, 9]) == expected


def test_a_stored_width_must_be_that_of_training(table):
    model = tildefit.fit("label ~ features", table)
    with pytest.raises(tildefit.DataError, match="5 columns, and is a matrix of 2"):
        model.predict(file("new.mllib", "[1,2]\n"))
    with pytest.raises(tildefit.DataError, match="5 columns, and is a single column"):
        model.predict(file("new.csv", "features\n1\n"))


def test_scikit_learn_agrees(table):
    datasets = pytest.importorskip("sklearn.datasets")
    write_sparse(table | {"qid": np.arange(60) // 9}, "ours.svm")
    matrix, label, query = datasets.load_svmlight_file("ours.svm", query_id=True)
    assert (matrix != table["features"]).nnz == 0
    assert (label == table["label"]).all()
    datasets.dump_svmlight_file(matrix.toarray(), label, "theirs", query_id=query, comment="hello")
    back = read_sparse("theirs", first_index=0)
    assert (back["features"] != datasets.load_svmlight_file("theirs")[0]).nnz == 0
    assert (back["qid"] == np.arange(60) // 9).all()


def test_libsvm_as_people_write_it():
    text = "\ufeff# title\r\n-1\r\n\r\n+1\t3:.5  1:+2. # note\r\n 0 2:1E-2 3:0"
    with gzip.open("a9a.gz", "wb") as stream:
        stream.write(text.encode())
    assert dense("a9a.gz") == [[0, 0, 0], [2, 0, 0.5], [0, 0.01, 0]]
    assert read_sparse("a9a.gz")["label"].tolist() == [-1, 1, 0]
    assert dense(file("wide.svm", "1 1:2\n"), width=3) == [[2, 0, 0]]


def test_a_folder_of_labelled_points():
    Path("saved").mkdir()
    parts = ["", "(1.0,(3,[0,2],[1.0E-5,3.]))\n(0.0,(3,[],[]))\n", "(2, [1, 0, 3])\n3.0,4 5 6\n"]
    for number, text in enumerate(parts):
        file(f"saved/part-0000{number}", text)
    file("saved/_SUCCESS", "")
    file("saved/.part-00001.crc", "crc")
    assert dense("saved") == [[1e-5, 0, 3], [0, 0, 0], [1, 0, 3], [4, 5, 6]]
    assert read_sparse("saved")["label"].tolist() == [1, 0, 2, 3]
    assert dense(file("vectors", "(3,[2,0],[1.,3.])\n[0,1,0]\n")) == [[3, 0, 1], [0, 1, 0]]


def test_scipy_files():
    symmetric = np.array([[1, 2], [2, 0]])
    io.mmwrite("array.mtx", symmetric)
    io.mmwrite("pattern.mtx", sparse.coo_array(symmetric), field="pattern")
    sparse.save_npz("columns.npz", sparse.csc_array(symmetric))
    assert dense("array.mtx") == dense("columns.npz") == symmetric.tolist()
    assert dense("pattern.mtx") == [[1, 1], [1, 0]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.svm", "1 1:1\n\n# c\n1 2:x\n", "a.svm, line 4: '2:x' is not index:value"),
        ("a.svm", "1 1:1\n" * 99 + "1 2:1,5\n", "line 100: '2:1,5' is not"),
        ("a.svm", "1,2 1:1\n", "line 1: the label must be one number, not '1,2'"),
        ("a.svm", "1 1:1\n1 0:1\n", "line 2: .* give first_index=0"),
        ("a.svm", "1 2:1\n1 2:1 1:1 2:3\n", "line 2: index 2 is there twice"),
        ("a.svm", "1 1:1\n1 qid:1 1:1\n", "line 2: qid must be on every line"),
        ("a.svm", "1\n1 99999999999:1\n", "line 2: it needs 99,999,999,999 columns, and the limit"),
        ("a.mllib", "(1,[1])\n(1,[1)\n", "line 2: .* is not a labelled point"),
        ("a.mllib", "(3,[0],[1,2,3])\n", "line 1: .* more or fewer values"),
        ("a.mllib", "(3,[3],[1])\n", "line 1: .* beyond its size"),
        ("a.mllib", "[1,2]\n[1]\n", "line 2: .* not of size 2"),
        ("a.mllib", "(99999999999,[],[])\n", "line 1: .* the limit"),
        ("a.mtx", MARKET + "2 2 1\n1 1 1,5\n", "a.mtx, line 3: '1 1 1,5' is not an entry"),
        ("a.mtx", MARKET + "2 2 1\n3 1 1\n", "a.mtx, line 3: Row index"),
        ("a.mtx", MARKET + "2 2 2\n1 1 1\n", "Truncated"),
        ("a.mtx", MARKET + "2 99999999999 0\n", "the limit"),
        ("a.mtx", MARKET + "99999999999 2 0\n", "too many to hold"),
        ("a.mtx", MARKET + "2 2 99999999999\n", "too short"),
        ("a.npz", "text", "not an .npz archive"),
        ("a.csv", "y,SPARSE_ROW_1\n1,AAAA\n", "a.csv, row 0: it is not a BESR row"),
        ("a.csv", "y\n1\n", "holds no sparse matrix"),
    ],
)
def test_refusals(name, text, message, monkeypatch):
    monkeypatch.setattr(sparse_lines, "STRETCH", 50)
    with pytest.raises(tildefit.Error, match=message):
        read_sparse(file(name, text))


def test_indices_out_of_range_never_reach_a_kernel():
    np.savez("a.npz", format="csr", shape=(1, 2), data=[1.0], indices=[7], indptr=[0, 1])
    with pytest.raises(tildefit.FileError, match=r"a\.npz"):
        read_sparse("a.npz")
    vectors = pa.array(
        [{"type": 0, "size": 2, "indices": [7], "values": [1.0]}],
        to_vectors(sparse.csr_array((1, 2))).type,
    )
    with pytest.raises(tildefit.DataError, match="index outside"):
        tildefit.model_matrix("~ v", pa.table({"v": vectors}))


def test_options_must_suit_the_format():
    with pytest.raises(tildefit.OptionError, match="takes no option decimal"):
        read_sparse(File(file("a.svm", "1 3:1\n"), decimal=","))
    with pytest.raises(tildefit.DataError, match="line 1: it needs 3 columns, but width is 2"):
        read_sparse("a.svm", width=2)


def test_long_besr_rows_through_a_database():
    matrix = sparse.csr_array(np.vstack([np.arange(1, 20_001) / 3, np.zeros(20_000)]))
    frame = tildefit.to_besr({"id": ["007", "b"], "words": matrix})
    assert frame.shape == (2, 15)
    assert frame.iloc[0].str.len().max() < 2**15
    with closing(sqlite3.connect(":memory:")) as database:
        frame.iloc[:, ::-1].rename(columns=str.lower).to_sql("t", database, index=False)
        back = read_sparse(pd.read_sql("select * from t", database))
    assert (back["features"] != matrix).nnz == 0
    assert back["id"].tolist() == ["007", "b"]
    write_sparse(back, "long.csv")
    assert (read_sparse("long.csv")["features"] != matrix).nnz == 0


@pytest.mark.parametrize("order", "<>")
def test_besr_in_either_byte_order_and_padded_by_cell(order):
    content = np.array([1, 2, 1, 0.5, 3, 7], f"{order}f8").tobytes()
    first, second = (base64.b64encode(x).decode() for x in (content[:16], content[16:]))
    frame = pd.DataFrame({"SPARSE_ROW_1": [first + "  ", None], "SPARSE_ROW_2": [second, None]})
    np.testing.assert_array_equal(dense(frame), [[0.5, 0, 7], [np.nan, 0, 0]])


def test_writing_says_what_it_cannot_keep(table):
    with pytest.warns(tildefit.TildefitWarning, match="left out 'label'"):
        write_sparse(table, "m.mtx")
    with pytest.raises(tildefit.DataError, match="'label': it should be numeric"):
        write_sparse(table | {"label": ["a"] * 60}, file("m.svm", "before"))
    assert Path("m.svm").read_text() == "before"
    with pytest.raises(tildefit.DataError, match="one matrix column"):
        write_sparse(pd.DataFrame({"x": [1]}), "m.svm")


@pytest.mark.parametrize("extension", SPARSE_WRITERS)
def test_what_the_command_writes_is_read_back(extension, mixed):
    matrix = tildefit.model_matrix("y ~ a * x", mixed)
    SPARSE_WRITERS[extension](matrix, Path(f"m{extension}"))
    assert dense(f"m{extension}") == matrix.X.toarray().tolist()
