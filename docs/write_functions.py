"""Write functions.md from the tables that the evaluator reads: `python docs/write_functions.py`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from tildefit.formula.functions import SECTIONS
from tildefit.formula.functions.distributions import DISTRIBUTIONS
from tildefit.formula.functions.operators import OPERATORS, PREFIXES
from tildefit.formula.functions.signature import Function

PAGE = Path(__file__).with_name("functions.md")

INTRODUCTION = """\
<!-- Written by docs/write_functions.py. Change the function's row in the source, and run that. -->

# Functions

Everything that a [formula](formulas.md) can call. An argument in `[brackets]` is optional, and
`...` is any number of them. Arguments match by name first and then by position, as in R. A name
may be abbreviated, and may have `_` for `.`. A distribution also takes
[R's names](#parameters-of-distributions) for its parameters. To add your own function, see
[`functions=`](formulas.md#your-own-functions)."""


def code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def section(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    every = (header, ["---"] * len(header), *rows)
    lines = (" | ".join(cell.replace("|", r"\|") for cell in row) for row in every)
    return f"## {title}\n\n" + "\n".join(f"| {line} |" for line in lines)


def with_synonyms(functions: Mapping[str, Function]) -> Iterator[tuple[list[str], Function]]:
    """Each row once, with all its names."""
    names: dict[int, list[str]] = {}
    for name, function in functions.items():
        names.setdefault(id(function), []).append(name)
    return ((group, functions[group[0]]) for group in names.values())


def operator_rows() -> Iterator[Sequence[str]]:
    for form, operators in ("a {} b", OPERATORS), ("{}a", PREFIXES):
        for symbols, operator in with_synonyms(operators):
            yield code(map(form.format, symbols)), operator.doc


def function_rows(functions: Mapping[str, Function]) -> Iterator[Sequence[str]]:
    for (name, *synonyms), function in with_synonyms(functions):
        notes = [function.doc]
        if named := [p.name for p in function.parameters if p.by_name_only]:
            notes.append(f"By name only: {code(named)}.")
        if synonyms:
            notes.append(f"Also called {code(synonyms)}.")
        yield code([function.usage(name)]), " ".join(notes)


def parameter_rows() -> Iterator[Sequence[str]]:
    for name, distribution in DISTRIBUTIONS.items():
        for p in distribution.parameters:
            yield code([name]), code([p.name, *p.aliases]), p.range.needs


def page() -> str:
    parts = [
        INTRODUCTION,
        section("Operators", ("Within a call", "Meaning"), operator_rows()),
        *(section(t, ("Call", "Meaning"), function_rows(rows)) for t, rows in SECTIONS.items()),
        section("Parameters of distributions", ("Of", "Names", "Must be"), parameter_rows()),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
