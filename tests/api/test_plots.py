"""The plots, judged by what they draw."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Annotation
from numpy.testing import assert_allclose
from scipy import sparse

import tildefit
from tildefit import plots


@pytest.fixture(scope="module")
def data():
    random, rows = np.random.default_rng(0), 601
    table = pd.DataFrame(
        {
            "x": random.uniform(1, 9, rows),
            "z": random.normal(size=rows),
            "a": random.choice(list("uvw"), rows, p=[0.2, 0.5, 0.3]),
            "b": random.choice(list("pq"), rows, p=[0.7, 0.3]),
            "years": random.uniform(0.5, 2, rows),
            "day": pd.date_range("2020-01-01", periods=rows),
        }
    )
    mean = np.exp(0.2 * table["x"] - (table["a"] == "w")) * table["years"]
    return table.assign(y=random.poisson(mean), won=random.normal(table["z"]) > 0)


@pytest.fixture(scope="module")
def counts(data):
    return tildefit.fit("y ~ ns(x, 3) * b + a + z + offset(log(years))", data, family="poisson")


@pytest.fixture(scope="module")
def binary(data):
    return tildefit.fit("won ~ z + a", data)


def line(figure, number=0):
    return figure.axes[0].lines[number].get_data()


def labels(figure):
    return [text.get_text() for text in figure.axes[0].get_yticklabels()]


def bars(figure):
    return np.array(figure.axes[0].collections[0].get_segments())[:, :, 0]


def legend(figure):
    return [text.get_text() for text in figure.axes[0].get_legend().get_texts()]


def note(figure):
    notes = (x.get_text() for x in figure.axes[0].texts if isinstance(x, Annotation))
    return " ".join(notes).replace("\n", " ")


def typical(data, **varied):
    return pd.DataFrame({**data[["x", "z", "years"]].median(), "a": "v", "b": "p", **varied})


def test_coefficients_are_the_slopes_and_their_intervals(counts):
    figure, table = plots.coefficients(counts, level=0.9), counts.coef_table(level=0.9).iloc[1:]
    assert labels(figure) == list(table.index)
    assert_allclose(line(figure)[0], table["estimate"])
    assert_allclose(bars(figure), table[["lower", "upper"]])
    assert labels(plots.coefficients(counts, term="a")) == ["av", "aw"]


def test_thousands_of_coefficients_show_the_most_significant():
    shop = np.arange(9_000) % 3_000
    y = np.random.default_rng(0).normal(size=9_000) + 50 * (shop == 2_222)
    figure = plots.coefficients(tildefit.fit("y ~ F(shop)", {"y": y, "shop": shop}))
    assert len(labels(figure)) == 30
    assert "F(shop)2222" in labels(figure)
    assert "The 30 most significant of 2,999." in note(figure)


def test_aliased_and_separated_coefficients_are_named_and_not_drawn():
    data = {"y": [1, 4, 2, 5, 3, 7, 0, 0], "a": list("uuuvvvww"), "x": [1, 5, 3, 2, 4, 6, 1, 2]}
    with pytest.warns(tildefit.TildefitWarning):
        model = tildefit.fit("y ~ a + x + I(2 * x)", data, family="poisson")
    figure = plots.coefficients(model)
    remarks = {x.get_position()[1]: x.get_text() for x in figure.axes[0].texts}
    assert (remarks[1], remarks[3]) == ("separated: no finite estimate", "aliased")
    assert np.isnan(line(figure)[0]).tolist() == [False, True, False, True]
    assert np.abs(figure.axes[0].get_xlim()).max() < 5
    assert plots.effect(model, "a", data).axes[0].get_xlim()[1] < 20


def test_a_penalised_model_has_no_intervals(data):
    model = tildefit.fit("y ~ x + z + a + b", data, family="poisson", penalty=0.5)
    figure = plots.coefficients(model, most=4)
    assert labels(figure) == ["x", "aw"]
    assert note(figure) == "Penalised, so no intervals. The 2 largest of 5; 3 zero."
    x, y = line(figure := plots.effect(model, "x", data))
    assert_allclose(y, model.predict(typical(data, x=x)))
    assert "No intervals" in note(figure)


def test_a_multinomial_has_a_series_for_each_class(data):
    model = tildefit.fit("a ~ x + y", data)
    figure = plots.coefficients(model)
    assert legend(figure) == ["v", "w"]
    assert_allclose(line(figure, 1)[0], model.coef["w"].iloc[1:])
    figure = plots.effect(model, "x", data)
    assert_allclose(sum(line(figure, number)[1] for number in range(3)), 1)


@pytest.mark.parametrize("term", ["x", "ns(x, 3)"])
@pytest.mark.parametrize("scale", ["response", "link"])
def test_a_curve_is_the_prediction_for_a_typical_row(counts, data, term, scale):
    figure = plots.effect(counts, term, data, scale=scale, at={"years": 1})
    x, y = line(figure)
    expected = counts.predict_interval(typical(data, x=x, years=1), scale=scale)
    assert_allclose(y, expected["prediction"])
    band = figure.axes[0].collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose(np.unique(band), np.unique(expected[["lower", "upper"]]))
    assert "b=p, a=v" in note(figure)


def test_a_factor_has_a_dot_for_each_level(counts, data):
    figure = plots.effect(counts, "a", pa.table(data))
    expected = counts.predict_interval(typical(data, a=list("uvw")))
    assert labels(figure) == list("uvw")
    assert_allclose(line(figure)[0], expected["prediction"])
    assert_allclose(bars(figure), expected[["lower", "upper"]])


@pytest.mark.parametrize("term", ["cut(x, 3)", "F(month(day))", "pool(a, 150)", "I(z > 0)", "won"])
def test_a_factor_that_the_formula_makes_is_drawn_by_level(data, term):
    model = tildefit.fit(f"y ~ 0 + {term}", data)
    figure = plots.effect(model, term, data)
    assert [term + label for label in labels(figure)] == list(model.coef.index)
    assert_allclose(line(figure)[0], model.coef)


def test_a_pooled_factor_is_held_at_its_commonest_value(data):
    rows = data.assign(a=["big"] * 201 + [f"small {i % 20}" for i in range(400)])
    assert "a=big." in note(plots.effect(tildefit.fit("y ~ x + pool(a, 50)", rows), "x", rows))


def test_an_interaction_has_a_curve_for_each_level_within_its_range(counts, data):
    rows = data[(data["b"] == "p") | (data["x"] < 5)]
    figure = plots.effect(counts, "ns(x, 3):b", rows, at={"z": 0, "years": 1})
    x, y = line(figure, 1)
    assert legend(figure) == ["p", "q"]
    assert x.max() < 5
    assert_allclose(y, counts.predict(typical(data, x=x, b="q", z=0, years=1)))


def test_two_factors_show_only_the_pairs_that_occur(data):
    rows = data[(data["a"] != "u") | (data["b"] != "q")]
    figure = plots.effect(tildefit.fit("y ~ a + b", rows), "b:a", rows)
    assert line(figure, 1)[1].round().tolist() == [1, 2]


def test_two_numbers_show_three_percentiles_of_the_second(counts, data):
    shown = [float(text) for text in legend(plots.effect(counts, "x:z", data))]
    assert_allclose(shown, data["z"].quantile([0.1, 0.5, 0.9]), rtol=1e-4)


def test_dates_matrices_and_missing_values(data):
    columns = {"y": data["y"], "day": data["day"], "x": data["x"].where(data["z"] < 1)}
    columns["m"] = sparse.csr_array(data[["z", "years"]].to_numpy())
    model = tildefit.fit("y ~ ns(days(day), 3) + m + ifelse(is.na(x), 0, x)", columns)
    for term in "day", "x":
        assert np.isfinite(line(plots.effect(model, term, columns))[1]).all()
    with pytest.raises(tildefit.OptionError, match="reads a matrix"):
        plots.effect(model, "m", columns)


def test_residuals_are_drawn_against_predictions(counts, data):
    order = np.argsort(counts.predict(data))
    x, y = line(plots.residuals(counts, data, kind="deviance"))
    assert_allclose(x, counts.predict(data)[order])
    assert_allclose(y, counts.residuals(data)[order])


def test_many_rows_are_sampled_but_keep_their_outliers_and_area():
    x, noise = np.random.default_rng(0).normal(size=(2, 100_000))
    data = {"x": x, "y": np.append(99, noise[1:]), "won": x > noise}
    figure = plots.residuals(tildefit.fit("y ~ x", data), data)
    assert len(line(figure)[1]) <= 5_050
    assert line(figure)[1].max() > 98
    assert "100,000 rows, in 30 bins. The points are a sample" in note(figure)

    model = tildefit.fit("won ~ x", data)
    false, true = line(figure := plots.roc(model, data))
    assert len(false) <= 5_000
    assert "of 100,001 thresholds" in note(figure)
    assert_allclose(np.trapezoid(true, false), model.evaluate(data)["value"]["auc"], 1e-5)


def test_roc(binary, data):
    figure = plots.roc(binary, data)
    assert_allclose(np.transpose(line(figure)), binary.roc(data).iloc[:, 1:])
    assert f"{binary.evaluate(data)['value']['auc']:.3f}" in figure.axes[0].get_title()
    with pytest.raises(tildefit.DataError, match="both outcomes"):
        plots.roc(binary, data[data["won"]])


def test_calibration_and_lift(counts, data):
    table = counts.lift(data, bins=5)
    figure = plots.calibration(counts, data, bins=5)
    assert_allclose(np.transpose(line(figure)), table[["predicted", "observed"]])
    figure = plots.lift(counts, data, bins=5)
    assert_allclose([bar.get_height() for bar in figure.axes[0].patches], table["lift"])
    assert note(figure) == "Rates, in 5 bins of equal exposure."


def test_paths(data):
    found = tildefit.cross_validate("y ~ z + x + a", data, 12, family="poisson")
    figure = plots.path(found.path)
    assert set(legend(figure)[:2]) == {"x", "aw"}
    for number, name in enumerate(legend(figure)):
        assert_allclose(line(figure, number), [found.path.penalties, found.path.coef[name]])
    figure = plots.path(found)
    assert_allclose(line(figure)[1], found.table["deviance"])
    assert line(figure, 1)[0][0] == found.best.penalty
    assert line(figure, 2)[0][0] == found.simplest.penalty
    assert note(plots.path(tildefit.fit_path("y ~ z", data, [99]))) == "Every slope is 0."


def test_choice_of_k(data):
    comparison = tildefit.compare_k("~ x + z", data, [2, 3, 4])
    for ax, name in zip(plots.choice_of_k(comparison).axes, ["inertia", "silhouette"], strict=True):
        assert_allclose(ax.lines[0].get_ydata(), comparison.table[name])
        assert ax.lines[1].get_xdata()[0] == comparison.best.k


def test_profiles_show_the_columns_that_differ_most():
    data = {"same": [5, 6, 5, 6], "x": [0, 0, 4, 4], "a": list("uuvv")}
    model = tildefit.fit("~ same + x + a", data, init=[[5, 0, 1, 0], [5, 4, 0, 1]])
    figure = plots.profiles(model, most=2)
    assert labels(figure) == ["x", "a = u"]
    cells = [text.get_text() for text in figure.axes[0].texts[:6]]
    assert cells == ["0", "4", "2", "100%", "0%", "50%"]
    assert_allclose(figure.axes[0].images[0].get_array(), [[-1, 1, 0], [0.25, -0.25, 0]])


def test_names_stay_text(data):
    odd = {"u": r"$\nonsense{$", "v": "_hidden", "w": "long\n" * 99}
    rows = data.assign(a=data["a"].map(odd)).rename(columns={"x": "$x^$", "y": "$y_$"})
    formula = "`$y_$` ~ `$x^$` * a"
    model = tildefit.fit(formula, rows)
    figures = [
        plots.effect(model, "$x^$:a", rows),
        plots.effect(model, "$x^$", rows, at={"a": odd["u"]}),
        plots.coefficients(model),
        plots.residuals(model, rows),
        plots.path(tildefit.fit_path(formula, rows, 5)),
        plots.profiles(tildefit.fit("~ a", rows, k=2)),
    ]
    assert legend(figures[0])[:2] == [odd["u"], odd["v"]]
    assert max(map(len, labels(figures[2]))) <= 44
    assert all(figure._repr_png_().startswith(b"\x89PNG") for figure in figures)


def test_drawing_on_given_axes(binary, data):
    figure = Figure()
    ax = figure.subfigures(1, 2)[1].add_subplot()
    assert plots.roc(binary, data, ax=ax) is figure
    assert ax.lines


def test_threads_draw_the_same_picture(counts, data):
    def picture(_):
        return pickle.loads(pickle.dumps(plots.lift(counts, data)))._repr_png_()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(picture, range(4))) == {picture(0)}


def test_matplotlib_loads_late_and_keeps_its_settings():
    code = """
