"""The JSON Schema of config files. `python -m tildefit.config.schema` rewrites `schema.json`."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, get_args

from tildefit.config.keys import FILE_KEYS, LIMITS, OPTIONS
from tildefit.formula.encoder import UNSEEN
from tildefit.options import METHODS as LEARNERS
from tildefit.scaling.methods import METHODS
from tildefit.stats.families import FAMILIES
from tildefit.stats.links import LINKS
from tildefit.tables.files import FORMATS, KINDS

PATH = Path(__file__).with_suffix(".json")

_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}
_TEXT = {"type": ["string"]}
_TEXTS = {"type": ["string", "array"], "items": _TEXT}

_MEANINGS = {
    "formula": "An R formula, such as y ~ a + log(x).",
    "data": "A path, a glob, a list of them, or a table with path and options for reading it.",
    "save": "Where to save the model. {name} stands for the model's name.",
    "report": "Where to write the HTML report. {name} stands for the model's name.",
    "family": "By default, chosen from the response.",
    "link": "By default, the family's own.",
    "power": "The tweedie family's power.",
    "theta": "The negative binomial's shape. By default, estimated.",
    "weights": "The column of prior weights.",
    "penalty": "glmnet's lambda, or cv to choose it by cross-validation.",
    "l1_ratio": "1 for the lasso (the default), 0 for ridge, or a mixture.",
    "standardize": "Whether the penalty weighs each column by its spread, as it does by default.",
    "k": "The number of clusters, for a formula with no response.",
    "init": "Starting centers, such as [[0, 0], [1, 5]].",
    "starts": "How many seedings k-means tries. By default, 10.",
    "scale": "How k-means scales the numeric columns.",
    "method": "Another learner than a GLM.",
    "rank": "The number of factors for als. By default, 10.",
    "smoothing": "The count that naive_bayes adds to each. By default, 1.",
    "unseen": "What a level means that training did not see.",
    "max_iter": "The most iterations.",
    "tol": "The tolerance of the stopping rule.",
    "params": "Named constants for the formula.",
    "seed": "For random deviates, k-means starts and folds. By default, 0.",
    "threads": "Worker threads. By default, one for each usable CPU.",
    "limits": f"Bounds on the job: {', '.join(LIMITS)}.",
    "path": "A path, a glob or a list of them.",
    "delimiter": "The character between cells, or tab.",
    "quote": "The character around quoted cells.",
    "decimal": "The decimal mark: a point or a comma.",
    "skip": "The number of lines above the header.",
    "header": "Whether the first row names the columns.",
    "missing": "Cells that stand for a missing value.",
    "date_format": "How dates are written, such as %d/%m/%Y.",
    "encoding": "The text's encoding. By default, utf-8.",
    "types": f"For any column, its type: {', '.join(KINDS)}.",
    "format": "The sparse format, if neither the name nor the first line shows it.",
    "width": "The number of columns of a sparse matrix.",
    "first_index": "Whether LIBSVM or BESR columns count from 1, the default, or from 0.",
}


def _choice(names: Iterable[str]) -> dict[str, Any]:
    return {"type": ["string"], "enum": list(names)}


def _closed(properties: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": ["object"], "properties": properties, "additionalProperties": False}


def _simple(hint: Any) -> dict[str, Any]:
    return {"type": [_JSON_TYPES[x] for x in get_args(hint) or [hint] if x is not type(None)]}


_SHAPES: dict[str, dict[str, Any]] = {
    "data": _TEXTS | {"type": ["string", "array", "object"]},
    "family": _choice([*FAMILIES, "multinomial"]),
    "link": _choice(LINKS),
    "scale": _choice(METHODS),
    "method": _choice(LEARNERS),
    "unseen": _choice(UNSEEN),
    "weights": _TEXT,
    "init": {"type": ["array", "object"]},
    "params": {"type": ["object"]},
    "limits": _closed({name: {"type": ["number"], "exclusiveMinimum": 0} for name in LIMITS}),
    "path": _TEXTS,
    "missing": _TEXTS,
    "format": _choice(FORMATS),
    "types": {"type": ["object"], "additionalProperties": _choice(KINDS)},
}


def _properties(hints: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: {"description": _MEANINGS[name]} | (_SHAPES.get(name) or _simple(hint))
        for name, hint in hints.items()
    }


def _or_null(shape: dict[str, Any]) -> dict[str, Any]:
    """Null takes back a default."""
    nulls = {"type": "null", "enum": None}
    return shape | {key: [*shape[key], null] for key, null in nulls.items() if key in shape}


def schema_text() -> str:
    keys = _properties(dict.fromkeys(["formula", "data", "save", "report"], str) | OPTIONS)
    keys["data"] |= {"if": {"type": "object"}, "then": {"$ref": "#/$defs/file"}}
    model = {"$ref": "#/$defs/model"}
    top = {
        "$schema": _TEXT,
        "defaults": {"description": "Keys for every model that does not set them."} | model,
        "models": {"type": "object", "minProperties": 1, "additionalProperties": model},
    }
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "tildefit config file",
        **_closed(top),
        "required": ["models"],
        "$defs": {
            "model": _closed({name: _or_null(shape) for name, shape in keys.items()}),
            "file": _closed(_properties(FILE_KEYS)) | {"required": ["path"]},
        },
    }
    return json.dumps(schema, indent=2) + "\n"


if __name__ == "__main__":
    PATH.write_text(schema_text(), "utf-8")
