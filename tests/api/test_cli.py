"""The command line, called within this process."""

import io
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

import tildefit
from tildefit.cli import matrix_files
from tildefit.cli.main import main

ROOT = Path(__file__).parents[2]
DATA = """id,y,x,a,note
007,1,0.5,u,=1+1
008,3,1.5,v,plain
009,2,,w,plain
010,7,3.5,v,plain
011,4,4.0,u,plain
012,9,5.5,w,plain
013,5,2.5,u,plain
"""
DROPPED = "warning: dropped 1 row with missing values (x: 1)\n"

pytestmark = pytest.mark.filterwarnings("ignore::tildefit.MissingValueWarning")


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("d.csv").write_text(DATA)

    def call(line, status=0):
        returned, (out, err) = main(shlex.split(line)), capsys.readouterr()
        assert returned == status, err
        return json.loads(out, parse_constant=pytest.fail) if "--json" in line else out, err

    return call


def test_fit_prints_the_summary_and_warns_apart(command):
    out, err = command("fit 'y ~ x' d.csv --family poisson --save m.json")
    assert out == f"{tildefit.fit('y ~ x', 'd.csv', family='poisson').summary()}\n"
    assert err == DROPPED + "wrote m.json\n"


def test_json_has_null_for_nan_and_holds_the_warnings(command):
    result, _ = command("fit 'y ~ x + I(p * x)' d.csv --param p=2 --limit terms=9 --json")
    estimates = {row["column"]: row["estimate"] for row in result["coefficients"]}
    assert estimates["x"] == tildefit.fit("y ~ x + I(2 * x)", "d.csv").coef["x"]
    assert estimates["I(p * x)"] is None
    assert result["warnings"][0] in DROPPED
    assert result["errors"] == []


def test_json_of_the_other_kinds_of_model(command):
    assert command("fit '~ y' d.csv --init [[0],[9]] --json")[0]["sizes"] == [4, 3]
    result, _ = command("fit 'a ~ y' d.csv --penalty 0.1 --no-standardize --json")
    assert [row["class"] for row in result["coefficients"]] == list("uuvvww")


def test_file_options_are_flags(command):
    Path("e.txt").write_text("title\ny;x;z\n1,5;1;1\n2,5;?;2\n4,5;3;1\n5,0;5;2\n6,0;4;1\n")
    flags = "--skip 1 --delimiter ';' --decimal , --missing ? --type z=text"
    result, _ = command(f"fit 'y ~ x + z' e.txt e.txt {flags} --json")
    assert (result["n_obs"], result["coefficients"][-1]["column"]) == (8, "z2")


def test_predict_keeps_rows_in_place_and_text_as_text(command):
    command("fit 'y ~ x' d.csv --family poisson --save m.json")
    out, _ = command("predict m.json d.csv --keep id --keep note --scale link")
    assert out.startswith("id,note,prediction\n007,'=1+1,")
    expected = tildefit.load("m.json").predict("d.csv", scale="link")
    np.testing.assert_allclose(pd.read_csv(io.StringIO(out))["prediction"], expected)
    rows = command("predict m.json d.csv --keep id --json")[0]["rows"]
    assert rows[2] == {"id": "009", "prediction": None}


def test_predict_classes_and_clusters(command):
    command("fit 'a ~ x' d.csv --penalty 0.1 --save m.json")
    out, _ = command("predict m.json d.csv --probabilities")
    assert out.startswith("prediction,probability_u,probability_v,probability_w\n")
    command("fit '~ x' d.csv --k 2 --save m.json")
    assert command("predict m.json d.csv -o p.parquet --json")[0]["n_rows"] == 7
    assert pd.read_parquet("p.parquet")["cluster"].isna().sum() == 1


def test_matrix_is_the_same_in_every_format(command):
    matrix = tildefit.model_matrix("y ~ a * x", "d.csv")
    for name in "m.npz", "m.mtx":
        command(f"matrix 'y ~ a * x' d.csv -o {name}")
    table = pd.read_csv(io.StringIO(command("matrix 'y ~ a * x' d.csv --keep y")[0]))
    result, _ = command("matrix 'y ~ a * x' d.csv --json")
    parts = result["data"], result["indices"], result["indptr"]
    for found in (
        scipy.sparse.load_npz("m.npz").toarray(),
        scipy.io.mmread("m.mtx", spmatrix=False).toarray(),
        scipy.sparse.csr_array(parts, result["shape"]).toarray(),
        table[list(matrix.columns)],
    ):
        np.testing.assert_array_equal(found, matrix.X.toarray())
    with np.load("m.npz") as saved:
        assert tuple(saved["columns"]) == matrix.columns
        assert saved["y"].tolist() == table["y"].tolist() == matrix.y.tolist()


