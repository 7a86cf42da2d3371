"""A trained network on a newer version of its graph."""

from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

from torch import Tensor

from rgsn.data.graphs.read import is_graph
from rgsn.data.newer import read_like
from rgsn.data.own import Description
from rgsn.dataset import Dataset
from rgsn.errors import DataError
from rgsn.graph.features import dense
from rgsn.predictor.matching import matched, with_training_ids

if TYPE_CHECKING:
    from dgl import DGLGraph

Newer: TypeAlias = "Description | DGLGraph | Dataset"  # or a graph of PyG


def read_newer(newer: Newer, trained_on: Dataset, features: str | None = None) -> Dataset:
    """Reads newer tables or a newer graph, with the scalers, vocabularies and patterns of training.

    The result has no labels. Its `notes` say how many nodes are new.
    """
    dataset = newer if isinstance(newer, Dataset) else read_like(newer, trained_on, features)
    named = {name for _, name, _ in dataset.edges}
    if missing := {n: p for n, p in trained_on.patterns.items() if n not in named}:
        from rgsn.rewrite import with_relations  # slow to import

        dataset = with_relations(dataset, missing)
    if (dataset.encoders, dataset.edge_encoders) != (trained_on.encoders, trained_on.edge_encoders):
        raise DataError(
            "This data set has scalers and vocabularies of its own. Give its description or its "
            "DGL or PyG graph instead, so that those of training are applied."
        )
    found, wanted = _outline(dataset), _outline(trained_on)
    if found != wanted:
        parts = [f"lacks {p}" for p in wanted if p not in found]
        parts += [f"has {p}" for p in found if p not in wanted]
        raise DataError(f"Unlike the graph of training, this one {'; '.join(parts)}.")
    # Whether features are projected was decided by the form that they had in training.
    like = trained_on.features
    kept = {n: dense(x) if isinstance(like[n], Tensor) else x for n, x in dataset.features.items()}
    task = trained_on.task.unlabelled(dataset.counts[dataset.target])
    tables = dataset.edge_tables if trained_on.multigraph else {}  # which training never saw
    dataset = replace(
        dataset, features=kept, task=task, edge_tables=tables, multigraph=trained_on.multigraph
    )
    if is_graph(newer):
        dataset = with_training_ids(dataset, trained_on)
    return matched(dataset, trained_on)


def _outline(dataset: Dataset) -> list[str]:
    """All that a newer graph must share with that of training, in words."""
    return [
        f"its labels on {dataset.target}",
        *(f"the node type {name}" for name in sorted(dataset.schema.node_types)),
        *(f"the relation {' '.join(relation)}" for relation in sorted(dataset.schema.relations)),
        *(f"{' '.join(relation)} in both directions" for relation in sorted(dataset.given)),
        *(f"{x.shape[1]} features of {name}" for name, x in sorted(dataset.features.items())),
    ]
