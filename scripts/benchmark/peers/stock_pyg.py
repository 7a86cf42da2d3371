"""Twins from `torch_geometric.nn`."""

import warnings
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import GATConv, GCNConv, HGTConv, SAGEConv
from torch_geometric.utils import scatter, softmax, spmm, to_torch_csr_tensor

from rgsn.graph import Relation
from rgsn.models.families import Slot
from rgsn.settings import ModelSettings
from scripts.benchmark.peers.batches import Hop
from scripts.benchmark.peers.four_steps import Sparse, Vectors
from scripts.benchmark.peers.twin import RELATIONAL, Layers, Library, Roots, Semantic, heads_of

Listed = tuple[Tensor, int]  # a relation's pairs, and how many targets it has


def as_matrices(hop: Hop) -> Hop:
    """Sparse matrices spare PyG a vector for each edge, in layers without attention."""
    warnings.filterwarnings("ignore", "Sparse (CSR tensor|invariant)")
    matrices = {
        r: to_torch_csr_tensor(pairs.flip(0), size=(hop.targets[r[2]], hop.sources[r[0]]))
        for r, pairs in hop.pairs.items()
    }
    return hop._replace(pairs=matrices)


def _lists(hop: Hop) -> tuple[dict[str, int], dict[Relation, Listed]]:
    return hop.targets, {r: (pairs, hop.targets[r[2]]) for r, pairs in hop.pairs.items()}


def _mean(edges: Listed, x: Tensor) -> Tensor:
    (sources, targets), count = edges
    return scatter(x.index_select(0, sources), targets, dim_size=count, reduce="mean")


def _attend(edges: Listed, edge_scores: Tensor, values: Tensor) -> Tensor:
    (sources, targets), count = edges
    weights = softmax(edge_scores, targets, num_nodes=count)[:, None]
    return scatter(values.index_select(0, sources) * weights, targets, dim_size=count)


def _softmax_mean(edges: Listed, scores: Tensor, values: Tensor) -> Tensor:
    return _attend(edges, scores.index_select(0, edges[0][0]), values)


