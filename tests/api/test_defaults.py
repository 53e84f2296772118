"""What fitting and predicting do when not told otherwise. No wrong result is to be silent."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tildefit
from tildefit import ConvergenceWarning, DataError, MissingValueWarning, TildefitWarning, fit

NAN = math.nan


@pytest.fixture
def groups():
    """The mean is 2 for p, 5 for q and 9 for r."""
    return pd.DataFrame({"y": [1, 3, 4, 6, 8, 10], "a": list("ppqqrr"), "x": [1, 2, 4, 3, 6, 5]})


@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("l", "binomial"),
        ("b", "binomial"),
        ("y > 0", "binomial"),
        ("ifelse(l, 1, 0)", "binomial"),
        ("cbind(n, 10 - n)", "binomial"),
        ("ifelse(l, 1, 2)", "gaussian"),
        ("z / 10", "gaussian"),
        ("n", "gaussian"),
    ],
)
def test_the_family_follows_the_response_and_the_summary_says_so(response, family, mixed):
    model = fit(f"{response} ~ x", mixed)
    assert model.family == family
    assert f"{family}, {model.link} link (chosen from the response)" in str(model.summary())


def test_an_offset_needs_a_family(mixed):
    with pytest.raises(tildefit.OptionError, match="needs family="):
        fit("n ~ x + offset(log(z))", mixed)


def test_no_response_is_an_error(mixed):
    with pytest.raises(tildefit.Error, match="no response"):
        fit("~ x", mixed)


@pytest.mark.parametrize(
    ("y", "event"),
    [
        ([True, False, False, False], "y"),
        ([1, 0, 0, 0], "y is 1"),
        (["yes", "no", "no", "no"], "y is yes"),
        (pd.Categorical(["dead", "well", "well", "well"], ["well", "dead"]), "y is dead"),
    ],
)
def test_the_event_is_true_or_1_or_the_later_level(y, event):
    model = fit("y ~ 1", {"y": y})
    assert model.coef.item() == pytest.approx(math.log(1 / 3))
    assert dict(model.summary().facts)["Event"].startswith(event)


def test_a_comparison_with_a_missing_value_is_missing():
    with pytest.warns(MissingValueWarning, match="delay"):
        model = fit("delay > 15 ~ 1", {"delay": [30, NAN, 0, NAN]})
    assert (model.n_obs, model.coef.item()) == (2, pytest.approx(0))


def test_nothing_is_penalised_or_scaled(mixed):
    slope, intercept = np.polyfit(mixed.z, mixed.y, 1)
    assert_allclose(fit("y ~ z", mixed).coef, [intercept, slope], rtol=1e-12)


def test_incomplete_rows_go_by_position_with_one_warning(mixed, any_blocks):
    holed, weights = mixed.set_axis([0] * 48), np.arange(48.0)
    holed["x"] = holed.x.mask(np.isin(weights, [3, 20]))
    holed["z"] = holed.z.mask(weights == 30)
    holed["y"] = NAN  # which the formula does not use
    weights[40] = NAN
    formula, kept = "n ~ x + offset(log(z))", np.delete(np.arange(48), [3, 20, 30, 40])
    with pytest.warns(MissingValueWarning, match=r"dropped 4 rows.*x\D+2") as caught:
        model = fit(formula, holed, family="poisson", weights=weights)
    complete = fit(formula, mixed.iloc[kept], family="poisson", weights=weights[kept])
    assert [warning.filename for warning in caught] == [__file__]
    assert model.dropped == 4
    assert_allclose(model.coef, complete.coef)


def test_a_missing_value_predicts_nan_in_place(groups, any_blocks):
    new = pd.DataFrame({"a": ["q", None, "p", "r"] * 5, "x": [0, 0, 1, NAN] * 5}, range(20, 0, -1))
    predictions = fit("y ~ a + offset(0 * x)", groups, family="gaussian").predict(new)
    assert_allclose(predictions, [5, NAN, 2, NAN] * 5)
    assert predictions.index.equals(new.index)


@pytest.mark.parametrize(
    ("term", "value"), [("log(x)", 0), ("sqrt(x)", -1), ("I(1/x)", 0), ("x", math.inf)]
)
def test_an_undefined_value_stops_a_fit_and_predicts_nan(term, value, groups):
    broken = groups.assign(x=[1, 2, value, 3, value, 5])
    with pytest.raises(DataError, match="row 2") as caught:
        fit(f"y ~ {term}", broken)
    assert caught.value.message.startswith(term)
    with pytest.warns(TildefitWarning, match="row 2"):
        predictions = fit(f"y ~ {term}", groups).predict(broken)
    assert np.flatnonzero(predictions.isna()).tolist() == [2, 4]


def test_only_the_final_value_of_a_term_counts(groups):
    model = fit("y ~ ifelse(x > 0, log(x), 0)", groups.assign(x=groups.x - 2))
    assert_allclose(model.predict({"x": [-5, 0, 1]}), model.coef["(Intercept)"])


@pytest.mark.parametrize(
    ("term", "count"),
    [("cut(x, c(0, 2, 5))", "outside.*: 1"), ("factor(a, levels = c('p', 'q'))", "levels=: 2")],
)
def test_a_value_outside_the_breaks_or_levels_is_missing(term, count, groups):
    with pytest.warns(MissingValueWarning, match=count):
        model = fit(f"y ~ {term}", groups)
    assert_allclose(model.predict({"x": [1, 6], "a": ["p", "r"]}), [2, NAN])


@pytest.mark.parametrize(
    "term", ["I(z / max(z))", "log(1 + scale(z - mean(z))^2)", "poly(z / sd(z), 2)", "cut(z, 3)"]
)
def test_what_was_learned_is_frozen(term, mixed):
    model = fit(f"y ~ {term}", mixed)
    assert_allclose(model.predict(mixed[5:6]), model.predict(mixed)[5], rtol=1e-12)


def test_an_offset_is_in_the_null_model_the_aic_and_predictions(mixed):
    null, full = (fit(f"n ~ {x} + offset(log(z))", mixed, family="poisson") for x in ("1", "x"))
    rate = mixed.n.sum() / mixed.z.sum()
    assert full.null_deviance == pytest.approx(null.deviance)
    assert full.aic - null.aic == pytest.approx(full.deviance - null.deviance + 2)
    assert_allclose(null.predict({"z": [1, 100]}), [rate, 100 * rate])


@pytest.mark.parametrize(
    "new", [[3, 1], [3.0, 1.0], ["3", "1"], pd.Categorical([3, 1], [9, 3, 1])], ids=repr
)
def test_levels_are_matched_by_value(new, groups):
    model = fit("y ~ a", groups.assign(a=pd.Categorical([1, 1, 2, 2, 3, 3])))
    assert_allclose(model.predict({"a": new}), [9, 2])


def test_text_must_match_text_exactly(groups):
    with pytest.raises(DataError, match="'01'"):
        fit("y ~ a", groups.assign(a=list("112233"))).predict({"a": ["01"]})


def test_a_number_stays_a_number(groups):
    model = fit("y ~ x", groups)
    assert_allclose(model.predict({"x": pd.Categorical([6, 2])}), model.predict({"x": [6, 2]}))


def test_an_unseen_level_is_an_error(groups):
    with pytest.raises(DataError, match="a has 2 levels .* in 3 rows: 's', 't'") as caught:
        fit("y ~ a", groups).predict({"a": ["q", "s", "t", "s"]})
    assert (caught.value.column, caught.value.row) == ("a", 1)


@pytest.mark.parametrize(("unseen", "expected"), [("nan", NAN), ("baseline", 2)])
def test_unseen_levels_may_be_accepted_at_fit_or_at_predict(unseen, expected, groups):
    new = {"a": ["q", "s"]}
    assert_allclose(fit("y ~ a", groups).predict(new, unseen=unseen), [5, expected])
    assert_allclose(fit("y ~ a", groups, unseen=unseen).predict(new), [5, expected])


def test_an_unused_level_is_dropped(groups):
    model = fit("y ~ a", groups.assign(a=pd.Categorical(groups.a, list("opqr"))))
    assert model.coef.to_dict() == pytest.approx({"(Intercept)": 2, "aq": 3, "ar": 7})


def test_one_level_is_an_error_but_a_logical_has_both(groups):
    with pytest.raises(DataError, match="a has only one level"):
        fit("y ~ a", groups[:2])
    assert fit("y ~ ok", groups.assign(ok=True)).aliased == ["okTRUE"]


@pytest.mark.parametrize("extra", [lambda d: 3 * d.x - 1, 7, 0], ids=["collinear", "7", "0"])
def test_a_column_that_adds_nothing_is_nan_and_named(extra, groups):
    model = fit("y ~ x + extra", groups.assign(extra=extra))
    assert_allclose(model.coef, [*fit("y ~ x", groups).coef, NAN])
    assert any("extra" in note for note in model.summary().notes)
    with pytest.warns(TildefitWarning, match="do not determine"):
        model.predict({"x": [1], "extra": [100]})


def test_separation_warns_and_is_flagged(groups):
    with pytest.warns(ConvergenceWarning, match="separation in ar"):
        assert fit("y ~ a", groups.assign(y=[0, 1, 0, 1, 1, 1])).separated == ["ar"]


def test_no_convergence_warns_and_is_flagged(mixed):
    with pytest.warns(ConvergenceWarning, match="no convergence after 1 iteration"):
        assert not fit("n ~ x", mixed, family="poisson", max_iter=1).converged


def test_the_dot_leaves_out_the_response_the_weights_and_offsets(mixed):
    data = mixed[["n", "x", "z", "y"]].assign(w=2)
    model = fit("n ~ . + offset(log(z))", data, family="poisson", weights="w")
    assert model.coef.index.tolist() == ["(Intercept)", "x", "y"]


def test_a_response_repeated_on_the_right_is_dropped(groups):
    with pytest.warns(TildefitWarning, match="response"):
        assert fit("y ~ x + y", groups).coef.index.tolist() == ["(Intercept)", "x"]


def test_an_unknown_option_is_an_error_with_the_nearest_name(groups):
    with pytest.raises(tildefit.OptionError, match="did you mean 'weights'"):
        fit("y ~ x", groups, weight="x")


def test_memory_is_counted_before_a_fit():
    data = {"y": np.arange(50_000.0), "x": np.arange(50_000.0)}
    with pytest.raises(tildefit.LimitError, match="would take"):
        fit("y ~ poly(x, 8)", data, limits=tildefit.Limits(memory=2**20))
