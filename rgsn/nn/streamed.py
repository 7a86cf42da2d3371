"""The four-step layer on a large whole graph on a CPU, one relation at a time.

A chunk of sources is at once transformed and multiplied by their terms in the softmax, which leaves
a plain sparse sum. Touching fresh memory costs as much as all that arithmetic, so the network's
input rows, which are the widest, are made a chunk at a time and never stored.
"""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

import torch
from torch import Tensor

from rgsn import ops
from rgsn.graph import Block, Relation
from rgsn.nn.within import SimAttention
from rgsn.ops import backend
from rgsn.ops.cpu.matmul import products
from rgsn.ops.cpu.neighbours import write_means
from rgsn.ops.rowwise import MIN_NORM

if TYPE_CHECKING:
    from rgsn.nn.layer import RelationalLayer

CHUNK_VALUES = 2**21  # input values at a time, which stay in the cache
FEWEST_VALUES = 2**23  # in all the inputs; fewer are quicker to read at once
# Scores lie within ±‖u‖. Up to this length, sums of their exponentials can be squared in float32.
LONGEST_DIRECTION = 15
FEW_SOURCES = 8  # times fewer than targets; then means are quicker to sum twice than to keep
EDGE_SAVING = 2**10  # multiply-adds that cost as much as weighing one edge by its score


class LazyRows:
    """A matrix whose rows are computed when a slice of them is read."""

    def __init__(self, count: int, width: int, read: Callable[[slice], Tensor]) -> None:
        self.shape, self.read = (count, width), read

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> Tensor:
        return self.read(rows)

    @cached_property
    def whole(self) -> Tensor:
        """All the rows."""
        out = ops.empty(self[0:0], *self.shape)
        for rows in chunks_of(self):
            out[rows] = self[rows]
        return out


Inputs: TypeAlias = Mapping[str, Tensor | LazyRows]


def is_suited(layer: "RelationalLayer", block: Block, x: Inputs) -> bool:
    """Whether the functions here can run this layer, on inputs that are large enough to gain."""
    return (
        layer.reads_scaled  # so it has the built-in mean or SIM-ATTN
        and backend.use_cpu_kernel(next(layer.parameters()))
        and sum(map(len, x.values())) * layer.in_width >= FEWEST_VALUES
        and all(edges.matrix is None for edges in block.edges.values())
        and all(
            bool((each.u.norm(dim=1) < LONGEST_DIRECTION).all())
            for each in layer.within
            if isinstance(each, SimAttention)
        )
    )


def is_cheaper(layer: "RelationalLayer", block: Block, x: Inputs) -> bool:
    """Whether it pays to transform all sources, and not the targets' means, if no row widens."""
    extra = sum(len(x[source]) - block.sizes[target] for source, _, target in block.edges)
    saved = sum(len(edges.sources) for edges in block.edges.values()) * EDGE_SAVING
    is_lazy = any(isinstance(rows, LazyRows) for rows in x.values())
    return is_lazy or extra * layer.in_width * min(layer.in_width, layer.out_width) < saved


def infer_type(
    layer: "RelationalLayer", block: Block, x: Inputs, name: str, weights: dict[str, Tensor]
) -> Tensor:
    """`Layer.infer` for all the targets of one node type, which are those of `block`."""
    relations, size, like = layer.schema.into(name), block.sizes[name], next(layer.parameters())
    out, kept = ops.empty(like, size, layer.out_width), list[Tensor | LazyRows]()
    sent = (_Means(layer, block, x, relation, layer._matrix(relation)) for relation in relations)
    if relations and layer.weighted and name not in weights:
        for relation in relations:
            if len(x[relation[0]]) * FEW_SOURCES <= size:
                kept.append(next(sent))
            else:
                is_taken = any(each is out for each in kept)
                kept.append(next(sent).write(ops.empty(out, *out.shape) if is_taken else out))
        parts = [layer.across.statistics([g[rows] for g in kept]) for rows in chunks_of(out)]
        beta = weights[name] = layer.across(torch.stack(parts).sum(0) / max(size, 1))
    else:
        factors = weights[name].tolist() if name in weights else [1.0] * len(relations)
        for index, factor in enumerate(factors):
            next(sent).write(out, factor=factor, onto=index > 0)
        kept, beta = [out] * bool(relations), None
    for rows in chunks_of(x[name]):
        out[rows] = layer.update(name, x[name][rows], layer.combine([g[rows] for g in kept], beta))
    return out


def message_sums(layer: "RelationalLayer", block: Block, x: Inputs, name: str) -> Tensor:
    """Each relation's g_r, summed over the targets of one node type.

    A layer that widens sends narrower messages: with W = QR, Σ n(W m) = Q Σ n(R m).
    """

    def summed(relation: Relation) -> Tensor:
        q, r = torch.linalg.qr(layer._matrix(relation))
        return q @ column_sums(_Means(layer, block, x, relation, r))

    return torch.stack([summed(relation) for relation in layer.schema.into(name)])


class _Means(LazyRows):
    """One relation's g_r, with `matrix` as its W. It holds each source's weighted message."""

    def __init__(
        self,
        layer: "RelationalLayer",
        block: Block,
        inputs: Inputs,
        relation: Relation,
        matrix: Tensor,
    ) -> None:
        schema, x, turned = layer.schema, inputs[relation[0]], matrix.T.contiguous()
        within = layer.within[schema.node_types.index(relation[0])]
        self.shape = block.sizes[relation[2]], len(matrix)
        self.edges, self.min_norm = block.edges[relation], MIN_NORM * layer.unit_length
        self.values = ops.empty(matrix, len(x), len(matrix))
        for rows in chunks_of(x):
            chunk, sent = x[rows], self.values[rows]
            products([chunk], False, [turned], False, [sent])
            if isinstance(within, SimAttention):  # whose means get length 1: no total is needed
                u = within.u[schema.out_of(relation[0]).index(relation)]
                sent.mul_(ops.cosines(chunk, u[None]).add_(u.norm()).exp_().T)
        given = self.edges.weights
        self.weights = matrix.new_empty(0) if given is None else given.to(matrix.dtype)

    def __getitem__(self, rows: slice) -> Tensor:
        return self.write(ops.empty(self.values, rows.stop - rows.start, self.shape[1]), rows)

    def write(
        self, out: Tensor, rows: slice = slice(None), factor: float = 1.0, onto: bool = False
    ) -> Tensor:
        """Writes `factor` times some targets' means to `out`, or adds them `onto` that."""
        starts, ends, sources = self.edges.csr()
        edges = starts[rows], ends[rows], sources, self.weights
        write_means(torch.get_num_threads(), self.values, *edges, self.min_norm, factor, onto, out)
        return out


def column_sums(x: Tensor | LazyRows) -> Tensor:
    """The sum of the rows."""
    return torch.stack([x[rows].sum(0) for rows in chunks_of(x)]).sum(0)


def chunks_of(x: Tensor | LazyRows) -> list[slice]:
    """Its rows, so many at a time as stay in the cache. There is at least one slice."""
    step = max(CHUNK_VALUES // x.shape[1], 1)
    return [slice(start, min(start + step, len(x))) for start in range(0, max(len(x), 1), step)]
