"""Whole models: the network, its inputs, and the families that choose its layers."""

from rgsn.models.network import Layout, Network, RelationWeights

__all__ = ["Layout", "Network", "RelationWeights"]
