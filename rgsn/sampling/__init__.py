"""Samplers: each turns an epoch into requests, and a request into a batch of blocks."""

from rgsn.sampling.base import Request, Sampler
from rgsn.sampling.full import FullBatch
from rgsn.sampling.neighbour import NeighbourSampler

__all__ = ["FullBatch", "NeighbourSampler", "Request", "Sampler"]
