"""Making factors, and choosing their levels, order and contrasts."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Any

import numpy as np

from tildefit.formula.contrasts import contrast_named
from tildefit.formula.functions.kinds import (
    Flag,
    Levels,
    Number,
    Single,
    Text,
    Value,
    Values,
    Word,
    numbers,
    whole,
)
from tildefit.formula.functions.signature import Excuse, Function, Site
from tildefit.formula.syntax import Node, Scalar
from tildefit.runtime.arrays import Floats, Ints, Mask
from tildefit.runtime.errors import DataError, FormulaError, LimitError, listing
from tildefit.runtime.libraries import pd
from tildefit.runtime.progress import checkpoint
from tildefit.scaling.counts import LevelCounts
from tildefit.tables.columns import Column, Factor, Level, Times, is_missing
from tildefit.tables.levels import LevelIndex, as_factor, as_texts, relabel, spell
from tildefit.tables.plans import Plan, ask, through
from tildefit.tables.roles import Role

_MOST_CHARACTERS = 2**25  # in the names of one block's combinations


def _occurring(site: Site) -> Plan[dict[Level, int]]:
    counts = yield from site.over(through(as_factor, ask(LevelCounts.of)))
    return counts.occurring()


@lru_cache(maxsize=64)
def _index(levels: tuple[Any, ...]) -> LevelIndex:
    if None in levels or len(set(levels)) < len(levels):
        raise FormulaError("levels must all differ, and none may be NA; addNA() makes that a level")
    return LevelIndex(levels)


def _positions(x: Factor, levels: tuple[Scalar, ...]) -> Ints:
    """Where each of the factor's own levels stands among the given ones, or -1."""
    return _index(levels).positions(x.levels)


def _factor(
    x: Levels,
    levels: Values | None = None,
    labels: Values | None = None,
    *,
    ordered: Flag | None = None,
    unlisted: Word = "missing",
) -> Factor:
    """A level for each distinct value, or for each of `levels` in that order.

    Other values are missing or, with `unlisted = "unseen"`, levels that training did not see.
    """
    ordered = x.ordered if ordered is None else ordered
    if levels is None:
        return Factor(x.codes, x.levels, list(x.sort_keys()), ordered)
    if labels is not None and len(labels) != len(levels):
        raise FormulaError(f"the factor has {len(levels)} levels, but {len(labels)} labels")
    positions, names = _positions(x, levels), list(labels or levels)
    ranks: Sequence[float] = range(len(names))
    if unlisted == "unseen" and (strange := np.flatnonzero(positions < 0)).size:
        positions = positions.copy()
        positions[strange] = len(names) + np.arange(len(strange))
        names += [spell(x.levels[i]) + " (no label)" * bool(labels) for i in strange.tolist()]
        ranks = [*ranks, *[np.nan] * len(strange)]
    return relabel(
        Factor(x.per_row(positions, -1, np.int32), range(len(names)), ranks, ordered), names
    )


def _learn_factor(site: Site) -> Plan[Node]:
    """Labels and comparisons go by position among all the levels, which one block cannot know."""
    levels, labels = site.settings["levels"], site.settings["labels"]
    ordered = site.settings.get("ordered", True)
    unlisted = site.settings.get("unlisted", "missing")
    if unlisted not in ("missing", "unseen"):
        raise site.error('needs "missing" or "unseen" for \'unlisted\'')
    if levels is None and (labels or ordered):
        levels, unlisted = tuple((yield from _occurring(site))), "unseen"
    elif "ordered" in site.settings:
        return site.call
    return site.rewritten(
        "factor",
        site.arguments["x"],
        levels=levels,
        labels=labels,
        ordered=ordered,
        unlisted=unlisted if unlisted == "unseen" else None,
    )


def _ordered(x: Levels, levels: Values | None = None, labels: Values | None = None) -> None:
    """A factor whose levels compare with `<`, and which takes polynomial contrasts."""


