"""A trained network, carried over to a newer version of its graph."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from rgsn.dataset import Dataset
from rgsn.graph import DeviceGraph
from rgsn.infer.newcomers import input_vectors, start_from_neighbours, typical_rows
from rgsn.models import Network
from rgsn.predictor.matching import places_in
from rgsn.runs.checkpoint import network_with
from rgsn.settings import Settings


@torch.no_grad()
def transfer(
    network: Network, settings: Settings, trained_on: Dataset, newer: Dataset, graph: DeviceGraph
) -> Network:
    """A copy for `newer`: known ids keep their learned rows, and others start from neighbours."""
    state, layout, inputs = network.state_dict(), network.layout, network.inputs

    def carried(tables: dict[str, Tensor], known: dict[str, Tensor]) -> dict[str, Tensor]:
        places = {name: places_in(trained_on, newer, name).to(graph.device) for name in tables}
        typical = typical_rows(tables)
        rows = {n: torch.cat([tables[n], typical[n][None]])[places[n]] for n in tables}
        newcomers = {name: (found < 0).nonzero()[:, 0] for name, found in places.items()}
        whole = newer.block().to(graph.device)
        start_from_neighbours(whole, known | rows, newcomers, typical)
        return rows

    if inputs.tables:
        featured = {name: input_vectors(network, graph.features, name) for name in graph.features}
        for index, rows in enumerate(carried(inputs.tables, featured).values()):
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
