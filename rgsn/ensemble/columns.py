"""The table that the trees read: each target node's own columns, and aggregates around it."""

from collections.abc import Iterator
from itertools import chain, pairwise
from typing import NamedTuple, cast
from weakref import WeakKeyDictionary

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rgsn import ops
from rgsn.data.spans import spans_of
from rgsn.dataset import Dataset
from rgsn.graph import Relation
from rgsn.graph.features import to_matrix
from rgsn.graph.schema import REVERSE, Metapath
from rgsn.graph.summaries import edge_summaries
from rgsn.paths.features import DEGREES
from rgsn.paths.labels import label_features, label_paths
from rgsn.paths.walks import name_of, paths_by_length
from rgsn.settings import Tricks
from rgsn.temporal.features import asof_features

OWN_COLUMNS, NEIGHBOUR_COLUMNS = 128, 24  # of a type's features; the fullest are taken
HOPS, FANNED_HOPS = 3, 2  # in a path, and of those, the steps that average several nodes
MOST_COLUMNS, MOST_VALUES = 384, 2**28  # the longest paths are left out beyond these
MOST_LABEL_COLUMNS = 128


class Columns(NamedTuple):
    """A matrix with a row for each target node."""

    values: Tensor
    causes: list[str]  # what each column comes from, as an explanation names it
    categorical: list[int]  # the columns that hold a category's number
    redundant: bool = False  # whether many say nearly the same, as as-of features do


_latest: WeakKeyDictionary[Dataset, tuple[object, Columns]] = WeakKeyDictionary()


def tree_columns(dataset: Dataset, tricks: Tricks) -> Columns:
    """Own columns, edge counts, propagated labels, then aggregates along ever longer paths.

    A newer version of a graph gets the columns that the graph of training has.
    """
    if dataset.timing:
        found = asof_features(dataset)
        return Columns(found.values, [feature.cause for feature in found.fitted.features], [], True)
    key = tricks.path_length, list(tricks.label_paths)
    if _latest.get(dataset, (None,))[0] != key:
        _latest.clear()
        trained = cast(Dataset, dataset.earlier.dataset) if dataset.earlier else dataset
        codes = _category_codes(dataset, trained)
        parts = [*codes, *_base(dataset, trained, dataset.target, OWN_COLUMNS)]
        parts += _labels(dataset, trained, tricks)
        left = min(MOST_COLUMNS, MOST_VALUES // len(trained.labels))
        for cause, x in _aggregates(dataset, trained):
            parts.append((cause, x))
            if (left := left - x.shape[1]) <= 0:
                break
        values = torch.cat([torch.zeros(len(dataset.labels), 0), *(x for _, x in parts)], dim=1)
        causes = [cause for cause, x in parts for _ in range(x.shape[1])]
        _latest[dataset] = key, Columns(values, causes, list(range(len(codes))))
    return _latest[dataset][1]


def _category_codes(dataset: Dataset, trained: Dataset) -> list[tuple[str, Tensor]]:
    """The target's categorical columns as numbers, which trees split better than one-hot rows."""
    spans = [span for span in spans_of(trained, dataset.target) if span.kind == "categorical"]
    x = to_matrix(dataset.features[dataset.target]) if spans else np.empty(0)
    parts = [(span, x[:, span.start : span.stop]) for span in spans]
    codes = [(s, np.where(p.sum(axis=1) > 0, p.argmax(axis=1), np.nan)) for s, p in parts]
    return [(f"column {span.column}", torch.tensor(c).float()[:, None]) for span, c in codes]


def _base(dataset: Dataset, trained: Dataset, name: str, most: int) -> list[tuple[str, Tensor]]:
    """A type's fullest features, a part for each of its columns, and its edge summaries."""
    parts = []
    if spans := spans_of(trained, name):
        filled = np.asarray((to_matrix(trained.features[name]) != 0).sum(axis=0))
        kept = np.sort(np.argsort(-filled, kind="stable")[:most])
        x = to_matrix(dataset.features[name])[:, kept]
        rows = torch.from_numpy(x if isinstance(x, np.ndarray) else x.toarray())
        pieces = rows.tensor_split([int(kept.searchsorted(span.stop)) for span in spans[:-1]], 1)
        parts = [(f"column {span.column}", x) for span, x in zip(spans, pieces, strict=True)]
    return parts + [(DEGREES, x) for x in edge_summaries(dataset, name).values()]


def _labels(dataset: Dataset, trained: Dataset, tricks: Tricks) -> list[tuple[str, Tensor]]:
    """Training labels, by folds alone: trees can undo the subtraction of a node's own share."""
    task = trained.task
    width = task.label_rows(task.labels[:0]).shape[1]
    paths = label_paths(dataset, task.target, width, tricks)[: MOST_LABEL_COLUMNS // width]
    if not paths:
        return []
    known = task.label_rows(task.training_labels())
    if dataset.earlier:
        known = F.pad(known, (0, 0, 0, 1), value=-1)[dataset.earlier.places]
    found = label_features(dataset, task.target, known, paths, by_folds=True).float()
    return [("propagated inputs", found)]


def _aggregates(dataset: Dataset, trained: Dataset) -> Iterator[tuple[str, Tensor]]:
    """Each path's means; where just one step fans in, also its sums, least and largest values."""
    schema, edges, sources = dataset.schema, dataset.block().edges, dict[str, Tensor]()
    fanned = {r for r in schema.relations if (trained.edges[r][1].bincount() > 1).any()}

    def extremes(x: Tensor, relation: Relation) -> list[Tensor]:
        listed = edges[relation]  # in order of target, with one spare entry at the end
        least, most = (
            F.embedding_bag(listed.sources[:-1], rows, listed.starts.int(), mode="max")
            for rows in (-x, x)
        )
        found = -least, most
        total = ops.spmm(x, [edges[relation]], mean=False)[0]
        return [total, *(part.nan_to_num(0, 0, 0) for part in found)]

    def is_useful(path: Metapath) -> bool:
        # Back along a foreign key, a row only finds the node that the path came from.
        returns = any(a not in fanned and _mirrors(a, b) for a, b in pairwise(path))
        return not returns and sum(step in fanned for step in path) <= FANNED_HOPS

    paths = paths_by_length(schema, dataset.target, schema.node_types, HOPS)
    for path in filter(is_useful, chain.from_iterable(paths)):
        if (name := path[0][0]) not in sources:
            parts = [x for _, x in _base(dataset, trained, name, NEIGHBOUR_COLUMNS)]
            sources[name] = torch.cat(parts, dim=1)
        x, once = sources[name], sum(step in fanned for step in path) == 1
        for step in path:
            more = extremes(x, step) if once and step in fanned else []
            x = torch.cat([ops.spmm(x, [edges[step]])[0], *more], dim=1)
        yield name_of(path, schema), x


def _mirrors(one: Relation, other: Relation) -> bool:
    same = one[1].removeprefix(REVERSE) == other[1].removeprefix(REVERSE)
    return same and one[0] == other[2] and one[1] != other[1]
