"""Two scorers of a file: ours, and jpmml-evaluator where it and Java are installed."""

import faulthandler
import os
import shutil
import warnings
from importlib.util import find_spec

import pandas as pd
import pytest

import tildefit


@pytest.fixture(scope="session")
def jpmml(require):
    """`jpmml(path, frame)` has a column for each result. A row that it refuses has none."""
    require(find_spec("jpmml_evaluator"), "jpmml-evaluator")
    require(shutil.which("java") or os.environ.get("JAVA_HOME"), "Java")
    faulthandler.disable()  # the JVM handles signals of its own
    import jpmml_evaluator

    def cell(value):
        return None if pd.isna(value) else str(value) if isinstance(value, pd.Timestamp) else value

    def score(path, frame):
        with warnings.catch_warnings(action="ignore"):
            evaluator, rows = jpmml_evaluator.make_evaluator(str(path)), []
        names = {field.getName() for field in evaluator.getInputFields()}
        for record in frame.to_dict("records"):
            try:
                rows.append(evaluator.evaluate({k: cell(record[k]) for k in names}))
            except jpmml_evaluator.JavaError as error:
                rows.append({"error": str(error)})
        return pd.DataFrame(rows, frame.index)

    return score


@pytest.fixture(params=["tildefit", "jpmml"])
def score(request):
    """`score(path, frame)` has a column for the target and for each output, by either scorer."""
    if request.param == "jpmml":
        return request.getfixturevalue("jpmml")

    def ours(path, frame):
        model = tildefit.read_pmml(path)
        with warnings.catch_warnings(action="ignore", category=tildefit.MissingValueWarning):
            result = model.predict(frame).to_frame(model.target or "prediction")
            return result.assign(**model.outputs(frame)) if model._scorer.outputs else result

    return ours
