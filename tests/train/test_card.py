"""Every model and toggle, through fit, predict, embed, explain and update on an imitated GPU."""

import copy
import faulthandler
import tempfile
import traceback
from dataclasses import replace

import pytest
import torch
from pandas.testing import assert_frame_equal

import rgsn
from rgsn.cli.config import configure
from rgsn.ops import backend
from rgsn.tasks import MultiLabel, Regression
from tests.configs import MODELS
from tests.graphs import random_dataset
from tests.processes import Process
from tests.train.card import Card

ONE_NODE_TYPE = ["gat", "gcn", "graphsage", "gsn", "han", "metapath2vec", "mgsn", "mlp", "sgc"]
TINY = (
    "dataset=mini-arxiv train.epochs=1 model.width=8 model.heads=2 sampler.batch_size=32 "
    "sampler.steps=1 sampler.parts=2 sampler.hops=1 evaluation.repeats=1 tricks.path_length=2 "
    "tricks.flag_passes=2 metapath2vec.epochs=1 metapath2vec.walks=1 "
    "metapath2vec.length=1 metapath2vec.window=2"  # with which its edges are strided
)
COUNTS = {"paper": 16, "author": 12, "field": 6}
EDGES = {
    ("author", "writes", "paper"): 20,
    ("paper", "cites", "paper"): 14,
    ("paper", "about", "field"): 16,
}
TRICKS = [f"tricks.{name}" for name in ("norm", "ft", "flag", "paths", "labels")]
ON = dict.fromkeys(TRICKS, True) | {"tricks.stages": 1}
OFF = dict.fromkeys(TRICKS, False) | {"tricks.stages": 0}
MORE_FOR_RGSN = [
    *({name: value} for name, value in ON.items()),
    *({"sampler.name": name} for name in ("neighbour", "seeds")),
    {"sampler.name": "neighbour", "sampler.per_relation": True, "sampler.fanouts": [-1]},
    {"evaluation.protocol": "batched", "evaluation.batch_size": 64},
    {"model.within": "sim"},
]


def variants(model):
    """Each toggle is off once and on twice, with the inputs on the card and on the host."""
    on = ON | {"metapath2vec.enabled": model in ONE_NODE_TYPE}
    return [{}, on, on | {"train.host_memory": True}, *MORE_FOR_RGSN * (model == "rgsn")]


def settings_of(plain, variant):
    settings = copy.deepcopy(plain)
    for name, value in (OFF | variant).items():
        section, option = name.split(".")
        setattr(getattr(settings, section), option, value)
    return settings


def use_everything(dataset, settings):
    """A network that was trained on the card gives the same answers there as on the CPU."""
    rgsn.Predictor.fit(dataset, settings).save(folder := tempfile.mkdtemp(dir="."))
    if settings.train.host_memory:  # which changes nothing after training
        return
    on_card, on_cpu = (rgsn.Predictor.load(folder, device) for device in ("auto", "cpu"))
    assert next(on_card.network.parameters()).device.type == "card"
    for use in [
        lambda predictor: predictor.predict([3, 1]),
        lambda predictor: predictor.embed(),
        lambda predictor: predictor.explain(3).relations.set_index("relation").sort_index(),
        lambda predictor: predictor.live().update(add_edges={"cites": [(0, 1)]}).predictions,
    ]:
        assert_frame_equal(use(on_card), use(on_cpu), atol=1e-4)


def on_the_card(models):
    faulthandler.enable()
    card, failures = Card(pytest.MonkeyPatch()), []
    dataset = random_dataset(0, COUNTS, EDGES, {"paper": 6, "field": -9}, dtype=torch.float32)
    for model in models:
        plain = configure([f"model={model}", *TINY.split()]).settings
        for variant in variants(model):
            try:
                with card, torch.autograd.set_multithreading_enabled(False):
                    use_everything(dataset, settings_of(plain, variant))
            except Exception:
                failures.append(f"model={model} {variant}\n{traceback.format_exc()}")
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("models", [MODELS[::2], MODELS[1::2]], ids=",".join)
def test_each_model_works_on_the_card(models):
    Process(on_the_card, models).succeeds()


def other_tasks_on_the_card():
    card, dataset = (
        Card(pytest.MonkeyPatch()),
        random_dataset(0, COUNTS, EDGES, dtype=torch.float32),
    )
    values, target, splits = dataset.features["paper"], dataset.target, dataset.splits
    settings = configure(["model=rgsn", *TINY.split()]).settings
    for task in [
        MultiLabel(target, (values[:, :3] > 0).to(torch.int8), splits, 3),
        Regression(target, values[:, 0].double(), splits),
    ]:
        with card, torch.autograd.set_multithreading_enabled(False):
            use_everything(replace(dataset, task=task), settings)


def test_the_other_tasks_work_on_the_card():
    Process(other_tasks_on_the_card).succeeds()


def misuse_the_card():
    with Card(pytest.MonkeyPatch()) as card:
        numbers = torch.arange(4).to(card.device)
        sample = backend.kernels(numbers).sample_positions
        with pytest.raises(AssertionError, match="mixes two devices"):
            numbers + torch.arange(4)
        with pytest.raises(AssertionError, match="strided"):
            sample(numbers[::2], numbers[:2], numbers[:1], numbers.int().view(2, 2))
        with pytest.raises(AssertionError, match="of the host"):
            sample(numbers[:2], torch.arange(2), numbers[:1], numbers.int().view(2, 2))


def test_the_card_refuses_what_a_gpu_would_refuse_or_misread():
    Process(misuse_the_card).succeeds()
