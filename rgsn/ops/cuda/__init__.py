"""Triton kernels, with the same calls as `ops.cpu`. None of them waits for the host."""

from rgsn.ops.cuda.adamw import adamw
from rgsn.ops.cuda.launch import empty, zeros
from rgsn.ops.cuda.sampling import sample_positions
from rgsn.ops.cuda.sparse import sddmm, spmm, spmm_backward
from rgsn.ops.cuda.update import update, update_backward

__all__ = [
    "adamw",
    "empty",
    "sample_positions",
    "sddmm",
    "spmm",
    "spmm_backward",
    "update",
    "update_backward",
    "zeros",
]
