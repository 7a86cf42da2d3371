"""Graphs: as DGL heterographs with ids and features, and as the tensors that models run on."""

from rgsn.graph.attributed import AttributedGraph
from rgsn.graph.blocks import Batch, Block
from rgsn.graph.build import Edges, check_ids, heterograph, with_reverses
from rgsn.graph.device import DeviceGraph
from rgsn.graph.features import Features, SparseRows
from rgsn.graph.schema import Relation, Schema

__all__ = [
    "AttributedGraph",
    "Batch",
    "Block",
    "DeviceGraph",
    "Edges",
    "Features",
    "Relation",
    "Schema",
    "SparseRows",
    "check_ids",
    "heterograph",
    "with_reverses",
]
