"""A graph's edges in a form whose edits cost as much as the lists that they touch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from rgsn.graph.arrays import among, distinct
from rgsn.graph.blocks import Block
from rgsn.graph.edges import keys_of
from rgsn.graph.features import Features
from rgsn.graph.growing import Growing
from rgsn.graph.schema import Relation
from rgsn.ops import Adjacency
from rgsn.ops.cpu.lists import mark_equal_lists

Pairs = Tensor  # int64 (2, edges): sources, targets
NO_PAIRS = torch.zeros(2, 0, dtype=torch.int64)
TOLERANCE = 1e-6  # within which two weights are the same, relative to their size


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


@dataclass(eq=False)
class Lists:
    """Each node's neighbours in ascending order, and any weights of those edges.

    An edited list is written anew behind the others.
    """

    starts: Growing
    ends: Growing
    sources: Growing
    weights: Growing | None
    abandoned: int = 0  # entries of `sources` that are in no list

    @staticmethod
    def of(edges: Adjacency) -> "Lists":
        """A copy of edges that are in order."""
        starts, ends, sources = map(Growing, edges.csr())
        weights = None if edges.weights is None else Growing(edges.weights)
        return Lists(starts, ends, sources, weights)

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

    def compare(
        self, wanted: Adjacency, sources: Tensor, targets: Tensor
    ) -> tuple[Pairs, Pairs, Tensor | None]:
        """The arguments of the `edit` that leaves just the distinct edges `wanted`.

        `sources` and `targets` hold the numbers that the nodes of `wanted` have here.
        """
        own, same = self.adjacency, torch.zeros(len(targets), dtype=torch.bool)
        is_weighted = wanted.weights is not None and own.weights is not None
        given, kept = (
            e.weights.view(len(e.weights), e.weights.shape[1:].numel())
            if is_weighted and e.weights is not None
            else torch.zeros(0, 0)
            for e in (wanted, own)
        )
        mark_equal_lists(*wanted.csr(), given, sources, targets, *own.csr(), kept, TOLERANCE, same)
        differing = (~same).nonzero()[:, 0]
        edges, places = wanted.select(differing).edge_list()
        pairs = torch.stack([sources[edges.sources], targets[differing][places]])
        others = (own.degrees > 0).index_fill_(0, targets[same], False)
        listed, old_weights = self._entries(others.nonzero()[:, 0])
        before, keys, weights = keys_of(*listed).numpy(), keys_of(*pairs).numpy(), edges.weights
        # From this kind of sort, edges that are nearly in order come quickly.
        order = keys.argsort(stable=True)
        after, stays = keys[order], np.zeros(len(before), bool)
        known = among(after, before)
        stays[before.searchsorted(after[known])] = True
        if weights is not None and old_weights is not None:
            close = np.isclose(weights[order[known]], old_weights[stays], TOLERANCE, 0)
            known[known] = close.all(tuple(range(1, close.ndim)))
            weights = weights[order[~known]]
        return pairs[:, order[~known]], pairs_of(torch.from_numpy(before[~stays])), weights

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
        self.starts.put(nodes, first + torch.searchsorted(after, nodes << 32))
        self.ends.put(nodes, first + torch.searchsorted(after, nodes + 1 << 32))
        self.abandoned += len(before)
        if 2 * self.abandoned > len(self.sources.rows) + len(self.starts.rows):
            vars(self).update(vars(Lists.of(self.adjacency.edge_list()[0])))
        return torch.from_numpy(np.concatenate([new, gone]) >> 32).unique()

    def _entries(self, nodes: Tensor) -> tuple[Pairs, Tensor | None]:
        edges, places = self.adjacency.select(nodes).edge_list()
        return torch.stack([edges.sources.long(), nodes[places]]), edges.weights


@dataclass(eq=False)
class EditableGraph:
    """Each relation's edges, listed both `into` their targets and `out_of` their sources."""

    sizes: dict[str, int]
    into: dict[Relation, Lists]
    out_of: dict[Relation, Lists]

    @staticmethod
    def of(whole: Block) -> "EditableGraph":
        """A copy of a whole graph."""
        self = EditableGraph(dict(whole.sizes), {}, {})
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
            self.into[relation] = Lists.of(edges)
            self.out_of[relation] = Lists.of(Adjacency.of_offsets(*backwards))
        return self

    @staticmethod
    def from_state(state: dict[str, Any]) -> "EditableGraph":
        """The inverse of `state`."""
        into, out_of = ({r: Lists(**p) for r, p in state[k].items()} for k in ("into", "out_of"))
        return EditableGraph(dict(state["sizes"]), into, out_of)

    def state(self) -> dict[str, Any]:
        """As `snapshots.save` takes it."""
        into, out_of = ({r: vars(p) for r, p in side.items()} for side in (self.into, self.out_of))
        return {"sizes": self.sizes, "into": into, "out_of": out_of}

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
