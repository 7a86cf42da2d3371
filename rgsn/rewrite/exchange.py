"""Graphs to and from DGL, and to and from files."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from rgsn.errors import DataError
from rgsn.graph.store import opening, save_plain
from rgsn.outputs import OverwriteError
from rgsn.rewrite.errors import RuleError
from rgsn.rewrite.graph import Graph
from rgsn.rewrite.language.typegraph import Attribute, TypeGraph

if TYPE_CHECKING:
    import dgl

FORMAT = 1
HAS = "has:"  # with an attribute's name: in DGL, the mask of the nodes that have it


def from_dgl(source: "dgl.DGLGraph", types: TypeGraph | None = None) -> Graph:
    """Converts a DGL graph. Its node data become attributes.

    Args:
        source: a graph without edge data.
        types: by default those of `source`. Give more to leave room for what rules will set.
    """
    import dgl  # slow, so only when it is used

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


def to_dgl(graph: Graph) -> "dgl.DGLGraph":
    """Converts `graph` to DGL. DGL's ids have no gaps, so `dgl.NID` holds each node's own."""
    import dgl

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
    """Saves `graph` at `path`. The only file that it replaces is another saved graph."""
    with torch.no_grad():
        save_over_same_kind(Path(path), FORMAT, "a rewriting graph", {"graph": graph.to_plain()})


def load_graph(path: Path | str) -> Graph:
    """Opens the file at `path` that `save_graph` wrote. No code in it is run."""
    with opening(Path(path).expanduser(), FORMAT, "a rewriting graph") as stored:
        return Graph.from_plain(stored["graph"])


def save_over_same_kind(path: Path, version: int, what: str, values: dict[str, Any]) -> None:
    """Saves `values`, unless that would replace a file that does not have the same entries."""
    path = path.expanduser().resolve()
    if path.exists() and path.stat().st_size:
        entries = set[str]()
        with suppress(DataError, IsADirectoryError), opening(path, version, what, True) as stored:
            entries = stored.keys() - {"format"}
        if entries != values.keys():
            raise OverwriteError(f"{path} is not {what} of rgsn, so it is kept. Write elsewhere.")
    save_plain(path, version, values)
