"""Data sets, and their graphs as the tensors that models run on."""

from rgsn.graph.blocks import Batch, Block
from rgsn.graph.build import Edges, check_ids, heterograph, with_reverses
from rgsn.graph.dataset import SPLITS, Dataset
from rgsn.graph.device import DeviceGraph
from rgsn.graph.features import Features, SparseRows
from rgsn.graph.schema import Relation, Schema

__all__ = [
    "SPLITS",
    "Batch",
    "Block",
    "Dataset",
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
