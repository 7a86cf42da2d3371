"""Numba kernels. Their results do not depend on the number of threads."""

from rgsn.ops.cpu.adamw import adamw
from rgsn.ops.cpu.memory import empty, zeros
from rgsn.ops.cpu.sampling import among, distinct, draw, take
from rgsn.ops.cpu.sparse import dots, pool, pool_gradient

__all__ = [
    "adamw",
    "among",
    "distinct",
    "dots",
    "draw",
    "empty",
    "pool",
    "pool_gradient",
    "take",
    "zeros",
]
