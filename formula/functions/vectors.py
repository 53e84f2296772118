"""Short vectors of constants, for knots, breaks, levels and `%in%`."""

import math
from typing import Annotated

import numpy as np

from tildefit.formula.functions.kinds import Number, Values, whole
from tildefit.formula.functions.signature import Function
from tildefit.formula.syntax import Scalar
from tildefit.runtime.errors import FormulaError, LimitError

LONGEST = 2_000  # of a vector that is generated, so that short text cannot ask for much work


def combine(*values: Values) -> tuple[Scalar, ...]:
    """The constants, joined into one vector."""
    return tuple(value for vector in values for value in vector)


def sequence(
    from_: Number,
    to: Number,
    by: Number | None = None,
    *,
    length_out: Annotated[int, whole(1, LONGEST)] | None = None,
) -> tuple[float, ...]:
    """Evenly spaced numbers."""
    if length_out is not None:
        if by is not None:
            raise FormulaError("seq() takes 'by' or 'length.out', not both")
        return tuple(np.linspace(from_, to, length_out).tolist())
    step = math.copysign(1, to - from_) if by is None else by
    if step == 0 or not (steps := (to - from_) / step + 1e-10) >= 0:
        raise FormulaError(f"steps of {step:g} do not lead from {from_:g} to {to:g}")
    if steps >= LONGEST:
        raise LimitError(f"a sequence can have at most {LONGEST:,} numbers")
    values = from_ + step * np.arange(int(steps) + 1)
    return tuple(np.clip(values, min(from_, to), max(from_, to)).tolist())


def colon(from_: Number, to: Number) -> tuple[float, ...]:
    """The numbers from one constant to another, in steps of 1."""
    return sequence(from_, to)


FUNCTIONS = {"c": Function.of(combine), "seq": Function.of(sequence)}
