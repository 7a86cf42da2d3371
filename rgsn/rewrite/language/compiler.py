"""Turns a rule's lines into levels, and refuses whatever is ill-typed."""

import ast
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from rgsn.rewrite.errors import RuleError
from rgsn.rewrite.language import expressions, ir
from rgsn.rewrite.language.expressions import Scope, describe, parse
from rgsn.rewrite.language.inference import infer_edges
from rgsn.rewrite.language.ir import Edge, Expression, Level, Statement, Variable
from rgsn.rewrite.language.syntax import NAME, Line, Picture, located, read_picture
from rgsn.rewrite.language.typegraph import Attribute, TypeGraph, choices

LEVELS = (ir.FORALL, ir.NON_EMPTY, ir.EXISTS, ir.UNLESS)
EFFECTS = ("set", "create", "ensure", "delete")
MOST_EDGES = 64  # in one level


class Compiler:
    """Compiles one rule or pattern. `title` starts its errors; `given` are Python's names."""

    def __init__(self, types: TypeGraph, title: str, given: Mapping[str, Any]) -> None:
        self.types, self.title, self.scope = types, title, Scope(types, given)
        self.place = title
        self._used: set[tuple[Expression, Level]] = set()

    def block(self, level: Level, lines: list[Line]) -> None:
        """Adds these lines, and those nested in them, to `level`."""
        readers: dict[str, Callable[[Level, str], None]]
        readers = {"match": self._match, "where": self._where, "let": self._let, "set": self._set}
        readers |= {"create": self._create, "delete": self._delete}
        readers["ensure"] = partial(self._create, unless_present=True)
        for line in lines:
            self.place = f"{self.title}, line {line.number}"
            if line.keyword in LEVELS:
                self._nest(level, line)
                continue
            with located(self.place):
                if line.keyword not in readers:
                    known = choices([*readers, *LEVELS])
                    raise RuleError(f"A line cannot start with {line.keyword:.30}. {known}")
                if line.children:
                    raise RuleError(f"Only {', '.join(LEVELS)} have lines indented under them.")
                if line.keyword in EFFECTS and any(
                    up.kind == ir.UNLESS for up in level.ancestors()
                ):
                    raise RuleError("Nothing can be changed inside `unless`.")
                try:
                    readers[line.keyword](level, line.rest)
                except RecursionError:
                    raise RuleError("This expression is nested too deeply.") from None

    def use(self, level: Level, expression: Expression, after_matching: bool = True) -> None:
        """Records the columns and attributes that `level` needs to evaluate `expression`."""
        if not level.within(expression.level):
            raise RuleError(
                "This has a value for each match of a nested level. Aggregate it, as with sum(…), "
                "or indent the line into that level."
            )
        if after_matching:
            level.kept |= expression.variables
        level.needs |= dict.fromkeys(sorted(expression.reads, key=lambda r: (r[0].name, r[1])))
        for aggregate in expression.aggregates:
            if (aggregate, level) not in self._used:
                self._used.add((aggregate, level))
                self.use(aggregate.over, aggregate.operands[0])
                inside = level.within(aggregate.over)
                _unshare(level, aggregate.over if inside else aggregate.level)

    def _nest(self, parent: Level, line: Line) -> None:
        level = Level(line.keyword, self.place, parent)
        parent.children.append(level)
        outer = dict(self.scope.names)
        with located(self.place):
            self._match(level, line.rest)
        self.block(level, line.children)
        if level.kind == ir.UNLESS:  # it never has a match, so its names have no values outside it
            self.scope.names = outer

    def _match(self, level: Level, text: str) -> None:
        picture = read_picture(text)
        nodes, new, edges = self._resolve(level, picture, creating=False)
        level.variables += new
        level.edges += edges
        if len(level.edges) > MOST_EDGES:
            raise RuleError(f"A level may have {MOST_EDGES} edges.")
        for variable, box in zip(nodes, picture.boxes, strict=True):
            for name, tree in _keywords(box.attributes):
                sides = self.scope.read(variable, name), self.scope.compile(tree)
                text = f"{variable.name}.{name} == {ast.unparse(tree)}"
                self._guard(level, expressions.operate(ast.Eq(), *sides), text)
        if picture.guard is not None:
            self._where(level, picture.guard)

    def _where(self, level: Level, text: str) -> None:
        tree = parse(text)
        # Each part of an `and` can thin the matches as soon as its own nodes are known.
        parts = tree.values if isinstance(tree, ast.BoolOp) and type(tree.op) is ast.And else [tree]
        for part in parts:
            self._guard(level, self.scope.compile(part), ast.unparse(part))

    def _guard(self, level: Level, test: Expression, text: str) -> None:
        if describe(test) not in ("bool", "a function's result"):
            raise RuleError(f"A guard must be bool, but `{text}` is {describe(test)}.")
        if any(over is level or not over.within(level) for over in test.aggregated):
            raise RuleError("A guard can aggregate only over the levels nested in its own.")
        self.use(level, test, after_matching=bool(test.aggregated))
        level.guards.append(Statement(test, text, self.place))

    def _let(self, level: Level, text: str) -> None:
        name, tree = _sides(text)
        if not isinstance(name, ast.Name):
            raise RuleError("`let` gives a value a name. To change an attribute, use `set`.")
        value = self.scope.compile(tree)
        value = value if isinstance(value, ir.Aggregate) else replace(value, named=True)
        self.scope.introduce(name.id, value)
        level.lets[name.id] = Statement(value, ast.unparse(tree), self.place)

    def _set(self, level: Level, text: str) -> None:
        target, tree = _sides(text)
        variable, name = self.scope.attribute(target)
        self._use_node(level, variable)
        level.effects.append(self._assignment(level, variable, name, tree))

    def _create(self, level: Level, text: str, unless_present: bool = False) -> None:
        picture = self._plain_picture(text)
        nodes, new, edges = self._resolve(level, picture, creating=True)
        values = []
        for variable, box in zip(nodes, picture.boxes, strict=True):
            if variable not in new:
                self._use_node(level, variable)
                if box.attributes:
                    raise RuleError(f"{variable.name} is not new. Change it with `set`.")
            for name, tree in _keywords(box.attributes):
                values.append(self._assignment(level, variable, name, tree))
        if len({(value.variable, value.name) for value in values}) < len(values):
            raise RuleError("An attribute is given twice.")
        if not (new or edges):
            raise RuleError("There is nothing new here.")
        level.effects.append(ir.Create(new, edges, values, unless_present, self.place))
        _unshare(level, None)

    def _delete(self, level: Level, text: str) -> None:
        if re.match(rf"{NAME}[.\[]", text):
            variable, name = self.scope.attribute(parse(text))
            self._use_node(level, variable)
            level.effects.append(ir.Assign(variable, name, None, self.place))
            return
        picture = self._plain_picture(text)
        nodes, new, edges = self._resolve(level, picture, creating=False)
        matched = {edge for up in level.ancestors() for edge in up.edges}
        if new or not matched.issuperset(edges):
            raise RuleError("Only what the rule has matched can be deleted.")
        if any(box.attributes for box in picture.boxes):
            raise RuleError("Test attributes where the node is matched.")
        ends = {end for arrow in picture.arrows for end in (arrow.source, arrow.target)}
        alone = [variable for place, variable in enumerate(nodes) if place not in ends]
        for variable in nodes:
            self._use_node(level, variable)
        items: list[Variable | Edge] = [*alone, *edges]
        level.effects += [ir.Delete(item, self.place) for item in items]

    def _plain_picture(self, text: str) -> Picture:
        picture = read_picture(text)
        if picture.guard is not None:
            raise RuleError("`where` belongs to a pattern, or on a line of its own.")
        return picture

    def _assignment(self, level: Level, variable: Variable, name: str, tree: ast.expr) -> ir.Assign:
        kind, value = self.types.attribute(variable.type, name), self.scope.compile(tree)
        fits = value.sample is None or kind.accepts(Attribute.of(value.sample))
        if isinstance(value, ir.Node) or not fits:
            raise RuleError(f"{variable.type}.{name} is {kind}, but is given {describe(value)}.")
        self.use(level, value)
        return ir.Assign(
            variable, name, Statement(value, ast.unparse(tree), self.place), self.place
        )

    def _use_node(self, level: Level, variable: Variable) -> None:
        _check_visible(level, variable)
        if not variable.created:
            level.kept.add(variable)

    def _resolve(
        self, level: Level, picture: Picture, creating: bool
    ) -> tuple[list[Variable], list[Variable], list[Edge]]:
        """Returns each box's variable, those of them that are new, and the edges."""
        nodes, new = [], []
        for box in picture.boxes:
            variable = self.scope.names.get(box.name or "")
            if variable is None:
                variable = Variable(box.name or "_", level=level, created=creating)
                new.append(variable)
                if box.name:
                    self.scope.introduce(box.name, variable)
            elif isinstance(variable, Expression):
                raise RuleError(f"{box.name} is a value, not a node.")
            elif variable.created and not creating:
                raise RuleError(f"{box.name} is made by this rule, and so cannot be matched.")
            _check_visible(level, variable)
            if box.type is not None:
                self.types.attributes(box.type)
                if variable.type not in ("", box.type):
                    raise RuleError(f"{box.name} is a {variable.type}, not a {box.type}.")
                variable.type = box.type
            nodes.append(variable)
        return nodes, new, infer_edges(self.types, nodes, picture.arrows)


