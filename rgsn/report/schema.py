"""Figures 5 and 8: a graph's node types and relations, with its meta-paths below them."""

from itertools import cycle
from pathlib import Path

from rgsn.drawing.canvas import render
from rgsn.drawing.diagram import FILLS, Box, Diagram, Link, Pen
from rgsn.records import Statistics
from rgsn.report.results import ORIGINS


def draw(graph: Statistics, stem: Path) -> None:
    """Saves the schema as `stem.pdf` and `stem.png`."""
    boxes = {name: Box(name, fill=fill) for name, fill in zip(graph.nodes, cycle(FILLS))}
    for name, box in boxes.items():
        box.write(f"{graph.nodes[name]:,}")
        if name == graph.target:
            box.pen = Pen(width=2)
            box.write("labelled")
    links = [Link(boxes[a], f"{name}\n{count:,}", boxes[b]) for a, name, b, count in graph.edges]
    no_frame = Pen(width=0)
    legend = [(0, [Box("Meta-paths and their instances", no_frame)])] if graph.metapaths else []
    for types, instances in graph.metapaths:
        steps = [Box(name, fill=boxes[name].fill) for name in types]
        legend.append((0, [*steps, Box(f"{instances:,}", no_frame)]))
    title = graph.name + ORIGINS.get(graph.origin, "")
    diagram = Diagram(title, list(boxes.values()), links, legend)
    render(diagram, stem.with_suffix(".pdf"), stem.with_suffix(".png"))
