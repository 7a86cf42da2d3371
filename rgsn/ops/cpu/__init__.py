"""Numba kernels. Their results do not depend on the number of threads."""

from rgsn.ops.cpu.adamw import adam, adamw
from rgsn.ops.cpu.memory import empty, zeros
from rgsn.ops.cpu.sampling import draw_edges, induced_edges, sample_positions, unique
from rgsn.ops.cpu.sparse import sddmm, spmm, spmm_backward

__all__ = [
    "adam",
    "adamw",
    "draw_edges",
    "empty",
    "induced_edges",
    "sample_positions",
    "sddmm",
    "spmm",
    "spmm_backward",
    "unique",
    "zeros",
]
