"""Kernels behind `ops.spmm` and `ops.edgewise`. An empty array is an absent argument."""

from typing import Any

import numpy as np
import torch
from numba import prange

from rgsn.ops.cpu.intrinsics import dot, prefetch
from rgsn.ops.cpu.launch import Array, helper, kernel

LOOK_AHEAD = 12  # edges
EDGE_BUFFER = 2048  # edges that a thread picks out at a time


@helper
def _weight(scores: Array, weights: Array, edge: int, source: int, top: Any) -> Any:
    weight = weights[edge] if len(weights) else weights.dtype.type(1)
    return weight * np.exp(scores[source] - top) if len(scores) else weight


@kernel
def spmm(
    x: Array,
    scores: Array,
    starts: Array,
    ends: Array,
    sources: Array,
    weights: Array,
    mean: bool,
    out: Array,
    softmax: Array,
) -> None:
    """Writes each target's sum to `out`, and its (largest score, scale) to `softmax`."""
    real, width = x.dtype.type, x.shape[1]
    for target in prange(len(starts)):
        top, total = real(-np.inf), 0.0
        if len(scores):
            for edge in range(starts[target], ends[target]):
                if sources[edge] >= 0:
                    top = max(top, scores[sources[edge]])
        for column in range(width):
            out[target, column] = 0
        for edge in range(starts[target], ends[target]):
            ahead = sources[min(edge + LOOK_AHEAD, len(sources) - 1)]
            if ahead >= 0:
                prefetch(x, ahead)
            source = sources[edge]
            if source >= 0:
                weight = _weight(scores, weights, edge, source, top)
                total += weight
                for column in range(width):
                    out[target, column] += weight * x[source, column]
        scale = real((1 / total if total > 0 else 0) if mean else 1)
        for column in range(width):
            out[target, column] *= scale
        softmax[target, 0], softmax[target, 1] = top, scale


def spmm_backward(*arguments: Any) -> None:
    """Adds the gradients of `spmm` to its last two arguments, `x_grad` and `scores_grad`."""
    _spmm_backward(torch.get_num_threads(), *arguments)


@kernel
def _spmm_backward(
    threads: int,
    x: Array,
    scores: Array,
    starts: Array,
    ends: Array,
    sources: Array,
    weights: Array,
    grad: Array,
    out: Array,
    softmax: Array,
    x_grad: Array,
    scores_grad: Array,
) -> None:
    """Each thread owns a range of sources and adds to them in edge order: no atomics, same bits."""
    real, width = x.dtype.type, x.shape[1]
    for thread in prange(threads):
        low, high = len(x) * thread // threads, len(x) * (thread + 1) // threads
        edges, targets = np.empty(EDGE_BUFFER, np.int64), np.empty(EDGE_BUFFER, np.int64)
        reached, passed, latest, baseline = 0, 0, -1, real(0)
        while reached < len(starts):
            count = 0
            while reached < len(starts) and count < EDGE_BUFFER:
                first = starts[reached] + passed
                last = min(ends[reached], first + EDGE_BUFFER - count)
                for edge in range(first, last):  # without a branch, which could not be predicted
                    edges[count], targets[count] = edge, reached
                    count += (sources[edge] >= low) & (sources[edge] < high)
                passed = 0 if last == ends[reached] else last - starts[reached]
                reached += passed == 0
            for at in range(count):
                ahead = sources[edges[min(at + LOOK_AHEAD, count - 1)]]
                edge, target = edges[at], targets[at]
                source = sources[edge]
                share = (
                    _weight(scores, weights, edge, source, softmax[target, 0]) * softmax[target, 1]
                )
                if len(x_grad):
                    prefetch(x_grad, ahead)
                    for column in range(width):
                        x_grad[source, column] += share * grad[target, column]
                if len(scores):
                    prefetch(x, ahead)
                    if target != latest:
                        latest, baseline = target, dot(grad, target, out, target)
                    scores_grad[source] += share * (dot(grad, target, x, source) - baseline)


@kernel
def sddmm(a: Array, b: Array, starts: Array, ends: Array, sources: Array, out: Array) -> None:
    """Writes ⟨a[target], b[source]⟩ for each edge to `out`."""
    for target in prange(len(starts)):
        for edge in range(starts[target], ends[target]):
            prefetch(b, sources[min(edge + LOOK_AHEAD, len(sources) - 1)])
            if sources[edge] >= 0:
                out[edge] = dot(a, target, b, sources[edge])
