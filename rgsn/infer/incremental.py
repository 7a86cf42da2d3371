"""Keeping every layer's output current while the graph changes, on the CPU.

SIM's weights are means over all nodes, so any edit would move every output a little. They stay
frozen instead, which makes an edit local; the statistics behind them are kept, to report the drift.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor

from rgsn import ops
from rgsn.graph import Block, Relation
from rgsn.graph.editable import NO_PAIRS, Change, EditableGraph
from rgsn.graph.features import select_rows
from rgsn.graph.growing import NO_IDS, Growing
from rgsn.infer.local import around
from rgsn.infer.newcomers import input_vectors, start_from_neighbours, typical_rows
from rgsn.models import Network, RelationWeights
from rgsn.nn import Layer, RelationalLayer
from rgsn.nn.chunked import chunk_size

# From this many affected nodes or edges for each node of a type, a full pass over it is cheaper.
FULL_SHARE = 0.5
CHUNK_VALUES = 2**20  # of the input vectors that are compared at once, to stay in the cache


class Outcome(NamedTuple):
    """What one change did."""

    changed: Tensor  # target nodes whose output moved
    recomputed: int  # vectors, over all layers
    full_pass: bool  # whether the last layer ran for every node


class Incremental:
    """Every layer's output on a graph that can be edited, for a network of four-step layers."""

    def __init__(self, network: Network, weights: RelationWeights, state: dict[str, Any]) -> None:
        """From what `state` gave. `Incremental.start` makes the first."""
        self.network, self.weights = network, weights
        self.graph = EditableGraph.from_state(state["graph"])
        self.present: dict[str, Growing] = state["present"]
        self.vectors: dict[str, Growing] = state["vectors"]
        self.summaries: dict[str, Growing] = state["summaries"]
        self.outputs: list[dict[str, Growing]] = state["outputs"]
        self.messages: list[dict[Relation, Growing]] = state["messages"]
        self.newcomers, self.typical = state["newcomers"], state["typical"]
        self.statistics, self.counts = state["statistics"], state["counts"]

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
            outputs.append(growing({name: zeros.expand(sizes[name], -1) for name in names}))
            kept = [r for r in schema.relations if r[2] in names and layer.weighted]
            messages.append(growing({r: zeros.expand(sizes[r[2]], -1) for r in kept}))
        state = {
            "graph": EditableGraph.of(whole).state(),
            "present": growing({n: torch.ones(sizes[n], dtype=torch.bool) for n in sizes}),
            "counts": dict(sizes),
            "vectors": growing(vectors),
            "summaries": growing(summaries or {}),
            "newcomers": dict.fromkeys(network.inputs.tables, NO_IDS),
            "typical": typical_rows(network.inputs.tables),
            "outputs": outputs,
            "messages": messages,
            "statistics": [{} for _ in levels],
        }
        self = Incremental(network, weights, state)
        everyone = {name: torch.arange(size) for name, size in sizes.items()}
        self._refresh(everyone, {name: [] for name in sizes})
        return self

    def state(self) -> dict[str, Any]:
        """As `snapshots.save` takes it. Nothing is copied, so the next change alters it."""
        parts = {k: part for k, part in vars(self).items() if k not in ("network", "weights")}
        return parts | {"graph": self.graph.state()}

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
                kept[name].put(_as_run(ids), rows[name])
                recomputed += len(ids)
        return Outcome(moved, recomputed, len(stale[target]) == self.graph.sizes[target])

    def _edit_nodes(self, change: Change) -> None:
        for name, ids in change.added_nodes.items():
            fresh = ids[ids >= self.graph.sizes[name]]
            self.graph.add_nodes(name, len(fresh))
            parts: list[Mapping[Any, Growing]] = [self.present, self.vectors, self.summaries]
            parts += [*self.outputs, *self.messages]
            for layer in parts:
                for key, rows in layer.items():
                    if (key if isinstance(key, str) else key[2]) == name:
                        rows.extend(len(fresh))
            if name in self.newcomers:
                self.newcomers[name] = torch.cat([self.newcomers[name], fresh])
        for present, nodes in ((True, change.added_nodes), (False, change.removed_nodes)):
            for name, ids in nodes.items():
                self.present[name].put(ids, present)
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
        stale = {name: [change.added_nodes.get(name, NO_IDS)] for name in self.vectors}
        for name, (ids, given) in change.features.items():
            kept = self.vectors[name]
            for chunk in torch.arange(len(ids)).split(CHUNK_VALUES // kept.rows.shape[1] + 1):
                part = select_rows(given, chunk)
                part = part.to(kept.rows) if isinstance(part, Tensor) else part
                rows = input_vectors(self.network, {name: part}, name)
                moved = differ(kept.rows[_as_run(ids[chunk])], rows)
                stale[name].append(ids[chunk[moved]])
                kept.put(stale[name][-1], rows[moved])
        for name in self.summaries.keys() & change.summaries.keys():
            kept, (ids, rows) = self.summaries[name], change.summaries[name]
            moved = ~torch.isclose(kept.rows[ids], rows, rtol=1e-6, atol=0).all(1)
            kept.put(ids[moved], rows[moved])
            stale[name].append(ids[moved])
        # All of them each time, so that the result does not depend on the order of the changes.
        vectors = {name: part.rows for name, part in self.vectors.items()}
        before = {name: vectors[name][ids] for name, ids in self.newcomers.items() if len(ids)}
        start_from_neighbours(
            self.graph.whole, vectors, self.newcomers, self.typical, lambda n, ids: vectors[n][ids]
        )
        for name, rows in before.items():
            ids = self.newcomers[name]
            stale[name].append(ids[(vectors[name][ids] != rows).any(1)])
            self.vectors[name].touch(stale[name][-1])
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
            self._note_messages(index, name, _as_run(ids), list(means[name]))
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
        if kept := [part for r, part in self.messages[index].items() if r[2] == name]:
            before = across.statistics([part.rows[ids] for part in kept]).double()
            sums[name] = sums.get(name, 0) + (across.statistics(messages).double() - before)
            for part, message in zip(kept, messages, strict=True):
                part.put(ids, message)


def _layers(network: Network) -> list[RelationalLayer]:
    return cast(list[RelationalLayer], list(network.layers))


def growing(parts: Mapping[Any, Tensor]) -> dict[Any, Growing]:
    """A copy of each tensor that can grow."""
    return {key: Growing(rows) for key, rows in parts.items()}


def _as_run(ids: Tensor) -> Tensor | slice:
    """Consecutive ids as a slice, whose rows are read and written in place."""
    is_run = len(ids) and bool((ids.diff() == 1).all())
    return slice(int(ids[0]), int(ids[-1]) + 1) if is_run else ids


def differ(before: Tensor, after: Tensor) -> Tensor:
    """Which rows differ by more than the rounding that comes with another order of summing."""
    bound = 16 * torch.finfo(after.dtype).eps * after.abs().amax(1)
    return (after - before).abs_().amax(1) > bound
