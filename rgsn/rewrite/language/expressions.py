"""Reads and type-checks expressions. Python's parser gives their shape; Python never runs them."""

import ast
import keyword
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from rgsn.rewrite.errors import RuleError
from rgsn.rewrite.language import functions
from rgsn.rewrite.language.functions import (
    AGGREGATES,
    ARITHMETIC,
    EQUALITY,
    FUNCTIONS,
    LOGIC,
    Function,
)
from rgsn.rewrite.language.ir import (
    CALL,
    Aggregate,
    Argument,
    Call,
    Constant,
    Expression,
    Has,
    Level,
    Node,
    Read,
    Variable,
)
from rgsn.rewrite.language.typegraph import SCALARS, Attribute, TypeGraph, choices

SIGNS = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.USub: "negative",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.And: "and",
    ast.Or: "or",
    ast.Not: "not",
}
TRUTHS = {"true": True, "false": False}


def parse(text: str) -> ast.expr:
    try:
        return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, MemoryError):
        raise RuleError(f"Cannot read `{text.strip():.60}`.") from None


class Scope:
    """The names that a rule has introduced so far, and those that Python gave it."""

    def __init__(self, types: TypeGraph, given: Mapping[str, Any]) -> None:
        self.types, self.given = types, dict[str, Any](TRUTHS, **given)
        self.names: dict[str, Variable | Expression] = {}

    def introduce(self, name: str, meaning: Variable | Expression) -> None:
        if keyword.iskeyword(name):
            raise RuleError(f"{name} is a reserved word, and cannot be a name.")
        if name in self.names or name in self.given:
            raise RuleError(f"The name {name} is taken.")
        self.names[name] = meaning

    def compile(self, tree: ast.expr) -> Expression:
        match tree:
            case ast.Constant(bool() | int() | float() as value):
                return constant(value)
            case ast.Name(name):
                return self._lookup(name)
            case ast.Attribute() | ast.Subscript():
                return self.read(*self.attribute(tree))
            case ast.UnaryOp(sign, operand) if type(sign) in SIGNS:
                return operate(SIGNS[type(sign)], self.compile(operand))
            case ast.BinOp(left, sign, right) if type(sign) in SIGNS:
                return operate(SIGNS[type(sign)], self.compile(left), self.compile(right))
            case ast.BoolOp(sign, operands):
                return _chain(SIGNS[type(sign)], [self.compile(part) for part in operands])
            case ast.Compare(first, signs, rest) if all(type(sign) in SIGNS for sign in signs):
                sides = [self.compile(side) for side in (first, *rest)]
                tests = [operate(SIGNS[type(s)], *sides[i : i + 2]) for i, s in enumerate(signs)]
                return _chain("and", tests)
            case ast.IfExp(test, yes, no):
                parts = [self.compile(part) for part in (test, yes, no)]
                expect("The test of an `if`", parts[:1], "bool")
                truths = "bool" in map(kind_of, parts[1:])
                expect("This `if`", parts[1:], *(["bool"] if truths else ["int", "float"]))
                return _call("if", functions.choose, parts)
            case ast.Call(ast.Name(name), arguments, []):
                return self._apply(name, arguments)
        raise RuleError(f"`{ast.unparse(tree):.60}` is not something that a rule can compute.")

    def attribute(self, tree: ast.expr) -> tuple[Variable, str]:
        """Reads `p.weight`, or `p["any name"]`."""
        match tree:
            case ast.Attribute(ast.Name(owner), name) | ast.Subscript(
                ast.Name(owner), ast.Constant(str(name))
            ):
                node = self._lookup(owner)
                if isinstance(node, Node):
                    self.types.attribute(node.variable.type, name)
                    return node.variable, name
        raise RuleError(f"Expected a node's attribute, but found `{ast.unparse(tree):.60}`.")

    def read(self, variable: Variable, name: str) -> Read:
        return Read(
            variable,
            (variable.type, name),
            level=variable.level,
            sample=_sample(self.types.attribute(variable.type, name)),
            variables=frozenset([variable]),
            reads=frozenset([(variable, name)]),
            slots=frozenset([(variable.type, name)]),
        )

    def _lookup(self, name: str) -> Expression:
        if name in self.given:
            return constant(self.given[name])
        if name not in self.names:
            raise RuleError(f"{name} is not defined. {choices(self.names)}")
        meaning = self.names[name]
        if isinstance(meaning, Expression):
            return meaning
        if meaning.made:
            raise RuleError(f"{name} is made by this rule, which reads the graph as it was before.")
        return Node(
            meaning,
            level=meaning.level,
            sample=_sample(SCALARS["int"]),
            variables=frozenset([meaning]),
        )

    def _apply(self, name: str, trees: list[ast.expr]) -> Expression:
        if name == "has" and len(trees) == 1:
            return has(*self.attribute(trees[0]))
        operands = [self.compile(tree) for tree in trees]
        if callable(self.given.get(name)):
            expect(name, operands, "bool", "int", "float")
            return replace(
                Call(_guarded(name, self.given[name]), **_inherited(operands)), pure=False
            )
        if name in AGGREGATES and len(operands) == 1:
            return _aggregate(name, operands[0])
        if name in FUNCTIONS:
            expect(name, operands, "int", "float")
            return _call(name, FUNCTIONS[name], operands)
        if name in (*AGGREGATES, "has"):
            raise RuleError(f"{name} takes one value, not {len(operands)}.")
        own = [name for name, meaning in self.given.items() if callable(meaning)]
        known = dict.fromkeys([*AGGREGATES, *FUNCTIONS, "has", *own])
        raise RuleError(f"There is no function {name}. {choices(known)}")


