"""Features and tables that stay in host memory, while the rest of the network is on the GPU."""

import copy

import torch
from torch import Tensor

from rgsn.graph import DeviceGraph
from rgsn.models import Network
from rgsn.settings import Settings

# The share of a GPU's memory that the inputs may take: evaluation needs a few times as much.
MAX_INPUT_SHARE = 0.25


def stays_on_host(graph: DeviceGraph, settings: Settings, device: torch.device) -> bool:
    """Whether features and tables should stay in host memory while `device` trains."""
    if device.type == "cpu":
        return False
    if settings.train.host_memory is not None:
        return settings.train.host_memory
    if settings.sampler.name in ("full", "seeds"):  # each step reads all rows anyway
        return False
    memory = torch.cuda.get_device_properties(device).total_memory
    return input_bytes(graph, settings) > MAX_INPUT_SHARE * memory


def input_bytes(graph: DeviceGraph, settings: Settings) -> int:
    """Returns the size of the features, and of the embedding tables with Adam's two moments."""
    total, width = 0, settings.model.input_width or settings.model.width
    for name, count in graph.whole.sizes.items():
        rows = graph.features.get(name)
        if rows is None:
            total += 3 * count * width * 4
        else:
            total += rows.nbytes if isinstance(rows, Tensor) else 2 * rows.entries.sources.nbytes
    return total


def move_all_but_tables(network: Network, device: torch.device) -> None:
    """Moves the network to `device`, except for its embedding tables."""
    inputs = network.inputs
    tables, inputs.table_list = inputs.table_list, torch.nn.ParameterList()
    network.to(device)
    inputs.table_list, inputs.compute_device = tables, device


def on_host(network: Network) -> Network:
    """Returns `network` if it is all on one device, else a CPU copy that shares its tables."""
    if network.inputs.compute_device is None:
        return network
    copied = copy.deepcopy(network, {id(table): table for table in network.inputs.table_list}).cpu()
    copied.inputs.compute_device = None
    return copied


def copy_to_host(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Copies tensors to the CPU; from a GPU into pinned memory, which is many times faster."""
    copies = {name: part.to("cpu", non_blocking=True, copy=True) for name, part in state.items()}
    if any(part.is_cuda for part in state.values()):
        torch.cuda.synchronize()
    return copies
