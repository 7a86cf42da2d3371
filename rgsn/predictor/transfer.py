"""A trained network on a newer version of its graph."""

from dataclasses import replace
from typing import TypeAlias

import pyarrow.compute as pc
import torch
import torch.nn.functional as F
from dgl import DGLGraph
from torch import Tensor

from rgsn.data.own import Description, like_dgl, like_tables
from rgsn.dataset import Dataset
from rgsn.errors import DataError
from rgsn.graph import Block, DeviceGraph
from rgsn.graph.attributed import Earlier
from rgsn.graph.features import dense
from rgsn.infer.newcomers import input_vectors, start_from_neighbours, typical_rows
from rgsn.nn import Network
from rgsn.predictor.frames import ids_of
from rgsn.rewrite import with_relations
from rgsn.runs.checkpoint import network_with
from rgsn.settings import Settings
from rgsn.train.side import attach_side

Newer: TypeAlias = Description | DGLGraph | Dataset


def read_newer(newer: Newer, trained_on: Dataset, features: str = "feat") -> Dataset:
    """With the scalers, vocabularies and patterns of training."""
    if isinstance(newer, DGLGraph):
        newer = like_dgl(newer, trained_on, features)
    elif not isinstance(newer, Dataset):
        newer = like_tables(newer, trained_on)
    if missing := {n: p for n, p in trained_on.patterns.items() if n not in newer.graph.etypes}:
        newer = with_relations(newer, missing)
    if newer.encoders != trained_on.encoders:
        raise DataError(
            "This data set has scalers and vocabularies of its own. Give its description instead, "
            "so that those of training are applied."
        )
    found, wanted = _outline(newer), _outline(trained_on)
    if found != wanted:
        parts = [f"lacks {p}" for p in wanted if p not in found]
        parts += [f"has {p}" for p in found if p not in wanted]
        raise DataError(f"Unlike the graph of training, this one {'; '.join(parts)}.")
    # Whether features are projected was decided by the form that they had in training.
    like = trained_on.features
    kept = {n: dense(x) if isinstance(like[n], Tensor) else x for n, x in newer.features.items()}
    earlier = Earlier(trained_on, _places(trained_on, newer, newer.target))
    task = trained_on.task.unlabelled(newer.counts[newer.target])
    return replace(newer, features=kept, task=task, earlier=earlier)


def _outline(dataset: Dataset) -> list[str]:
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
    """Known ids keep their learned rows, and the others start from their neighbours."""
    state, layout, inputs = network.state_dict(), network.layout, network.inputs
    whole = Block.of(newer.graph).to(graph.device)

    def carried(tables: dict[str, Tensor], known: dict[str, Tensor]) -> dict[str, Tensor]:
        places = {name: _places(trained_on, newer, name).to(graph.device) for name in tables}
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
    for index, rows in enumerate(carried(inputs.tables, featured).values()):
        state[f"inputs.table_list.{index}"] = rows
    layout = replace(layout, table_rows={name: newer.counts[name] for name in layout.table_rows})
    if network.appended is not None:
        (state["appended"],) = carried({layout.target: network.appended}, {}).values()
        layout = replace(layout, appended=tuple(state["appended"].shape))
    if network.side is not None and network.side.known is not None:
        assert newer.earlier is not None
        known = F.pad(network.side.known, (0, 0, 0, 1), value=-1)  # the row of a new node
        state["side.known"] = known[newer.earlier.places]
        layout = replace(layout, side_labels=newer.counts[layout.target])
    moved = network_with(state, layout, settings)
    attach_side(moved, newer)
    return moved


def _places(trained_on: Dataset, newer: Dataset, name: str) -> Tensor:
    """Each of the newer graph's nodes' number in training; -1 for a new one."""
    new, old = (ids_of(dataset, name).cast("large_string") for dataset in (newer, trained_on))
    return torch.tensor(pc.index_in(new, old).fill_null(-1).to_numpy()).long()
