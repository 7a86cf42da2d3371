"""R-GSN and R-GCN for links: the network embeds both ends, and a score is their dot product."""

from collections import deque
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rgsn.graph import Batch, DeviceGraph
from rgsn.graph.edges import EdgeTable
from rgsn.graph.renumber import to_block
from rgsn.infer.layerwise import evaluating, over
from rgsn.links.snapshot import Snapshot
from rgsn.models import Network, RelationWeights
from rgsn.models.network import ByType, RunLayer
from rgsn.nn import Layer
from rgsn.sampling import NeighbourSampler, Request, Sampler
from rgsn.settings import ALL_NEIGHBOURS, Settings
from rgsn.tasks.links import LinkRanking, LinkTask
from rgsn.tasks.ranking import Lists, Queries

NEGATIVES = 1024  # random targets, against which all the links of a batch are ranked


def embed_ends(network: Network, x: ByType, run: RunLayer) -> ByType:
    """The head's outputs for every type of the last layer, scaled for their dot products.

    That layer gets no activation or dropout, whose noise a dot product would multiply.
    """
    last: ByType = {}

    def keep_last(index: int, layer: Layer, rows: ByType) -> ByType:
        if index < len(network.layers) - 1:
            return run(index, layer, rows)
        last.update(run(index, layer, rows))
        return {}

    deque(network.walk(x, keep_last), maxlen=0)
    return {name: network.decode(h) * network.layout.outputs**-0.25 for name, h in last.items()}


class EmbeddingScorer:
    """A `Scorer` that scores every target.

    Args:
        weights: SIM's relation weights. Without them, they are computed and kept as `weights`.
    """

    def __init__(
        self, network: Network, snapshot: Snapshot, graph: DeviceGraph, weights: RelationWeights
    ) -> None:
        (source, _, target), levels = snapshot.task.relation, list[list[str]]()
        self.weights = [dict(layer) for layer in weights or [{} for _ in network.layers]]
        types = list(dict.fromkeys([source, target]))
        for _ in network.layers:
            levels, types = [types, *levels], graph.schema.inputs_of(types)
        blocks = [graph.whole.restrict(level) for level in levels]
        whole = graph.batch(dict.fromkeys(types), blocks, None)
        with evaluating(network):
            self.vectors = embed_ends(network, network.read(whole), over(whole, None, self.weights))
        self.sources, self.targets = self.vectors[source], self.vectors[target]
        self.width, self.absent = len(self.targets), ~snapshot.exists(target)

    def lists(self, queries: Queries) -> Lists:
        scores = self.sources[torch.from_numpy(queries.sources)] @ self.targets.T
        lists = Lists.of_all(scores.cpu().numpy(), queries.known)
        lists.targets[:, self.absent] = -1
        return lists

    def outputs(self, links: EdgeTable) -> Tensor:
        return (self.sources[links.sources] * self.targets[links.targets]).sum(1, keepdim=True)


class LinkBatch(NamedTuple):
    """A `Batch` around some links, which its graph does not hold."""

    batch: Batch
    rows: Tensor  # the links' numbers
    sources: Tensor  # their ends, as rows of the last block's targets
    targets: Tensor
    negatives: Tensor
    known: Tensor | None  # (links, negatives): true where a negative is a link too

    @property
    def nodes(self) -> dict[str, Tensor | None]:
        """The input rows, which the optimiser asks for."""
        return self.batch.nodes


class _EpisodeSampler(NeighbourSampler):
    """Batches of one episode's hidden links, with neighbours from that episode's graph."""

    def __init__(self, snapshot: Snapshot, graph: DeviceGraph, settings: Settings) -> None:
        task, episode, options = snapshot.task, snapshot.episode, settings.sampler
        fanouts = options.fanouts_for(settings.model.depth)
        fanouts = [ALL_NEIGHBOURS] * len(fanouts) if options.name == "full" else fanouts
        size, apart = options.batch_size, options.per_relation
        super().__init__(graph, task.target, episode.asked, fanouts, size, apart)
        self.task, self.linked = task, None
        self.candidates = torch.from_numpy(np.flatnonzero(snapshot.exists(task.relation[2])))
        if isinstance(task, LinkRanking):
            queries = task.queries(episode, np.arange(task.sizes[0]))
            self.linked = queries.known + queries.true

    def around(self, request: Request) -> LinkBatch:
        rows, (source, _, target) = request.seeds.long().cpu(), self.task.relation
        sources, targets = self.task.table.select(rows)[:2]
        negatives, known, device = rows[:0], None, self.graph.device
        if self.linked is not None:
            generator = torch.Generator().manual_seed(int(request.key))
            draws = torch.randint(max(len(self.candidates), 1), (NEGATIVES,), generator=generator)
            negatives = self.candidates[draws.unique()[: len(self.candidates)]]
            known = torch.from_numpy(self.linked[sources.numpy()][:, negatives.numpy()].toarray())
        ends = [(source, sources), (target, targets), (target, negatives)]
        ids = {name: torch.cat([x for n, x in ends if n == name]).unique() for name, _ in ends}
        places = [torch.searchsorted(ids[name], x).to(device) for name, x in ends]
        nodes, blocks = {name: x.int().to(device) for name, x in ids.items()}, []
        for hop in range(len(self.fanouts)):
            edges = self._draw(hop, nodes, request.key, False)
            block, nodes, _ = to_block(edges, nodes, self.graph.whole.sizes)
            blocks.append(block)
        batch, known = (
            self.graph.batch(nodes, blocks[::-1], None),
            None if known is None else known.to(device),
        )
        return LinkBatch(batch, rows.to(device), places[0], places[1], places[2], known)


class LinkSampler(Sampler):
    """Batches of training links. Each is drawn from a graph that hides it."""

    def __init__(self, parts: list[tuple[Snapshot, DeviceGraph]], settings: Settings) -> None:
        self.parts = [_EpisodeSampler(snapshot, graph, settings) for snapshot, graph in parts]
        self.part_of = torch.zeros(len(self.parts[0].task.labels), dtype=torch.int8)
        for index, part in enumerate(self.parts):
            self.part_of[part.seeds.long()] = index

    def epoch(self, generator: torch.Generator) -> list[Request]:
        requests = [request for part in self.parts for request in part.epoch(generator)]
        return [requests[index] for index in torch.randperm(len(requests), generator=generator)]

    def sample(self, request: Request) -> LinkBatch:  # type: ignore[override]
        return self.parts[int(self.part_of[int(request.seeds[0])])].around(request)


def link_loss(
    network: Network,
    task: LinkTask,
    labels: Tensor,
    links: LinkBatch,
    table_rows: ByType,
    shift: Tensor | None,
) -> Tensor:
    """The task's loss on a batch: of each link's value, or of its place among the negatives."""
    blocks, (source, _, target) = links.batch.blocks, task.relation
    x = network.read(links.batch, table_rows, shift)
    ends = embed_ends(network, x, lambda index, layer, rows: layer(blocks[index], rows))
    sources = ends[source].index_select(0, links.sources)
    scores = (sources * ends[target].index_select(0, links.targets)).sum(1, keepdim=True)
    if links.known is None:
        return task.loss(scores, labels[links.rows])
    rivals = (sources @ ends[target][links.negatives].T).masked_fill(links.known, -torch.inf)
    return task.loss(torch.cat([scores, rivals], dim=1), torch.zeros_like(links.rows))
