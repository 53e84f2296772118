"""What probability laws share: their edges, their logarithms and the search for a quantile.

A law is a dataclass of parameters, each a constant or a column. Its `d`, `p` and `q` answer for
any one-dimensional input. They settle missing values and all that lies outside the support, so
the methods that a law supplies see only the inside, and need be nothing but mathematics.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from tildefit.formula.functions.special import snapped, subset
from tildefit.runtime.arrays import Floats, Ints, Mask

_TINY = float(np.finfo(np.float64).tiny)
"""Below this, a float has lost digits."""


class Law(ABC):
    has_atoms: ClassVar[bool] = False
    """Whether single values, the least among them, have any probability."""

    @abstractmethod
    def log_density(self, x: Floats) -> Floats:
        """Given a finite x in the support, its ends included."""

    @abstractmethod
    def tail(self, x: Floats, lower: bool) -> Floats:
        """P(X ≤ x) or P(X > x), to full relative accuracy however small it is."""

    @abstractmethod
    def quantile(self, p: Floats, lower: bool) -> Floats:
        """The inverse of `tail`, given 0 < p < 1."""

    def support(self) -> tuple[Any, Any]:
        return 0.0, np.inf

    def rules(self) -> Mapping[str, Mask]:
        """What the parameters must satisfy together. Each key completes "dunif() needs ..."."""
        return {}

    def density(self, x: Floats) -> Floats:
        return np.exp(self.log_density(x))

    def log_tail(self, x: Floats, lower: bool) -> Floats:
        """Minus infinity where the tail underflows."""
        p = self.tail(x, lower)
        logs = np.where(p < _TINY, -np.inf, np.log(p))
        return self.where(p > 0.5, lambda law, x: np.log1p(-law.tail(x, not lower)), x, rest=logs)

    def log_quantile(self, log_p: Floats, lower: bool) -> Floats:
        """NaN where the probability underflows."""
        p, others = np.exp(log_p), -np.expm1(log_p)
        x = self.where((p >= _TINY) & (p <= 0.5), lambda law, p: law.quantile(p, lower), p)
        return self.where(p > 0.5, lambda law, p: law.quantile(p, not lower), others, rest=x)

    def d(self, x: Floats, log: bool) -> Floats:
        low, high = self.support()
        inside = (low <= x) & (x <= high) & np.isfinite(x)
        return self.where(
            inside,
            lambda law, x: law.log_density(x) if log else law.density(x),
            x,
            rest=lambda: np.where(np.isnan(x), np.nan, -np.inf if log else 0.0),
        )

    def p(self, x: Floats, lower_tail: bool, log_p: bool) -> Floats:
        def outside() -> Floats:
            certain = np.where(np.isnan(x), np.nan, (x >= high) == lower_tail)
            return np.log(certain) if log_p else certain

        low, high = self.support()
        return self.where(
            (low <= x if self.has_atoms else low < x) & (x < high),
            lambda law, x: law.log_tail(x, lower_tail) if log_p else law.tail(x, lower_tail),
            x,
            rest=outside,
        )

    def q(self, p: Floats, lower_tail: bool, log_p: bool) -> Floats:
        never, always = (-np.inf, 0) if log_p else (0, 1)
        ends = self.support()[:: 1 if lower_tail else -1]
        return self.where(
            (never < p) & (p < always),
            lambda law, p: (law.log_quantile if log_p else law.quantile)(p, lower_tail),
            p,
            rest=lambda: np.where(p == never, ends[0], np.where(p == always, ends[1], np.nan)),
        )

    def where(
        self, rows: Mask, method: Callable[..., Floats], *columns: Floats, rest: Any = np.nan
    ) -> Floats:
        """`method(law, *columns)` in some rows. The others get `rest`, or what it returns."""
        if rows.all():
            return method(self, *columns)
        values = np.full(rows.shape, rest() if callable(rest) else rest)
        if rows.any():
            values[rows] = method(self.take(rows), *(column[rows] for column in columns))
        return values

    def take(self, rows: Mask | Ints) -> Self:
        return type(self)(**{name: subset(column, rows) for name, column in vars(self).items()})

    def reaches(self, x: Floats, p: Floats, lower: bool) -> Mask:
        """Whether x is at or above the quantile for p."""
        return self.tail(x, True) >= p if lower else self.tail(x, False) <= p


class ByHazard(Law):
    """A law whose upper tail is exp(-H(x)), for a cumulative hazard H with a plain inverse."""

    @abstractmethod
    def hazard(self, x: Floats) -> Floats: ...

    @abstractmethod
    def at_hazard(self, hazard: Floats) -> Floats: ...

    def tail(self, x: Floats, lower: bool) -> Floats:
        return -np.expm1(-self.hazard(x)) if lower else np.exp(-self.hazard(x))

    def quantile(self, p: Floats, lower: bool) -> Floats:
        return self.at_hazard(-np.log1p(-p) if lower else -np.log(p))

    def log_tail(self, x: Floats, lower: bool) -> Floats:
        return super().log_tail(x, lower) if lower else -self.hazard(x)

    def log_quantile(self, log_p: Floats, lower: bool) -> Floats:
        return super().log_quantile(log_p, lower) if lower else self.at_hazard(-log_p)


class Inverted(Law):
    """A law whose quantiles SciPy finds by iteration, which can fail without a word.

    `betaincinv(2, 5, 1e-300)` is NaN, and `stdtrit(3, 1e-300)` is +inf. So outside the everyday
    range each answer is checked against the tail, and if it is wrong it is searched for.
    """

    def confirmed(self, x: Floats, p: Floats, lower: bool, *shapes: Floats) -> Floats:
        """The quantiles for p, given guesses x. They must not be negative."""
        doubtful = (p < 1e-9) | (p > 1 - 1e-9) | ~(x > _TINY) | (x == np.inf)
        for shape in shapes:
            doubtful |= (shape < 0.1) | (shape > 1e4)
        if not doubtful.any():
            return x
        # Only the smaller tail has the digits to tell.
        for rows, smaller, side in ((p <= 0.5, p, lower), (p > 0.5, 1 - p, not lower)):
            check = partial(Inverted._check, lower=side)
            x = self.where(doubtful & rows, check, x, smaller, rest=x)
        return x

    def _check(self, x: Floats, p: Floats, lower: bool) -> Floats:
        x = np.fmax(x, _TINY)
        right = self.reaches(x * (1 + 1e-11), p, lower) & ~self.reaches(x * (1 - 1e-11), p, lower)
        return self.where(~right, lambda law, x, p: law._search(x, p, lower), x, p, rest=x)

    def _search(self, x: Floats, p: Floats, lower: bool) -> Floats:
        # Positive floats are in the order of their bits, read as integers.
        low, high = np.array([_TINY, self.support()[1]]).view(np.int64)
        found = _least(
            lambda bits, rows: self.take(rows).reaches(bits.view(np.float64), p[rows], lower),
            x.view(np.int64),
            low,
            high,
        )
        return np.where(found == low, 0.0, found.view(np.float64))


class Discrete(Law):
    """A law on the whole numbers."""

    has_atoms = True

    def d(self, x: Floats, log: bool) -> Floats:
        x = snapped(x)
        counts = np.where(x > np.floor(x), -1.0, x)  # a fraction is as impossible as -1
        return self._once_each(lambda k: Law.d(self, k, log), counts)

    def p(self, x: Floats, lower_tail: bool, log_p: bool) -> Floats:
        counts = np.floor(x + 1e-7)  # R's allowance for rounding
        return self._once_each(lambda k: Law.p(self, k, lower_tail, log_p), counts)

    def quantile(self, p: Floats, lower: bool) -> Floats:
        # A tail that equals p but for rounding must count as reaching it.
        slack = 1e-11 * np.minimum(p, 1 - p) + 2.0**-52 * p
        return self.least_count(p - slack if lower else np.minimum(p + slack, 1 - 2.0**-53), lower)

    @abstractmethod
    def least_count(self, p: Floats, lower: bool) -> Floats:
        """The least count that reaches p."""

    def search(self, guess: Floats, p: Floats, lower: bool) -> Floats:
        """`least_count`, for a law that has no formula for it."""

        def reaches(counts: Ints, rows: Ints) -> Mask:
            tail = self.take(rows).p(counts.astype(np.float64), lower, log_p=False)
            return tail >= p[rows] if lower else tail <= p[rows]

        low, high = (np.minimum(end, 2.0**53).astype(np.int64) for end in self.support())
        start = np.fmin(np.fmax(np.rint(guess), low), high).astype(np.int64)
        return _least(reaches, start, low, high).astype(np.float64)

    def _once_each(self, function: Callable[[Floats], Floats], counts: Floats) -> Floats:
        """`function(counts)`. They repeat, so with constant parameters a table is cheaper."""
        if len(counts) < 2 or any(np.ndim(column) for column in vars(self).values()):
            return function(counts)
        low, span = counts.min(), np.ptp(counts)
        if span < len(counts) / 2:
            places: Ints = (counts - low).astype(np.intp)
            return function(low + np.arange(span + 1))[places]
        distinct, places = np.unique(counts, return_inverse=True)
        return function(distinct)[places]


def _least(holds: Callable[[Ints, Ints], Mask], guess: Ints, low: Any, high: Any) -> Ints:
    """In each row, the least integer from low to high at which `holds(integers, rows)`.

    It strides away from the guess, doubling, until it can bisect: two probes for a right guess,
    and at most 128 for any. `high` is taken to hold.
    """
    found, below = np.full(guess.shape, high), np.full(guess.shape, low - 1)
    rows = np.flatnonzero(found - below > 1)
    above, below = found[rows], below[rows]
    probe, stride = np.clip(guess[rows], below + 1, above - 1), 1
    while len(rows):
        held = holds(probe, rows)
        above, below = np.where(held, probe, above), np.where(held, below, probe)
        found[rows] = above
        step = np.minimum((above - below) // 2, stride)
        probe, stride = np.where(held, above - step, below + step), min(2 * stride, 2**62)
        open_ = np.flatnonzero(step)
        rows, above, below, probe = rows[open_], above[open_], below[open_], probe[open_]
    return found