def test_a_huge_dense_matrix_is_refused(command, monkeypatch):
    monkeypatch.setattr(matrix_files, "MOST_DENSE_CELLS", 10)
    assert ".npz or .mtx" in command("matrix '~ a' d.csv", 1)[1]


def test_describe(command):
    assert re.search(r"^x +number +6 +1 ", command("describe d.csv")[0], re.M)
    columns = command("describe d.csv --json")[0]["columns"]
    assert (columns[3]["name"], columns[3]["levels"], columns[3]["mean"]) == ("a", 3, None)


def test_a_scaler_is_saved_applied_and_inverted(command):
    command("scale d.csv --column y --method quotient_max --save s.json -o scaled.csv")
    assert command("scale d.csv --using s.json")[0] == Path("scaled.csv").read_text()
    first = command("scale scaled.csv --using s.json --invert --json")[0]["rows"][0]
    assert (first["id"], first["y"]) == ("007", pytest.approx(1))


def test_run_reports_a_failure_with_the_finished_models(command):
    Path("c.yaml").write_text(
        "defaults: {data: d.csv}\nmodels: {p: {formula: y ~ log(-x)}, q: {formula: y ~ x}}"
    )
    assert command("check c.yaml") == ("c.yaml: no problems in 2 models\n", "")
    result, err = command("run c.yaml --json", 1)
    assert list(result["models"]) == ["q"]
    assert [(x["file"], x["model"]) for x in result["errors"]] == [("c.yaml", "p")]
    assert "warning: model 'q': dropped 1 row" in err


def test_an_error_has_its_fields(command):
    result, err = command("fit 'y ~ xx' d.csv --json", 1)
    (error,) = result["errors"]
    assert (error["position"], error["column"]) == ([4, 6], "xx")
    assert err == f"error: {error['message']}\n  y ~ xx\n      ^^\n"


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("fti", 2, "No such command"),
        ("fit 'y ~ x'", 2, "Missing argument"),
        ("fit 'y ~ x' d.csv --k many", 2, "not a valid integer"),
        ("fit 'y ~ x' d.csv --param p", 2, "NAME=VALUE"),
        ("fit 'y ~ x' d.csv --limit term=1", 1, "did you mean 'terms'"),
        ("fit 'y ~ x' absent.csv", 1, "no such file"),
        ("fit 'y ~ x' d.csv --save d.csv", 1, "is an input"),
        ("fit 'y ~ x' d.csv --save m --report m", 1, "also written by --save"),
        ("fit 'y ~ x' d.csv --report absent/m.html", 1, "no folder"),
        ("check absent.toml", 1, "cannot read"),
        ("predict d.csv d.csv", 1, "not a saved model"),
        ("predict s.json d.csv", 1, "holds a Scaler, not a model"),
        ("predict m.json d.csv -o m.json", 1, "is an input"),
        ("predict m.json d.csv --keep idd", 1, "did you mean 'id'"),
        ("predict m.json d.csv --probabilities", 1, "predicts labels"),
        ("matrix '~ y' d.csv --keep y -o m.csv", 1, "of that name already"),
        ("matrix '~ y' d.csv -o m.xlsx", 1, "end its name in"),
        ("scale d.csv --invert", 1, "needs a saved scaler"),
        ("scale d.csv --using s.json --method unitization", 1, "its own method"),
    ],
)
def test_bad_input_is_a_message(command, line, status, message):
    tildefit.fit("y ~ x", {"y": [1, 2, 4], "x": [1, 2, 3]}).save("m.json")
    tildefit.Scaler.fit({"x": [1, 2]}).save("s.json")
    out, err = command(line, status)
    assert not out
    assert err.startswith("error: ")
    assert message in err
    assert message in command(f"{line} --json", status)[0]["errors"][0]["message"]
    assert Path("d.csv").read_text() == DATA


def test_a_file_cannot_steer_the_terminal(command):
    Path("e.csv").write_text("y,a\x1b[2J\n1,\n2,u\n3,v\n4,v\n")
    assert "\x1b" not in "".join((*command("fit 'y ~ .' e.csv"), *command("describe e.csv")))


def test_the_manuals_commands_run(command, monkeypatch):
    monkeypatch.setattr("tildefit.report._plots", lambda *_: ())  # slow, and tested elsewhere
    Path("examples").symlink_to(ROOT / "examples")
    lines = re.findall(r"^tildefit (.*)", (ROOT / "docs" / "cli.md").read_text("utf-8"), re.M)
    assert lines
    for line in lines:
        command(line)
