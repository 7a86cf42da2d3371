"""A relation's edges as the user's rows, and the weights that they give to a graph's edges."""

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from rgsn.graph.schema import Origin

WEIGHT = "weight"  # the kind of encoder that reads the edges' weights


class EdgeTable(NamedTuple):
    """One relation's edges as the user's rows: in the given direction, with their repeats."""

    sources: Tensor  # int64 node numbers
    targets: Tensor
    weights: Tensor | None = None  # float32, as multiples of training's median; None: 1 each
    features: Tensor | None = None  # float32 (rows, width), encoded
    times: Tensor | None = None  # float64, as `AttributedGraph.times`

    @property
    def columns(self) -> dict[str, Tensor]:
        """What it has besides the ends, by the fields' names."""
        return {name: x for name, x in list(self._asdict().items())[2:] if x is not None}

    def select(self, rows: Tensor) -> "EdgeTable":
        """Some rows, by their numbers or by a mask."""
        columns = {name: x[rows] for name, x in self.columns.items()}
        return EdgeTable(self.sources[rows], self.targets[rows], **columns)

    def matrix(self, shape: tuple[int, int]) -> sparse.csr_array:
        """(targets, sources): the total weight of each pair's rows, which may be a stored zero."""
        weights = np.ones(len(self.sources)) if self.weights is None else self.weights.double()
        return sparse.csr_array((weights, (self.targets.numpy(), self.sources.numpy())), shape)


def edge_weights(totals: sparse.csr_array, origin: Origin, ends: tuple[Tensor, Tensor]) -> Tensor:
    """The weight of each edge of a relation, from the `EdgeTable.matrix` of its `origin`.

    In a symmetric relation a pair weighs as much as its heavier direction, so that listing each
    edge both ways is the same as listing it once.
    """
    sources, targets = (np.array(end.numpy()) for end in ends)  # SciPy cannot index by views
    if not len(sources):
        return torch.zeros(0)
    if origin.forward:
        both = totals.maximum(totals.T) if origin.backward else totals
        return torch.from_numpy(both[targets, sources]).float()
    # A reverse that came with a DGL graph may have edges that the rows lack. Those weigh 1.
    turned = totals.T.tocsr()
    turned.data = np.where(turned.data > 0, turned.data, -1)
    found = turned[targets, sources]
    return torch.from_numpy(np.where(found == 0, 1, found.clip(min=0))).float()
