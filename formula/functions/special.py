"""The gamma and beta functions and their kin, with R's values at the edges.

Each takes SciPy's answer, or the textbook formula, and patches the rows where that is known to
lose digits. The distributions are built on the second half of this module.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyval

from tildefit.formula.functions.elementary import elementwise
from tildefit.runtime.arrays import Floats, Mask
from tildefit.runtime.libraries import special

_LARGE = 1e3
"""Above this, terms like a·log(a) are too big to be left to cancel."""


def patched(values: Any, rows: Mask, repair: Callable[..., Any], *columns: Any) -> Floats:
    """`values`, with `repair(*columns)` in the given rows. It is worked out for those alone."""
    if not rows.any():
        return np.asarray(values)
    result = np.array(values)
    rows = np.broadcast_to(rows, result.shape)
    result[rows] = repair(*(subset(column, rows) for column in columns))
    return result


def subset(column: Floats, rows: Any) -> Floats:
    """Some rows of a column. A constant stays a constant."""
    return column[rows] if np.ndim(column) else column


def snapped(x: Floats) -> Floats:
    """As in R, a number within rounding error of a whole one is that whole one."""
    nearest = np.rint(x)
    return np.where(np.abs(x - nearest) <= 1e-9 * np.maximum(1, np.abs(x)), nearest, x)


def _abs_sin_pi(x: Floats) -> Floats:
    return np.abs(np.sin(np.pi * (x - np.rint(x))))


def _stirling_error(x: Floats) -> Floats:
    """log Γ(x) less Stirling's (x - ½)·log(x) - x + ½·log(2π), given x ≥ 50."""
    square = x * x
    return (1 / 12 - (1 / 360 - 1 / 1260 / square) / square) / x


def _gamma(x: Floats) -> Floats:
    return np.where(x == 0, np.nan, special.gamma(x))


def _lgamma(x: Floats) -> Floats:
    return np.where(x == -np.inf, np.inf, special.gammaln(x))


def _factorial(x: Floats) -> Floats:
    return _gamma(x + 1)


def _lfactorial(x: Floats) -> Floats:
    return _lgamma(x + 1)


def _digamma(x: Floats) -> Floats:
    return np.where(x == 0, np.nan, special.digamma(x))


def _trigamma(x: Floats) -> Floats:
    # SciPy would climb from a negative argument in steps of 1, however far that is.
    right = special.zeta(2, np.where(x > 0, x, 1 - x))
    return patched(right, x <= 0, lambda x, right: (np.pi / _abs_sin_pi(x)) ** 2 - right, x, right)


def lbeta(a: Floats, b: Floats) -> Floats:
    def by_stirling(small: Floats, large: Floats) -> Floats:
        total = small + large
        ratio = small * (1 - np.log(total)) - (large - 0.5) * np.log1p(small / large)
        value = special.gammaln(small) + ratio + _stirling_error(large) - _stirling_error(total)
        return np.where(large == np.inf, -np.inf, value)

    small, large = np.minimum(a, b), np.maximum(a, b)
    values = np.where(small == 0, np.inf, np.nan)
    values = patched(values, (small > 0) & (large < 50), special.betaln, small, large)
    return patched(values, (small > 0) & (large >= 50), by_stirling, small, large)


def _beta(a: Floats, b: Floats) -> Floats:
    return np.exp(lbeta(a, b))


def lchoose(n: Floats, k: Floats) -> Floats:
    """log |n·(n - 1)···(n - k + 1) / k!| for any n, and k rounded."""

    def across_zero(n: Floats, k: Floats) -> Floats:  # by the reflection formula
        return lbeta(n + 1, k - n) + np.log(_abs_sin_pi(n) / np.pi)

    n, k = np.where(n > 0.5, snapped(n), n), np.rint(k)
    least = np.where(n < 0, -n, n - (k - 1))  # the factor nearest to 0, if all have one sign
    values = patched(-np.log(k) - lbeta(k, least), least <= 0, across_zero, n, k)
    values = np.where(k < 0, -np.inf, np.where((k == 0) | (k == n), 0.0, values))
    return np.where(np.isnan(n), np.nan, values)


def _choose(n: Floats, k: Floats) -> Floats:
    def by_product(n: Floats, k: Floats) -> Floats:
        product = np.ones(np.broadcast(n, k).shape)
        for j in range(int(np.max(k))):
            product = np.where(j < k, product * (n - j) / (j + 1), product)
        return product

    k, is_whole = np.rint(k), snapped(n) == np.rint(n)
    k = np.where(is_whole & (n >= 0), np.minimum(k, np.rint(n) - k), k)
    negative_factors = np.clip(k - np.floor(n) - 1, 0, np.maximum(k, 0))
    values = np.where(negative_factors % 2, -1, 1) * np.exp(lchoose(n, k))
    values = patched(values, (k > 0) & (k < 30), by_product, n, k)  # exact, where it is short
    return np.where(is_whole, np.rint(values), values)


def _divergence(a: Floats, x: Floats) -> Floats:
    """a·log(a / x) + x - a, without its cancellation near x = a."""
    gap = (x - a) / a
    series = gap * gap * polyval(-gap, 1 / np.arange(2, 18))
    return a * np.where(np.abs(gap) < 0.1, series, gap - np.log(x / a))


