"""DGL's and PyG's graphs in one form, so that all further steps serve both."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse

from rgsn.data.scaling import Matrix
from rgsn.errors import DataError
from rgsn.graph import Relation, check_ids
from rgsn.graph.build import MOST_NODES

Ends = tuple[NDArray, NDArray]  # sources, targets
Owner = str | Relation  # of a field: a node type or a relation

PYG_RELATION = ("node", "links", "node")  # the names that a `Data` object lacks
# What PyG and its loaders keep about a graph's structure, beside the user's data.
PYG_OWN = {"edge_index", "adj_t", "num_nodes", "e_id", "input_id", "batch", "ptr", "batch_size"}
PYG_OWN |= {"num_sampled_nodes", "num_sampled_edges"}


class UserGraph(NamedTuple):
    """A graph's structure, and its data under the user's field names."""

    counts: dict[str, int]
    edges: dict[Relation, Ends]
    node_data: dict[str, dict[str, Any]]
    edge_data: dict[Relation, dict[str, Any]]
    id_field: str  # where the library keeps a subgraph's original node ids
    feature_field: str  # the library's usual name for features
    edge_fields: tuple[str, str]  # its usual names for the edges' weights and features

    def data(self, owner: Owner) -> dict[str, Any]:
        """The fields of a node type or a relation."""
        return self.node_data[owner] if isinstance(owner, str) else self.edge_data[owner]

    def matrix(self, owner: Owner, field: str) -> Matrix:
        """A field as numbers on the CPU, with one row for each node or edge."""
        values, where = to_array(self.data(owner)[field]), f"{field!r} of {name_of(owner)}"
        of_nodes = isinstance(owner, str)
        count = self.counts[owner] if isinstance(owner, str) else len(self.edges[owner][0])
        if values.dtype.kind not in "biuf":
            raise DataError(f"{where} must hold real numbers, not {values.dtype}.")
        if values.shape[:1] != (count,):
            raise DataError(
                f"{where} has the shape {values.shape}, "
                f"but there are {count:,} such {'nodes' if of_nodes else 'edges'}."
            )
        return values.reshape(count, math.prod(values.shape[1:]))

    def dense(self, owner: Owner, field: str) -> NDArray:
        """As `matrix`, but never sparse."""
        values = self.matrix(owner, field)
        return values if isinstance(values, np.ndarray) else values.toarray()


def name_of(owner: Owner) -> str:
    """A node type or a relation, as messages name it."""
    return owner if isinstance(owner, str) else " ".join(owner)


def to_array(values: Any) -> Matrix:
    """A tensor of any device, layout and precision, or an array or list. May share its memory."""
    if sparse.issparse(values):
        return sparse.csr_array(values.tocoo())  # which adds up repeated entries
    if not isinstance(values, torch.Tensor):
        return np.asarray(values)
    values = values.detach().cpu()
    if values.is_floating_point() and values.dtype != torch.float64:
        values = values.float()
    if values.layout == torch.strided or values.dim() != 2 or values.dense_dim():
        return values.to_dense().numpy()
    entries = values.to_sparse_coo().coalesce()
    rows, columns = entries.indices().numpy()
    return sparse.csr_array((entries.values().numpy(), (rows, columns)), tuple(values.shape))


def is_graph(graph: object) -> bool:
    """Whether this is a graph of DGL or PyG. They are known by their interfaces, not imported."""
    return hasattr(graph, "canonical_etypes") or hasattr(graph, "edge_stores")


def read_graph(graph: Any) -> UserGraph:
    """Reads a `DGLGraph`, a `Data` or a `HeteroData`, without changing it."""
    if not is_graph(graph):
        raise DataError(
            f"Expected a graph of DGL or PyG, not a {type(graph).__name__}. "
            "If this is one of their data sets, pass its graph: dataset[0]."
        )
    return _read_pyg(graph) if hasattr(graph, "edge_stores") else _read_dgl(graph)


def _read_dgl(graph: Any) -> UserGraph:
    import dgl

    if graph.is_block:
        raise DataError("A DGL block numbers its nodes twice. Pass the graph that it came from.")
    edges, edge_data = {}, {}
    for relation in graph.canonical_etypes:
        sources, targets = (ends.cpu().long().numpy() for ends in graph.edges(etype=relation))
        edges[relation] = sources, targets
        edge_data[relation] = {k: v for k, v in graph.edges[relation].data.items() if k != dgl.EID}
    counts = {name: graph.num_nodes(name) for name in graph.ntypes}
    node_data = {name: dict(graph.nodes[name].data) for name in graph.ntypes}
    return UserGraph(counts, edges, node_data, edge_data, dgl.NID, "feat", ("weight", "feat"))


def _read_pyg(graph: Any) -> UserGraph:
    if hasattr(graph, "edge_items"):
        nodes, links = dict(graph.node_items()), dict(graph.edge_items())
    else:
        on_edges = {k: v for k, v in graph.items() if k.startswith(("edge_", "adj_t"))}
        nodes = {PYG_RELATION[0]: {k: v for k, v in graph.items() if k not in on_edges}}
        links = {PYG_RELATION: on_edges}
    # Merely looking up a type that a `HeteroData` lacks leaves an empty store in it.
    edges = {relation: _pyg_edges(relation, store) for relation, store in links.items() if store}
    if not edges:
        raise DataError("The graph has no edge_index.")
    names = [name for name, store in nodes.items() if store]
    names += [name for relation in edges for name in relation[::2]]
    counts = {name: _pyg_count(name, nodes.get(name, {}), edges) for name in dict.fromkeys(names)}

    def users(store: Any) -> dict[str, Any]:
        return {key: values for key, values in store.items() if key not in PYG_OWN}

    node_data = {name: users(nodes.get(name, {})) for name in counts}
    edge_data = {r: _adjacency_weights(links[r]) | users(links[r]) for r in edges}
    return UserGraph(counts, edges, node_data, edge_data, "n_id", "x", ("edge_weight", "edge_attr"))


def _adjacency_weights(store: Any) -> dict[str, NDArray]:
    """The values of `adj_t`, where PyG keeps `edge_weight`, unless they are all 1."""
    if "edge_index" in store:
        return {}
    matrix = to_array(store["adj_t"])
    weights = np.asarray(matrix[matrix.nonzero()])
    return {} if (weights == 1).all() else {"edge_weight": weights}


def _pyg_edges(relation: Relation, store: Any) -> Ends:
    if "edge_index" in store:
        ends = to_array(store["edge_index"])
    elif isinstance(store.get("adj_t"), torch.Tensor):
        ends = np.stack(to_array(store["adj_t"]).nonzero()[::-1])
    else:
        raise DataError(f"{' '.join(relation)} has no edge_index, only {', '.join(store.keys())}.")
    where = f"The edge_index of {' '.join(relation)}"
    if ends.ndim != 2 or ends.shape[0] != 2:
        raise DataError(f"{where} must have the shape (2, edges), not {ends.shape}.")
    return check_ids(ends[0], MOST_NODES, where), check_ids(ends[1], MOST_NODES, where)


def _pyg_count(name: str, store: Any, edges: dict[Relation, Ends]) -> int:
    """`num_nodes`; or else the length of the node data; or else as many as the edges name."""
    if store.get("num_nodes") is not None:
        return int(store["num_nodes"])
    if "x" in store:
        return int(np.shape(store["x"])[0])
    ends = [pair[side] for r, pair in edges.items() for side in (0, 1) if r[2 * side] == name]
    lengths = [values.shape[0] for values in store.values() if getattr(values, "ndim", 0)]
    return max([0, *lengths, *(int(nodes.max(initial=-1)) + 1 for nodes in ends)])
