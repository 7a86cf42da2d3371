"""Samplers: each turns an epoch into requests, and a request into a batch of blocks."""

from rgsn.sampling.base import Request, Sampler
from rgsn.sampling.budget import BudgetSampler
from rgsn.sampling.full import FullBatch, SeedBatches
from rgsn.sampling.instances import InstanceSampler
from rgsn.sampling.neighbour import NeighbourSampler
from rgsn.sampling.rows import RowBatches
from rgsn.sampling.subgraph import ClusterSampler, WalkSampler

__all__ = [
    "BudgetSampler",
    "ClusterSampler",
    "FullBatch",
    "InstanceSampler",
    "NeighbourSampler",
    "Request",
    "RowBatches",
    "Sampler",
    "SeedBatches",
    "WalkSampler",
]
