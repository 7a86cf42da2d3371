"""The tuned primitives. Each is one function, with Numba behind it on a CPU and Triton on a GPU."""

from rgsn.ops.adamw import ReplayedAdamW
from rgsn.ops.cpu.memory import release_memory
from rgsn.ops.distinct import distinct
from rgsn.ops.draw import draw, take
from rgsn.ops.rowwise import add_message, cosines, dropout, read_rows, uniform, unit
from rgsn.ops.sparse import Adjacency, pool

__all__ = [
    "Adjacency",
    "ReplayedAdamW",
    "add_message",
    "cosines",
    "distinct",
    "draw",
    "dropout",
    "pool",
    "read_rows",
    "release_memory",
    "take",
    "uniform",
    "unit",
]
