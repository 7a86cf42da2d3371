"""As-of meta-path features: what each example's entity had behind it at the example's time."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from rgsn import ops
from rgsn.graph import AttributedGraph
from rgsn.ops.temporal import Timeline
from rgsn.temporal.columns import Columns, Owner
from rgsn.temporal.history import History
from rgsn.temporal.plan import Path, choose_paths
from rgsn.temporal.reader import Block, Reader
from rgsn.temporal.scales import Scales
from rgsn.temporal.timing import early_examples, seeds_of, spread

PROBED_EXAMPLES = 20_000
MOST_COLUMNS, MOST_VALUES = 800, 2**27  # the second for the examples before validation
NEEDS = ("half-life 6", "last", "mean", "sum in", "max")  # the statistics that are dropped last
MOST_DEVIATIONS = 5  # from the mean, at which a network's input is cut off
CACHED_VALUES = 2**18  # that several passes run over before the next are read
ROW_LENGTH = 3.0  # of that input, so that one penalty suits any number of columns


class Feature(NamedTuple):
    """One column of the as-of features."""

    rank: int  # as `Path.rank`
    path: str  # such as customer/order
    subject: str  # a column of the path's far end, or its count or age
    statistic: str
    part_of: str = ""  # as `Column.part_of`

    @property
    def cause(self) -> str:
        """What an explanation calls all the statistics of its subject.

        A single row's column is one cause. Its parts would name categories that the row is not in.
        """
        whole = self.part_of if not self.statistic else ""
        return f"{self.path}: {whole or self.subject}"

    def __str__(self) -> str:
        return f"{self.path}: {self.subject}" + f" ({self.statistic})" * bool(self.statistic)


class Fitted(NamedTuple):
    """What is chosen on the graph of training, and applied unchanged to its newer versions."""

    scales: Scales
    columns: dict[tuple[Owner, int], Columns]
    paths: dict[Path, list[int]]  # the columns of each that vary, and repeat no earlier one
    features: list[Feature]
    means: Tensor  # of each column, over early examples
    deviations: Tensor
    weights: Tensor  # in a network's input

    def standardised(self, values: Tensor) -> Tensor:
        """Rows of features as a network reads them: a gap is the mean, and far paths are faint."""
        out, size = ops.empty(values, *values.shape), CACHED_VALUES // values.shape[1] + 1
        for rows, x in zip(values.split(size), out.split(size), strict=True):
            torch.sub(rows, self.means, out=x).div_(self.deviations).nan_to_num_(0)
            x.clamp_(-MOST_DEVIATIONS, MOST_DEVIATIONS).mul_(self.weights)
        return out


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
        reader = None
        if trained not in _fitted:
            # Always on the CPU, so that no device's rounding decides which columns are kept.
            reader = Reader(History(trained), Scales.fit(trained), {})
            _fitted[trained] = _fit(reader)
        fitted = _fitted[trained]
        if reader is None or not reader.history.is_same_as(history):
            reader = Reader(history, fitted.scales, fitted.columns)
        seeds, start = seeds_of(graph), 0
        # In order of entity and time, the examples read each timeline from its start to its end.
        counts = history.counts[history.timing.entity] + 1
        order = Timeline.of(seeds.nodes, seeds.nodes + 1, seeds.until, counts).rows.long()
        seeds = seeds.take(order).to(history.device)
        values = ops.empty(fitted.means, len(order), len(fitted.features))
        for path, kept in fitted.paths.items():
            for block, own in _chosen(reader.read(path, seeds), kept):
                size, columns = CACHED_VALUES // len(own) + 1, torch.tensor(own)
                for rows, x in zip(order.split(size), block.cpu().split(size), strict=True):
                    chosen = x.gather(1, columns.expand(len(x), -1))
                    values[:, start : start + len(own)].index_copy_(0, rows, chosen)
                start += len(own)
        _latest[graph] = AsOfFeatures(values, fitted)
    return _latest[graph]


def _chosen(blocks: Iterator[Block], kept: list[int]) -> Iterator[tuple[Tensor, list[int]]]:
    """The blocks with any columns of `kept`, which are numbered across all; and those columns."""
    start = 0
    for names, block in blocks:
        if own := [index - start for index in kept if start <= index < start + len(names)]:
            yield block, own
        start += len(names)


class _Candidate(NamedTuple):
    path: Path
    place: int  # among the path's columns
    feature: Feature
    values: Tensor  # for the probed examples


def _fit(reader: Reader) -> Fitted:
    """Tries each path on some early examples. Far paths get the room that the near ones leave."""
    history = reader.history
    graph, early = history.graph, early_examples(history.graph)
    room = min(MOST_VALUES // max(len(early), 1), MOST_COLUMNS)
    seeds, found = seeds_of(graph).take(spread(early, PROBED_EXAMPLES)), dict[bytes, _Candidate]()
    for path in choose_paths(history):
        if path.rank > 1 and len(found) >= room:
            break
        parts, blocks = zip(*reader.read(path, seeds), strict=True)
        names, title = [name for part in parts for name in part], path.name(history)
        part_of = {c.name: c.part_of for each in reader.columns.values() for c in each.columns}
        for place, column in enumerate(torch.cat(blocks, dim=1).T.contiguous()):
            plain = column.nan_to_num(math.inf) + 0.0  # one spelling of a gap, and of zero
            digest = hashlib.sha1(plain.numpy().data, usedforsecurity=False).digest()
            # The first column is always kept, so that a model has an input.
            if digest not in found and (not found or (plain != plain[:1]).any()):
                subject, statistic = names[place]
                feature = Feature(path.rank, title, subject, statistic, part_of.get(subject, ""))
                found[digest] = _Candidate(path, place, feature, column.clone())
    kept, paths = _shared_out(list(found.values()), 2 * room), dict[Path, list[int]]()
    for candidate in kept:
        paths.setdefault(candidate.path, []).append(candidate.place)
    features, x = [c.feature for c in kept], torch.stack([c.values for c in kept], dim=1)
    means = x.nanmean(0).nan_to_num()
    deviations = (x - means).square_().nanmean(0).sqrt().nan_to_num()
    deviations = deviations.where(deviations > 1e-5 * means.abs().clamp(min=0.1), math.inf)
    weights = torch.tensor([0.5 ** max(feature.rank - 1, 0) for feature in features])
    fitted = Fitted(reader.scales, reader.columns, paths, features, means, deviations, weights)
    length = float(fitted.standardised(x).square_().sum(1).mean().sqrt())
    return fitted._replace(weights=weights * (ROW_LENGTH / length if length > 0 else 1))


def _shared_out(candidates: list[_Candidate], room: int) -> list[_Candidate]:
    """At most `room`. The paths take turns, so that a wide table does not crowd out another.

    Each takes its counts and ages first, and then one statistic of all its columns at a time.
    """

    def need(candidate: _Candidate) -> int:
        subject, statistic = candidate.feature.subject, candidate.feature.statistic
        if subject in ("count", "age") or statistic == "":
            return 0
        return next((i for i, s in enumerate(NEEDS, 1) if statistic.startswith(s)), len(NEEDS) + 1)

    taken, turns = Counter[Path](), {}
    for index in sorted(range(len(candidates)), key=lambda index: need(candidates[index])):
        taken[candidates[index].path] += 1
        turns[index] = taken[candidates[index].path]
    return [candidates[index] for index in sorted(sorted(turns, key=turns.__getitem__)[:room])]