def constant(value: Any) -> Constant:
    """A tensor is read afresh each time, since an optimiser may have changed it."""
    if isinstance(value, Tensor):
        return Constant(value, sample=value.detach()[None] if value.dim() else value, pure=False)
    try:
        (tensor,) = SCALARS["float"].read([value], "")
    except RuleError:
        raise RuleError(f"{value!r:.40} is not a number or a tensor.") from None
    return Constant(tensor, sample=tensor[None] if tensor.dim() else tensor)


def argument(name: str, kind: Attribute) -> Argument:
    return Argument(name, sample=_sample(kind), variables=frozenset([CALL]), pure=False)


def has(variable: Variable, name: str) -> Has:
    return Has(
        variable,
        (variable.type, name),
        level=variable.level,
        sample=_sample(SCALARS["bool"]),
        variables=frozenset([variable]),
        slots=frozenset([(variable.type, name)]),
    )


def operate(sign: str, *operands: Expression) -> Expression:
    if sign in EQUALITY:
        kinds = {"float" if kind == "int" else kind for kind in map(kind_of, operands)} - {None}
        if len(kinds) > 1:
            raise RuleError(f"Cannot compare {' with '.join(map(describe, operands))}.")
    else:
        expect(f"`{sign}`", list(operands), *(["bool"] if sign in LOGIC else ["int", "float"]))
    return _call(sign, (ARITHMETIC | EQUALITY | LOGIC)[sign], list(operands))


def kind_of(expression: Expression) -> str | None:
    if isinstance(expression, Node):
        return f"a {expression.variable.type} node"
    return None if expression.sample is None else Attribute.of(expression.sample).kind


def describe(expression: Expression) -> str:
    if isinstance(expression, Node) or expression.sample is None:
        return kind_of(expression) or "a function's result"
    return str(Attribute.of(expression.sample))


def expect(what: str, operands: list[Expression], *kinds: str) -> None:
    for operand in operands:
        if kind_of(operand) not in (*kinds, None):
            raise RuleError(f"{what} takes {' or '.join(kinds)}, not {describe(operand)}.")


def _chain(sign: str, operands: list[Expression]) -> Expression:
    return reduce(lambda left, right: operate(sign, left, right), operands)


def _call(name: str, function: Function, operands: list[Expression]) -> Call:
    """Finds the result's type by trying the function on a sample of each operand."""
    samples = [operand.sample for operand in operands]
    try:
        unknown = any(sample is None for sample in samples)
        sample = None if unknown else function(*samples)
    except (RuntimeError, TypeError):
        given = " and ".join(map(describe, operands)) or "nothing"
        raise RuleError(f"`{name}` cannot take {given}.") from None
    return Call(function, sample=sample, **_inherited(operands))


def _aggregate(name: str, operand: Expression) -> Aggregate:
    """It ranges over the innermost level that its operand mentions."""
    over = operand.level
    if over is None or over.parent is None:
        raise RuleError(f"{name} needs a value from a nested level to range over.")
    if name == "count":
        sample: Tensor | None = _sample(SCALARS["int"])
    else:
        expect(name, [operand], "int", "float")
        one, sample = torch.ones(1, dtype=torch.int64), operand.sample
        sample = None if sample is None else functions.reduce(name, sample, one - 1, one)
    aggregate = Aggregate(
        name,
        over,
        level=over if name == "softmax" else over.parent,
        sample=sample,
        operands=(operand,),
        slots=operand.slots,
        spans=operand.spans | {over},
        pure=operand.pure,
    )
    aggregate.aggregates = frozenset([aggregate])
    return aggregate


def _inherited(operands: list[Expression]) -> dict[str, Any]:
    level: Level | None = None
    for other in (operand.level for operand in operands if operand.level is not None):
        if other.within(level):
            level = other
        elif level is not None and not level.within(other):
            raise RuleError("This mixes two levels that lie side by side. Aggregate one first.")
    parts: dict[str, Any] = {
        name: frozenset().union(*(getattr(operand, name) for operand in operands))
        for name in ("variables", "reads", "aggregates", "slots", "spans")
    }
    pure = all(operand.pure for operand in operands)
    return parts | {"level": level, "operands": tuple(operands), "pure": pure}


def _guarded(name: str, function: Callable[..., Any]) -> Function:
    def call(*operands: Tensor) -> Tensor:
        result = function(*(x.clone() for x in operands))  # it may work in place; they are cached
        rows = {x.shape[:1] for x in operands} - {(), (1,)}
        if not isinstance(result, Tensor) or rows - {result.shape[:1]}:
            raise RuleError(f"{name} must return a tensor with one row for each row it is given.")
        return result

    return call


def _sample(kind: Attribute) -> Tensor:
    return torch.ones(1, *kind.shape, dtype=kind.dtype)
