"""Meta-path features: every type's features, averaged along each path into the target type."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
import torch.nn.functional as F
from torch import Tensor

from rgsn import ops
from rgsn.graph import AttributedGraph, DeviceGraph, Features, views
from rgsn.graph.schema import Metapath
from rgsn.graph.summaries import edge_summaries
from rgsn.paths.condense import Condenser
from rgsn.paths.walks import carry, name_of, named_paths, paths_into
from rgsn.settings import Tricks

ITSELF, DEGREES = "own features", "own edge counts"  # these come first and last among the paths
# Of a row's length. With it a path's mean message is mostly learned, so SIM's weights are steady.
CONSTANT = 0.5
FEW_FEATURES = 8  # rows of about this many keep some of their length, which says much there


class Fitted(NamedTuple):
    """What is chosen on the graph of training, and applied unchanged to its newer versions."""

    condensers: dict[str, Condenser]  # by node type, and for `DEGREES`
    paths: list[Metapath]
    width: int
    moments: dict[int, tuple[Tensor, float]]  # each path's mean row, and mean squared distance

    def scaled(self, index: int, x: Tensor, count: int) -> Tensor:
        """The rows of path `index` of `count`: centred, of about one length, and of one width."""
        if index not in self.moments:
            self.moments[index] = x.mean(0), float(x.var(0, correction=0).sum())
        mean, spread = self.moments[index]
        x = x - mean
        floor = spread * FEW_FEATURES / x.shape[1] + 1e-8 * float(mean.square().sum()) + 1e-30
        scale = (1 + FEW_FEATURES / x.shape[1]) / (x.square().sum(1, keepdim=True) + floor)
        # Times the root of `count`, so that the paths' mean message is as large as one of them.
        return F.pad(x.mul_((scale * count).sqrt()), (0, self.width - x.shape[1]))


class PathFeatures(NamedTuple):
    """What rgsn-plus reads."""

    names: tuple[str, ...]
    values: Tensor  # (targets, paths, width + 1)
    fitted: Fitted

    def with_own(self, node: int, target: str, features: Features) -> Tensor:
        """Copies of the node's row of `values`, one for each row of its own `features`."""
        rows = self.values[node].repeat(features.shape[0], 1, 1)
        own = self.fitted.condensers[target](features)
        rows[:, 0, :-1] = self.fitted.scaled(0, own, len(self.names))
        return rows.flatten(1)


# Each graph's latest, for the next seed and for newer versions of it.
_latest: WeakKeyDictionary[AttributedGraph, tuple[object, PathFeatures]] = WeakKeyDictionary()


def path_view(graph: AttributedGraph, options: views.Options) -> DeviceGraph:
    """The graph as rgsn-plus sees it: no edges, and the paths' features as the target's own."""
    found = path_features(graph, options.target, options.tricks)
    features: dict[str, Features] = {options.target: found.values.flatten(1)}
    return replace(views.edgeless(graph, options), features=features, paths=found.names)


def path_features(graph: AttributedGraph, target: str, tricks: Tricks) -> PathFeatures:
    """The features that the meta-paths of `tricks` carry to each target node."""
    chosen = tricks.paths and (tricks.path_length, repr(tricks.feature_paths))
    key = target, chosen, tricks.path_width, tricks.degrees
    if _latest.get(graph, (None,))[0] != key:
        _latest.pop(graph, None)
        if graph.earlier:
            fitted = path_features(graph.earlier.dataset, target, tricks).fitted
        else:
            fitted = _fit(graph, target, tricks)
        _latest[graph] = key, _apply(graph, target, fitted)
    return _latest[graph][1]


def feature_paths(graph: AttributedGraph, target: str, tricks: Tricks) -> list[Metapath]:
    """The paths that `tricks.feature_paths` names, or else the shortest."""
    length = tricks.path_length if tricks.paths else 0
    if tricks.feature_paths:
        return named_paths(graph.schema, tricks.feature_paths, graph.features, target, length)
    each = graph.counts[target] * common_width(graph, tricks)
    return paths_into(graph.schema, target, graph.features, length, each)


def common_width(graph: AttributedGraph, tricks: Tricks) -> int:
    """Of each path's features."""
    widest = max((rows.shape[1] for rows in graph.features.values()), default=0)
    return min(tricks.path_width, widest)


def averaged(
    graph: AttributedGraph, paths: Sequence[Metapath], sources: Mapping[str, Tensor]
) -> Iterator[tuple[int, Tensor]]:
    """Each path's index, and its source type's rows averaged along it."""
    edges = graph.block().edges
    return carry(paths, sources.__getitem__, lambda x, r: ops.spmm(x, [edges[r]])[0])


def own_degrees(graph: AttributedGraph, target: str) -> Tensor:
    """The target nodes' edge summaries, side by side."""
    nothing = torch.zeros(graph.counts[target], 0)
    return torch.cat([nothing, *edge_summaries(graph, target).values()], dim=1)


def _fit(graph: AttributedGraph, target: str, tricks: Tricks) -> Fitted:
    paths, width = feature_paths(graph, target, tricks), common_width(graph, tricks)
    used = {target, *(path[0][0] for path in paths)} & graph.features.keys()
    condensers = {name: Condenser.fit(graph.features[name], tricks.path_width) for name in used}
    if tricks.degrees and (degrees := own_degrees(graph, target)).numel():
        width = max(width, min(degrees.shape[1], tricks.path_width))
        condensers[DEGREES] = Condenser.standardising(degrees, width)
    return Fitted(condensers, paths, width, {})


def _apply(graph: AttributedGraph, target: str, fitted: Fitted) -> PathFeatures:
    extra = {DEGREES: own_degrees(graph, target)} if DEGREES in fitted.condensers else {}
    given = graph.features | extra
    sources = {name: condense(given[name]) for name, condense in fitted.condensers.items()}
    names = ITSELF, *(name_of(path, graph.schema) for path in fitted.paths), *extra
    values = torch.zeros(graph.counts[target], len(names), fitted.width + 1)
    values[:, :, -1] = CONSTANT * len(names) ** 0.5
    for index, name in [(0, target), (len(names) - 1, DEGREES)]:
        if name in sources:
            values[:, index, :-1] = fitted.scaled(index, sources[name], len(names))
    for index, x in averaged(graph, fitted.paths, sources):
        values[:, index + 1, :-1] = fitted.scaled(index + 1, x, len(names))
    return PathFeatures(names, values, fitted)
