"""Each family of models: the view of the graph that it runs on, and its kind of layer."""

import math
from collections.abc import Callable
from typing import NamedTuple

from rgsn.errors import SettingError
from rgsn.graph import Schema, views
from rgsn.nn import Layer, plugins
from rgsn.nn.across import ACROSS, Across
from rgsn.nn.baselines.gat import GatLayer, HanLayer
from rgsn.nn.baselines.gcn import GcnLayer
from rgsn.nn.baselines.hgt import HgtLayer
from rgsn.nn.baselines.magnn import MagnnLayer
from rgsn.nn.baselines.plain import DenseLayer, SignLayer
from rgsn.nn.layer import RelationalLayer
from rgsn.nn.within import WITHIN, Within
from rgsn.paths.features import path_view
from rgsn.paths.layer import PathLayer
from rgsn.settings import ModelSettings, check_choice


class Slot(NamedTuple):
    """A place in a network for a layer."""

    schema: Schema
    in_width: int
    out_width: int
    last: bool
    norm: bool
    paths: tuple[str, ...] = ()  # as in `Layout`


class Family(NamedTuple):
    """A kind of model. `model.family` chooses one of `FAMILIES`."""

    view: views.View
    layer: Callable[[Slot, ModelSettings], Layer]
    samplers: tuple[str, ...]  # the values of `sampler.name` that it can train with
    activates: bool = True  # whether the network's activation and dropout follow each layer
    gain: float | None = None  # of Xavier's initial weights; None keeps torch's
    squashes_input: bool = False


def _aggregators(model: ModelSettings) -> tuple[type[Within], type[Across]]:
    return (
        plugins.resolve("model.within", model.within, WITHIN, Within),
        plugins.resolve("model.across", model.across, ACROSS, Across),
    )


def _four_steps(slot: Slot, model: ModelSettings) -> Layer:
    parts = *_aggregators(model), slot.norm, model.own, model.unit
    return RelationalLayer(slot.schema, slot.in_width, slot.out_width, *parts)


def _fused(slot: Slot, model: ModelSettings) -> Layer:
    _require(model, "depth", 1)
    within, across = _aggregators(model)
    unit_length = slot.norm or within.unit_length or model.unit == "messages"
    widths = slot.in_width, slot.out_width
    return PathLayer(slot.paths, *widths, model, across, slot.norm, unit_length)


def _dense(slot: Slot, model: ModelSettings) -> Layer:
    hidden = model.head or not slot.last
    return DenseLayer(slot.in_width, slot.out_width, model.batch_norm and hidden)


def _gcn(slot: Slot, model: ModelSettings) -> Layer:
    return GcnLayer(slot.in_width, slot.out_width, model.hops)


def _gat(slot: Slot, model: ModelSettings) -> Layer:
    heads = model.heads if model.head or not slot.last else 1
    return GatLayer(slot.in_width, slot.out_width, heads, model.attention_dropout)


def _han(slot: Slot, model: ModelSettings) -> Layer:
    _require(model, "head", True)
    drops = model.dropout, model.attention_dropout
    return HanLayer(slot.schema, slot.in_width, slot.out_width, model.heads, *drops)


def _magnn(slot: Slot, model: ModelSettings) -> Layer:
    _require(model, "head", True)
    _require(model, "input_width", model.width)
    out_width = None if slot.last else slot.out_width
    return MagnnLayer(slot.schema, slot.in_width, out_width, model.heads, model.attention_dropout)


def _hgt(slot: Slot, model: ModelSettings) -> Layer:
    _require(model, "head", True)
    _require(model, "input_width", model.width)
    return HgtLayer(slot.schema, model.width, model.heads, model.dropout)


def _sign(slot: Slot, model: ModelSettings) -> Layer:
    for option, value in {"head": True, "depth": 1, "input_width": None}.items():
        _require(model, option, value)
    return SignLayer(slot.in_width, slot.out_width, model.hops, model.dropout)


def _require(model: ModelSettings, option: str, value: object) -> None:
    if getattr(model, option) != value:
        spelt = "null" if value is None else str(value).lower()
        raise SettingError(f"{model.name} needs model.{option}={spelt}.")


ROOT_2 = math.sqrt(2)
FAMILIES = {
    "relational": Family(
        views.heterogeneous, _four_steps, ("neighbour", "full", "seeds", "cluster", "walk")
    ),
    "homogeneous": Family(views.homogeneous, _four_steps, ("neighbour", "full", "seeds")),
    "metapath": Family(views.metapath_counts, _four_steps, ("full", "seeds")),
    "fused": Family(path_view, _fused, ("rows", "full")),
    "mlp": Family(views.edgeless, _dense, ("full", "neighbour")),
    "gcn": Family(views.gcn_normalized, _gcn, ("full",), gain=1),
    "sgc": Family(views.gcn_normalized, _gcn, ("full",)),
    "gat": Family(views.gcn_normalized, _gat, ("full", "seeds"), gain=ROOT_2),
    "han": Family(views.metapath_pairs, _han, ("full", "seeds"), activates=False, gain=ROOT_2),
    "magnn": Family(
        views.metapath_instances, _magnn, ("full", "instances"), activates=False, gain=ROOT_2
    ),
    "hgt": Family(views.directed, _hgt, ("budget",), activates=False, squashes_input=True),
    "sign": Family(views.sign_features, _sign, ("neighbour", "full"), activates=False, gain=ROOT_2),
}


def family_of(model: ModelSettings) -> Family:
    """The family that `model.family` names."""
    check_choice("model.family", model.family, FAMILIES)
    return FAMILIES[model.family]