def _unlisted(result: Column, x: Factor) -> Mask:
    return is_missing(result) & ~is_missing(x)


def _relevel(x: Levels, ref: Value) -> Factor:
    """The factor with `ref` first, as its baseline. As in R, a small number is a position."""
    chosen = _positions(x, (ref,)) >= 0
    if x.is_declared():  # and stays so, since as.numeric() counts unused levels too
        order = np.argsort(~chosen, kind="stable")
        codes = x.per_row(np.argsort(order), -1, np.int32)
        return Factor(codes, [x.levels[i] for i in order.tolist()], range(len(order)))
    return Factor(x.codes, x.levels, list(zip((~chosen).tolist(), x.sort_keys(), strict=True)))


def _learn_reference(site: Site) -> Plan[Node]:
    levels, ref = list((yield from _occurring(site))), site.settings["ref"]
    position = LevelIndex(levels).position(ref)
    if not isinstance(ref, str | bool) and ref in range(1, len(levels) + 1):
        if position not in (-1, ref - 1):
            site.remark(
                f"{site.typed.label} takes the level in position {spell(ref)}, as R does;"
                f' write "{spell(ref)}" in quotes for the level of that name'
            )
        position = int(ref) - 1
    if position < 0:
        known = listing(map(spell, levels))
        raise DataError(f"no level {spell(ref)!r} to put first; there are {known}", site.call.span)
    # In quotes, so that the inlined formula does not take a level for a position.
    return site.rewritten("relevel", site.arguments["x"], ref=spell(levels[position]))


def _with_contrast(x: Levels, contr: Word | None = None, *, base: Value | None = None) -> Factor:
    """The factor with `treatment`, `sum`, `helmert`, `poly` or `SAS` contrasts.

    `base`, a position or a name in quotes, is the baseline of treatment contrasts.
    """
    contrast = contrast_named(contr) if contr else "treatment" if base is not None else None
    if base is not None and contrast != "treatment":
        raise FormulaError("only treatment contrasts take a 'base'")
    return replace(x, ranks=x.sort_keys(), contrast=contrast, base=base)


def _interaction(*factors: Levels, sep: Text = ".", drop: Flag = True) -> Factor:
    """A level for each combination that occurs. The first factor varies fastest."""
    first, *others = factors
    codes, names = first.codes, as_texts(first.levels)
    ranks: list[Any] = [(key,) for key in first.sort_keys()]
    for other in others:
        checkpoint()
        width, more, keys = len(other.levels), as_texts(other.levels), other.sort_keys()
        joint = np.where((codes < 0) | (other.codes < 0), -1, np.int64(width) * codes + other.codes)
        flat, found = pd.factorize(np.append(-1, joint))  # so that missing comes first
        codes = (flat[1:] - 1).reshape(joint.shape)
        pairs = [divmod(code, width) for code in found[1:].tolist()]
        if sum(len(names[a]) + len(sep) + len(more[b]) for a, b in pairs) > _MOST_CHARACTERS:
            raise LimitError("the names of these combinations are too long")
        names = [names[a] + sep + more[b] for a, b in pairs]
        ranks = [(keys[b], *ranks[a]) for a, b in pairs]
    if len(set(names)) < len(names):
        raise DataError("two combinations would have one name; give interaction() another 'sep'")
    return Factor(codes, names, ranks)


def _pool(
    x: Levels,
    min: Number = 0.01,
    *,
    top: Annotated[int, whole(1, 10**6)] | None = None,
    keep: Values | None = None,
    other: Text = "Other",
) -> Factor:
    """Joins rare and unseen levels in one, which comes last.

    A level is rare if it has fewer than `min` rows (a share of them, below 1), is not among the
    `top` commonest, or is not in `keep`. If none is, the rarest stands as the pool.
    """
    kept = tuple(level for level in keep or () if level is not None and level != other)
    positions = _positions(x, kept)
    codes = x.per_row(np.where(positions < 0, len(kept), positions), -1, np.int32)
    return Factor(codes, (*kept, other), range(len(kept) + 1))


