"""Scoring a network on the validation and test splits, under the chosen protocol."""

import torch
from torch import Tensor

from rgsn.graph import Dataset, DeviceGraph
from rgsn.infer import Inference, infer, infer_batched, infer_sampled
from rgsn.nn import Network, RelationWeights
from rgsn.sampling import Sampler
from rgsn.settings import Settings
from rgsn.train.metrics import score
from rgsn.train.probe import svm_scores

MOST_SAMPLED = 4096  # validation nodes that choose the epoch, where each batch must be sampled


class Evaluator:
    def __init__(
        self, dataset: Dataset, graph: DeviceGraph, sampler: Sampler, settings: Settings
    ) -> None:
        self.graph, self.sampler, self.labels = graph, sampler, dataset.labels
        self.options, self.seed = settings.evaluation, settings.seed
        self.valid, self.test = dataset.splits["valid"], dataset.splits["test"].sort().values

    def validate(self, network: Network) -> dict[str, float]:
        nodes = valid = self.valid
        if self.options.protocol == "sampled":
            order = torch.randperm(len(valid), generator=torch.Generator().manual_seed(self.seed))
            nodes = valid = valid[order[:MOST_SAMPLED]]
        elif self.options.protocol == "batched":  # which shuffles the two splits together
            nodes = torch.cat([valid, self.test])
        return self._score("valid", self._infer(network, nodes, 1).logits[: len(valid)], valid)

    def conclude(self, network: Network) -> tuple[dict[str, float], RelationWeights]:
        """The one place that reads test labels."""
        inference = self._infer(network, torch.cat([self.valid, self.test]), self.options.repeats)
        valid, test = inference.logits.split([len(self.valid), len(self.test)])
        metrics = self._score("valid", valid, self.valid) | self._score("test", test, self.test)
        if self.options.svm:
            metrics |= svm_scores(inference.embeddings[len(valid) :], self.labels[self.test])
        return metrics, inference.weights

    def _infer(self, network: Network, nodes: Tensor, repeats: int) -> Inference:
        size = self.options.batch_size
        if self.options.protocol == "sampled":
            return infer_sampled(network, self.graph, self.sampler, nodes, size, repeats, self.seed)
        inference = infer(network, self.graph, nodes)
        if self.options.protocol == "global":
            return inference
        return inference._replace(logits=infer_batched(network, self.graph, nodes, size, self.seed))

    def _score(self, split: str, logits: Tensor, nodes: Tensor) -> dict[str, float]:
        scores = score(logits, self.labels[nodes].to(logits.device))
        return {f"{split}_{name}": value for name, value in scores.items()}
