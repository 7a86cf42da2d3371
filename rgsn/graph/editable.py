"""A graph's edges in a form whose edits cost as much as the lists that they touch."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor

from rgsn import ops
from rgsn.graph.arrays import among, distinct
from rgsn.graph.blocks import Block
from rgsn.graph.edges import keys_of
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
    removed_edges: Mapping[Relation, Pairs]  # with all their repeats
    columns: Mapping[Relation, Mapping[str, Tensor]] = {}  # of the added edges, as `EdgeTable`'s
    summaries: Mapping[str, tuple[Tensor, Tensor]] = {}  # nodes, and their new edge summaries


def pairs_of(keys: Tensor) -> Pairs:
    """The inverse of `keys_of`."""
    return torch.stack([keys & 0xFFFFFFFF, keys >> 32])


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
    """Each node's neighbours in ascending order, and any weights of those edges.

    An edited list is written anew behind the others.
    """

    def __init__(self, edges: Adjacency) -> None:
        self._reset(edges)

    def _reset(self, edges: Adjacency) -> None:
        self.starts, self.ends, self.sources = map(Growing, edges.csr())
        self.weights = None if edges.weights is None else Growing(edges.weights)
        self.abandoned = 0

    @staticmethod
    def from_plain(plain: tuple[Tensor, ...]) -> "Lists":
        """The inverse of `to_plain`."""
        return Lists(Adjacency.of_offsets(*plain))

    def to_plain(self) -> tuple[Tensor, ...]:
        """The offsets, the sources and any weights, as in a CSR matrix."""
        return plain_edges(self.adjacency)

    @property
    def adjacency(self) -> Adjacency:
        """The lists as they are now, uncopied."""
        weights = None if self.weights is None else self.weights.rows
        return Adjacency(self.starts.rows, self.ends.rows, self.sources.rows, weights)

    def add_nodes(self, count: int) -> None:
        """Appends so many empty lists."""
        self.starts.extend(count)
        self.ends.extend(count)

    def pairs(self, nodes: Tensor) -> Pairs:
        """The edges in the lists of `nodes`."""
        return self._entries(nodes)[0]

    def look_up(self, pairs: Pairs) -> Tensor:
        """The weights of these edges; zeros for one that does not exist."""
        listed, weights = self._entries(pairs[1].unique())
        assert weights is not None
        keys, wanted = keys_of(*listed).numpy(), keys_of(*pairs).numpy()
        found, exists = weights.new_zeros(len(wanted), *weights.shape[1:]), among(wanted, keys)
        found[torch.from_numpy(exists)] = weights[keys.searchsorted(wanted[exists])]
        return found

    def compare(self, wanted: Pairs, weights: Tensor | None) -> tuple[Pairs, Pairs, Tensor | None]:
        """The arguments of the `edit` that leaves just the distinct edges `wanted`."""
        edges, keys = self.adjacency.compact(), keys_of(*wanted).numpy()
        before = np.repeat(np.arange(len(edges.starts)) << 32, edges.degrees)
        before |= edges.sources.numpy()
        # From this kind of sort, edges that are nearly in order come quickly.
        order = keys.argsort(stable=True)
        after, stays = keys[order], np.zeros(len(before), bool)
        known = among(after, before)
        stays[before.searchsorted(after[known])] = True
        if weights is not None and edges.weights is not None:
            known[known] = np.isclose(weights[order[known]], edges.weights[stays], 1e-6, 0)
            weights = weights[order[~known]]
        return wanted[:, order[~known]], pairs_of(torch.from_numpy(before[~stays])), weights

    def edit(self, added: Pairs, removed: Pairs, weights: Tensor | None = None) -> Tensor:
        """Removes edges, then adds some. Returns the nodes whose lists now differ.

        If the lists have weights, `added` must be distinct. They get `weights`, old or new.
        """
        nodes = torch.cat([added[1], removed[1]]).unique()
        listed, old_weights = self._entries(nodes)
        before, given, gone = (distinct(keys_of(*p).numpy()) for p in (listed, added, removed))
        new, gone = given[~among(given, before)], gone[among(gone, before) & ~among(gone, given)]
        kept = np.delete(before, lost := before.searchsorted(gone))
        after = torch.from_numpy(np.insert(kept, places := kept.searchsorted(new), new))
        first = len(self.sources.rows)
        self.sources.extend(len(after)).copy_(after & 0xFFFFFFFF)
        if self.weights is not None and old_weights is not None:
            rows = np.insert(np.delete(old_weights.numpy(), lost, axis=0), places, 0, axis=0)
            written = self.weights.extend(len(after)).copy_(torch.from_numpy(rows))
            written[torch.searchsorted(after, keys_of(*added))] = 1 if weights is None else weights
            new = given
        self.starts.rows[nodes] = first + torch.searchsorted(after, nodes << 32)
        self.ends.rows[nodes] = first + torch.searchsorted(after, nodes + 1 << 32)
        self.abandoned += len(before)
        if 2 * self.abandoned > len(self.sources.rows) + len(self.starts.rows):
            self._reset(self.adjacency.edge_list()[0])
        return torch.from_numpy(np.concatenate([new, gone]) >> 32).unique()

    def _entries(self, nodes: Tensor) -> tuple[Pairs, Tensor | None]:
        edges, places = self.adjacency.select(nodes).edge_list()
        return torch.stack([edges.sources.long(), nodes[places]]), edges.weights


def plain_edges(edges: Adjacency) -> tuple[Tensor, ...]:
    """A copy, as the arguments of `Adjacency.of_offsets`."""
    edges = edges.compact()
    weights = [] if edges.weights is None else [edges.weights.clone()]
    return F.pad(edges.ends, (1, 0)), edges.sources.clone(), *weights


class EditableGraph:
    """Each relation's edges, listed both `into` their targets and `out_of` their sources."""

    def __init__(self, whole: Block) -> None:
        self.sizes, self.into, self.out_of = dict(whole.sizes), {}, {}
        for relation, edges in whole.edges.items():
            edges = edges.compact()
            offsets = np.append(edges.starts.numpy(), len(edges.sources))
            parts = np.ones(len(edges.sources), bool), edges.sources.numpy(), offsets
            shape = self.sizes[relation[2]], self.sizes[relation[0]]
            matrix = sparse.csr_array(parts, shape)
            turned = matrix.tocsc()
            if not matrix.has_sorted_indices:  # of a DGL graph that `heterograph` did not build
                edges = edges._replace(sources=torch.from_numpy(matrix.sorted_indices().indices))
            backwards = torch.from_numpy(turned.indptr), torch.from_numpy(turned.indices)
            self.into[relation], self.out_of[relation] = Lists(edges), Lists.from_plain(backwards)

    @property
    def whole(self) -> Block:
        """Every edge, uncopied."""
        return Block(dict(self.sizes), {r: lists.adjacency for r, lists in self.into.items()})

    def add_nodes(self, name: str, count: int) -> None:
        """Appends so many nodes without edges."""
        self.sizes[name] += count
        for side, all_lists in ((2, self.into), (0, self.out_of)):
            for relation, lists in all_lists.items():
                if relation[side] == name:
                    lists.add_nodes(count)

    def edges_at(self, relation: Relation, nodes: Mapping[str, Tensor]) -> Pairs:
        """The relation's edges that have an end among `nodes`."""
        source, _, target = relation
        parts = [self.into[relation].pairs(nodes[target])] if target in nodes else []
        parts += [self.out_of[relation].pairs(nodes[source]).flip(0)] if source in nodes else []
        return torch.cat([NO_PAIRS, *parts], dim=1)

    def edit(
        self, relation: Relation, added: Pairs, removed: Pairs, weights: Tensor | None
    ) -> Tensor:
        """As `Lists.edit`. Returns the targets whose edges now differ."""
        self.out_of[relation].edit(added.flip(0), removed.flip(0))
        return self.into[relation].edit(added, removed, weights)
