"""Twins from `dgl.nn`, and DGL's neighbour sampler."""

import itertools
from collections.abc import Iterator
from typing import Any

import dgl
import dgl.function as fn
import torch
import torch.nn.functional as F
from dgl import DGLGraph
from dgl.nn import GATConv, GraphConv, HeteroGraphConv
from dgl.nn.functional import edge_softmax
from dgl.ops import copy_u, copy_u_mean, u_dot_v, u_mul_e_sum
from torch import Tensor, nn

from rgsn.dataset import Dataset
from rgsn.graph import Relation
from rgsn.models.families import Slot
from rgsn.settings import ModelSettings, Settings
from scripts.benchmark.peers.batches import Hop, Nodes
from scripts.benchmark.peers.four_steps import Sparse, Vectors
from scripts.benchmark.peers.twin import RELATIONAL, Layers, Library, Roots, Semantic, heads_of


def convert(hop: Hop) -> Any:
    """Converts a hop to a DGL block; for MAGNN, to one for each meta-path's instances."""
    if hop.instances:
        return {
            r: (
                dgl.create_block(tuple(pairs), pairs.shape[1], hop.targets[r[2]]),
                hop.instances[r].long(),
            )
            for r, pairs in hop.pairs.items()
        }
    edges = {relation: tuple(pairs) for relation, pairs in hop.pairs.items()}
    return dgl.create_block(edges, hop.sources, dict.fromkeys(hop.sources, 0) | hop.targets)


def _targets(block: DGLGraph) -> dict[str, int]:
    return {name: size for name in block.dsttypes if (size := block.num_dst_nodes(name))}


def _parts(block: DGLGraph) -> tuple[dict[str, int], dict[Relation, DGLGraph]]:
    return _targets(block), {r: block[r] for r in block.canonical_etypes if block.num_edges(r)}


def _softmax_mean(edges: DGLGraph, scores: Tensor, values: Tensor) -> Tensor:
    return u_mul_e_sum(edges, values, edge_softmax(edges, copy_u(edges, scores[:, None])))


