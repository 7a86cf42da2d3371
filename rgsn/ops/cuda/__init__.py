"""Triton kernels, with the same calls as `ops.cpu`. None of them waits for the host."""

from rgsn.ops.cuda.adamw import adamw
from rgsn.ops.cuda.launch import empty, zeros
from rgsn.ops.cuda.sampling import draw
from rgsn.ops.cuda.sparse import dots, pool, pool_gradient

__all__ = ["adamw", "dots", "draw", "empty", "pool", "pool_gradient", "zeros"]
