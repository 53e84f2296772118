"""The HTML report."""

import base64
from html.parser import HTMLParser

import pytest

import tildefit
from tildefit import report

MARKUP = '</title><script>alert("$x$")</script><img src=x>&amp;'


class Page(HTMLParser):
    def __init__(self, model, data, folder):
        super().__init__()
        self.tags, self.text, self.images = set(), "", {}
        model.report(folder / "report.html", data)
        self.feed((folder / "report.html").read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        attributes = dict(attrs)
        assert "href" not in attributes
        if "src" in attributes:
            image = base64.b64decode(attributes["src"].removeprefix("data:image/png;base64,"))
            assert image.startswith(b"\x89PNG")
            self.images[attributes["alt"]] = image

    def handle_data(self, data):
        self.text += data + " "


@pytest.mark.parametrize(
    ("formula", "options", "images", "heading"),
    [
        (
            "l ~ x",
            {},
            ["Coefficients", "Residuals", "Calibration", "Lift", "ROC curve", "Effect of x"],
            "Odds ratios",
        ),
        ("a ~ x", {}, ["Coefficients", "Effect of x"], "Observed classes"),
        ("~ x + y", {"k": 2}, ["Cluster profiles"], "Inertia"),
    ],
)
def test_each_kind_of_model_has_its_tables_and_plots(
    mixed, tmp_path, formula, options, images, heading
):
    page = Page(tildefit.fit(formula, mixed, **options), mixed, tmp_path)
    assert list(page.images) == images
    assert heading in page.text
    assert "cannot be shown" not in page.text


def test_users_text_stays_text(mixed, tmp_path):
    data = {"y": mixed.a.replace("p", MARKUP), MARKUP: mixed.b.cat.rename_categories({"u": MARKUP})}
    page = Page(tildefit.fit(f"y ~ `{MARKUP}`", data), data, tmp_path)
    assert "script" not in page.tags
    assert f"Effect of `{MARKUP}`" in page.images
    assert page.text.count(MARKUP) > 5


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ 1", {}),
        ("n ~ a + offset(log(z))", {"family": "poisson", "penalty": 0.1}),
        ("cbind(n, 10 - n) ~ x + I(2 * x)", {"weights": "z"}),
    ],
)
def test_without_matplotlib_it_says_what_to_install(mixed, tmp_path, monkeypatch, formula, options):
    monkeypatch.setattr(report, "find_spec", lambda name: None)
    page = Page(tildefit.fit(formula, mixed, **options), mixed, tmp_path)
    assert not page.images
    assert "(Intercept)" in page.text
    assert 'pip install "tildefit[plots]"' in page.text


def test_unsuitable_data_leave_an_earlier_report_as_it_was(mixed, tmp_path):
    (path := tmp_path / "report.html").write_text("earlier")
    with pytest.raises(tildefit.DataError, match="no column 'x'"):
        tildefit.fit("y ~ x", mixed).report(path, mixed[["y"]])
    assert [x.read_text() for x in tmp_path.iterdir()] == ["earlier"]
