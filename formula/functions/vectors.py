"""Short vectors of constants, for knots, breaks, levels and `%in%`."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated

import numpy as np

from tildefit.formula.functions.kinds import Number, Values, whole
from tildefit.formula.functions.signature import Function, parameters_of
from tildefit.formula.syntax import Call, Chain, Node, Scalar
from tildefit.runtime.errors import FormulaError, LimitError

LONGEST = 2_000  # of a vector that is generated, so that short text cannot ask for much work
_LONGEST_JOINED = 2_000_000  # room for the levels that training writes in
_BYTES_PER_CONSTANT = 256  # as an object, as text, and in the name of an interval


def generated_bytes(nodes: Iterable[Node]) -> int:
    """The most that the vectors which these expressions generate can take."""
    generators = sum(
        (isinstance(part, Call) and part.function in ("seq", "cut", "bands"))
        or (isinstance(part, Chain) and ":" in part.operators)
        for node in nodes
        for part in node.walk()
    )
    return generators * LONGEST * _BYTES_PER_CONSTANT


def combine(*values: Values) -> tuple[Scalar, ...]:
    """The constants, joined into one vector."""
    if sum(map(len, values)) > _LONGEST_JOINED:
        raise LimitError(f"a vector can have at most {_LONGEST_JOINED:,} constants")
    return tuple(value for vector in values for value in vector)


def sequence(
    from_: Number,
    to: Number,
    by: Number | None = None,
    *,
    length_out: Annotated[int, whole(1, LONGEST)] | None = None,
) -> tuple[float, ...]:
    """Evenly spaced numbers."""
    if not all(map(math.isfinite, (from_, to, by or 0))):
        raise FormulaError("a sequence needs finite numbers")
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


(_VALUES,) = parameters_of(combine)

FUNCTIONS = {
    # Training can write `c()`, as when pool() keeps no level.
    "c": replace(Function.of(combine), parameters=(replace(_VALUES, default=None),)),
    "seq": Function.of(sequence),
}
