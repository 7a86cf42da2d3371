"""Whatever happens to rows after t, nothing at t moves."""

from dataclasses import replace

import pandas as pd
import pytest
import torch

import rgsn
from rgsn.ensemble.columns import tree_columns
from rgsn.ensemble.trees import grow_trees
from rgsn.errors import SettingError
from rgsn.models.families import FAMILIES
from rgsn.paths.recipe import auto_settings
from rgsn.settings import ModelSettings, SamplerSettings, Settings, Tricks
from tests.temporal.databases import TASKS, VALID, day, describe, other_future, shop

pytestmark = pytest.mark.filterwarnings("ignore:.* new since training")
MODELS = ["auto", "rgsn-plus", "rgsn", "rgcn"]


def settings_of(model, dataset):
    if model in ("auto", "rgsn-plus"):
        settings = (auto_settings if model == "auto" else rgsn.plus_settings)(dataset)
    else:
        settings = Settings(sampler=SamplerSettings(batch_size=64, fanouts=[4, 3]))
        settings.model.input_width = settings.model.width = 8
        settings.tricks.flag = model == "rgsn"
        if model == "rgcn":
            settings.model.within, settings.model.across = "mean", "sum"
            settings.tricks = Tricks(norm=False, ft=False)
    settings.train.epochs = 2
    return settings


def same(one, other):
    one, other = (
        frame.filter(regex="^(id|at|e[0-9]+|value|probability.*)$")
        .sort_values(["id", "at"])
        .reset_index(drop=True)
        for frame in (one, other)
    )
    assert len(one)
    pd.testing.assert_frame_equal(one, other, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("task", TASKS)
def test_no_prediction_vector_or_explanation_moves_with_later_rows(task, model):
    seed = list(TASKS).index(task) * len(MODELS) + MODELS.index(model)
    tables = shop(seed)
    dataset = rgsn.from_tables(describe(tables, task))
    trained = rgsn.Predictor.fit(dataset, settings_of(model, dataset))
    if model == "auto":  # on noise, validation may have given the trees no share
        trees = grow_trees(dataset.task, tree_columns(dataset, trained.settings.tricks), 0)
        trained.readout = replace(trained.readout, trees=trees, tree_share=0.5)
    for last in (60 + seed, 200 + seed):
        changed = trained.on(describe(other_future(tables, last, seed), task))
        before, after = trained.at(day(last)), changed.at(day(last))
        same(before.predict(), after.predict())
        same(before.embed(), after.embed())
    node = before.predict()["id"].iloc[-1]
    one, other = before.explain(node), after.explain(node)
    assert one.relations["effect"].abs().max() > 0
    for part, keys in [("relations", ["relation"]), ("neighbours", ["relation", "id"])]:
        frames = (getattr(e, part).sort_values(keys, ignore_index=True) for e in (one, other))
        pd.testing.assert_frame_equal(*frames, atol=1e-4, rtol=1e-3)
    if task != "nodes":  # and the change was one that a later prediction does see
        ids = before.predict()["id"]
        with pytest.raises(AssertionError, match="values are different"):
            same(trained.at(day(239)).embed(ids), changed.at(day(239)).embed(ids))


@pytest.mark.parametrize(
    ("task", "model"), list(zip([*TASKS] * 2, MODELS + MODELS[::-1], strict=True))
)
def test_no_training_step_changes_with_rows_after_validation_begins(task, model):
    tables, fits = shop(7), []
    for each in (tables, other_future(tables, VALID, 7)):
        dataset = rgsn.from_tables(describe(each, task))
        settings = settings_of(model, dataset)
        settings.train.evaluate_every = 2  # so the weights are those of the last step
        fits.append(rgsn.fit(dataset, settings))
    one, other = ((fit.network.state_dict(), fit.weights) for fit in fits)
    assert fits[0].metrics["valid_loss"] != fits[1].metrics["valid_loss"]
    torch.testing.assert_close(one, other, rtol=1e-3, atol=1e-4)


def test_whatever_would_read_the_whole_graph_is_refused():
    description = describe(shop(0), "nodes")
    dataset = rgsn.from_tables(description)
    others = FAMILIES.keys() - {"relational", "fused"}
    for settings in [
        *(Settings(ModelSettings(family=family)) for family in others),
        *(Settings(tricks=Tricks(**{trick: 1})) for trick in ("labels", "paths", "stages")),
        *(Settings(sampler=SamplerSettings(name)) for name in ("full", "cluster", "walk")),
    ]:
        with pytest.raises(SettingError, match="cannot respect time"):
            rgsn.fit(dataset, settings)
    description["relations"] = {"alike": "order/customer/order"}
    with pytest.raises(SettingError, match="alike comes from a pattern"):
        rgsn.fit(rgsn.from_tables(description))
