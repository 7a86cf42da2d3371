"""Diagrams of type graphs, graphs, rules and patterns, in GROOVE's colours."""

import re
from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path

from torch import Tensor

from rgsn.drawing.diagram import FILLS, Box, Diagram, Link, Pen
from rgsn.rewrite.errors import RuleError
from rgsn.rewrite.graph import Graph
from rgsn.rewrite.language import ir
from rgsn.rewrite.language.ir import Edge, Level, Variable
from rgsn.rewrite.language.typegraph import TypeGraph
from rgsn.rewrite.rules import Pattern, Rule

MOST_NODES, MOST_EDGES = 100, 300
GREEN, BLUE, RED = "#00803C", "#1F5FD0", "#D02020"
READ, CREATED, DELETED = Pen(), Pen(GREEN, 2.0), Pen(BLUE, 1.2, "--")
FORBIDDEN, ENSURED = Pen(RED, 1.6, ":"), Pen(GREEN, 2.0, "--", gaps=RED)
SIGNS = {ir.FORALL: "∀", ir.NON_EMPTY: "∀>", ir.EXISTS: "∃", ir.UNLESS: "∄"}
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
LEGEND_WIDTH = 90
Names = Mapping[str, Sequence[str]]


def draw(
    subject: TypeGraph | Graph | Rule | Pattern,
    path: Path | str,
    title: str | None = None,
    names: Names | None = None,
) -> None:
    """Saves a picture of a type graph, a graph of up to 100 nodes, a rule or a pattern.

    Args:
        subject: what to draw.
        path: a file ending in .png, .pdf or .svg.
        title: replaces the usual heading.
        names: for a graph, the names of each type's nodes, in the order of their ids.
    """
    from rgsn.drawing.canvas import render  # matplotlib is slow to import

    if isinstance(subject, TypeGraph):
        diagram = _types(subject)
    elif isinstance(subject, Graph):
        diagram = _graph(subject, names or {})
    else:
        diagram = _RulePicture(subject).diagram
    diagram.title = title or diagram.title
    render(diagram, Path(path))


def _types(types: TypeGraph) -> Diagram:
    boxes = {name: Box(name, fill=fill) for name, fill in zip(types.nodes, cycle(FILLS))}
    for name, attributes in types.nodes.items():
        for attribute, kind in attributes.items():
            boxes[name].write(f"{attribute}: {kind}")
    links = [Link(boxes[a], name, boxes[b]) for a, name, b in types.edges]
    return Diagram("Type graph", list(boxes.values()), links)


def _graph(graph: Graph, names: Names) -> Diagram:
    nodes = {name: graph.nodes(name) for name in graph.types.nodes}
    edges = {relation: graph.edges(relation) for relation in graph.types.edges}
    edge_count = sum(len(sources) for sources, _ in edges.values())
    if sum(map(len, nodes.values())) > MOST_NODES or edge_count > MOST_EDGES:
        raise RuleError(f"A drawing holds {MOST_NODES} nodes and {MOST_EDGES} edges, not {graph}.")
    boxes = {}
    for (node_type, ids), fill in zip(nodes.items(), cycle(FILLS)):
        for node in ids.tolist():
            name = names[node_type][node] if node_type in names else node
            box = boxes[node_type, node] = Box(f"{name}: {node_type}", fill=fill)
            for attribute in graph.types.nodes[node_type]:
                if graph.has(node_type, attribute, node):
                    box.write(f"{attribute} = {_format(graph.get(node_type, attribute, node)[0])}")
    links = [
        Link(boxes[source, a], name, boxes[target, b])
        for (source, name, target), ends in edges.items()
        for a, b in zip(*(end.tolist() for end in ends), strict=True)
    ]
    return Diagram("Graph", list(boxes.values()), links)


def _format(value: Tensor) -> str:
    if value.dim():
        entries = [_format(entry) for entry in value.flatten()[:3]] + ["…"] * (value.numel() > 3)
        return f"[{', '.join(entries)}]"
    return f"{value.item():.4g}" if value.is_floating_point() else str(value.item()).lower()


