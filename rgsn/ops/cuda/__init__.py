"""Triton kernels. None of them waits for the host, so a step made of them can be captured."""

from rgsn.ops.cuda.adamw import adamw
from rgsn.ops.cuda.edgewise import sddmm, spmm_backward
from rgsn.ops.cuda.inputs import StandardRows, flag_ascent
from rgsn.ops.cuda.launch import empty, zeros
from rgsn.ops.cuda.sampling import draw_edges, sample_positions, unique
from rgsn.ops.cuda.sparse import spmm
from rgsn.ops.cuda.stacks import BatchedLinear

__all__ = [
    "BatchedLinear",
    "StandardRows",
    "adamw",
    "draw_edges",
    "empty",
    "flag_ascent",
    "sample_positions",
    "sddmm",
    "spmm",
    "spmm_backward",
    "unique",
    "zeros",
]
