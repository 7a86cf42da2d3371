"""Meta-path features: every type's features, averaged along each path into the target type."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from rgsn import ops
from rgsn.graph.attributed import AttributedGraph
from rgsn.graph.blocks import Block
from rgsn.graph.schema import Metapath
from rgsn.paths.condense import Condenser
from rgsn.paths.walks import carry, name_of, paths_into

ITSELF = "itself"  # the path of no steps
# Of a row's length. With it a path's mean message is mostly learned, so SIM's weights are steady.
CONSTANT = 0.5
FEW_FEATURES = 8  # rows of about this many keep some of their length, which says much there


class _Fitted(NamedTuple):
    condensers: dict[str, Condenser]
    paths: list[Metapath]
    moments: dict[int, tuple[Tensor, float]]  # each path's mean row, and mean squared distance


# Each data set's latest, for the next seed and for newer versions of it.
_latest: WeakKeyDictionary[AttributedGraph, tuple[object, _Fitted, dict[str, Tensor]]] = (
    WeakKeyDictionary()
)


def path_features(
    dataset: AttributedGraph, target: str, length: int, width: int
) -> dict[str, Tensor]:
    """A (targets, at most width + 1) matrix for each path's name, all of one width.

    A newer version of a graph gets the paths and scales of the one that was trained on.
    """
    return _of(dataset, target, length, width)[1]


def _of(
    dataset: AttributedGraph, target: str, length: int, width: int
) -> tuple[_Fitted, dict[str, Tensor]]:
    if _latest.get(dataset, (None,))[0] != (length, width):
        _latest.pop(dataset, None)
        earlier = dataset.earlier
        fitted = (
            _of(earlier.dataset, target, length, width)[0]
            if earlier
            else _fit(dataset, target, length, width)
        )
        _latest[dataset] = (length, width), fitted, _apply(dataset, target, fitted, width)
    return _latest[dataset][1:]


def _common_width(dataset: AttributedGraph, width: int) -> int:
    return min(width, max((rows.shape[1] for rows in dataset.features.values()), default=0))


def _fit(dataset: AttributedGraph, target: str, length: int, width: int) -> _Fitted:
    each = dataset.counts[target] * _common_width(dataset, width)
    paths = paths_into(dataset.schema, target, dataset.features, length, each)
    used = {target, *(path[0][0] for path in paths)}
    return _Fitted(
        {n: Condenser.fit(rows, width) for n, rows in dataset.features.items() if n in used},
        paths,
        {},
    )


def _apply(dataset: AttributedGraph, target: str, fitted: _Fitted, width: int) -> dict[str, Tensor]:
    """Takes the moments too, where there are none yet."""
    sources = {name: fit(dataset.features[name]) for name, fit in fitted.condensers.items()}
    edges, count = Block.of(dataset.graph).edges, dataset.counts[target]
    names = [ITSELF, *(name_of(path, dataset.schema) for path in fitted.paths)]
    results = torch.zeros(len(names), count, _common_width(dataset, width) + 1)
    results[:, :, -1] = CONSTANT

    def keep(index: int, x: Tensor) -> None:
        if index not in fitted.moments:
            fitted.moments[index] = x.mean(0), float(x.var(0, correction=0).sum())
        mean, spread = fitted.moments[index]
        x = x - mean
        floor = spread * FEW_FEATURES / x.shape[1] + 1e-8 * float(mean.square().sum()) + 1e-30
        scale = (1 + FEW_FEATURES / x.shape[1]) / (x.square().sum(1, keepdim=True) + floor)
        results[index, :, : x.shape[1]] = x.mul_(scale.sqrt())

    if target in sources:
        keep(0, sources[target])
    for index, x in carry(
        fitted.paths, sources.__getitem__, lambda x, r: ops.spmm(x, [edges[r]])[0]
    ):
        keep(index + 1, x)
    # The mean of the paths' messages should be as large as one of them.
    return dict(zip(names, results.mul_(len(names) ** 0.5), strict=True))
