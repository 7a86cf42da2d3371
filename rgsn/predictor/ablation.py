"""Explaining any model the plain way: take one thing out of the graph, and predict again."""

from collections.abc import Mapping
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

# Each omission costs a pass over the graph. These bound those for single neighbours and columns.
MOST_PASSES, MOST_EDGE_READS = 32, 4 * 10**6


@torch.no_grad()
def ablate(
    predictor: "Predictor", node: int, columns: Mapping[str, Tensor]
) -> tuple[list[Omission], Tensor]:
    """As `occlude`. But what is taken away is gone for all nodes, and in both directions."""
    dataset, target, seeds = predictor.dataset, predictor.dataset.target, torch.tensor([node])
    rows = {OWN: column_means(dataset.features[target])} if target in dataset.features else {}
    rows |= columns if len(columns) <= _affordable(predictor) else {}
    variants = {
        name: _changed(predictor, Change({}, {}, {target: (seeds, row[None])}, {}, {}))
        .infer(seeds)
        .logits
        for name, row in rows.items()
    }
    if target in predictor.network.inputs.tables:
        without = predictor.on(dataset)
        table = without.network.inputs.tables[target]
        table.data = table.detach().clone()  # since it may share its memory with the predictor's
        table[node] = table.mean(0)
        variants[OWN] = without.infer(seeds).logits
    if predictor.network.path_inputs is not None:
        without = predictor.on(dataset)
        values = without.network.get_buffer("path_inputs.values")
        values[node] = values.mean(0)
        variants[PROPAGATED] = without.infer(seeds).logits
    edges, without_edges = ablate_edges(predictor, node)
    outputs = [predictor.infer(seeds).logits, *variants.values(), *without_edges]
    return [*map(Omission, variants), *edges], torch.cat([each.cpu() for each in outputs])


def ablate_edges(
    predictor: "Predictor", node: int, optional: bool = False
) -> tuple[list[Omission], list[Tensor]]:
    """The node's outputs without each of its relations and, if they are few, each neighbour.

    With `optional`, nothing is tried on a graph that is too large for it.
    """
    dataset, seeds, most = predictor.dataset, torch.tensor([node]), _affordable(predictor)
    omissions, outputs, relations = [], [], dataset.schema.into(dataset.target)
    for relation in [] if optional and most < len(relations) else relations:
        senders, receivers = dataset.edges[relation]
        neighbours = senders[receivers == node]
        for omission in edge_omissions(relation, neighbours.tolist(), most):
            one = omission.neighbour
            sources = neighbours if one is None else torch.tensor([one])
            lost = {relation: torch.stack([sources, seeds.expand_as(sources)])}
            omissions.append(omission)
            outputs.append(
                _changed(predictor, Change({}, {}, {}, {}, lost)).infer(seeds).logits.cpu()
            )
    return omissions, outputs


def _affordable(predictor: "Predictor") -> int:
    dataset = predictor.dataset
    size = sum(len(sources) for sources, _ in dataset.edges.values()) + sum(dataset.counts.values())
    return min(MOST_PASSES, MOST_EDGE_READS // max(size, 1))


def _changed(predictor: "Predictor", change: Change) -> "Predictor":
    return predictor.on(replace(predictor.dataset, **edited(predictor.dataset, change)[0]))
