"""scikit-learn estimators that take a formula.

>>> from sklearn.base import clone
>>> regressor = clone(FormulaRegressor("~ log(x0)")).fit([[1], [10], [100]], [0, 1, 2])
>>> regressor.predict([[1000]]).round(6).tolist()
[3.0]
"""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, Self

import numpy as np
import pandas as pd

from tildefit.fitting import fit_with
from tildefit.formula.design import Design, ModelMatrix
from tildefit.formula.evaluator import columns_of
from tildefit.formula.parser import Sides, parse_formula
from tildefit.formula.syntax import Name
from tildefit.formula.terms import is_offset
from tildefit.formula.training import train
from tildefit.formula_text import Formula, text_of
from tildefit.glm import GLM
from tildefit.options import Options
from tildefit.runtime.arrays import Floats, Ints
from tildefit.runtime.errors import DataError, Error, FormulaError, OptionError, without_warnings
from tildefit.runtime.limits import Limits
from tildefit.tables.decoding import is_from
from tildefit.tables.table import Table


class MissingExtra(Error, ImportError):
    """scikit-learn is not installed."""


try:
    from sklearn.base import (
        BaseEstimator,
        ClassifierMixin,
        ClusterMixin,
        RegressorMixin,
        TransformerMixin,
    )
    from sklearn.utils.validation import check_is_fitted
except ImportError as error:
    raise MissingExtra(
        "tildefit.sklearn needs scikit-learn: pip install 'tildefit[sklearn]'"
    ) from error

__all__ = ["FormulaClassifier", "FormulaKMeans", "FormulaRegressor", "FormulaTransformer"]


# A dataclass writes the constructor that scikit-learn asks for, which only stores its arguments.
@dataclass(eq=False, repr=False)
class _Estimator(BaseEstimator):  # type: ignore[misc]
    formula: str | Formula = "~ ."
    _: KW_ONLY
    unseen: str = "error"
    params: Mapping[str, Any] | None = None
    functions: Mapping[str, Callable[..., Any]] | None = None
    seed: int = 0
    threads: int | None = None
    limits: Limits | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _options(self, sample_weight: Any = None, **changes: Any) -> Options:
        own = {x.name: getattr(self, x.name, None) for x in fields(Options)} | changes
        if sample_weight is not None:
            if own["weights"] is not None:
                raise OptionError("give weights= or sample_weight=, not both")
            own["weights"] = np.asarray(sample_weight)
        given = {name: value for name, value in own.items() if value is not None}
        return Options.of(type(self).__name__, self.formula, given)

    def _sides(self) -> Sides:
        return parse_formula(text_of(self.formula), self._options().limits)

    def _training_table(self, X: Any) -> Table:
        """An array's columns are `x0`, `x1` and so on. A sparse matrix is the one column `x`."""
        self.__dict__.pop("feature_names_in_", None)
        self._is_one_matrix = is_from("scipy", X)
        if _has_names(X):
            table = Table(X)
            self.feature_names_in_ = np.array(table.names, dtype=object)
        else:
            table = Table({"x": X} if self._is_one_matrix else _named(X, None))
        self.n_features_in_ = X.shape[1] if self._is_one_matrix else len(table.names)
        return table

    def _new_data(self, X: Any) -> Any:
        """Columns go by name or, if they have none, by their position in training."""
        check_is_fitted(self, "design_")
        if _has_names(X):
            return X
        if self._is_one_matrix:
            return {"x": X if is_from("scipy", X) else np.asarray(X)}
        unnamed = _numbered(self.n_features_in_)
        return _named(X, list(getattr(self, "feature_names_in_", unnamed)))

    def _whole_matrix(self, X: Any, response: bool = False) -> ModelMatrix:
        """With every row, since one that was dropped would put the rest out of line with `y`."""
        data = self._new_data(X)
        design: Design = self.design_
        with without_warnings():
            matrix: ModelMatrix = design.transform(
                data, response=response, unseen=self.unseen, threads=self.threads
            )
        _require_all(np.bincount(matrix.rows, minlength=Table(data).rows) > 0)
        return matrix


