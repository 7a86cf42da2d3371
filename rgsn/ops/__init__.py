"""The tuned primitives. Each is one function, with Numba behind it on a CPU and Triton on a GPU."""

from rgsn.ops.adamw import ReplayedAdamW
from rgsn.ops.attention import additive_attention, similarity_mean
from rgsn.ops.backend import empty
from rgsn.ops.cpu.memory import release_memory
from rgsn.ops.distinct import distinct
from rgsn.ops.draw import among, draw, take
from rgsn.ops.edgewise import edge_dots, edge_softmax, edge_sum
from rgsn.ops.instances import Instances
from rgsn.ops.linear import linear
from rgsn.ops.rowwise import (
    add_message,
    climb,
    cosines,
    cross_entropy,
    dropout,
    read_constants,
    read_rows,
    rectify,
    uniform,
    unit,
    weighted_sum,
)
from rgsn.ops.scaled import Rows, Scaled, multiplied_out
from rgsn.ops.sparse import Adjacency, means, pool

__all__ = [
    "Adjacency",
    "Instances",
    "ReplayedAdamW",
    "Rows",
    "Scaled",
    "add_message",
    "additive_attention",
    "among",
    "climb",
    "cosines",
    "cross_entropy",
    "distinct",
    "draw",
    "dropout",
    "edge_dots",
    "edge_softmax",
    "edge_sum",
    "empty",
    "linear",
    "means",
    "multiplied_out",
    "pool",
    "read_constants",
    "read_rows",
    "rectify",
    "release_memory",
    "similarity_mean",
    "take",
    "uniform",
    "unit",
    "weighted_sum",
]
