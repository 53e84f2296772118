"""Every element and attribute that the reader knows. Anything else might change a score.

An attribute that is listed either takes effect, or only describes.
"""

from xml.etree.ElementTree import Element

from tildefit.pmml.elements import described, unsupported

MODELS = (
    "RegressionModel",
    "GeneralRegressionModel",
    "ClusteringModel",
    "TreeModel",
    "NaiveBayesModel",
    "MiningModel",
)
EXPRESSIONS = (
    "Apply",
    "Constant",
    "FieldRef",
    "NormContinuous",
    "NormDiscrete",
    "Discretize",
    "MapValues",
)
PREDICATES = ("SimplePredicate", "SimpleSetPredicate", "CompoundPredicate", "True", "False")
DISTANCES = ("squaredEuclidean", "euclidean", "cityBlock", "chebychev", "minkowski")
SIMILARITIES = ("simpleMatching", "jaccard", "tanimoto", "binarySimilarity")
DESCRIPTIONS = frozenset(
    {
        *("Extension", "Header", "MiningBuildTask", "Taxonomy", "Decisions", "Partition"),
        *("ModelStats", "ModelExplanation", "ModelVerification"),
        *("PCovMatrix", "Covariances", "KohonenMap"),
    }
)

_CHECKED_IF_USED = {"DerivedField", "DefineFunction", "OutputField", "row"}
_EXPRESSION, _PREDICATE = " ".join(EXPRESSIONS), " ".join(PREDICATES)
_MODEL = "modelName functionName algorithmName isScorable mathContext"
_PARTS = "MiningSchema Output Targets LocalTransformations"
_FIELD = "name displayName optype dataType"

