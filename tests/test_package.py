"""The package as a whole: its layers, its wheel and the examples in its docstrings."""

import ast
import doctest
import importlib
import os
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = ["api", "pmml", "stats", "formula", "grammars", "scaling", "matrix", "tables", "runtime"]
"""A folder may import from itself and from those after it."""

SOURCES = sorted(
    path.relative_to(ROOT)
    for layer in LAYERS
    for path in (ROOT / layer).rglob("[!.]*")
    if path.is_file() and "__pycache__" not in path.parts
)
MODULES = [path for path in SOURCES if path.suffix == ".py"]

FIT_AND_LIST_MODULES = """
import sys, tildefit
model = tildefit.fit("y ~ a", {"y": [2, 4, 6, 12], "a": list("uuvv")}, family="poisson")
assert model.predict({"a": ["u", "v"]}).round(6).tolist() == [3, 9]
for name, module in sys.modules.items():
    if name.partition(".")[0] == "tildefit":
        print(module.__file__)
"""


def installed(source: Path) -> Path:
    return Path("tildefit", source.relative_to("api") if source.parts[0] == "api" else source)


def module_name(source: Path) -> str:
    return ".".join(installed(source).with_suffix("").parts).removesuffix(".__init__")


def imported_names(source: Path) -> Iterator[str]:
    for node in ast.walk(ast.parse((ROOT / source).read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{source} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layer_of(name: str) -> str | None:
    package, _, rest = name.partition(".")
    folder = rest.partition(".")[0]
    return None if package != "tildefit" else folder if folder in LAYERS else "api"


def python(code: str, folder: Path, **environment: str) -> str:
    command = [sys.executable, "-c", code]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_source_folder_is_a_layer():
    packages = {path.parent.name for path in ROOT.glob("*/__init__.py")}
    assert packages - {"benchmarks", "tests"} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    above = LAYERS[: LAYERS.index(layer)]
    upward = [
        f"{source} imports {name}"
        for source in MODULES
        if source.parts[0] == layer
        for name in imported_names(source)
        if layer_of(name) in above
    ]
    assert not upward


@pytest.mark.parametrize(
    "name", [module_name(path) for path in MODULES if b">>> " in (ROOT / path).read_bytes()]
)
def test_docstring_examples(name):
    assert not doctest.testmod(importlib.import_module(name), verbose=False).failed


def test_type_checkers_see_the_public_names():
    package, public = map(importlib.import_module, ("tildefit", "tildefit.public"))
    assert sorted(public.__all__) == dir(package)
    assert all(getattr(package, name) is getattr(public, name) for name in public.__all__)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from a copy, where no earlier build can supply a file that the settings miss."""
    copy = tmp_path_factory.mktemp("checkout")
    for path in (*SOURCES, Path("pyproject.toml"), Path("README.md")):
        (copy / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / path, copy / path)
    python("from setuptools import build_meta; build_meta.build_wheel('dist')", copy)
    (built,) = (copy / "dist").glob("*.whl")
    with zipfile.ZipFile(built) as archive:
        yield archive


def test_wheel_holds_every_source_file_and_no_other(wheel):
    held = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert held == {installed(source).as_posix() for source in SOURCES}


def test_wheel_fits_a_model_outside_the_checkout(wheel, tmp_path):
    site = tmp_path / "site"
    wheel.extractall(site)
    (tmp_path / "stats.py").write_text("raise ImportError('an application module was imported')")
    files = python(FIT_AND_LIST_MODULES, tmp_path, PYTHONPATH=str(site)).splitlines()
    assert files
    assert all(Path(file).is_relative_to(site) for file in files)
