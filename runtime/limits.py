"""Bounds on the size of a job. Each is checked before the thing that it counts is built."""

import math
from dataclasses import dataclass, fields
from numbers import Real

from tildefit.runtime.errors import LimitError, OptionError, Span
from tildefit.runtime.options import refuse_unknown

_DEEPEST = 100  # deeper formulas would exhaust Python's own stack


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The most that one formula may ask for. Pass `limits=Limits(...)` to change them."""

    length: int = 200_000
    """Characters in the formula."""
    nesting: int = 50
    """Depth of calls, brackets and operators within each other."""
    terms: int = 20_000
    """Terms, once `*`, `^` and `.` are expanded."""
    columns: int = 1_000_000
    """Columns of the design matrix."""
    memory: int = 8 * 2**30
    """Estimated bytes, beyond the data themselves."""
    seconds: float = math.inf
    """Time for one call that checks a formula, fits, builds a matrix or loads."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if not isinstance(value, Real) or value <= 0 or value != value:
                raise OptionError(f"the limit on {field.name} must be above 0, not {value!r}")
        if self.nesting > _DEEPEST:
            raise OptionError(f"the limit on nesting cannot be above {_DEEPEST}")

    def check(self, name: str, amount: float, what: str, span: Span | None = None) -> None:
        """Refuse an `amount` above the limit `name`. `what` has a `{}` for the amount."""
        limit = getattr(self, name)
        if amount > limit:
            show = _gibibytes if name == "memory" else _whole
            raise LimitError(
                f"{what.replace('{}', show(amount))}, and the limit is {show(limit)};"
                f" limits=tildefit.Limits({name}=...) raises it",
                span,
            )


def _whole(amount: float) -> str:
    return f"{int(amount):,}" if amount < 10**18 else "over 10^18"


def _gibibytes(amount: float) -> str:
    return f"{min(amount, 1e300) / 2**30:,.3g} GiB"


Limits.__init__ = refuse_unknown(Limits.__init__)  # type: ignore[method-assign]
DEFAULT_LIMITS = Limits()
LEARNED_TEXT = Limits(length=50_000_000, nesting=_DEEPEST)  # learned constants lengthen a formula
