"""A trained network, carried over to a newer version of its graph."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from rgsn import ops
from rgsn.dataset import Dataset
from rgsn.graph import DeviceGraph, Features
from rgsn.graph.features import select_rows
from rgsn.infer.newcomers import input_vectors, start_from_neighbours, typical_rows
from rgsn.models import Network
from rgsn.predictor.matching import places_in
from rgsn.runs.checkpoint import network_with
from rgsn.settings import Settings


@torch.no_grad()
def transfer(
    network: Network, settings: Settings, trained_on: Dataset, newer: Dataset, graph: DeviceGraph
) -> Network:
    """The network for `newer`: known ids keep their learned rows, and others start from neighbours.

    It shares the weights that stay as they are.
    """
    state, layout, inputs = network.state_dict(), network.layout, network.inputs

    def carried(tables: dict[str, Tensor], features: dict[str, Features]) -> dict[str, Tensor]:
        places = {name: places_in(trained_on, newer, name).to(graph.device) for name in tables}
        rows = {name: _rows_at(tables[name], found) for name, found in places.items()}
        newcomers = {name: (found < 0).nonzero()[:, 0] for name, found in places.items()}
        if any(map(len, newcomers.values())):

            def read(name: str, ids: Tensor) -> Tensor | None:
                if name in features:
                    return input_vectors(network, {name: select_rows(features[name], ids)}, name)
                return rows[name][ids] if name in rows else None

            whole = newer.block().to(graph.device)
            start_from_neighbours(whole, rows, newcomers, typical_rows(tables), read)
        return rows

    if inputs.tables:
        for index, rows in enumerate(carried(inputs.tables, graph.features).values()):
            state[f"inputs.table_list.{index}"] = rows
    layout = replace(layout, table_rows={name: newer.counts[name] for name in layout.table_rows})
    if network.appended is not None:
        (state["appended"],) = carried({layout.target: network.appended}, {}).values()
        layout = replace(layout, appended=tuple(state["appended"].shape))
    if (known := state.get("path_inputs.known")) is not None:
        assert newer.earlier is not None
        known = F.pad(known, (0, 0, 0, 1), value=-1)  # the row of a new node
        state["path_inputs.known"] = known = known[newer.earlier.places]
        layout = replace(layout, known_labels=(len(known), known.shape[1]))
    moved = network_with(state, layout, settings)
    moved.propagate_inputs(newer)
    return moved


def _rows_at(table: Tensor, places: Tensor) -> Tensor:
    """Uncopied if they are all of its rows in order. Place -1 gets any row."""
    if places.equal(torch.arange(len(table), device=places.device)):
        return table.detach()
    if not len(table):
        return table.new_zeros(len(places), table.shape[1])
    return ops.gather_rows(table.detach(), places)
