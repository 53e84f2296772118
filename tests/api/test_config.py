"""Config files: the three formats, the checks before any fit, and the schema."""

import inspect
import json
import pickle
import shutil
import tomllib
from pathlib import Path

import jsonschema
import pandas as pd
import pytest

import tildefit
from tildefit.config import schema
from tildefit.config.checking import checked_tasks
from tildefit.config.keys import OPTIONS
from tildefit.config.reading import read_config
from tildefit.tables.files_text import TextSource

EXAMPLES = Path(__file__).parents[2] / "examples"
DATA = "y,x,a,w\n1,0.5,u,1\n3,1.5,v,2\n2,2.0,u,1\n7,3.5,v,3\n4,4.0,u,1\n9,5.5,v,2\n"
DEFAULTS = '[defaults]\ndata = "data.csv"\nformula = "y ~ x"\n'
SAME = {
    "c.toml": '[models.m]\nformula = "y ~ x"\ndata = "data.csv"\nfamily = "poisson"\ntol = 1e-9',
    "c.yaml": "models:\n  m:\n    formula: y ~ x\n    data: data.csv\n    family: poisson\n"
    "    tol: 1e-9",
    "c.json": '{"models": {"m": {"formula": "y ~ x", "data": "data.csv", "family": "poisson",'
    ' "tol": 1e-9}}}',
}


@pytest.fixture
def folder(tmp_path):
    """Not the working directory, and with a name that looks like a glob."""
    (folder := tmp_path / "models [v2]").mkdir()
    (folder / "data.csv").write_text(DATA)
    return folder


@pytest.fixture
def config(folder):
    def write(text, name="c.toml"):
        (folder / name).write_bytes(text.encode())
        return folder / name

    return write


def refusal(path):
    with pytest.raises(tildefit.ConfigError) as caught:
        tildefit.run(path)
    return caught.value


@pytest.mark.parametrize("name", SAME)
@pytest.mark.parametrize("start", ["", "\ufeff"])
def test_each_format_gives_the_model_that_fit_does(config, folder, name, start):
    model = tildefit.run(config(start + SAME[name].replace("\n", "\r\n"), name))["m"]
    expected = tildefit.fit("y ~ x", pd.read_csv(folder / "data.csv"), family="poisson", tol=1e-9)
    assert model.coef.equals(expected.coef)


def test_every_option_of_fit_that_is_not_code_is_a_key():
    parameters = inspect.signature(tildefit.fit).parameters.keys()
    assert parameters - OPTIONS.keys() == {"formula", "data", "functions", "progress", "estimator"}


def test_defaults_merge_and_serve_both_kinds_of_model(config, folder):
    text = """family = "poisson"\nk = 2\nparams = {p = 1, q = 2}\nsave = "{name}.json"
        [models.glm]\nformula = "y ~ I(p * q * x)"\nparams = {q = 3}\nweights = "w"
        [models.groups]\nformula = "~ x"\ninit = [[0], [5]]"""
    models = tildefit.run(config(DEFAULTS + text))
    assert list(models) == ["glm", "groups"]
    expected = tildefit.fit("y ~ I(3 * x)", folder / "data.csv", family="poisson", weights="w")
    assert models["glm"].coef.tolist() == expected.coef.tolist()
    assert tildefit.load(folder / "groups.json").sizes.tolist() == [3, 3]


def test_null_takes_back_a_default(config):
    text = "defaults: {data: data.csv, formula: y ~ x, family: poisson}\nmodels: {m: {family: ~}}"
    assert tildefit.run(config(text, "c.yml"))["m"].family == "gaussian"


@pytest.mark.parametrize(
    "data",
    ['"part*.txt"', '["part1.txt", "part2.txt"]', '{path = "p*", delimiter = ";", decimal = ","}'],
)
def test_forms_of_data(config, folder, data):
    for part in "part1.txt", "part2.txt":
        (folder / part).write_text(DATA.replace(",", ";").replace(".", ","))
    assert tildefit.run(config(f"{DEFAULTS}[models.m]\ndata = {data}"))["m"].n_obs == 12


def test_shared_data_are_read_once(config, monkeypatch):
    read, columns = TextSource.read, []
    monkeypatch.setattr(
        TextSource,
        "read",
        lambda self, names, *rest: columns.extend(names) or read(self, names, *rest),
    )
    text = '[models.p]\n[models.q]\nformula = "y ~ x + a"\ndata = {path = "./data.csv"}'
    tildefit.run(config(DEFAULTS + text))
    assert sorted(columns) == ["a", "x", "y"]


