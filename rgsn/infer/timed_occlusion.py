"""What one prediction on a timed graph would be without each of its sampled neighbours."""

from typing import cast

import torch
from torch import Tensor

from rgsn.graph import Batch
from rgsn.infer.occlusion import OWN, Omission, edge_omissions
from rgsn.infer.timed import encode_batch
from rgsn.models import Network, RelationWeights
from rgsn.temporal.sampler import TimedGraph

MOST_TRIED = 100  # neighbours of one relation that are taken away one by one


@torch.no_grad()
def occlude_sampled(
    network: Network, graph: TimedGraph, weights: RelationWeights, example: int
) -> tuple[list[Omission], Tensor]:
    """As `occlusion.occlude`: the omissions; the outputs as they are, then under each."""
    (batch, nodes), target = graph.sample(torch.tensor([example])), network.target
    made, rows = graph.neighbourhoods, [0]  # the example's row among each block's targets
    for block in reversed(batch.blocks):
        assert block.own is not None
        rows.insert(0, int(block.own[target].sources[rows[0]]))
    omissions, outcomes = [Omission(OWN)], made.history.timing.outcome_relation
    for relation in made.history.into(made.history.timing.entity):
        named = made.renamed(relation)
        sources = nodes[-1][named[0]][batch.blocks[-1].edges[named].sources].unique().tolist()
        omissions += edge_omissions(relation, sources, 0 if relation == outcomes else MOST_TRIED)

    def without(omission: Omission) -> Batch:
        if isinstance(omission.what, str):
            own = cast(Tensor, batch.features[target]).clone()
            own[rows[0]] = 0
            return batch._replace(features=batch.features | {target: own})
        named, blocks = made.renamed(omission.what), []
        for block, row, known in zip(batch.blocks, rows[1:], nodes, strict=True):
            edges = block.edges[named]
            sources = edges.sources.clone()
            part = sources[int(edges.starts[row]) : int(edges.ends[row])]
            part[
                slice(None)
                if omission.neighbour is None
                else known[named[0]][part] == omission.neighbour
            ] = -1
            blocks.append(
                block._replace(edges=block.edges | {named: edges._replace(sources=sources)})
            )
        return batch._replace(blocks=blocks)

    batches = [batch, *map(without, omissions)]
    return omissions, torch.cat([encode_batch(network, b, weights).outputs for b in batches])
