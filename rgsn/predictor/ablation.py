"""Explaining any model the plain way: take one thing out of the graph, and predict again."""

from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from rgsn.graph.editable import Change
from rgsn.graph.edits import edited
from rgsn.graph.features import column_means
from rgsn.infer.occlusion import OWN, PROPAGATED, Omission, edge_omissions

if TYPE_CHECKING:
    from rgsn.predictor.predictor import Predictor

# Each neighbour costs a pass over the graph, so a relation's are tried one by one only within both.
MOST_NEIGHBOURS, MOST_EDGE_READS = 32, 5 * 10**6


def ablate(predictor: "Predictor", node: int) -> tuple[list[Omission], Tensor]:
    """As `occlude`. But an edge is gone for all nodes and in both directions."""
    dataset, target, seeds = predictor.dataset, predictor.dataset.target, torch.tensor([node])
    most = min(MOST_NEIGHBOURS, MOST_EDGE_READS // max(dataset.graph.num_edges(), 1))
    omissions = [Omission(OWN)] + [Omission(PROPAGATED)] * bool(predictor.network.path_inputs)
    neighbours = {r: dataset.graph.in_edges(node, etype=r)[0] for r in dataset.schema.into(target)}
    for relation, sources in neighbours.items():
        omissions += edge_omissions(relation, sources.tolist(), most)

    @torch.no_grad()
    def outputs_under(omission: Omission) -> Tensor:
        what, features, edges = omission.what, {}, {}
        if not isinstance(what, str):
            sources = neighbours[what]
            sources = sources if omission.neighbour is None else torch.tensor([omission.neighbour])
            edges[what] = torch.stack([sources, seeds.expand_as(sources)])
        elif what == OWN and target in dataset.features:
            features[target] = seeds, column_means(dataset.features[target])[None]
        changed = replace(dataset, **edited(dataset, Change({}, {}, features, {}, edges))[0])
        without = predictor.on(changed)
        table, extra = without.network.inputs.tables.get(target), without.network.path_inputs
        if what == OWN and table is not None:
            table[node] = table.mean(0)
        if what == PROPAGATED and extra is not None and extra.values is not None:
            extra.values[node] = extra.values.mean(0)
        return without.infer(seeds).logits

    return omissions, torch.cat([predictor.infer(seeds).logits, *map(outputs_under, omissions)])
