"""Loading what `save` wrote. A file holds constants and formula text, and can run no code."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from tildefit.classifier import Classifier
from tildefit.decomposition import Decomposition
from tildefit.formula.checking import is_as_described
from tildefit.formula.design import Design
from tildefit.formula.encoder import Encoder
from tildefit.formula.learning import function_table
from tildefit.formula.schema import Schema
from tildefit.formula.syntax import Call
from tildefit.glm import GLM
from tildefit.kmeans import KMeans
from tildefit.matrix.principal_axes import Axes
from tildefit.model import Model
from tildefit.multinomial import Multinomial
from tildefit.options import Options
from tildefit.recommender import Recommender
from tildefit.runtime.errors import DataError, FileError, FormulaError, OptionError, listing
from tildefit.runtime.limits import DEFAULT_LIMITS, Limits
from tildefit.runtime.options import refuse_unknown
from tildefit.runtime.plain import fields_of, from_plain
from tildefit.runtime.storage import Target, read_document
from tildefit.scalers import Scaler
from tildefit.stats.als import Factorisation
from tildefit.stats.glm import Solution
from tildefit.stats.kmeans import KMeansSolution
from tildefit.stats.linear_classifiers import LinearScores
from tildefit.stats.multinomial import MultinomialSolution

_MODELS: dict[str, type[Model]] = {
    kind.__name__: kind
    for kind in (GLM, Multinomial, KMeans, Classifier, Recommender, Decomposition)
}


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
    function_table(functions)  # so that a bad one is not blamed on the file
    with context.watched(), read_document(source) as (kind, content):
        if kind not in ("Scaler", "Design", *_MODELS):
            raise FileError(f"this tildefit cannot load a {kind!r:.50}; upgrade tildefit")
        if kind == "Scaler":
            return from_plain(Scaler, content)
        encoder = _encoder(content, context)
        if kind == "Design":
            return Design(encoder)
        model: Any = _MODELS[kind]
        with _as_damage():
            options = Options.from_plain(content["options"])
        own = {
            name: from_plain(hint, content[name.lstrip("_")])
            for name, hint in list(fields_of(model).items())[2:]
        }
        _check_solution(own["_solution"], encoder.schema)
        return model(encoder, replace(options, functions=functions, limits=limits), **own)


def _encoder(content: Any, context: Options) -> Encoder:
    schema, limits = from_plain(Schema, content["schema"]), context.limits
    called = from_plain(tuple[str, ...], content["functions"])
    if absent := set(called) - set(context.functions or ()):
        raise OptionError(f"this uses {listing(sorted(absent))}; pass functions= to load()")
    variables = schema.variables
    _require(all(0 <= x.base < x.size for x in variables), "baselines")
    _require(all(len(x.levels) > 1 for x in schema.slots.flat() if x.levels is not None), "levels")
    _require(
        all(term and 0 <= min(term) <= max(term) < len(variables) for term in schema.interactions),
        "terms",
    )
    limits.check("terms", len(schema.interactions), "the design has {} terms")
    limits.check("columns", schema.width, "the design has {} columns")
    for role in schema.roles.values():
        limits.check("columns", role.width, "a matrix has {} columns")
    encoder = Encoder(schema, context.functions, limits)
    with _as_damage():
        encoder.require_roles()
        for (_, expression), variable in zip(encoder.predictors, schema.slots.flat(), strict=False):
            calls = (x.function for x in expression.node.walk() if isinstance(x, Call))
            if set(calls).isdisjoint(
                context.functions or ()
            ):  # loading calls none of the application's code
                _require(is_as_described(expression, variable, schema.roles), "types")
    return encoder


@contextmanager
def _as_damage() -> Iterator[None]:
    """What would be the user's mistake in a call is, in a file, the file's."""
    try:
        yield
    except (DataError, FormulaError, OptionError) as error:
        raise ValueError(error.message) from None


def _check_solution(
    solution: Solution | MultinomialSolution | KMeansSolution | LinearScores | Factorisation | Axes,
    schema: Schema,
) -> None:
    """The kernels trust these shapes."""
    width, response = schema.width, schema.response
    _require((response is None) == isinstance(solution, KMeansSolution | Axes), "response and kind")
    if isinstance(solution, Axes):
        _require_shape(solution, (width, len(solution.singular_values)), "vectors")
        _require_shape(solution, (width,), "means", "divisors")
        return
    if isinstance(solution, Factorisation):
        for variable, side in zip(schema.variables, ("users", "items"), strict=True):
            _require_shape(solution, (variable.size, solution.users.shape[-1]), side)
        return
    if isinstance(solution, LinearScores):
        _require_shape(
            solution, (classes := response.size if response else 0, width), "coefficients"
        )
        _require_shape(solution, (classes,), "biases", "class_weights")
        return
    if isinstance(solution, KMeansSolution):
        k, dense = len(solution.centers), solution.made_dense
        _require_shape(solution, (k, width), "centers")
        _require_shape(solution, (width,), "shifts", "divisors")
        _require_shape(solution, (k,), "counts", "weights", "inertias")
        _require(k > 0 and dense.ndim == 1 and np.isin(dense, np.arange(width)).all(), "columns")
        return
    shape: tuple[int, ...] = (width,)
    estimated = width
    if response and isinstance(solution, MultinomialSolution):
        shape, estimated = (response.size, width), (response.size - 1) * width
    _require_shape(solution, shape, "coefficients", "separated")
    _require_shape(solution, (width,), "aliased", "probe")
    if covariance := solution.covariance:
        _, factors = covariance.root.shape
        _require(covariance.size == estimated, "covariance and columns")
        if covariance.loadings is not None:
            _require_shape(covariance, (estimated, factors), "loadings")
            _require_shape(covariance, (estimated,), "own")


def _require_shape(owner: object, shape: tuple[int, ...], *names: str) -> None:
    for name in names:
        _require(getattr(owner, name).shape == shape, f"{name} and columns")


def _require(holds: object, parts: str) -> None:
    if not holds:
        raise ValueError(f"its {parts} do not agree")
