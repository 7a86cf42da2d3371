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
from rgsn.nn.families import Slot
from rgsn.settings import ModelSettings

Vectors = dict[str, Tensor]


class Sparse(NamedTuple):
    """What a library lends, for its own kind of hop and of edges."""

    parts: Callable[[Any], tuple[dict[str, int], dict[Relation, Any]]]  # targets, and edges
    mean: Callable[[Any, Tensor], Tensor]
    # With a softmax of ⟨queries[target], keys[source]⟩: (edges, queries, keys, values).
    attend: Callable[[Any, Tensor, Tensor, Tensor], Tensor] | None = None


class FourSteps(nn.Module):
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
        lengths = {}
        if self.model.within != "mean":
            sources = {relation[0] for relation in edges}
            lengths = {name: x[name].norm(dim=1).clamp(min=1e-12) for name in sources}
        heard: dict[str, list[Tensor]] = {name: [] for name in sizes}
        for index, (source, _, target) in enumerate(self.relations):
            if (linked := edges.get(self.relations[index])) is not None:
                mean = self._within(index, linked, x[source], lengths.get(source))
                transform: Any = self.transforms[index]
                if self.model.own == "tied":
                    transform = self.roots[target]
                message = F.linear(mean, transform.weight)
                unit = self.normed or self.model.within == "sim_attn"
                heard[target].append(F.normalize(message) if unit else message)
        return {
            name: self._update(name, x[name][:size], heard[name]) for name, size in sizes.items()
        }

    def _within(self, index: int, edges: Any, x: Tensor, lengths: Tensor | None) -> Tensor:
        mean, attend = self.sparse.mean, self.sparse.attend
        if lengths is None:
            return mean(edges, x)
        if self.model.within == "sim":
            assert attend is not None
            return attend(edges, F.normalize(mean(edges, x)), x / lengths[:, None], x)
        # A softmax of the sources' scores is a ratio of two plain means.
        weights = (x @ self.directions[index] / lengths).exp()[:, None]
        return mean(edges, x * weights) / mean(edges, weights).clamp(min=1e-12)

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
