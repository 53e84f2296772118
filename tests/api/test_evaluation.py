"""Metrics and curves. The expected values are scikit-learn's, from R's fitted values."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tildefit import DataError, MissingValueWarning, OptionError, TildefitWarning, fit

DATA = pd.read_csv(Path(__file__).parent / "data" / "inference.csv")


def assert_metrics(table, **expected):
    assert table["value"][list(expected)].to_dict() == pytest.approx(expected, rel=1e-6)


def test_weighted_events_with_ties(any_blocks):
    model = fit("event ~ a + b", DATA, weights="w")
    table = model.evaluate(DATA, threshold=0.37)
    assert_metrics(table, mean_deviance=1.31119103, rmse=0.48111669, mae=0.46294294)
    assert_metrics(table, auc=0.51587979, precision=51 / 138, recall=51 / 113, accuracy=161 / 310)
    assert model.confusion_matrix(DATA, threshold=0.37).to_numpy().tolist() == [[110, 87], [62, 51]]
    assert np.isnan(model.evaluate(DATA)["value"]["precision"])
    curve = {
        "threshold": [np.inf, 0.3866836, 0.3754998, 0.3738248, 0.362793, 0.3528091, 0.3420587],
        "false_positive_rate": [0, 0.0964467, 0.248731, 0.4416244, 0.6497462, 0.8680203, 1],
        "true_positive_rate": [0, 0.0973451, 0.2654867, 0.4513274, 0.6725664, 0.9026549, 1],
    }
    pd.testing.assert_frame_equal(model.roc(DATA), pd.DataFrame(curve))


def test_each_trial_counts(any_blocks):
    model = fit("cbind(wins, losses) ~ a + x", DATA)
    table = model.evaluate(DATA)
    assert_metrics(table, auc=0.6047653, accuracy=0.59253731, deviance=model.deviance)
    assert_metrics(table, precision=0.53205128, recall=0.29328622)
    assert_allclose(model.confusion_matrix(DATA), [[314, 73], [200, 83]])


def test_counts_are_ranked_by_rate(any_blocks):
    table = fit("count ~ a + b + offset(log(years))", DATA, family="poisson").evaluate(DATA)
    assert " ".join(table.index) == "deviance mean_deviance rmse mae gini top_decile_lift"
    assert_metrics(table, mean_deviance=1.85699121, rmse=2.5372833, mae=1.86251216, gini=0.2011034)


def test_exposure_is_the_same_as_an_offset_or_as_weights():
    counts = fit("count ~ a + x + offset(log(years))", DATA, family="poisson")
    rates = fit("count / years ~ a + x", DATA, family="quasipoisson", weights="years")
    pd.testing.assert_frame_equal(counts.lift(DATA), rates.lift(DATA))


def test_lift_shares_out_ties():
    data = {"y": [0, 2, 1, 7], "a": list("uuuv")}
    model = fit("y ~ a", data, family="poisson")
    table = model.lift({**data, "y": [0, 4, 2, 4]}, bins=2)
    assert list(table) == ["weight", "predicted", "observed", "lift"]
    assert_allclose(table, [[2, 1, 2, 0.8], [2, 4, 3, 1.2]])
    assert_metrics(model.evaluate(data), top_decile_lift=2.8, gini=0.45)


def test_a_constant_model_ranks_nothing():
    table = fit("event ~ 1", DATA).evaluate(DATA)
    assert_metrics(table, auc=0.5, gini=0, top_decile_lift=1)


def test_a_linear_model_has_only_errors():
    assert " ".join(fit("size ~ x", DATA).evaluate(DATA).index) == "deviance mean_deviance rmse mae"


def test_one_outcome_has_no_auc():
    assert np.isnan(fit("event ~ x", DATA).evaluate(DATA.assign(event=0))["value"]["auc"])


def test_the_confusion_matrix_names_the_classes():
    table = fit("b ~ x", DATA).confusion_matrix(DATA)
    assert (table.index.name, table.columns.name) == ("observed", "predicted")
    assert table.sum(axis=1).to_dict() == DATA["b"].value_counts().to_dict()


def test_classes(any_blocks):
    model = fit("class ~ x + b", DATA)
    table = model.evaluate(DATA)
    assert_metrics(table, mean_deviance=1.8983418, accuracy=0.525)
    assert_metrics(table, precision=0.53153037, recall=0.52675919)
    assert_allclose(model.confusion_matrix(DATA), [[26, 13, 3], [14, 19, 11], [2, 14, 18]])


def test_rows_that_cannot_be_scored_are_counted():
    model = fit("event ~ a + z", DATA.dropna())
    with pytest.warns(MissingValueWarning, match="left out 4 rows"):
        model.evaluate(DATA.assign(a=["new", *DATA["a"][1:]]), unseen="nan")
    with pytest.raises(DataError, match="no complete rows"):
        model.evaluate(DATA.assign(z=np.nan))
    assert model.residuals(DATA.assign(z=np.nan)).isna().all()


def test_an_impossible_mean_is_warned_of():
    model, far = fit("size ~ x", DATA, family="gamma"), {"size": [1, 2], "x": [0, 50]}
    with pytest.warns(TildefitWarning, match="outside the family's range"):
        assert np.isnan(model.evaluate(far)["value"]["deviance"])
    with pytest.warns(MissingValueWarning, match="the first in row 1"):
        assert model.residuals(far).isna().tolist() == [False, True]


def test_refusals():
    events, counts = fit("event ~ x", DATA), fit("count ~ x", DATA, family="poisson")
    for method in counts.roc, counts.confusion_matrix:
        with pytest.raises(OptionError, match="needs a binomial family, not poisson"):
            method(DATA)
    with pytest.raises(OptionError, match="bins must be"):
        counts.lift(DATA, bins=0)
    with pytest.raises(DataError, match="row 0 .* infinite"):
        counts.lift(DATA.assign(x=1e9))
    with pytest.raises(OptionError, match="threshold must be"):
        events.evaluate(DATA, threshold=50)
    with pytest.raises(DataError, match="no column 'event'"):
        events.evaluate(DATA[["x"]])
    with pytest.raises(DataError, match="from 0 to 1"):
        events.evaluate(DATA.assign(event=2))
