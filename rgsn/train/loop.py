"""The training loop."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import torch
from torch import Tensor
from tqdm.auto import tqdm

from rgsn import ops
from rgsn.dataset import Dataset
from rgsn.device import choose_device
from rgsn.ensemble.readout import Readout
from rgsn.errors import DivergenceError
from rgsn.graph import DeviceGraph
from rgsn.models import Network, RelationWeights
from rgsn.sampling import Request, Sampler
from rgsn.settings import Settings
from rgsn.temporal.views import check_respects_time, timed_view
from rgsn.train.build import (
    build_graph,
    build_network,
    build_sampler,
    build_step,
    check_compatible,
    without_padding,
)
from rgsn.train.distributed.group import process_group
from rgsn.train.distributed.parallel import ParallelStep
from rgsn.train.evaluation import Evaluator, named_weights
from rgsn.train.gpu.capture import make_runner
from rgsn.train.gpu.host import copy_to_host, on_host, stays_on_host
from rgsn.train.randomness import fixed_order, seeded
from rgsn.train.resume import TRAINING, Saver, State
from rgsn.train.step import Step
from rgsn.train.stopping import EarlyStopping

Epoch = dict[str, float]


@dataclass
class Fit:
    """A network as it was at its best validation epoch, in evaluation mode."""

    settings: Settings  # that made this network
    network: Network
    weights: RelationWeights  # over the whole graph
    readout: Readout  # turns the network's outputs into the predictions that `metrics` scores
    metrics: dict[str, float]
    best_epoch: int
    history: list[Epoch]


@dataclass
class Progress:
    """How far training has come."""

    shuffler: Tensor  # that generator's state at the start of the epoch
    steps: int = 0
    # Of self-training.
    stage: int = 0
    stage_start: int = 0  # the epochs before it
    pseudo_labels: Tensor | None = None
    # Of the epoch in hand.
    batches: int = 0
    loss: Tensor | float = 0.0
    seconds: float = 0.0
    # Of the finished ones.
    history: list[Epoch] = field(default_factory=list)
    extras: list[Epoch] = field(default_factory=list)  # what is logged, but not recorded
    best_epoch: int = 0
    best_merit: tuple[float, float] = (-math.inf, -math.inf)  # over all stages
    best_state: dict[str, Tensor] = field(default_factory=dict)


def train_network(
    dataset: Dataset, settings: Settings, on_epoch: Callable[[Epoch], None], saver: Saver
) -> Fit:
    """Trains the one network of `settings`. `rgsn.fit` describes the arguments."""
    device = choose_device(settings.device)
    if dataset.timing:
        check_respects_time(settings)
    check_compatible(settings)
    with torch_state(device, settings.seed, settings.train.deterministic):
        if dataset.timing:
            graph = timed_view(dataset, settings, device)
        else:
            graph = build_graph(dataset, settings)
        hosted = stays_on_host(graph, settings, device)
        graph = graph.without_features_to(device) if hosted else graph.to(device)
        return Training(dataset, graph, settings, saver).finish(on_epoch)


class Training:
    """One network's training: epochs, validation, early stopping and stages of self-training."""

    def __init__(
        self, dataset: Dataset, graph: DeviceGraph, settings: Settings, saver: Saver
    ) -> None:
        self.dataset, self.settings = dataset, settings
        self.train, self.saver, self.group = settings.train, saver, process_group()
        self.metric = dataset.task.metric(self.train.select_by)  # chooses the best epoch
        self.network = build_network(dataset, graph, settings, saver)
        self.graph = graph = without_padding(graph, self.network)
        # A generator of its own: models with the same seed see the same batches.
        self.progress = Progress(torch.Generator().manual_seed(settings.seed).get_state())
        if saver.saved is not None and saver.holds(TRAINING):
            self.progress = Progress(**saver.saved["state"]["progress"])
        self._begin_stage()
        # Evaluation needs every node's input at once, so it runs where the features are.
        sampler = build_sampler(dataset, graph.host, settings) if graph.host else self.sampler
        self.evaluator = Evaluator(dataset, graph.host or graph, sampler, settings)
        if saver.holds(TRAINING):
            self._restore(saver.take())

    def finish(self, on_epoch: Callable[[Epoch], None]) -> Fit:
        """Trains to the end. `on_epoch` hears of every epoch, also of those before a resumption."""
        progress, tricks = self.progress, self.settings.tricks
        for epoch, extras in zip(progress.history, progress.extras, strict=True):
            on_epoch(epoch | extras)
        while True:
            self._run_stage(on_epoch)
            self.network.load_state_dict(progress.best_state)
            if progress.best_epoch <= progress.stage_start:  # the stage gained nothing
                self.network.propagate_inputs(self.dataset)
                break
            if progress.stage == tricks.stages:
                break
            logits = self.evaluator.all_logits(on_host(self.network))
            pseudo_labels = self.dataset.task.pseudo_labels(logits, tricks.stage_share)
            progress.pseudo_labels = self.group.broadcast(pseudo_labels)
            progress.stage, progress.stage_start = progress.stage + 1, len(progress.history)
            self._begin_stage()
        network = on_host(self.network).eval()
        metrics, weights, readout = self.evaluator.conclude(network)
        return Fit(
            self.settings, network, weights, readout, metrics, progress.best_epoch, progress.history
        )

    def _begin_stage(self) -> None:
        """Makes the stage's step. A later one goes on from the best weights, with pseudo-labels."""
        pseudo_labels, extra = self.progress.pseudo_labels, self.network.path_inputs
        if pseudo_labels is not None and extra is not None and extra.known is not None:
            extra.known.copy_(pseudo_labels)
            self.network.propagate_inputs(self.dataset)
        step, self.sampler = self._build_step(pseudo_labels)
        self.optimizer = step.optimizer
        self.training_nodes = int(self.dataset.task.is_labelled(step.labels).sum())
        self.run_step: Callable[[list[Request]], Tensor]
        if self.group.size > 1:
            self.run_step = ParallelStep(step, self.sampler, self.train, self.group)
        else:
            alone = make_runner(step, self.sampler, self.train)
            self.run_step = lambda requests: alone(*requests)
        patience = self.train.patience if self.train.early_stopping else None
        self.stopping = EarlyStopping(patience, self.train.patience_steps)

    def _build_step(self, pseudo_labels: Tensor | None) -> tuple[Step, Sampler]:
        return build_step(self.dataset, self.graph, self.settings, self.network, pseudo_labels)

    def _run_stage(self, on_epoch: Callable[[Epoch], None]) -> None:
        progress, history = self.progress, self.progress.history
        last = progress.stage_start + self.train.epochs
        with self._bar("epochs", len(history), last) as bar:
            while len(history) < last and not self.stopping.exhausted:
                self._run_epoch()
                on_epoch(history[-1] | progress.extras[-1])
                self.saver.offer(TRAINING, self._state)
                if (valid := history[-1].get(f"valid_{self.metric.name}")) is not None:
                    loss = f"{history[-1]['train_loss']:.3f}"
                    bar.set_postfix(loss=loss, valid=self.metric.show(valid), refresh=False)
                bar.update()

    def _run_epoch(self) -> None:
        progress, number = self.progress, len(self.progress.history) + 1
        loss, seconds = self._train_epoch()
        epoch, trained = {"epoch": number, "train_loss": loss}, time.perf_counter()
        extras = {"nodes_per_second": self.training_nodes / seconds}
        in_stage = number - progress.stage_start
        epoch |= {"stage": progress.stage} if self.settings.tricks.stages else {}
        if in_stage % self.train.evaluate_every == 0 or in_stage == self.train.epochs:
            # All processes go by the first's scores, so that they stop together.
            epoch |= self.group.broadcast(self.evaluator.validate(on_host(self.network)))
            extras |= named_weights(self.network, self.evaluator.weights)
        if not math.isfinite(sum(epoch.values())):
            raise DivergenceError(
                f"The loss is not finite in epoch {number}. "
                "Lower optimizer.lr, or scale the features."
            )
        if "valid_loss" in epoch:
            merit = self.metric.merit(epoch[f"valid_{self.metric.name}"])
            self.stopping.note(merit, epoch["valid_loss"], progress.steps)
        if self.stopping.best > progress.best_merit:
            progress.best_state = copy_to_host(self.network.state_dict())
            progress.best_epoch, progress.best_merit = number, self.stopping.best
        epoch |= {"train_seconds": seconds, "evaluation_seconds": time.perf_counter() - trained}
        progress.history.append(epoch)
        progress.extras.append(extras)

    def _train_epoch(self) -> tuple[float, float]:
        """Runs the rest of the epoch. Returns the mean loss of its batches, and its seconds."""
        progress, started = self.progress, time.perf_counter() - self.progress.seconds
        shuffler = torch.Generator().set_state(progress.shuffler)
        requests = self.sampler.epoch(shuffler)
        with self._bar("batches", progress.batches, len(requests), delay=1) as bar:
            while together := requests[progress.batches : progress.batches + self.group.size]:
                progress.loss = progress.loss + self.run_step(together)
                progress.steps += 1
                progress.batches += len(together)
                progress.seconds = time.perf_counter() - started
                self.saver.offer(TRAINING, self._state)
                bar.update(len(together))
        loss = float(progress.loss) / len(requests)
        self.optimizer.catch_up()
        progress.shuffler = shuffler.get_state()
        progress.batches, progress.loss, progress.seconds = 0, 0.0, 0.0
        return loss, time.perf_counter() - started

    def _state(self) -> State:
        return {
            "network": self.network.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "stopping": vars(self.stopping),
            "progress": vars(self.progress),
        }

    def _restore(self, state: State) -> None:
        self.network.load_state_dict(state["network"])
        self.optimizer.load_state_dict(state["optimizer"])
        vars(self.stopping).update(state["stopping"])

    def _bar(self, unit: str, done: int, total: int, delay: float = 0) -> tqdm:
        hidden = None if self.group.is_main else True  # None: unless there is a terminal
        return tqdm(desc=unit, initial=done, total=total, leave=False, disable=hidden, delay=delay)


@contextmanager
def torch_state(device: torch.device, seed: int, deterministic: bool = False) -> Iterator[None]:
    """Seeds the generators; on a GPU, also selects the device and allows TF32 products."""
    with ExitStack() as undo:
        undo.callback(ops.release_memory)
        if device.type == "cuda":
            undo.enter_context(torch.cuda.device(device))
            undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("high")
            if deterministic:
                undo.enter_context(fixed_order())
        undo.enter_context(seeded(device, seed))
        yield
