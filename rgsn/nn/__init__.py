"""The four-step layer, its parts, and the network made of it."""

from rgsn.nn.across import Across, Sim, Sum
from rgsn.nn.layer import RelationalLayer
from rgsn.nn.network import Layout, Network, RelationWeights
from rgsn.nn.within import Mean, Reduction, SimAttention, SimNeighbours, Within

__all__ = [
    "Across",
    "Layout",
    "Mean",
    "Network",
    "Reduction",
    "RelationWeights",
    "RelationalLayer",
    "Sim",
    "SimAttention",
    "SimNeighbours",
    "Sum",
    "Within",
]
