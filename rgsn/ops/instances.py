"""The instances of a meta-path, numbered so that any one can be found without listing the rest."""

import torch
import torch.nn.functional as F
from torch import Tensor

from rgsn.ops.cpu import instances as kernels
from rgsn.ops.sparse import Adjacency


class Instances:
    """Lists or samples the instances of one meta-path, on the CPU.

    Args:
        steps: the meta-path's relations, from its far end to the target type.
        far_nodes: the number of nodes of the type at the far end.
    """

    def __init__(self, steps: list[Adjacency], far_nodes: int) -> None:
        self.length, self.counts = len(steps), torch.ones(far_nodes, dtype=torch.int64)
        sources, onward, degrees = [], [], []
        for step in steps:
            edges, targets = step.edge_list()
            sources.append(edges.sources)
            degrees.append(edges.degrees)
            onward.append(self.counts[edges.sources])  # the instances that go on from each edge
            self.counts = torch.zeros_like(edges.starts).index_add(0, targets, onward[-1])
        sizes = torch.tensor([len(part) for part in degrees])
        # All steps laid end to end: where each one's nodes begin, and where each node's edges do.
        first_nodes, first_edges, passed = (
            F.pad(part.cumsum(0), (1, 0)) for part in (sizes, torch.cat(degrees), torch.cat(onward))
        )
        self.layout = first_nodes, first_edges, passed, torch.cat(sources)

    def all_into(self, targets: Tensor) -> tuple[Adjacency, Tensor]:
        """Returns the instances of each of `targets`, and each instance's nodes, far end first."""
        return self.draw_into(targets, torch.iinfo(torch.int64).max, NO_PAIRS, 0)

    def draw_into(
        self, targets: Tensor, most: int, pairs: Adjacency, key: int
    ) -> tuple[Adjacency, Tensor]:
        """Like `all_into`, but up to `most` for each target, drawn without replacement.

        As in MAGNN, an instance weighs c^(-1/4), where c is the number that join the same two
        ends. `pairs` holds those numbers.
        """
        offsets = F.pad(self.counts[targets].clamp(max=most).cumsum(0), (1, 0))
        paths = torch.empty(int(offsets[-1]), self.length + 1, dtype=torch.int32)
        kernels.draw(*self.layout, *pairs[:4], targets.long(), self.counts, offsets, key, paths)
        return Adjacency.of_offsets(offsets, torch.arange(len(paths))), paths


NO_PAIRS = Adjacency.of_offsets(torch.zeros(1), torch.zeros(0), torch.zeros(0, dtype=torch.float32))
