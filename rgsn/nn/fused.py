"""The four-step layer with its built-in parts, as a few calls for each node type."""

from collections.abc import Mapping
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any, cast

from torch import Tensor

from rgsn import ops
from rgsn.graph import Block
from rgsn.nn.across import EPS
from rgsn.nn.messages import Messages
from rgsn.nn.update import Bias
from rgsn.ops import backend
from rgsn.ops.cpu.update import FusedUpdate, Options
from rgsn.ops.rowwise import MIN_NORM

if TYPE_CHECKING:
    from rgsn.nn.layer import RelationalLayer

MOST_HELD = 2**13  # values: a GPU's program holds a row for each relation into a type


def can_fuse(layer: "RelationalLayer", like: Tensor) -> bool:
    """Whether there are kernels for the layer's parts, on the device and dtype of `like`."""
    if not backend.use_gpu_kernel(like):
        return layer.fusable and backend.use_cpu_kernel(like)
    most = max(len(layer.schema.into(name)) for name in layer.schema.node_types)
    return layer.fusable and most * layer.out_width <= MOST_HELD


def fused_steps(
    layer: "RelationalLayer", block: Block, x: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """Gives what the four steps of `layer` give."""
    if backend.use_gpu_kernel(cast(Any, layer.updates[0]).own.bias) and _gpu().suits(layer, block):
        return _gpu().sampled_steps(layer, block, x)
    messages = layer.transform(block, x)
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
    rows, matrices = [own, *means], [matrix, *messages.pending(relations)]
    if backend.use_gpu_kernel(term.bias):
        return _gpu().finish(layer, block, name, ops.stacked_linear(rows, matrices))
    targets = max(block.sizes[name] if block.real is None else int(block.real[name]), 1)
    compared = layer.across.relations if layer.weighted else 0
    options = Options(
        layer.unit_length, MIN_NORM, compared, targets, EPS, norm.eps if norm else 0.0
    )
    of_norm = (update.scale, norm.weight, norm.bias) if norm else (None, None, None)
    out = FusedUpdate.apply(options, term.bias, *of_norm, *rows, *matrices)
    return ops.l2_normalize(out) if update.unit else out


def _gpu() -> ModuleType:
    """Imported on first use, because CPU builds of torch come without Triton."""
    return import_module("rgsn.nn.fused_gpu")
