"""Graphs from arrays of ids, which are checked first: DGL and the kernels crash on a bad one."""

from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from rgsn.errors import DataError
from rgsn.graph.edges import EdgeTable, turned
from rgsn.graph.schema import Origin, Relation, origins_of, reverse_of
from rgsn.graph.topology import Topology

if TYPE_CHECKING:
    from dgl import DGLGraph

Edges = Mapping[Relation, tuple[ArrayLike, ArrayLike]]  # source ids, target ids
Columns = Mapping[Relation, Mapping[str, Tensor]]  # as `EdgeTable.columns`
MOST_NODES = 2**31 - 2  # of one type: ids are int32 on the device
SOURCE_BITS = 0xFFFFFFFF  # an edge's key is `target << 32 | source`


def check_ids(ids: ArrayLike, bound: int, where: str) -> NDArray[np.int64]:
    """`ids` as integers, if each is a whole number from 0 to `bound` - 1."""
    return _checked(ids, bound, where).astype(np.int64, copy=False)


def _checked(ids: ArrayLike, bound: int, where: str) -> NDArray:
    values = np.asarray(ids)
    if values.dtype.kind not in "iuf" or values.ndim != 1:
        raise DataError(f"{where}: expected one column of whole numbers.")
    if values.dtype.kind == "i" and len(values) and 0 <= values.min() <= values.max() < bound:
        return values
    valid = (values >= 0) & (values < bound) & (values == np.floor(values))
    if not valid.all():
        row = int(valid.argmin())
        found = "a blank" if np.isnan(values[row]) else f"{values[row]:.15g}"
        raise DataError(
            f"{where}, row {row + 1}: expected a whole number from 0 to {bound - 1}, found {found}."
        )
    return values.astype(np.int64)


def both_ways(
    relations: Iterable[Relation], one_way: Collection[Relation] = ()
) -> dict[Relation, Origin]:
    """The relations, with `rev_<name>` for each between two types and the others made symmetric."""
    origins = {}
    for relation in relations:
        within = relation[0] == relation[2]
        origins[relation] = Origin(relation, True, within and relation not in one_way)
        if not within and relation not in one_way:
            origins[reverse_of(relation)] = Origin(relation, False, True)
    return origins


def with_reverses(edges: Edges) -> Edges:
    """The edges of the relations that `both_ways` gives."""
    found = {}
    for relation, (given, forward, backward) in both_ways(edges).items():
        parts = [edges[given]] * forward + [edges[given][::-1]] * backward
        found[relation] = tuple(np.concatenate(ends) for ends in zip(*parts, strict=True))
    return found  # type: ignore[return-value]


def topology_of(counts: Mapping[str, int], edges: Edges) -> Topology:
    """Each relation's distinct edges, in order of target and then of source."""
    return connect(counts, edges, both_ways(edges, one_way=edges))["topology"]


def heterograph(counts: Mapping[str, int], edges: Edges) -> "DGLGraph":
    """`topology_of` as a DGL graph."""
    return topology_of(counts, edges).graph


def connect(
    counts: Mapping[str, int],
    edges: Edges,
    origins: Mapping[Relation, Origin],
    columns: Columns | None = None,
) -> dict[str, Any]:
    """The fields `topology`, `given`, `edge_tables` and `multigraph` of an `AttributedGraph`.

    Args:
        counts: the number of nodes of each type.
        edges: as they were given, in any order and with any repeats.
        origins: the graph's relations, and how each follows from `edges`.
        columns: what else the rows of `edges` hold. With None, their repeats are dropped too.
            Rows with columns are put in the graph's order; without, the repeats come last.
    """
    for name, count in counts.items():
        if not 0 <= count <= MOST_NODES:
            raise DataError(f"There are {count:,} {name} nodes; the limit is {MOST_NODES:,}.")
    distinct, tables, ordered, given, named = {}, {}, {}, {}, origins_of(origins, ())
    for relation, (sources, targets) in edges.items():
        source, name, target = relation
        sources = _checked(sources, counts[source], f"The sources of {name}")
        targets = _checked(targets, counts[target], f"The targets of {name}")
        keys = np.left_shift(targets, 32, dtype=np.int64)
        keys |= sources
        if own := dict((columns or {}).get(relation, {})):
            order = torch.from_numpy(keys.argsort(stable=True))
            own = {field: values[order] for field, values in own.items()}
        keys.sort()
        first = _is_first(keys)
        distinct[relation] = keys if first.all() else keys[first]
        if columns is None or named[relation].relation != relation:
            continue
        if own:
            tables[relation] = EdgeTable(*_ends(keys), **own)
        elif count := len(repeats := keys[~first]):
            keys[:-count], keys[-count:] = distinct[relation], repeats
            tables[relation] = EdgeTable(*(ends := _ends(keys)))
            ordered[relation] = ends[0][:-count], ends[1][:-count]  # which spares a copy
    for relation, (base, forward, backward) in origins.items():
        keys = distinct[base]
        if backward:
            keys = np.concatenate([keys, turned(keys)]) if forward else turned(keys)
            keys.sort()
        if forward and backward:
            keys = keys[_is_first(keys)]
            if relation == base:
                given[relation] = torch.zeros(len(keys), dtype=torch.bool)
                given[relation][torch.from_numpy(keys.searchsorted(distinct[base]))] = True
        if backward or relation not in ordered:
            ordered[relation] = _ends(keys)
    topology, multigraph = Topology(dict(counts), ordered), columns is not None
    return {"topology": topology, "given": given, "edge_tables": tables, "multigraph": multigraph}


def _is_first(keys: NDArray) -> NDArray:
    """Which of these ascending keys are no repeat."""
    first = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=first[1:])
    return first


def _ends(keys: NDArray) -> tuple[Tensor, Tensor]:
    return torch.from_numpy(keys & SOURCE_BITS), torch.from_numpy(keys >> 32)
