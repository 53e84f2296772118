"""A compiled document at work on blocks of rows."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from tildefit.pmml.inputs import Domain
from tildefit.pmml.program import Fields, Program, input_name
from tildefit.pmml.scope import Target
from tildefit.pmml.scores import Outcome, Scores
from tildefit.pmml.values import TEMPORAL, Marked, either, unmarked
from tildefit.runtime.arrays import Mask
from tildefit.runtime.errors import counted, listing
from tildefit.runtime.progress import checkpoint
from tildefit.tables.columns import Column
from tildefit.tables.roles import Role
from tildefit.tables.table import Rows

_NUMBERS_AT_ONCE = 2**23
_MOST_ROWS_AT_ONCE = 2**16


@dataclass(frozen=True)
class Invalid:
    """The rows that got no result, and the columns that were to blame."""

    rows: int = 0
    first: int | None = None
    causes: Counter[str] = field(default_factory=Counter)

    def merge(self, other: Self) -> "Invalid":
        first = other.first if self.first is None else self.first
        return Invalid(self.rows + other.rows, first, self.causes + other.causes)

    def described(self) -> str:
        causes = listing(f"{name}: {count:,}" for name, count in self.causes.most_common())
        return (
            f"no result for {counted(self.rows, 'row')} with values that the model takes as invalid"
            f" ({causes}), the first in row {self.first} (from 0)"
        )


@dataclass(frozen=True, eq=False)
class Run:
    """Some rows, scored."""

    scores: Scores
    outputs: Mapping[str, Column]
    is_invalid: Mask
    invalid: Invalid


@dataclass(frozen=True, eq=False)
class Scorer:
    kind: str
    """The model's element, such as "TreeModel"."""
    program: Program
    outcome: Outcome
    target: Target
    domains: Mapping[str, Domain]
    """Of the columns that it reads."""
    gates: Mapping[str, str]
    """For each of those that can matter, the step that finds its invalid values."""
    outputs: Mapping[str, tuple[str, str]]
    """The step and the type of each."""
    left_out: Sequence[str]
    """Why each of the other outputs is not given."""

    @cached_property
    def roles(self) -> dict[str, Role]:
        def role(domain: Domain) -> Role:
            if domain.type in TEMPORAL:
                return Role("time")
            if domain.type == "string" or domain.has_tokens:
                return Role("factor", zone=domain.zone)
            return Role("logical" if domain.type == "boolean" else "number")

        return {name: role(domain) for name, domain in self.domains.items()}

    def runs(self, block: Rows, with_outputs: bool = False) -> Iterator[Run]:
        """A few rows at a time, so that a wide model's fields fit in memory."""
        size = min(max(_NUMBERS_AT_ONCE // (self.program.width + 1), 16), _MOST_ROWS_AT_ONCE)
        for start in range(0, block.count or 1, size):
            checkpoint()
            rows = (
                block if block.count <= size else block.part(start, min(start + size, block.count))
            )
            yield self._run(rows, list(self.outputs) if with_outputs else [])

    def _run(self, rows: Rows, names: Sequence[str]) -> Run:
        inputs = {input_name(name): rows.columns[name] for name in self.domains}
        fields = Fields(self.program, rows.count, inputs)
        scores = fields[self.outcome.step]
        columns, spoilt = unmarked(fields[self.outputs[name][0]] for name in names)
        invalid, report = scores.invalid | spoilt, Invalid()
        if invalid.any():
            causes = {
                name: value.invalid & invalid
                for name, gate in self.gates.items()
                if isinstance(value := fields[gate], Marked)
            }
            causes["a derived field"] = invalid & ~either(causes.values())
            counts = Counter({name: int(mask.sum()) for name, mask in causes.items()})
            report = Invalid(int(invalid.sum()), rows.start + int(invalid.argmax()), +counts)
            scores = scores.without(invalid)
        return Run(scores, dict(zip(names, columns, strict=True)), invalid, report)
