"""A formula's expressions as PMML's: operator by operator, by a recipe, or as a table."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from tildefit.formula.checking import on_no_rows
from tildefit.formula.evaluator import Expression, Functions, columns_of, folded, setting
from tildefit.formula.functions import FUNCTIONS
from tildefit.formula.functions.distributions import Ranged
from tildefit.formula.functions.kinds import moments
from tildefit.formula.functions.operators import OPERATORS
from tildefit.formula.parser import parse_expression
from tildefit.formula.syntax import (
    Call,
    Chain,
    Group,
    Learned,
    Literal,
    Name,
    Node,
    Prefix,
    ungrouped,
)
from tildefit.pmml import writing_expressions as pmml
from tildefit.pmml.builtins import RELATION_NAMES
from tildefit.pmml.recipes import RECIPES
from tildefit.pmml.writing_bases import polynomials, splines
from tildefit.pmml.writing_expressions import Written, constant, refusal
from tildefit.pmml.writing_fields import FieldBook
from tildefit.pmml.writing_levels import Tabulator, results_of
from tildefit.pmml.writing_times import clock_text
from tildefit.runtime.limits import DEFAULT_LIMITS
from tildefit.tables.columns import Column, Factor, Level, Times
from tildefit.tables.levels import as_texts, spell_times
from tildefit.tables.roles import Role
from tildefit.tables.table import Rows

_ARITHMETIC = {"+": "+", "-": "-", "*": "*", "/": "/", "%%": "modulo", "^": "pow"}
_FACTORS = ("factor", "as.factor", "F")
_UNCHANGED = ("I", "offset", "relevel", "C", "as.character")
_TYPES = {"number": "double", "logical": "boolean"}


@cache
def _recipe(name: str) -> Node:
    return parse_expression(RECIPES[name], DEFAULT_LIMITS)


def _scalar(node: Literal) -> Level | None:
    return node.value[0] if isinstance(node.value, tuple) else node.value


def _needs_care(operator: str, x: float | None, y: float | None) -> bool:
    """Whether PMML's own operator could differ from ours. An operand that varies is None."""
    if operator == "^":
        return x in (None, 1) and y in (None, 0)
    return operator in ("%%", "%/%") and (y is None or y % 1 != 0)


