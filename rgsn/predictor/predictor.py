"""A trained network together with the graph that it predicts on."""

import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor

from rgsn.dataset import Dataset, open_dataset
from rgsn.device import choose_device
from rgsn.errors import DataError
from rgsn.graph import DeviceGraph
from rgsn.infer import Inference, infer, infer_sampled
from rgsn.infer.occlusion import occlude
from rgsn.models import Network, RelationWeights
from rgsn.predictor import frames
from rgsn.predictor.ablation import ablate
from rgsn.predictor.explanation import Explanation
from rgsn.predictor.live import Live
from rgsn.predictor.network_transfer import transfer
from rgsn.predictor.transfer import Newer, read_newer
from rgsn.runs.checkpoint import load_trained, save_checkpoint
from rgsn.runs.folder import CHECKPOINT, find_run
from rgsn.settings import Settings
from rgsn.train.build import build_graph, build_sampler


class Predictor:
    """A trained model on a graph, in the user's ids and class names. See `fit` and `load`.

    SIM's relation weights stay as they were in training, whatever graph it is put `on`.
    """

    def __init__(
        self, network: Network, weights: RelationWeights, dataset: Dataset, settings: Settings
    ) -> None:
        self.network, self.weights = network, weights
        self.dataset, self.settings = dataset, settings
        self.original = self  # the one on the graph of training
        self.metrics: dict[str, float] = {}  # of `fit`

    @staticmethod
    def fit(dataset: Dataset, settings: Settings | None = None) -> "Predictor":
        """Trains a model, and writes nothing. Its scores are in `metrics`.

        Args:
            dataset: from `rgsn.from_tables`, `rgsn.from_dgl` or `rgsn.load_dataset`.
            settings: by default those of `rgsn train dataset=tables`.
        """
        from rgsn.train.loop import fit  # which predicting does without

        if settings is None:
            settings = Settings()
            settings.train = replace(settings.train, epochs=300, patience=30, patience_steps=500)
        result = fit(dataset, settings)
        predictor = Predictor(result.network, result.weights, dataset, copy.deepcopy(settings))
        predictor.metrics = result.metrics
        return predictor

    @staticmethod
    def load(folder: Path | str, device: str = "auto", **aggregators: str | None) -> "Predictor":
        """Opens a trained model with its graph.

        Args:
            folder: a run's, or what `save` wrote, or a folder of runs, whose latest is taken.
            device: "auto", "cpu" or "cuda".
            aggregators: where the run's plug-ins are, as `within=` or `across=`.
        """
        path = find_run(Path(folder).expanduser()) / CHECKPOINT
        checkpoint, settings, graph = load_trained(path, choose_device(device), **aggregators)
        if not graph.exists():
            raise DataError(
                f"{path.parent} lacks {graph.name}. Copy the whole folder, or train again."
            )
        dataset = open_dataset(graph)
        checkpoint.network.propagate_inputs(dataset)
        return Predictor(*checkpoint, dataset, settings)

    def save(self, folder: Path | str) -> None:
        """Writes the model and the graph of its training into `folder`, which holds no other."""
        it = self.original
        path = Path(folder).expanduser() / CHECKPOINT
        if path.exists():
            raise FileExistsError(f"{path} exists. Save into another folder, or delete it first.")
        save_checkpoint(path, it.network, it.weights, it.dataset, it.settings)

    def on(self, newer: Newer, features: str | None = None) -> "Predictor":
        """The same model on a newer version of its graph.

        Args:
            newer: its `graph.yaml`, a mapping with the same keys, or a DGL or PyG graph.
            features: the node data of such a graph that holds them; by default as in training.
        """
        old = self.original
        dataset = read_newer(newer, old.dataset, features)
        moved = Predictor(old.network, old.weights, dataset, old.settings)
        moved.network = transfer(old.network, old.settings, old.dataset, dataset, moved.graph)
        moved.original = old
        return moved

    def predict(self, nodes: object = None, top: int | None = None) -> pd.DataFrame:
        """A frame with `id`, `label` and `probability`, and a row for each predicted label.

        Args:
            nodes: one id or several; by default all nodes of the target type.
            top: lists each node's likeliest labels instead, this many.
        """
        numbers = self._numbers(nodes)
        ids = frames.ids_of(self.dataset, self.network.target).take(numbers.numpy())
        return frames.predictions(self.dataset.task, ids, self.infer(numbers).logits, top)

    def embed(self, nodes: object = None) -> pd.DataFrame:
        """A frame with `id`, then the last hidden layer as `e0`, `e1` and so on.

        Args:
            nodes: one id or several; by default all nodes of the target type.
        """
        numbers = self._numbers(nodes)
        frame = pd.DataFrame(self.infer(numbers).embeddings.cpu().numpy()).add_prefix("e")
        ids = frames.ids_of(self.dataset, self.network.target).take(numbers.numpy())
        return pd.concat([ids.to_pandas().rename("id"), frame], axis=1)

    def explain(self, node: object, label: object = None) -> Explanation:
        """Which relations and neighbours drove one prediction.

        Args:
            node: its id.
            label: the class to explain; by default the likeliest.
        """
        (number,) = self._numbers([node]).tolist()
        if self.network.layers[0].local and (self.graph.schema.relations or self.graph.paths):
            omissions, outputs = occlude(self.network, self.graph, self.weights, number)
        else:
            omissions, outputs = ablate(self, number)
        return Explanation.of(self.dataset, str(node), omissions, outputs.cpu(), label)

    def live(self) -> Live:
        """Predictions that follow changes to the graph. Making them takes one full pass."""
        live = Live(self)
        if self is not self.original:
            live.update_to(self.dataset)
        return live

    def infer(self, numbers: Tensor | None = None) -> Inference:
        """The raw outputs and embeddings of the target nodes with these numbers, or of all."""
        options, graph = self.settings.evaluation, self.graph
        if options.protocol != "sampled":
            return infer(self.network, graph, numbers, self.weights)
        sampler = build_sampler(self.original.dataset, graph, self.settings)
        numbers = self._numbers(None) if numbers is None else numbers
        distinct, places = numbers.unique(return_inverse=True)
        how = options.batch_size, options.repeats, self.settings.seed
        logits, embeddings, _ = infer_sampled(self.network, graph, sampler, distinct, *how)
        return Inference(logits[places], embeddings[places], [])

    @property
    def device(self) -> torch.device:
        """Where the network is."""
        return next(self.network.layers[0].parameters()).device

    @cached_property
    def graph(self) -> DeviceGraph:
        """The graph as this model sees it."""
        return build_graph(self.dataset, self.settings, self.device)

    def _numbers(self, nodes: object) -> Tensor:
        if nodes is None:
            return torch.arange(self.dataset.counts[self.network.target])
        return frames.numbers_of(self.dataset, self.network.target, nodes)
