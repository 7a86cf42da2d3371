"""The four-step layer with its built-in parts on a CPU, where one call serves a node type."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from torch import Tensor

from rgsn import ops
from rgsn.graph import Block
from rgsn.nn.across import EPS
from rgsn.nn.messages import Messages
from rgsn.nn.update import Bias
from rgsn.ops.cpu.update import FusedUpdate, Options
from rgsn.ops.rowwise import MIN_NORM

if TYPE_CHECKING:
    from rgsn.nn.layer import RelationalLayer


def fused_steps(layer: "RelationalLayer", block: Block, messages: Messages) -> dict[str, Tensor]:
    """Gives what steps 2 to 4 of `layer` give."""
    own, pooled = messages.pool(block)
    return {name: _update(layer, block, messages, name, own[name], pooled) for name in block.sizes}


def _update(
    layer: "RelationalLayer",
    block: Block,
    messages: Messages,
    name: str,
    own: ops.Rows,
    pooled: Mapping[Any, Tensor],
) -> Tensor:
    relations = layer.schema.into(name)
    update: Any = layer.updates[layer.schema.node_types.index(name)]
    if not relations:
        return update(own, None)
    term, norm, means = update.own, update.norm, [pooled[relation] for relation in relations]
    matrix = None
    if isinstance(term, Bias):
        own = means[0].new_zeros(len(own), layer.out_width)
    elif isinstance(own, ops.Scaled):
        own = ops.linear(own, term.weight)
    else:
        matrix = term.weight
    targets = max(block.sizes[name] if block.real is None else int(block.real[name]), 1)
    compared = layer.across.relations if layer.weighted else 0
    options = Options(
        layer.unit_length, MIN_NORM, compared, targets, EPS, norm.eps if norm else 0.0
    )
    of_norm = (update.scale, norm.weight, norm.bias) if norm else (None, None, None)
    factors = own, *means, matrix, *messages.pending(relations)
    out = FusedUpdate.apply(options, term.bias, *of_norm, *factors)
    return ops.l2_normalize(out) if update.unit else out
