"""What is in a data set, as a record that tables and figures are drawn from."""

from collections.abc import Sequence

import torch

from rgsn.dataset import Dataset
from rgsn.graph import Block, metapaths
from rgsn.ops import spmm
from rgsn.records import Statistics
from rgsn.tasks.classes import ClassTask


def describe(dataset: Dataset, metapath_names: Sequence[str] = ()) -> Statistics:
    """Counts nodes, features, edges, classes, splits and the named meta-paths' instances."""
    whole, paths = Block.of_edges(dataset.counts, dataset.edges), []
    for name in metapath_names:
        path = metapaths.parse(dataset.schema, name)
        instances = torch.ones(whole.sizes[path[0][0]], 1, dtype=torch.float64)
        for step in path:
            (instances,) = spmm(instances, [whole.edges[step]], mean=False)
        paths.append(([path[0][0], *(step[2] for step in path)], int(instances.sum())))
    return Statistics(
        name=dataset.name,
        origin=dataset.origin,
        fingerprint=dataset.fingerprint,
        nodes=dataset.counts,
        features={name: rows.shape[1] for name, rows in dataset.features.items()},
        edges=[(*relation, len(ends[0])) for relation, ends in dataset.given_edges().items()],
        metapaths=paths,
        target=dataset.target,
        classes=dataset.task.classes if isinstance(dataset.task, ClassTask) else 0,
        splits={split: len(ids) for split, ids in dataset.splits.items()},
    )
