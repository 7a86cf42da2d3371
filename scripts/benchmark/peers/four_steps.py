"""R-GSN, GSN and M-GSN as a careful user would write them: plain torch on a library's sparse means.

No library has these layers. This one takes the same short cuts as rgsn's: it scores nodes and not
edges, drops the term that the softmax cancels, and transforms after it has aggregated.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rgsn.graph import Relation
from rgsn.models.families import Slot
from rgsn.settings import ModelSettings

Vectors = dict[str, Tensor]


class Sparse(NamedTuple):
    """The sparse operations that a library provides, on its own types of block and edges."""

    parts: Callable[[Any], tuple[dict[str, int], dict[Relation, Any]]]  # targets, and edges
    mean: Callable[[Any, Tensor], Tensor]
    # The mean of some values under a softmax of a score for each source.
    softmax_mean: Callable[[Any, Tensor, Tensor], Tensor]
    # The same under ⟨queries[target], keys[source]⟩: (edges, queries, keys, values).
    similarity_mean: Callable[[Any, Tensor, Tensor, Tensor], Tensor] | None = None


class FourSteps(nn.Module):
    """rgsn's four-step layer, written on a peer's sparse operations."""

    def __init__(self, sparse: Sparse, slot: Slot, model: ModelSettings) -> None:
        super().__init__()
        self.sparse, self.model, self.normed = sparse, model, slot.norm
        self.relations, types = slot.schema.relations, slot.schema.node_types
        shape = slot.in_width, slot.out_width
        self.transforms = nn.ModuleList(nn.Linear(*shape, bias=False) for _ in self.relations)
        self.directions = nn.ParameterList(torch.randn(shape[0]) / 8 for _ in self.relations)
        self.roots = nn.ModuleDict({name: nn.Linear(*shape) for name in types})
        self.scales = nn.ParameterDict({name: torch.ones(()) for name in types})
        self.norms = nn.ModuleDict({name: nn.LayerNorm(shape[1]) for name in types})

    def forward(self, hop: Any, x: Vectors) -> Vectors:
        sizes, edges = self.sparse.parts(hop)
        means: dict[Relation, Tensor] = {}
        for source in dict.fromkeys(relation[0] for relation in edges):
            means |= self._within({r: e for r, e in edges.items() if r[0] == source}, x[source])
        heard: dict[str, list[Tensor]] = {name: [] for name in sizes}
        for relation, transform in zip(self.relations, self.transforms, strict=True):
            if relation in means:
                linear: Any = self.roots[relation[2]] if self.model.own == "tied" else transform
                message = F.linear(means[relation], linear.weight)
                unit = self.normed or self.model.within == "sim_attn"
                heard[relation[2]].append(F.normalize(message) if unit else message)
        return {
            name: self._update(name, x[name][:size], heard[name]) for name, size in sizes.items()
        }

    def _within(self, edges: dict[Relation, Any], x: Tensor) -> dict[Relation, Tensor]:
        """For the relations out of one type."""
        _, mean, softmax_mean, similarity_mean = self.sparse
        if self.model.within == "sim_attn":
            directions = torch.stack([self.directions[self.relations.index(r)] for r in edges])
            scores = directions @ x.T / x.norm(dim=1).clamp(min=1e-12)
            return {r: softmax_mean(edges[r], s, x) for r, s in zip(edges, scores, strict=True)}
        means = {relation: mean(linked, x) for relation, linked in edges.items()}
        if self.model.within == "mean":
            return means
        assert similarity_mean is not None
        keys = F.normalize(x)
        return {r: similarity_mean(edges[r], F.normalize(means[r]), keys, x) for r in edges}

    def _update(self, name: str, own: Tensor, messages: list[Tensor]) -> Tensor:
        root: Any = self.roots[name]
        z = root.bias.expand(len(own), -1) if self.model.own == "none" else root(own)
        if messages:
            total = self._across(messages)
            if self.normed:
                total = F.normalize(total) * (self.scales[name] * z.norm(dim=1, keepdim=True))
            z = z + total
        z = self.norms[name](z) if self.normed else z
        return F.normalize(z) if self.model.unit == "output" else z

    def _across(self, messages: list[Tensor]) -> Tensor:
        if self.model.across == "sim":
            means = torch.stack([message.mean(0) for message in messages])
            means = F.pad(means, (0, 0, 0, len(self.relations) - len(means)))
            weights = F.cosine_similarity(means, means.mean(0, keepdim=True)).softmax(0)
            messages = [
                message * weight for message, weight in zip(messages, weights, strict=False)
            ]
        return sum(messages[1:], messages[0])