@pytest.mark.parametrize(
    ("lines", "key", "message"),
    [
        ('famly = "poisson"', "famly", "did you mean 'family'"),
        ('functions = "os.system"', "functions", "no key 'functions'"),
        ('family = "twedie"\npower = 1.5', "family", "did you mean 'tweedie'"),
        ('family = "tweedie"', "family", "needs power"),
        ('family = "tweedie"\npower = 0.5', "power", "not 0.5"),
        ('family = "poisson"\npower = 1.5', "power", "is for the tweedie"),
        ('family = "multinomial"\nlink = "log"', "link", "takes no link"),
        ("k = 3", "k", "no response"),
        ('formula = "~ x"', "k", "give k"),
        ('formula = "~ x"\ninit = [[1]]\nstarts = 2', "starts", "the one start"),
        ('formula = "~ x"\ninit = "x"', "init", "list of centers"),
        ("l1_ratio = 0.5", "l1_ratio", "needs penalty"),
        ('tol = "small"', "tol", "must be a number"),
        ("threads = 0", "threads", "1 or more"),
        ('weights = "ww"', "weights", "did you mean 'w'"),
        ('weights = "a"', "weights", "not numbers"),
        ("weights = [1, 2]", "weights", "name of a column"),
        ("limits = {term = 5}", "limits", "did you mean 'terms'"),
        ("params = 3", "params", "must be a table"),
        ('formula = "y ~ I(p * x)"\nparams = {p = {}}', "params", "must be a number"),
        ("formula = 3", "formula", "a formula is text"),
        ('formula = "y ~ (x"', "formula", "^"),
        ('formula = "y ~ log(a)"', "formula", "needs numbers"),
        ('formula = "y ~ offset(x)"', "family", "needs a family"),
        ('data = "absent.csv"', "data", "cannot read"),
        ("data = 3", "data", "must be a path"),
        ('data = {path = "data.csv", delimeter = ","}', "data", "did you mean 'delimiter'"),
        ('save = "data.csv"', "save", "is an input"),
        ('report = "c.toml"', "report", "is an input"),
        ('save = "absent/m.json"', "save", "no folder"),
        ('save = "."', "save", "not an ordinary file"),
        ("save = true", "save", "must be a path"),
        ('save = "m"\nreport = "./m"', "report", "also written by save of model 'm'"),
    ],
)
def test_a_fault_is_reported_once_under_its_key(config, lines, key, message):
    (problem,) = refusal(path := config(f"{DEFAULTS}[models.m]\n{lines}")).problems
    assert problem[:3] == (str(path), "m", key)
    assert message in str(problem)


def test_all_problems_come_at_once_and_nothing_is_written(config, folder):
    text = """seed = -1\nsave = "m.json"\nsede = 1\n[models.good]\nseed = 1
        [models.bad]\nformula = "y ~ xx + lgo(w) + aa"\ntol = 2\nfamily = "poison"\n[modles.z]"""
    error = refusal(config(DEFAULTS + text))
    assert [problem[1:3] for problem in error.problems] == [
        (None, "modles"),
        (None, "defaults.sede"),
        *[("bad", "formula")] * 3,
        *(("bad", key) for key in ("family", "tol", "defaults.seed", "defaults.save")),
    ]
    assert not (folder / "m.json").exists()
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


def test_an_output_may_not_be_a_link_to_another_models_input(config, folder):
    shutil.copy(folder / "data.csv", folder / "other.csv")
    (folder / "link").symlink_to("other.csv")
    text = '[models.p]\nsave = "link"\n[models.q]\ndata = "other.csv"'
    assert "is an input" in str(refusal(config(DEFAULTS + text)))


def test_a_failed_fit_loses_no_other_model(config, folder):
    text = 'save = "{name}.json"\n[models.p]\n[models.q]\nformula = "y ~ log(-x)"\n[models.r]'
    error = refusal(config(DEFAULTS + text))
    assert [problem.model for problem in error.problems] == ["q"]
    assert list(error.models) == sorted(path.stem for path in folder.glob("*.json")) == ["p", "r"]


def test_cancelling_stops_the_whole_run(config):
    with pytest.raises(tildefit.Cancelled), tildefit.reporting(lambda progress: False):
        tildefit.run(config(DEFAULTS + "[models.p]\n[models.q]"))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.toml", "[models.m]\n[models.m]", "twice (at line 2"),
        ("c.yaml", "models:\n  m: {}\n  m: {}", 'duplicate key "m"'),
        ("c.json", '{"models": {"m": {}, "m": {}}}', "duplicate key 'm'"),
        ("c.yaml", "models: !!python/object/apply:os.getcwd []", "constructor"),
        ("c.yaml", "models: !!bool perhaps", "not valid YAML"),
        ("c.yaml", "models:\n  2024: {}", "put it in quotes"),
        ("c.yaml", "", "there are no models"),
        ("c.json", "[1]", "must be a table"),
        pytest.param("c.json", "[" * 100_000, "not valid JSON", id="deep"),
        ("c.toml", "[[models]]\nk = 1", "must be a table"),
        ("c.toml", "[models.m]", "every model needs data"),
        ("c.ini", "", "must end in one of .toml"),
    ],
)
def test_a_malformed_file_is_refused(config, name, text, message):
    assert message in str(refusal(config(text, name)))


def test_a_file_that_cannot_be_read_is_refused(folder):
    assert "No such file" in str(refusal(folder / "c.toml"))
    (folder / "c.toml").write_text(SAME["c.toml"], "utf-16")
    assert "save it as UTF-8" in str(refusal(folder / "c.toml"))


def test_schema_is_current():
    text = schema.PATH.read_text("utf-8")
    assert text == schema.schema_text(), "run python -m tildefit.config.schema"
    jsonschema.Draft202012Validator.check_schema(json.loads(text))


@pytest.mark.parametrize(
    "lines", ['famly = "poisson"', 'family = "poison"', 'k = "3"', "data = {skip = 1}"]
)
def test_schema_refuses_faults(lines):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(tomllib.loads(f"[models.m]\n{lines}"), json.loads(schema.schema_text()))


@pytest.mark.parametrize("name", ["insurance.toml", "penguins.yaml", "visits.json"])
def test_examples_pass_the_schema_and_the_checks(name):
    path = EXAMPLES / "config" / name
    jsonschema.validate(read_config(path), json.loads(schema.schema_text()))
    assert checked_tasks(path)
