"""Attention over each target's neighbours: by edges, or by a matrix where most pairs are edges."""

import torch
import torch.nn.functional as F
from torch import Tensor

from rgsn.ops.cpu.dense_attention import DenseAttention
from rgsn.ops.edgewise import edge_dots, edge_softmax, edge_sum
from rgsn.ops.linear import linear
from rgsn.ops.rowwise import dropout
from rgsn.ops.sparse import Adjacency, dense_spmm

# The dense kernel shifts scores by the largest of all, so they must lie within exp's range of it.
MAX_SCORE_RANGE = 50
CHUNK_CELLS = 2**19  # of a matrix that a CPU works through at a time


def additive_attention(
    values: Tensor,
    from_sources: Tensor,
    from_targets: Tensor | None,
    edges: Adjacency,
    slope: float,
    drop: float,
) -> Tensor:
    """GAT's attention: softmax(LeakyReLU(from_sources[s] + from_targets[t])), dropout, a sum.

    Args:
        values: (heads or 1, sources, width).
        from_sources: (heads, sources).
        from_targets: (heads, targets), or None for no such term.
        edges: without padding. Its weights are not used.

    Returns:
        (heads, targets, width).
    """
    if edges.matrix is not None and values.is_cpu and from_targets is not None:
        lowest, highest = from_sources.detach().aminmax(dim=1)
        if (highest - lowest).max() < MAX_SCORE_RANGE:
            return DenseAttention.apply(
                values, from_sources, from_targets, edges.matrix, slope, drop
            )
    edges, targets = edges.edge_list()
    scores = from_sources.gather(1, edges.sources.long().expand(len(from_sources), -1))
    if from_targets is not None:
        scores = scores + from_targets.gather(1, targets.expand_as(scores))
    weights = edge_softmax(F.leaky_relu(scores, slope), targets, len(edges.starts))
    return edge_sum(dropout(weights, drop), values, edges)


def similarity_mean(queries: Tensor, keys: Tensor, values: Tensor, edges: Adjacency) -> Tensor:
    """Averages `values` over neighbours, each weighted by its edge and exp⟨queries[t], keys[s]⟩.

    Queries and keys must have norm at most 1, so that the exponential cannot overflow.
    """
    if edges.matrix is not None:
        rows = max(CHUNK_CELLS // len(keys), 1) if keys.is_cpu else len(queries)
        parts = zip(queries.split(rows), edges.matrix.split(rows), strict=True)
        return torch.cat([dense_spmm(linear(q, keys).exp_() * m, values, True) for q, m in parts])
    edges, targets = edges.edge_list()
    counts = edges.sources >= 0 if edges.weights is None else edges.weights
    weights = edge_dots(queries[None], keys[None], edges).exp() * counts
    totals = weights.new_zeros(len(queries)).index_add(0, targets, weights[0])
    return edge_sum(weights, values[None], edges)[0] / torch.where(totals > 0, totals, 1)[:, None]
