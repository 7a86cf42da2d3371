"""A trained network together with the graph that it predicts on."""

import copy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import torch
from torch import Tensor

from rgsn.dataset import Dataset, open_dataset
from rgsn.device import choose_device
from rgsn.ensemble.readout import Readout
from rgsn.errors import DataError, SettingError
from rgsn.graph import DeviceGraph
from rgsn.infer import Inference, infer, infer_sampled
from rgsn.models import Network, RelationWeights
from rgsn.predictor import frames
from rgsn.runs.checkpoint import load_trained, save_checkpoint
from rgsn.runs.folder import CHECKPOINT, find_run
from rgsn.settings import Settings, check_choice
from rgsn.tasks import Task
from rgsn.tasks.links import LinkTask
from rgsn.train.build import build_graph, build_sampler

# These are imported by the methods that need them, so that `rgsn predict` need not wait for them.
if TYPE_CHECKING:
    from rgsn.predictor.explanation import Explanation
    from rgsn.predictor.live import Live
    from rgsn.predictor.transfer import Newer


class Predictor:
    """A trained model on a graph, in the user's ids and class names. See `fit` and `load`.

    SIM's relation weights stay as they were in training, whatever graph it is put `on`.
    """

    def __init__(
        self,
        network: Network,
        weights: RelationWeights,
        dataset: Dataset,
        settings: Settings,
        readout: Readout | None = None,
    ) -> None:
        self.network, self.weights, self.readout = network, weights, readout or Readout()
        self.dataset, self.settings = dataset, settings
        self.original = self  # the one on the graph of training
        self.metrics: dict[str, float] = {}  # of `fit`

    @staticmethod
    def fit(dataset: Dataset, settings: Settings | None = None) -> "Predictor":
        """Trains a model, and writes nothing. Its scores are in `metrics`.

        Args:
            dataset: from `rgsn.from_tables`, `rgsn.from_dgl` or `rgsn.load_dataset`.
            settings: by default `rgsn.auto_settings(dataset)`, as for `rgsn train dataset=tables`.
        """
        from rgsn.paths.recipe import auto_settings
        from rgsn.train.fit import fit

        settings = auto_settings(dataset) if settings is None else copy.deepcopy(settings)
        result = fit(dataset, settings)
        predictor = _kind(dataset)(
            result.network, result.weights, dataset, result.settings, result.readout
        )
        predictor.metrics = result.metrics
        return predictor

    @staticmethod
    def load(folder: Path | str, device: str = "auto", **aggregators: str | None) -> "Predictor":
        """Opens a trained model with its graph.

        Args:
            folder: a run's folder, one that `save` wrote, or a folder of runs, for the latest.
            device: "auto", "cpu" or "cuda".
            aggregators: where the run's plug-ins are, as `within=` or `across=`.
        """
        found = find_run(Path(folder).expanduser())
        return open_run(found, device, mapped=False, propagate=True, **aggregators)

    def save(self, folder: Path | str) -> None:
        """Writes the model and the graph of its training into `folder`. It replaces no model."""
        it = self.original
        path = Path(folder).expanduser() / CHECKPOINT
        if path.exists():
            raise FileExistsError(f"{path} exists. Save into another folder, or delete it first.")
        save_checkpoint(path, it.network, it.weights, it.dataset, it.settings, it.readout)

    def on(self, newer: "Newer", features: str | None = None) -> "Predictor":
        """The same model on a newer version of its graph.

        Args:
            newer: its `graph.yaml`, a mapping with the same keys, or a DGL or PyG graph.
            features: the node data of such a graph that holds them; by default as in training.
        """
        from rgsn.predictor.network_transfer import transfer
        from rgsn.predictor.transfer import read_newer

        old = self.original
        dataset = read_newer(newer, old.dataset, features)
        moved = type(old)(old.network, old.weights, dataset, old.settings, old.readout)
        moved.network = transfer(old.network, old.settings, old.dataset, dataset, moved.graph)
        moved.original = old
        return moved

    def at(self, time: object = None) -> "Predictor":
        """The same model as of a time, on a graph whose examples have times.

        Args:
            time: a date such as "2024-12-31", or a number if the tables' times are; by default the
                latest in the data. "examples" gives each of the task's examples at its own time.
        """
        raise SettingError("at needs a model that was trained on examples with times.")

    def predict(self, nodes: object = None, top: int | None = None) -> pd.DataFrame:
        """A frame with `id`, then `label` and `probability`, or `value`.

        Up to 30 classes also get a column of probabilities each. The last columns hold the split
        and the true label that a node had in training.

        Args:
            nodes: one id or several; by default all nodes of the target type.
            top: lists each node's likeliest labels instead, this many.
        """
        numbers, earlier = self._numbers(nodes), self.dataset.earlier
        ids = frames.ids_of(self.dataset, self.network.target).take(numbers.numpy())
        places = earlier.places[numbers] if earlier else numbers
        return frames.predictions(self.task, ids, places, self.infer(numbers).logits, top)

    def embed(self, nodes: object = None, type: str | None = None) -> pd.DataFrame:
        """A frame with `id`, then the network's last hidden layer as `e0`, `e1` and so on.

        Args:
            nodes: one id or several; by default all nodes of the type.
            type: a node type; by default the target. Another type's nodes get the mean of their
                neighbours' vectors, outwards from the target type, so all share one space.
        """
        dataset, target = self.dataset, self.network.target
        check_choice("type", type := type or target, dataset.counts)
        numbers = self._numbers(nodes, type)
        if type == target:
            rows = self.infer(numbers).embeddings.cpu()
        else:
            spread = DeviceGraph.of(dataset).spread({target: self.infer().embeddings.cpu()})
            if type not in spread:
                raise DataError(f"No relation leads from {target} to {type}, so it has no vectors.")
            rows = spread[type][numbers]
        ids = frames.ids_of(dataset, type).take(numbers.numpy()).to_pandas().rename("id")
        return pd.concat([ids, pd.DataFrame(rows.numpy()).add_prefix("e")], axis=1)

    def explain(self, node: object, label: object = None) -> "Explanation":
        """Which columns, relations and neighbours drove one prediction.

        On a link task, give the source as `node` and the other end as `target`.

        Args:
            node: its id.
            label: the class to explain; by default the predicted one.
        """
        from rgsn.predictor.causes import weigh_causes
        from rgsn.predictor.explanation import Explanation

        (number,) = self._numbers([node]).tolist()
        omissions, outputs = weigh_causes(self, number)
        return Explanation.of(self.dataset, self.task, number, omissions, outputs, label)

    def live(self) -> "Live":
        """Predictions that follow changes to the graph. Making them takes one full pass."""
        from rgsn.predictor.live import Live

        live = Live(self)
        if self is not self.original:
            live.update_to(self.dataset)
        return live

    def infer(self, numbers: Tensor | None = None) -> Inference:
        """The outputs, before calibration, and embeddings of these target nodes, or of all."""
        settings, options = self.settings, self.settings.evaluation
        numbers = self._numbers(None) if numbers is None else numbers
        if options.protocol == "sampled":
            sampler = build_sampler(self.original.dataset, self.graph, settings)
            distinct, places = numbers.unique(return_inverse=True)
            how = options.batch_size, options.repeats, settings.seed
            found = infer_sampled(self.network, self.graph, sampler, distinct, *how)
            found = Inference(found.logits[places], found.embeddings[places], [])
        else:
            found = infer(self.network, self.graph, numbers, self.weights)
        blend = self.readout.blend(self.dataset, settings.tricks, numbers, found.logits)
        return found._replace(logits=blend)

    @cached_property
    def task(self) -> Task:
        """The task of training, with this model's calibration."""
        return self.readout.task_of(self.original.dataset)

    @property
    def device(self) -> torch.device:
        """Where the network is."""
        return next(self.network.layers[0].parameters()).device

    @cached_property
    def graph(self) -> DeviceGraph:
        """The graph as this model sees it."""
        return build_graph(self.dataset, self.settings, self.device)

    def _numbers(self, nodes: object, node_type: str | None = None) -> Tensor:
        node_type = node_type or self.network.target
        if nodes is None:
            return torch.arange(self.dataset.counts[node_type])
        return frames.numbers_of(self.dataset, node_type, nodes)


def open_run(
    folder: Path, device: str, mapped: bool, propagate: bool, **aggregators: str | None
) -> Predictor:
    """The model in a run's own folder. `store.opening` explains `mapped`.

    A model that is only to be put `on` a newer graph need not `propagate` its inputs on this one.
    """
    checkpoint, readout, settings, graph = load_trained(
        folder / CHECKPOINT, choose_device(device), mapped, **aggregators
    )
    if not graph.exists():
        raise DataError(f"{folder} lacks {graph.name}. Copy the whole folder, or train again.")
    dataset = open_dataset(graph, mapped=mapped)
    if propagate:
        checkpoint.network.propagate_inputs(dataset)
    return _kind(dataset)(*checkpoint, dataset, settings, readout)


def _kind(dataset: Dataset) -> type[Predictor]:
    if isinstance(dataset.task, LinkTask):
        from rgsn.predictor.links import LinkPredictor

        return LinkPredictor
    if dataset.timing:
        from rgsn.predictor.timed import TimedPredictor

        return TimedPredictor
    return Predictor
