"""Functions of a whole column, which training replaces with constants."""

import math
from collections.abc import Callable
from functools import partial
from typing import Annotated

import numpy as np

from tildefit.formula.functions.kinds import Constants, Flag, Kind, Numbers, Text, Unsuitable
from tildefit.formula.functions.signature import Function, Site, parameters_of
from tildefit.formula.syntax import Constant, Node
from tildefit.runtime.arrays import Floats
from tildefit.runtime.errors import DataError
from tildefit.scaling.methods import Method, Quantity, method_named
from tildefit.scaling.moments import Moments, finite
from tildefit.scaling.quantiles import quantiles
from tildefit.tables.plans import Plan, ask, through


def _of_a_column(x: Numbers, *, na_rm: Flag = True) -> None: ...


def _inlined(site: Site, value: float | tuple[float, ...]) -> Node:
    if not site.settings["na.rm"]:
        raise site.error("always skips missing values; leave out 'na.rm'")
    if not np.isfinite(value).all():
        raise DataError(
            f"{site.typed.label} has no finite value: the column is empty, too short or constant,"
            " or holds an infinity",
            site.call.span,
        )
    return site.constant(value)


def _from_moments(
    read: Callable[[Moments], float | tuple[float, ...]], high: bool, site: Site
) -> Plan[Node]:
    moments = yield from site.over(ask(Moments.up_to_fourth if high else Moments.of))
    return _inlined(site, read(moments) if moments.count else math.nan)


def _aggregate(
    read: Callable[[Moments], float | tuple[float, ...]], doc: str, high: bool = False
) -> Function:
    return Function(None, parameters_of(_of_a_column), doc, partial(_from_moments, read, high))


def _quantile(
    x: Numbers, probs: Constants = (0, 0.25, 0.5, 0.75, 1), *, na_rm: Flag = True
) -> None:
    """Exact quantiles, by R's default rule."""


def _learn_quantiles(site: Site) -> Plan[Node]:
    probabilities = site.settings.get("probs", (0.5,))
    if not probabilities or not all(0 <= p <= 1 for p in probabilities):
        raise site.error("needs probabilities from 0 to 1")
    found = tuple((yield from site.over(quantiles(probabilities))).tolist())
    return _inlined(site, found if len(found) > 1 else found[0])


def _choice(value: Constant) -> bool | float | str:
    if isinstance(value, tuple) or value is None or value != value:
        raise Unsuitable
    return value


_Choice = Annotated[bool | float | str, Kind("TRUE, FALSE or a constant", _choice, is_setting=True)]


def _scale(
    x: Numbers, center: _Choice = True, scale: _Choice = True, *, method: Text | None = None
) -> Floats:
    """`(x - center) / scale`, by default with the mean and the standard deviation.

    `scale(x, "unitization")` uses a named scaling method.
    """
    return (x - float(center)) / float(scale)


def _learn_scale(site: Site) -> Plan[Node]:
    center, divisor, name = (site.settings[key] for key in ("center", "scale", "method"))
    if isinstance(center, str) or name:
        if len(site.arguments) > 2:
            raise site.error("takes a method, or a center and a scale, but not both")
        method = method_named(name or center)
    elif isinstance(divisor, str):
        raise site.error("takes its method as the second argument")
    else:
        method = _as_in_r(center, divisor)
    moments = yield from site.over(through(finite, ask(Moments.of)))
    center, divisor = method.learn(site.typed.arguments[0].label, moments)
    return site.rewritten("scale", site.arguments["x"], center=center, scale=divisor)


def _as_in_r(center: float, divisor: float) -> Method:
    def chosen_center(moments: Moments) -> float:
        return moments.mean if center is True else float(center)

    def chosen_divisor(moments: Moments) -> float:
        if divisor is True:
            return moments.norm_about(chosen_center(moments)) / math.sqrt(moments.count - 1 or 1)
        return 1.0 if divisor is False else float(divisor)

    name = "standard deviation" if center is True and divisor is True else "scale"
    return Method(Quantity("center", chosen_center), Quantity(name, chosen_divisor))


FUNCTIONS = {
    **dict.fromkeys(("mean", "avg"), _aggregate(lambda m: m.mean, "Mean.")),
    "sum": _aggregate(lambda m: m.sum, "Sum."),
    "min": _aggregate(lambda m: m.min, "Minimum."),
    "max": _aggregate(lambda m: m.max, "Maximum."),
    "range": _aggregate(lambda m: (m.min, m.max), "Minimum and maximum, as a vector."),
    **dict.fromkeys(("sd", "stddev"), _aggregate(lambda m: m.sd, "Standard deviation, on n - 1.")),
    **dict.fromkeys(("var", "variance"), _aggregate(lambda m: m.variance, "Variance, on n - 1.")),
    "skewness": _aggregate(lambda m: m.standardized(3), "Population skewness.", high=True),
    "kurtosis": _aggregate(lambda m: m.standardized(4) - 3, "Population excess kurtosis.", True),
    "median": Function(None, parameters_of(_of_a_column), "Exact median.", _learn_quantiles),
    "quantile": Function.learned(_quantile, _learn_quantiles),
    "scale": Function.of(_scale, learn=_learn_scale),
}
