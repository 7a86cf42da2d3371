"""The tuned primitives. Each is one function, with Numba behind it on a CPU and Triton on a GPU."""

from rgsn.ops.adamw import ReplayedAdamW
from rgsn.ops.attention import additive_attention, similarity_mean
from rgsn.ops.cpu.memory import release_memory
from rgsn.ops.distinct import distinct
from rgsn.ops.draw import draw, take
from rgsn.ops.edgewise import edge_dots, edge_softmax, edge_sum
from rgsn.ops.instances import Instances
from rgsn.ops.rowwise import add_message, broadcast, cosines, dropout, read_rows, uniform, unit
from rgsn.ops.sparse import Adjacency, pool

__all__ = [
    "Adjacency",
    "Instances",
    "ReplayedAdamW",
    "add_message",
    "additive_attention",
    "broadcast",
    "cosines",
    "distinct",
    "draw",
    "dropout",
    "edge_dots",
    "edge_softmax",
    "edge_sum",
    "pool",
    "read_rows",
    "release_memory",
    "similarity_mean",
    "take",
    "uniform",
    "unit",
]