def _learn_pool(site: Site) -> Plan[Node]:
    fewest, top, keep, other = (site.settings[key] for key in ("min", "top", "keep", "other"))
    if keep is not None:
        return site.call
    counts = yield from _occurring(site)
    if top and "min" not in site.arguments:
        fewest = 0
    fewest *= sum(counts.values()) if fewest < 1 else 1
    commonest = sorted(counts, key=counts.__getitem__, reverse=True)
    common = [level for level in commonest[:top] if counts[level] >= fewest]
    kept = set(common if len(common) < len(counts) or other in counts else common[:-1])
    keep = tuple(level for level in counts if level in kept)
    return site.rewritten("pool", site.arguments["x"], keep=keep, other=other)


def _add_missing(x: Levels, *, label: Text = "NA", ifany: Flag = True) -> Factor:
    """The factor with missing as one more level, the last."""
    keys = x.sort_keys()
    ranks: Sequence[Any] = [*((False, key) for key in keys), (True,)]
    if x.ordered or x.is_declared():
        ranks = range(len(keys) + 1) if x.is_declared() else [*keys, np.inf]
    codes = np.where(x.codes < 0, np.int32(len(x.levels)), x.codes)
    return relabel(Factor(codes, range(len(ranks)), ranks, x.ordered), [*x.levels, label])


def _learn_missing_label(site: Site) -> Plan[Node]:
    if "label" in site.arguments or "NA" not in (yield from _occurring(site)):
        return site.call
    return site.rewritten("addNA", site.arguments["x"], label="<NA>")  # NA is also Namibia


def _as_numeric(x: Single, *, levels: Values | None = None) -> Floats:
    """A logical as 0 or 1, text as the number that it spells, a factor as its level's position."""
    if levels is None:
        return numbers(Role("number").impose(x))
    factor = as_factor(x)
    positions = _positions(factor, levels)
    return factor.per_row(np.where(positions < 0, np.nan, positions + 1), np.nan)


def _learn_positions(site: Site) -> Plan[Node]:
    x = site.empty()
    if isinstance(x, Times):
        raise site.error("has no one meaning for a date or time; use days(), year() or the like")
    levels = site.settings.get("levels")
    if levels is None and isinstance(x, Factor) and x.ranks is not None:
        levels = tuple(x.levels if x.is_declared() else (yield from _occurring(site)))
    return site.rewritten("as.numeric", site.arguments["x"], levels=levels)


def _as_integer(x: Single) -> None:
    """`as.numeric(x)`, rounded toward 0."""


def _learn_integers(site: Site) -> Plan[Node]:
    return site.rewritten("trunc", (yield from _learn_positions(site)))


def _as_text(x: Levels) -> Factor:
    """The values as text, so that `as.numeric(as.character(f))` reads a factor's labels."""
    return relabel(Factor(x.codes, x.levels), as_texts(x.levels))


_FACTOR = Function.of(_factor, learn=_learn_factor, excuse=Excuse("not in levels=", _unlisted))

FUNCTIONS = {
    **dict.fromkeys(("factor", "as.factor", "F"), _FACTOR),
    **dict.fromkeys(("ordered", "as.ordered"), Function.learned(_ordered, _learn_factor)),
    "relevel": Function.of(_relevel, learn=_learn_reference),
    "C": Function.of(_with_contrast),
    "interaction": Function.of(_interaction),
    "pool": Function.of(_pool, learn=_learn_pool),
    "addNA": Function.of(_add_missing, learn=_learn_missing_label),
    **dict.fromkeys(("as.numeric", "as.double"), Function.of(_as_numeric, learn=_learn_positions)),
    "as.integer": Function.learned(_as_integer, _learn_integers),
    "as.character": Function.of(_as_text),
}
