"""Graphs to and from DGL, and to and from files."""

from pathlib import Path
from typing import Any

import dgl
import torch

from rgsn.graph.store import opening, save_plain
from rgsn.rewrite.errors import RuleError
from rgsn.rewrite.graph import Graph
from rgsn.rewrite.language.typegraph import Attribute, TypeGraph

FORMAT = 1
HAS = "has:"  # with an attribute's name: in DGL, the mask of the nodes that have it


def from_dgl(source: dgl.DGLGraph, types: TypeGraph | None = None) -> Graph:
    """Node data become attributes. Give `types` to leave room for those that rules will set."""
    if source.is_block:
        raise RuleError("A DGL block numbers its nodes twice. Convert it with dgl.block_to_graph.")
    on_edges = {name for edge in source.canonical_etypes for name in source.edges[edge].data}
    if lost := ", ".join(sorted(on_edges - {dgl.EID})):
        raise RuleError(f"Edges have no attributes here. Drop {lost}, or make the edges nodes.")
    data = {name: dict(source.nodes[name].data) for name in source.ntypes}
    attributes = {
        node_type: {k: v for k, v in columns.items() if k != dgl.NID and not k.startswith(HAS)}
        for node_type, columns in data.items()
    }
    kinds = {t: {k: Attribute.of(v) for k, v in attributes[t].items()} for t in attributes}
    graph = Graph(types or TypeGraph(kinds, source.canonical_etypes))
    for node_type, columns in attributes.items():
        ids = graph.add(node_type, source.num_nodes(node_type))
        for name, values in columns.items():
            mask = data[node_type].get(HAS + name)
            present = slice(None) if mask is None else mask.bool().cpu()
            graph.set(node_type, name, values[present], ids[present])
    for relation in source.canonical_etypes:
        graph.link(relation, *source.edges(etype=relation))
    return graph


def to_dgl(graph: Graph) -> dgl.DGLGraph:
    """DGL's ids have no gaps, so `dgl.NID` holds each node's id here."""
    ids = {name: graph.nodes(name) for name in graph.types.nodes}
    edges = {}
    for relation in graph.types.edges:
        ends = zip(relation[::2], graph.edges(relation), strict=True)
        edges[relation] = tuple(torch.searchsorted(ids[name], end) for name, end in ends)
    if not edges:
        raise RuleError("DGL needs at least one edge type.")
    target = dgl.heterograph(edges, {name: len(nodes) for name, nodes in ids.items()})
    for node_type, attributes in graph.types.nodes.items():
        data = target.nodes[node_type].data
        data[dgl.NID] = ids[node_type]
        for name in attributes:
            data[name] = graph.get(node_type, name)
            if not (present := graph.has(node_type, name)).all():
                data[HAS + name] = present
    return target


def save_graph(graph: Graph, path: Path | str) -> None:
    save_plain(Path(path), FORMAT, {"graph": to_plain(graph)})


def load_graph(path: Path | str) -> Graph:
    with opening(Path(path), FORMAT, "a rewriting graph") as stored:
        return from_plain(stored["graph"])


def to_plain(graph: Graph) -> dict[str, Any]:
    """Tensors and plain containers only, which `torch.load` opens without running code."""
    nodes = {t: {k: tuple(v) for k, v in kinds.items()} for t, kinds in graph.types.nodes.items()}
    columns = [column.detach() for column in graph.columns()]
    edges, budget = graph.types.edges, graph.row_budget
    return {"nodes": nodes, "edges": edges, "columns": columns, "row_budget": budget}


def from_plain(plain: dict[str, Any]) -> Graph:
    nodes = {t: {k: Attribute(*v) for k, v in kinds.items()} for t, kinds in plain["nodes"].items()}
    return Graph.of_columns(TypeGraph(nodes, plain["edges"]), plain["row_budget"], plain["columns"])
