"""The table of distributions, and the density, probability and quantile function of each."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tildefit.formula.functions import laws
from tildefit.formula.functions.kinds import FLAG, NUMBERS, Kind, numbers
from tildefit.formula.functions.probability import Law
from tildefit.formula.functions.signature import REQUIRED, Function, Parameter, Site
from tildefit.formula.functions.special import snapped
from tildefit.formula.syntax import Literal, Node
from tildefit.runtime.arrays import Floats, Mask
from tildefit.runtime.errors import FormulaError
from tildefit.tables.columns import Column
from tildefit.tables.plans import Plan, done


class Range(NamedTuple):
    """The values that a parameter may take: low < value <= high."""

    needs: str
    low: float
    high: float
    whole: bool = False

    def holds(self, values: Floats) -> Mask:
        inside = (self.low < values) & (values <= self.high)
        return inside & (values == np.rint(values)) if self.whole else inside

    def __call__(self, name: str, *aliases: str, default: Any = REQUIRED, **more: Any) -> "Ranged":
        kind = _COUNTS if self.whole else NUMBERS
        return Ranged(name, kind, default, aliases, range=self, **more)


@dataclass(frozen=True, kw_only=True)
class Ranged(Parameter):
    range: Range


def _counts(column: Column) -> Floats:
    return snapped(numbers(column))


_COUNTS = Kind(NUMBERS.needs, _counts)
_FINITE = float(np.finfo(np.float64).max)
_LARGEST = 1e12  # past this, the incomplete beta function grows slow and loses digits

REAL = Range("a finite number", -np.inf, _FINITE)
POSITIVE = Range("a finite number above 0", 0, _FINITE)
UNBOUNDED = Range("a number above 0", 0, np.inf)
SHAPE = Range("a number above 0 and at most 1e12", 0, _LARGEST)
COUNT = Range("a whole number from 0 to 1e12", -1, _LARGEST, whole=True)
SIZE = Range("a whole number from 1 to 1e12", 0, _LARGEST, whole=True)
CHANCE = Range("a number from 0 to 1", math.nextafter(0, -1), 1)
SOME_CHANCE = Range("a number above 0 and at most 1", 0, 1)


@dataclass(frozen=True)
class Distribution:
    title: str
    law: Callable[..., Law]
    """From the arguments, in order."""
    parameters: tuple[Ranged, ...]
    """In ORAAH's order and under its names, with R's names as aliases, and R's defaults."""
    unlike_r: Mapping[str, str] = field(default_factory=dict, compare=False)
    """For a parameter whose position means something else in R, the warning to give."""

    def evaluate(self, method: str, x: Floats, *arguments: Floats | None, **flags: bool) -> Floats:
        """A law's `d`, `p` or `q`. A row whose parameters are missing or out of range is NaN."""
        columns = [None if a is None else np.asarray(a, dtype=np.float64) for a in arguments]
        law, valid = self.law(*columns), np.ones((), dtype=bool)
        for parameter, column in zip(self.parameters, columns, strict=True):
            if column is not None:
                valid = valid & parameter.range.holds(column)
        for holds in law.rules().values():
            valid = valid & holds
        shape = np.shape(x) or valid.shape
        if not valid.all():
            valid = np.broadcast_to(valid, shape or 1)
        rows = x if np.ndim(x) else np.full(shape or 1, x)
        values = law.where(valid, lambda law, x: getattr(law, method)(x, **flags), rows)
        return values.reshape(shape)

    def check(self, site: Site) -> None:
        """Refuse constants that are out of range, and warn of positions that R reads otherwise."""
        # With no rows, a column breaks no rule, and only the constants are left to judge.
        columns = []
        for parameter in self.parameters:
            name, given = parameter.name, site.arguments.get(parameter.name)
            value = parameter.default if given is None else site.empty(name)
            columns.append(None if value is None else np.asarray(value))
            if given is not None and not parameter.range.holds(np.asarray(value)).all():
                raise site.error(f"needs {parameter.range.needs} for {name!r}, not {given.label}")
            if name == "lower" and isinstance(given, Literal) and isinstance(given.value, bool):
                raise site.error("has a bound named 'lower'; for the tail, write lower.tail")
        try:
            law = self.law(*columns)
        except FormulaError as error:
            raise site.error(error.message) from None
        for needs, holds in law.rules().items():
            if not holds.all():
                raise site.error(f"needs {needs}")
        for name, warning in self.unlike_r.items():
            if name in site.by_position:
                site.remark(f"{site.typed.label} {warning}")

    def learn(self, site: Site) -> Plan[Node]:
        self.check(site)
        return done(site.call)


