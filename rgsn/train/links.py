"""Training a model of links, through the usual loop."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Generic, TypeVar, cast

import torch
from torch import Tensor

from rgsn.dataset import Dataset
from rgsn.device import choose_device
from rgsn.ensemble.readout import Readout
from rgsn.errors import SettingError
from rgsn.graph import DeviceGraph
from rgsn.links import ranker
from rgsn.links.embeddings import EmbeddingScorer, LinkSampler, link_loss
from rgsn.links.inputs import Plan
from rgsn.links.scorer import Scorer, score_split
from rgsn.links.snapshot import Snapshot
from rgsn.models import Network, RelationWeights
from rgsn.sampling import Sampler
from rgsn.settings import Settings
from rgsn.tasks.links import Episode, LinkRanking, LinkTask
from rgsn.train.build import build_graph, build_optimizer
from rgsn.train.evaluation import Evaluator
from rgsn.train.loop import Epoch, Fit, Training, torch_state
from rgsn.train.resume import Saver
from rgsn.train.step import Step

MOST_VALIDATED = 2000  # sources whose rankings choose an embedding model's epoch
MOST_PAIRS = 10**10  # of sources and targets, all of which an embedding model scores
Built = TypeVar("Built")


def train_links(
    dataset: Dataset, settings: Settings, on_epoch: Callable[[Epoch], None], saver: Saver
) -> Fit:
    """Trains the model of `settings` on a link task. `rgsn.fit` describes the arguments."""
    _check_suits_links(settings)
    device = choose_device(settings.device)
    with torch_state(device, settings.seed, settings.train.deterministic):
        if settings.model.family == "relational":
            return _EmbeddingTraining(dataset, settings, saver, device).finish(on_epoch)
        return _train_ranker(dataset, settings, on_epoch, saver, device)


def _check_suits_links(settings: Settings) -> None:
    model, tricks = settings.model, settings.tricks
    if (model.family, tricks.paths) not in [("relational", False), ("mlp", True)]:
        raise SettingError(
            f"{model.name} does not predict links with these settings. "
            "Choose model=auto, rgsn-plus, rgsn or rgcn, and leave its tricks.paths as it is."
        )
    refused = {
        "tricks.labels": tricks.labels,
        "tricks.stages": tricks.stages,
        "tricks.trees": tricks.trees and not tricks.paths,
        "metapath2vec.enabled": settings.metapath2vec.enabled,
        "evaluation.svm": settings.evaluation.svm,
        "evaluation.protocol": settings.evaluation.protocol != "global",
        "train.host_memory": settings.train.host_memory,
        "sampler.name": settings.sampler.name not in ("neighbour", "full"),
    }
    for option in (option for option, is_set in refused.items() if is_set):
        raise SettingError(f"This value of {option} does not suit {model.name} on links.")


class _Latest(Generic[Built]):
    """Builds something for an episode, and keeps it while the next episodes show the same graph."""

    def __init__(self, build: Callable[[Episode], Built]) -> None:
        self.build, self.kept = build, list[tuple[Episode, Built]]()

    def __call__(self, episode: Episode) -> Built:
        if not any(e.at == episode.at and e.shown.equal(episode.shown) for e, _ in self.kept):
            self.kept.clear()
            self.kept.append((episode, self.build(episode)))
        return self.kept[0][1]


def _final_scores(task: LinkTask, scorer_at: Callable[[Episode], Scorer]) -> dict[str, float]:
    """This alone reads the test links."""
    return score_split(task, "valid", scorer_at) | score_split(task, "test", scorer_at)


class _PairEvaluator(Evaluator):
    def conclude(self, network: Network) -> tuple[dict[str, float], RelationWeights, Readout]:
        return {}, [], Readout()  # the links are scored afterwards, and not these pairs


def _train_ranker(
    dataset: Dataset,
    settings: Settings,
    on_epoch: Callable[[Epoch], None],
    saver: Saver,
    device: torch.device,
) -> Fit:
    task, plan = cast(LinkTask, dataset.task), Plan.of(dataset)
    stage_at = _Latest(lambda episode: ranker.first_stage(plan, Snapshot(dataset, episode), task))
    pairs = ranker.pair_dataset(dataset, plan, settings.seed, stage_at)
    plain = replace(settings, tricks=replace(settings.tricks, paths=False, degrees=False))
    training = Training(pairs, build_graph(pairs, plain, device), plain, saver)
    training.evaluator = _PairEvaluator(pairs, training.graph, training.sampler, plain)
    fit, readout = training.finish(on_epoch), Readout()
    listed = plan.length * plan.sources if isinstance(task, LinkRanking) else 0
    if settings.tricks.trees and listed <= ranker.MOST_TREE_PAIRS:
        readout = ranker.with_trees(fit.network, pairs, settings.seed)
    del training, pairs
    scores = _final_scores(
        task, lambda e: ranker.PathScorer(stage_at(e), fit.network, readout, task)
    )
    scores |= {"tree_share": readout.tree_share} if settings.tricks.trees else {}
    return replace(fit, settings=settings, readout=readout, metrics=scores)


class _LinkStep(Step):
    def _backward(
        self, batch: Any, loss_of: Callable[..., Tensor]
    ) -> tuple[Tensor, dict[str, Tensor]]:
        return super()._backward(batch, link_loss)


class _EmbeddingTraining(Training):
    """Steps on batches of hidden links, and validation by ranking."""

    def __init__(
        self, dataset: Dataset, settings: Settings, saver: Saver, device: torch.device
    ) -> None:
        self.task = cast(LinkTask, dataset.task)
        if (
            isinstance(self.task, LinkRanking)
            and (pairs := math.prod(self.task.sizes)) > MOST_PAIRS
        ):
            raise SettingError(
                f"{settings.model.name} scores all {pairs:,} pairs of a source and a target; the "
                f"limit is {MOST_PAIRS:,}. model=auto has no such limit."
            )

        def view(episode: Episode) -> tuple[Snapshot, DeviceGraph]:
            snapshot = Snapshot(dataset, episode)
            graph = build_graph(snapshot.dataset, settings, device)
            del snapshot.dataset  # which is much larger than its view
            return snapshot, graph

        self.parts = [view(episode) for episode in self.task.episodes("train", settings.seed)]
        view_at = _Latest(view)
        super().__init__(dataset, view_at(self.task.episodes("valid")[-1])[1], settings, saver)
        self.evaluator = _EmbeddingEvaluator(self.task, view_at)

    def _build_step(self, pseudo_labels: Tensor | None) -> tuple[Step, Sampler]:
        sampler, labels = LinkSampler(self.parts, self.settings), self.task.training_labels()
        optimizer = build_optimizer(self.network, self.settings, sampler)
        return _LinkStep(self.network, self.task, labels.to(self.graph.device), optimizer), sampler


class _EmbeddingEvaluator(Evaluator):
    def __init__(
        self, task: LinkTask, view_at: Callable[[Episode], tuple[Snapshot, DeviceGraph]]
    ) -> None:
        self.links, self.view_at, self.weights = task, view_at, []

    def validate(self, network: Network) -> dict[str, float]:
        return score_split(self.links, "valid", self._scorers(network), MOST_VALIDATED)

    def conclude(self, network: Network) -> tuple[dict[str, float], RelationWeights, Readout]:
        return _final_scores(self.links, self._scorers(network)), self.weights, Readout()

    def _scorers(self, network: Network) -> Callable[[Episode], Scorer]:
        """SIM's weights are those of the graph when validation begins, at all later times too."""
        first, self.weights = self.links.episodes("valid")[-1], []
        scorer_at = _Latest(lambda e: EmbeddingScorer(network, *self.view_at(e), self.weights))
        self.weights = scorer_at(first).weights
        return scorer_at
