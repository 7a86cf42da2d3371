"""Temporal neighbour sampling: each example reads the latest neighbours that it could have seen.

Examples with different times cannot share a neighbour's hidden state, so a row of a batch is a node
together with the time from which it is seen. Where an edge has a time or columns of its own, the
row is that edge's too. Nothing is random: a prediction depends on no other example in its batch.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch
from torch import Tensor

from rgsn.graph import AttributedGraph, Batch, Block, DeviceGraph, Features, Relation, Schema
from rgsn.ops import Adjacency
from rgsn.sampling.base import Request, Sampler, shuffled
from rgsn.settings import ALL_NEIGHBOURS
from rgsn.temporal.columns import Columns, Owner
from rgsn.temporal.history import History, take
from rgsn.temporal.scales import Scales
from rgsn.temporal.timing import ALWAYS, seeds_of

WIDTH = 256  # the columns that are taken of one table
SHRINK = 0.25  # of logarithms of counts and ages, to about the size of a scaled column


class Sample(NamedTuple):
    """A batch, and the graph's nodes that its rows stand for."""

    batch: Batch
    nodes: list[dict[str, Tensor]]  # for each block's input rows


class Neighbourhoods:
    """Makes the batches of a timed graph. In them the entity's type has the examples' name."""

    def __init__(self, graph: AttributedGraph) -> None:
        self.history, self.seeds = History(graph), seeds_of(graph)
        trained = History(graph.earlier.dataset) if graph.earlier else self.history
        timing, self.scales = trained.timing, Scales.fit(trained.graph)
        self.types = sorted({timing.entity, *(end for r in trained.edges for end in r[::2])})
        self.names = {name: name for name in self.types} | {timing.entity: timing.target}
        self.lines = {relation: self.history.timeline(relation) for relation in trained.edges}
        owners: list[Owner] = [*self.types, *self.lines]
        self.x = {o: Columns.fit(trained, o, WIDTH).matrix(self.history) for o in owners}
        self.times = {name: graph.times[name] for name in self.types if name in graph.times}
        # A row's slot is 0 for no node, 1 + its node, or past those one of its type's own edges.
        self.first_slots, self.slot_nodes = dict[Relation, int](), dict[str, Tensor]()
        for name in self.types:
            parts = [torch.arange(-1, graph.counts[name], dtype=torch.int32)]
            for relation, line in self.lines.items():
                if relation[0] == name and (
                    self.x[relation].shape[1] or _is_dated(trained, relation)
                ):
                    self.first_slots[relation] = sum(map(len, parts))
                    parts.append(line.sources)
            self.slot_nodes[name] = torch.cat(parts)

    @property
    def schema(self) -> Schema:
        """The types and relations of the batches."""
        return Schema(tuple(self.names.values()), tuple(map(self.renamed, self.lines)))

    def renamed(self, relation: Relation) -> Relation:
        """A relation of the graph as the batches name it."""
        return self.names[relation[0]], relation[1], self.names[relation[2]]

    def to(self, device: torch.device) -> "Neighbourhoods":
        """A copy that samples on `device`."""
        moved = copy.copy(self)
        moved.seeds = self.seeds.to(device)
        for part in ("lines", "x", "times", "slot_nodes"):
            setattr(moved, part, {key: v.to(device) for key, v in getattr(self, part).items()})
        return moved

    def sample(self, examples: Tensor, fanouts: Sequence[int]) -> Sample:
        """The batch of `examples`. A fan-out applies to each relation."""
        seeds = self.seeds.take(examples.to(self.seeds.nodes))
        pairs, moments = torch.stack([seeds.until, seeds.at], 1).unique(dim=0, return_inverse=True)
        (until, at), count = pairs.unbind(1), max(len(pairs), 1)
        keys = {self.history.timing.entity: (seeds.nodes + 1) * count + moments}
        blocks, nodes = list[Block](), list[dict[str, Tensor]]()
        for fanout in fanouts:
            block, keys = self._hop(keys, until, 2**31 if fanout == ALL_NEIGHBOURS else fanout)
            blocks.insert(0, block)
            nodes.insert(
                0, {self.names[n]: self.slot_nodes[n][k // count] for n, k in keys.items()}
            )
        features: dict[str, Features] = {
            self.names[name]: self.inputs(name, key // count, until[key % count], at[key % count])
            for name, key in keys.items()
        }
        rows = {n: torch.arange(x.shape[0], device=at.device).int() for n, x in features.items()}
        return Sample(Batch(features, dict(rows), blocks, examples), nodes)

    def _hop(
        self, keys: dict[str, Tensor], until: Tensor, fanout: int
    ) -> tuple[Block, dict[str, Tensor]]:
        """The block into the rows `keys`, and the keys of its input rows."""
        count, offsets, found = max(len(until), 1), {}, {}
        for relation, line in self.lines.items():
            if (key := keys.get(relation[2])) is not None:
                nodes, moments = self.slot_nodes[relation[2]][key // count].long(), key % count
                offsets[relation], edges = line.latest(line.until(nodes, until[moments]), fanout)
                first = self.first_slots.get(relation)
                slots = line.sources[edges].long() + 1 if first is None else first + edges
                found[relation] = slots * count + moments.repeat_interleave(
                    offsets[relation].diff()
                )
        inputs, own, adjacencies = {}, {}, {}
        for name in self.types:
            relations = [relation for relation in found if relation[0] == name]
            if parts := [found[r] for r in relations] + ([keys[name]] if name in keys else []):
                inputs[name], places = torch.cat(parts).unique(return_inverse=True)
                split = places.split([len(part) for part in parts])
                for relation, rows in zip(relations, split, strict=False):
                    adjacencies[relation] = Adjacency.of_offsets(offsets[relation], rows)
                if name in keys:
                    own[self.names[name]] = Adjacency.of_grid(split[-1][:, None])
        sizes = {self.names[name]: len(key) for name, key in keys.items()}
        return Block(sizes, {self.renamed(r): adjacencies[r] for r in found}, own), inputs

    def inputs(self, name: str, slots: Tensor, until: Tensor, at: Tensor) -> Tensor:
        """The rows' columns and ages, their edges' too, and their degrees as of `until`."""
        nodes, age = self.slot_nodes[name][slots].long(), self.scales.age
        columns, logarithms = [take(self.x[name], nodes)], [age(at, until)]
        if name in self.times:
            logarithms.append(age(until, take(self.times[name], nodes)))
        for relation, first in self.first_slots.items():
            if relation[0] == name:
                line = self.lines[relation]
                edges = (slots - first).where(
                    (slots >= first) & (slots < first + len(line.rows)), -1
                )
                columns.append(take(self.x[relation], take(line.rows, edges, -1)))
                logarithms.append(age(until, take(line.times, edges)))
        for relation, line in self.lines.items():
            if relation[2] == name:
                span = line.until(nodes, until)
                last = span.last
                old = [line.cut(span, until - window).ends for window in self.scales.summed]
                logarithms += [(span.ends - ends).float().log1p() for ends in (span.starts, *old)]
                logarithms.append(age(until, take(line.times, last)))
                if relation == self.history.timing.outcome_relation:  # which saves a hop
                    columns.append(take(self.x[relation[0]], take(line.sources, last, -1)))
        return torch.cat([*columns, SHRINK * torch.stack(logarithms, 1)], dim=1).nan_to_num_()


def _is_dated(history: History, relation: Relation) -> bool:
    """Whether any early edge is later than both of its ends, so that its time says more."""
    table, times = history.edges[relation], history.graph.times
    assert table.times is not None
    later = (table.times <= history.timing.valid_from) & (table.times > ALWAYS)
    for name, nodes in (relation[0], table.sources), (relation[2], table.targets):
        if name in times and name in history.graph.encoders:
            later &= table.times > times[name][nodes]
    return bool(later.any())


@dataclass(frozen=True, eq=False)
class TimedGraph(DeviceGraph):
    """A timed graph as R-GSN and R-GCN see it. It has no whole: only batches hold edges and rows.

    Args:
        fanouts: one for each layer.
        batch_size: examples that are computed at once.
    """

    neighbourhoods: Neighbourhoods = field(kw_only=True)
    fanouts: Sequence[int] = field(kw_only=True, default=())
    batch_size: int = field(kw_only=True, default=1024)

    def to(self, device: torch.device | str) -> "TimedGraph":
        """A copy that samples on `device`."""
        device = torch.device(device)
        features = {name: rows.to(device) for name, rows in self.features.items()}
        moved = self.neighbourhoods.to(device)
        return replace(self, features=features, device=device, neighbourhoods=moved)

    def sample(self, examples: Tensor) -> Sample:
        """The batch of these examples."""
        batch, nodes = self.neighbourhoods.sample(examples, self.fanouts)
        if self.host is not None:  # sampled there; the network fetches the input rows itself
            batch = batch._replace(blocks=[block.to(self.device) for block in batch.blocks])
        return Sample(batch, nodes)


def timed_graph(graph: AttributedGraph) -> TimedGraph:
    """What temporal sampling draws from. Its `features` give each type's width, and no rows."""
    made = Neighbourhoods(graph)
    none = torch.zeros(0, dtype=torch.int64)
    features: dict[str, Features] = {
        made.names[name]: made.inputs(name, none, none.double(), none.double())
        for name in made.types
    }
    whole = Block({name: graph.counts[name] for name in features}, {})
    return TimedGraph(made.schema, whole, features, neighbourhoods=made)


class TemporalSampler(Sampler):
    """Shuffled batches of `seeds`, each with its own past."""

    def __init__(self, graph: TimedGraph, seeds: Tensor) -> None:
        self.graph, self.seeds = graph, seeds

    def epoch(self, generator: torch.Generator) -> list[Request]:
        return shuffled(self.seeds, self.graph.batch_size, generator, self.graph.device)

    def sample(self, request: Request) -> Batch:
        return self.graph.sample(request.seeds).batch
