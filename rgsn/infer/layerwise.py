"""Exact inference, a layer at a time. Memory grows with the nodes, never with the edges."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn

from rgsn import ops
from rgsn.graph import Batch, Block, DeviceGraph
from rgsn.infer.local import neighbourhood
from rgsn.nn import Network, RelationalLayer, RelationWeights
from rgsn.nn.layer import Sent

CHUNK_VALUES = 2**24  # in the matrices of one chunk of targets
GPU_CHUNKS = 8  # times as large, since there each chunk costs dozens of launches
CHUNK_NODES = 2**14  # for models without edges
KEPT_VALUES = 2**28  # messages are kept between the two passes up to this many, else recomputed


class Inference(NamedTuple):
    logits: Tensor
    embeddings: Tensor  # the last hidden layer
    weights: RelationWeights


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """No dropout and no gradients; the module's mode is restored afterwards."""
    training = module.training
    try:
        with torch.no_grad():
            module.eval()
            yield
    finally:
        module.train(training)


def infer(
    network: Network,
    graph: DeviceGraph,
    nodes: Tensor | None = None,
    weights: RelationWeights | None = None,
) -> Inference:
    """The logits of the target type's `nodes` (by default all).

    Unless they are given, relation weights come from all nodes of a type, whichever are asked for.
    """
    target, batch = network.target, graph.full_batch(network.target, len(network.layers))
    chosen = slice(None) if nodes is None else nodes
    first: Any = network.layers[0]
    baseline = not isinstance(first, RelationalLayer)
    with evaluating(network):
        if baseline and not graph.schema.relations:
            return _without_edges(network, graph, nodes)
        if not baseline and nodes is not None and (weights or not first.across.weighted):
            local = neighbourhood(graph, target, nodes.to(graph.device).long(), len(network.layers))
            if local is not None:
                return _in_one_batch(network, local, weights or [{} for _ in network.layers])
        x = network.read(batch)
        if baseline:  # it trains on the whole graph, so the whole graph fits
            logits, hidden = network.propagate(x, batch.blocks)
            return Inference(logits[chosen], hidden[chosen], [])
        found: RelationWeights = []
        for index, block in enumerate(batch.blocks):
            wanted = nodes if index == len(batch.blocks) - 1 else None
            found.append({} if weights is None else dict(weights[index]))
            before = x[target]
            x = {
                name: _update_type(network, index, graph.whole, x, name, wanted, found[index])
                for name in block.sizes
            }
        if network.head is None:
            return Inference(x[target], before[chosen], found)
        return Inference(network.head(x[target]), x[target], found)


def layer_inputs(
    network: Network, graph: DeviceGraph, weights: RelationWeights
) -> Iterator[dict[str, Tensor]]:
    """What each four-step layer reads, for all nodes."""
    batch = graph.full_batch(network.target, len(network.layers))
    yield (x := network.read(batch))
    for index, block in enumerate(batch.blocks[:-1]):
        arguments = network, index, graph.whole, x
        yield (x := {n: _update_type(*arguments, n, None, weights[index]) for n in block.sizes})


def chunk_size(layer: RelationalLayer, block: Block) -> int:
    values = CHUNK_VALUES * (GPU_CHUNKS if next(layer.parameters()).is_cuda else 1)
    return max(values // (max(layer.in_width, layer.out_width) * (len(block.edges) + 1)), 1)


def _in_one_batch(network: Network, batch: Batch, weights: RelationWeights) -> Inference:
    logits, hidden = network.propagate(network.read(batch), batch.blocks, weights, batch.seeds)
    if network.head is None:
        hidden = batch.blocks[-1].own_rows(network.target, hidden)
    return Inference(logits, hidden, weights)


def _without_edges(network: Network, graph: DeviceGraph, nodes: Tensor | None) -> Inference:
    """Only the nodes that are asked for, a chunk at a time."""
    target, parts = network.target, []
    wanted = torch.arange(graph.whole.sizes[target]) if nodes is None else nodes
    for ids in wanted.to(graph.device).split(CHUNK_NODES):
        batch = graph.batch_on(
            Block({target: len(ids)}, {}), {target: ids}, target, len(network.layers)
        )
        parts.append(network.propagate(network.read(batch), batch.blocks, None, ids))
    logits, hidden = zip(*parts, strict=True)
    return Inference(torch.cat(logits), torch.cat(hidden), [])


def _update_type(
    network: Network,
    index: int,
    whole: Block,
    x: Mapping[str, Tensor],
    name: str,
    wanted: Tensor | None,
    weights: dict[str, Tensor],
) -> Tensor:
    """One layer's output for one node type. Adds the type's relation weights to `weights`."""
    layer = cast(RelationalLayer, network.layers[index])
    block, size = whole.restrict([name]), whole.sizes[name]
    sent = layer.send(block, x)
    chunk = chunk_size(layer, block)
    everyone = torch.arange(size, device=x[name].device)
    targets = everyone if wanted is None else wanted.to(everyone)

    def messages_to(ids: Tensor, sent: Sent = sent) -> list[Tensor]:
        all_at_once = len(ids) == size and ids.data_ptr() == everyone.data_ptr()
        return layer.aggregate(block if all_at_once else block.select(name, ids), sent)[1][name]

    kept = []
    if block.edges and layer.across.weighted and name not in weights:
        keep = wanted is None and size * layer.out_width * len(block.edges) <= KEPT_VALUES
        statistics, (offered, widen) = [], (not keep and layer.narrowed(sent)) or (sent, None)
        for ids in everyone.split(chunk):
            messages = messages_to(ids, offered)
            statistics.append(layer.across.statistics(messages))
            kept += [messages] if keep else []
        means = torch.stack(statistics).sum(0) / max(size, 1)
        weights[name] = layer.across(means if widen is None else (widen * means[:, None]).sum(2))

    out = ops.empty(x[name], len(targets), layer.out_width)
    for ids, rows in zip(targets.split(chunk), out.split(chunk), strict=True):
        messages = kept.pop(0) if kept else messages_to(ids)
        h = layer.update(name, x[name].index_select(0, ids), messages, weights.get(name))
        rows.copy_(network.activate(index, h, ids))
    return out
