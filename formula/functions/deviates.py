"""Random deviates. Training rewrites `rnorm(5, 2)` as `qnorm(uniforms(key), mean = 5, sd = 2)`.

So a deviate is a function of its key and its row's position alone, and a design stays plain data.
"""

from functools import partial
from typing import Annotated

from tildefit.formula.functions.distributions import DISTRIBUTIONS
from tildefit.formula.functions.kinds import whole
from tildefit.formula.functions.signature import Function, Site
from tildefit.formula.syntax import Node
from tildefit.runtime.arrays import Floats
from tildefit.runtime.randomness import uniforms
from tildefit.tables.plans import Plan, done
from tildefit.tables.table import Rows


def _uniforms(rows: Rows, key: Annotated[int, whole(0, 2**53)]) -> Floats:
    """Random numbers strictly between 0 and 1, fixed by the key and the position of the row."""
    return uniforms(key, rows.start, rows.count)


def _as_quantile(name: str, site: Site) -> Plan[Node]:
    distribution = DISTRIBUTIONS[name]
    distribution.check(site)
    first, *others = distribution.parameters
    # ORAAH has no defaults, so `rnorm(100)` can only be a habit from R.
    if first.name in site.by_position and len(site.arguments) == 1 and others:
        site.remark(
            f"{site.typed.label} takes its argument as {first.name!r}, where R takes it as the"
            " number of rows; name it, or leave it out"
        )
    chances = site.rewritten("uniforms", site.constant(site.new_key()))
    return done(site.rewritten(f"q{name}", chances, **site.arguments))


FUNCTIONS = {
    f"r{name}": Function(
        None,
        distribution.parameters,
        f"A random deviate for each row, from the {distribution.title} distribution.",
        partial(_as_quantile, name),
    )
    for name, distribution in DISTRIBUTIONS.items()
} | {"uniforms": Function.of(_uniforms, by_position=True)}
