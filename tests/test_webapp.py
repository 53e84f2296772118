"""The example web application, run as its README says and asked over real HTTP on loopback."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from html.parser import HTMLParser
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pandas as pd
import pytest

import tildefit

EXAMPLES = Path(__file__).parent.parent / "examples"
FORMULA = "claims ~ age + offset(log(holders))"
MARKUP = '</pre></title>"><script>alert(1)</script>'


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    log = tmp_path_factory.mktemp("webapp") / "log"
    command = [sys.executable, EXAMPLES / "webapp" / "app.py", "0"]
    with (
        log.open("w") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True) as server,
    ):

        def request(path, body=None, **headers):
            with closing(HTTPConnection("127.0.0.1", address.port, timeout=30)) as connection:
                connection.request("GET" if body is None else "POST", path, body, headers)
                response = connection.getresponse()
                return response.status, response.read().decode()

        try:
            address = urlsplit(server.stdout.readline())
            assert address.hostname == "127.0.0.1", log.read_text()
            yield request
        finally:
            server.terminate()
    assert "Traceback" not in log.read_text()


class Page(HTMLParser):
    """The status, the text that directly follows each kind of tag, and the inputs' values."""

    def __init__(self, ask, **query):
        super().__init__()
        self.status, html = ask(f"/?{urlencode(query)}")
        self.texts, self.inputs, self.current = {}, {}, None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.current = self.texts.setdefault(tag, [])
        if tag == "input":
            self.inputs[dict(attributes)["name"]] = dict(attributes)["value"]

    def handle_endtag(self, tag):
        self.current = None

    def handle_data(self, data):
        if self.current is not None:
            self.current.append(data)


def score(ask, records, formula=FORMULA, family="poisson"):
    status, body = ask(
        "/score", json.dumps({"formula": formula, "family": family, "records": records})
    )
    return status, json.loads(body)


@pytest.fixture(scope="module")
def expected():
    model = tildefit.fit(FORMULA, pd.read_csv(EXAMPLES / "insurance.csv"), family="poisson")
    return model.predict_one({"age": "<25", "holders": 100})


def test_the_first_page_shows_a_fit_and_a_form_that_scores(ask):
    page = Page(ask)
    assert page.status == 200
    assert "age<25" in page.texts["th"]
    assert float(*Page(ask, **page.inputs, score=1).texts["output"]) > 0


def test_the_form_scores_a_record(ask, expected):
    page = Page(ask, formula=FORMULA, score=1, **{"in.age": "<25", "in.holders": "100"})
    assert float(*page.texts["output"]) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("formula", "marked"),
    [
        ("claims ~ agee + log(group)", ["agee", "group"]),
        ("claims ~ (age", ["("]),
        ("claims ~ log(claims - 9)", ["log(claims - 9)"]),
        ("claims ~ `é😀` + open('f')", ["open('f')"]),
        ("claims ~ F(holders):F(claims)", ["F(claims)"]),
    ],
)
def test_errors_mark_their_cause(ask, formula, marked):
    page = Page(ask, formula=formula)
    assert (page.status, page.texts["mark"]) == (400, marked)


@pytest.mark.parametrize(
    "query",
    [
        {"formula": MARKUP},
        {"formula": f"claims ~ `{MARKUP}`"},
        {"formula": f"claims ~ ifelse(district > 2, '{MARKUP}', '\\ud800')"},
        {
            "formula": f"ifelse(age == '<25', 'a', '{MARKUP}') ~ 1",
            "family": "multinomial",
            "score": 1,
        },
        {"formula": FORMULA, "family": MARKUP},
        {"formula": FORMULA, "score": 1, "in.age": MARKUP, "in.holders": "1"},
    ],
)
def test_a_visitors_text_stays_text(ask, query):
    page = Page(ask, **query)
    assert "script" not in page.texts
    assert page.inputs["formula"] == query["formula"]


def test_many_clients_score_at_once(ask, expected):
    records = [{"age": "<25", "holders": 100}, {"age": None, "holders": 1}]
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: score(ask, records), range(12)))
    assert answers == [(200, {"predictions": [pytest.approx(expected), None]})] * 12


def test_errors_as_json(ask):
    status, answer = score(ask, [], "claims ~ agee")
    assert (status, answer["errors"][0]["position"]) == (400, [9, 13])
    assert score(ask, [{"age": "old", "holders": 1}])[1]["errors"][0]["column"] == "age"
    assert (
        "limit is 500" in score(ask, [], "claims ~ age" + " + age" * 99)[1]["errors"][0]["message"]
    )


def test_bad_requests(ask):
    assert ask("/app.py")[0] == 404
    for body in "", "{", "[" * 5000, '{"formula": 1}', b"\xff":
        assert ask("/score", body)[0] == 400
    assert ask("/score", "", **{"Content-Length": str(10**9)})[0] == 400
    for records in [3], [{}], [{"age": ["<25"], "holders": {}}], [{}] * 101:
        assert score(ask, records)[0] == 400
