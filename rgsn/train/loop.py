"""The training loop."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor
from tqdm.auto import tqdm

from rgsn import ops
from rgsn.errors import DivergenceError
from rgsn.graph import Dataset, DeviceGraph
from rgsn.infer import Inference, infer, infer_batched
from rgsn.nn import Network, RelationWeights
from rgsn.sampling import Request
from rgsn.settings import Settings
from rgsn.train.build import build_network, build_sampler, choose_device
from rgsn.train.capture import make_runner
from rgsn.train.metrics import score
from rgsn.train.step import Step
from rgsn.train.stopping import EarlyStopping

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
    with torch_state(device, settings.seed):
        return _fit(dataset, DeviceGraph.of(dataset, device), settings, on_epoch)


def _fit(
    dataset: Dataset, graph: DeviceGraph, settings: Settings, on_epoch: Callable[[Epoch], None]
) -> Fit:
    network = build_network(dataset, graph, settings)
    sampler = build_sampler(dataset, graph, settings)
    step = Step(
        network, dataset.training_labels().to(graph.device), settings.optimizer, settings.tricks
    )
    run_step = make_runner(step, sampler, settings.train)
    stopping = EarlyStopping(settings.train.patience if settings.train.early_stopping else None)
    # A generator of its own: models with the same seed see the same batches.
    shuffler = torch.Generator().manual_seed(settings.seed)
    valid, test = dataset.splits["valid"], dataset.splits["test"]
    held_out, valid_labels = torch.cat([valid, test]), dataset.labels[valid].to(graph.device)
    history = list[Epoch]()

    with tqdm(range(1, settings.train.epochs + 1), "epochs", leave=False, disable=None) as epochs:
        for number in epochs:
            started = time.perf_counter()
            train_loss = _train_epoch(run_step, sampler.epoch(shuffler))
            step.catch_up()
            trained = time.perf_counter()
            inference = _evaluate(network, graph, held_out, settings)
            scores = score(inference.logits[: len(valid)], valid_labels)
            if not math.isfinite(train_loss + scores["loss"]):
                raise DivergenceError(
                    f"The loss is not finite in epoch {number}. "
                    "Lower optimizer.lr, or scale the features."
                )
            if stopping.is_best(scores["accuracy"], scores["loss"]):
                best_epoch, best = number, inference
                best_state = {k: v.to("cpu", copy=True) for k, v in network.state_dict().items()}
            history.append(
                {"epoch": number, "train_loss": train_loss}
                | {f"valid_{name}": value for name, value in scores.items()}
                | {
                    "train_seconds": trained - started,
                    "evaluation_seconds": time.perf_counter() - trained,
                }
            )
            on_epoch(history[-1])
            epochs.set_postfix(
                loss=f"{train_loss:.3f}", valid=f"{scores['accuracy']:.2%}", refresh=False
            )
            if stopping.exhausted:
                break

    network.eval().load_state_dict(best_state)
    metrics: dict[str, float] = {}
    for split, logits in zip(
        ("valid", "test"), best.logits.split([len(valid), len(test)]), strict=True
    ):
        labels = dataset.labels[dataset.splits[split]].to(graph.device)
        metrics |= {f"{split}_{name}": value for name, value in score(logits, labels).items()}
    return Fit(network, best.weights, metrics, best_epoch, history)


def _train_epoch(run_step: Callable[[Request], Tensor], requests: list[Request]) -> float:
    """The mean loss of the epoch's batches."""
    total: Tensor | float = 0.0
    for request in tqdm(requests, "batches", leave=False, disable=None, delay=1):
        total = total + run_step(request)
    return float(total) / len(requests)


def _evaluate(network: Network, graph: DeviceGraph, nodes: Tensor, settings: Settings) -> Inference:
    inference = infer(network, graph, nodes)
    if settings.evaluation.protocol == "global":
        return inference
    logits = infer_batched(network, graph, nodes, settings.evaluation.batch_size, settings.seed)
    return inference._replace(logits=logits)


@contextmanager
def torch_state(device: torch.device, seed: int) -> Iterator[None]:
    """Seeds the generators; on a GPU, also selects the card and allows TF32 products."""
    if device.type == "cpu":
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            try:
                yield
            finally:
                ops.release_memory()
        return
    precision = torch.get_float32_matmul_precision()
    with torch.cuda.device(device), torch.random.fork_rng(devices=[torch.cuda.current_device()]):
        torch.cuda.manual_seed(seed)
        torch.set_float32_matmul_precision("high")
        try:
            yield
        finally:
            torch.set_float32_matmul_precision(precision)
