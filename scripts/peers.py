"""Models as a user of each library would write them, from that library's own layers.

The two R-GCNs are lighter than R-GSN: no norms, no attention and no input dropout.
"""

import itertools
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rgsn.graph import Batch, Dataset, DeviceGraph, Relation, metapaths
from rgsn.graph.features import dense
from rgsn.ops import Adjacency
from rgsn.settings import Settings
from rgsn.train.build import build_sampler

PeerStep = tuple[Callable[[], Tensor], int]  # and the edges in one of its batches

DGL_FANOUT = 11  # DGL's applies to each relation: this draws about as many edges as a pooled 25/20
PYG_BATCHES = 16


class Shell(nn.Module):
    """All of R-GCN but its convolutions."""

    def __init__(self, dataset: Dataset, settings: Settings, device: torch.device) -> None:
        super().__init__()
        model, counts = settings.model, dataset.counts
        widths = [
            dataset.features[dataset.target].shape[1],
            *[model.width] * (model.depth - 1),
            dataset.classes,
        ]
        self.widths = list(itertools.pairwise(widths))
        self.features = {name: rows.to(device) for name, rows in dataset.features.items()}
        self.tables = nn.ModuleDict(
            {
                name: nn.Embedding(n, widths[0])
                for name, n in counts.items()
                if name not in self.features
            }
        )
        self.roots = nn.ModuleList(
            nn.ModuleDict({name: nn.Linear(*pair) for name in counts}) for pair in self.widths
        )
        self.convolutions = nn.ModuleList()

    def look_up(self, nodes: dict[str, Tensor]) -> dict[str, Tensor]:
        return {
            name: self.tables[name](ids) if name in self.tables else self.features[name][ids]  # type: ignore[misc]
            for name, ids in nodes.items()
        }

    def update(
        self, depth: int, own: dict[str, Tensor], messages: dict[str, Tensor]
    ) -> dict[str, Tensor]:
        h = {
            name: self.roots[depth].get_submodule(name)(x) + messages.get(name, 0)
            for name, x in own.items()
        }
        last = depth == len(self.widths) - 1
        return h if last else {name: F.dropout(rows.relu(), 0.5) for name, rows in h.items()}


def _descend(optimizer: torch.optim.Optimizer, logits: Tensor, labels: Tensor) -> Tensor:
    optimizer.zero_grad()
    loss = F.cross_entropy(logits, labels)
    loss.backward()
    optimizer.step()
    return loss.detach()


def stock_dgl(dataset: Dataset, settings: Settings, device: torch.device) -> PeerStep:
    """`HeteroGraphConv` and DGL's sampler, whose time is counted."""
    import dgl

    graph, target, model = dataset.graph, dataset.target, Shell(dataset, settings, device)
    for pair in model.widths:
        layers = {name: dgl.nn.GraphConv(*pair, norm="right", bias=False) for name in graph.etypes}
        model.convolutions.append(dgl.nn.HeteroGraphConv(layers))
    optimizer = torch.optim.AdamW(model.parameters(), settings.optimizer.lr, fused=True)
    sampler = dgl.dataloading.NeighborSampler([DGL_FANOUT] * settings.model.depth)
    train = dataset.splits["train"]
    batches = itertools.cycle(train[torch.randperm(len(train))].split(settings.sampler.batch_size))

    def step() -> Tensor:
        nodes, seeds, blocks = sampler.sample_blocks(graph, {target: next(batches)})
        x = model.look_up(nodes)
        for depth, block in enumerate(blocks):
            own = {name: rows[: block.num_dst_nodes(name)] for name, rows in x.items()}
            x = model.update(depth, own, model.convolutions[depth](block, x))
        return _descend(optimizer, x[target], dataset.labels[seeds[target]])

    example = sampler.sample_blocks(graph, {target: next(batches)})[2]
    return step, sum(block.num_edges() for block in example)


