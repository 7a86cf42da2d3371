"""Timed graphs on an imitated GPU, which runs the torch formulas."""

import pytest
import torch
from pandas.testing import assert_frame_equal

import rgsn.predictor.timed
import rgsn.train.fit  # before the card, which patches the modules that are loaded
from tests.processes import Process
from tests.temporal.databases import describe, shop
from tests.temporal.test_rule import settings_of
from tests.train.card import Card


def train_and_predict():
    description = describe(shop(0), "table")
    description["edges"] = description["edges"][:1] + description["edges"][4:5]
    description["nodes"] = {n: description["nodes"][n] for n in ("customer", "order", "page")}
    dataset = rgsn.from_tables(description)
    with Card(pytest.MonkeyPatch()), torch.autograd.set_multithreading_enabled(False):
        for model in ("rgsn-plus", "rgsn"):
            rgsn.Predictor.fit(dataset, settings_of(model, dataset)).save(model)
            on_card, on_cpu = (rgsn.Predictor.load(model, device) for device in ("auto", "cpu"))
            assert on_card.device.type == "card"
            for use in [
                lambda predictor: predictor.at("examples").predict(),
                lambda predictor: (
                    predictor.explain("c0").relations.set_index("relation").sort_index()
                ),
            ]:
                assert_frame_equal(use(on_card), use(on_cpu), atol=1e-4)
            hosted = settings_of(model, dataset)
            hosted.train.host_memory = hosted.tricks.degrees = True
            assert rgsn.fit(dataset, hosted).metrics["test_mae"] > 0


def test_both_methods_give_on_the_card_what_they_give_on_the_cpu():
    Process(train_and_predict).succeeds()
