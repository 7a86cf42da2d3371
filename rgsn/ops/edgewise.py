"""Differentiable operations on per-edge values, for attention. No vector is stored per edge.

Vectors are (heads, nodes, width) and edge values (heads, edges), along `Adjacency.sources`.
"""

from typing import Any

from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import once_differentiable

from rgsn.ops import backend
from rgsn.ops.sparse import Adjacency


def edge_dots(queries: Tensor, keys: Tensor, edges: Adjacency) -> Tensor:
    """Returns ⟨queries[target], keys[source]⟩ for each edge (an SDDMM); 0 for padding."""
    return _Dots.apply(queries.contiguous(), keys.contiguous(), edges)


def edge_sum(weights: Tensor, values: Tensor, edges: Adjacency) -> Tensor:
    """Returns Σ weight · values[source] for each target. `values` may have one shared head."""
    return _Sum.apply(weights.contiguous(), values.contiguous(), edges)


def edge_softmax(scores: Tensor, targets: Tensor, count: int) -> Tensor:
    """Normalises `scores` over each of `count` targets' edges. `targets` has each edge's target."""
    index, per_target = targets.expand_as(scores), scores.new_zeros(len(scores), count)
    tops = per_target.scatter_reduce(1, index, scores.detach(), "amax", include_self=False)
    weights = (scores - tops.gather(1, index)).exp()
    totals = per_target.scatter_add(1, index, weights)
    return weights / totals.gather(1, index).clamp(min=1)  # a real edge's total is at least 1


def _dots(a: Tensor, b: Tensor, edges: Adjacency) -> Tensor:
    kernels, csr = backend.kernels(a), edges.csr()
    out = kernels.zeros(a, len(a), len(edges.sources))
    for head in range(len(a)):
        kernels.sddmm(a[head], b[head % len(b)], *csr, out[head])
    return out


def _to_targets(weights: Tensor, x: Tensor, edges: Adjacency) -> Tensor:
    kernels, csr, targets = backend.kernels(x), edges.csr(), len(edges.starts)
    out, unused = kernels.empty(x, len(weights), targets, x.shape[2]), x.new_empty(targets, 2)
    for head in range(len(weights)):
        rows = x[head % len(x)]
        kernels.spmm(rows, x.new_empty(0), *csr, weights[head], False, out[head], unused)
    return out


def _to_sources(weights: Tensor, rows: Tensor, edges: Adjacency, like: Tensor) -> Tensor:
    """The transpose of `_to_targets`, which is its gradient."""
    kernels, csr, absent = backend.kernels(rows), edges.csr(), rows.new_empty(0)
    out, unscaled = kernels.zeros(like, *like.shape), rows.new_ones(rows.shape[1], 2)
    for head in range(len(weights)):
        x, given = like[head % len(like)], (weights[head], rows[head], rows[head], unscaled)
        kernels.spmm_backward(x, absent, *csr, *given, out[head % len(like)], absent)
    return out


class _Dots(Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, edges: Adjacency) -> Tensor:
        ctx.save_for_backward(queries, keys)
        ctx.edges = edges
        return _dots(queries, keys, edges)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        (queries, keys), grad = ctx.saved_tensors, grad.contiguous()
        return _to_targets(grad, keys, ctx.edges), _to_sources(grad, queries, ctx.edges, keys), None


class _Sum(Function):
    @staticmethod
    def forward(ctx: Any, weights: Tensor, values: Tensor, edges: Adjacency) -> Tensor:
        ctx.save_for_backward(weights, values)
        ctx.edges = edges
        return _to_targets(weights, values, edges)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        (weights, values), grad = ctx.saved_tensors, grad.contiguous()
        return _dots(grad, values, ctx.edges), _to_sources(weights, grad, ctx.edges, values), None
