"""Scoring a network on the validation and test splits, under the chosen protocol."""

import torch
from torch import Tensor

from rgsn.dataset import Dataset
from rgsn.ensemble.readout import Readout
from rgsn.ensemble.trees import suits_trees
from rgsn.graph import DeviceGraph
from rgsn.infer import Inference, infer, infer_batched, infer_sampled
from rgsn.models import Network, RelationWeights
from rgsn.sampling import Sampler
from rgsn.settings import Settings
from rgsn.train.svm import svm_scores

MOST_SAMPLED = 4096  # validation nodes that choose the epoch, where each batch must be sampled


class Evaluator:
    """Scores a network by its task's metrics. `sampler` serves the sampled protocol."""

    def __init__(
        self, dataset: Dataset, graph: DeviceGraph, sampler: Sampler, settings: Settings
    ) -> None:
        self.graph, self.sampler, self.task = graph, sampler, dataset.task
        self.dataset, self.settings = dataset, settings
        self.options, self.seed = settings.evaluation, settings.seed
        self.valid, self.test = dataset.splits["valid"], dataset.splits["test"].sort().values
        self.weights: RelationWeights = []  # over the whole graph, at the latest validation

    def validate(self, network: Network) -> dict[str, float]:
        """The validation scores after an epoch."""
        valid = self.valid
        if self.options.protocol == "batched":
            return self.task.score_split(
                "valid", self._batched_logits(network)[: len(valid)], valid
            )
        if self.options.protocol == "sampled":
            order = torch.randperm(len(valid), generator=torch.Generator().manual_seed(self.seed))
            valid = valid[order[:MOST_SAMPLED]]
        logits, _, self.weights = self._infer(network, valid, 1)
        return self.task.score_split("valid", logits, valid)

    def conclude(self, network: Network) -> tuple[dict[str, float], RelationWeights, Readout]:
        """The final scores, the relation weights and the readout. This alone reads test labels."""
        nodes, count = torch.cat([self.valid, self.test]), len(self.valid)
        inference = self._infer(network, nodes, self.options.repeats)
        batched = self.options.protocol == "batched"
        outputs = self._batched_logits(network) if batched else inference.logits
        readout = Readout.fit(self.dataset, self.settings, outputs[:count])
        outputs = readout.blend(self.dataset, self.settings.tricks, nodes, outputs)
        task = readout.task_of(self.dataset)
        metrics = task.score_split("valid", outputs[:count], self.valid)
        metrics |= task.score_split("test", outputs[count:], self.test)
        if self.settings.tricks.trees and suits_trees(task):
            metrics["tree_share"] = readout.tree_share
        if self.options.svm:
            metrics |= svm_scores(inference.embeddings[count:], task.labels[self.test])
        return metrics, inference.weights, readout

    def all_logits(self, network: Network) -> Tensor:
        """The outputs of every target node."""
        return self._infer(network, torch.arange(len(self.task.labels)), 1).logits

    def _infer(self, network: Network, nodes: Tensor, repeats: int) -> Inference:
        size = self.options.batch_size
        if self.options.protocol == "sampled":
            return infer_sampled(network, self.graph, self.sampler, nodes, size, repeats, self.seed)
        return infer(network, self.graph, nodes)

    def _batched_logits(self, network: Network) -> Tensor:
        """Of the validation and then the test nodes, which that protocol shuffles together."""
        nodes = torch.cat([self.valid, self.test])
        return infer_batched(network, self.graph, nodes, self.options.batch_size, self.seed)


def named_weights(network: Network, weights: RelationWeights) -> dict[str, float]:
    """SIM's β, as `sim/layer1/author.writes.paper` and so on."""
    return {
        f"sim/layer{index + 1}/{relation}": weight
        for index, by_type in enumerate(weights)
        for name, values in by_type.items()
        for relation, weight in zip(
            network.layers[index].weight_names(name), values.tolist(), strict=True
        )
    }
