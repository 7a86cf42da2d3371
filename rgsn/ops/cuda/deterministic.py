"""`spmm`'s gradient without atomic additions, whose order a GPU does not repeat."""

import torch
from torch import Tensor

from rgsn.ops.sparse import Adjacency, spmm


def spmm_backward(
    x: Tensor,
    scores: Tensor,
    edges: Adjacency,
    grad: Tensor,
    out: Tensor,
    softmax: Tensor,
    x_grad: Tensor,
    scores_grad: Tensor,
) -> None:
    """Sorts the edges by source, and sums the targets' gradients back along them."""
    edges, targets = edges.edge_list()
    sources, order = edges.sources.sort(stable=True)  # padding comes first, and is skipped
    targets, (top, scale) = targets[order], softmax.unbind(1)
    shares = scale[targets] if edges.weights is None else scale[targets] * edges.weights[order]
    if len(scores):
        shares *= (scores[sources] - top[targets]).exp()
    bounds = torch.arange(len(x) + 1, dtype=sources.dtype, device=sources.device)
    offsets = torch.searchsorted(sources, bounds)
    back = [Adjacency.of_offsets(offsets, targets, shares)]
    (pushed,) = spmm(grad, back, mean=False)
    if len(x_grad):
        x_grad += pushed
    if len(scores):
        (baseline,) = spmm((grad * out).sum(1, keepdim=True), back, mean=False)
        scores_grad += (pushed * x).sum(1) - baseline[:, 0]