@dataclass(eq=False, repr=False, kw_only=True)
class FormulaTransformer(TransformerMixin, _Estimator):  # type: ignore[misc]
    """The design matrix of the formula's right side. A left side only keeps columns out of `.`.

    `drop_intercept` leaves out the column of ones, and codes the factors as if it were there.
    """

    drop_intercept: bool = False
    sparse_output: bool = True

    def fit(self, X: Any, y: Any = None) -> Self:
        table, options, (left, right) = self._training_table(X), self._options(), self._sides()
        if offset := next(filter(is_offset, right.walk()), None):
            raise FormulaError("a transformer cannot pass an offset on", offset.span)
        text = text_of(self.formula)
        if left:
            text = text[left.span.end :].rjust(len(text))  # so that errors keep their positions
            for name in columns_of([left]):
                table.set_aside(name)
        with options.watched():
            self.design_ = Design(train(text, table, options).encoder)
        return self

    def transform(self, X: Any) -> Any:
        """A row for each row of `X`. An incomplete one is an error."""
        matrix = self._whole_matrix(X).X
        matrix = matrix[:, 1:] if self._skipped() else matrix
        return matrix if self.sparse_output else matrix.toarray()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self, "design_")
        return np.array(self.design_.columns[self._skipped() :], dtype=object)

    def _skipped(self) -> int:
        return int(self.drop_intercept and self.design_._encoder.schema.intercept)


@dataclass(eq=False, repr=False, kw_only=True)
class _Fitter(_Estimator):
    weights: str | None = None
    max_iter: int | None = None
    tol: float | None = None

    def _fit(self, text: str, table: Table, options: Options) -> None:
        self.model_ = fit_with(text, table, options)
        self.design_, self.n_iter_ = self.model_.design, self.model_.iterations


@dataclass(eq=False, repr=False, kw_only=True)
class _Supervised(_Fitter):
    link: str | None = None
    penalty: float | str | None = None
    l1_ratio: float | None = None
    standardize: bool | None = None

    def _fit_response(self, X: Any, y: Any, options: Options, wrap: str = "{}") -> None:
        """`y` joins the table, so that it loses the same incomplete rows."""
        table, text, (left, right) = self._training_table(X), text_of(self.formula), self._sides()
        y = None if y is None else _vector(y, table.rows)
        if left:
            response, rest = text[: left.span.end], text[left.span.end :]
            if y is not None and isinstance(left, Name):
                table.add(left.name, y)
            elif y is not None and not any(map(table.has, columns_of([left]))):
                raise _conflict(left.label)
        elif y is None:
            raise FormulaError("there is no response; put one before the '~', or pass y")
        else:
            response, rest = "y", f" {text}"
            taken = {*table.names, *columns_of([right]), *(options.params or ())}
            while response in taken:
                response += "_"
            table.add(response, y)
        self._fit(wrap.format(response) + rest, table, options)
        if left and y is not None and not isinstance(left, Name):
            self._require_same_response(X, y, left.label)

    def _require_same_response(self, X: Any, y: np.ndarray, label: str) -> None:
        """Or else `log(price) ~ x` would be scored against the prices themselves."""
        with without_warnings():
            matrix = self.design_.transform(self._new_data(X), response=True)
        fitted, given = self._observed(matrix), y[matrix.rows]
        are_floats = fitted.dtype.kind == given.dtype.kind == "f"
        if not (np.allclose(fitted, given) if are_floats else (fitted == given).all()):
            raise _conflict(label)

    def _observed(self, matrix: ModelMatrix) -> np.ndarray:
        """The left side, in the units of `predict`."""
        raise NotImplementedError

    def _target(self, X: Any, y: Any) -> Any:
        return self._observed(self._whole_matrix(X, response=True)) if y is None else y


@dataclass(eq=False, repr=False, kw_only=True)
class FormulaRegressor(RegressorMixin, _Supervised):  # type: ignore[misc]
    """A GLM, which is `model_` once fitted. The options are those of `tildefit.fit`."""

    family: str = "gaussian"
    power: float | None = None
    theta: float | None = None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        self._fit_response(X, y, self._options(sample_weight))
        if not isinstance(self.model_, GLM):
            raise OptionError("the response has several classes; use FormulaClassifier")
        return self

    def predict(self, X: Any) -> Floats:
        """The mean of each row. An incomplete one gets NaN."""
        data = self._new_data(X)
        return np.array(self.model_.predict(data))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R², against `y` or else the formula's left side."""
        return float(super().score(X, self._target(X, y), sample_weight))

    def _observed(self, matrix: ModelMatrix) -> Floats:
        y = np.asarray(matrix.y)
        return y if y.ndim == 1 else y[:, 0] / y.sum(axis=1)


