"""A data set's graph and features as tensors on the device that trains."""

from dataclasses import dataclass

import torch

from rgsn.graph.blocks import Batch, Block
from rgsn.graph.dataset import Dataset
from rgsn.graph.features import Features
from rgsn.graph.schema import Schema


@dataclass(frozen=True, eq=False)
class DeviceGraph:
    """Holds no labels, so nothing that is computed from it can leak one."""

    schema: Schema
    whole: Block
    features: dict[str, Features]
    device: torch.device

    @staticmethod
    def of(dataset: Dataset, device: torch.device | str = "cpu") -> "DeviceGraph":
        device = torch.device(device)
        features = {name: rows.to(device) for name, rows in dataset.features.items()}
        return DeviceGraph(dataset.schema, Block.of(dataset.graph).to(device), features, device)

    def full_batch(self, target: str, depth: int) -> Batch:
        """Every node, less the types that cannot reach `target`."""
        inputs, *levels = self.schema.reach(target, depth)
        blocks = [self.whole.restrict(node_types) for node_types in levels]
        return Batch(self.features, dict.fromkeys(inputs), blocks, None)