def stock_pyg(dataset: Dataset, settings: Settings, device: torch.device) -> PeerStep:
    """`SAGEConv` for each relation, on batches that are already sampled and on the device."""
    from torch_geometric.nn import SAGEConv

    model, relations = Shell(dataset, settings, device), dataset.schema.relations
    for pair in model.widths:
        layers = {name: SAGEConv(*pair, root_weight=False, bias=False) for _, name, _ in relations}
        model.convolutions.append(nn.ModuleDict(layers))
    optimizer = torch.optim.AdamW(model.to(device).parameters(), settings.optimizer.lr, fused=True)
    sampler = build_sampler(dataset, DeviceGraph.of(dataset, device), settings)
    sampled = [sampler.sample(r) for r in sampler.epoch(torch.Generator())[:PYG_BATCHES]]
    labels = dataset.labels.to(device)
    batches = itertools.cycle([(*_targets_first(b), labels[b.seeds]) for b in sampled])

    def step() -> Tensor:
        nodes, blocks, batch_labels = next(batches)
        x = model.look_up(nodes)
        for depth, (sizes, edges) in enumerate(blocks):
            messages = dict[str, Tensor]()
            for (source, name, target), pairs in edges.items():
                convolve = model.convolutions[depth].get_submodule(name)
                message = convolve((x[source], None), pairs, size=(len(x[source]), sizes[target]))
                messages[target] = messages[target] + message if target in messages else message
            x = model.update(depth, {name: x[name][:n] for name, n in sizes.items()}, messages)
        return _descend(optimizer, x[dataset.target], batch_labels)

    return step, count_edges(sampled[0])


def count_edges(batch: Batch) -> int:
    return sum(int((e.sources >= 0).sum()) for block in batch.blocks for e in block.edges.values())


def _targets_first(
    batch: Batch,
) -> tuple[dict[str, Tensor], list[tuple[dict[str, int], dict[Relation, Tensor]]]]:
    """The batch in PyG's layout: edges as pairs, and each layer's targets as its first rows."""
    order = {name: torch.arange(n).to(batch.seeds) for name, n in batch.blocks[-1].sizes.items()}
    inputs = {name: ids for name, ids in batch.nodes.items() if ids is not None}
    rows = [{name: len(ids) for name, ids in inputs.items()}, *(b.sizes for b in batch.blocks[:-1])]
    blocks = list[tuple[dict[str, int], dict[Relation, Tensor]]]()
    for block, counts in zip(reversed(batch.blocks), reversed(rows), strict=True):
        outer = {}
        for name, count in counts.items():
            everyone = torch.arange(count).to(batch.seeds)
            own = (
                block.own[name].sources[order[name]]
                if block.own and name in order
                else everyone[:0]
            )
            outer[name] = torch.cat([own, everyone[~torch.isin(everyone, own)]])
        edges = {
            r: _pairs(e, outer[r[0]].argsort(), order[r[2]].argsort())
            for r, e in block.edges.items()
        }
        blocks.insert(0, (block.sizes, edges))
        order = outer
    return {name: ids[order[name]].long() for name, ids in inputs.items()}, blocks


def _pairs(edges: Adjacency, source_places: Tensor, target_places: Tensor) -> Tensor:
    real = edges.sources >= 0
    targets = target_places.repeat_interleave(edges.degrees)
    return torch.stack([source_places[edges.sources[real]], targets[real]])


def stock_dgl_han(dataset: Dataset, settings: Settings) -> Callable[[], Tensor]:
    """A full-batch step of HAN from DGL's `GATConv` and `metapath_reachable_graph`."""
    import dgl

    model, target, train = settings.model, dataset.target, dataset.splits["train"]
    paths = metapaths.choose(dataset.schema, target, model.metapaths).values()
    reachable = [
        dgl.metapath_reachable_graph(dataset.graph, list(p)) for p in paths if p[-1][2] == target
    ]
    graphs = [dgl.add_self_loop(dgl.remove_self_loop(graph)) for graph in reachable]
    x, drops = dense(dataset.features[target]), (model.dropout, model.attention_dropout)
    gats = nn.ModuleList(
        dgl.nn.GATConv(
            x.shape[1], model.width // model.heads, model.heads, *drops, activation=F.elu
        )
        for _ in graphs
    )
    score = nn.Sequential(nn.Linear(model.width, 128), nn.Tanh(), nn.Linear(128, 1, bias=False))
    head = nn.Linear(model.width, dataset.classes)
    optimizer = torch.optim.Adam(nn.ModuleList([gats, score, head]).parameters(), fused=True)

    def step() -> Tensor:
        z = torch.stack(
            [gat(graph, x).flatten(1) for gat, graph in zip(gats, graphs, strict=True)], 1
        )
        logits = head((score(z).mean(0).softmax(0) * z).sum(1))
        return _descend(optimizer, logits[train], dataset.labels[train])

    return step
