import itertools
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.metrics import accuracy_score, f1_score, log_loss
from torch.testing import assert_close

import rgsn
from rgsn.errors import DivergenceError, SettingError
from rgsn.graph import DeviceGraph, with_reverses
from rgsn.infer import infer
from rgsn.models import Network
from rgsn.settings import SamplerSettings, Settings, TrainSettings
from rgsn.tasks import Classification
from rgsn.train.build import build_network
from rgsn.train.evaluation import Evaluator
from rgsn.train.stopping import EarlyStopping
from tests.graphs import EDGES, WIDTH, dataset_of, random_dataset, small_settings, with_task

SAMPLERS = {"neighbour": None, "full": SamplerSettings("full")}
EVERYTHING = {"ft": True, "flag": True, "dropout": 0.5}


def toy(**options):
    return random_dataset(dtype=torch.float32, **options)


def losses(fit):
    return [epoch["train_loss"] for epoch in fit.history]


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_validation_and_test_labels_change_no_weight(sampler):
    dataset, settings = toy(), small_settings(sampler=SAMPLERS[sampler], **EVERYTHING)

    def relabelled(*splits):
        labels = dataset.labels.clone()
        for split in splits:
            labels[dataset.splits[split]] = (labels[dataset.splits[split]] + 1) % 3
        return with_task(dataset, labels=labels)

    def weights(data, epochs):
        settings.train.epochs = epochs
        return rgsn.fit(data, settings).network.state_dict()

    assert_close(weights(relabelled("valid", "test"), 1), weights(dataset, 1), atol=0, rtol=0)
    # Over several epochs validation labels choose one, and test labels do not even do that.
    assert_close(weights(relabelled("test"), 6), weights(dataset, 6), atol=0, rtol=0)
    assert losses(rgsn.fit(relabelled("valid"), settings)) == losses(rgsn.fit(dataset, settings))
    assert losses(rgsn.fit(relabelled("train"), settings)) != losses(rgsn.fit(dataset, settings))


SAME_BITS = """
import hashlib, torch, rgsn
from tests.graphs import with_task, random_dataset, small_settings
dataset = random_dataset(dtype=torch.float32, widths={"paper": 70, "field": -9})
settings = small_settings(ft=True, flag=True, dropout=0.5, input_width=100, width=50)
for settings.seed in (0, 0, 1):
    state = rgsn.fit(dataset, settings).network.state_dict()
    print(hashlib.sha256(b"".join(v.numpy().tobytes() for v in state.values())).hexdigest())
"""


def test_one_seed_gives_the_same_bits_with_fresh_and_with_cached_kernels(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "OMP_NUM_THREADS": "2"}
    del environment["MKL_NUM_THREADS"]  # which torch would follow instead
    command, root = [sys.executable, "-c", SAME_BITS], Path(__file__).parents[2]
    fresh, cached = (
        subprocess.check_output(command, cwd=root, env=environment).split() for _ in range(2)
    )
    assert fresh == cached
    assert fresh[0] == fresh[1] != fresh[2]


def test_r_gsn_gives_the_same_bits_on_one_thread_and_on_two(threads):
    dataset, settings = rgsn.load_dataset("mini-mag"), Settings(device="cpu")
    settings.train.epochs, states = 1, []
    for count in (1, 2):
        threads(count)
        states.append(rgsn.fit(dataset, settings).network.state_dict())
    assert_close(*states, atol=0, rtol=0)


@pytest.mark.parametrize("sampler", SAMPLERS.values(), ids=SAMPLERS)
def test_deterministic_runs_give_the_same_bits(sampler, device, threads):
    threads(2)
    dataset = random_dataset(edges={r: 40 * n for r, n in EDGES.items()}, dtype=torch.float32)
    settings = small_settings(ft=True, flag=True, dropout=0.5, sampler=sampler, device=device)
    settings.train.deterministic = True
    assert_close(
        *(rgsn.fit(dataset, settings).network.state_dict() for _ in range(2)), atol=0, rtol=0
    )
    assert not torch.are_deterministic_algorithms_enabled()


