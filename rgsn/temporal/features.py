"""As-of meta-path features: what each example's entity had behind it at the example's time."""

import hashlib
import math
from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from rgsn.graph import AttributedGraph
from rgsn.temporal.columns import Columns, Owner
from rgsn.temporal.history import History
from rgsn.temporal.plan import Path, choose_paths
from rgsn.temporal.reader import Block, Reader
from rgsn.temporal.scales import Scales
from rgsn.temporal.timing import early_examples, seeds_of, spread

PROBED_EXAMPLES = 20_000
MOST_COLUMNS, MOST_VALUES = 800, 2**27  # the second for the examples before validation
MOST_DEVIATIONS = 5  # from the mean, at which a network's input is cut off


class Feature(NamedTuple):
    """One column of the as-of features."""

    rank: int  # as `Path.rank`
    path: str  # such as customer/order
    subject: str  # a column of the path's far end, or its count or age
    statistic: str

    @property
    def cause(self) -> str:
        """What an explanation calls all the statistics of its subject."""
        return f"{self.path}: {self.subject}"

    def __str__(self) -> str:
        return self.cause + f" ({self.statistic})" * bool(self.statistic)


class Fitted(NamedTuple):
    """What is chosen on the graph of training, and applied unchanged to its newer versions."""

    scales: Scales
    columns: dict[tuple[Owner, int], Columns]
    paths: dict[Path, list[int]]  # the columns of each that vary, and repeat no earlier one
    features: list[Feature]
    means: Tensor  # of each column, over early examples
    deviations: Tensor

    def standardised(self, values: Tensor) -> Tensor:
        """Rows of features as a network reads them: a gap is the mean, and far paths are faint."""
        weights = torch.tensor([0.5 ** max(feature.rank - 1, 0) for feature in self.features])
        x = (values - self.means).div_(self.deviations).nan_to_num_(0)
        return x.clamp_(-MOST_DEVIATIONS, MOST_DEVIATIONS).mul_(weights)


class AsOfFeatures(NamedTuple):
    """A row for each example. NaN stands where there was nothing to see."""

    values: Tensor  # float32 (examples, features)
    fitted: Fitted

    @property
    def names(self) -> list[str]:
        """Of the columns, such as `customer/order: amount (sum in the last 30 days)`."""
        return list(map(str, self.fitted.features))


_latest: WeakKeyDictionary[AttributedGraph, AsOfFeatures] = WeakKeyDictionary()
_fitted: WeakKeyDictionary[AttributedGraph, Fitted] = WeakKeyDictionary()


def asof_features(graph: AttributedGraph, device: torch.device | str = "cpu") -> AsOfFeatures:
    """The as-of features of a timed graph's examples, in host memory. They are computed once.

    For each path they are its number of instances, in all and in recent windows; the ages of its
    last and its first; and the means, sums and extremes of its far end's columns. Counts and ages
    are logarithms, and sums are scaled by asinh.

    Args:
        graph: if it has an `earlier` version, that one's choice of columns is applied.
        device: where the work is done.
    """
    if graph not in _latest:
        history, trained = History(graph, device), graph.earlier.dataset if graph.earlier else graph
        if trained not in _fitted:
            _fitted[trained] = _fit(history if trained is graph else History(trained, device))
        fitted = _fitted[trained]
        reader = Reader(history, fitted.scales, fitted.columns)
        seeds, start = seeds_of(graph).to(history.device), 0
        values = torch.empty(len(seeds.nodes), len(fitted.features))
        for path, kept in fitted.paths.items():
            for block in _chosen(reader.read(path, seeds), kept):
                values[:, start : start + block.shape[1]] = block
                start += block.shape[1]
        _latest[graph] = AsOfFeatures(values, fitted)
    return _latest[graph]


def _chosen(blocks: Iterator[Block], kept: list[int]) -> Iterator[Tensor]:
    """The columns `kept`, which are numbered across all `blocks`."""
    start = 0
    for names, block in blocks:
        own = [index - start for index in kept if start <= index < start + len(names)]
        yield block if len(own) == len(names) else block[:, own]
        start += len(names)


def _fit(history: History) -> Fitted:
    """Tries each path on some early examples, until there are as many columns as there is room.

    The nearest paths may take twice the room, so that a wide table does not crowd out another.
    """
    graph, early = history.graph, early_examples(history.graph)
    reader, room = Reader(history, Scales.fit(graph), {}), MOST_VALUES // max(len(early), 1)
    seeds = seeds_of(graph).take(spread(early, PROBED_EXAMPLES)).to(history.device)
    paths, features, probes = dict[Path, list[int]](), list[Feature](), dict[bytes, Tensor]()
    for path in choose_paths(history):
        if len(features) >= min(room, MOST_COLUMNS) * (2 if path.rank <= 1 else 1):
            break
        parts, blocks = zip(*reader.read(path, seeds), strict=True)
        names, title = [name for part in parts for name in part], path.name(history)
        for index, column in enumerate(torch.cat(blocks, dim=1).T.cpu().contiguous()):
            plain = column.nan_to_num(math.inf) + 0.0  # one spelling of a gap, and of zero
            digest = hashlib.sha1(plain.numpy().data, usedforsecurity=False).digest()
            # The first column is always kept, so that a model has an input.
            if digest not in probes and (not probes or (plain != plain[:1]).any()):
                probes[digest] = column
                paths.setdefault(path, []).append(index)
                features.append(Feature(path.rank, title, *names[index]))
    x = torch.stack(list(probes.values()))
    means = x.nanmean(1).nan_to_num()
    deviations = (x - means[:, None]).square_().nanmean(1).sqrt().nan_to_num()
    deviations = deviations.where(deviations > 1e-5 * means.abs().clamp(min=0.1), math.inf)
    return Fitted(reader.scales, reader.columns, paths, features, means, deviations)
