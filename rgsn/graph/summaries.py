"""What a node's edges say by themselves: how many there are, their weight and their columns."""

import torch
from torch import Tensor

from rgsn.graph.attributed import AttributedGraph, EdgeTable


def edge_summaries(graph: AttributedGraph, node_type: str) -> dict[str, Tensor]:
    """A (nodes, width) matrix for each given relation that touches the type, by a name in words.

    Its columns are the logarithm of the number of edges, with and without repeats; that of their
    total weight; and the mean, sum, least and largest of their encoded columns.
    """
    count, found = graph.counts[node_type], {}
    for relation, distinct in graph.given_edges().items():
        table = graph.edge_tables.get(relation) or EdgeTable(*distinct)
        for side, word in enumerate(("from", "to")):
            if relation[2 * side] == node_type:
                ends = (table.sources, table.targets)[side]
                totals = [ends.bincount(minlength=count), distinct[side].bincount(minlength=count)]
                if table.weights is not None:
                    totals.append(ends.bincount(table.weights, count))
                parts = [torch.stack(totals, 1).float().log1p()]
                if table.features is not None:
                    parts += _reductions(table.features, ends, count)
                found[f"{relation[1]} edges {word} it"] = torch.cat(parts, dim=1)
    return found


def _reductions(x: Tensor, ends: Tensor, count: int) -> list[Tensor]:
    zeros, index = x.new_zeros(count, x.shape[1]), ends[:, None].expand_as(x)
    mean, total, least, most = (
        zeros.scatter_reduce(0, index, x, how, include_self=False)
        for how in ("mean", "sum", "amin", "amax")
    )
    return [mean, total.asinh(), least, most]
