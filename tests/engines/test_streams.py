"""What is peculiar to files that are read a piece at a time."""

import gc
import io
import tempfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import tildefit
from tildefit.cli.main import main

pytestmark = pytest.mark.usefixtures("streamed")


@pytest.fixture
def csv(frame, tmp_path):
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    return path


@pytest.fixture
def model(frame):
    return tildefit.fit("size ~ a + log(u)", frame)


@pytest.fixture
def spills(monkeypatch):
    """The files that were opened. The collector is off, so that a cycle would keep one open."""
    opened, real = [], tempfile.TemporaryFile

    def noted(**options):
        opened.append(real(**options))
        return opened[-1]

    monkeypatch.setattr(tempfile, "TemporaryFile", noted)
    gc.disable()
    yield opened
    gc.enable()


def test_text_with_weights_beside_it(frame, csv):
    formula, weights = "count ~ a + x + F(month(day)) + flag", frame["w"].to_numpy()
    found, expected = (
        tildefit.fit(formula, x, family="poisson", weights=weights) for x in (csv, frame)
    )
    assert_allclose(found.coef, expected.coef, atol=1e-8)


@pytest.mark.parametrize("options", [{}, {"penalty": "cv"}, {"k": 2}], ids=str)
def test_spill_files_are_closed_after_a_fit(csv, spills, options):
    model = tildefit.fit("~ x + log(n)" if "k" in options else "event ~ x + a", csv, **options)
    assert model.converged
    assert spills
    assert all(file.closed for file in spills)


@pytest.mark.parametrize("formula", ["size ~ log(500 - id)", "I(500 - id) ~ x"])
def test_spill_files_are_closed_after_an_error(csv, spills, formula):
    with pytest.raises(tildefit.DataError):
        tildefit.fit(formula, csv, family="poisson", threads=1)
    assert spills
    assert all(file.closed for file in spills)


def test_no_room_to_spill(csv, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(tildefit.FileError, match="cannot spill"):
        tildefit.fit("size ~ x + a + u", csv)


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.parquet"])
def test_late_error_leaves_the_old_output(frame, csv, tmp_path, name):
    (out := tmp_path / name).write_text("old")
    with pytest.raises(tildefit.DataError, match="did not see") as caught:
        tildefit.fit("size ~ a", frame[:500]).predict(csv, out=out)
    assert caught.value.row == 570
    assert out.read_text() == "old"
    assert set(tmp_path.iterdir()) == {csv, out}


def test_cancelling_leaves_no_output(model, csv, tmp_path):
    with tildefit.reporting(lambda x: x.done < 3), pytest.raises(tildefit.Cancelled):
        model.predict(csv, out=tmp_path / "out.csv")
    assert list(tmp_path.iterdir()) == [csv]


def test_kept_columns_keep_their_values(model, frame, tmp_path):
    frame["id"] = (frame["id"].astype("Int64") + 2**60).mask(frame["id"] > 590)
    frame["kind"] = pd.Categorical(frame["kind"], ["v", "t", "s"], ordered=True)
    frame["note"] = pd.Series(["late"] * 10, range(590, 600))
    frame.to_parquet(source := tmp_path / "rows.parquet")
    keep = ["id", "kind", "note", "day", "flag"]
    model.predict(source, out=tmp_path / "out.parquet", keep=keep)
    found = pd.read_parquet(tmp_path / "out.parquet")
    assert pa.table(found[keep]).to_pydict() == pa.table(frame[keep]).to_pydict()
    assert_allclose(found["prediction"], model.predict(frame))


def test_kept_text_need_not_be_readable(model, frame, tmp_path):
    frame["code"] = frame["id"].astype(str).mask(frame["id"] == 400, "n/k")
    frame.to_csv(source := tmp_path / "rows.csv", index=False)
    model.predict(source, out=(out := io.BytesIO()), keep="code")
    assert pd.read_csv(io.BytesIO(out.getvalue()))["code"].tolist() == frame["code"].tolist()


@pytest.mark.parametrize("form", [lambda x: x[::-1], pa.table, pl.DataFrame, dict])
def test_tables_in_memory_go_to_a_file_too(model, frame, tmp_path, form):
    model.predict(form(frame), out=tmp_path / "out.csv", keep=["id"])
    found = pd.read_csv(tmp_path / "out.csv").sort_values("id")
    assert_allclose(found["prediction"], model.predict(frame))


def test_keep_is_checked(model, frame, tmp_path):
    out = tmp_path / "out.csv"
    with pytest.raises(tildefit.OptionError, match="name of a result"):
        model.predict(frame.assign(prediction=0), out=out, keep=["prediction"])
    with pytest.raises(tildefit.DataError, match="is a matrix"):
        model.predict({**frame, "m": np.ones((len(frame), 2))}, out=out, keep=["m"])


def test_report(frame, csv, tmp_path):
    tildefit.fit("event ~ x + a", frame).report(tmp_path / "report.html", csv)
    assert (tmp_path / "report.html").stat().st_size


def test_command_line_reads_no_whole_column(model, frame, csv, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("tildefit.tables.files_text.TextSource._whole", None)
    model.save(saved := tmp_path / "model.json")

    def printed(*words):
        assert main(list(map(str, words))) == 0
        return pd.read_csv(io.StringIO(capsys.readouterr().out))

    assert_allclose(
        printed("predict", saved, csv, "--keep", "id")["prediction"], model.predict(frame)
    )
    assert_allclose(printed("scale", csv)["x"], tildefit.scale(frame)["x"])
