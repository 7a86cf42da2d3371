"""A graph with a `Change` made to it, built anew. `editable.py` edits one in place instead."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from rgsn.graph.attributed import AttributedGraph
from rgsn.graph.build import heterograph
from rgsn.graph.editable import NO_PAIRS, Change, Pairs
from rgsn.graph.features import select_rows, with_rows
from rgsn.graph.schema import REVERSE, Relation


def with_mirrors(graph: AttributedGraph, change: Change) -> Change:
    """`change`, with the reverses that loading the graph added to each of its edges."""

    def both_ways(edges: Mapping[Relation, Pairs]) -> dict[Relation, Pairs]:
        found = dict(edges)
        for (source, name, target), pairs in edges.items():
            names = {REVERSE + name, name.removeprefix(REVERSE)} - {name}
            if (source, name, target) in graph.given:
                names = {name}
            for mirror in {(target, other, source) for other in names} & {*graph.schema.relations}:
                found[mirror] = torch.cat([found.get(mirror, NO_PAIRS), pairs.flip(0)], dim=1)
        return found

    added, removed = both_ways(change.added_edges), both_ways(change.removed_edges)
    return change._replace(added_edges=added, removed_edges=removed)


def edited(graph: AttributedGraph, change: Change) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The fields of `graph` that the change replaces, and the numbers of the nodes that stay.

    Those nodes are numbered afresh, in their order.
    """
    both, stays = with_mirrors(graph, change), {}
    for name, count in graph.counts.items():
        stays[name] = torch.ones(count + len(change.added_nodes.get(name, ())), dtype=torch.bool)
        stays[name][change.removed_nodes.get(name, [])] = False
    kept = {name: mask.nonzero()[:, 0] for name, mask in stays.items()}

    def after(relation: Relation, pairs: Pairs, added: Mapping[Relation, Pairs]) -> Pairs:
        lost = torch.isin(_keys(pairs), _keys(both.removed_edges.get(relation, NO_PAIRS)))
        pairs = torch.cat([pairs[:, ~lost], added.get(relation, NO_PAIRS)], dim=1)
        source, target = stays[relation[0]], stays[relation[2]]
        sources, targets = pairs[:, source[pairs[0]] & target[pairs[1]]]
        return torch.stack([source.cumsum(0)[sources], target.cumsum(0)[targets]]) - 1

    before = {r: torch.stack(graph.graph.edges(etype=r)) for r in graph.schema.relations}
    edges = {r: tuple(after(r, pairs, both.added_edges).numpy()) for r, pairs in before.items()}
    rebuilt = heterograph({name: len(ids) for name, ids in kept.items()}, edges)
    given = {
        r: torch.isin(
            _keys(torch.stack(rebuilt.edges(etype=r))),
            _keys(after(r, before[r][:, mask], change.added_edges)),
        )
        for r, mask in graph.given.items()
    }
    features = dict(graph.features)
    for name, (ids, rows) in change.features.items():
        features[name] = with_rows(features[name], ids, rows)
    for name in features.keys() & change.removed_nodes.keys():
        features[name] = select_rows(features[name], kept[name])
    return {"graph": rebuilt, "given": given, "features": features, "attributes": {}}, kept


def _keys(pairs: Pairs) -> Tensor:
    return pairs[1] << 32 | pairs[0]
