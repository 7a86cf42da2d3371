"""Layers: the four-step layer with its parts, and the baselines."""

from rgsn.nn.across import Across, Sim, Sum
from rgsn.nn.base import Layer
from rgsn.nn.layer import RelationalLayer
from rgsn.nn.within import Mean, NeighbourSum, Reduction, SimAttention, SimNeighbours, Within

__all__ = [
    "Across",
    "Layer",
    "Mean",
    "NeighbourSum",
    "Reduction",
    "RelationalLayer",
    "Sim",
    "SimAttention",
    "SimNeighbours",
    "Sum",
    "Within",
]
