"""Meta-path features: every type's features, averaged along each path into the target type."""

from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from rgsn import ops
from rgsn.graph import AttributedGraph, Block, DeviceGraph, Features, views
from rgsn.graph.schema import Metapath
from rgsn.paths.condense import Condenser
from rgsn.paths.walks import carry, name_of, paths_into

ITSELF = "own features"  # the path of no steps
# Of a row's length. With it a path's mean message is mostly learned, so SIM's weights are steady.
CONSTANT = 0.5
FEW_FEATURES = 8  # rows of about this many keep some of their length, which says much there


class Fitted(NamedTuple):
    """What is chosen on the graph of training, and applied unchanged to its newer versions."""

    condensers: dict[str, Condenser]
    paths: list[Metapath]
    moments: dict[int, tuple[Tensor, float]]  # each path's mean row, and mean squared distance


class PathFeatures(NamedTuple):
    names: tuple[str, ...]  # `ITSELF` first
    values: Tensor  # (targets, paths, width)
    fitted: Fitted


# Each graph's latest, for the next seed and for newer versions of it.
_latest: WeakKeyDictionary[AttributedGraph, tuple[object, PathFeatures]] = WeakKeyDictionary()


def path_view(graph: AttributedGraph, options: views.Options) -> DeviceGraph:
    """The graph as rgsn-plus sees it: no edges, and the paths' features as the target's own."""
    found = path_features(graph, options.target, options.path_length, options.path_width)
    features: dict[str, Features] = {options.target: found.values.flatten(1)}
    return replace(views.edgeless(graph, options), features=features, paths=found.names)


def path_features(graph: AttributedGraph, target: str, length: int, width: int) -> PathFeatures:
    """The features that paths of up to `length` steps carry, each cut to `width` directions."""
    key = target, length, width
    if _latest.get(graph, (None,))[0] != key:
        _latest.pop(graph, None)
        earlier = graph.earlier
        fitted = path_features(earlier.dataset, *key).fitted if earlier else _fit(graph, *key)
        _latest[graph] = key, _apply(graph, target, fitted, width)
    return _latest[graph][1]


def _common_width(graph: AttributedGraph, width: int) -> int:
    return min(width, max((rows.shape[1] for rows in graph.features.values()), default=0))


def _fit(graph: AttributedGraph, target: str, length: int, width: int) -> Fitted:
    each = graph.counts[target] * _common_width(graph, width)
    paths = paths_into(graph.schema, target, graph.features, length, each)
    used = {target, *(path[0][0] for path in paths)}
    condensers = {n: Condenser.fit(rows, width) for n, rows in graph.features.items() if n in used}
    return Fitted(condensers, paths, {})


def _apply(graph: AttributedGraph, target: str, fitted: Fitted, width: int) -> PathFeatures:
    """Centres each path's rows and scales them to about length 1. Takes missing moments too."""
    sources = {name: fit(graph.features[name]) for name, fit in fitted.condensers.items()}
    edges = Block.of(graph.graph).edges
    names = ITSELF, *(name_of(path, graph.schema) for path in fitted.paths)
    values = torch.zeros(graph.counts[target], len(names), _common_width(graph, width) + 1)
    values[:, :, -1] = CONSTANT

    def keep(index: int, x: Tensor) -> None:
        if index not in fitted.moments:
            fitted.moments[index] = x.mean(0), float(x.var(0, correction=0).sum())
        mean, spread = fitted.moments[index]
        x = x - mean
        floor = spread * FEW_FEATURES / x.shape[1] + 1e-8 * float(mean.square().sum()) + 1e-30
        scale = (1 + FEW_FEATURES / x.shape[1]) / (x.square().sum(1, keepdim=True) + floor)
        values[:, index, : x.shape[1]] = x.mul_(scale.sqrt())

    if target in sources:
        keep(0, sources[target])
    carried = carry(fitted.paths, sources.__getitem__, lambda x, r: ops.spmm(x, [edges[r]])[0])
    for index, x in carried:
        keep(index + 1, x)
    # The mean of the paths' messages should be as large as one of them.
    return PathFeatures(names, values.mul_(len(names) ** 0.5), fitted)
