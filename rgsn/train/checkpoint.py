"""A trained network on disk: tensors and plain data only, so opening one runs no code."""

import pickle
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile

import torch

from rgsn.errors import DataError
from rgsn.files import atomic_write
from rgsn.graph import Dataset, Schema
from rgsn.nn import Layout, Network, RelationWeights
from rgsn.records import check_format
from rgsn.settings import ModelSettings, Settings, Tricks

FORMAT = 1


class Checkpoint(NamedTuple):
    network: Network
    weights: RelationWeights  # over the whole graph that it was trained on


def save_checkpoint(
    path: Path, network: Network, weights: RelationWeights, dataset: Dataset, settings: Settings
) -> None:
    stored = {part: asdict(getattr(network, part)) for part in ("layout", "model", "tricks")}
    stored |= {"state": network.state_dict()}
    with atomic_write(path) as file:
        torch.save({"format": FORMAT, **stored, "weights": weights}, file)


def load_checkpoint(path: Path | str, device: torch.device | str = "cpu") -> Checkpoint:
    """The network comes in evaluation mode."""
    path = Path(path)
    try:
        with ZipFile(path) as archive:
            if archive.testzip():  # torch.load does not look at the checksums
                raise BadZipFile
        stored = torch.load(path, map_location=device, weights_only=True)
        check_format(path, stored["format"], FORMAT)
        layout = Layout(**stored["layout"] | {"schema": Schema(**stored["layout"]["schema"])})
        with torch.device("meta"):
            network = Network(layout, ModelSettings(**stored["model"]), Tricks(**stored["tricks"]))
        network.load_state_dict(stored["state"], assign=True)
        return Checkpoint(network.eval(), stored["weights"])
    except (BadZipFile, pickle.UnpicklingError, RuntimeError, LookupError, TypeError) as error:
        raise DataError(f"{path} is damaged, or is not a checkpoint of rgsn.") from error
