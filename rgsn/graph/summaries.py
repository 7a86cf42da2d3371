"""What a node's edges say by themselves: how many there are, their weight and their columns."""

from collections.abc import Iterable

import torch
from torch import Tensor

from rgsn.graph.attributed import AttributedGraph
from rgsn.graph.edges import EdgeTable
from rgsn.graph.schema import Relation

End = tuple[Relation, int]  # a given relation, and its sources (0) or its targets (1)


def edge_summaries(graph: AttributedGraph, node_type: str) -> dict[str, Tensor]:
    """A (nodes, width) matrix for each given relation that touches the type, by a name in words.

    Its columns are the logarithm of the number of edges, with and without repeats; that of their
    total weight; and the mean, sum, least and largest of their encoded columns.
    """
    found = {}
    for (relation, side), totals in edge_totals(graph, node_type).items():
        parts, table = [totals.log1p().float()], graph.edge_tables.get(relation)
        if table is not None and table.features is not None:
            parts += _reductions(
                table.features, (table.sources, table.targets)[side], totals[:, :1]
            )
        source, name, target = relation
        words = f"{name} edges from {source}" if side else f"{name} edges to {target}"
        found[words] = torch.cat(parts, dim=1)
    return found


def summary_matrices(graph: AttributedGraph, node_types: Iterable[str]) -> dict[str, Tensor]:
    """Each type's `edge_summaries` side by side, for the types that some relation touches."""
    parts = {name: list(edge_summaries(graph, name).values()) for name in node_types}
    return {name: torch.cat(found, dim=1) for name, found in parts.items() if found}


def edge_totals(graph: AttributedGraph, node_type: str) -> dict[End, Tensor]:
    """In float64, each node's rows, its distinct edges and, if there are weights, their total."""
    count, found = graph.counts[node_type], {}
    for relation, distinct in graph.given_edges().items():
        table = graph.edge_tables.get(relation) or EdgeTable(*distinct)
        for side, ends in enumerate((table.sources, table.targets)):
            if relation[2 * side] == node_type:
                totals = [ends.bincount(minlength=count), distinct[side].bincount(minlength=count)]
                if table.weights is not None:
                    totals.append(ends.bincount(table.weights.double(), count))
                found[relation, side] = torch.stack(totals, dim=1).double()
    return found


def _reductions(x: Tensor, ends: Tensor, counts: Tensor) -> list[Tensor]:
    zeros, index = x.new_zeros(len(counts), x.shape[1]), ends[:, None].expand_as(x)
    total, least, most = (
        zeros.scatter_reduce(0, index, x, how, include_self=False)
        for how in ("sum", "amin", "amax")
    )
    return [total / counts.clamp(min=1).to(x), total.asinh(), least, most]
