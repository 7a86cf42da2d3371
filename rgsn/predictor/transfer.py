"""A trained network on a newer version of its graph."""

from dataclasses import replace
from typing import TypeAlias

import torch
import torch.nn.functional as F
from dgl import DGLGraph
from torch import Tensor

from rgsn.data.graphs.read import is_graph
from rgsn.data.newer import read_like
from rgsn.data.own import Description
from rgsn.dataset import Dataset
from rgsn.errors import DataError
from rgsn.graph import Block, DeviceGraph
from rgsn.graph.features import dense
from rgsn.infer.newcomers import input_vectors, start_from_neighbours, typical_rows
from rgsn.nn import Network
from rgsn.predictor.matching import matched, places_in, with_training_ids
from rgsn.rewrite import with_relations
from rgsn.runs.checkpoint import network_with
from rgsn.settings import Settings
from rgsn.train.side import attach_side

Newer: TypeAlias = Description | DGLGraph | Dataset  # or a graph of PyG


def read_newer(newer: Newer, trained_on: Dataset, features: str | None = None) -> Dataset:
    """Reads newer tables or a newer graph, with the scalers, vocabularies and patterns of training.

    The result has no labels. Its `notes` say how many nodes are new.
    """
    dataset = newer if isinstance(newer, Dataset) else read_like(newer, trained_on, features)
    if missing := {n: p for n, p in trained_on.patterns.items() if n not in dataset.graph.etypes}:
        dataset = with_relations(dataset, missing)
    if dataset.encoders != trained_on.encoders:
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
    dataset = replace(dataset, features=kept, task=task)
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


@torch.no_grad()
def transfer(
    network: Network, settings: Settings, trained_on: Dataset, newer: Dataset, graph: DeviceGraph
) -> Network:
    """A copy of `network` whose per-node weights fit the `newer` graph.

    A known node keeps its learned vector. A new one starts as the mean of its neighbours'.
    """
    state, layout, inputs = network.state_dict(), network.layout, network.inputs
    whole = Block.of(newer.graph).to(graph.device)

    def carry_over(tables: dict[str, Tensor], known: dict[str, Tensor]) -> dict[str, Tensor]:
        places = {name: places_in(trained_on, newer, name).to(graph.device) for name in tables}
        typical = typical_rows(tables)
        rows = {n: torch.cat([tables[n], typical[n][None]])[places[n]] for n in tables}
        newcomers = {name: (found < 0).nonzero()[:, 0] for name, found in places.items()}
        start_from_neighbours(whole, known | rows, newcomers, typical)
        return rows

    featured = {
        name: input_vectors(network, graph.features, name)
        for name in graph.features
        if inputs.tables
    }
    for index, rows in enumerate(carry_over(inputs.tables, featured).values()):
        state[f"inputs.table_list.{index}"] = rows
    layout = replace(layout, table_rows={name: newer.counts[name] for name in layout.table_rows})
    if network.appended is not None:
        (state["appended"],) = carry_over({layout.target: network.appended}, {}).values()
        layout = replace(layout, appended=tuple(state["appended"].shape))
    if network.side is not None and network.side.known is not None:
        assert newer.earlier is not None
        known = F.pad(network.side.known, (0, 0, 0, 1), value=-1)  # the row of a new node
        state["side.known"] = known[newer.earlier.places]
        layout = replace(layout, side_labels=newer.counts[layout.target])
    moved = network_with(state, layout, settings)
    attach_side(moved, newer)
    return moved
