"""From a graph's node ids to the rows of one block's input, as `dgl.to_block` does."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rgsn import ops
from rgsn.graph.blocks import Block
from rgsn.graph.schema import Relation
from rgsn.ops import Adjacency


class Renumbered(NamedTuple):
    """What `renumber` gives."""

    nodes: dict[str, Tensor]  # for each type, the ascending ids of the input rows
    rows: dict[Any, Tensor]  # each list of ids, as places among those
    own: dict[str, Adjacency]  # each target's own row
    fits: list[Tensor]  # for each padded type, whether it had room for all its nodes


def renumber(
    lists: Mapping[Any, Tensor],
    targets: Mapping[str, Tensor],
    counts: Mapping[str, int],
    padded_sizes: Mapping[str, int] | None = None,
) -> Renumbered:
    """Numbers the distinct nodes that a block reads.

    Args:
        lists: int32 node ids, with -1 for padding. Each key is a tuple that starts with their type.
        targets: the block's targets, which are input rows too.
        counts: the number of nodes of each type in the graph.
        padded_sizes: pads each type's rows to this many, so that no shape depends on the data.
    """
    nodes, rows, own, fits = {}, {}, {}, []
    for name, count in counts.items():
        keys = [key for key in lists if key[0] == name]
        parts = [lists[key] for key in keys] + ([targets[name]] if name in targets else [])
        if not parts:
            continue
        size = None if padded_sizes is None else padded_sizes[name]
        nodes[name], places, found = ops.unique(torch.cat(parts), count, size)
        split = places.split([len(part) for part in parts])
        for index, key in enumerate(keys):
            rows[key] = split[index]
        if name in targets:
            own[name] = Adjacency.of_grid(split[-1][:, None])
        if size is not None:
            fits.append(found <= size)
    return Renumbered(nodes, rows, own, fits)


def to_block(
    edges: Mapping[Relation, Adjacency],
    targets: Mapping[str, Tensor],
    counts: Mapping[str, int],
    padded_sizes: Mapping[str, int] | None = None,
) -> tuple[Block, dict[str, Tensor], list[Tensor]]:
    """The block of `edges`, whose sources are graph ids; and `renumber`'s `nodes` and `fits`."""
    sources = {relation: adjacency.sources for relation, adjacency in edges.items()}
    nodes, rows, own, fits = renumber(sources, targets, counts, padded_sizes)
    # Not `_replace`, which torch 2.11 cannot compile.
    edges = {r: Adjacency(e.starts, e.ends, rows[r], e.weights) for r, e in edges.items()}
    sizes = {name: len(ids) for name, ids in targets.items()}
    real = None if padded_sizes is None else {n: (ids >= 0).sum() for n, ids in targets.items()}
    return Block(sizes, edges, own, real), nodes, fits
