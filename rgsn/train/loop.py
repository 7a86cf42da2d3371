"""The training loop."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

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
from rgsn.train.optimizer import Optimizer
from rgsn.train.step import Step
from rgsn.train.stopping import EarlyStopping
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


def fit(
    dataset: Dataset,
    settings: Settings | None = None,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
) -> Fit:
    """Trains one network. Writes nothing, and leaves torch's random state and settings alone."""
    settings = settings or Settings()
    device = choose_device(settings.device)
    check_compatible(settings)
    with torch_state(device, settings.seed):
        return _fit(dataset, build_graph(dataset, settings, device), settings, on_epoch)


def build_step(dataset: Dataset, graph: DeviceGraph, settings: Settings) -> tuple[Step, Sampler]:
    network = build_network(dataset, graph, settings)
    sampler = build_sampler(dataset, graph, settings)
    total_steps = settings.train.epochs * len(sampler.epoch(torch.Generator()))
    optimizer = Optimizer(network, settings.optimizer, total_steps)
    return Step(network, dataset.training_labels().to(graph.device), optimizer), sampler


def _fit(
    dataset: Dataset, graph: DeviceGraph, settings: Settings, on_epoch: Callable[[Epoch], None]
) -> Fit:
    train, (step, sampler) = settings.train, build_step(dataset, graph, settings)
    network, run_step = step.network, make_runner(step, sampler, train)
    evaluator = Evaluator(dataset, graph, sampler, settings)
    stopping = EarlyStopping(
        train.patience if train.early_stopping else None, train.select_by == "loss"
    )
    # A generator of its own: models with the same seed see the same batches.
    shuffler, history = torch.Generator().manual_seed(settings.seed), list[Epoch]()

    with tqdm(range(1, train.epochs + 1), "epochs", leave=False, disable=None) as epochs:
        for number in epochs:
            started = time.perf_counter()
            epoch = {"epoch": number, "train_loss": _train_epoch(run_step, sampler.epoch(shuffler))}
            step.optimizer.catch_up()
            trained = time.perf_counter()
            if number % train.evaluate_every == 0 or number == train.epochs:
                epoch |= evaluator.validate(network)
                epochs.set_postfix(
                    loss=f"{epoch['train_loss']:.3f}",
                    valid=f"{epoch['valid_accuracy']:.2%}",
                    refresh=False,
                )
            if not math.isfinite(sum(epoch.values())):
                raise DivergenceError(
                    f"The loss is not finite in epoch {number}. "
                    "Lower optimizer.lr, or scale the features."
                )
            if "valid_loss" in epoch and stopping.is_best(
                epoch["valid_accuracy"], epoch["valid_loss"]
            ):
                best_epoch = number
                best_state = {k: v.to("cpu", copy=True) for k, v in network.state_dict().items()}
            seconds = {
                "train_seconds": trained - started,
                "evaluation_seconds": time.perf_counter() - trained,
            }
            history.append(epoch | seconds)
            speed = {"nodes_per_second": len(dataset.splits["train"]) / (trained - started)}
            on_epoch(
                history[-1] | speed | named_weights(network, getattr(evaluator, "weights", []))
            )
            if stopping.exhausted:
                break

    network.eval().load_state_dict(best_state)
    metrics, weights = evaluator.conclude(network)
    return Fit(network, weights, metrics, best_epoch, history)


def _train_epoch(run_step: Callable[[Request], Tensor], requests: list[Request]) -> float:
    """The mean loss of the epoch's batches."""
    total: Tensor | float = 0.0
    for request in tqdm(requests, "batches", leave=False, disable=None, delay=1):
        total = total + run_step(request)
    return float(total) / len(requests)


@contextmanager
def torch_state(device: torch.device, seed: int) -> Iterator[None]:
    """Seeds the generators; on a GPU, also selects the card and allows TF32 products."""
    with ExitStack() as undo:
        undo.callback(ops.release_memory)
        if device.type == "cpu":
            undo.enter_context(torch.random.fork_rng(devices=[]))
            torch.default_generator.manual_seed(seed)
        else:
            undo.enter_context(torch.cuda.device(device))
            undo.enter_context(torch.random.fork_rng(devices=[torch.cuda.current_device()]))
            undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.cuda.manual_seed(seed)
            torch.set_float32_matmul_precision("high")
        yield
