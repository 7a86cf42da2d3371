"""DGL heterographs from arrays of ids, which are checked first: DGL crashes on a bad one."""

from collections.abc import Mapping

import dgl
import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from rgsn.errors import DataError
from rgsn.graph.schema import REVERSE, Relation

Edges = Mapping[Relation, tuple[ArrayLike, ArrayLike]]  # source ids, target ids
MOST_NODES = 2**31 - 2  # of one type: ids are int32 on the device


def check_ids(ids: ArrayLike, bound: int, where: str) -> NDArray[np.int64]:
    """`ids` as integers, if each is a whole number from 0 to `bound` - 1."""
    values = np.asarray(ids)
    if values.dtype.kind not in "iuf" or values.ndim != 1:
        raise DataError(f"{where}: expected one column of whole numbers.")
    valid = (values >= 0) & (values < bound)
    if values.dtype.kind == "f":
        valid &= values == np.floor(values)
    if not valid.all():
        row = int(valid.argmin())
        found = "a blank" if np.isnan(values[row]) else f"{values[row]:.15g}"
        raise DataError(
            f"{where}, row {row + 1}: expected a whole number from 0 to {bound - 1}, found {found}."
        )
    return values.astype(np.int64, copy=False)


def with_reverses(edges: Edges) -> Edges:
    """Adds `rev_<name>` for each relation between two types, and makes the others symmetric."""
    both = dict(edges)
    for (source, name, target), (sources, targets) in edges.items():
        if source == target:
            ends = np.concatenate([sources, targets]), np.concatenate([targets, sources])
            both[source, name, target] = ends
        else:
            both[target, REVERSE + name, source] = targets, sources
    return both


def heterograph(counts: Mapping[str, int], edges: Edges) -> dgl.DGLGraph:
    """Each relation's distinct edges, in order of target and then of source."""
    for name, count in counts.items():
        if not 0 <= count <= MOST_NODES:
            raise DataError(f"There are {count:,} {name} nodes; the limit is {MOST_NODES:,}.")
    ordered = {}
    for relation, (sources, targets) in edges.items():
        source, name, target = relation
        sources = check_ids(sources, counts[source], f"The sources of {name}")
        targets = check_ids(targets, counts[target], f"The targets of {name}")
        keys = targets << 32
        keys |= sources
        keys.sort()
        if (repeated := keys[1:] == keys[:-1]).any():
            keys = keys[np.append(True, ~repeated)]
        ordered[relation] = torch.from_numpy(keys & 0xFFFFFFFF), torch.from_numpy(keys >> 32)
    return dgl.heterograph(ordered, dict(counts))
