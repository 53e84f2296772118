"""From a file's bytes to something that scores blocks of rows."""

from collections.abc import Callable
from functools import partial
from xml.etree.ElementTree import Element

import numpy as np

from tildefit.pmml.bayes import naive_bayes_model
from tildefit.pmml.clustering import clustering_model
from tildefit.pmml.elements import attribute, by_name, child, is_set, parse, unsupported
from tildefit.pmml.general_regression import general_regression_model
from tildefit.pmml.inputs import Domain
from tildefit.pmml.outputs import Outputs, in_target_type, is_computed, with_targets
from tildefit.pmml.program import Program, input_name
from tildefit.pmml.regression import regression_model
from tildefit.pmml.scope import Document, Scope, use_of
from tildefit.pmml.scores import Outcome
from tildefit.pmml.scoring import Scorer
from tildefit.pmml.segments import mining_model
from tildefit.pmml.trees import tree_model
from tildefit.pmml.values import type_of
from tildefit.pmml.vocabulary import DESCRIPTIONS, MODELS, require_known
from tildefit.runtime.errors import Error, FileError, LimitError
from tildefit.runtime.libraries import pa
from tildefit.runtime.limits import Limits
from tildefit.tables.decoding import store
from tildefit.tables.table import Rows

MEMORY_PER_BYTE = 25  # of a file, while it is parsed and compiled

_VERSIONS = ("3.0", "3.1", "3.2", "4.0", "4.1", "4.2", "4.3", "4.4")
_DICTIONARIES = ("DataDictionary", "TransformationDictionary")


def read(content: bytes, limits: Limits) -> Scorer:
    root = parse(content)
    try:
        with np.errstate(all="ignore"):
            scorer = _compiled(root, Program(limits))
            _try_out(scorer)
    except RecursionError:
        raise LimitError("its expressions or predicates are nested too deeply") from None
    return scorer


def model_of(root: Element) -> Element:
    """The first that is meant for scoring."""
    if root.tag != "PMML":
        raise FileError(f"its root is <{root.tag:.80}>, not <PMML>")
    if root.get("version", "4.4")[:3] not in _VERSIONS:
        raise unsupported(root, "version")
    models = [x for x in root if x.tag not in (*DESCRIPTIONS, *_DICTIONARIES)]
    if (model := next((x for x in models if is_set(x, "isScorable", True)), None)) is None:
        raise FileError('it has no model, or only ones with isScorable="false"')
    if model.tag not in MODELS:
        raise unsupported(model)
    return model


def _compiled(root: Element, program: Program) -> Scorer:
    model = model_of(root)
    for item in (model, child(root, "DataDictionary"), *root.iterfind(_DICTIONARIES[1])):
        require_known(item)
    columns, functions = (
        by_name(root.findall(path)) for path in ("*/DataField", "*/DefineFunction")
    )
    scope = Scope(document := Document(program, columns, functions))
    scope.enter(model, root.findall("TransformationDictionary/DerivedField"))
    outcome = _compile_model(model, scope)

    outputs, left_out, declared = {}, [], Outputs(model, scope, outcome)
    chained = model.iterfind(
        "Segmentation[@multipleModelMethod='modelChain']/*/*/Output/OutputField"
    )
    for name, item in ({attribute(x, "name"): x for x in chained} | declared.items).items():
        try:
            found = declared.scope[name]
        except FileError as error:
            if is_computed(item):
                raise
            left_out.append(error.message)
            continue
        if is_set(item, "isFinalResult", True):
            outputs[name] = program.define(found.node), found.type

    schema = child(model, "MiningSchema").iterfind("MiningField")
    active = [x.attrib["name"] for x in schema if use_of(x) == "active"]
    for name in active:
        scope[name]
    reached = program.reached([outcome.step, *(step for step, _ in outputs.values())])
    names = dict.fromkeys([*active, *(x for x in columns if input_name(x) in reached)])
    domains = {
        x: Domain(columns[x], type_of(columns[x], "double")) for x in names if x in document.gates
    }
    gates = {name: document.gates[name] for name in domains if input_name(name) in reached}
    return Scorer(model.tag, program, outcome, scope.target, domains, gates, outputs, left_out)


def _compile_model(model: Element, scope: Scope) -> Outcome:
    outcome = with_targets(model, scope, _READERS[model.tag](model, scope))
    return in_target_type(model, scope, outcome)


_READERS: dict[str, Callable[[Element, Scope], Outcome]] = {
    "RegressionModel": regression_model,
    "GeneralRegressionModel": general_regression_model,
    "ClusteringModel": clustering_model,
    "TreeModel": tree_model,
    "NaiveBayesModel": naive_bayes_model,
    "MiningModel": partial(mining_model, _compile_model),
}


def _try_out(scorer: Scorer) -> None:
    """On no rows, so that a bad pattern or constant is refused now, and not while scoring."""
    columns = {name: role.impose(np.empty(0)) for name, role in scorer.roles.items()}
    try:
        for zone in {role.zone for role in scorer.roles.values()} - {None}:
            store(pa.array([], pa.timestamp("s", zone)))
        next(scorer.runs(Rows(0, 0, columns), with_outputs=True))
    except (FileError, LimitError):
        raise
    except (ValueError, TypeError, OverflowError) as error:
        cause = error.message if isinstance(error, Error) else str(error)
        raise FileError(f"one of its expressions cannot be evaluated: {cause:.200}") from None