@dataclass(eq=False, repr=False, kw_only=True)
class FormulaClassifier(ClassifierMixin, _Supervised):  # type: ignore[misc]
    """A binomial model for two classes and a multinomial for more, which is `model_` once fitted.

    The options are those of `tildefit.fit`.
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        is_binomial = self.link or any(map(is_offset, self._sides().right.walk()))
        options = self._options(sample_weight, family="binomial" if is_binomial else None)
        self._fit_response(X, y, options, "F({})")  # numbers are classes too
        self.classes_ = np.sort(self._labels())
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Rows by `classes_`. An incomplete row gets NaN."""
        data = self._new_data(X)
        if isinstance(self.model_, GLM):
            event = self.model_.predict(data).to_numpy()
            chances = np.column_stack([1 - event, event])
        else:
            chances = self.model_.predict_proba(data).to_numpy()
        return chances[:, np.argsort(self._labels())]

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row. An incomplete one is an error."""
        chances = self.predict_proba(X)
        _require_all(~np.isnan(chances[:, 0]))
        return np.asarray(self.classes_[chances.argmax(axis=1)])

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy, against `y` or else the formula's left side."""
        return float(super().score(X, self._target(X, y), sample_weight))

    def _labels(self) -> np.ndarray:
        """In the model's order, which a categorical column can make other than sorted."""
        return pd.Series(self.model_._classes).to_numpy()

    def _observed(self, matrix: ModelMatrix) -> np.ndarray:
        return self._labels()[np.asarray(matrix.y, np.intp)]


@dataclass(eq=False, repr=False, kw_only=True)
class FormulaKMeans(TransformerMixin, ClusterMixin, _Fitter):  # type: ignore[misc]
    """k-means, which is `model_` once fitted. The options are those of `tildefit.fit`."""

    k: int | None = None
    init: Any = None
    starts: int | None = None
    scale: str | None = None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        if left := self._sides().left:
            raise FormulaError("k-means takes a formula with no response", left.span)
        self._fit(text_of(self.formula), self._training_table(X), self._options(sample_weight))
        self.labels_, self.inertia_ = self.predict(X), self.model_.inertia
        self.cluster_centers_ = self.model_.centers.to_numpy()
        return self

    def predict(self, X: Any) -> Ints:
        """The nearest cluster of each row. An incomplete one gets -1, as noise does elsewhere."""
        data = self._new_data(X)
        return np.array(self.model_.predict(data).fillna(-1), np.int64)

    def transform(self, X: Any) -> Floats:
        """Rows by clusters: the distance to each center."""
        data = self._new_data(X)
        return np.array(self.model_.distances(data))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of these rows."""
        squares = np.asarray(self.transform(X)).min(axis=1) ** 2
        _require_all(~np.isnan(squares))
        return -float(np.sum(squares * (1 if sample_weight is None else np.asarray(sample_weight))))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self, "design_")
        return np.array([f"cluster{number}" for number in range(self.model_.k)], dtype=object)


def _has_names(X: Any) -> bool:
    if isinstance(X, pd.DataFrame):
        return any(isinstance(label, str) for label in X.columns)
    is_array = isinstance(X, list | tuple) or hasattr(X, "__array__") or is_from("scipy", X)
    return not is_array or hasattr(X, "columns")


def _numbered(count: int) -> list[str]:
    return [f"x{number}" for number in range(count)]


def _named(X: Any, names: list[str] | None) -> Any:
    if is_from("scipy", X):
        X = X.toarray()
    elif not isinstance(X, pd.DataFrame):
        X = np.asarray(X, dtype=None if isinstance(X, np.ndarray) else object)
    if X.ndim != 2:
        raise DataError(f"X must have rows and columns, and its shape is {X.shape}")
    if names is not None and len(names) != X.shape[1]:
        raise DataError(f"X has {X.shape[1]} columns, and had {len(names)} in training")
    return pd.DataFrame(X, copy=False).set_axis(names or _numbered(X.shape[1]), axis=1)


def _vector(y: Any, rows: int) -> np.ndarray:
    """By position, as scikit-learn has it, whatever the index."""
    values = np.asarray(y)
    if values.shape not in ((rows,), (rows, 1)):
        raise DataError(f"y must have {rows:,} values, one a row, and its shape is {values.shape}")
    return values.ravel()


def _conflict(label: str) -> Error:
    return OptionError(
        f"y is not {label} as X gives it; leave out either y or the formula's left side"
    )


def _require_all(is_usable: np.ndarray) -> None:
    if not is_usable.all():
        row = int(is_usable.argmin())
        raise DataError(
            f"row {row} (from 0) has a missing or undefined value, or an unseen level;"
            " fill it in first, or use addNA(), ifelse(is.na()) or pool() in the formula",
            row=row,
        )
