"""Meta-path features, propagated labels and self-training: on any model, and without a leak."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import torch
from torch.testing import assert_close

import rgsn
from experiments import beyond
from rgsn.cli.config import configure
from rgsn.cli.main import main
from rgsn.graph import Block, with_reverses
from rgsn.infer import infer
from rgsn.nn.across import Sim
from rgsn.paths.layer import PathLayer
from rgsn.settings import ModelSettings
from rgsn.tasks import Classification
from rgsn.train.evaluation import Evaluator
from rgsn.train.resume import Saver, read_state
from tests import archives
from tests.configs import MODELS, configured
from tests.graphs import dataset_of, with_task
from tests.shops import copy_shop, shop_frames, with_frames

ALL = "tricks.paths=true", "tricks.labels=true", "tricks.stages=1"
SHORT = "dataset=mini-arxiv", "train.epochs=3", "metapath2vec.epochs=1", "sampler.steps=1"


def settings_of(model, *more):
    return configured(f"model={model}", "device=cpu", *ALL, *SHORT, *more).settings


@pytest.fixture(scope="module")
def dataset():
    return archives.MAG.to_dataset("mag", "stand-in")


def relabelled(dataset, split):
    ids = dataset.splits[split]
    return with_task(
        dataset, labels=dataset.labels.index_put((ids,), (dataset.labels[ids] + 1) % 4)
    )


@pytest.mark.parametrize("model", MODELS)
def test_test_labels_change_no_prediction(model, dataset):
    first, second = (
        rgsn.Predictor.fit(d, settings_of(model, "train.epochs=1"))
        for d in (dataset, relabelled(dataset, "test"))
    )
    assert first.network.path_inputs.linear.weight.grad.abs().sum() > 0
    first.save("saved")
    loaded = rgsn.Predictor.load("saved", "cpu")
    frames = (predictor.predict().drop(columns="true_label") for predictor in (loaded, second))
    pd.testing.assert_frame_equal(*frames, check_exact=True)


@pytest.mark.parametrize("model", ["rgsn-plus", "rgsn"])
def test_validation_labels_affect_only_selection(model, dataset, monkeypatch):
    """With the scores that select held fixed, nothing of them is left."""
    scores = iter([])
    monkeypatch.setattr(
        Evaluator, "validate", lambda *_: {"valid_accuracy": (n := next(scores)), "valid_loss": -n}
    )
    fits = []
    for data in (dataset, relabelled(dataset, "valid")):
        scores = iter(range(99))
        fits.append(rgsn.fit(data, settings_of(model)))
    assert [epoch["stage"] for epoch in fits[0].history] == [0, 0, 0, 1, 1, 1]
    assert_close(*(fit.network.state_dict() for fit in fits), atol=0, rtol=0)
    assert fits[0].metrics["valid_accuracy"] != fits[1].metrics["valid_accuracy"]


@pytest.mark.parametrize("model", ["rgsn-plus", "rgsn", "han"])
@pytest.mark.parametrize("stages", [0, 1])
def test_flipping_a_training_label_leaves_that_node_s_logits_alone(model, stages, dataset):
    settings = settings_of(model, f"tricks.stages={stages}")
    network, graph = rgsn.fit(dataset, settings).network, rgsn.build_graph(dataset, settings)
    before, known = infer(network, graph).logits, network.path_inputs.known
    for node in dataset.splits["train"][:6]:
        known[node] = known[node].roll(1)
        network.propagate_inputs(dataset)
        after = infer(network, graph).logits
        known[node] = known[node].roll(-1)
        assert torch.equal(after[node], before[node])
        assert not torch.equal(after, before)


def test_the_surest_share_of_each_class_is_taught():
    logits = torch.tensor([[9.0, 0], [3, 0], [2, 0], [0, 0.2], [0, 0.1], [0, 5]])
    task = Classification("", torch.tensor([1, 0, 0, 1, 1, 0]), {"train": torch.tensor([0, 5])}, 2)
    taught = task.pseudo_labels(logits, 0.5)
    expected = [
        [0, 1],
        torch.tensor([6.0, 0]).softmax(0),
        [-1, -1],
        [0.401, 0.599],
        [-1, -1],
        [1, 0],
    ]
    assert_close(taught.float(), torch.tensor([list(r) for r in expected]), atol=1e-3, rtol=0)


def test_a_stage_that_gains_nothing_is_dropped_with_its_pseudo_labels(dataset, monkeypatch):
    def fit(stages):
        scores = iter([1, 2, 3, 0, 0, 0])
        scored = {"valid_accuracy": 0}
        monkeypatch.setattr(
            Evaluator, "validate", lambda *_: scored | {"valid_loss": -next(scores)}
        )
        return rgsn.fit(dataset, settings_of("rgsn-plus", f"tricks.stages={stages}"))

    without, dropped = fit(0), fit(5)
    assert (len(dropped.history), dropped.best_epoch) == (6, 3)
    assert dropped.metrics == without.metrics


@pytest.mark.parametrize("stop", [3, 5])
def test_self_training_resumes_to_the_same_bits(dataset, stop):
    settings, path = settings_of("rgsn-plus", "tricks.stages=2"), Path("state.pt")

    def stopping(epoch):
        if epoch["epoch"] == stop:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rgsn.fit(dataset, settings, stopping, Saver(path, every=0))
    resumed, whole = (
        rgsn.fit(dataset, settings, saver=Saver(saved=read_state(path))),
        rgsn.fit(dataset, settings),
    )
    assert_close(resumed.network.state_dict(), whole.network.state_dict(), atol=0, rtol=0)
    assert resumed.metrics == whole.metrics


def test_the_recipe_learns_the_example_and_takes_it_in_another_order(device):
    description, books, purchases = shop_frames()
    dataset = rgsn.from_tables(description)
    settings = replace(rgsn.plus_settings(dataset), device=str(device))
    predictor = rgsn.Predictor.fit(dataset, settings)
    assert predictor.metrics["valid_accuracy"] > 0.8
    moved = predictor.on(with_frames(description, books[::-1], purchases))
    pd.testing.assert_frame_equal(moved.predict(books.book_id), predictor.predict(), atol=2e-3)
    assert "book/reader/book" in str(predictor.explain("b240"))


@pytest.mark.parametrize("many", [False, True])
def test_the_command_line_s_recipe_is_the_library_s(many, monkeypatch, capsys):
    monkeypatch.setattr("rgsn.paths.recipe.MANY_LABELS", 1 if many else 10**6)
    chosen = ["dataset=tables", f"dataset.path={copy_shop()}", "model=rgsn-plus"]
    assert configure(chosen).settings == rgsn.plus_settings(rgsn.from_tables("shop"))
    assert configure([*chosen, "model.width=7"]).model.width == 7
    Path("shop/books.csv").unlink()
    assert main(["train", *chosen]) == 1
    assert "there is no file shop/books.csv.\n" in capsys.readouterr().err


def test_make_beyond_trains_what_it_can_and_the_committed_table_follows_from_its_records():
    assert beyond.main(["dataset=mini-arxiv", "seeds=2", "train.epochs=1"]) == 0
    assert "Self-training" in Path("results/beyond/mini-arxiv/table.md").read_text()
    assert beyond.main(["dataset=cora"]) == 0
    assert "| cora | test accuracy | not run |" in Path("results/beyond/beyond.md").read_text()
    committed = Path(__file__).parents[2] / "results/beyond"
    assert beyond.markdown(beyond.summary(committed)) == (committed / "beyond.md").read_text()


@pytest.mark.parametrize("signal", ["features", "groups"])
def test_with_few_labels_validation_decides_whether_they_are_propagated(signal):
    labels = torch.arange(1000) % 2
    groups = torch.randint(10, (1000,)) * 2 + (labels if signal == "groups" else 0)
    x = torch.randn(1000, 4) + 2 * labels[:, None] * (signal == "features")
    edges = with_reverses({("paper", "in", "group"): (torch.arange(1000), groups)})
    whole = dataset_of({"paper": 1000, "group": 20}, edges, {"paper": x}, labels=labels, classes=2)
    few = with_task(whole, splits=whole.splits | {"train": whole.splits["train"][:100]})
    settings = rgsn.plus_settings(few)
    assert settings.tricks.labels == (signal == "groups")
    assert rgsn.fit(few, replace(settings, device="cpu")).metrics["valid_accuracy"] > 0.9


def test_packed_rows_give_the_outputs_and_gradients_of_padded_ones():
    model = ModelSettings(family="fused", own="none", input_width=None)
    layer = PathLayer(["a", "b", "c"], 12, 5, model, Sim, norm=False, unit_length=False).double()
    rows = torch.randn(9, 12).double() * torch.tensor([1, 1, 1, 1, 1, 0, 0, 1, 0, 0, 0, 1])
    packed, block, found = layer.pack(rows), Block({"t": 9}, {}), []
    assert packed.shape == (9, 7)
    for x in rows, packed:
        out = layer(block, {"t": x})["t"]
        some = layer.infer(block, {"t": x}, torch.tensor([4, 2]), {})["t"]
        found.append([out, some, *torch.autograd.grad(out.square().sum(), layer.weight)])
    torch.testing.assert_close(*found)
