"""Pictures of type graphs, graphs, rules and patterns."""

import re
from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path

from torch import Tensor

from rgsn.rewrite.drawing.diagram import (
    BLUE,
    CREATED,
    DELETED,
    ENSURED,
    FORBIDDEN,
    GREEN,
    READ,
    Box,
    Link,
    Pen,
)
from rgsn.rewrite.errors import RuleError
from rgsn.rewrite.graph import Graph
from rgsn.rewrite.language.structure import (
    EXISTS,
    FORALL,
    NON_EMPTY,
    UNLESS,
    Assign,
    Create,
    Delete,
    Edge,
    Level,
    Node,
    Variable,
)
from rgsn.rewrite.language.typegraph import TypeGraph
from rgsn.rewrite.rules import Pattern, Rule

MOST_NODES, MOST_EDGES = 100, 300
FILLS = ("#DCEEFA", "#FCEBC8", "#DDF3E8", "#F5E0EC", "#FAF7C8", "#E8E8E8")
SIGNS = {FORALL: "∀", NON_EMPTY: "∀>", EXISTS: "∃", UNLESS: "∄"}
LOWERED = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
KEY_WIDTH = 90
Names = Mapping[str, Sequence[str]]


def draw(
    subject: TypeGraph | Graph | Rule | Pattern,
    path: Path | str,
    title: str | None = None,
    names: Names | None = None,
) -> None:
    """Saves a PNG, PDF or SVG. `names` gives a graph's nodes names, by type and id."""
    from rgsn.rewrite.drawing.canvas import render  # matplotlib is slow to import

    key: list[tuple[int, Box]] = []
    if isinstance(subject, TypeGraph):
        usual, (boxes, links) = "Type graph", _types(subject)
    elif isinstance(subject, Graph):
        usual, (boxes, links) = "Graph", _graph(subject, names or {})
    else:
        picture = _RulePicture(subject)
        usual = subject.header if isinstance(subject, Rule) else "Pattern"
        boxes, links, key = list(picture.boxes.values()), picture.links, picture.key
    render(Path(path), title or usual, boxes, links, key)


def _types(types: TypeGraph) -> tuple[list[Box], list[Link]]:
    boxes = {name: Box(name, fill=fill) for name, fill in zip(types.nodes, cycle(FILLS))}
    for name, attributes in types.nodes.items():
        for attribute, kind in attributes.items():
            boxes[name].write(f"{attribute}: {kind}")
    return list(boxes.values()), [Link(boxes[a], name, boxes[b]) for a, name, b in types.edges]


def _graph(graph: Graph, names: Names) -> tuple[list[Box], list[Link]]:
    nodes = {name: graph.nodes(name) for name in graph.types.nodes}
    edges = {relation: graph.edges(relation) for relation in graph.types.edges}
    if (
        sum(map(len, nodes.values())) > MOST_NODES
        or sum(len(e[0]) for e in edges.values()) > MOST_EDGES
    ):
        raise RuleError(f"A drawing holds {MOST_NODES} nodes and {MOST_EDGES} edges, not {graph}.")
    boxes = {}
    for (node_type, ids), fill in zip(nodes.items(), cycle(FILLS)):
        for node in ids.tolist():
            name = names[node_type][node] if node_type in names else node
            box = boxes[node_type, node] = Box(f"{name}: {node_type}", fill=fill)
            for attribute in graph.types.nodes[node_type]:
                if graph.has(node_type, attribute, node):
                    box.write(f"{attribute} = {_shown(graph.get(node_type, attribute, node)[0])}")
    links = [
        Link(boxes[source, a], name, boxes[target, b])
        for (source, name, target), ends in edges.items()
        for a, b in zip(*(end.tolist() for end in ends), strict=True)
    ]
    return list(boxes.values()), links


def _shown(value: Tensor) -> str:
    if value.dim():
        entries = [_shown(entry) for entry in value.flatten()[:3]] + ["…"] * (value.numel() > 3)
        return f"[{', '.join(entries)}]"
    return f"{value.item():.4g}" if value.is_floating_point() else str(value.item()).lower()


class _RulePicture:
    """Each level has a tint and a mark, which its nodes carry and the key explains."""

    def __init__(self, rule: Rule | Pattern) -> None:
        self.boxes: dict[Variable, Box] = {}
        self.links: list[Link] = []
        self.key: list[tuple[int, Box]] = []
        levels = list(rule.root.walk())
        self.marks = {
            level: f" {SIGNS[level.kind]}{n}".translate(LOWERED)
            for n, level in enumerate(levels)
            if n
        }
        self.fills = dict(zip(levels[1:], cycle(FILLS)))
        self.deleted = {e.item for level in levels for e in level.effects if isinstance(e, Delete)}
        for parameter in rule.parameters.values() if isinstance(rule, Rule) else ():
            if isinstance(parameter, Variable):
                self._node(parameter, rule.root, READ)
        for level in levels:
            self._level(level)

    def _level(self, level: Level) -> None:
        pen = FORBIDDEN if any(up.kind == UNLESS for up in level.ancestry()) else READ
        title = f"{self.marks[level].strip()}  {level.kind}" if level.parent else "match"
        note = Box(title, pen, self.fills.get(level, "white"))
        for variable in level.variables:
            self._node(variable, level, pen)
        for edge in level.edges:
            self._edge(edge, level, DELETED if edge in self.deleted else pen)
        for test, text, _ in level.guards:
            nodes = [self.boxes[x.variable] for x in test.operands if isinstance(x, Node)]
            if len(nodes) == 2 and re.fullmatch(r"\w+ != \w+", text):
                self.links.append(Link(nodes[0], "=", nodes[1], FORBIDDEN, directed=False))
            elif len(test.variables) == 1 and not test.spans and test.level is level:
                (variable,) = test.variables
                self.boxes[variable].write(re.sub(rf"\b{variable.name}\.", "", text))
            else:
                note.write(f"where {text}", width=KEY_WIDTH)
        for name, value in level.lets.items():
            note.write(f"let {name} = {value.text}", width=KEY_WIDTH)
        for effect in level.effects:
            if isinstance(effect, Create):
                made = ENSURED if effect.unless_present else CREATED
                for variable in effect.variables:
                    self._node(variable, level, made)
                for edge in effect.edges:
                    self._edge(edge, level, made)
                for assignment in effect.values:
                    self._assignment(assignment, level)
            elif isinstance(effect, Assign):
                self._assignment(effect, level)
        if level.parent or note.lines:
            self.key.append((max(len(list(level.ancestry())) - 2, 0), note))

    def _node(self, variable: Variable, level: Level, pen: Pen) -> None:
        title = f"{variable.name}: {variable.type}{self.marks.get(level, '')}".removeprefix("_")
        pen = DELETED if variable in self.deleted else pen
        self.boxes[variable] = Box(title, pen, self.fills.get(level, "white"))

    def _edge(self, edge: Edge, level: Level, pen: Pen) -> None:
        label = edge.relation[1] + self._mark(level, edge.source, edge.target)
        self.links.append(Link(self.boxes[edge.source], label, self.boxes[edge.target], pen))

    def _assignment(self, effect: Assign, level: Level) -> None:
        box, mark = self.boxes[effect.variable], self._mark(level, effect.variable)
        if effect.value is None:
            box.write(f"delete {effect.name}{mark}", BLUE)
        else:
            box.write(f"{effect.name} := {effect.value.text}{mark}", GREEN)

    def _mark(self, level: Level, *nodes: Variable) -> str:
        """Needed only where no node tells which level this belongs to."""
        return "" if any(node.level is level for node in nodes) else self.marks.get(level, "")
