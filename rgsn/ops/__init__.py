"""Fast tensor operations. Each is one function that runs Numba on a CPU and Triton on a GPU."""

from rgsn.ops.adamw import ReplayedAdamW
from rgsn.ops.attention import additive_attention, similarity_mean
from rgsn.ops.backend import empty
from rgsn.ops.cpu.memory import lasting_zeros, release_memory
from rgsn.ops.edgewise import edge_dots, edge_softmax, edge_sum
from rgsn.ops.instances import Instances
from rgsn.ops.linear import linear, stacked_linear
from rgsn.ops.rowwise import (
    cosines,
    cross_entropy,
    dropout,
    flag_ascent,
    gather_rows,
    gather_scaled,
    l2_normalize,
    layer_norm,
    msg_norm,
    relu_dropout,
    uniform,
    weighted_sum,
)
from rgsn.ops.sampling import draw_edges, induced_edges, sample_positions, unique
from rgsn.ops.scaled import Rows, Scaled, materialize
from rgsn.ops.sparse import Adjacency, spmm, spmm_means

__all__ = [
    "Adjacency",
    "Instances",
    "ReplayedAdamW",
    "Rows",
    "Scaled",
    "additive_attention",
    "cosines",
    "cross_entropy",
    "draw_edges",
    "dropout",
    "edge_dots",
    "edge_softmax",
    "edge_sum",
    "empty",
    "flag_ascent",
    "gather_rows",
    "gather_scaled",
    "induced_edges",
    "l2_normalize",
    "lasting_zeros",
    "layer_norm",
    "linear",
    "materialize",
    "msg_norm",
    "release_memory",
    "relu_dropout",
    "sample_positions",
    "similarity_mean",
    "spmm",
    "spmm_means",
    "stacked_linear",
    "uniform",
    "unique",
    "weighted_sum",
]
