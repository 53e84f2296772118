"""Fitting by `method=` or by `estimator=`."""

from dataclasses import replace
from typing import Any

import numpy as np

from tildefit.classifier import Classifier
from tildefit.external import External, labels_of, refusal
from tildefit.formula.design import written_out
from tildefit.formula.parser import parse_formula
from tildefit.formula.training import train
from tildefit.options import Options
from tildefit.recommender import Recommender
from tildefit.regression import classes_of
from tildefit.runtime.errors import ConvergenceWarning, FormulaError, OptionError, warn
from tildefit.runtime.threads import serial_blas
from tildefit.stats.als import fit_als
from tildefit.stats.linear_classifiers import fit_naive_bayes, fit_svm
from tildefit.stats.newton import Stopping
from tildefit.stats.response import with_positive_weights
from tildefit.tables.opening import cluster_of
from tildefit.tables.table import Table

_RANK, _ALS_PENALTY, _ALS_STOPPING = 10, 0.1, Stopping(tol=1e-4, max_iter=10)


def fit_learner(text: str, table: Table, options: Options) -> Any:
    options, has_response = options.attached_to(table), parse_formula(text, options.limits).left
    if options.estimator is not None:
        return _fit_estimator(text, table, options)
    if not has_response:
        raise FormulaError(f"method={options.method!r} needs a response to the left of '~'")
    with serial_blas(), np.errstate(all="ignore"):
        return (_fit_ratings if options.method == "als" else _fit_classifier)(text, table, options)


def _fit_classifier(text: str, table: Table, options: Options) -> Classifier:
    is_bayes = options.method == "naive_bayes"
    encoder, frames, rows, dropped = train(
        text, table, options, options.weights, one_hot=is_bayes, classes=True
    )
    if encoder.schema.offsets or not encoder.schema.terms:
        raise FormulaError(f"method={options.method!r} needs a term, and can use no offset")
    encoded = encoder.encode(frames, rows)
    classes = classes_of(encoder.schema, encoded, options.limits)
    if is_bayes:
        solution = fit_naive_bayes(encoded, classes, options.smoothing or 1.0)
    else:
        shape = float(options.penalty or 0), options.l1_ratio or 0.0, bool(options.standardize)
        solution = fit_svm(
            encoded, classes, *shape, options.stopping(Stopping(tol=1e-4)), options.limits
        )
    if not solution.converged:
        warn("the fit did not converge; raise max_iter or the penalty", ConvergenceWarning)
    return Classifier(encoder, options, dropped, solution)


def _fit_ratings(text: str, table: Table, options: Options) -> Recommender:
    encoder, frames, rows, dropped = train(
        text, table, options, options.weights, one_hot=True, identifiers=True
    )
    schema, rank = encoder.schema, options.rank or _RANK
    assert schema.response
    is_number = not (schema.response.levels or schema.response.suffixes)
    if schema.interactions != ((0,), (1,)) or schema.offsets or not is_number:
        raise FormulaError(
            "method='als' takes a number and two terms, as in 'rating ~ user + item'"
        )
    # The equations of one side, and those of the few blocks that wait to be added to them.
    members = max(x.size for x in schema.variables)
    cells = (members + min(4 * members, 2**19)) * (rank + 2) * (rank + 3) // 2
    options.limits.check("memory", 8 * cells, f"rank {rank} would take {{}}")
    encoded = encoder.encode(frames, rows, fused=False)
    penalty, stopping = float(options.penalty or _ALS_PENALTY), options.stopping(_ALS_STOPPING)
    solution = fit_als(encoded, rank, penalty, options.seed, stopping)
    return Recommender(encoder, options, dropped, solution)


def _fit_estimator(text: str, table: Table, options: Options) -> External:
    try:
        from sklearn.base import clone, is_classifier
    except ImportError:
        raise OptionError("estimator= needs scikit-learn: install tildefit[sklearn]") from None
    if cluster_of(table):
        raise OptionError("an estimator works in memory; collect the data first")
    try:
        estimator = clone(options.estimator)
        estimator.get_params()  # `clone` also takes a list of them
        classifies = is_classifier(estimator)
    except (TypeError, AttributeError) as error:
        raise OptionError(f"estimator must be a scikit-learn estimator: {error}") from None
    encoder, frames, rows, dropped = train(
        text, table, options, options.weights, one_hot=True, classes=classifies
    )
    if encoder.schema.offsets:
        raise FormulaError("an estimator can use no offset")
    if (response := encoder.schema.response) and response.levels and not classifies:
        raise OptionError(
            f"{response.label} is a factor, and {type(estimator).__name__} is not a classifier"
        )
    matrix, more = written_out(encoder, table, frames, rows, True, "error"), {}
    if options.weights:
        encoded = encoder.encode(frames, rows)
        with_positive_weights(encoded)  # for its checks
        more["sample_weight"] = np.concatenate(list(encoded.batches.each(lambda x: x.weights)))
    y = (
        labels_of(response.levels)[matrix.y.astype(np.intp)]
        if response and response.levels
        else matrix.y
    )
    try:
        estimator.fit(matrix.X, y, **more)
    except (TypeError, ValueError) as error:
        raise refusal(estimator, error) from error
    used = int(np.count_nonzero(more["sample_weight"])) if more else rows
    return External(encoder, replace(options, estimator=clone(estimator)), dropped, estimator, used)
