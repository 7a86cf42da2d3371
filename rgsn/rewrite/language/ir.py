"""The intermediate representation of a compiled rule: nested levels, expressions and effects."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from torch import Tensor

from rgsn.graph import Relation
from rgsn.rewrite.language.typegraph import Slot

FORALL, NON_EMPTY, EXISTS, UNLESS = "forall", "forall>", "exists", "unless"


@dataclass(eq=False)
class Variable:
    """A node of a pattern."""

    name: str
    type: str = ""
    level: "Level | None" = None  # None for a parameter
    created: bool = False  # by the rule, and so not in the graph that it reads


# Columns of a match table that hold row numbers, and not nodes:
GROUP = Variable("group")  # the outer match that this one extends
CALL = Variable("call")  # the row of the rule's arguments
JOIN_KEY = Variable("join key")  # equal for the rows of two tables that a join would pair


class Edge(NamedTuple):
    """An edge of a pattern."""

    source: Variable
    relation: Relation
    target: Variable


@dataclass(eq=False, kw_only=True)
class Expression:
    """A value for each match of its `level`, or one for all if that is None."""

    level: "Level | None" = None
    sample: Tensor | None = None  # a value of its type; None if a user's function decides that
    operands: tuple["Expression", ...] = ()
    # What it uses, not counting the insides of its aggregates:
    variables: frozenset[Variable] = frozenset()
    reads: frozenset[tuple[Variable, str]] = frozenset()
    aggregates: frozenset["Aggregate"] = frozenset()
    # And counting them:
    slots: frozenset[Slot] = frozenset()
    aggregated: frozenset["Level"] = frozenset()  # the levels that it aggregates over
    pure: bool = True  # whether the graph alone decides it
    named: bool = False  # by `let`, and so worth computing once


@dataclass(eq=False)
class Constant(Expression):
    """A number, or a tensor that Python gave."""

    value: Tensor


@dataclass(eq=False)
class Argument(Expression):
    """A parameter of the rule that is not a node."""

    name: str


@dataclass(eq=False)
class Node(Expression):
    """A node used as a value, as in `a != b`."""

    variable: Variable


@dataclass(eq=False)
class Read(Expression):
    """`p.weight`."""

    variable: Variable
    slot: Slot


@dataclass(eq=False)
class Has(Expression):
    """`has(p.weight)`."""

    variable: Variable
    slot: Slot


@dataclass(eq=False)
class Call(Expression):
    """An operator or function, applied to the `operands`."""

    function: Callable[..., Tensor]


@dataclass(eq=False)
class Aggregate(Expression):
    """`sum(…)` and the like, over the matches of a nested level."""

    name: str
    over: "Level"


class Statement(NamedTuple):
    """An expression, with its text for drawings and its place for errors."""

    expression: Expression
    text: str
    place: str


@dataclass(eq=False)
class Assign:
    """`set p.weight = …`, or `delete p.weight`."""

    variable: Variable
    name: str
    value: Statement | None  # None takes the attribute away
    place: str

    @property
    def slot(self) -> Slot:
        return self.variable.type, self.name


@dataclass(eq=False)
class Create:
    """`create …`, or with `unless_present`, `ensure …`."""

    variables: list[Variable]
    edges: list[Edge]
    values: list[Assign]
    unless_present: bool
    place: str


@dataclass(eq=False)
class Delete:
    """`delete …` of a node or an edge."""

    item: Variable | Edge
    place: str


@dataclass(eq=False)
class Level:
    """A pattern with its guards and effects, matched once for each match of its parent."""

    kind: str
    place: str
    parent: "Level | None" = None
    children: list["Level"] = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)
    guards: list[Statement] = field(default_factory=list)
    lets: dict[str, Statement] = field(default_factory=dict)
    effects: list[Assign | Create | Delete] = field(default_factory=list)
    needs: dict[tuple[Variable, str], None] = field(default_factory=dict)  # attributes it reads
    kept: set[Variable] = field(default_factory=set)  # columns that are used after matching
    # Whether outer matches that agree on `key` may share this level's matches and effects.
    shared: bool = True

    def ancestors(self) -> Iterator["Level"]:
        """This level and those around it, innermost first."""
        level: Level | None = self
        while level is not None:
            yield level
            level = level.parent

    def within(self, other: "Level | None") -> bool:
        """Whether this level is `other` or nested in it. None stands for the whole rule."""
        return other is None or other in self.ancestors()

    def walk(self) -> Iterator["Level"]:
        """This level and all that are nested in it."""
        yield self
        for child in self.children:
            yield from child.walk()

    @cached_property
    def key(self) -> list[Variable]:
        """The outer variables that this level, or one inside it, mentions."""
        mentioned = [end for edge in self.edges for end in (edge.source, edge.target)]
        mentioned += [variable for variable, _ in self.needs]
        mentioned += [variable for child in self.children for variable in child.key]
        tested = [variable for guard in self.guards for variable in guard.expression.variables]
        mentioned += sorted([*self.kept, *tested], key=lambda variable: variable.name)
        return [variable for variable in dict.fromkeys(mentioned) if variable.level is not self]

    @cached_property
    def ordered(self) -> bool:
        """Whether the order of its matches matters: for which is chosen, or for new ids."""
        effects = (effect for level in self.walk() for effect in level.effects)
        return self.kind == EXISTS or any(isinstance(effect, Create) for effect in effects)
