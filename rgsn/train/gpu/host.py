"""Features and tables that stay in host memory, while the rest of the network is on the card."""

import copy

import torch
from torch import Tensor

from rgsn.graph import DeviceGraph
from rgsn.nn import Network
from rgsn.settings import Settings

SHARE_OF_CARD = 0.25  # for the inputs: evaluation needs a few more matrices of their size


def stays_on_host(graph: DeviceGraph, settings: Settings, device: torch.device) -> bool:
    if device.type == "cpu":
        return False
    if settings.train.host_memory is not None:
        return settings.train.host_memory
    if settings.sampler.name in ("full", "seeds"):  # each step reads all rows anyway
        return False
    card = torch.cuda.get_device_properties(device).total_memory
    return input_bytes(graph, settings) > SHARE_OF_CARD * card


def input_bytes(graph: DeviceGraph, settings: Settings) -> int:
    """Of the features, and of the tables with Adam's two moments."""
    total, width = 0, settings.model.input_width or settings.model.width
    for name, count in graph.whole.sizes.items():
        rows = graph.features.get(name)
        if rows is None:
            total += 3 * count * width * 4
        else:
            total += rows.nbytes if isinstance(rows, Tensor) else 2 * rows.entries.sources.nbytes
    return total


def move_all_but_tables(network: Network, device: torch.device) -> None:
    inputs = network.inputs
    tables, inputs.table_list = inputs.table_list, torch.nn.ParameterList()
    network.to(device)
    inputs.table_list, inputs.card = tables, device


def on_host(network: Network) -> Network:
    """`network` if it is in one place; else a copy on the host, which shares its tables."""
    if network.inputs.card is None:
        return network
    twin = copy.deepcopy(network, {id(table): table for table in network.inputs.table_list}).cpu()
    twin.inputs.card = None
    return twin


def copy_to_host(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """From a GPU into pinned memory, which torch recycles and fills many times faster."""
    copies = {name: part.to("cpu", non_blocking=True, copy=True) for name, part in state.items()}
    if any(part.is_cuda for part in state.values()):
        torch.cuda.synchronize()
    return copies