class _RulePicture:
    """Builds a rule's `diagram`. Each nested level has a tint and a mark, such as ∀₁."""

    def __init__(self, rule: Rule | Pattern) -> None:
        self.boxes: dict[Variable, Box] = {}
        self.diagram = Diagram(rule.header if isinstance(rule, Rule) else "Pattern", [], [])
        levels = list(rule.root.walk())
        nested = enumerate(levels[1:], start=1)
        self.marks = {
            level: f" {SIGNS[level.kind]}{n}".translate(SUBSCRIPTS) for n, level in nested
        }
        self.fills = dict(zip(levels[1:], cycle(FILLS)))
        self.deleted = {
            e.item for level in levels for e in level.effects if isinstance(e, ir.Delete)
        }
        for parameter in rule.parameters.values() if isinstance(rule, Rule) else ():
            if isinstance(parameter, Variable):
                self._node(parameter, rule.root, READ)
        for level in levels:
            self._level(level)
        self.diagram.boxes += self.boxes.values()

    def _level(self, level: Level) -> None:
        pen = FORBIDDEN if any(up.kind == ir.UNLESS for up in level.ancestors()) else READ
        title = f"{self.marks[level].strip()}  {level.kind}" if level.parent else "match"
        note = Box(title, pen, self.fills.get(level, "white"))
        for variable in level.variables:
            self._node(variable, level, pen)
        for edge in level.edges:
            self._edge(edge, level, DELETED if edge in self.deleted else pen)
        for test, text, _ in level.guards:
            nodes = [self.boxes[x.variable] for x in test.operands if isinstance(x, ir.Node)]
            if len(nodes) == 2 and re.fullmatch(r"\w+ != \w+", text):
                self.diagram.links.append(Link(nodes[0], "=", nodes[1], FORBIDDEN, directed=False))
            elif len(test.variables) == 1 and not test.aggregated and test.level is level:
                (variable,) = test.variables
                self.boxes[variable].write(re.sub(rf"\b{variable.name}\.", "", text))
            else:
                note.write(f"where {text}", width=LEGEND_WIDTH)
        for name, value in level.lets.items():
            note.write(f"let {name} = {value.text}", width=LEGEND_WIDTH)
        for effect in level.effects:
            if isinstance(effect, ir.Create):
                made = ENSURED if effect.unless_present else CREATED
                for variable in effect.variables:
                    self._node(variable, level, made)
                for edge in effect.edges:
                    self._edge(edge, level, made)
                for assignment in effect.values:
                    self._assignment(assignment, level)
            elif isinstance(effect, ir.Assign):
                self._assignment(effect, level)
        if level.parent or note.lines:
            self.diagram.legend.append((max(len(list(level.ancestors())) - 2, 0), [note]))

    def _node(self, variable: Variable, level: Level, pen: Pen) -> None:
        title = f"{variable.name}: {variable.type}{self.marks.get(level, '')}".removeprefix("_")
        pen = DELETED if variable in self.deleted else pen
        self.boxes[variable] = Box(title, pen, self.fills.get(level, "white"))

    def _edge(self, edge: Edge, level: Level, pen: Pen) -> None:
        label = edge.relation[1] + self._mark(level, edge.source, edge.target)
        self.diagram.links.append(
            Link(self.boxes[edge.source], label, self.boxes[edge.target], pen)
        )

    def _assignment(self, effect: ir.Assign, level: Level) -> None:
        box, mark = self.boxes[effect.variable], self._mark(level, effect.variable)
        if effect.value is None:
            box.write(f"delete {effect.name}{mark}", BLUE)
        else:
            box.write(f"{effect.name} := {effect.value.text}{mark}", GREEN)

    def _mark(self, level: Level, *nodes: Variable) -> str:
        """The level's mark, unless one of these nodes already shows it."""
        return "" if any(node.level is level for node in nodes) else self.marks.get(level, "")
