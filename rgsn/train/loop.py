"""The training loop."""

import math
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import torch
from torch import Tensor
from tqdm.auto import tqdm

from rgsn import ops
from rgsn.errors import DivergenceError
from rgsn.graph import Dataset, DeviceGraph
from rgsn.nn import Network, RelationWeights
from rgsn.sampling import Request, Sampler
from rgsn.settings import Settings
from rgsn.train.build import (
    build_graph,
    build_network,
    build_sampler,
    check_compatible,
    choose_device,
)
from rgsn.train.capture import make_runner
from rgsn.train.evaluation import Evaluator
from rgsn.train.host import on_host, stays_on_host
from rgsn.train.optimizer import Optimizer
from rgsn.train.parallel import ParallelStep
from rgsn.train.randomness import seeded
from rgsn.train.resume import TRAINING, Saver, State
from rgsn.train.step import Step
from rgsn.train.stopping import EarlyStopping
from rgsn.train.team import join_team
from rgsn.train.tracking import named_weights

Epoch = dict[str, float]


@dataclass
class Fit:
    """A network as it was at its best validation epoch, in evaluation mode."""

    network: Network
    weights: RelationWeights  # over the whole graph
    metrics: dict[str, float]
    best_epoch: int
    history: list[Epoch]


@dataclass
class Progress:
    """How far training has come."""

    shuffler: Tensor  # that generator's state at the start of the epoch
    steps: int = 0
    # Of the epoch in hand.
    batches: int = 0
    loss: Tensor | float = 0.0
    seconds: float = 0.0
    # Of the finished ones.
    history: list[Epoch] = field(default_factory=list)
    extras: list[Epoch] = field(default_factory=list)  # what is logged, but not recorded
    best_epoch: int = 0
    best_state: dict[str, Tensor] = field(default_factory=dict)


def fit(
    dataset: Dataset,
    settings: Settings | None = None,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
    saver: Saver | None = None,
) -> Fit:
    """Trains one network, and leaves torch's random state and settings alone.

    It writes nothing, unless given a `saver`. Under torchrun every process must call it.
    """
    settings = settings or Settings()
    device = choose_device(settings.device)
    check_compatible(settings)
    with torch_state(device, settings.seed):
        graph = build_graph(dataset, settings)
        hosted = stays_on_host(graph, settings, device)
        graph = graph.without_features_to(device) if hosted else graph.to(device)
        return Training(dataset, graph, settings, saver or Saver()).finish(on_epoch)


def build_step(
    dataset: Dataset, graph: DeviceGraph, settings: Settings, saver: Saver | None = None
) -> tuple[Step, Sampler]:
    network = build_network(dataset, graph, settings, saver)
    sampler = build_sampler(dataset, graph, settings)
    batches, team = len(sampler.epoch(torch.Generator())), join_team()
    if batches < team.size and team.leads:
        warnings.warn(
            f"An epoch has {batches} batches for {team.size} processes, so some are idle. "
            "Use sampler.name=neighbour and a smaller sampler.batch_size.",
            stacklevel=1,
        )
    total_steps = settings.train.epochs * math.ceil(batches / team.size)
    optimizer = Optimizer(network, settings.optimizer, total_steps)
    return Step(network, dataset.training_labels().to(graph.device), optimizer), sampler


