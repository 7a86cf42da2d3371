"""Keeping every layer's output current while the graph changes, on the CPU.

SIM's weights are means over all nodes, so any edit would move every output a little. They stay
frozen instead, which makes an edit local; the statistics behind them are kept, to report the drift.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor

from rgsn import ops
from rgsn.graph import Block
from rgsn.graph.editable import NO_PAIRS, Change, EditableGraph, Growing, plain_edges
from rgsn.infer.local import around
from rgsn.infer.newcomers import input_vectors, start_from_neighbours, typical_rows
from rgsn.models import Network, RelationWeights
from rgsn.nn import Layer, RelationalLayer
from rgsn.nn.chunked import chunk_size
from rgsn.ops import Adjacency

# From this many affected nodes or edges for each node of a type, a full pass over it is cheaper.
FULL_SHARE = 0.5
NO_IDS = torch.zeros(0, dtype=torch.int64)


class Outcome(NamedTuple):
    """What one change did."""

    changed: Tensor  # target nodes whose output moved
    recomputed: int  # vectors, over all layers
    full_pass: bool  # whether the last layer ran for every node


class Incremental:
    """Every layer's output on a graph that can be edited, for a network of four-step layers."""

    def __init__(self, network: Network, weights: RelationWeights, stored: dict[str, Any]) -> None:
        """From `to_plain()`, which is copied; `Incremental.start` makes the first."""
        self.network, self.weights = network, weights
        edges = {r: Adjacency.of_offsets(*parts) for r, parts in stored["edges"].items()}
        sizes = {name: len(rows) for name, rows in stored["present"].items()}
        self.graph = EditableGraph(Block(sizes, edges))
        self.present, self.vectors = _growing(stored["present"]), _growing(stored["vectors"])
        self.summaries = _growing(stored.get("summaries", {}))
        self.newcomers, self.typical = _copied(stored["newcomers"]), _copied(stored["typical"])
        self.outputs = [_growing(layer) for layer in stored["outputs"]]
        self.messages = [_growing(layer) for layer in stored["messages"]]
        self.statistics, self.counts = list(map(_copied, stored["statistics"])), stored["counts"]

    @staticmethod
    @torch.no_grad()
    def start(
        network: Network,
        weights: RelationWeights,
        whole: Block,
        vectors: Mapping[str, Tensor],
        summaries: Mapping[str, Tensor] | None = None,
    ) -> "Incremental":
        """Runs one full pass, from each type's `Inputs.vectors` and any summaries of its edges."""
        schema, sizes, like = network.layout.schema, whole.sizes, vectors[network.target]
        _, *levels = schema.reach(network.target, len(network.layers))
        outputs, messages = [], []
        for layer, names in zip(_layers(network), levels, strict=True):
            zeros = like.new_zeros(layer.out_width)
            outputs.append({name: zeros.expand(sizes[name], -1) for name in names})
            kept = [r for r in schema.relations if r[2] in names and layer.weighted]
            messages.append({relation: zeros.expand(sizes[relation[2]], -1) for relation in kept})
        stored = {
            "edges": {relation: plain_edges(edges) for relation, edges in whole.edges.items()},
            "present": {name: torch.ones(size, dtype=torch.bool) for name, size in sizes.items()},
            "counts": dict(sizes),
            "vectors": vectors,
            "summaries": summaries or {},
            "newcomers": dict.fromkeys(network.inputs.tables, NO_IDS),
            "typical": typical_rows(network.inputs.tables),
            "outputs": outputs,
            "messages": messages,
            "statistics": [{} for _ in levels],
        }
        self = Incremental(network, weights, stored)
        everyone = {name: torch.arange(size) for name, size in sizes.items()}
        self._refresh(everyone, {name: [] for name in sizes})
        return self

    def to_plain(self) -> dict[str, Any]:
        """The state as plain data. Its tensors are views, which the next change alters."""

        def rows(parts: Mapping[Any, Growing]) -> dict[Any, Tensor]:
            return {key: part.unpadded() for key, part in parts.items()}

        names = "counts", "newcomers", "typical", "statistics"
        return {name: getattr(self, name) for name in names} | {
            "edges": {relation: lists.to_plain() for relation, lists in self.graph.into.items()},
            "present": rows(self.present),
            "vectors": rows(self.vectors),
            "summaries": rows(self.summaries),
            "outputs": [rows(layer) for layer in self.outputs],
            "messages": [rows(layer) for layer in self.messages],
        }

    @torch.no_grad()
    def logits(self, nodes: Tensor) -> Tensor:
        """The outputs of those target nodes."""
        return self.network.decode(self.outputs[-1][self.network.target].rows[nodes])

    @torch.no_grad()
    def drift(self) -> float:
        """The furthest that any of SIM's weights would be from its frozen value."""
        gaps = [0.0]
        for index, layer in enumerate(_layers(self.network)):
            for name, sums in self.statistics[index].items():
                frozen = self.weights[index][name]
                live = layer.across((sums / max(self.counts[name], 1)).to(frozen))
                gaps.append(float((live - frozen).abs().max()))
        return max(gaps)

    @torch.no_grad()
    def apply(self, change: Change) -> Outcome:
        """Edits the graph, and recomputes what the change can reach."""
        self._edit_nodes(change)
        rewired = self._edit_edges(change)
        moved, recomputed, full_pass = self._refresh(self._edit_vectors(change), rewired)
        target = self.network.target
        changed = torch.cat([moved, change.added_nodes.get(target, NO_IDS)]).unique()
        return Outcome(changed[self.present[target].rows[changed]], recomputed, full_pass)

    def _refresh(self, stale: dict[str, Tensor], rewired: Mapping[str, list[Tensor]]) -> Outcome:
        """Walks the layers, and recomputes what `stale` inputs and `rewired` nodes can reach."""

        def run(index: int, layer: Layer, _: object) -> dict[str, Tensor]:
            nonlocal stale
            stale = {n: self._affected(n, stale, rewired[n]) for n in self.outputs[index]}
            return {name: self._recompute(index, name, ids) for name, ids in stale.items()}

        target, recomputed = self.network.target, 0
        for kept, rows in zip(self.outputs, self.network.walk({}, run), strict=True):
            moved = stale[target][differ(kept[target].rows[stale[target]], rows[target])]
            for name, ids in stale.items():
                kept[name].rows[ids] = rows[name]
                recomputed += len(ids)
        return Outcome(moved, recomputed, len(stale[target]) == self.graph.sizes[target])

    def _edit_nodes(self, change: Change) -> None:
        for name, ids in change.added_nodes.items():
            fresh = ids[ids >= self.graph.sizes[name]]
            self.graph.add_nodes(name, len(fresh))
            for layer in (
                self.present,
                self.vectors,
                self.summaries,
                *self.outputs,
                *self.messages,
            ):
                for key, rows in layer.items():
                    if (key if isinstance(key, str) else key[2]) == name:
                        rows.extend(len(fresh))
            if name in self.newcomers:
                self.newcomers[name] = torch.cat([self.newcomers[name], fresh])
        for present, nodes in ((True, change.added_nodes), (False, change.removed_nodes)):
            for name, ids in nodes.items():
                self.present[name].rows[ids] = present
                self.counts[name] += len(ids) if present else -len(ids)

    def _edit_edges(self, change: Change) -> dict[str, list[Tensor]]:
        """Returns the nodes whose neighbours now differ."""
        rewired: dict[str, list[Tensor]] = {name: [] for name in self.graph.sizes}
        for relation in self.graph.into:
            added, lost = change.added_edges.get(relation, NO_PAIRS), NO_PAIRS
            if change.removed_nodes:
                lost = self.graph.edges_at(relation, change.removed_nodes)
            removed = torch.cat([change.removed_edges.get(relation, NO_PAIRS), lost], dim=1)
            if added.numel() or removed.numel():
                weights = change.columns.get(relation, {}).get("weights")
                rewired[relation[2]].append(self.graph.edit(relation, added, removed, weights))
        return rewired

    def _edit_vectors(self, change: Change) -> dict[str, Tensor]:
        """Returns the nodes whose inputs now differ."""
        vectors = {name: part.rows for name, part in self.vectors.items()}
        stale = {name: [change.added_nodes.get(name, NO_IDS)] for name in vectors}
        for name, (ids, given) in change.features.items():
            given = given.to(vectors[name]) if isinstance(given, Tensor) else given
            rows = input_vectors(self.network, {name: given}, name)
            moved = differ(vectors[name][ids], rows)
            vectors[name][ids[moved]] = rows[moved]
            stale[name].append(ids[moved])
        for name in self.summaries.keys() & change.summaries.keys():
            kept, (ids, rows) = self.summaries[name].rows, change.summaries[name]
            moved = ~torch.isclose(kept[ids], rows, rtol=1e-6, atol=0).all(1)
            kept[ids[moved]] = rows[moved]
            stale[name].append(ids[moved])
        # All of them each time, so that the result does not depend on the order of the changes.
        before = {name: vectors[name][ids] for name, ids in self.newcomers.items() if len(ids)}
        start_from_neighbours(self.graph.whole, vectors, self.newcomers, self.typical)
        for name, rows in before.items():
            ids = self.newcomers[name]
            stale[name].append(ids[(vectors[name][ids] != rows).any(1)])
        return {name: torch.cat(parts) for name, parts in stale.items()}

    def _affected(self, name: str, stale: Mapping[str, Tensor], rewired: list[Tensor]) -> Tensor:
        """The nodes of one type that read something `stale`, or have other neighbours."""
        size, parts = self.graph.sizes[name], [stale[name], *rewired]
        leaving = [
            lists.adjacency.select(stale[source])
            for (source, _, target), lists in self.graph.out_of.items()
            if target == name and len(stale[source])
        ]
        if sum(map(len, parts)) + sum(e.degrees.sum() for e in leaving) >= FULL_SHARE * size:
            return torch.arange(size)
        return torch.cat(parts + [edges.edge_list()[0].sources for edges in leaving]).unique()

    def _recompute(self, index: int, name: str, targets: Tensor) -> Tensor:
        """One layer's output for ascending nodes of one type."""
        layer, whole = _layers(self.network)[index], self.graph.whole.restrict([name])
        if not len(targets):
            return self.outputs[index][name].rows[:0]
        sources = self.network.layout.schema.inputs_of([name])
        reads = len(targets) + sum(e.select(targets).degrees.sum() for e in whole.edges.values())
        local = reads < FULL_SHARE * sum(self.graph.sizes[source] for source in sources)
        everything = whole, dict.fromkeys(sources)
        block, nodes = around(self.graph.whole, {name: targets}) if local else everything
        x = {source: self._inputs(index, source, ids) for source, ids in nodes.items()}
        messages, parts = layer.transform(block, x), []
        for ids in [targets] if local else targets.split(chunk_size(layer, whole)):
            own, means = layer.aggregate(block if local else whole.select(name, ids), messages)
            run = slice(int(ids[0]), int(ids[-1]) + 1)  # which is read and written in place
            self._note_messages(
                index, name, run if run.stop - run.start == len(ids) else ids, means[name]
            )
            message = layer.combine(means[name], self.weights[index].get(name))
            parts.append(layer.update(name, own[name], message))
        return torch.cat(parts)

    def _inputs(self, index: int, name: str, ids: Tensor | None) -> Tensor:
        if index:
            rows = self.outputs[index - 1][name].rows
            return rows if ids is None else rows[ids]
        inputs, shift = self.network.inputs, None
        if name in self.summaries:
            shift = inputs.summary_vectors({name: self.summaries[name].rows}, name, ids)
        return ops.gather_rows(self.vectors[name].rows, ids, shift, norm=inputs.norm)

    def _note_messages(
        self, index: int, name: str, ids: Tensor | slice, messages: list[Tensor]
    ) -> None:
        across, sums = _layers(self.network)[index].across, self.statistics[index]
        if kept := [part.rows for r, part in self.messages[index].items() if r[2] == name]:
            before = across.statistics([rows[ids] for rows in kept]).double()
            sums[name] = sums.get(name, 0) + (across.statistics(messages).double() - before)
            for rows, message in zip(kept, messages, strict=True):
                rows[ids] = message


def _layers(network: Network) -> list[RelationalLayer]:
    return cast(list[RelationalLayer], list(network.layers))


def _growing(parts: Mapping[Any, Tensor]) -> dict[Any, Growing]:
    return {key: Growing(rows.detach()) for key, rows in parts.items()}


def _copied(parts: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: part.clone() for name, part in parts.items()}


def differ(before: Tensor, after: Tensor) -> Tensor:
    """Which rows differ by more than the rounding that comes with another order of summing."""
    bound = 16 * torch.finfo(after.dtype).eps * after.abs().amax(1)
    return (after - before).abs_().amax(1) > bound
