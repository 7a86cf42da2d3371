"""A graph with a `Change` made to it, built anew. `editable.py` edits one in place instead."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from rgsn.graph.attributed import AttributedGraph
from rgsn.graph.build import connect
from rgsn.graph.edges import EdgeTable, keys_of
from rgsn.graph.editable import NO_PAIRS, Change, Pairs
from rgsn.graph.features import select_rows, with_rows
from rgsn.graph.schema import Origin, Relation


def as_given(origins: Mapping[Relation, Origin], change: Change) -> Change:
    """`change`, with each edge under the given relation that it stems from.

    An edge that is removed from a symmetric relation goes in both directions.
    """
    added, removed = dict[Relation, Pairs](), dict[Relation, Pairs]()
    columns: dict[Relation, Mapping[str, Tensor]] = {}
    for relation, pairs in change.added_edges.items():
        given, forward, _ = origins[relation]
        added[given] = torch.cat(
            [added.get(given, NO_PAIRS), pairs if forward else pairs.flip(0)], 1
        )
        own = change.columns.get(relation, {})
        columns[given] = _joined(columns[given], own) if given in columns else own
    for relation, pairs in change.removed_edges.items():
        given = origins[relation].relation
        removed[given] = torch.cat(
            [removed.get(given, NO_PAIRS), along(origins[relation], pairs)], 1
        )
    return change._replace(added_edges=added, removed_edges=removed, columns=columns)


def along(origin: Origin, pairs: Pairs) -> Pairs:
    """The pairs in each direction that `origin` has."""
    return torch.cat([pairs] * origin.forward + [pairs.flip(0)] * origin.backward, dim=1)


def with_mirrors(origins: Mapping[Relation, Origin], change: Change) -> Change:
    """`change`, with the reverses of its edges, for a graph in which repeats do not count."""
    change = as_given(origins, change)
    added, removed = (
        {r: along(o, edges[o.relation]) for r, o in origins.items() if o.relation in edges}
        for edges in (change.added_edges, change.removed_edges)
    )
    return change._replace(added_edges=added, removed_edges=removed)


def edited(graph: AttributedGraph, change: Change) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The fields of `graph` that the change replaces, and the numbers of the nodes that stay.

    Those nodes are numbered afresh, in their order.
    """
    change, stays = as_given(graph.origins, change), {}
    for name, count in graph.counts.items():
        stays[name] = torch.ones(count + len(change.added_nodes.get(name, ())), dtype=torch.bool)
        stays[name][change.removed_nodes.get(name, [])] = False
    kept = {name: mask.nonzero()[:, 0] for name, mask in stays.items()}
    edges, columns = {}, {}
    for relation, table in graph.given_rows().items():
        if (lost := change.removed_edges.get(relation)) is not None:
            table = table.select(~_is_among(table, lost, graph.counts[relation[2]]))
        if relation in change.added_edges:
            ends = map(torch.cat, zip(table[:2], change.added_edges[relation], strict=True))
            table = EdgeTable(*ends, **_joined(table.columns, change.columns[relation]))
        edges[relation] = table.sources, table.targets
        if change.removed_nodes.keys() & set(relation[::2]):
            source, target = stays[relation[0]], stays[relation[2]]
            table = table.select(source[table.sources] & target[table.targets])
            numbers = source.cumsum(0) - 1, target.cumsum(0) - 1
            edges[relation] = numbers[0][table.sources], numbers[1][table.targets]
        columns[relation] = table.columns
    counts = {name: len(ids) for name, ids in kept.items()}
    fields = connect(counts, edges, graph.origins, columns if graph.multigraph else None)
    features = dict(graph.features)
    for name, (ids, rows) in change.features.items():
        features[name] = with_rows(features[name], ids, rows)
    for name in features.keys() & change.removed_nodes.keys():
        features[name] = select_rows(features[name], kept[name])
    return fields | {"features": features, "attributes": {}}, kept


def _is_among(table: EdgeTable, pairs: Pairs, targets: int) -> Tensor:
    """Which of the table's rows are such pairs. Only those into their targets are compared."""
    is_near = torch.zeros(targets + 1, dtype=torch.bool)  # the last stands for new nodes
    found = is_near.index_fill_(0, pairs[1].clamp(max=targets), True)[table.targets]
    rows = found.nonzero()[:, 0]
    found[rows] = torch.isin(keys_of(table.sources[rows], table.targets[rows]), keys_of(*pairs))
    return found


def _joined(first: Mapping[str, Tensor], second: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: torch.cat([values, second[name]]) for name, values in first.items()}