class Training:
    def __init__(
        self, dataset: Dataset, graph: DeviceGraph, settings: Settings, saver: Saver
    ) -> None:
        self.train, self.saver, self.team = settings.train, saver, join_team()
        self.training_nodes = len(dataset.splits["train"])
        step, self.sampler = build_step(dataset, graph, settings, saver)
        self.network, self.optimizer = step.network, step.optimizer
        self.run_step: Callable[[list[Request]], Tensor]
        if self.team.size > 1:
            self.run_step = ParallelStep(step, self.sampler, self.train, self.team)
        else:
            alone = make_runner(step, self.sampler, self.train)
            self.run_step = lambda requests: alone(*requests)
        # Evaluation needs every node's input at once, so it runs where the features are.
        sampler = build_sampler(dataset, graph.host, settings) if graph.host else self.sampler
        self.evaluator = Evaluator(dataset, graph.host or graph, sampler, settings)
        patience = self.train.patience if self.train.early_stopping else None
        self.stopping = EarlyStopping(
            patience, self.train.select_by == "loss", self.train.patience_steps
        )
        # A generator of its own: models with the same seed see the same batches.
        self.progress = Progress(torch.Generator().manual_seed(settings.seed).get_state())
        if saver.holds(TRAINING):
            self._restore(saver.take())

    def finish(self, on_epoch: Callable[[Epoch], None]) -> Fit:
        """`on_epoch` hears of every epoch, those before a resumption included."""
        progress, history = self.progress, self.progress.history
        for epoch, extras in zip(history, progress.extras, strict=True):
            on_epoch(epoch | extras)
        with self._bar("epochs", len(history), self.train.epochs) as bar:
            while len(history) < self.train.epochs and not self.stopping.exhausted:
                self._run_epoch()
                on_epoch(history[-1] | progress.extras[-1])
                self.saver.offer(TRAINING, self._state)
                if "valid_accuracy" in history[-1]:
                    loss, valid = history[-1]["train_loss"], history[-1]["valid_accuracy"]
                    bar.set_postfix(loss=f"{loss:.3f}", valid=f"{valid:.2%}", refresh=False)
                bar.update()
        network = on_host(self.network).eval()
        network.load_state_dict(progress.best_state)
        metrics, weights = self.evaluator.conclude(network)
        return Fit(network, weights, metrics, progress.best_epoch, history)

    def _run_epoch(self) -> None:
        progress, number = self.progress, len(self.progress.history) + 1
        loss, seconds = self._train_epoch()
        epoch, trained = {"epoch": number, "train_loss": loss}, time.perf_counter()
        extras = {"nodes_per_second": self.training_nodes / seconds}
        if number % self.train.evaluate_every == 0 or number == self.train.epochs:
            # All processes go by the first's scores, so that they stop together.
            epoch |= self.team.share(self.evaluator.validate(on_host(self.network)))
            extras |= named_weights(self.network, self.evaluator.weights)
        if not math.isfinite(sum(epoch.values())):
            raise DivergenceError(
                f"The loss is not finite in epoch {number}. "
                "Lower optimizer.lr, or scale the features."
            )
        if "valid_loss" in epoch and self.stopping.is_best(
            epoch["valid_accuracy"], epoch["valid_loss"], progress.steps
        ):
            state = self.network.state_dict()
            progress.best_state = {name: part.to("cpu", copy=True) for name, part in state.items()}
            progress.best_epoch = number
        epoch |= {"train_seconds": seconds, "evaluation_seconds": time.perf_counter() - trained}
        progress.history.append(epoch)
        progress.extras.append(extras)

    def _train_epoch(self) -> tuple[float, float]:
        """Runs what is left of it. Returns the mean loss of its batches, and its seconds."""
        progress, started = self.progress, time.perf_counter() - self.progress.seconds
        shuffler = torch.Generator().set_state(progress.shuffler)
        requests = self.sampler.epoch(shuffler)
        with self._bar("batches", progress.batches, len(requests), delay=1) as bar:
            while together := requests[progress.batches : progress.batches + self.team.size]:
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
        self.progress = Progress(**state["progress"])

    def _bar(self, unit: str, done: int, total: int, delay: float = 0) -> tqdm:
        hidden = None if self.team.leads else True  # None: unless there is a terminal
        return tqdm(desc=unit, initial=done, total=total, leave=False, disable=hidden, delay=delay)


@contextmanager
def torch_state(device: torch.device, seed: int) -> Iterator[None]:
    """Seeds the generators; on a GPU, also selects the card and allows TF32 products."""
    with ExitStack() as undo:
        undo.callback(ops.release_memory)
        if device.type == "cuda":
            undo.enter_context(torch.cuda.device(device))
            undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("high")
        undo.enter_context(seeded(device, seed))
        yield
