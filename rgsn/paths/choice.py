"""Choosing meta-paths by validation evidence, where the shortest alone would miss some.

Every relation within reach is then on at least one candidate. Each candidate predicts the
validation labels by itself, and those that do so best stay.
"""

import math
from collections.abc import Collection, Iterable, Iterator

import torch
from torch import Tensor

from rgsn.dataset import Dataset
from rgsn.graph.schema import Metapath
from rgsn.paths import walks
from rgsn.paths.condense import Condenser
from rgsn.paths.features import averaged, common_width, feature_paths, own_degrees
from rgsn.paths.labels import label_features, label_paths
from rgsn.settings import Tricks

MOST_CANDIDATES = 128  # beyond these, only paths that bring a new relation
MOST_LABEL_INPUTS = 4096  # label paths times classes
CONVINCING = 2.5  # standard errors of a path's correlation with the validation labels
FEWEST = 6  # the best so many stay even if they are not
PROBE_NODES, PROBE_WIDTH, PROBE_VALUES = 20_000, 32, 2**25


def choose_feature_paths(dataset: Dataset, tricks: Tricks) -> list[str]:
    """`tricks.feature_paths` for this data set; empty if the shortest paths miss nothing."""
    paths = _candidates(dataset, dataset.features, tricks.path_length)
    if _covers(feature_paths(dataset, dataset.target, tricks), paths):
        return []
    sources = {n: Condenser.fit(x, PROBE_WIDTH)(x) for n, x in dataset.features.items()}
    each = len(dataset.labels) * common_width(dataset, tricks)
    return _best(dataset, paths, averaged(dataset, paths, sources), walks.MOST_VALUES // each)


def choose_label_paths(dataset: Dataset, tricks: Tricks) -> list[str]:
    """`tricks.label_paths` for this data set; empty if the shortest miss nothing, and are few."""
    task, target = dataset.task, dataset.target
    width = task.label_rows(task.labels[:0]).shape[1]
    shortest = label_paths(dataset, target, width, tricks)
    paths = _candidates(dataset, [target], tricks.path_length)
    most = min(MOST_LABEL_INPUTS // width, walks.MOST_VALUES // (len(task.labels) * width))
    if _covers(shortest, paths) and len(shortest) <= most:
        return []
    train = task.splits["train"]
    known = torch.full((len(task.labels), min(width, PROBE_WIDTH)), -1.0)
    known[train] = _narrow_labels(dataset, train)

    def arrived() -> Iterator[tuple[int, Tensor]]:
        size = max(PROBE_VALUES // known.numel(), 1)
        for first in range(0, len(paths), size):
            found = label_features(dataset, target, known, paths[first : first + size])
            yield from enumerate(found.split(known.shape[1], dim=1), first)

    return _best(dataset, paths, arrived(), most)


def degrees_help(dataset: Dataset) -> bool:
    """Whether the target nodes' edge counts and columns say anything of their labels."""
    x = own_degrees(dataset, dataset.target)
    x = (x - x.mean(0)) / x.std(0).clamp(min=1e-6)
    return bool(x.numel() and _evidence(dataset, [(0, torch.cat([x, x.abs()], 1))], 1) > CONVINCING)


def _candidates(dataset: Dataset, sources: Collection[str], length: int) -> list[Metapath]:
    chosen, seen = list[Metapath](), set[tuple[str, str, str]]()
    for level in walks.paths_by_length(dataset.schema, dataset.target, sources, length):
        fits = len(chosen) + len(level) <= MOST_CANDIDATES
        for path in level:
            if fits or not seen.issuperset(path):
                chosen.append(path)
                seen.update(path)
    return chosen


def _covers(shortest: list[Metapath], candidates: list[Metapath]) -> bool:
    """Whether `shortest` has every candidate's relations, and all of one or two steps."""
    seen = {relation for path in shortest for relation in path}
    return all(path in shortest if len(path) <= 2 else seen >= {*path} for path in candidates)


def _narrow_labels(dataset: Dataset, nodes: Tensor) -> Tensor:
    """Their labels as rows, with many classes folded into `PROBE_WIDTH` groups."""
    task, parts = dataset.task, []
    for chunk in nodes.split(4096):
        rows = task.label_rows(task.labels[chunk]).float().clamp(min=0)
        groups = torch.arange(rows.shape[1]) % PROBE_WIDTH
        narrow = rows.new_zeros(len(rows), min(rows.shape[1], PROBE_WIDTH))
        parts.append(narrow.index_add_(1, groups, rows))
    return torch.cat(parts)


def _best(
    dataset: Dataset, paths: list[Metapath], inputs: Iterator[tuple[int, Tensor]], most: int
) -> list[str]:
    evidence = _evidence(dataset, inputs, len(paths))
    count = min(max(int((evidence > CONVINCING).sum()), FEWEST), walks.MOST_PATHS, max(most, 1))
    best = evidence.argsort(descending=True, stable=True)[:count].sort().values
    return [walks.name_of(paths[index], dataset.schema) for index in best]


def _evidence(dataset: Dataset, inputs: Iterable[tuple[int, Tensor]], count: int) -> Tensor:
    """How well a ridge regression on each of `inputs` predicts validation, in standard errors."""
    parts = dataset.splits["train"], dataset.splits["valid"]
    train, valid = (nodes[:: math.ceil(len(nodes) / PROBE_NODES)] for nodes in parts)
    y, wanted = (_centred(_narrow_labels(dataset, nodes)) for nodes in (train, valid))
    evidence = torch.zeros(count)
    for index, rows in inputs:
        x, held = _centred(rows[train]), _centred(rows[valid])
        gram = x.T @ x
        gram += torch.eye(len(gram)) * (0.1 * gram.diagonal().mean() + 1e-12)
        agreement = (held @ torch.linalg.solve(gram, x.T @ y) * wanted).sum(1)
        evidence[index] = agreement.sum() / (agreement.norm() + 1e-30)
    return evidence


def _centred(x: Tensor) -> Tensor:
    return x.double() - x.double().mean(0)