def _log_saddle(a: Floats, x: Floats) -> Floats:
    """log(xᵃ·e⁻ˣ / a!) for large a, in terms that are all small where the result matters."""
    return -_divergence(a, x) - _stirling_error(a) - 0.5 * np.log(2 * np.pi * a)


def log_poisson(k: Floats, mean: Floats) -> Floats:
    """log(meanᵏ·exp(-mean) / k!), given k > -1."""
    values = special.xlogy(k, mean) - mean - special.gammaln(k + 1)
    return patched(values, k > _LARGE, _log_saddle, k, mean)


def log_binomial(a: Floats, b: Floats, x: Floats, y: Floats, log_factor: Floats) -> Floats:
    """log(xᵃ·yᵇ) + log_factor, given log_factor = log((a + b)! / (a!·b!)) and x + y = 1.

    Both x and y are asked for because neither can be had from the other when it is tiny.
    """

    def log_power(a: Floats, x: Floats, y: Floats) -> Floats:
        return np.where(a == 0, 0.0, a * np.where(x < 0.5, np.log(x), np.log1p(-y)))

    def by_saddles(a: Floats, b: Floats, x: Floats, y: Floats) -> Floats:
        n = a + b  # two Poisson counts, given their sum
        return _log_saddle(a, n * x) + _log_saddle(b, n * y) - _log_saddle(n, n)

    values = log_power(a, x, y) + log_power(b, y, x) + log_factor
    return patched(values, np.minimum(a, b) > _LARGE, by_saddles, a, b, x, y)


def log_beta_density(a: Floats, b: Floats, x: Floats, y: Floats) -> Floats:
    # The binomial's probability of a - 1 successes and b - 1 failures, times a + b - 1.
    size = np.log(np.maximum(a + b - 1, 1))
    return log_binomial(a - 1, b - 1, x, y, -lbeta(a, b) - size) + size


def incomplete_gamma(a: Floats, x: Floats, lower: bool) -> Floats:
    """A tail of the gamma distribution with scale 1."""

    def by_temme(a: Floats, x: Floats) -> Floats:
        """Two terms of Temme's uniform expansion, given x < a."""
        divergence, gap = _divergence(a, x), (x - a) / a
        eta = -np.sqrt(2 * divergence / a)
        second = 1 / eta**3 - 1 / gap**3 - 1 / gap**2 - 1 / (12 * gap)
        correction = (1 / gap - 1 / eta + second / a) / np.sqrt(2 * np.pi * a)
        tail: Floats = np.exp(-divergence) * (special.erfcx(np.sqrt(divergence)) / 2 - correction)
        return tail if lower else 1 - tail

    values = special.gammainc(a, x) if lower else special.gammaincc(a, x)
    # Here SciPy cuts a series short: at a = 1e9, five deviations down, it is 70% out.
    return patched(values, (a > 1e5) & (x < a - 4 * np.sqrt(a)), by_temme, a, x)


def incomplete_beta(a: Floats, b: Floats, x: Floats, y: Floats, lower: bool) -> Floats:
    """A tail of the beta distribution at x, given x + y = 1."""

    def by_fraction(a: Floats, b: Floats, x: Floats, y: Floats) -> Floats:
        """Gauss's continued fraction, of which a few levels are enough this far out."""
        odds, fraction = x / y, np.ones(())
        for m in reversed(range(10)):
            even = odds * (m + 1) * (a + b + m) / ((a + 2 * m + 1) * (a + 2 * m + 2))
            odd = odds * (a + m) * (m + 1 - b) / ((a + 2 * m) * (a + 2 * m + 1))
            fraction = 1 + odd / (1 + even / fraction)
        return np.exp(log_beta_density(a, b, x, y) + np.log(x / a / fraction))

    if not lower:
        a, b, x, y = b, a, y, x
    # The complement is ten times slower, so it is kept for when the rounding of x would show.
    blurred = (y < 1e-4) | (y < 0.5) & (a > 1e5)
    values = patched(special.betainc(a, b, x), blurred, special.betaincc, b, a, y)
    # SciPy's powers underflow long before the tail itself does.
    return patched(values, (values < 1e-200) & (x > 0) & (b > 1e-50), by_fraction, a, b, x, y)


FUNCTIONS = {
    **dict.fromkeys(("gamma", "lanczos"), elementwise(_gamma, "The gamma function.")),
    "lgamma": elementwise(_lgamma, "Logarithm of the absolute value of the gamma function."),
    "digamma": elementwise(_digamma, "First derivative of lgamma."),
    "trigamma": elementwise(_trigamma, "Second derivative of lgamma."),
    "factorial": elementwise(_factorial, "gamma(x + 1)."),
    "lfactorial": elementwise(_lfactorial, "lgamma(x + 1)."),
    "beta": elementwise(_beta, "The beta function, of numbers that are not negative.", "a", "b"),
    "lbeta": elementwise(lbeta, "Logarithm of the beta function.", "a", "b"),
    "choose": elementwise(_choose, "Binomial coefficient, for any n. k is rounded.", "n", "k"),
    "lchoose": elementwise(lchoose, "Logarithm of the absolute value of choose(n, k).", "n", "k"),
}
