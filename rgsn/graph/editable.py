"""A graph's edges in a form whose edits cost as much as the lists that they touch."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from rgsn import ops
from rgsn.graph.arrays import among, distinct
from rgsn.graph.blocks import Block
from rgsn.graph.features import Features
from rgsn.graph.schema import Relation
from rgsn.ops import Adjacency

Pairs = Tensor  # int64 (2, edges): sources, targets
NO_PAIRS = torch.zeros(2, 0, dtype=torch.int64)


class Change(NamedTuple):
    """Edits to a graph. A node keeps its number for good: removed, it only loses its edges."""

    added_nodes: Mapping[str, Tensor]  # removed ones, or the next free numbers
    removed_nodes: Mapping[str, Tensor]
    features: Mapping[str, tuple[Tensor, Features]]  # nodes, and their new features
    added_edges: Mapping[Relation, Pairs]
    removed_edges: Mapping[Relation, Pairs]


class Growing:
    """A tensor, `rows`, with spare capacity to append to. Unwritten capacity costs no memory."""

    def __init__(self, rows: Tensor) -> None:
        self._buffer = ops.empty(rows, len(rows) * 5 // 4 + 16, *rows.shape[1:])
        self.rows = self._buffer[: len(rows)].copy_(rows)

    def unpadded(self) -> Tensor:
        """`rows` uncopied, as a tensor of its own: torch.save writes all that a view is part of."""
        return torch.from_numpy(self.rows.numpy())

    def extend(self, count: int) -> Tensor:
        """Appends `count` rows of zeros, and returns them."""
        size = len(self.rows)
        if size + count > len(self._buffer):
            self._buffer = ops.empty(self.rows, (size + count) * 3 // 2, *self.rows.shape[1:])
            self._buffer[:size] = self.rows
        self.rows = self._buffer[: size + count]
        return self.rows[size:].zero_()


class Lists:
    """Each node's list of neighbours. An edited list is written anew behind the others."""

    def __init__(self, offsets: Tensor, sources: Tensor) -> None:
        self._reset(Adjacency.of_offsets(offsets, sources))

    def _reset(self, edges: Adjacency) -> None:
        self.starts, self.ends, self.sources = (
            Growing(part) for part in edges[:3] if part is not None
        )
        self.abandoned = 0

    @property
    def adjacency(self) -> Adjacency:
        return Adjacency(self.starts.rows, self.ends.rows, self.sources.rows)

    def pairs(self, nodes: Tensor) -> Pairs:
        edges, places = self.adjacency.select(nodes).edge_list()
        return torch.stack([edges.sources.long(), nodes[places]])

    def compare(self, wanted: Pairs) -> tuple[Pairs, Pairs]:
        """The edges to add and to remove in order to have just `wanted`."""
        edges, after = self.adjacency.compact(), _keys(wanted)
        before = np.repeat(np.arange(len(edges.starts)) << 32, edges.degrees)
        before |= edges.sources.numpy()
        differing = np.setxor1d(distinct(before), after, assume_unique=True)
        new = among(differing, after)
        return _pairs(differing[new]), _pairs(differing[~new])

    def edit(self, added: Pairs, removed: Pairs) -> Tensor:
        """Removes edges, then adds some. Returns the nodes whose lists now differ."""
        nodes = torch.cat([added[1], removed[1]]).unique()
        before, new, gone = (_keys(pairs) for pairs in (self.pairs(nodes), added, removed))
        new, gone = new[~among(new, before)], gone[among(gone, before) & ~among(gone, new)]
        kept = np.delete(before, np.searchsorted(before, gone))
        after = torch.from_numpy(np.insert(kept, np.searchsorted(kept, new), new))
        first = len(self.sources.rows)
        self.sources.extend(len(after)).copy_(after & 0xFFFFFFFF)
        self.starts.rows[nodes] = first + torch.searchsorted(after, nodes << 32)
        self.ends.rows[nodes] = first + torch.searchsorted(after, nodes + 1 << 32)
        self.abandoned += len(before)
        if 2 * self.abandoned > len(self.sources.rows) + len(self.starts.rows):
            self._reset(self.adjacency.edge_list()[0])
        return torch.from_numpy(np.concatenate([new, gone]) >> 32).unique()


def _keys(pairs: Pairs) -> NDArray:
    """A number for each distinct edge, ascending by target and then by source."""
    return distinct((pairs[1] << 32 | pairs[0]).numpy())


def _pairs(keys: NDArray) -> Pairs:
    return torch.from_numpy(np.stack([keys & 0xFFFFFFFF, keys >> 32]))


class EditableGraph:
    """Each relation's edges, listed both `into` their targets and `out_of` their sources."""

    def __init__(self, whole: Block) -> None:
        self.sizes, self.into, self.out_of = dict(whole.sizes), {}, {}
        for relation, edges in whole.edges.items():
            edges = edges.compact()
            offsets = np.append(edges.starts.numpy(), len(edges.sources))
            parts = np.ones(len(edges.sources), bool), edges.sources.numpy(), offsets
            shape = self.sizes[relation[2]], self.sizes[relation[0]]
            turned = sparse.csr_array(parts, shape).tocsc()
            self.into[relation] = Lists(torch.from_numpy(offsets), edges.sources)
            self.out_of[relation] = Lists(*map(torch.from_numpy, (turned.indptr, turned.indices)))

    @property
    def whole(self) -> Block:
        return Block(dict(self.sizes), {r: lists.adjacency for r, lists in self.into.items()})

    def add_nodes(self, name: str, count: int) -> None:
        self.sizes[name] += count
        for side, all_lists in ((2, self.into), (0, self.out_of)):
            for relation, lists in all_lists.items():
                if relation[side] == name:
                    lists.starts.extend(count)
                    lists.ends.extend(count)

    def edges_at(self, relation: Relation, nodes: Mapping[str, Tensor]) -> Pairs:
        """The relation's edges that have an end among `nodes`."""
        source, _, target = relation
        parts = [self.into[relation].pairs(nodes[target])] if target in nodes else []
        parts += [self.out_of[relation].pairs(nodes[source]).flip(0)] if source in nodes else []
        return torch.cat([NO_PAIRS, *parts], dim=1)

    def edit(self, relation: Relation, added: Pairs, removed: Pairs) -> Tensor:
        """Removes edges, then adds some. Returns the targets whose neighbours now differ."""
        self.out_of[relation].edit(added.flip(0), removed.flip(0))
        return self.into[relation].edit(added, removed)