def _check_visible(level: Level, variable: Variable) -> None:
    if not level.within(variable.level):
        raise RuleError(f"{variable.name} belongs to another level, which this line is not inside.")


def _unshare(level: Level, top: Level | None) -> None:
    """Gives each outer match inner matches of its own, from `level` up to below `top`."""
    for up in level.ancestors():
        if up is top:
            return
        up.shared = False


def _sides(text: str) -> tuple[ast.expr, ast.expr]:
    """Splits `a = b`, or `a += b` and the like, into its target and its value."""
    try:
        statements = ast.parse(text).body
    except (SyntaxError, ValueError, MemoryError):
        statements = []
    match statements:
        case [ast.Assign([target], value)]:
            return target, value
        case [ast.AugAssign(target, sign, value)]:
            return target, ast.BinOp(target, sign, value)
    raise RuleError(f"Cannot read `{text:.60}` as name = value.")


def _keywords(text: str) -> list[tuple[str, ast.expr]]:
    """Splits `a=1, b=2` into names and values."""
    match parse(f"_({text})"):
        case ast.Call(ast.Name(), [], keywords) if all(pair.arg for pair in keywords):
            return [(str(pair.arg), pair.value) for pair in keywords]
    raise RuleError(f"Cannot read `{text:.60}` as attribute=value.")
