"""Graphs: as DGL heterographs with ids and features, and as the tensors that models run on."""

from typing import TYPE_CHECKING

from rgsn import lazy

if TYPE_CHECKING:
    from rgsn.graph.attributed import AttributedGraph as AttributedGraph
    from rgsn.graph.blocks import Batch as Batch
    from rgsn.graph.blocks import Block as Block
    from rgsn.graph.build import Edges as Edges
    from rgsn.graph.build import check_ids as check_ids
    from rgsn.graph.build import heterograph as heterograph
    from rgsn.graph.build import topology_of as topology_of
    from rgsn.graph.build import with_reverses as with_reverses
    from rgsn.graph.device import DeviceGraph as DeviceGraph
    from rgsn.graph.features import Features as Features
    from rgsn.graph.features import SparseRows as SparseRows
    from rgsn.graph.schema import Relation as Relation
    from rgsn.graph.schema import Schema as Schema
    from rgsn.graph.topology import Topology as Topology

HOMES = {
    "AttributedGraph": "attributed",
    "Batch": "blocks",
    "Block": "blocks",
    "Edges": "build",
    "check_ids": "build",
    "heterograph": "build",
    "topology_of": "build",
    "with_reverses": "build",
    "DeviceGraph": "device",
    "Features": "features",
    "SparseRows": "features",
    "Relation": "schema",
    "Schema": "schema",
    "Topology": "topology",
}
__all__, __getattr__ = list(HOMES), lazy.on_first_use(__name__, HOMES)
