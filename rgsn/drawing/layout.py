"""Places a diagram's boxes and routes its links, with Graphviz's `dot`.

Graphviz is given sizes and no text, so the layout does not depend on the machine's fonts.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pygraphviz import AGraph  # type: ignore[import-untyped,unused-ignore]
from scipy.sparse.csgraph import shortest_path

from rgsn.drawing.diagram import Box, Diagram, text_size

POINTS = 72  # to an inch
MOST_ROUTED = 150  # links; more are drawn straight, since routing them can take minutes
BLANK_LABEL = '<<table border="0"><tr><td width="{:.0f}" height="{:.0f}"></td></tr></table>>'


class Route(NamedTuple):
    """A link's cubic Bézier control points, and the centre of its label."""

    points: NDArray
    label: NDArray


class Layout(NamedTuple):
    """Positions in inches, from the lower left corner of the graph."""

    size: NDArray
    centres: dict[Box, NDArray]
    routes: list[Route]  # in the order of the links


def arrange(diagram: Diagram) -> Layout:
    """Lays out the boxes and links. The same diagram always gets the same layout."""
    graph = AGraph(directed=True, strict=False, rankdir="LR", ranksep=0.4, nodesep=0.15)
    if len(diagram.links) > MOST_ROUTED:
        graph.graph_attr.update(splines="line", nslimit=1)
    numbers = {box: number for number, box in enumerate(diagram.boxes)}
    for box, number in numbers.items():
        width, height = box.size
        graph.add_node(number, shape="box", label="", fixedsize=True, width=width, height=height)
    ends = [(numbers[link.source], numbers[link.target]) for link in diagram.links]
    # Columns follow the distance from the busiest box, and not the arrows: far fewer links cross.
    hops, edges = _hops_from_hub(len(numbers), ends), []
    for key, (link, pair) in enumerate(zip(diagram.links, ends, strict=True)):
        edges.append((*sorted(pair, key=hops.__getitem__), str(key)))
        label = BLANK_LABEL.format(*POINTS * text_size(link.label.split("\n")))
        graph.add_edge(*edges[-1], label=label, dir="none")
    graph.layout("dot")
    centres = {box: _inches(graph.get_node(n).attr["pos"])[0] for box, n in numbers.items()}
    routes = []
    for edge, (source, _) in zip(edges, ends, strict=True):
        placed, step = graph.get_edge(*edge).attr, 1 if edge[0] == source else -1
        routes.append(Route(_inches(placed["pos"])[::step], _inches(placed["lp"])[0]))
    return Layout(_inches(graph.graph_attr["bb"])[1], centres, routes)


def _hops_from_hub(count: int, ends: list[tuple[int, int]]) -> NDArray:
    linked = np.zeros((count, count))
    for source, target in ends:
        linked[source, target] = linked[target, source] = 1
    return shortest_path(linked, indices=linked.sum(0).argmax()) if ends else np.zeros(count)


def _inches(points: str) -> NDArray:
    """Reads Graphviz's `x,y x,y …`."""
    return np.array(points.replace(",", " ").split(), float).reshape(-1, 2) / POINTS
