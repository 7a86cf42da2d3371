"""rgsn-plus for links: a small network, and perhaps trees, over the inputs of each pair.

Pairs become the nodes of a graph without edges, on which the usual training runs.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from rgsn.dataset import Dataset
from rgsn.ensemble.columns import Columns
from rgsn.ensemble.readout import SHARES, Readout
from rgsn.ensemble.trees import grow_trees, tree_outputs
from rgsn.errors import DataError
from rgsn.graph import Block, DeviceGraph, topology_of
from rgsn.graph.edges import EdgeTable
from rgsn.infer.layerwise import evaluating
from rgsn.links.inputs import Plan, Shortlister
from rgsn.links.residuals import Residuals
from rgsn.links.snapshot import Snapshot
from rgsn.metric import Metric
from rgsn.models import Network
from rgsn.tasks import Classification, Task
from rgsn.tasks.links import Episode, LeastSquares, LinkRanking, LinkTask, LinkValues
from rgsn.tasks.ranking import Lists, Queries, in_chunks, ranking_metrics, ranking_scores

PAIR = "pair"  # the node type of the examples
MOST_EXAMPLES = {"train": 600_000, "valid": 300_000}
MOST_TREE_PAIRS = 10**7  # in all the shortlists; past that, trees would take most of the time
IN_CACHE = 2**13  # pairs whose hidden vectors stay in the cache from one layer to the next

FirstStage = Shortlister | Residuals


@dataclass(frozen=True, eq=False)
class Shortlisted(Classification):
    """Is a shortlisted pair a link? The validation pairs are scored as the rankings they make.

    A label is 1 for a link and else 0, plus twice the number of links that its source has to find.
    """

    lists: list[tuple[NDArray, Queries]] = field(default_factory=list)  # of validation
    map_k: int = 10

    @property
    def metrics(self) -> list[Metric]:
        return self._main_first(ranking_metrics(self.map_k))

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The metrics weigh all sources alike, so the pairs of one with many links weigh less."""
        weights = (labels >= 0) * (labels // 2).clamp(1, 20) ** -0.7
        each = F.cross_entropy(outputs, labels % 2, reduction="none")
        return (each * weights).sum() / weights.sum().clamp(min=1e-9)

    def score(self, outputs: Tensor, labels: Tensor) -> dict[str, float]:
        sizes = [int((targets >= 0).sum()) for targets, _ in self.lists]
        parts = zip(self.lists, outputs.cpu().split(sizes), strict=True)
        ranked = ((_lists(targets, part), queries) for (targets, queries), part in parts)
        return ranking_scores(ranked, self.map_k)


def _lists(targets: NDArray, logits: Tensor) -> Lists:
    scores = np.zeros(targets.shape, np.float32)
    scores[targets >= 0] = (logits[:, 1] - logits[:, 0]).numpy()
    return Lists(targets, scores)


def first_stage(plan: Plan, snapshot: Snapshot, trained: Task) -> FirstStage:
    """What makes the inputs of pairs on a snapshot. `trained` is the task of training."""
    if isinstance(trained, LinkValues):
        return Residuals(plan, snapshot, trained)
    return Shortlister(plan, snapshot)


def pair_dataset(
    dataset: Dataset, plan: Plan, seed: int, stage_at: Callable[[Episode], FirstStage]
) -> Dataset:
    """The examples of training and validation. Each is computed with its own link hidden."""
    task, lists = cast(LinkTask, dataset.task), list[tuple[NDArray, Queries]]()

    def examples(split: str, episode: Episode, most: int) -> Iterator[tuple[NDArray, NDArray]]:
        stage = stage_at(episode)
        if isinstance(stage, Residuals):
            some = episode.asked[np.random.default_rng(0).permutation(len(episode.asked))[:most]]
            yield stage(task.table.select(some)), task.labels[some].numpy()
            return
        asked = cast(LinkRanking, task).queries(episode, most=max(most // plan.length, 1))
        for queries in in_chunks(asked, plan.length * len(stage.causes)):
            targets, inputs = stage(queries)
            rows, places = (targets >= 0).nonzero()
            lists.extend([(targets, queries)] * (split == "valid"))
            if len(rows):
                sought = np.diff(queries.true.indptr)[rows]
                yield inputs[rows, places], queries.true[rows, targets[rows, places]] + 2 * sought

    parts, sizes = list[tuple[NDArray, NDArray]](), {}
    for split, most in MOST_EXAMPLES.items():
        episodes, sizes[split] = task.episodes(split, seed), 0
        for episode in episodes:
            left = most - sizes[split] if split == "train" else max(most // len(episodes), 1)
            if left > most // 20 or split == "valid":
                parts += (found := list(examples(split, episode, left)))
                sizes[split] += sum(len(labels) for _, labels in found)
        if not sizes[split]:
            raise DataError(f"{dataset.name}: there are too few links in the {split} split.")
    inputs, labels = (torch.from_numpy(np.concatenate(part)) for part in zip(*parts, strict=True))
    train, valid = torch.arange(len(labels)).split(list(sizes.values()))
    graph = topology_of({PAIR: len(labels)}, {(PAIR, "none", PAIR): (np.arange(0),) * 2})
    pairs = Dataset(dataset.name, graph, {PAIR: inputs}, "pairs", task=_pair_task(task, labels))
    pairs.splits.update(train=train, valid=valid, test=valid[:0])  # the test is of the links
    if isinstance(pairs.task, Shortlisted):
        pairs.task.lists.extend(lists)
    return pairs


def _pair_task(task: Task, labels: Tensor) -> Task:
    if isinstance(task, LinkValues):
        return LeastSquares(PAIR, labels, {}, task.scaling)
    map_k = cast(LinkRanking, task).map_k
    return Shortlisted(PAIR, labels.long(), {}, 2, map_k=map_k, main_metric=task.main_metric)


def with_trees(network: Network, pairs: Dataset, seed: int) -> Readout:
    """Grows trees on the pairs, and chooses their share by the main validation metric."""
    task, inputs, valid = pairs.task, cast(Tensor, pairs.features[PAIR]), pairs.splits["valid"]
    ranks = isinstance(task, Shortlisted)
    objective = {"objective": "binary"} if ranks else {"objective": "l2", "metric": "l2"}
    options = objective | {
        "num_leaves": 24,
        "min_data_in_leaf": 100,
        "learning_rate": 0.1,
        "max_bin": 63,
    }
    plain = replace(task, labels=task.labels % 2) if ranks else task
    trees = grow_trees(plain, Columns(inputs, [], []), seed, options)
    own, other = network_outputs(network, inputs[valid]), tree_outputs(trees, task, inputs[valid])
    share = min(SHARES, key=lambda s: task.score(own.lerp(other, s), task.labels[valid])["loss"])
    return Readout(trees=trees if share else [], tree_share=share)


def network_outputs(network: Network, inputs: Tensor) -> Tensor:
    """The network's outputs for rows of inputs, on the CPU."""
    device, outputs = next(network.parameters()).device, []
    with evaluating(network):
        for rows in inputs.split(IN_CACHE):
            graph = DeviceGraph(network.layout.schema, Block({PAIR: len(rows)}, {}), {PAIR: rows})
            outputs.append(network(graph.to(device).full_batch(PAIR, len(network.layers))))
    return torch.cat(outputs).cpu()


class PathScorer:
    """A `Scorer` of two stages. A link's score is its log-odds."""

    def __init__(self, stage: FirstStage, network: Network, readout: Readout, task: Task) -> None:
        self.stage, self.network, self.readout = stage, network, readout
        self.task = _pair_task(task, torch.zeros(0))
        self.width = stage.plan.length * len(stage.causes)

    def lists(self, queries: Queries) -> Lists:
        targets, inputs = cast(Shortlister, self.stage)(queries)
        return _lists(targets, self.on_inputs(inputs[targets >= 0]))

    def outputs(self, links: EdgeTable) -> Tensor:
        return self.on_inputs(cast(Residuals, self.stage)(links))

    def on_inputs(self, inputs: NDArray) -> Tensor:
        """The second stage's outputs."""
        rows = torch.from_numpy(inputs)
        outputs = network_outputs(self.network, rows)
        return self.readout.with_trees(self.task, rows, outputs) if self.readout.trees else outputs
