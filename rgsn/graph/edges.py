"""A relation's edges as the user's rows, and the weights that they give to a graph's edges."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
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

    def to_plain(self, distinct: tuple[Tensor, Tensor]) -> tuple[Any, ...]:
        """As stored: less any first rows that are just the relation's `distinct` edges."""
        count = len(distinct[0])
        begins = self.sources[:count].equal(distinct[0]) and self.targets[:count].equal(distinct[1])
        start = count if begins else 0
        return begins, self.sources[start:].int(), self.targets[start:].int(), *self[2:]

    @staticmethod
    def from_plain(
        plain: tuple[Any, ...], edges: tuple[Tensor, Tensor], given: Tensor | None
    ) -> "EdgeTable":
        """The inverse of `to_plain`, with the relation's `edges` and its mask in `given`."""
        begins, *ends = plain[:3]
        first = slice(0) if not begins else slice(None) if given is None else given
        sources, targets = (torch.cat([a[first], b]) for a, b in zip(edges, ends, strict=True))
        return EdgeTable(sources, targets, *plain[3:])

    def totals(self) -> tuple[NDArray, NDArray]:
        """The keys of the pairs that may not weigh 1, and the total weight of each one's rows."""
        keys = keys_of(self.sources, self.targets).numpy()
        if self.weights is not None:
            keys, places = np.unique(keys, return_inverse=True)
            return keys, np.bincount(places, self.weights.numpy(), len(keys))
        keys.sort(stable=True)  # which is quick, since rows are nearly in order
        keys, repeats = np.unique(keys[1:][keys[1:] == keys[:-1]], return_counts=True)
        return keys, repeats + 1


def keys_of(sources: Tensor, targets: Tensor) -> Tensor:
    """A number for each edge, which ascends by target and then by source."""
    return (targets << 32).bitwise_or_(sources)


def turned(keys: NDArray) -> NDArray:
    """The keys of the same edges backwards."""
    backwards = keys << 32
    backwards |= keys >> 32
    return backwards


def edge_weights(totals: tuple[NDArray, NDArray], origin: Origin, listed: NDArray) -> Tensor:
    """The weights of a relation's edges, from the `EdgeTable.totals` of its `origin`.

    In a symmetric relation a pair weighs as much as its heavier direction, so that listing each
    edge both ways is the same as listing it once. `listed` has the edges' keys, ascending.
    """
    (given, values), weights = totals, np.full(len(listed), -1, np.float32)
    for keys in [given] * origin.forward + [turned(given)] * origin.backward if len(listed) else ():
        order = keys.argsort()
        places = listed.searchsorted(keys[order]).clip(max=len(listed) - 1)
        found = listed[places] == keys[order]  # a reverse that came with a DGL graph may lack some
        weights[places[found]] = np.maximum(weights[places[found]], values[order][found])
    weights[weights < 0] = 1
    return torch.from_numpy(weights)
