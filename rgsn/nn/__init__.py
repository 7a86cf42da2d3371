"""Layers: the four-step layer with its parts, and the baselines."""

from rgsn.nn.across import Across, Sim, Sum
from rgsn.nn.base import Layer
from rgsn.nn.layer import RelationalLayer
from rgsn.nn.within import Mean, Reduction, SimAttention, SimNeighbours, Within

__all__ = [
    "Across",
    "Layer",
    "Mean",
    "Reduction",
    "RelationalLayer",
    "Sim",
    "SimAttention",
    "SimNeighbours",
    "Sum",
    "Within",
]

# TEMPORARY
import typing

if typing.TYPE_CHECKING:
    from rgsn.models import Network as Network


def __getattr__(name: str) -> typing.Any:
    if name != "Network":
        raise AttributeError(name)
    return __import__("rgsn.models", fromlist=[name]).Network
