"""The repeats and weights of a changing graph's edges, from which its degrees follow."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from rgsn.graph.attributed import AttributedGraph
from rgsn.graph.edges import keys_of
from rgsn.graph.editable import (
    NO_PAIRS,
    Change,
    EditableGraph,
    Growing,
    Lists,
    Pairs,
    pairs_of,
)
from rgsn.graph.edits import along, as_given
from rgsn.graph.schema import Relation
from rgsn.graph.summaries import edge_totals


class Tallies:
    """Turns changes to the user's rows into changes to the weighted graph and to its summaries.

    It keeps each given pair's number of rows and their total weight, and each node's
    `edge_totals`. A change costs as much as the lists of neighbours that it touches.

    Args:
        graph: any version of the graph.
        stored: what `to_plain` gave, which is copied. `Tallies.of` makes the first.
    """

    def __init__(self, graph: AttributedGraph, stored: dict[str, Any]) -> None:
        self.origins, self.multigraph = graph.origins, graph.multigraph
        self.pairs = {
            relation: Lists.from_plain(part) for relation, part in stored["pairs"].items()
        }
        self.totals = {end: Growing(rows) for end, rows in stored["totals"].items()}

    @staticmethod
    def of(
        graph: AttributedGraph, numbers: Mapping[str, Tensor], sizes: Mapping[str, int]
    ) -> "Tallies":
        """Those of `graph`, whose nodes get these `numbers` among `sizes` nodes of each type."""
        pairs, totals = {}, {}
        for (source, name, target), table in graph.given_rows().items():
            ends = torch.stack([numbers[source][table.sources], numbers[target][table.targets]])
            keys, tallies = _tally(ends, table.weights)
            offsets = torch.searchsorted(keys, torch.arange(sizes[target] + 1) << 32)
            pairs[source, name, target] = offsets, pairs_of(keys)[0], tallies
        for name, size in sizes.items():
            for end, rows in edge_totals(graph, name).items():
                totals[end] = rows.new_zeros(size, rows.shape[1]).index_copy(0, numbers[name], rows)
        return Tallies(graph, {"pairs": pairs, "totals": totals})

    def to_plain(self) -> dict[str, Any]:
        """The state as tensors and plain data."""
        return {
            "pairs": {relation: lists.to_plain() for relation, lists in self.pairs.items()},
            "totals": {end: part.unpadded() for end, part in self.totals.items()},
        }

    def summaries(self, name: str, ids: Tensor) -> Tensor:
        """These nodes' rows of `summary_matrices`, in a graph without edge features."""
        parts = [part.rows[ids] for (r, side), part in self.totals.items() if r[2 * side] == name]
        return torch.cat(parts, dim=1).log1p().float()

    def apply(self, change: Change, graph: EditableGraph) -> Change:
        """Notes a change to the rows, and returns the one that `graph` then needs."""
        change = as_given(self.origins, change)
        self._make_room(change, graph)
        touched, nodes = {}, dict[str, list[Tensor]]()
        for relation in self.pairs:
            lost = graph.edges_at(relation, change.removed_nodes)
            removed = torch.cat([change.removed_edges.get(relation, NO_PAIRS), lost], dim=1)
            added = change.added_edges.get(relation, NO_PAIRS)
            if added.numel() or removed.numel():
                weights = change.columns.get(relation, {}).get("weights")
                touched[relation] = self._edit(relation, added, weights, removed)
                for name, ids in zip(relation[::2], touched[relation], strict=True):
                    nodes.setdefault(name, []).append(ids)
        gained, gone, columns = {}, {}, {}
        for relation, origin in self.origins.items():
            if origin.relation in touched:
                pairs = pairs_of(keys_of(*along(origin, touched[origin.relation])).unique())
                found = self.pairs[origin.relation].look_up(along(origin, pairs))
                rows, weights = found.view(origin.forward + origin.backward, -1, 2).amax(0).T
                gained[relation], gone[relation] = pairs[:, rows > 0], pairs[:, rows == 0]
                columns[relation] = {"weights": weights[rows > 0].float()}
        distinct = {name: torch.cat(parts).unique() for name, parts in nodes.items()}
        summaries = {name: (ids, self.summaries(name, ids)) for name, ids in distinct.items()}
        return Change(*change[:3], gained, gone, columns, summaries)

    def _make_room(self, change: Change, graph: EditableGraph) -> None:
        for (relation, side), totals in self.totals.items():
            name = relation[2 * side]
            if name in change.added_nodes:
                count = int((change.added_nodes[name] >= graph.sizes[name]).sum())
                totals.extend(count)
                self.pairs[relation].add_nodes(count * side)

    def _edit(
        self, relation: Relation, added: Pairs, weights: Tensor | None, removed: Pairs
    ) -> Pairs:
        """Removes all the rows of some pairs, then adds rows. Returns the pairs that differ."""
        lists, (new, gains), lost = self.pairs[relation], _tally(added, weights), keys_of(*removed)
        keys = torch.cat([new, lost]).unique()
        before = lists.look_up(pairs_of(keys))
        after = before.index_fill(0, torch.searchsorted(keys, lost), 0)
        after.index_add_(0, torch.searchsorted(keys, new), gains)
        after = after if self.multigraph else after.clamp(max=1)
        differs = (after != before).any(1)
        pairs, before, after = pairs_of(keys[differs]), before[differs], after[differs]
        exists = after[:, 0] > 0
        lists.edit(pairs[:, exists], pairs[:, ~exists], after[exists])
        rows, weight = (after - before).T
        moves = torch.stack([rows, after[:, 0].sign() - before[:, 0].sign(), weight], dim=1)
        for side, ids in enumerate(pairs):
            totals = self.totals[relation, side].rows
            totals.index_add_(0, ids, moves[:, : totals.shape[1]])
        return pairs


def _tally(pairs: Pairs, weights: Tensor | None) -> tuple[Tensor, Tensor]:
    """The distinct pairs' keys, ascending; and in float64 each one's rows and total weight."""
    keys, places, rows = keys_of(*pairs).unique(return_inverse=True, return_counts=True)
    totals = rows if weights is None else places.bincount(weights.double(), len(keys))
    return keys, torch.stack([rows.double(), totals.double()], dim=1)
