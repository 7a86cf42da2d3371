"""The four-step layer on a whole graph, a chunk of targets at a time.

Memory grows with the nodes, never with the edges. The relation weights depend on all targets, so
a first pass gathers their statistics, and a second makes the outputs.
"""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from rgsn import ops
from rgsn.graph import Block
from rgsn.nn import streamed
from rgsn.nn.messages import Messages

if TYPE_CHECKING:
    from rgsn.nn.layer import RelationalLayer

CHUNK_VALUES = 2**24  # in the matrices of one chunk of targets
GPU_CHUNKS = 8  # times as large, since there each chunk costs dozens of launches
KEPT_VALUES = 2**28  # messages are kept between the two passes up to this many, else recomputed


def chunk_size(layer: "RelationalLayer", block: Block) -> int:
    """How many of the block's targets are computed at once."""
    values = CHUNK_VALUES * (GPU_CHUNKS if next(layer.parameters()).is_cuda else 1)
    return max(values // (max(layer.in_width, layer.out_width) * (len(block.edges) + 1)), 1)


def infer_type(
    layer: "RelationalLayer",
    whole: Block,
    inputs: streamed.Inputs,
    name: str,
    wanted: Tensor | None,
    weights: dict[str, Tensor],
) -> Tensor:
    """`Layer.infer` for the targets of one node type."""
    block, size = whole.restrict([name]), whole.sizes[name]
    keep = wanted is None and size * layer.out_width * len(block.edges) <= KEPT_VALUES
    needs_weights = bool(block.edges) and layer.weighted and name not in weights
    if streamed.is_suited(layer, block, inputs) and streamed.is_cheaper(layer, block, inputs):
        is_whole = wanted is None and layer.out_width <= layer.in_width
        if needs_weights and layer.across.sums_messages and not (keep and is_whole):
            weights[name] = layer.across(
                streamed.message_sums(layer, block, inputs, name) / max(size, 1)
            )
            needs_weights = False
        if is_whole and (keep or not needs_weights):
            return streamed.infer_type(layer, block, inputs, name, weights)
    x = {n: rows if isinstance(rows, Tensor) else rows.whole for n, rows in inputs.items()}
    messages, chunk = layer.transform(block, x), chunk_size(layer, block)
    everyone = torch.arange(size, device=x[name].device)

    def means_of(ids: Tensor, messages: Messages = messages) -> Tensor:
        all_at_once = len(ids) == size and ids.data_ptr() == everyone.data_ptr()
        return layer.aggregate(block if all_at_once else block.select(name, ids), messages)[1][name]

    kept = []
    if needs_weights:
        widens = layer.out_width >= 2 * layer.in_width and not messages.transformed
        narrow, widen = messages, None
        if widens and layer.across.sums_messages and not keep:
            narrow, widen = messages.narrowed(layer.schema.into(name))
        statistics = []
        for ids in everyone.split(chunk):
            statistics.append(layer.across.statistics_of(means := means_of(ids, narrow)))
            kept += [means] if keep else []
        average = torch.stack(statistics).sum(0) / max(size, 1)
        average = average if widen is None else (widen * average[:, None]).sum(2)
        weights[name] = layer.across(average)

    targets = everyone if wanted is None else wanted.to(everyone)
    out = ops.empty(x[name], len(targets), layer.out_width)
    for ids, rows in zip(targets.split(chunk), out.split(chunk), strict=True):
        message = layer.combine(kept.pop(0) if kept else means_of(ids), weights.get(name))
        rows.copy_(layer.update(name, x[name].index_select(0, ids), message))
    return out
