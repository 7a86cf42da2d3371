"""Reads and type-checks expressions. Python's parser gives their shape; Python never runs them."""

import ast
import keyword
from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor

from rgsn.rewrite.errors import RuleError
from rgsn.rewrite.language import functions, ir
from rgsn.rewrite.language.functions import AGGREGATES, FUNCTIONS, NUMBERS, OPERATORS, TRUTHS
from rgsn.rewrite.language.ir import Expression, Level, Variable
from rgsn.rewrite.language.typegraph import SCALARS, Attribute, TypeGraph, choices


def parse(text: str) -> ast.expr:
    """Parses one expression, without running it."""
    try:
        return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, MemoryError):
        raise RuleError(f"Cannot read `{text.strip():.60}`.") from None


class Scope:
    """Compiles expressions, using the names that a rule has introduced or Python gave it."""

    def __init__(self, types: TypeGraph, given: Mapping[str, Any]) -> None:
        self.types, self.given = types, dict[str, Any]({"true": True, "false": False}, **given)
        self.names: dict[str, Variable | Expression] = {}

    def introduce(self, name: str, meaning: Variable | Expression) -> None:
        if keyword.iskeyword(name):
            raise RuleError(f"{name} is a reserved word, and cannot be a name.")
        if name in self.names or name in self.given:
            raise RuleError(f"The name {name} is taken.")
        self.names[name] = meaning

    def compile(self, tree: ast.expr) -> Expression:
        """Type-checks a syntax tree, and returns it as an expression."""
        match tree:
            case ast.Constant(bool() | int() | float() as value):
                return constant(value)
            case ast.Name(name):
                return self._lookup(name)
            case ast.Attribute() | ast.Subscript():
                return self.read(*self.attribute(tree))
            case ast.UnaryOp(sign, operand):
                return operate(sign, self.compile(operand))
            case ast.BinOp(left, sign, right):
                return operate(sign, self.compile(left), self.compile(right))
            case ast.BoolOp(sign, operands):
                return reduce(partial(operate, sign), map(self.compile, operands))
            case ast.Compare(first, signs, rest):
                sides = [self.compile(side) for side in (first, *rest)]
                return reduce(partial(operate, ast.And()), map(operate, signs, sides, sides[1:]))
            case ast.IfExp(test, yes, no):
                parts = [self.compile(part) for part in (test, yes, no)]
                expect("The test of an `if`", parts[:1], "bool")
                truths = "bool" in map(kind_of, parts[1:])
                expect("This `if`", parts[1:], *(TRUTHS if truths else NUMBERS))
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
                if isinstance(node, ir.Node):
                    self.types.attribute(node.variable.type, name)
                    return node.variable, name
        raise RuleError(f"Expected a node's attribute, but found `{ast.unparse(tree):.60}`.")

    def read(self, variable: Variable, name: str) -> ir.Read:
        sample, reads = _sample(self.types.attribute(variable.type, name)), [(variable, name)]
        return ir.Read(**_of_attribute(variable, name), sample=sample, reads=frozenset(reads))

    def _lookup(self, name: str) -> Expression:
        if name in self.given:
            return constant(self.given[name])
        if name not in self.names:
            raise RuleError(f"{name} is not defined. {choices(self.names)}")
        meaning = self.names[name]
        if isinstance(meaning, Expression):
            return meaning
        if meaning.created:
            raise RuleError(f"{name} is made by this rule, which reads the graph as it was before.")
        sample = _sample(SCALARS["int"])
        return ir.Node(meaning, level=meaning.level, sample=sample, variables=frozenset([meaning]))

    def _apply(self, name: str, trees: list[ast.expr]) -> Expression:
        if name == "has" and len(trees) == 1:
            return has(*self.attribute(trees[0]))
        operands = [self.compile(tree) for tree in trees]
        if callable(self.given.get(name)):
            expect(name, operands, "bool", "int", "float")
            call = ir.Call(_checked(name, self.given[name]), **_inherited(operands))
            call.pure = False
            return call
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


def constant(value: Any) -> ir.Constant:
    """A number or tensor. A tensor is read afresh each time, since an optimiser may change it."""
    if isinstance(value, Tensor):
        return ir.Constant(value, sample=value.detach()[None] if value.dim() else value, pure=False)
    try:
        (tensor,) = SCALARS["float"].read([value], "")
    except RuleError:
        raise RuleError(f"{value!r:.40} is not a number or a tensor.") from None
    return ir.Constant(tensor, sample=tensor[None] if tensor.dim() else tensor)


def argument(name: str, kind: Attribute) -> ir.Argument:
    return ir.Argument(name, sample=_sample(kind), variables=frozenset([ir.CALL]), pure=False)


