"""What a rule is made of, once read: nested levels of patterns, expressions and effects."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from torch import Tensor

from rgsn.graph import Relation
from rgsn.rewrite.engine.store import Slot

FORALL, NON_EMPTY, EXISTS, UNLESS = "forall", "forall>", "exists", "unless"


@dataclass(eq=False)
class Variable:
    name: str
    type: str = ""
    level: "Level | None" = None  # None for a parameter
    made: bool = False  # by the rule, and so not in the graph that the rule reads


# More columns of a match table. They number things, and name no nodes.
GROUP = Variable("group")  # the outer match that this one extends
CALL = Variable("call")  # the row of the rule's arguments
LINK = Variable("link")  # the partners of a row, on one side of a join


class Edge(NamedTuple):
    source: Variable
    relation: Relation
    target: Variable


@dataclass(eq=False, kw_only=True)
class Expression:
    """Has one value for each match of its `level`; or, with None, the same for all."""

    level: "Level | None" = None
    sample: Tensor | None = None  # of its type; None after a user's function, until that is run
    operands: tuple["Expression", ...] = ()
    # What it uses, outside its aggregates:
    variables: frozenset[Variable] = frozenset()
    reads: frozenset[tuple[Variable, str]] = frozenset()
    aggregates: frozenset["Aggregate"] = frozenset()
    # And inside them too:
    slots: frozenset[Slot] = frozenset()
    spans: frozenset["Level"] = frozenset()
    pure: bool = True  # whether the graph alone decides it
    named: bool = False  # by `let`, and so worth computing once


@dataclass(eq=False)
class Constant(Expression):
    value: Tensor


@dataclass(eq=False)
class Argument(Expression):
    name: str


@dataclass(eq=False)
class Node(Expression):
    variable: Variable


@dataclass(eq=False)
class Read(Expression):
    variable: Variable
    slot: Slot


@dataclass(eq=False)
class Has(Expression):
    variable: Variable
    slot: Slot


@dataclass(eq=False)
class Call(Expression):
    function: Callable[..., Tensor]


@dataclass(eq=False)
class Aggregate(Expression):
    name: str
    over: "Level"


class Statement(NamedTuple):
    """An expression, with its text for drawings and its place for errors."""

    expression: Expression
    text: str
    place: str


@dataclass(eq=False)
class Assign:
    variable: Variable
    name: str
    value: Statement | None  # None takes the attribute away
    place: str

    @property
    def slot(self) -> Slot:
        return self.variable.type, self.name


@dataclass(eq=False)
class Create:
    variables: list[Variable]
    edges: list[Edge]
    values: list[Assign]
    unless_present: bool
    place: str


@dataclass(eq=False)
class Delete:
    item: Variable | Edge
    place: str


@dataclass(eq=False)
class Level:
    """A pattern that extends each match of its parent."""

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

    def ancestry(self) -> Iterator["Level"]:
        """Itself first."""
        level: Level | None = self
        while level is not None:
            yield level
            level = level.parent

    def within(self, other: "Level | None") -> bool:
        return other is None or other in self.ancestry()

    def walk(self) -> Iterator["Level"]:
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
        """Whether the order of its matches shows: in which is chosen, or in new nodes' ids."""
        effects = (effect for level in self.walk() for effect in level.effects)
        return self.kind == EXISTS or any(isinstance(effect, Create) for effect in effects)
