"""Several models as one."""

from collections.abc import Collection, Mapping, Sequence, Set
from io import BytesIO
from os import PathLike
from typing import Any

from tildefit.formula.evaluator import folded
from tildefit.formula.functions import FUNCTIONS
from tildefit.formula.learning import named_constants, resolved
from tildefit.formula.parser import parse_expression
from tildefit.formula.syntax import Node
from tildefit.pmml.elements import parse, written
from tildefit.pmml.ensembles import combined
from tildefit.pmml_model import PMMLModel
from tildefit.runtime.errors import OptionError, choose, counted
from tildefit.runtime.limits import DEFAULT_LIMITS, Limits
from tildefit.runtime.options import positive, refuse_unknown

_METHODS = {
    "average": ("average", "weightedAverage"),
    "vote": ("majorityVote", "weightedMajorityVote"),
    "first": ("selectFirst", None),
}
_UNSUITED = {"vote": "regression", "average": "clustering"}


@refuse_unknown
def ensemble(
    models: Sequence[Any],
    method: str = "average",
    *,
    weights: Sequence[float] | None = None,
    when: Sequence[str | None] | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> PMMLModel:
    """Combine fitted and PMML models by `"average"`, by `"vote"`, or by taking the `"first"`.

    `when` has a condition for each model, such as `'region == "north"'`, or None for every row.
    """
    plain, weighted = choose("method", "first" if method == "selectFirst" else method, _METHODS)
    if isinstance(models, str) or not isinstance(models, Sequence) or not models:
        raise OptionError("ensemble() needs a list of one or more models")
    for name, given in {"weights": weights, "when": when}.items():
        is_list = isinstance(given, Collection) and not isinstance(given, str | Mapping | Set)
        if given is not None and not (is_list and len(given) == len(models)):
            raise OptionError(f"{name} must be a list, for {counted(len(models), 'model')}")
    if not weighted and (when is None or weights is not None):
        raise OptionError('method="first" needs when=, and takes no weights')
    members = [_as_pmml(model, limits) for model in models]
    if (function := members[0].function) == _UNSUITED.get(method):
        raise OptionError(f"{function} models cannot be combined by {method}")
    root = combined(
        [(parse(member._content), member._scorer) for member in members],
        plain if weights is None or not weighted else weighted,
        None if weights is None else [positive("a weight", x) for x in weights],
        [_condition(text, limits) for text in ([None] * len(models) if when is None else when)],
    )
    return PMMLModel.of(written(root), limits)


def _as_pmml(model: Any, limits: Limits) -> PMMLModel:
    if isinstance(model, PMMLModel):
        return model
    if isinstance(model, str | PathLike):
        raise OptionError(f"ensemble() takes models, not paths; use read_pmml({str(model)!r})")
    if not hasattr(model, "to_pmml"):
        raise OptionError(f"a {type(model).__name__} has no PMML, so it cannot join an ensemble")
    model.to_pmml(stream := BytesIO())
    return PMMLModel.of(stream.getvalue(), limits)


def _condition(text: str | None, limits: Limits) -> Node | None:
    if text is None:
        return None
    if not isinstance(text, str):
        raise OptionError(f"a condition is text, such as 'age > 30', not a {type(text).__name__}")
    node = resolved(parse_expression(text, limits), named_constants(None, set()), FUNCTIONS)
    return folded(node, FUNCTIONS)
