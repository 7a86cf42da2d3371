"""Which of a node type's features came from which of the user's columns."""

from typing import Any, NamedTuple

from rgsn.graph import AttributedGraph


class Span(NamedTuple):
    """The features `start` to `stop`, which one encoder made."""

    column: str
    kind: str
    start: int
    stop: int


def spans_of(graph: AttributedGraph, node_type: str) -> list[Span]:
    """In the features' order. Features that no encoder made are one span."""
    if node_type not in graph.features:
        return []
    spans, start = [], 0
    for encoder in graph.encoders.get(node_type, []):
        spans.append(Span(str(encoder["column"]), encoder["kind"], start, start + _width(encoder)))
        start = spans[-1].stop
    return spans or [Span("features", "unscaled", 0, graph.features[node_type].shape[1])]


def _width(encoder: dict[str, Any]) -> int:
    if "vocabulary" in encoder:  # and one for all other values
        return len(encoder["vocabulary"]) + 1
    if "width" in encoder:  # a field of a DGL or PyG graph
        codes = sum(len(values) for _, values in encoder.get("codes", []))
        return encoder["width"] + len(encoder.get("gaps", [])) + codes
    numbers = len(encoder["centre"]) if encoder["kind"] == "vector" else 1
    return numbers + encoder["gaps"] + 2 * len(encoder.get("cycles", []))