def _similarity_mean(edges: DGLGraph, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    return u_mul_e_sum(edges, values, edge_softmax(edges, u_dot_v(edges, keys, queries)))


class Rgcn(nn.Module):
    def __init__(self, slot: Slot, model: ModelSettings) -> None:
        super().__init__()
        options = {"norm": "right", "bias": False, "allow_zero_in_degree": True}
        self.roots, self.messages = (
            Roots(slot),
            HeteroGraphConv(
                {
                    r: GraphConv(slot.in_width, slot.out_width, **options)
                    for r in slot.schema.relations
                }
            ),
        )

    def forward(self, block: DGLGraph, x: Vectors) -> Vectors:
        sizes, messages = _targets(block), self.messages(block, x)
        return {n: h + messages[n] if n in messages else h for n, h in self.roots(x, sizes).items()}


class Gcn(nn.Module):
    def __init__(self, slot: Slot, model: ModelSettings) -> None:
        super().__init__()
        self.convolve = GraphConv(slot.in_width, slot.out_width, allow_zero_in_degree=True)

    def forward(self, block: DGLGraph, x: Vectors) -> Vectors:
        return {name: self.convolve(block, rows) for name, rows in x.items()}


def _gat(slot: Slot, model: ModelSettings, drop: float = 0.0) -> nn.Module:
    heads = heads_of(slot, model)
    shape = slot.in_width, slot.out_width // heads, heads
    return GATConv(*shape, drop, model.attention_dropout, allow_zero_in_degree=True)


class Gat(nn.Module):
    def __init__(self, slot: Slot, model: ModelSettings) -> None:
        super().__init__()
        self.attend = _gat(slot, model)

    def forward(self, block: DGLGraph, x: Vectors) -> Vectors:
        return {name: self.attend(block, rows).flatten(1) for name, rows in x.items()}


class Han(nn.Module):
    def __init__(self, slot: Slot, model: ModelSettings) -> None:
        super().__init__()
        self.relations, self.semantic = slot.schema.relations, Semantic(slot.out_width)
        self.paths = nn.ModuleList(_gat(slot, model, model.dropout) for _ in self.relations)

    def forward(self, block: DGLGraph, x: Vectors) -> Vectors:
        ((name, rows),), paths = x.items(), zip(self.relations, self.paths, strict=True)
        return {name: self.semantic([F.elu(gat(block[r], rows).flatten(1)) for r, gat in paths])}


class Magnn(nn.Module):
    """DGL has no such layer. This one uses its message passing, as MAGNN's authors did."""

    def __init__(self, slot: Slot, model: ModelSettings) -> None:
        super().__init__()
        schema, width, self.drop = slot.schema, slot.in_width, model.attention_dropout
        self.paths = dict(zip(schema.relations, schema.paths, strict=True))
        self.turns = nn.ParameterList(torch.randn(len(p) + 1, width // 2, 2) for p in schema.paths)
        self.scores = nn.ModuleList(nn.Linear(width, model.heads, bias=False) for _ in schema.paths)
        self.semantic = nn.ModuleDict({n: Semantic(model.heads * width) for n in schema.node_types})
        self.out_width = model.heads * width if slot.last else slot.out_width
        self.output = (
            nn.Identity()
            if slot.last
            else nn.Sequential(nn.Linear(model.heads * width, slot.out_width), nn.ELU())
        )

    def forward(self, blocks: dict[Any, tuple[DGLGraph, Tensor]], x: Vectors) -> Vectors:
        heard: dict[str, list[Tensor]] = {}
        for (relation, path), turns, score in zip(
            self.paths.items(), self.turns, self.scores, strict=True
        ):
            if relation in blocks:
                (block, instances), types = blocks[relation], [path[0][0], *(s[2] for s in path)]
                rows = torch.stack(
                    [F.embedding(ids, x[n]) for n, ids in zip(types, instances.T, strict=True)], 1
                )
                rotated = torch.view_as_complex(rows.unflatten(2, (-1, 2))) * torch.view_as_complex(
                    F.normalize(turns, dim=2)
                )
                encoded = torch.view_as_real(rotated).flatten(2).mean(1)
                weights = edge_softmax(block, F.leaky_relu(score(encoded))[:, :, None])
                with block.local_scope():
                    block.srcdata["h"] = encoded[:, None]
                    block.edata["a"] = F.dropout(weights, self.drop, self.training)
                    block.update_all(fn.u_mul_e("h", "a", "m"), fn.sum("m", "h"))
                    heard.setdefault(relation[2], []).append(F.elu(block.dstdata["h"].flatten(1)))
        return {name: self.output(self.semantic[name](paths)) for name, paths in heard.items()}


LAYERS: Layers = {"gcn": Gcn, "sgc": Gcn, "gat": Gat, "han": Han, "magnn": Magnn}
LAYERS |= dict.fromkeys(RELATIONAL, Rgcn)
DGL = Library(LAYERS, convert, Sparse(_parts, copy_u_mean, _softmax_mean, _similarity_mean))


def sampled(
    dataset: Dataset, settings: Settings, edges: int
) -> Iterator[tuple[Nodes, list[DGLGraph], Tensor]]:
    """Endless batches and their seeds, with the fan-out for each relation that nears `edges`."""
    train, depth = dataset.splits["train"], settings.model.depth
    batches = train[torch.randperm(len(train))].split(settings.sampler.batch_size)

    def sample(fanout: int, seeds: Tensor) -> tuple[Nodes, list[DGLGraph], Tensor]:
        sampler = dgl.dataloading.NeighborSampler([fanout] * depth)
        nodes, _, blocks = sampler.sample_blocks(dataset.graph, {dataset.target: seeds})
        return nodes, blocks, seeds

    drawn = {}
    for fanout in range(1, max(settings.sampler.fanouts) + 1):
        drawn[fanout] = sum(block.num_edges() for block in sample(fanout, batches[0])[1])
        if drawn[fanout] >= edges:
            break
    nearest = min(drawn, key=lambda fanout: abs(drawn[fanout] - edges))
    return (sample(nearest, seeds) for seeds in itertools.cycle(batches))
