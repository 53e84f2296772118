"""What the summary of each kind of model says."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from tildefit.display import Summary, aligned, number, shown, with_gap
from tildefit.formula.schema import Schema, Variable
from tildefit.options import WEIGHTS, Options
from tildefit.runtime.arrays import Floats, Mask
from tildefit.runtime.errors import counted, listing
from tildefit.runtime.libraries import pd
from tildefit.stats.families import NegativeBinomial, Tweedie
from tildefit.stats.glm import Solution
from tildefit.stats.kmeans import KMeansSolution
from tildefit.stats.multinomial import MultinomialSolution
from tildefit.stats.significance import freedom_of, wald_test
from tildefit.tables.levels import spell
from tildefit.troubles import cautions, failures, overdispersion_notice

_STARS = 0.05, 0.01, 0.001


def summarise_glm(schema: Schema, solution: Solution, options: Options, dropped: int) -> Summary:
    family = solution.family
    described = family.name + (f" (power {family.power:g})" if isinstance(family, Tweedie) else "")
    facts = list(
        _facts(schema, solution, options, dropped, f"{described}, {family.link.name} link")
    )
    if family.is_share and schema.response:
        facts.append(("Event", _event(schema.response)))
    figures = [
        (
            "Deviance",
            f"{number(solution.deviance, 7)} on {solution.df_residual:,} degrees of freedom",
        ),
        (
            "Null deviance",
            f"{number(solution.null_deviance, 7)} on {solution.rows - schema.intercept:,}",
        ),
        ("Dispersion", number(solution.dispersion) if family.has_dispersion else "1 (fixed)"),
        ("AIC", number(2 * solution.parameters - 2 * solution.log_likelihood, 7)),
    ]
    if isinstance(family, NegativeBinomial):
        how = (
            f"standard error {number(solution.theta_std_err, 3)}"
            if family.is_estimated
            else "fixed"
        )
        figures.insert(2, ("Theta", f"{number(family.theta)} ({how})"))
    freedom = freedom_of(solution)
    flags = solution.aliased, solution.separated
    table = _coefficients(schema.columns, solution.coefficients, solution.std_err, freedom, *flags)
    return Summary(
        "Generalised linear model", facts, *table, figures, list(_notes(schema, solution))
    )


def summarise_multinomial(
    schema: Schema, solution: MultinomialSolution, options: Options, dropped: int
) -> Summary:
    assert schema.response
    classes, first = [spell(level) for level in schema.response.levels or ()], solution.baseline
    facts = list(_facts(schema, solution, options, dropped, "multinomial"))
    facts.append(
        ("Classes", listing([classes[0] + (" (the baseline)" if first else ""), *classes[1:]]))
    )
    names = [f"{name}: {column}" for name in classes[first:] for column in schema.columns]
    estimates, std_err = solution.coefficients[first:].ravel(), solution.std_err.ravel()
    flags = np.tile(solution.aliased, len(classes) - first), solution.separated[first:].ravel()
    figures = [
        ("Deviance", number(solution.deviance, 7)),
        ("Null deviance", number(solution.null_deviance, 7)),
        ("AIC", number(solution.deviance + 2 * solution.parameters, 7)),
    ]
    table = _coefficients(names, estimates, std_err, None, *flags)
    return Summary(
        "Multinomial logistic model", facts, *table, figures, list(_notes(schema, solution))
    )


def summarise_kmeans(
    schema: Schema, solution: KMeansSolution, options: Options, dropped: int, profile: pd.DataFrame
) -> Summary:
    facts = list(design_facts(schema, int(solution.counts.sum()), dropped))
    facts.append(("Scaling", options.scale or "none"))
    values, inertia = profile.to_numpy(), float(solution.inertias.sum())
    rows = [[str(profile.index[i]), *aligned(values[i]), ""] for i in shown(len(values))]
    rows[0][1:-1] = (f"{size:,.0f}" for size in values[0])
    share = (
        f" ({inertia / solution.total_inertia:.1%} of the total)" if solution.total_inertia else ""
    )
    figures = [("Inertia", number(inertia, 7) + share), ("Iterations", str(solution.iterations))]
    notes = [] if solution.converged else ["Rows were still changing cluster; raise max_iter."]
    title, header = (
        f"k-means with {counted(len(solution.centers), 'cluster')}",
        ["", *map(str, profile.columns), ""],
    )
    return Summary(title, facts, header, with_gap(rows, len(values)), figures, notes)


def design_facts(schema: Schema, rows: int, dropped: int) -> Iterator[tuple[str, str]]:
    yield "Formula", " ".join(schema.formula.split())
    if learned := schema.learned():
        yield "Learned", listing(learned, 4)
    if schema.weights:
        name = schema.weights.label.strip("`")
        yield "Weights", "given as an array" if name == WEIGHTS else name
    yield "Rows", f"{rows:,} ({dropped:,} dropped for missing values)" if dropped else f"{rows:,}"


def _facts(
    schema: Schema,
    solution: Solution | MultinomialSolution,
    options: Options,
    dropped: int,
    family: str,
) -> Iterator[tuple[str, str]]:
    yield from design_facts(schema, solution.rows, dropped)
    yield "Family", family if options.family else f"{family} (chosen from the response)"
    if penalty := solution.penalty:
        kind = {0: "ridge", 1: "lasso"}.get(
            penalty.l1_ratio, f"elastic net, l1_ratio {penalty.l1_ratio:g}"
        )  # type: ignore[call-overload]
        yield (
            "Penalty",
            f"{penalty.strength:.4g} ({kind}{'' if penalty.standardize else ', not standardised'})",
        )


def _event(response: Variable) -> str:
    if response.suffixes:
        return response.suffixes[0] or f"the first column of {response.label}"
    if response.levels:
        return f"{response.label} is {spell(response.levels[-1])}"
    return f"{response.label} is {'TRUE' if response.is_logical else 1}"


def _coefficients(
    names: Sequence[str],
    estimates: Floats,
    std_err: Floats,
    freedom: int | None,
    aliased: Mask,
    separated: Mask,
) -> tuple[list[str], list[list[str]]]:
    """The header and the rows. With degrees of `freedom` the tests are t tests."""
    places = shown(len(names))
    estimates, std_err = (np.where(aliased, np.nan, x)[places] for x in (estimates, std_err))
    columns, header, p = [aligned(estimates)], ["", "Estimate"], np.ones(len(places))
    if not np.isnan(std_err).all():
        statistics, p = wald_test(estimates, std_err, freedom)
        columns += [aligned(std_err), list(map(_statistic, statistics)), list(map(_p_value, p))]
        header += ["Std. error", "z" if freedom is None else "t", "p"]
    remarks = (
        "aliased"
        if aliased[j]
        else "separated"
        if separated[j]
        else "*" * int(np.sum(own < _STARS))
        for j, own in zip(places, p[:, None], strict=True)
    )
    rows = zip((names[j] for j in places), *columns, remarks, strict=True)
    return [*header, ""], with_gap([list(row) for row in rows], len(names))


def _statistic(value: float) -> str:
    return f"{value:.2f}" if abs(value) < 1e6 else number(value, 3)


def _p_value(p: float) -> str:
    return (
        "NA" if math.isnan(p) else "<2e-16" if p < 2e-16 else f"{p:.1e}" if p < 1e-4 else f"{p:.4f}"
    )


def _notes(schema: Schema, solution: Solution | MultinomialSolution) -> Iterator[str]:
    if solution.covariance and solution.aliased.any():
        names = (schema.columns[j] for j in np.flatnonzero(solution.aliased))
        yield f"Aliased with earlier columns, or empty: {listing(names)}."
    if not solution.covariance and not solution.penalty:
        yield "Solved by conjugate gradients, which find neither standard errors nor the rank."
    if isinstance(solution, Solution):
        yield from overdispersion_notice(solution)
    for text in (*cautions(schema, solution), *failures(schema, solution)):
        yield f"Warning: {text}."