@dataclass(frozen=True)
class Translator:
    """Writes one of a formula's expressions, or a recipe that it calls for."""

    book: FieldBook
    roles: Mapping[str, Role]
    functions: Functions
    types: Mapping[str, str]
    """For a column whose role does not settle its type."""
    tabulated: Tabulator
    given: Mapping[str, Written] | None = None
    """The arguments, within a recipe."""

    def several(self, node: Node) -> list[Written]:
        """An expression's one value, or a matrix's several."""
        match node := ungrouped(node):
            case Name(name=name) if self.roles[name].kind == "matrix":
                return self.book.matrix(name, self.roles[name].width)
            case Call(function="I"):
                return self.several(node.arguments[0])
            case Call(function="cbind" | "poly" | "bs" | "ns") if self._is_built_in(node):
                arguments, settings = self._bound(node)
                columns = [self.book.named(self.number(x)) for _, x in arguments]
                if node.function == "cbind":
                    return columns
                basis = polynomials if node.function == "poly" else splines
                return basis(self.book, columns[0], settings)
        return [self.one(node)]

    def one(self, node: Node) -> Written:
        match node:
            case Name(name=name) if self.given is not None:
                return constant(math.pi) if name == "pi" else self.given[name]
            case Name(name=name) if self.roles[name].kind == "time":
                return clock_text(self.book, name, self.roles[name].zone)
            case Name(name=name) if self.roles[name].kind != "matrix":
                type_ = self.types.get(name) or _TYPES.get(self.roles[name].kind, "string")
                return self.book.column(name, type_)
            case Literal():
                return constant(_scalar(node))
            case Group():
                return self.one(node.inner)
            case Prefix(operator="!"):
                return self.book.call("not", self.truth(node.operand), type_="boolean")
            case Prefix():
                sign = constant(-1 if node.operator == "-" else 1)
                return self.book.call("*", sign, self.number(node.operand))
            case Chain():
                value = self.one(node.operands[0])
                for count, (operator, right) in enumerate(node.steps(), 1):
                    value = self._operation(operator, value, right, node)
                    value = value if count % 8 else self.book.named(value)  # keeps it shallow
                return value
            case Call() if self.given is not None and node.function not in FUNCTIONS:
                return self._within_recipe(node)
            case Call() if self._is_built_in(node):
                return self._call(node)
        raise refusal(f"{node.function}()" if isinstance(node, Call) else "a matrix here", node)

    def number(self, node: Node) -> Written:
        return self.book.as_number(self.one(node))

    def truth(self, node: Node) -> Written:
        return self._as_truth(self.one(node))

    def _as_truth(self, value: Written) -> Written:
        if value.type == "boolean":
            return value
        return self.book.call("notEqual", value, constant(0), type_="boolean")

    def _text(self, node: Node, written: Written | None = None) -> Written:
        """Given what was `written` for it already, nested calls take linear time."""
        if not isinstance(node, Literal):
            return self.tabulated.as_text(written or self.one(node))
        return constant(None if (value := _scalar(node)) is None else as_texts([value])[0])

    def _is_built_in(self, call: Call) -> bool:
        return self.given is not None or self.functions[call.function] is FUNCTIONS.get(
            call.function
        )

    def _example(self, node: Node) -> Column:
        """With no rows, for its kind and its levels."""
        if self.given is not None:
            return np.empty(0)
        return on_no_rows(Expression(node, self.functions), self.roles)

    def _operation(self, operator: str, left: Written, right: Node, chain: Chain) -> Written:
        if operator in (*_ARITHMETIC, "%/%"):
            return self._arithmetic(operator, self.book.as_number(left), self.number(right))
        if operator in RELATION_NAMES:
            return self._comparison(operator, left, right, chain)
        if operator == "%in%":
            if isinstance(self._example(chain.operands[0]), Times):
                raise refusal("%in% of dates; compare them with ==", chain)
            among = OPERATORS[operator]
            table = setting(right, among.parameters[1], operator)
            return self.tabulated(left, partial(among.evaluate, table=table), exact=True)
        return self._logic("or" if "|" in operator else "and", left, right)

    def _arithmetic(self, operator: str, x: Written, y: Written) -> Written:
        if self.given is None and _needs_care(operator, pmml.number_in(x), pmml.number_in(y)):
            return self._follow(f"general {operator}", {"x": x, "y": y})
        if operator in _ARITHMETIC:
            return self.book.call(_ARITHMETIC[operator], x, y)
        return self._follow(operator, {"x": x, "y": y})

    def _logic(self, function: str, left: Written, right: Node) -> Written:
        """One side can settle R's `&` and `|`, though the other is missing."""
        settles = function == "or"
        sides = [self.book.named(x) for x in (self._as_truth(left), self.truth(right))]
        leaning = pmml.every([self.book.or_else(x, not settles) for x in sides], function)
        otherwise = pmml.choose(self.book.present(sides), constant(not settles))
        branches = constant(settles), otherwise
        return pmml.choose(leaning, *(branches if settles else branches[::-1]))

    def _comparison(self, operator: str, left: Written, right: Node, chain: Chain) -> Written:
        nodes, sides = (chain.operands[0], right), [left, self.one(right)]
        is_ordering = operator not in ("==", "!=")
        for node, value, other in zip(nodes, sides, nodes[::-1], strict=True):
            is_plain = isinstance(other, Literal) and not isinstance(_scalar(other), str)
            if is_plain and value.type == "string" and not is_ordering:
                # Several texts spell one number or truth value.
                return self.tabulated(value, self._of_one(chain.with_children((node, other)), node))
        sides = self._comparable(chain, sides, is_ordering)
        return self.book.call(RELATION_NAMES[operator], *sides, type_="boolean")

    def _comparable(self, chain: Chain, sides: list[Written], ordering: bool) -> list[Written]:
        """The two sides as numbers, or as text."""
        nodes = chain.operands[0], chain.operands[-1]
        examples = [self._example(node) for node in nodes]
        by_rank = ordering and any(isinstance(x, Factor) for x in examples)
        if not by_rank and "string" not in (x.type for x in sides):
            return [self.book.as_number(x) for x in sides]
        if zones := [x.zone for x in examples if isinstance(x, Times)]:
            for place, node in enumerate(nodes):
                if isinstance(node, Literal):
                    moment = moments(examples[place], zones[0])
                    sides[place] = constant(spell_times(np.ravel(moment))[0])
            return [self._follow("days", {"x": side}) for side in sides]
        if all(node.varies() for node in nodes) and sides[0].type != sides[1].type:
            raise refusal("a comparison of text with numbers", chain)
        texts = list(map(self._text, nodes, sides))
        if not ordering:
            return texts
        scale = next(x for x in examples if isinstance(x, Factor) and x.ordered)
        ranks = dict(zip(as_texts(scale.levels), map(float, scale.sort_keys()), strict=True))
        return [self.book.mapped(text, ranks) for text in texts]  # type: ignore[arg-type]

    def _bound(self, call: Call) -> tuple[list[tuple[str, Node]], dict[str, Any]]:
        """The column arguments under their parameters' names, and every setting."""
        function = FUNCTIONS[call.function]
        bound = list(zip(function.bind(call), call.arguments, strict=True))
        settings = {x.name: x.default for x in function.parameters if x.kind.is_setting}
        settings |= {
            x.name: setting(node, x, call.function) for x, node in bound if x.kind.is_setting
        }
        bound.sort(key=lambda pair: function.parameters.index(pair[0]))
        return [(x.name, node) for x, node in bound if not x.kind.is_setting], settings

    def _call(self, call: Call) -> Written:
        if any(isinstance(x, Learned) for x in call.arguments):
            raise refusal("a reduction or a weighting of a matrix, such as svd()", call)
        name, (arguments, settings) = call.function, self._bound(call)
        nodes = [node for _, node in arguments]
        if name in _UNCHANGED or (name in _FACTORS and settings["levels"] is None):
            return self.one(nodes[0])
        if name in (*_FACTORS, "pool") or (name.startswith("as.") and settings["levels"]):
            return self.tabulated(self.one(nodes[0]), self._of_one(call, nodes[0]))
        match name:
            case "as.numeric" | "as.double":
                value = self.number(nodes[0])
                return self.book.cast(value, "double") if value.type == "string" else value
            case "is.na":
                return pmml.test("isMissing", self.one(nodes[0]))
            case "addNA":
                return self.book.or_else(self._text(nodes[0]), settings["label"])
            case "ifelse":
                return self._ifelse(call, *nodes)
            case "interaction":
                texts = [self.book.named(self._text(node)) for node in nodes]
                parts = [x for text in texts for x in (constant(settings["sep"]), text)][1:]
                joined = pmml.apply("concat", *parts, type_="string") if parts[1:] else parts[0]
                return pmml.choose(self.book.present(texts), joined)
            case "pmin" | "pmax":
                values = [self.book.named(self.number(node)) for node in nodes]
                extreme = pmml.apply(name[1:], *values) if values[1:] else values[0]
                if settings["na.rm"]:
                    return extreme
                return pmml.choose(self.book.present(values), extreme)
            case "cut":
                return self._cut(call, nodes[0], settings)
        return self._by_recipe(call, dict(arguments), settings)

    def _of_one(self, whole: Node, argument: Node) -> Callable[[Column], Column]:
        """A call or an operation as a function of its one column."""
        stand_ins = [Name(x.span, "x") if x is argument else x for x in whole.children]
        expression = Expression(whole.with_children(stand_ins), self.functions)
        return lambda column: expression(Rows(0, 0, {"x": column}))

    def _ifelse(self, call: Call, test: Node, *nodes: Node) -> Written:
        branches = [self.one(node) for node in nodes]
        types = {x.type for x in branches if not pmml.is_absent(x)}
        if "string" in types:
            branches = list(map(self._text, nodes, branches))
        elif len(types) > 1:
            branches = [self.book.as_number(x) for x in branches]
        return self.book.choose(self.truth(test), *branches)

    def _cut(self, call: Call, x: Node, settings: Mapping[str, Any]) -> Written:
        edges, right = sorted(settings["breaks"]), settings["right"]
        results = results_of(self._of_one(call, x), np.array(edges[1:] if right else edges[:-1]))
        closures = ["openClosed" if right else "closedOpen"] * len(results)
        if settings["include.lowest"]:
            closures[0 if right else -1] = "closedClosed"
        bins = zip(results, edges, edges[1:], closures, strict=False)
        return self.book.binned(self.number(x), [x for x in bins if x[0] is not None])

    def _by_recipe(
        self, call: Call, arguments: dict[str, Node], settings: dict[str, Any]
    ) -> Written:
        name, parameters = call.function, FUNCTIONS[call.function].parameters
        if name == "log" and (base := getattr(arguments.get("base"), "value", None)) in (2, 10):
            name, arguments = f"log{base:g}", {"x": arguments["x"]}
        varied = ["base"] * ("base" in arguments)
        if name != "scale":
            varied += [x.name for x in parameters if settings.get(x.name, x.default) != x.default]
        if (recipe := " ".join([name, *varied])) not in RECIPES:
            given_with = f" with {' and '.join(varied)}" * (name in RECIPES)
            raise refusal(f"{name}(){given_with}", call)
        given = {x.name: constant(x.default) for x in parameters if isinstance(x.default, float)}
        given |= {
            key: constant(10.0**x if key == "digits" else float(x))
            for key, x in settings.items()
            if x is not None
        }
        given |= {key: self.book.named(self.number(node)) for key, node in arguments.items()}
        result = self._follow(recipe, given)
        if ranged := [x for x in parameters if isinstance(x, Ranged)]:
            # A distribution's recipe may not read every argument on every branch.
            result = self.book.choose(self.book.present(given[key] for key in arguments), result)
        for x in ranged:
            if x.range.low > -math.inf and x.name in arguments and arguments[x.name].varies():
                sides = given[x.name], constant(x.range.low)
                is_above = self.book.call("greaterThan", *sides, type_="boolean")
                result = self.book.choose(is_above, result)
        return result

    def _follow(self, recipe: str, given: Mapping[str, Written]) -> Written:
        named = {name: self.book.named(value) for name, value in given.items()}
        return self.book.recalled(
            (recipe, *((name, pmml.key_of(value)) for name, value in named.items())),
            lambda: replace(self, given=named).number(_recipe(recipe)),
        )

    def _within_recipe(self, call: Call) -> Written:
        arguments = [self.number(node) for node in call.arguments]
        if call.function == "pmml.digits":
            places = (pmml.whole(int(x.value)) for x in call.arguments[1:])  # type: ignore[attr-defined]
            return self.book.cast(
                self.book.call("substring", arguments[0], *places, type_="string"), "double"
            )
        if call.function.startswith("pmml."):
            return self.book.call(call.function.removeprefix("pmml."), *arguments)
        return self._follow(call.function, dict(zip("xy", arguments, strict=False)))


def translator(
    book: FieldBook,
    expression: Expression,
    roles: Mapping[str, Role],
    types: Mapping[str, str],
    levels: Sequence[Level] = (),
) -> tuple[Translator, Node]:
    """For one expression, which it gives back with its constant parts worked out."""
    node = folded(expression.node, expression.functions)
    ranked = [level for name in columns_of([node]) for level in roles[name].order or ()]
    tabulator = Tabulator(book, node, [*levels, *ranked])
    return Translator(book, roles, expression.functions, types, tabulator), node
