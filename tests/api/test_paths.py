"""Paths of penalties and cross-validation, against glmnet and cv.glmnet."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tildefit import MissingValueWarning, OptionError, cross_validate, fit, fit_path

FOLDER = Path(__file__).parent / "data"
DATA = pd.read_csv(FOLDER / "beyond_glm.csv")
FROM_R = json.loads((FOLDER / "beyond_glm.json").read_text())["penalised"]
each_case = pytest.mark.parametrize("case", FROM_R, ids=lambda case: case["formula"])


@each_case
def test_path_agrees_with_glmnet(case, any_blocks):
    path = fit_path(case["formula"], DATA, case["penalties"], **case["options"])
    assert_allclose(path.coef, case["coef"], atol=1e-5)
    assert_array_equal(path.coef == 0, np.equal(case["coef"], 0))


@each_case
def test_path_starts_where_glmnet_does(case):
    path = fit_path(case["formula"], DATA, 1, **case["options"])
    assert path.penalties[0] == pytest.approx(case["largest"], rel=1e-5)


@each_case
def test_cross_validation_agrees_with_glmnet(case):
    found = cross_validate(
        case["formula"], DATA, case["penalties"], folds="fold", **case["options"]
    )
    assert_allclose(found.table.deviance, case["held_out"], rtol=1e-5)
    assert_allclose(found.table.std_err, case["std_err"], rtol=1e-4)
    assert (found.best.penalty, found.simplest.penalty) == (case["best"], case["simplest"])


def test_a_count_of_penalties_runs_from_no_slopes_to_almost_no_penalty():
    path = fit_path("y ~ x + z + a", DATA, 5)
    assert_allclose(path.penalties / path.penalties[0], [1, 0.1, 0.01, 1e-3, 1e-4])
    assert path.table.non_zeros.iloc[[0, -1]].tolist() == [0, 4]
    assert_allclose(path[-1].coef, fit("y ~ x + z + a", DATA).coef, atol=1e-3)


def test_a_path_stops_sooner_with_more_columns_than_rows():
    path = fit_path("y ~ x * z * o", DATA[:6], 2)
    assert path.penalties[1] / path.penalties[0] == pytest.approx(0.01)


def test_each_model_is_the_one_fitted_alone():
    path = fit_path("event ~ x * a", DATA, [0.01, 0.1, 0.03])
    assert path.penalties.tolist() == [0.1, 0.03, 0.01]
    for model in path:
        assert_allclose(
            model.coef, fit("event ~ x * a", DATA, penalty=model.penalty).coef, atol=1e-6
        )


def test_each_fold_learns_its_own_design():
    formula, errors = "y ~ ns(x, 3) + I(z > mean(z))", []
    for fold, held_out in DATA.groupby("fold"):
        model = fit(formula, DATA[DATA.fold != fold], penalty=0.05)
        errors.extend(held_out.y - model.predict(held_out))
    found = cross_validate(formula, DATA, [0.05], folds=DATA.fold.to_numpy())
    assert found.table.deviance[0.05] == pytest.approx(np.mean(np.square(errors)))


@pytest.mark.parametrize("others", [DATA.a[1:], ["usual"] * 119], ids=["several", "one"])
def test_a_level_may_be_absent_from_a_fold(others):
    data = DATA.assign(a=["once", *others])
    assert np.isfinite(cross_validate("y ~ x + a", data, 3).table.deviance).all()


def test_the_column_of_folds_is_not_a_predictor():
    found = cross_validate("y ~ .", DATA[["y", "x", "fold"]], 2, folds="fold")
    assert found.best.coef.index.tolist() == ["(Intercept)", "x"]


def test_missing_values_warn_once():
    data = DATA.assign(x=DATA.x.where(DATA.index > 2))
    with pytest.warns(MissingValueWarning) as caught:
        found = cross_validate("y ~ x + z", data, 3, folds="fold")
    assert len(caught) == 1
    assert_allclose(found.table, cross_validate("y ~ x + z", DATA[3:], 3, folds="fold").table)


def test_random_folds_follow_the_seed():
    first, again, other = (cross_validate("y ~ x", DATA, 3, seed=x).table for x in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


def test_fit_can_choose_its_penalty():
    chosen = fit("y ~ x + z", DATA, penalty="cv")
    assert_array_equal(chosen.coef, cross_validate("y ~ x + z", DATA).best.coef)


def test_survives_pickling():
    found = cross_validate("kind ~ x", DATA, 3)
    assert pickle.loads(pickle.dumps(found)).table.equals(found.table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": 0.1}, "takes penalties="),
        ({"penalties": 0.1}, "a count, or a list"),
        ({"penalties": [0.1, -1]}, "-1"),
        ({"folds": 1}, "from 2 to 120"),
        ({"folds": np.ones(120)}, "from 2 to 1,000 values"),
        ({"l1ratio": 1}, "l1_ratio"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(OptionError, match=message):
        cross_validate("y ~ x", DATA, **options)
