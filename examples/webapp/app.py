"""A web page that fits a stranger's formula to one table, and scores records with the fit.

python examples/webapp/app.py [PORT]
"""

import json
import math
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from html import escape
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from string import Template
from typing import Any
from urllib.parse import parse_qsl

import pandas as pd

import tildefit

HERE = Path(__file__).parent
DATA = pd.read_csv(HERE.parent / "insurance.csv")
PAGE = Template((HERE / "page.html").read_text("utf-8"))
LIMITS = tildefit.Limits(length=500, nesting=12, terms=100, columns=200, memory=2**26, seconds=2)
FAMILIES = ("poisson", "quasipoisson", "negative_binomial", "gaussian", "binomial", "multinomial")
EXAMPLE = "claims ~ F(district) + group + age + offset(log(holders))"
LARGEST_BODY = 2**16
MOST_RECORDS = 100

_places = threading.BoundedSemaphore(4)  # the limits bound one fit, and this bounds their number


class Refused(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        self.status, self.message = status, message


@contextmanager
def admitted() -> Iterator[None]:
    if not _places.acquire(timeout=5):
        raise Refused(HTTPStatus.SERVICE_UNAVAILABLE, "the server is busy; try again")
    try:
        yield
    finally:
        _places.release()


@lru_cache(maxsize=64)  # a model never changes, so every thread may share it
def fitted(text: str, family: str) -> Any:
    """Raises a group of errors: all that show without rows, or else the one that stops the fit."""
    formula = tildefit.Formula(text, limits=LIMITS)
    if problems := formula.problems(DATA):
        raise ExceptionGroup("the formula does not suit the table", problems)
    return tildefit.fit(formula, DATA, family=family, threads=1)


def score(model: Any, record: Mapping[str, Any]) -> Any:
    prediction = model.predict_one(record)
    return None if isinstance(prediction, float) and math.isnan(prediction) else prediction


def error_html(error: Any) -> str:
    """The message, over the formula with the cause marked."""
    html = f"<p>{escape(error.message)}</p>"
    if error.position:
        text, (start, end) = error.span.text, error.position
        before, cause, after = map(escape, (text[:start], text[start:end], text[end:]))
        html += f"<pre>{before}<mark>{cause}</mark>{after}</pre>"
    return f'<div class="error" role="alert">{html}</div>'


def page(query: Mapping[str, str]) -> tuple[HTTPStatus, str]:
    text, family = query.get("formula", EXAMPLE), query.get("family", FAMILIES[0])
    status, inputs, result, summary = HTTPStatus.OK, [], "", ""
    try:
        model = fitted(text, family)
        inputs, summary = model.design.inputs, model.summary()._repr_html_()  # escaped already
        if "score" in query:
            prediction = score(model, {name: query.get(f"in.{name}") or None for name in inputs})
            shown = f"{prediction:.6g}" if isinstance(prediction, float) else prediction
            shown = "none, for want of a value" if shown is None else str(shown)
            result = f"<p>Prediction: <output>{escape(shown)}</output></p>"
    except* tildefit.Error as group:
        status, result = HTTPStatus.BAD_REQUEST, "".join(map(error_html, group.exceptions))
    values = {name: query.get(f"in.{name}", str(DATA[name].iloc[0])) for name in inputs}
    return status, PAGE.substitute(
        columns=escape(", ".join(DATA.columns)),
        formula=escape(text),
        families="".join(f"<option{' selected' * (x == family)}>{x}</option>" for x in FAMILIES),
        record="".join(
            f'<label>{escape(name)} <input name="in.{escape(name)}" value="{escape(x)}"></label>'
            for name, x in values.items()
        ),
        hidden="" if summary else "hidden",
        result=result,
        summary=summary,
    )


def scores(body: bytes) -> tuple[HTTPStatus, dict[str, Any]]:
    try:
        request = json.loads(body)
    except (ValueError, RecursionError):
        request = None
    match request:
        case {"formula": str(text), "family": str(family), "records": list(records)}:
            if len(records) > MOST_RECORDS:
                raise Refused(HTTPStatus.BAD_REQUEST, f"send at most {MOST_RECORDS} records")
        case _:
            raise Refused(HTTPStatus.BAD_REQUEST, "send JSON with formula, family and records")
    try:
        model = fitted(text, family)
        return HTTPStatus.OK, {"predictions": [score(model, record) for record in records]}
    except* tildefit.Error as group:
        errors = [
            {field: getattr(error, field) for field in ("message", "position", "column")}
            for error in group.exceptions
        ]
    return HTTPStatus.BAD_REQUEST, {"errors": errors}


class Handler(BaseHTTPRequestHandler):
    timeout = 10  # for a client that stalls

    def do_GET(self) -> None:
        self.answer("/", self.show_page)

    def do_POST(self) -> None:
        self.answer("/score", self.show_scores)

    def answer(self, path: str, respond: Callable[[], None]) -> None:
        try:
            if self.path.partition("?")[0] != path:
                raise Refused(HTTPStatus.NOT_FOUND, "there is no such page")
            with admitted():
                respond()
        except Refused as refusal:
            errors = {"errors": [{"message": refusal.message}]}
            self.send(refusal.status, "application/json", json.dumps(errors))

    def show_page(self) -> None:
        status, html = page(dict(parse_qsl(self.path.partition("?")[2], keep_blank_values=True)))
        self.send(status, "text/html", html)

    def show_scores(self) -> None:
        length = self.headers.get("Content-Length", "")
        if not (length.isdecimal() and len(length) < 10 and int(length) <= LARGEST_BODY):
            raise Refused(HTTPStatus.BAD_REQUEST, f"send at most {LARGEST_BODY} bytes")
        status, answer = scores(self.rfile.read(int(length)))
        self.send(status, "application/json", json.dumps(answer))

    def send(self, status: HTTPStatus, kind: str, text: str) -> None:
        body = text.encode(errors="replace")  # a formula can spell half a surrogate pair
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(body)


def serve(port: int) -> ThreadingHTTPServer:
    """Listens on loopback only. Port 0 takes any that is free."""
    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


if __name__ == "__main__":
    warnings.simplefilter("ignore", tildefit.TildefitWarning)  # a summary repeats what matters
    # The first fit loads libraries, which should not count against a visitor's seconds.
    tildefit.fit("claims ~ ns(holders, 2)", DATA, family="poisson").summary()
    with serve(int(sys.argv[1]) if sys.argv[1:] else 8000) as server, suppress(KeyboardInterrupt):
        print(f"http://127.0.0.1:{server.server_port}/", flush=True)
        server.serve_forever()
