"""Label propagation as an input, in which no node ever meets its own label.

On paths of one or two steps a node's own share is subtracted. On longer ones that share is too
costly to find, so labelled nodes are dealt into folds, and each reads only the other folds' labels.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from rgsn import ops
from rgsn.graph import metapaths
from rgsn.graph.attributed import AttributedGraph
from rgsn.graph.blocks import Block
from rgsn.graph.schema import Metapath, Relation
from rgsn.paths.walks import carry, named_paths, paths_into
from rgsn.settings import Tricks

FOLDS = 4
# The most columns, and nodes times columns, that are carried at once.
CHUNK_CLASSES, CHUNK_VALUES = 64, 2**26
ROUNDING = 1e-10  # of a node's own share: what subtracting it can leave behind


def label_paths(
    dataset: AttributedGraph, target: str, classes: int, tricks: Tricks
) -> list[Metapath]:
    """The paths that `tricks.label_paths` names, or else the shortest from the target to itself."""
    trained, length = dataset.earlier.dataset if dataset.earlier else dataset, tricks.path_length
    if tricks.label_paths:
        return named_paths(trained.schema, tricks.label_paths, [target], target, length)
    return paths_into(trained.schema, target, [target], length, trained.counts[target] * classes)


def label_features(
    dataset: AttributedGraph,
    target: str,
    known: Tensor,
    paths: Sequence[Metapath],
    by_folds: bool = False,
) -> Tensor:
    """(targets, paths × classes): the root of each class's share of the labels that arrive.

    Args:
        known: (targets, classes), with a row of -1 for a node that sends nothing.
        by_folds: use the folds on short paths too.
    """
    whole = dataset.block()
    matrices = {r: _normalised(whole, r) for r in {r for path in paths for r in path}}
    edges = {r: metapaths.adjacency_of(m)._replace(matrix=None) for r, m in matrices.items()}
    senders = (known >= 0).any(1)
    short = [index for index, path in enumerate(paths) if len(path) <= 2 and not by_folds]
    long = [index for index, path in enumerate(paths) if index not in short]
    own = {
        index: torch.from_numpy(_diagonal([matrices[r] for r in paths[index]])) for index in short
    }
    folds = torch.where(senders, _folds(dataset, target), FOLDS)
    most = min(max(CHUNK_VALUES // max(dataset.counts.values()), 2), CHUNK_CLASSES)

    def along(chosen: list[int], x: Tensor) -> Iterator[tuple[int, Tensor]]:
        def step(x: Tensor, relation: Relation) -> Tensor:
            return ops.spmm(x, [edges[relation]], mean=False)[0]

        for index, arrived in carry([paths[index] for index in chosen], lambda _: x, step):
            yield chosen[index], arrived

    def arriving(x: Tensor) -> Tensor:
        out, exact = x.new_empty(len(paths), *x.shape), x.double()
        for index, arrived in along(short, exact):
            share = own[index][:, None]
            rest = arrived - share * exact
            out[index] = rest.masked_fill_(rest <= ROUNDING * share, 0)
        # Several folds' copies travel side by side: a pass costs little more for being wider.
        for group in torch.arange(FOLDS + 1).split(max(most // x.shape[1], 1)) if long else []:
            rows = torch.isin(folds, group).nonzero()[:, 0]
            places = rows * len(group) + folds[rows] - group[0]
            copies = x[:, None] * (folds[:, None] != group)[:, :, None]
            for index, arrived in along(long, copies.flatten(1)):
                out[index].index_copy_(
                    0, rows, arrived.view(-1, x.shape[1]).index_select(0, places)
                )
        return out

    result = torch.empty(len(known), len(paths), known.shape[1], dtype=torch.float16)
    for given, kept in zip(known.split(most - 1, 1), result.split(most - 1, 2), strict=True):
        # The first column totals what arrives.
        found = arriving(torch.cat([senders[:, None], given.float().clamp(min=0)], dim=1))
        shares = found[:, :, 1:].div_(found[:, :, :1].clamp(min=1e-30))
        kept.copy_(shares.sqrt_().transpose(0, 1))
    return result.flatten(1)


def _normalised(whole: Block, relation: Relation) -> sparse.csr_array:
    """D^-½ A D^-½, so that a hub's label counts for less at each of its neighbours."""
    matrix = metapaths.matrix_of(whole, (relation,))
    degrees = (matrix.sum(axis=axis) for axis in (1, 0))
    into, out_of = (np.where(each > 0, each, 1) ** -0.5 for each in degrees)
    weights = into.repeat(np.diff(matrix.indptr)) * matrix.data * out_of[matrix.indices]
    return sparse.csr_array((weights, matrix.indices, matrix.indptr), matrix.shape, np.float32)


def _diagonal(steps: Sequence[sparse.csr_array]) -> NDArray:
    if len(steps) == 1:
        return steps[0].diagonal().astype(np.float64)
    return steps[1].astype(np.float64).multiply(steps[0].T).sum(axis=1)


def _folds(dataset: AttributedGraph, target: str) -> Tensor:
    """A node keeps its fold in a newer version of the graph."""
    if dataset.earlier:
        return _folds(dataset.earlier.dataset, target)[dataset.earlier.places]
    return torch.randint(
        FOLDS, (dataset.counts[target],), generator=torch.Generator().manual_seed(0)
    )
