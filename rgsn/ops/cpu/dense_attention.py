"""GAT's attention where most pairs are edges, a whole row of sources at a time.

exp(LeakyReLU(a + b)) is the larger of exp(a)·exp(b) and exp(slope·a)·exp(slope·b). The inner loops
therefore need no exponential, vectorise, and store nothing per edge.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numba import prange
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import once_differentiable

from rgsn.ops.cpu.intrinsics import dot
from rgsn.ops.cpu.launch import Array, helper, kernel
from rgsn.ops.cpu.random import drop_row, dropout_mask


class DenseAttention(Function):
    """`ops.additive_attention` over a dense (targets, sources) matrix of edges."""

    @staticmethod
    def forward(
        ctx: Any,
        values: Tensor,
        from_sources: Tensor,
        from_targets: Tensor,
        matrix: Tensor,
        slope: float,
        drop: float,
    ) -> Tensor:
        highest = from_sources.amax(1, keepdim=True)
        below, peak = from_sources - highest, from_targets + highest
        top = F.leaky_relu(peak, slope)
        sources = torch.stack([below, slope * below], dim=1).exp()
        targets = torch.stack([peak - top, slope * peak - top], dim=1).exp()
        inputs = matrix, sources, targets, values.transpose(1, 2).contiguous()
        out, scales = values.new_empty(*peak.shape, values.shape[2]), peak.new_empty(peak.shape)
        ctx.slope, ctx.mask = slope, dropout_mask(drop)
        _attend(*inputs, *ctx.mask, out, scales)
        ctx.save_for_backward(*inputs, out, scales)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        *inputs, out, scales = ctx.saved_tensors
        columns = inputs[3]
        grads = torch.zeros_like(columns), torch.zeros_like(columns[:, 0]), torch.zeros_like(scales)
        _attend_backward(*inputs, *ctx.mask, out, scales, ctx.slope, grad.contiguous(), *grads)
        return grads[0].transpose(1, 2), *grads[1:], None, None, None


@helper
def _weigh(
    matrix: Array, sources: Array, targets: Array, head: int, target: int, row: Array
) -> None:
    """Writes one target's unnormalised attention weights to `row`."""
    steep, flat = targets[head, 0, target], targets[head, 1, target]
    for source in range(row.shape[1]):
        up, down = sources[head, 0, source] * steep, sources[head, 1, source] * flat
        weight = up if up > down else down
        row[0, source] = weight if matrix[target, source] > 0 else row.dtype.type(0)


@kernel
def _attend(
    matrix: Array,
    sources: Array,
    targets: Array,
    columns: Array,
    seed: int,
    drop: float,
    out: Array,
    scales: Array,
) -> None:
    for head in prange(len(columns)):
        row, values = np.empty((1, columns.shape[2]), out.dtype), columns[head]
        ones = np.ones((1, columns.shape[2]), out.dtype)
        for target in range(len(matrix)):
            _weigh(matrix, sources, targets, head, target, row)
            total = dot(row, 0, ones, 0)
            scales[head, target] = 1 / total if total > 0 else 0
            if drop:
                drop_row(row, 0, seed, np.int64(head) * len(matrix) + target, drop)
            for column in range(len(values)):
                out[head, target, column] = dot(row, 0, values, column) * scales[head, target]


@kernel
def _attend_backward(
    matrix: Array,
    sources: Array,
    targets: Array,
    columns: Array,
    seed: int,
    drop: float,
    out: Array,
    scales: Array,
    slope: float,
    grad: Array,
    columns_grad: Array,
    sources_grad: Array,
    targets_grad: Array,
) -> None:
    real, width, count = out.dtype.type, columns.shape[1], columns.shape[2]
    for head in prange(len(columns)):
        row, kept = np.empty((1, count), out.dtype), np.empty((1, count), out.dtype)
        pull, ones = np.empty((1, count), out.dtype), np.ones((1, count), out.dtype)
        for target in range(len(matrix)):
            _weigh(matrix, sources, targets, head, target, row)
            for source in range(count):
                kept[0, source], pull[0, source] = row[0, source], 0
            if drop:
                drop_row(kept, 0, seed, np.int64(head) * len(matrix) + target, drop)
            baseline = real(0)
            for column in range(width):
                push = grad[head, target, column] * scales[head, target]
                baseline += push * out[head, target, column]
                for source in range(count):
                    pull[0, source] += push * columns[head, column, source]
                    columns_grad[head, column, source] += push * kept[0, source]
            steep, flat = targets[head, 0, target], targets[head, 1, target]
            for source in range(count):
                rising = sources[head, 0, source] * steep > sources[head, 1, source] * flat
                change = kept[0, source] * pull[0, source] - row[0, source] * baseline
                pull[0, source] = change if rising else change * real(slope)
                sources_grad[head, source] += pull[0, source]
            targets_grad[head, target] = dot(pull, 0, ones, 0)