def has(variable: Variable, name: str) -> ir.Has:
    return ir.Has(**_of_attribute(variable, name), sample=_sample(SCALARS["bool"]))


def _of_attribute(variable: Variable, name: str) -> dict[str, Any]:
    slot = variable.type, name
    used = {"variables": frozenset([variable]), "slots": frozenset([slot])}
    return {"variable": variable, "slot": slot, "level": variable.level, **used}


def operate(operator: ast.AST, *operands: Expression) -> Expression:
    """Applies an operator, after checking the types of its operands."""
    if type(operator) not in OPERATORS:
        known = choices(dict.fromkeys(each.sign for each in OPERATORS.values()))
        raise RuleError(f"This operator is not something that a rule can compute. {known}")
    sign, function, takes = OPERATORS[type(operator)]
    if takes:
        expect(f"`{sign}`", list(operands), *takes)
    elif len({"float" if kind == "int" else kind for kind in map(kind_of, operands)} - {None}) > 1:
        raise RuleError(f"Cannot compare {' with '.join(map(describe, operands))}.")
    return _call(sign, function, list(operands))


def kind_of(expression: Expression) -> str | None:
    """`bool`, `int`, `float`, a node's type, or None for the result of a user's function."""
    if isinstance(expression, ir.Node):
        return f"a {expression.variable.type} node"
    return None if expression.sample is None else Attribute.of(expression.sample).kind


def describe(expression: Expression) -> str:
    """An expression's type, as errors name it."""
    if isinstance(expression, ir.Node) or expression.sample is None:
        return kind_of(expression) or "a function's result"
    return str(Attribute.of(expression.sample))


def expect(what: str, operands: list[Expression], *kinds: str) -> None:
    """Raises `RuleError` unless each operand is of one of these kinds."""
    for operand in operands:
        if kind_of(operand) not in (*kinds, None):
            raise RuleError(f"{what} takes {' or '.join(kinds)}, not {describe(operand)}.")


def _call(name: str, function: functions.Function, operands: list[Expression]) -> ir.Call:
    """Finds the result's type by trying the function on a sample of each operand."""
    samples = [operand.sample for operand in operands]
    try:
        unknown = any(sample is None for sample in samples)
        sample = None if unknown else function(*samples)
    except (RuntimeError, TypeError):
        given = " and ".join(map(describe, operands)) or "nothing"
        raise RuleError(f"`{name}` cannot take {given}.") from None
    return ir.Call(function, sample=sample, **_inherited(operands))


def _aggregate(name: str, operand: Expression) -> ir.Aggregate:
    """An aggregate over the innermost level that its operand mentions."""
    over = operand.level
    if over is None or over.parent is None:
        raise RuleError(f"{name} needs a value from a nested level to range over.")
    if name == "count":
        sample: Tensor | None = _sample(SCALARS["int"])
    else:
        expect(name, [operand], "int", "float")
        one, sample = torch.ones(1, dtype=torch.int64), operand.sample
        sample = None if sample is None else functions.reduce(name, sample, one - 1, one)
    aggregate = ir.Aggregate(
        name,
        over,
        level=over if name == "softmax" else over.parent,
        sample=sample,
        operands=(operand,),
        slots=operand.slots,
        aggregated=operand.aggregated | {over},
        pure=operand.pure,
    )
    aggregate.aggregates = frozenset([aggregate])
    return aggregate


def _inherited(operands: list[Expression]) -> dict[str, Any]:
    """The fields that an expression takes over from its operands."""
    level: Level | None = None
    for other in (operand.level for operand in operands if operand.level is not None):
        if other.within(level):
            level = other
        elif level is not None and not level.within(other):
            raise RuleError("This mixes two levels that lie side by side. Aggregate one first.")
    parts: dict[str, Any] = {
        name: frozenset().union(*(getattr(operand, name) for operand in operands))
        for name in ("variables", "reads", "aggregates", "slots", "aggregated")
    }
    pure = all(operand.pure for operand in operands)
    return parts | {"level": level, "operands": tuple(operands), "pure": pure}


def _checked(name: str, function: Callable[..., Any]) -> functions.Function:
    """Wraps a user's function, so that it cannot spoil its inputs or return too few rows."""

    def call(*operands: Tensor) -> Tensor:
        result = function(*(x.clone() for x in operands))  # it may work in place; they are cached
        rows = {x.shape[:1] for x in operands} - {(), (1,)}
        if not isinstance(result, Tensor) or rows - {result.shape[:1]}:
            raise RuleError(f"{name} must return a tensor with one row for each row it is given.")
        return result

    return call


def _sample(kind: Attribute) -> Tensor:
    return torch.ones(1, *kind.shape, dtype=kind.dtype)