import sys, tildefit
from tildefit import plots
model = tildefit.fit("y ~ x", {"y": [1, 3, 4], "x": [1, 2, 4]})
assert "matplotlib" not in sys.modules
sys.modules["matplotlib"] = None
try:
    plots.coefficients(model)
except tildefit.Error as error:
    print(error)
del sys.modules["matplotlib"]
import matplotlib
before = dict(dict.items(matplotlib.rcParams))
plots.coefficients(model)._repr_png_()
assert dict(dict.items(matplotlib.rcParams)) == before
assert "matplotlib.pyplot" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "tildefit[plots]" in done.stdout


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, data: plots.effect(model, "xx", data), "did you mean 'x'"),
        (lambda model, data: plots.effect(model, "x:a:b", data), "reads 3 columns"),
        (lambda model, data: plots.effect(model, "x", data, at={"year": 1}), "mean 'years'"),
        (lambda model, data: plots.effect(model, "x", data, at={"z": [1, 2]}), "one row's value"),
        (lambda model, data: plots.effect(model, "x", data[:0]), "no complete rows"),
        (lambda model, data: plots.residuals(model, data[:0]), "no complete rows"),
        (lambda model, data: plots.roc(model, data), "needs a binomial"),
        (lambda model, data: plots.lift(model, data, bin=3), "did you mean 'bins'"),
        (lambda model, data: plots.coefficients(model, most=0), "most must be"),
        (lambda model, data: plots.coefficients(model, ax=[]), "one matplotlib Axes"),
        (lambda model, data: plots.profiles(model), "needs a KMeans, not a GLM"),
        (lambda model, data: plots.path(model), "needs a PenaltyPath"),
    ],
)
def test_refusals(counts, data, call, message):
    with pytest.raises(tildefit.Error, match=message):
        call(counts, data)
