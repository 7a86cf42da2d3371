"""What a node's edges say by themselves: how many there are, their weight and their columns."""

from collections.abc import Iterable, Iterator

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
    count, found = graph.counts[node_type], {}
    for ((source, name, target), side), table, distinct in _ends_at(graph, node_type):
        words = f"{name} edges from {source}" if side else f"{name} edges to {target}"
        found[words] = _summary(table, side, distinct, count)
    return found


def summary_matrices(graph: AttributedGraph, node_types: Iterable[str]) -> dict[str, Tensor]:
    """Each type's `edge_summaries` side by side, for the types that some relation touches."""
    parts = {name: list(edge_summaries(graph, name).values()) for name in node_types}
    return {name: torch.cat(found, dim=1) for name, found in parts.items() if found}


def edge_totals(graph: AttributedGraph, node_type: str) -> dict[End, Tensor]:
    """In float64, each node's rows, its distinct edges and, if there are weights, their total."""
    count = graph.counts[node_type]
    return {
        end: _totals(table, end[1], distinct, count)
        for end, table, distinct in _ends_at(graph, node_type)
    }


class OwnEdges:
    """One node's rows, to tell what its summaries would be without some of them."""

    def __init__(self, graph: AttributedGraph, node_type: str, node: int) -> None:
        self.origins, self.rows = graph.origins, {}
        for (relation, side), table, _ in _ends_at(graph, node_type):
            own = table.select(_end(table, side) == node)
            _end(own, side).zero_()
            self.rows[relation, side] = own

    def summary(self, relation: Relation | None = None, neighbour: int | None = None) -> Tensor:
        """Its row of `summary_matrices`, less its edges of `relation`: all, or from one node."""
        origin, parts = self.origins.get(relation) if relation else None, []
        for (given, side), table in self.rows.items():
            if (
                origin
                and origin.relation == given
                and (origin.forward if side else origin.backward)
            ):
                others = _end(table, 1 - side)
                table = table.select(others < 0 if neighbour is None else others != neighbour)
            distinct = torch.zeros_like(_end(table, 1 - side).unique())
            parts.append(_summary(table, side, distinct, 1))
        return torch.cat(parts, dim=1)


def _ends_at(graph: AttributedGraph, node_type: str) -> Iterator[tuple[End, EdgeTable, Tensor]]:
    """Each end that is of this type, with its relation's rows and its distinct edges' nodes."""
    for relation, distinct in graph.given_edges().items():
        table = graph.edge_tables.get(relation) or EdgeTable(*distinct)
        for side in (0, 1):
            if relation[2 * side] == node_type:
                yield (relation, side), table, distinct[side]


def _end(table: EdgeTable, side: int) -> Tensor:
    return table.targets if side else table.sources


def _totals(table: EdgeTable, side: int, distinct: Tensor, count: int) -> Tensor:
    totals = [nodes.bincount(minlength=count) for nodes in (_end(table, side), distinct)]
    if table.weights is not None:
        totals.append(_end(table, side).bincount(table.weights.double(), count))
    return torch.stack(totals, dim=1).double()


def _summary(table: EdgeTable, side: int, distinct: Tensor, count: int) -> Tensor:
    totals, x = _totals(table, side, distinct, count), table.features
    parts = [totals.log1p().float()]
    if x is not None:
        zeros, index = x.new_zeros(count, x.shape[1]), _end(table, side)[:, None].expand_as(x)
        total, least, most = (
            zeros.scatter_reduce(0, index, x, how, include_self=False)
            for how in ("sum", "amin", "amax")
        )
        parts += [total / totals[:, :1].clamp(min=1).to(x), total.asinh(), least, most]
    return torch.cat(parts, dim=1)
