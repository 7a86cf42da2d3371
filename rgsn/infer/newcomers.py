"""Input vectors for nodes without features that training never saw."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from rgsn import ops
from rgsn.graph import Block, Features
from rgsn.graph.features import dense
from rgsn.infer.local import around
from rgsn.models import Network

MOST_RINGS = 8
# The vectors of some nodes of a type, or None if the type has none.
ReadRows = Callable[[str, Tensor], Tensor | None]


def input_vectors(network: Network, features: Mapping[str, Features], name: str) -> Tensor:
    """As `Inputs.vectors`, for features that may be sparse where those of training were not."""
    if name in features and name not in network.inputs.projected_types:
        return dense(features[name])
    return network.inputs.vectors(features, name)


def typical_rows(tables: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Each learned table's mean row."""
    return {name: table.sum(0) / max(len(table), 1) for name, table in tables.items()}


def start_from_neighbours(
    whole: Block,
    vectors: Mapping[str, Tensor],
    newcomers: Mapping[str, Tensor],
    typical: Mapping[str, Tensor],
    read: ReadRows,
) -> None:
    """Sets the newcomers' `vectors`, outwards from the known nodes, to their neighbours' mean.

    One that no known node reaches gets its type's `typical` vector. `read` gives the
    neighbours' vectors, and must see what is written to `vectors`.
    """
    waiting = {name: ids for name, ids in newcomers.items() if len(ids)}
    for name, ids in waiting.items():
        vectors[name][ids] = typical[name]
    for _ in range(MOST_RINGS):
        ring = {name: _means(whole, read, waiting, name, typical[name]) for name in waiting}
        for name, (reached, means) in ring.items():
            vectors[name][waiting[name][reached]] = means
        if not any(len(means) for _, means in ring.values()):
            break
        waiting = {n: ids[~ring[n][0]] for n, ids in waiting.items() if not ring[n][0].all()}


def _means(
    whole: Block, read: ReadRows, waiting: Mapping[str, Tensor], name: str, like: Tensor
) -> tuple[Tensor, Tensor]:
    block, nodes = around(whole, {name: waiting[name]})
    totals = like.new_zeros(len(waiting[name]), len(like) + 1)
    for (source, _, _), edges in block.edges.items():
        if (rows := read(source, ids := nodes[source])) is not None:
            rows = torch.nn.functional.pad(rows, (0, 1), value=1)  # to count them
            if source in waiting:
                rows[torch.isin(ids, waiting[source])] = 0
            totals += ops.spmm(rows, [edges], mean=False)[0]
    reached = totals[:, -1] > 0
    return reached, totals[reached, :-1] / totals[reached, -1:]
