"""Propagated labels and meta-path features as extra inputs of any model."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from rgsn.errors import RgsnError
from rgsn.graph import AttributedGraph
from rgsn.nn.linear import Linear
from rgsn.paths.features import path_features
from rgsn.paths.labels import label_features, label_paths
from rgsn.settings import Tricks

CHUNK_VALUES = 2**24


class PathInputs(nn.Module):
    """A linear map of what the meta-paths carried to each target node.

    It is added after the network's last layer, so that no neighbour can hand a node its own label.

    Args:
        tricks: which of `paths` and `labels` it carries, and how far.
        known: the shape of the labels that are propagated, if any are.
    """

    known: Tensor | None  # the labels that are propagated, pseudo-labels included; -1 rows for none
    values: Tensor | None  # follow from the graph and `known`, so they are not saved

    def __init__(
        self, in_width: int, out_width: int, tricks: Tricks, known: tuple[int, int] | None
    ) -> None:
        super().__init__()
        self.tricks, self.linear = tricks, Linear(in_width, out_width, bias=False)
        self.register_buffer("known", known and torch.full(known, -1, dtype=torch.float16))
        self.register_buffer("values", None, persistent=False)

    @staticmethod
    def width(graph: AttributedGraph, target: str, tricks: Tricks, label_width: int) -> int:
        """The `in_width` that these tricks give on `graph`."""
        paths = label_paths(graph, target, label_width, tricks) if tricks.labels else []
        return len(paths) * label_width + _features(graph, target, tricks).shape[1:].numel()

    def propagate(self, graph: AttributedGraph, target: str) -> None:
        """Computes `values` on `graph`, from its features and the labels in `known`."""
        self.values = None  # which may be gigabytes
        features = _features(graph, target, self.tricks)
        parts = [(rows / features.shape[1] ** 0.5).half() for rows in features.unbind(1)]
        if self.known is not None:
            paths = label_paths(graph, target, self.known.shape[1], self.tricks)
            parts.append(label_features(graph, target, self.known.cpu(), paths))
        values = parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)
        self.values = values.to(self.linear.weight.device)

    def forward(self, ids: Tensor | None) -> Tensor:
        """For those target nodes, or for all. Padding reads the last."""
        if self.values is None:
            raise RgsnError(
                "This network has inputs from its graph. Use it through rgsn.Predictor."
            )
        values, dtype = self.values, self.linear.weight.dtype
        size = max(CHUNK_VALUES // values.shape[1], 1)
        if ids is not None and (len(ids) <= size or torch.is_grad_enabled()):
            return self.linear(_rows(values, ids).to(dtype))
        # A chunk at a time, since the values are kept in half precision to save memory.
        rows = (
            values.split(size)
            if ids is None
            else (_rows(values, chunk) for chunk in ids.split(size))
        )
        return torch.cat([self.linear(chunk.to(dtype)) for chunk in rows])

    def mean(self) -> Tensor:
        """The mean of `forward` over all target nodes."""
        assert self.values is not None
        return self.linear(self.values.mean(0, dtype=self.linear.weight.dtype)[None])[0]


def _rows(values: Tensor, ids: Tensor) -> Tensor:
    """`values[ids]`, by copying whole rows, which is several times as fast."""
    return values.index_select(0, ids.to(values.device) % len(values))


def _features(graph: AttributedGraph, target: str, tricks: Tricks) -> Tensor:
    """(targets, paths, width), without the nodes' own features, which the model reads itself."""
    if not tricks.paths:
        return torch.empty(0, 0, 0)
    return path_features(graph, target, replace(tricks, degrees=False)).values[:, 1:]