# Attributes, then children.
_WORDS = {
    "DataDictionary": ("numberOfFields", "DataField"),
    "DataField": (f"{_FIELD} taxonomy isCyclic", "Value Interval"),
    "Value": ("value displayValue property", ""),
    "Interval": ("closure leftMargin rightMargin", ""),
    "Array": ("n type", ""),
    "TransformationDictionary": ("", "DerivedField DefineFunction"),
    "LocalTransformations": ("", "DerivedField"),
    "DerivedField": (_FIELD, f"{_EXPRESSION} Value Interval"),
    "DefineFunction": (_FIELD, f"{_EXPRESSION} ParameterField"),
    "ParameterField": (_FIELD, ""),
    "Apply": ("function mapMissingTo defaultValue invalidValueTreatment", _EXPRESSION),
    "Constant": ("dataType missing", ""),
    "FieldRef": ("field mapMissingTo", ""),
    "NormContinuous": ("field mapMissingTo outliers", "LinearNorm"),
    "LinearNorm": ("orig norm", ""),
    "NormDiscrete": ("field value method mapMissingTo", ""),
    "Discretize": ("field mapMissingTo defaultValue dataType", "DiscretizeBin"),
    "DiscretizeBin": ("binValue", "Interval"),
    "MapValues": ("outputColumn mapMissingTo defaultValue dataType", "FieldColumnPair InlineTable"),
    "FieldColumnPair": ("field column", ""),
    "InlineTable": ("", "row"),
    "MiningSchema": ("", "MiningField"),
    "MiningField": (
        "name usageType optype importance outliers lowValue highValue missingValueReplacement"
        " missingValueTreatment invalidValueTreatment invalidValueReplacement",
        "",
    ),
    "Targets": ("", "Target"),
    "Target": ("field optype castInteger min max rescaleConstant rescaleFactor", "TargetValue"),
    "TargetValue": ("value displayValue priorProbability defaultValue", ""),
    "Output": ("", "OutputField"),
    "OutputField": (
        f"{_FIELD} targetField feature value rank rankBasis rankOrder isMultiValued segmentId"
        " isFinalResult ruleFeature algorithm",
        f"{_EXPRESSION} Value",
    ),
    "True": ("", ""),
    "False": ("", ""),
    "SimplePredicate": ("field operator value", ""),
    "SimpleSetPredicate": ("field booleanOperator", "Array"),
    "CompoundPredicate": ("booleanOperator", _PREDICATE),
    "TreeModel": (
        f"{_MODEL} missingValueStrategy missingValuePenalty noTrueChildStrategy"
        " splitCharacteristic",
        f"{_PARTS} Node",
    ),
    "Node": ("id score recordCount defaultChild", f"{_PREDICATE} ScoreDistribution Node"),
    "ScoreDistribution": ("value recordCount confidence probability", ""),
    "MiningModel": (_MODEL, f"{_PARTS} Segmentation"),
    "Segmentation": ("multipleModelMethod missingPredictionTreatment missingThreshold", "Segment"),
    "Segment": ("id weight", f"{_PREDICATE} {' '.join(MODELS)}"),
    "RegressionModel": (
        f"{_MODEL} modelType targetFieldName normalizationMethod",
        f"{_PARTS} RegressionTable",
    ),
    "RegressionTable": (
        "intercept targetCategory",
        "NumericPredictor CategoricalPredictor PredictorTerm",
    ),
    "NumericPredictor": ("name exponent coefficient", ""),
    "CategoricalPredictor": ("name value coefficient", ""),
    "PredictorTerm": ("name coefficient", "FieldRef"),
    "GeneralRegressionModel": (
        f"{_MODEL} targetVariableName modelType targetReferenceCategory cumulativeLink linkFunction"
        " linkParameter trialsVariable trialsValue distribution distParameter offsetVariable"
        " offsetValue modelDF",
        f"{_PARTS} ParameterList FactorList CovariateList PPMatrix ParamMatrix",
    ),
    "ParameterList": ("", "Parameter"),
    "Parameter": ("name label referencePoint", ""),
    "FactorList": ("", "Predictor"),
    "CovariateList": ("", "Predictor"),
    "Predictor": ("name contrastMatrixType", "Categories Matrix"),
    "Categories": ("", "Category"),
    "Category": ("value", ""),
    "Matrix": ("kind nbRows nbCols", "Array"),
    "PPMatrix": ("", "PPCell"),
    "PPCell": ("value predictorName parameterName targetCategory", ""),
    "ParamMatrix": ("", "PCell"),
    "PCell": ("targetCategory parameterName beta df", ""),
    "ClusteringModel": (
        f"{_MODEL} modelClass numberOfClusters",
        f"{_PARTS} ComparisonMeasure ClusteringField MissingValueWeights Cluster",
    ),
    "ComparisonMeasure": (
        "kind compareFunction minimum maximum",
        " ".join(DISTANCES + SIMILARITIES),
    ),
    **dict.fromkeys(DISTANCES + SIMILARITIES, ("", "")),
    "minkowski": ("p-parameter", ""),
    "binarySimilarity": (
        " ".join(f"{x}{cell}-parameter" for x in "cd" for cell in ("00", "01", "10", "11")),
        "",
    ),
    "ClusteringField": ("field isCenterField fieldWeight similarityScale compareFunction", ""),
    "MissingValueWeights": ("", "Array"),
    "Cluster": ("id name size", "Array"),
    "NaiveBayesModel": (f"{_MODEL} threshold", f"{_PARTS} BayesInputs BayesOutput"),
    "BayesInputs": ("", "BayesInput"),
    "BayesInput": ("fieldName", "TargetValueStats DerivedField PairCounts"),
    "BayesOutput": ("fieldName", "TargetValueCounts"),
    "PairCounts": ("value", "TargetValueCounts"),
    "TargetValueCounts": ("", "TargetValueCount"),
    "TargetValueCount": ("value count", ""),
    "TargetValueStats": ("", "TargetValueStat"),
    "TargetValueStat": ("value", "GaussianDistribution PoissonDistribution"),
    "GaussianDistribution": ("mean variance", ""),
    "PoissonDistribution": ("mean", ""),
}
_KNOWN = {tag: (set(keys.split()), set(inner.split())) for tag, (keys, inner) in _WORDS.items()}
_ONCE_EXTENSIONS = {
    "x-mathContext",
    "x-invalidValueReplacement",
    "x-missingPredictionTreatment",
    "x-missingThreshold",
    "x-missing",
}


def require_known(root: Element) -> None:
    """Refuse the first unknown word in an element, short of the definitions within it."""
    pending = [root]
    while pending:
        item = pending.pop()
        keys, tags = _KNOWN[item.tag]
        if not keys.issuperset(item.attrib):
            for key in sorted(item.attrib.keys() - keys):
                if not (key.startswith("{") or (key in _ONCE_EXTENSIONS and key[2:] in keys)):
                    raise unsupported(item, key)
        for inner in item:
            if inner.tag not in tags:
                if inner.tag not in DESCRIPTIONS:
                    raise unsupported(inner, where=f"in {described(item)}")
            elif inner.tag not in _CHECKED_IF_USED:
                pending.append(inner)
