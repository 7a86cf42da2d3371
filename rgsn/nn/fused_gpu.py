"""The four-step layer with its built-in parts on a GPU, where a step costs by its launches."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

import torch
from torch import Tensor

from rgsn import ops
from rgsn.graph import Block
from rgsn.nn.across import EPS
from rgsn.nn.update import Bias, Update
from rgsn.nn.within import SimAttention
from rgsn.ops.cuda.stacks import BatchedLinear, Mean, StackedMeans
from rgsn.ops.cuda.update import FusedUpdate, UpdateOptions

if TYPE_CHECKING:
    from rgsn.nn.layer import RelationalLayer


def suits(layer: "RelationalLayer", block: Block) -> bool:
    """Whether `sampled_steps` can run `layer` on `block`."""
    listed = all(edges.matrix is None for edges in block.edges.values())
    has_own_term = not isinstance(layer.updates[0].own, Bias)
    return block.own is not None and listed and has_own_term and layer.reads_scaled


def sampled_steps(
    layer: "RelationalLayer", block: Block, x: Mapping[str, ops.Rows]
) -> dict[str, Tensor]:
    """Gives what the four steps give. A sampled block has few targets, so the means come first."""
    out = {}
    for name, stack in zip(block.sizes, _stacked_means(layer, block, x), strict=True):
        relations, update = layer.schema.into(name), _update_of(layer, name)
        if relations:
            matrices = torch.stack(
                [cast(Tensor, update.own.weight), *map(layer._matrix, relations)]
            )
            out[name] = finish(layer, block, name, BatchedLinear.apply(stack, matrices))
        else:
            out[name] = update(stack[0], None)
    return out


def finish(layer: "RelationalLayer", block: Block, name: str, stack: Tensor) -> Tensor:
    """Steps 2 to 4, from the own terms without their bias and then the transformed means."""
    update = _update_of(layer, name)
    norm, compared = update.norm, layer.across.relations if layer.weighted else 0
    options = UpdateOptions(layer.unit_length, compared, EPS, norm.eps if norm else 0.0)
    targets = stack.new_full((), block.sizes[name]) if block.real is None else block.real[name]
    of_norm = (update.scale, norm.weight, norm.bias) if norm else (None, None, None)
    out = FusedUpdate.apply(options, stack, targets, update.own.bias, *of_norm)
    return ops.l2_normalize(out) if update.unit else out


def _stacked_means(
    layer: "RelationalLayer", block: Block, x: Mapping[str, ops.Rows]
) -> tuple[Tensor, ...]:
    """For each type of target: its own rows, then its mean along each relation."""
    schema, own = layer.schema, cast(dict[str, ops.Adjacency], block.own)
    names, sending = schema.inputs_of(block.sizes), {relation[0] for relation in block.edges}
    directions: list[Tensor] = []
    scored = []
    for name, within in zip(schema.node_types, layer.within, strict=True):
        if name in sending and isinstance(within, SimAttention):
            directions.append(within.u)
            scored += schema.out_of(name)
    rows = {relation: row for row, relation in enumerate(scored)}
    stacks = [
        [Mean(names.index(name), own[name])]
        + [Mean(names.index(r[0]), block.edges[r], rows.get(r)) for r in schema.into(name)]
        for name in block.sizes
    ]
    gain, bias, inputs = _split_scaling([x[name] for name in names])
    joined = torch.cat(directions) if directions else None
    return StackedMeans.apply(stacks, gain, bias, joined, *inputs)


def _split_scaling(xs: list[Any]) -> tuple[Tensor | None, Tensor | None, list[Tensor]]:
    """The gain and bias that all of `xs` are still to get, if they share any, and their rows."""
    if all(isinstance(x, ops.Scaled) and x.gain is xs[0].gain for x in xs):
        return xs[0].gain, xs[0].bias, [x.rows for x in xs]
    return None, None, list(map(ops.materialize, xs))


def _update_of(layer: "RelationalLayer", name: str) -> Update:
    return cast(Update, layer.updates[layer.schema.node_types.index(name)])
