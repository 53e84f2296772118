"""The functions that PMML lacks, written as formulas in those that it has.

A recipe names its arguments as the function's own parameters. `pmml.` marks PMML's built-ins.
"""

_SAME: tuple[str, ...] = ("abs", "sqrt", "exp", "expm1", "log10", "rint")
_SAME += ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh")

# PMML's floor and ceil give integers, which overflow at 2^31 and divide without a remainder.
RECIPES = {
    **{name: f"pmml.{name}(x)" for name in _SAME},
    "log": "pmml.ln(x)",
    "log base": "log(x) / log(base)",
    "log2": "ifelse(x > 0 & x == 2^rint(log(x) / log(2)), rint(log(x) / log(2)), log(x) / log(2))",
    "log1p": "pmml.ln1p(x)",
    **dict.fromkeys(("sign", "signum"), "(x > 0) - (x < 0)"),
    "cbrt": "sign(x) * abs(x)^(1 / 3)",
    "plogis": "1 / (1 + exp(-q))",
    "qlogis": "log(p / (1 - p))",
    "floor": "rint(x) - (rint(x) > x)",
    **dict.fromkeys(("ceiling", "ceil"), "rint(x) + (rint(x) < x)"),
    "trunc": "sign(x) * floor(abs(x))",
    "round": "rint(x)",
    "round digits": "ifelse(abs(x) * digits < 1e15, sign(x) * nearer(abs(x), digits), x)",
    "nearer": "(floor(x * y) + upper(x - floor(x * y) / y - (ceil(x * y) / y - x), floor(x * y))"
    " * (ceil(x * y) - floor(x * y))) / y",
    "upper": "ifelse(x == 0, y %% 2, x > 0)",
    "atan2": "ifelse(x == 0, sign(y) * pi / 2, atan(y / x) + (x < 0) * ifelse(y < 0, -pi, pi))",
    "asinh": "sign(x) * log1p(abs(x) + abs(x) * (abs(x) / (1 + pmml.hypot(1, x))))",
    "acosh": "log(x + sqrt(x - 1) * sqrt(x + 1))",
    "atanh": "(log1p(x) - log1p(-x)) / 2",
    "toDegrees": "x * (180 / pi)",
    "toRadians": "x * (pi / 180)",
    "scale": "(x - center) / scale",
    "%/%": "rint((x - x %% y) / y)",
    # NA^0 and 1^NA are 1.
    "general ^": "ifelse(!is.na(y) & y == 0 | !is.na(x) & x == 1, 1, x^y)",
    # A scorer's modulo rounds twice, and so finds three tenths in 0.3 where we find two.
    # Splitting each factor in two, as Dekker did, recovers what a product loses to rounding.
    "general %%": "remainder(x, y)",
    "general %/%": "rint((x - remainder(x, y)) / y)",
    "remainder": "wrapped(x - rint(x / y) * y - lost(rint(x / y), y), y)",
    "wrapped": "x + y * (x * sign(y) < 0)",
    "lost": "high(x) * high(y) - x * y + high(x) * (y - high(y)) + (x - high(x)) * high(y)"
    " + (x - high(x)) * (y - high(y))",
    "high": "134217729 * x - (134217729 * x - x)",
    # Distributions that have a closed form. Outside their range, quantiles must be undefined.
    "chance": "ifelse(x >= 0 & x <= 1, x, NA)",
    "dnorm": "exp(-((x - mean) / sd)^2 / 2) / (sd * sqrt(2 * pi))",
    "dnorm log": "-((x - mean) / sd)^2 / 2 - log(sd * sqrt(2 * pi))",
    "pnorm": "pmml.stdNormalCDF((q - mean) / sd)",
    "pnorm lower.tail": "pmml.stdNormalCDF((mean - q) / sd)",
    "qnorm": "mean + sd * pmml.stdNormalIDF(chance(p))",
    "qnorm lower.tail": "mean - sd * pmml.stdNormalIDF(chance(p))",
    "dlnorm": "ifelse(x > 0, dnorm(log(x), scale, shape) / x, 0)",
    "plnorm": "ifelse(q > 0, pnorm(log(q), scale, shape), 0)",
    "qlnorm": "exp(qnorm(p, scale, shape))",
    "dexp": "ifelse(x < 0, 0, rate * exp(-rate * x))",
    "pexp": "-expm1(-rate * pmax(q, 0))",
    "pexp lower.tail": "exp(-rate * pmax(q, 0))",
    "qexp": "-log1p(-chance(p)) / rate",
    "dcauchy": "1 / (pi * scale * (1 + ((x - median) / scale)^2))",
    "pcauchy": "atan2(scale, median - q) / pi",
    "qcauchy": "median + scale * tan(pi * (chance(p) - 0.5))",
    "dunif": "(x >= lower & x <= upper) / (upper - lower)",
    "punif": "pmin(pmax((q - lower) / (upper - lower), 0), 1)",
    "qunif": "lower + chance(p) * (upper - lower)",
    "dweibull": "ifelse(x < 0, 0, alpha / beta * (x / beta)^(alpha - 1) * exp(-(x / beta)^alpha))",
    "pweibull": "-expm1(-(pmax(q, 0) / beta)^alpha)",
    "qweibull": "beta * qexp(p)^(1 / alpha)",
    "dpareto": "ifelse(x < scale, 0, shape / x * (scale / x)^shape)",
    "ppareto": "pexp(log(pmax(q, scale) / scale), shape)",
    "qpareto": "scale * exp(qexp(p, shape))",
    "dtriangular": "ifelse(x < lower | x > upper, 0, 2 / (upper - lower) * ifelse(x == mode, 1,"
    " ifelse(x < mode, (x - lower) / (mode - lower), (upper - x) / (upper - mode))))",
    "ptriangular": "ifelse(q <= lower, 0, ifelse(q >= upper, 1, ifelse(q <= mode,"
    " (q - lower)^2 / (mode - lower) / (upper - lower),"
    " 1 - (upper - q)^2 / (upper - mode) / (upper - lower))))",
    "qtriangular": "ifelse(chance(p) < (mode - lower) / (upper - lower),"
    " lower + sqrt(p * (mode - lower) * (upper - lower)),"
    " upper - sqrt((1 - p) * (upper - mode) * (upper - lower)))",
    # A date or a time is text, as `writing_times` leaves it.
    "year": "pmml.digits(x, 1, 4)",
    "month": "pmml.digits(x, 6, 2)",
    "day": "pmml.digits(x, 9, 2)",
    "hour": "ifelse(pmml.stringLength(x) > 11, pmml.digits(x, 12, 2), 0)",
    "minute": "ifelse(pmml.stringLength(x) > 14, pmml.digits(x, 15, 2), 0)",
    "second": "ifelse(pmml.stringLength(x) > 17, pmml.digits(x, 18, 20), 0)",
    "quarter": "(month(x) + 2) %/% 3",
    "weekday": "(whole.days(x) + 3) %% 7 + 1",
    "yday": "whole.days(x) - days.before(year(x) - 1) - 305",
    "days": "whole.days(x) + (hour(x) * 3600 + minute(x) * 60 + second(x)) / 86400",
    # Years are counted from March, so that a leap day comes last.
    "whole.days": "days.before(year(x) - (month(x) < 3))"
    " + (153 * ((month(x) + 9) %% 12) + 2) %/% 5 + day(x) - 1",
    "days.before": "365 * x + x %/% 4 - x %/% 100 + x %/% 400 - 719468",
}
"""A function's name with a second word is for calls that give that argument another value than
its default. An operator's general recipe is for operands that PMML's own would get wrong.
"""
