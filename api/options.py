"""The options of a fit, checked against each other before any data are read."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from tildefit.formula.encoder import UNSEEN
from tildefit.formula.learning import named_constants
from tildefit.formula.syntax import Scalar
from tildefit.formula.training import Context
from tildefit.formula_text import Formula
from tildefit.runtime.errors import OptionError, choose
from tildefit.runtime.limits import DEFAULT_LIMITS
from tildefit.runtime.options import between, positive, require_known, whole_number
from tildefit.runtime.plain import from_plain, to_plain
from tildefit.scaling.methods import method_named
from tildefit.stats.families import family_named
from tildefit.stats.newton import Stopping
from tildefit.tables.table import Table

C = TypeVar("C", bound=Context)

WEIGHTS = "(weights)"  # the column that weights given as an array become

_FOR_REGRESSION = ("family", "link", "power", "theta", "penalty", "l1_ratio", "standardize")
_FOR_CLUSTERING = ("k", "init", "starts", "scale")
_NOT_SAVED = ("params", "functions", "limits", "progress", "threads", "init", "estimator")
_MOST_STARTS = 1_000
_MOST_RANK = 500
METHODS = {
    "svm": ("penalty", "l1_ratio", "standardize"),
    "naive_bayes": ("smoothing",),
    "als": ("rank", "penalty"),
}
"""With the options that each takes, of those that only some models do."""


class Estimator(Protocol):
    def fit(self, X: Any, y: Any) -> Any: ...


@dataclass(frozen=True, kw_only=True)
class Options(Context):
    """`fit` describes them. A model keeps its own, so that it can be fitted again."""

    family: str | None = None
    link: str | None = None
    power: float | None = None
    theta: float | None = None
    weights: Any = None
    penalty: float | str | None = None
    l1_ratio: float | None = None
    standardize: bool | None = None
    k: int | None = None
    init: Any = None
    starts: int | None = None
    scale: str | None = None
    method: str | None = None
    rank: int | None = None
    smoothing: float | None = None
    estimator: Estimator | None = None
    unseen: str = "error"
    max_iter: int | None = None
    tol: float | None = None

    @classmethod
    def of(cls, owner: str, formula: object, given: Mapping[str, Any]) -> Self:
        require_known(owner, given, [field.name for field in fields(cls)])
        return context_of(formula, cls(**given))

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in (*_FOR_REGRESSION, "k", "starts", "scale", "method", "rank", "smoothing"):
            if not isinstance(value := getattr(self, name), str | Real | np.bool_ | None):
                hint = "; fit_path() takes several" * (name == "penalty")
                raise OptionError(
                    f"{name} must be a single value, not a {type(value).__name__}{hint}"
                )
        choose("choice for unseen=", self.unseen, UNSEEN)
        if self.family != "multinomial":
            family_named(self.family or "gaussian", self.link, self.power, self.theta)
        elif (self.link or "logit", self.power, self.theta) != ("logit", None, None):
            raise OptionError("the multinomial family takes no link=, power= or theta=")
        if self.penalty is not None and self.penalty != "cv" and self.penalty != 0:
            positive('penalty, unless "cv" or 0,', self.penalty)
        if self.l1_ratio is not None:
            between("l1_ratio", self.l1_ratio, 0, 1)
        if self.standardize not in (None, True, False):
            raise OptionError(f"standardize must be True or False, not {self.standardize!r}")
        for name in ("k", "starts", "max_iter"):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name), 1)
        between("starts", self.starts or 1, 1, _MOST_STARTS)
        between("tol", 0 if self.tol is None else self.tol, 0, 1)
        if self.scale is not None:
            method_named(self.scale)
        if self.method is not None:
            choose("method", self.method, METHODS)
        if self.rank is not None:
            between("rank", whole_number("rank", self.rank, 1), 1, _MOST_RANK)
        if self.smoothing is not None:
            positive("smoothing", self.smoothing)

    @property
    def is_for_learner(self) -> bool:
        return self.method is not None or self.estimator is not None

    def require_purpose(self, clustering: bool) -> None:
        """Refuse the options of the other kind of model."""
        for name in (
            (*_FOR_REGRESSION, "method", "rank", "smoothing") if clustering else _FOR_CLUSTERING
        ):
            if getattr(self, name) is not None:
                needs = "with a response" if clustering else "with no response, such as '~ x + z'"
                raise OptionError(f"{name}= is for a formula {needs}")

    def conflicts(self, clustering: bool) -> dict[str, str]:
        """By name, the options that are only of use with another, or without it."""
        found = {}
        if self.is_for_learner:
            owner = f"method={self.method!r}" if self.estimator is None else "estimator="
            taken = (
                ("method", *METHODS[self.method]) if self.method and self.estimator is None else ()
            )
            for name in (*_FOR_REGRESSION, *_FOR_CLUSTERING, "method", "rank", "smoothing"):
                if name not in taken and getattr(self, name) is not None:
                    found[name] = f"{name}= is not an option of {owner}"
            if self.penalty in (0, "cv"):
                found.setdefault("penalty", f"{owner} needs a number above 0 for penalty=")
            return found
        for name, method in ("rank", "als"), ("smoothing", "naive_bayes"):
            if getattr(self, name) is not None:
                found[name] = f"{name}= is for method={method!r}"
        if clustering and self.k is None and self.init is None:
            found["k"] = (
                "the formula has no response; put one before the '~', or give k= for k-means"
            )
        if self.init is not None and self.starts not in (None, 1):
            found["starts"] = "init= gives the one start, so starts= cannot be used with it"
        for name in "l1_ratio", "standardize":
            if not clustering and self.penalty is None and getattr(self, name) is not None:
                found[name] = f"{name}= shapes a penalty, so it needs penalty="
        return found

    def stopping(self, usual: Stopping) -> Stopping:
        return Stopping(
            tol=usual.tol if self.tol is None else self.tol,
            max_iter=self.max_iter or usual.max_iter,
        )

    def attached_to(self, table: Table) -> Self:
        """With the weights as a column's name, so that no rows are kept."""
        if self.weights is None or isinstance(self.weights, str):
            return self
        table.add(WEIGHTS, self.weights)
        return replace(self, weights=WEIGHTS)

    def to_plain(self) -> dict[str, Any]:
        """What a model was asked for, without what belongs to one process."""
        given = {x.name: getattr(self, x.name) for x in fields(self) if x.name not in _NOT_SAVED}
        constants = named_constants(self.params, ()) if self.params else {}
        params = {name: to_plain(constants[name]) for name in self.params or ()}
        return {name: to_plain(x) for name, x in given.items() if x is not None} | {
            "params": params
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        params = {
            name: from_plain(tuple[Scalar, ...] if isinstance(value, list) else Scalar, value)  # type: ignore[arg-type]
            for name, value in dict(plain["params"]).items()
        }
        return cls(
            **{name: x for name, x in dict(plain).items() if name not in _NOT_SAVED},
            params=params or None,
        )


def context_of(formula: object, given: C) -> C:
    """A `Formula` brings its own constants, functions and limits, unless others are given."""
    if not isinstance(formula, Formula):
        return given
    return replace(
        given,
        params=formula.params if given.params is None else given.params,
        functions=formula.functions if given.functions is None else given.functions,
        limits=formula.limits if given.limits is DEFAULT_LIMITS else given.limits,
    )
