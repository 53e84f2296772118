"""Loading what `save` wrote. A file holds constants and formula text, and can run no code."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tildefit.formula.design import Design
from tildefit.formula.encoder import Encoder
from tildefit.formula.schema import Schema
from tildefit.glm import GLM
from tildefit.kmeans import KMeans
from tildefit.model import Model
from tildefit.multinomial import Multinomial
from tildefit.options import Options
from tildefit.runtime.errors import FormulaError, OptionError, listing
from tildefit.runtime.limits import DEFAULT_LIMITS, Limits
from tildefit.runtime.options import refuse_unknown
from tildefit.runtime.plain import fields_of, from_plain
from tildefit.runtime.storage import Target, read_document
from tildefit.scalers import Scaler

_MODELS: dict[str, type[Model]] = {kind.__name__: kind for kind in (GLM, Multinomial, KMeans)}


@refuse_unknown
def load(
    source: Target,
    *,
    functions: Mapping[str, Callable[..., Any]] | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> Any:
    """A model, a design or a scaler, from a path or an open file.

    Functions of your own are not saved, nor are limits: give them again.
    """
    context = Options(functions=functions, limits=limits)
    with read_document(source) as (kind, content):
        if kind == "Scaler":
            return from_plain(Scaler, content)
        encoder = _encoder(content, context)
        if kind == "Design":
            return Design(encoder)
        model = _MODELS[kind]
        options = replace(
            Options.from_plain(content["options"]), functions=functions, limits=limits
        )
        own = {
            name: from_plain(hint, content[name.lstrip("_")])
            for name, hint in list(fields_of(model).items())[2:]
        }
        _check_shapes(own["_solution"], encoder.schema)
        return model(encoder, options, **own)


def _encoder(content: Any, context: Options) -> Encoder:
    schema = from_plain(Schema, content["schema"])
    if absent := set(content["functions"]) - set(context.functions or ()):
        raise OptionError(f"this uses {listing(sorted(absent))}; pass functions= to load()")
    context.limits.check("columns", schema.width, "the design has {} columns")
    encoder = Encoder(schema, context.functions, context.limits)
    try:
        encoder.require_roles()
    except FormulaError as error:
        raise ValueError(error.message) from None
    return encoder


def _check_shapes(solution: Any, schema: Schema) -> None:
    names = "coefficients", "aliased", "probe", "separated", "centers", "shifts", "divisors"
    if any(
        np.shape(getattr(solution, x))[-1:] != (schema.width,)
        for x in names
        if hasattr(solution, x)
    ):
        raise ValueError("its solution does not fit its columns")
