"""PMML from the command line and from config files."""

import io
import json
import shlex
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tildefit
from tildefit.cli.main import main
from tildefit.tables import streams

pytestmark = pytest.mark.filterwarnings("ignore::tildefit.TildefitWarning")


@pytest.fixture
def command(mixed, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    mixed.to_csv("d.csv", index_label="id")
    mixed.assign(a=mixed.a.where(mixed.index != 40, "new")).to_csv("new.csv", index_label="id")

    def call(line, status=0):
        returned, (out, err) = main(shlex.split(line)), capsys.readouterr()
        assert returned == status, err
        return out, err

    return call


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_file_scores_as_its_model_does(is_streamed, command, monkeypatch):
    command("fit 'o ~ a + ns(x, 2) + l + hour(t)' d.csv --save m.pmml")
    model = tildefit.fit("o ~ a + ns(x, 2) + l + hour(t)", "d.csv", unseen="nan")
    chances, labels = model.predict_proba("new.csv"), model.predict("new.csv")
    if is_streamed:
        monkeypatch.setattr(streams, "LARGEST_LOADED", 0)
        monkeypatch.setattr(streams, "BATCH_ROWS", 16)
    out, err = command("predict m.pmml new.csv --probabilities --keep id")
    found = pd.read_csv(io.StringIO(out), index_col="id")
    assert_allclose(found.filter(like="probability_"), chances, 1e-9)
    assert found.prediction.dropna().to_dict() == labels.dropna().to_dict()
    assert err.count("no result for 1 row") == 1


def test_evaluate(command):
    command("fit 'y ~ x' d.csv --save y.pmml")
    metrics = json.loads(command("evaluate y.pmml d.csv --json")[0])["metrics"]
    assert metrics["rmse"] == pytest.approx((tildefit.fit("y ~ x", "d.csv").deviance / 48) ** 0.5)
    command("fit 'F(l) ~ x' d.csv --save l.xml")
    result = json.loads(command("evaluate l.xml d.csv --target l --json")[0])
    right = sum(x["count"] for x in result["confusion"] if x["observed"] == x["predicted"])
    assert result["metrics"]["accuracy"] == pytest.approx(right / 48)
    assert "Observed (rows) by predicted" in command("evaluate l.xml d.csv --target l")[0]


def test_a_config_file_saves_pmml(command):
    Path("c.toml").write_text('[models.m]\nformula = "y ~ a"\ndata = "d.csv"\nsave = "{name}.pmml"')
    command("run c.toml")
    assert tildefit.read_pmml("m.pmml").inputs == ["a"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict m.pmml d.csv --unseen nan", "not for PMML"),
        ("predict m.pmml d.csv --scale link", "is for a GLM"),
        ("predict m.pmml d.csv --probabilities", "gives no probabilities"),
        ("predict m.pmml d.csv -o m.pmml", "would be overwritten"),
        ("evaluate m.pmml d.csv --target yy", "no column 'yy'"),
        ("fit 'y ~ lgamma(z)' d.csv --save g.pmml", "PMML cannot express lgamma()"),
        ("fit 'a ~ z' d.csv --method svm --save g.pmml", "has no PMML"),
    ],
)
def test_refusals(line, message, command):
    command("fit 'y ~ x' d.csv --save m.pmml")
    assert message in command(line, 1)[1]
    assert not Path("g.pmml").exists()