def _similarity_mean(edges: Listed, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    sources, targets = edges[0]
    products = queries.index_select(0, targets) * keys.index_select(0, sources)
    return _attend(edges, products.sum(1), values)


def _ratio_of_sums(matrix: Tensor, scores: Tensor, values: Tensor) -> Tensor:
    """A softmax mean with no gradient for the matrix, which torch would make dense."""
    weights = scores.exp()[:, None]
    return spmm(matrix, values * weights) / spmm(matrix, weights).clamp(min=1e-12)


class Rgcn(nn.Module):
    def __init__(self, slot: Slot, model: ModelSettings) -> None:
        super().__init__()
        self.roots, self.relations = Roots(slot), slot.schema.relations
        self.messages = nn.ModuleList(
            SAGEConv(slot.in_width, slot.out_width, root_weight=False, bias=False)
            for _ in self.relations
        )

    def forward(self, hop: Hop, x: Vectors) -> Vectors:
        h = self.roots(x, hop.targets)
        for relation, convolve in zip(self.relations, self.messages, strict=True):
            if relation in hop.pairs:
                source, _, target = relation
                size = x[source].shape[0], h[target].shape[0]
                h[target] = h[target] + convolve((x[source], None), hop.pairs[relation], size=size)
        return h


class Gcn(nn.Module):
    def __init__(self, slot: Slot, model: ModelSettings) -> None:
        super().__init__()
        self.convolve = GCNConv(slot.in_width, slot.out_width, cached=True, add_self_loops=False)

    def forward(self, hop: Hop, x: Vectors) -> Vectors:
        return {r[2]: self.convolve(x[r[0]], edges) for r, edges in hop.pairs.items()}


class Gat(nn.Module):
    def __init__(self, slot: Slot, model: ModelSettings) -> None:
        super().__init__()
        heads, drop = heads_of(slot, model), model.attention_dropout
        self.attend = GATConv(
            slot.in_width, slot.out_width // heads, heads, dropout=drop, add_self_loops=False
        )

    def forward(self, hop: Hop, x: Vectors) -> Vectors:
        return {r[2]: self.attend(x[r[0]], pairs) for r, pairs in hop.pairs.items()}


class Han(nn.Module):
    """`HANConv` shares one projection among the meta-paths, which HAN does not."""

    def __init__(self, slot: Slot, model: ModelSettings) -> None:
        super().__init__()
        self.drop, self.semantic = model.dropout, Semantic(slot.out_width)
        self.paths = nn.ModuleList(Gat(slot, model).attend for _ in slot.schema.relations)

    def forward(self, hop: Hop, x: Vectors) -> Vectors:
        ((name, rows),), paths = x.items(), zip(self.paths, hop.pairs.values(), strict=True)
        heard = [gat(F.dropout(rows, self.drop, self.training), pairs) for gat, pairs in paths]
        return {name: self.semantic([F.elu(h) for h in heard])}


class Hgt(nn.Module):
    """Without HGT's time encoding, self-loops and LayerNorm."""

    def __init__(self, slot: Slot, model: ModelSettings) -> None:
        super().__init__()
        names = {r: (r[0], f"relation{i}", r[2]) for i, r in enumerate(slot.schema.relations)}
        self.names, metadata = names, (list(slot.schema.node_types), list(names.values()))
        self.attend = HGTConv(slot.in_width, slot.out_width, metadata, model.heads)

    def forward(self, hop: Hop, x: Vectors) -> Vectors:
        return self.attend(x, {self.names[r]: pairs for r, pairs in hop.pairs.items()})


class Dense(nn.Module):
    def __init__(self, slot: Slot, model: ModelSettings) -> None:
        super().__init__()
        normed = model.batch_norm and (model.head or not slot.last)
        norm = nn.BatchNorm1d(slot.out_width) if normed else nn.Identity()
        self.map = nn.Sequential(nn.Linear(slot.in_width, slot.out_width), norm)

    def forward(self, hop: Hop, x: Vectors) -> Vectors:
        return {name: self.map(rows) for name, rows in x.items()}


class Sign(nn.Module):
    def __init__(self, slot: Slot, model: ModelSettings) -> None:
        super().__init__()
        count, width = model.hops + 1, slot.out_width

        def hidden(in_width: int) -> list[nn.Module]:
            return [nn.Linear(in_width, width), nn.PReLU(), nn.Dropout(model.dropout)]

        self.branches = nn.ModuleList(
            nn.Sequential(*hidden(slot.in_width // count), nn.Linear(width, width))
            for _ in range(count)
        )
        self.joint = nn.Sequential(nn.PReLU(), nn.Dropout(model.dropout), *hidden(count * width))

    def forward(self, hop: Hop, x: Vectors) -> Vectors:
        ((name, rows),) = x.items()
        parts: Any = zip(self.branches, rows.chunk(len(self.branches), 1), strict=True)
        return {name: self.joint(torch.cat([branch(part) for branch, part in parts], 1))}


SUMS: Layers = {"gcn": Gcn, "sgc": Gcn}
SUMS |= dict.fromkeys(RELATIONAL, Rgcn)
LAYERS = SUMS | {"gat": Gat, "han": Han, "hgt": Hgt, "mlp": Dense, "sign": Sign}
PYG = Library(LAYERS, lambda hop: hop, Sparse(_lists, _mean, _softmax_mean, _similarity_mean))
MATRICES = Sparse(
    lambda hop: (hop.targets, hop.pairs), lambda edges, x: spmm(edges, x, "mean"), _ratio_of_sums
)
PYG_SPARSE = Library(SUMS, as_matrices, MATRICES)
PYG_COMPILED = PYG._replace(compiled=True)
