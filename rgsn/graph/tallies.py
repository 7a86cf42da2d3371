"""The repeats and weights of a changing graph's edges, from which its degrees follow."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rgsn.graph.attributed import AttributedGraph
from rgsn.graph.edges import keys_of
from rgsn.graph.editable import NO_PAIRS, Change, EditableGraph, Lists, Pairs, pairs_of
from rgsn.graph.edits import along, as_given
from rgsn.graph.growing import Growing
from rgsn.graph.schema import Relation
from rgsn.graph.summaries import End, edge_totals
from rgsn.ops import Adjacency


class Tallies:
    """Turns changes to the user's rows into changes to the weighted graph and to its summaries.

    It keeps each given pair's number of rows and their total weight, and each node's
    `edge_totals`. A change costs as much as the lists of neighbours that it touches.

    Args:
        graph: any version of the graph.
        state: what `state` gave. `Tallies.of` makes the first.
    """

    def __init__(self, graph: AttributedGraph, state: dict[str, Any]) -> None:
        self.origins, self.multigraph = graph.origins, graph.multigraph
        self.pairs = {relation: Lists(**part) for relation, part in state["pairs"].items()}
        self.totals: dict[End, Growing] = state["totals"]

    @staticmethod
    def of(graph: AttributedGraph) -> "Tallies":
        """Those of `graph`."""
        pairs = {relation: vars(Lists.of(edges)) for relation, edges in _tallied(graph).items()}
        totals = {end: Growing(rows) for end, rows in _totals(graph).items()}
        return Tallies(graph, {"pairs": pairs, "totals": totals})

    def state(self) -> dict[str, Any]:
        """As `snapshots.save` takes it."""
        return {"pairs": {r: vars(lists) for r, lists in self.pairs.items()}, "totals": self.totals}

    def follow(
        self, newer: AttributedGraph, numbers: Mapping[str, Tensor], sizes: Mapping[str, int]
    ) -> dict[str, tuple[Tensor, Tensor]]:
        """Becomes those of `newer`, whose nodes get these `numbers` among `sizes` of each type.

        Returns `Change.summaries`.
        """
        self._make_room(sizes)
        for relation, edges in _tallied(newer).items():
            lists = self.pairs[relation]
            lists.edit(*lists.compare(edges, numbers[relation[0]], numbers[relation[2]]))
        nodes = dict[str, list[Tensor]]()
        for (relation, side), rows in _totals(newer).items():
            kept, name = self.totals[relation, side], relation[2 * side]
            rows = torch.zeros_like(kept.rows).index_copy_(0, numbers[name], rows)
            moved = (rows != kept.rows).any(1).nonzero()[:, 0]
            kept.put(moved, rows[moved])
            nodes.setdefault(name, []).append(moved)
        return self._summaries_at(nodes)

    def summaries(self, name: str, ids: Tensor) -> Tensor:
        """These nodes' rows of `summary_matrices`, in a graph without edge features."""
        parts = [part.rows[ids] for (r, side), part in self.totals.items() if r[2 * side] == name]
        return torch.cat(parts, dim=1).log1p().float()

    def apply(self, change: Change, graph: EditableGraph) -> Change:
        """Notes a change to the rows, and returns the one that `graph` then needs."""
        change = as_given(self.origins, change)
        fresh = {n: int((ids >= graph.sizes[n]).sum()) for n, ids in change.added_nodes.items()}
        self._make_room({name: size + fresh.get(name, 0) for name, size in graph.sizes.items()})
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
        return Change(*change[:3], gained, gone, columns, self._summaries_at(nodes))

    def _summaries_at(self, nodes: Mapping[str, list[Tensor]]) -> dict[str, tuple[Tensor, Tensor]]:
        distinct = {name: torch.cat(parts).unique() for name, parts in nodes.items()}
        return {name: (ids, self.summaries(name, ids)) for name, ids in distinct.items()}

    def _make_room(self, sizes: Mapping[str, int]) -> None:
        for (relation, side), totals in self.totals.items():
            count = sizes[relation[2 * side]] - len(totals.rows)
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
            (totals := self.totals[relation, side]).touch(ids)
            totals.rows.index_add_(0, ids, moves[:, : totals.rows.shape[1]])
        return pairs


def _totals(graph: AttributedGraph) -> dict[End, Tensor]:
    return {end: rows for name in graph.counts for end, rows in edge_totals(graph, name).items()}


def _tallied(graph: AttributedGraph) -> dict[Relation, Adjacency]:
    """Each given relation's distinct pairs, with their `_tally` as weights."""
    found = {}
    for relation, table in graph.given_rows().items():
        keys, tallies = _tally(table[:2], table.weights)
        offsets = torch.searchsorted(keys, torch.arange(graph.counts[relation[2]] + 1) << 32)
        found[relation] = Adjacency.of_offsets(offsets, keys.int(), tallies)  # the keys' low half
    return found


def _tally(ends: Iterable[Tensor], weights: Tensor | None) -> tuple[Tensor, Tensor]:
    """The distinct pairs' keys, ascending; and in float64 each one's rows and total weight."""
    keys = keys_of(*ends).numpy()
    # From this kind of sort, a graph's rows come quickly, since they are nearly in order.
    if weights is None:
        keys.sort(stable=True)
    else:
        order = keys.argsort(stable=True)
        keys, weights = keys[order], weights[order]
    is_first = np.ones(len(keys) + 1, bool)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:-1])
    bounds = np.flatnonzero(is_first)
    tallies = np.empty((len(bounds) - 1, 2))
    np.subtract(bounds[1:], bounds[:-1], out=tallies[:, 0])
    if weights is None or not len(keys):
        tallies[:, 1] = tallies[:, 0]
    else:
        tallies[:, 1] = np.add.reduceat(weights.double().numpy(), bounds[:-1])
    return torch.from_numpy(keys[is_first[:-1]]), torch.from_numpy(tallies)
