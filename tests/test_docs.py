"""The README and the manual say what the code does.

A page's `python` blocks run in order, in one namespace, from the top of the repository. What a
block prints must be the `text` block right after it, or nothing if there is none. A warning, and a
`tildefit.Error` that ends a block, print as `ClassName: message`.

`python tests/test_docs.py` writes the real output into every page.
"""

import contextlib
import io
import re
import runpy
import shlex
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import tildefit

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE = re.compile(r"^(```python\n(?P<code>.*?)^```\n)(\n```text\n.*?^```\n)?", re.M | re.S)
LINK = re.compile(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)")


def show(problem, *_where):
    print(f"{type(problem).__name__}: {problem}")


def output_of(code, namespace):
    with contextlib.redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings():
        warnings.simplefilter("always", tildefit.TildefitWarning)
        warnings.showwarning = show
        try:
            exec(code, namespace)
        except tildefit.Error as error:
            show(error)
    return "".join(f"{line.rstrip()}\n" for line in printed.getvalue().splitlines())


def with_real_output(page):
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}

    def rerun(example):
        lines_before = "\n" * text.count("\n", 0, example.start("code"))  # for tracebacks
        output = output_of(compile(lines_before + example["code"], page, "exec"), namespace)
        return example[1] + (f"\n```text\n{output}```\n" if output else "")

    with contextlib.chdir(ROOT):
        return EXAMPLE.sub(rerun, text)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def file_name(path):
    return path.name


@pytest.mark.parametrize("page", PAGES, ids=file_name)
def test_examples_print_what_the_page_shows(page):
    assert page.read_text("utf-8") == with_real_output(page)


@pytest.mark.parametrize("page", PAGES, ids=file_name)
def test_links_lead_somewhere(page):
    for path, anchor in LINK.findall(re.sub(r"`[^`\n]+`", "", page.read_text("utf-8"))):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_function_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "write_functions.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run docs/write_functions.py"


def test_api_reference_has_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert not [name for name in tildefit.__all__ if not re.search(rf"`{name}\b", page)]


def test_readme_s_first_command_fits_a_model():
    command = re.search(r"&& \.venv/bin/tildefit (.*)", PAGES[0].read_text("utf-8"))[1]
    arguments = [sys.executable, "-m", "tildefit", *shlex.split(command)]
    printed = subprocess.run(arguments, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    assert "poisson, log link" in printed


def test_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert not [page.name for page in PAGES[1:] if f"](docs/{page.name})" not in readme]


if __name__ == "__main__":
    for each in PAGES:
        if (real := with_real_output(each)) != each.read_text("utf-8"):
            each.write_text(real, "utf-8")
            print(f"updated {each.relative_to(ROOT)}")
