"""A trained network together with the graph that it predicts on."""

import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import torch
from torch import Tensor

from rgsn.dataset import Dataset, open_dataset
from rgsn.errors import DataError
from rgsn.graph import DeviceGraph
from rgsn.infer import Inference, infer, infer_sampled
from rgsn.infer.occlusion import occlude
from rgsn.nn import Network, RelationWeights
from rgsn.predictor import frames
from rgsn.predictor.explanation import Explanation
from rgsn.predictor.transfer import Newer, read_newer, transfer
from rgsn.runs.checkpoint import load_trained, save_checkpoint
from rgsn.runs.folder import CHECKPOINT, RECORD
from rgsn.settings import Settings
from rgsn.train.build import build_graph, build_sampler, choose_device
from rgsn.train.side import attach_side

if TYPE_CHECKING:
    from rgsn.predictor.live import Live


class Predictor:
    """SIM's relation weights stay as they were in training, whatever graph it is put `on`."""

    def __init__(
        self, network: Network, weights: RelationWeights, dataset: Dataset, settings: Settings
    ) -> None:
        self.network, self.weights, self.dataset, self.settings = (
            network,
            weights,
            dataset,
            settings,
        )
        self.original = self  # the one on the graph of training
        self.metrics: dict[str, float] = {}  # of `fit`

    @staticmethod
    def fit(dataset: Dataset, settings: Settings | None = None) -> "Predictor":
        """Trains, by default as `rgsn train dataset=tables` does. Writes nothing."""
        from rgsn.train.loop import fit

        if settings is None:
            settings = Settings()
            settings.train = replace(settings.train, epochs=300, patience=30, patience_steps=500)
        result = fit(dataset, settings)
        predictor = Predictor(result.network, result.weights, dataset, copy.deepcopy(settings))
        predictor.metrics = result.metrics
        return predictor

    @staticmethod
    def load(folder: Path | str, device: str = "auto", **aggregators: str | None) -> "Predictor":
        """From a run's folder or `save`'s. Name any plug-in again, as `within` or `across`."""
        path = find_run(Path(folder).expanduser()) / CHECKPOINT
        checkpoint, settings, graph = load_trained(path, choose_device(device), **aggregators)
        if not graph.exists():
            raise DataError(
                f"{path.parent} lacks {graph.name}. Copy the whole folder, or train again."
            )
        dataset = open_dataset(graph)
        attach_side(checkpoint.network, dataset)
        return Predictor(*checkpoint, dataset, settings)

    def save(self, folder: Path | str) -> None:
        """As it was trained."""
        it = self.original
        path = Path(folder).expanduser() / CHECKPOINT
        if path.exists():
            raise FileExistsError(f"{path} exists. Save into another folder, or delete it first.")
        save_checkpoint(path, it.network, it.weights, it.dataset, it.settings)

    @cached_property
    def graph(self) -> DeviceGraph:
        return build_graph(
            self.dataset, self.settings, next(self.network.layers.parameters()).device
        )

    def on(self, newer: Newer, features: str = "feat") -> "Predictor":
        """For a newer version of the graph: its `graph.yaml`, a mapping like it, or a DGL graph."""
        old = self.original
        moved = Predictor(
            old.network, old.weights, read_newer(newer, old.dataset, features), old.settings
        )
        moved.network = transfer(old.network, old.settings, old.dataset, moved.dataset, moved.graph)
        moved.original = old
        return moved

    def predict(self, nodes: object = None, top: int | None = None) -> pd.DataFrame:
        """`id`, `label`, `probability`: a row for each predicted label, or the `top` likeliest."""
        numbers = self._numbers(nodes)
        ids = frames.ids_of(self.dataset, self.network.target).take(numbers.numpy())
        return frames.predictions(self.dataset.task, ids, self._infer(numbers).logits, top)

    def embed(self, nodes: object = None) -> pd.DataFrame:
        """`id`, then the last hidden layer as `e0`, `e1` and so on."""
        numbers = self._numbers(nodes)
        frame = pd.DataFrame(self._infer(numbers).embeddings.cpu().numpy()).add_prefix("e")
        ids = frames.ids_of(self.dataset, self.network.target).take(numbers.numpy())
        return pd.concat([ids.to_pandas().rename("id"), frame], axis=1)

    def explain(self, node: object, label: object = None) -> Explanation:
        """Why `label`, by default the likeliest, is as likely as it is."""
        (number,), target = self._numbers([node]).tolist(), self.network.target
        logits, omissions, without = occlude(self.network, self.graph, self.weights, number)
        edges = self.graph.whole.restrict([target]).edges
        real = self.network.model.family != "fused"  # whose one edge for each path is no neighbour
        degrees = {relation: int(edges[relation].degrees[number]) * real for relation in edges}
        return Explanation.of(self.dataset, str(node), logits, omissions, without, degrees, label)

    def live(self) -> "Live":
        """Predictions that follow changes to the graph, recomputing only what they affect."""
        from rgsn.predictor.live import Live

        return Live.start(self)

    def _numbers(self, nodes: object) -> Tensor:
        if nodes is None:
            return torch.arange(self.dataset.counts[self.network.target])
        return frames.numbers_of(self.dataset, self.network.target, nodes)

    def _infer(self, numbers: Tensor) -> Inference:
        options, graph = self.settings.evaluation, self.graph
        if options.protocol != "sampled":
            return infer(self.network, graph, numbers, self.weights or None)
        sampler = build_sampler(self.original.dataset, graph, self.settings)
        distinct, places = numbers.unique(return_inverse=True)
        how = options.batch_size, options.repeats, self.settings.seed
        logits, embeddings, _ = infer_sampled(self.network, graph, sampler, distinct, *how)
        return Inference(logits[places], embeddings[places], [])


def find_run(folder: Path) -> Path:
    """`folder` if it holds a checkpoint, or else the latest run in it that does."""
    folder = folder.parent if folder.name == CHECKPOINT else folder
    for pattern in (CHECKPOINT, f"*/{CHECKPOINT}", f"*/*/{CHECKPOINT}"):
        if found := list(folder.glob(pattern)):
            return max(found, key=lambda path: path.stat().st_mtime_ns).parent
    if (folder / RECORD).exists():
        raise DataError(f"{folder} kept no weights. Train it again with checkpoint=true.")
    raise DataError(f"{folder} is not a run's folder, and holds none.")
