"""A trained network on disk: tensors and plain data only, so opening one runs no code."""

import os
import warnings
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from rgsn.dataset import Dataset, save_dataset
from rgsn.ensemble.readout import Readout
from rgsn.errors import SettingError
from rgsn.graph import Schema, store
from rgsn.models import Layout, Network, RelationWeights
from rgsn.nn import plugins
from rgsn.runs.migrations import upgraded
from rgsn.settings import PLUGGABLE, ModelSettings, Settings, config_of

FORMAT = 3


class Checkpoint(NamedTuple):
    """A trained network, and SIM's relation weights."""

    network: Network
    weights: RelationWeights  # over the whole graph that it was trained on


class Trained(NamedTuple):
    """All that a checkpoint's file holds."""

    checkpoint: Checkpoint
    readout: Readout
    settings: Settings
    graph: Path  # the data set that it was trained on


def save_checkpoint(
    path: Path,
    network: Network,
    weights: RelationWeights,
    dataset: Dataset,
    settings: Settings,
    readout: Readout,
) -> None:
    """Writes the network, and its graph beside it, so that the folder is all that is needed."""
    from rgsn.runs.provenance import plugin_digests  # whose import hashes the training code

    # Not the name of a graph of format 1, which may have this fingerprint but counts no repeats.
    graph = path.with_name(f"graph-{dataset.fingerprint[: 20 if dataset.multigraph else 16]}.pt")
    _share_or_save(graph, dataset)
    values = {"layout": asdict(network.layout), "state": network.state_dict(), "weights": weights}
    context = {"settings": config_of(settings), "plugins": plugin_digests(settings.model)}
    store.save_plain(
        path, FORMAT, values | context | {"graph": graph.name, "readout": asdict(readout)}
    )


def _share_or_save(graph: Path, dataset: Dataset) -> None:
    """Runs on one data set share one file, by hard links."""
    graph.parent.mkdir(parents=True, exist_ok=True)
    if graph.exists() and store.is_intact(graph):
        return
    for other in graph.parent.parent.glob(f"*/{graph.name}"):
        with suppress(OSError):  # not every file system has links
            if store.is_intact(other):
                os.link(other, graph)
                return
    save_dataset(graph, dataset)


def load_checkpoint(
    path: Path | str, device: torch.device | str = "cpu", **aggregators: str | None
) -> Checkpoint:
    """Opens a checkpoint's network, in evaluation mode, and its relation weights.

    Args:
        path: of a run's `checkpoint.pt`.
        device: where the network goes.
        aggregators: where the run's plug-ins are, as `within=` or `across=`.
    """
    return load_trained(Path(path), device, False, **aggregators).checkpoint


def load_trained(
    path: Path, device: torch.device | str, mapped: bool = False, **aggregators: str | None
) -> Trained:
    """As `load_checkpoint`, with the settings and the path of the graph. See `store.opening`."""
    with store.opening(path, FORMAT, "a checkpoint", mapped) as stored:
        stored = upgraded(stored)
        settings = _settings_of(stored["settings"])
        settings.model = _with_plugins(settings.model, stored["plugins"], aggregators)
        layout = Layout(**stored["layout"] | {"schema": Schema(**stored["layout"]["schema"])})
        network = network_with(stored["state"], layout, settings).to(device)
        weights = [{n: w.to(device) for n, w in layer.items()} for layer in stored["weights"]]
        graph = path.with_name(stored["graph"])
        return Trained(Checkpoint(network, weights), Readout(**stored["readout"]), settings, graph)


def network_with(state: dict[str, Any], layout: Layout, settings: Settings) -> Network:
    """A network that holds the tensors of `state`, uncopied."""
    with torch.device("meta"):
        network = Network(layout, settings.model, settings.tricks)
    network.load_state_dict(state, assign=True)
    return network.eval()


def _settings_of(config: dict[str, Any]) -> Settings:
    """An option that was added since has its default."""
    defaults = Settings()
    sections = {name: part for name, part in config.items() if isinstance(part, dict)}
    parts = {name: replace(getattr(defaults, name), **part) for name, part in sections.items()}
    return Settings(**config | parts)


def _with_plugins(
    model: ModelSettings, digests: dict[str, str], given: dict[str, str | None]
) -> ModelSettings:
    """Only a plug-in that the caller names is run, never one that the file names."""
    chosen: dict[str, Any] = {}
    for part in PLUGGABLE:
        stored, name = getattr(model, part), given.get(part)
        if not plugins.is_plugin(stored) and name not in (None, stored):
            raise SettingError(f"This run was trained with model.{part}={stored}, not {name}.")
        if plugins.is_plugin(stored):
            if not name or name.rpartition(":")[2] != stored.rpartition(":")[2]:
                raise SettingError(
                    f"This run uses the plug-in {stored}, and a checkpoint runs no code. "
                    f"Say where it is, as in model.{part}=my/{stored}."
                )
            if plugins.digest(name) != digests[part]:
                warnings.warn(f"{name} may have been edited since this run.", stacklevel=2)
            chosen[part] = name
    return replace(model, **chosen)