def test_dropout_is_on_again_after_validation(monkeypatch):
    modes, forward = [], Network.forward
    monkeypatch.setattr(
        Network, "forward", lambda self, *a: modes.append(self.training) or forward(self, *a)
    )
    rgsn.fit(toy(), small_settings(epochs=3, sampler=SAMPLERS["full"], dropout=0.5))
    assert modes == [True] * 3


def test_the_result_is_the_best_validation_epoch_s(device):
    dataset, settings = toy(), small_settings(device=device)
    settings.train, settings.optimizer.lr = TrainSettings(epochs=60, patience=4), 0.05
    fit = rgsn.fit(dataset, settings)
    assert fit.best_epoch < len(fit.history) < 60
    assert fit.metrics["valid_accuracy"] == max(epoch["valid_accuracy"] for epoch in fit.history)
    again = infer(fit.network, DeviceGraph.of(dataset, device))
    assert_close(again.weights, fit.weights, atol=1e-2 if device.type == "cuda" else 0, rtol=0)
    task = fit.readout.task_of(dataset)
    for split in ("valid", "test"):
        ids = dataset.splits[split]
        loss = task.score(again.logits.cpu()[ids], dataset.labels[ids])["loss"]
        assert loss == pytest.approx(
            fit.metrics[f"{split}_loss"], rel=1e-2 if device.type == "cuda" else 1e-5
        )


@pytest.mark.parametrize(
    ("patience", "accuracies", "epochs"),
    [(1, [5, 4, 9], 2), (1, [5, 5, 6, 7], 4), (2, [5, 4, 6, 5, 5, 9], 5), (None, [5, 4, 3], 3)],
)
def test_early_stopping_counts_strict_falls(patience, accuracies, epochs):
    stopping, seen = EarlyStopping(patience), 0
    while seen < len(accuracies) and not stopping.exhausted:
        stopping.note(accuracies[seen], loss=1.0)
        seen += 1
    assert seen == epochs


@pytest.mark.parametrize(("batch_size", "epochs"), [(20, 6), (8, 4), (1, 3)])
def test_patience_in_steps_ends_long_epochs_sooner(batch_size, epochs, monkeypatch):
    falling = itertools.count(0.9, -0.1)
    monkeypatch.setattr(
        Evaluator, "validate", lambda *_: {"valid_accuracy": next(falling), "valid_loss": 1.0}
    )
    settings = small_settings(sampler=SamplerSettings(batch_size=batch_size))  # of 20 nodes
    settings.train = TrainSettings(patience=5, patience_steps=9)
    assert len(rgsn.fit(toy(), settings).history) == epochs


def test_sparse_features_too_large_to_be_dense_are_refused():
    settings = small_settings(input_width=None)
    dataset = toy(widths={"paper": -9})
    huge = replace(dataset, features={"paper": dataset.features["paper"]._replace(width=2**28)})
    with pytest.raises(SettingError, match=r"40\.0 GiB.*model\.input_width"):
        rgsn.fit(huge, settings)


def test_scores_match_scikit_learn():
    logits, labels = (
        torch.randn(60, 7).double() - 50 * (torch.arange(7) == 6),
        torch.randint(5, (60,)),
    )
    predicted = logits.argmax(1)
    assert Classification("", labels, {}, 7).score(logits, labels) == pytest.approx(
        {
            "accuracy": accuracy_score(labels, predicted),
            "macro_f1": f1_score(labels, predicted, average="macro"),
            "loss": log_loss(labels, logits.softmax(1), labels=range(7)),
        }
    )


def test_every_toggle_changes_training_whatever_the_others_are():
    dataset, seen = toy(), set()
    toggles = [("mean", "sim_attn"), ("sum", "sim"), *[(False, True)] * 3]
    for within, across, norm, ft, flag in itertools.product(*toggles):
        fit = rgsn.fit(dataset, small_settings(norm, ft, flag, 1, within=within, across=across))
        seen.add(sum(float(p.detach().double().square().sum()) for p in fit.network.parameters()))
    assert len(seen) == 32


