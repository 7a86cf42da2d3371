"""Graphs: as DGL heterographs with ids and features, and as the tensors that models run on."""

from typing import TYPE_CHECKING, Any

from rgsn.graph.attributed import AttributedGraph
from rgsn.graph.blocks import Batch, Block
from rgsn.graph.build import Edges, check_ids, heterograph, with_reverses
from rgsn.graph.device import DeviceGraph
from rgsn.graph.features import Features, SparseRows
from rgsn.graph.schema import Relation, Schema

__all__ = [
    "SPLITS",
    "AttributedGraph",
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

# TEMPORARY
SPLITS = ("train", "valid", "test")
if TYPE_CHECKING:
    from rgsn.dataset import Dataset


def __getattr__(name: str) -> Any:
    if name != "Dataset":
        raise AttributeError(name)
    return __import__("rgsn.dataset", fromlist=["Dataset"]).Dataset