def _chi_squared(df: Floats) -> Law:
    return laws.Gamma(df / 2, np.asarray(2.0))


def _student(df: Floats) -> Law:
    return laws.Student(np.minimum(df, 1e20))  # which no float can tell from the normal


def _gamma(shape: Floats, scale: Floats | None, rate: Floats | None) -> Law:
    if scale is not None and rate is not None:
        raise FormulaError("takes 'scale' or 'rate', not both")
    if scale is None:
        scale = np.asarray(1.0) if rate is None else 1 / rate
    return laws.Gamma(shape, scale)


def _hypergeometric(
    population: Floats | None, hits: Floats, drawn: Floats, misses: Floats | None
) -> Law:
    if population is not None and misses is None:
        return laws.Hypergeometric(population, hits, drawn)
    if population is None and misses is not None:
        return laws.Hypergeometric(hits + misses, hits, drawn)
    raise FormulaError("needs either 'populationSize' or R's 'n', the number of failures")


DISTRIBUTIONS = {
    "beta": Distribution("beta", laws.Beta, (SHAPE("alpha", "shape1"), SHAPE("beta", "shape2"))),
    "binom": Distribution(
        "binomial", laws.Binomial, (SIZE("nTrials", "size"), CHANCE("probability", "prob"))
    ),
    "cauchy": Distribution(
        "Cauchy",
        laws.Cauchy,
        (REAL("median", "location", default=0.0), POSITIVE("scale", default=1.0)),
    ),
    "chisq": Distribution("chi-squared", _chi_squared, (SHAPE("degreesOfFreedom", "df"),)),
    "exp": Distribution("exponential", laws.Exponential, (POSITIVE("rate", default=1.0),)),
    "f": Distribution(
        "F", laws.Fisher, (SHAPE("numeratorDF", "df1"), SHAPE("denominatorDF", "df2"))
    ),
    "gamma": Distribution(
        "gamma",
        _gamma,
        (
            SHAPE("shape"),
            POSITIVE("scale", default=None),
            POSITIVE("rate", default=None, by_name_only=True),
        ),
        {
            "scale": "takes the argument after the shape as the scale, where R takes it as the"
            " rate; write scale = or rate = to settle it"
        },
    ),
    "geom": Distribution("geometric", laws.Geometric, (SOME_CHANCE("probability", "prob"),)),
    "hyper": Distribution(
        "hypergeometric",
        _hypergeometric,
        (
            SIZE("populationSize", default=None),
            COUNT("nSuccesses", "m"),
            SIZE("sampleSize", "k"),
            COUNT("n", default=None, by_name_only=True),
        ),
        {
            "populationSize": "takes populationSize, nSuccesses and sampleSize, where R takes"
            " m successes, n failures and k draws; name the arguments to settle it"
        },
    ),
    "lnorm": Distribution(
        "log-normal",
        laws.LogNormal,
        (REAL("scale", "meanlog", default=0.0), POSITIVE("shape", "sdlog", default=1.0)),
    ),
    "norm": Distribution(
        "normal", laws.Normal, (REAL("mean", default=0.0), POSITIVE("sd", default=1.0))
    ),
    "pareto": Distribution("Pareto", laws.Pareto, (POSITIVE("scale"), POSITIVE("shape"))),
    "pois": Distribution("Poisson", laws.Poisson, (SHAPE("mean", "lambda"),)),
    "t": Distribution("Student t", _student, (UNBOUNDED("degreesOfFreedom", "df"),)),
    "triangular": Distribution(
        "triangular", laws.Triangular, (REAL("lower"), REAL("mode"), REAL("upper"))
    ),
    "unif": Distribution(
        "uniform",
        laws.Uniform,
        (REAL("lower", "min", default=0.0), REAL("upper", "max", default=1.0)),
    ),
    "weibull": Distribution(
        "Weibull",
        laws.Weibull,
        (POSITIVE("alpha", "shape"), POSITIVE("beta", "scale", default=1.0)),
    ),
}

_LOG = (Parameter("log", FLAG, False, by_name_only=True),)
_TAIL = (
    Parameter("lower.tail", FLAG, True, by_name_only=True),
    Parameter("log.p", FLAG, False, by_name_only=True),
)

FUNCTIONS = {
    method + name: Function(
        partial(distribution.evaluate, method),
        (Parameter(first, NUMBERS), *distribution.parameters, *flags),
        f"{what} of the {distribution.title} distribution.",
        distribution.learn,
    )
    for name, distribution in DISTRIBUTIONS.items()
    for method, first, flags, what in (
        ("d", "x", _LOG, "Density"),
        ("p", "q", _TAIL, "Cumulative probability"),
        ("q", "p", _TAIL, "Quantile"),
    )
}