AWKWARD = {
    "seeds without edges": {"edges": {("author", "writes", "paper"): 2}},
    "a relation with no edges": {"edges": EDGES | {("field", "part_of", "paper"): 0}},
    "no edges at all": {"edges": dict.fromkeys(EDGES, 0)},
    "a type with no nodes": {
        "counts": {"paper": 20, "author": 0},
        "edges": {("author", "writes", "paper"): 0},
    },
    "types that only send": {"reverse": False},
    "a target that only sends": {"edges": {("paper", "about", "field"): 30}, "reverse": False},
    "one type and one relation": {
        "counts": {"paper": 30},
        "edges": {("paper", "cites", "paper"): 60},
    },
    "no features": {"widths": {}},
}


@pytest.mark.parametrize("batch_size", [1, None], ids=["one seed a batch", "full"])
@pytest.mark.parametrize("shape", AWKWARD)
def test_awkward_graphs_train_to_finite_weights(shape, batch_size, device):
    sampler = SamplerSettings(batch_size=1) if batch_size else SAMPLERS["full"]
    fit = rgsn.fit(
        toy(**AWKWARD[shape]), small_settings(sampler=sampler, device=device, **EVERYTHING)
    )
    assert all(parameter.isfinite().all() for parameter in fit.network.parameters())
    assert all(weights.isfinite().all() for layer in fit.weights for weights in layer.values())


def test_a_seed_without_edges_gets_its_own_term_alone():
    dataset = toy(edges={("author", "writes", "paper"): 0})
    network = rgsn.fit(dataset, small_settings(depth=1, head=False)).network
    update = network.layers[0].updates[dataset.schema.node_types.index("paper")]
    expected = update.norm(update.own(network.inputs.norm(dataset.features["paper"])))
    assert_close(infer(network, DeviceGraph.of(dataset)).logits, expected)


def test_the_default_model_uses_the_target_s_own_features_on_a_bipartite_graph(device):
    rng, labels = np.random.default_rng(0), torch.arange(800) % 2
    features = torch.randn(800, WIDTH) * 0.3 + torch.eye(WIDTH)[labels] * 2
    edges = with_reverses(
        {("user", "reads", "paper"): (rng.integers(200, size=2000), rng.integers(800, size=2000))}
    )
    dataset = dataset_of(
        {"paper": 800, "user": 200}, edges, {"paper": features}, labels=labels, classes=2
    )
    assert rgsn.fit(dataset, Settings(device=str(device))).metrics["test_accuracy"] > 0.95


@pytest.mark.parametrize(("width", "capped"), [(2, True), (WIDTH, False)])
def test_tables_filled_from_a_projection_start_small(width, capped):
    dataset, settings = toy(widths={"paper": width}), small_settings(ft=True)
    graph = rgsn.build_graph(dataset, settings)
    inputs = build_network(dataset, graph, settings).inputs
    means = graph.spread({"paper": inputs.vectors(graph.features, "paper").detach()})["author"]
    scale = 0.05 / means.square().mean().sqrt() if capped else 1
    assert_close(inputs.tables["author"], means * scale)


def test_a_diverging_run_is_an_error():
    settings = small_settings(norm=False, within="mean", epochs=5)
    settings.optimizer.lr, settings.optimizer.weight_decay = 1e30, 0.0
    with pytest.raises(DivergenceError, match=r"optimizer\.lr"):
        rgsn.fit(toy(), settings)


UNTOUCHED = """
import os, torch
torch.set_num_threads(1)
state = lambda: (
    torch.get_num_threads(), torch.get_num_interop_threads(), torch.get_default_dtype(),
    torch.get_float32_matmul_precision(), torch.is_grad_enabled(), torch.get_rng_state().tolist(),
    torch.are_deterministic_algorithms_enabled(), os.environ.get("OMP_NUM_THREADS"))
before = state()
import rgsn
from tests.graphs import with_task, random_dataset, small_settings
assert state() == before
rgsn.fit(random_dataset(dtype=torch.float32), small_settings())
assert state() == before
"""


def test_importing_and_fitting_leave_torch_s_settings_and_the_home_folder_alone(tmp_path):
    environment = {k: v for k, v in os.environ.items() if k != "DGLBACKEND"} | {
        "HOME": str(tmp_path)
    }
    command, root = [sys.executable, "-c", UNTOUCHED], Path(__file__).parents[2]
    assert subprocess.check_output(command, cwd=root, env=environment) == b""
    assert not (tmp_path / ".dgl").exists()
