"""Against numbers from the code that was released with the paper."""

import json
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from rgsn.graph import DeviceGraph
from rgsn.infer import infer
from rgsn.nn import messages
from rgsn.train.build import build_network
from rgsn.train.loss import batch_loss
from rgsn.train.optimizer import Optimizer
from rgsn.train.step import Step
from tests.graphs import RGCN, dataset_of, small_settings

VALUES = json.loads((Path(__file__).parents[1] / "fixtures/authors_values.json").read_text())
CASES = {"rgcn": {"norm": False, **RGCN}, "rgcn_norm": RGCN, "rgsn_norm": {}}
CLOSE = {"atol": 1e-9, "rtol": 0, "check_device": False}


def double(values):
    return torch.tensor(values, dtype=torch.float64)


def by_our_names(stored, schema, table_types):
    named = {f"inputs.table_list.{i}": stored["tables"][t] for i, t in enumerate(table_types)}
    if norm := stored.get("input_norm"):
        named |= {"inputs.norm.weight": norm["gain"], "inputs.norm.bias": norm["bias"]}
    parts = {
        "S": "own.weight",
        "c": "own.bias",
        "gamma": "scale",
        "gain": "norm.weight",
        "bias": "norm.bias",
    }
    for depth, layer in enumerate(stored["layers"]):
        for index, (_, name, _) in enumerate(schema.relations):
            named[f"layers.{depth}.transforms.{index}.weight"] = layer["relations"][name]["W"]
        for index, name in enumerate(schema.node_types):
            for symbol, value in layer["types"][name].items():
                named[f"layers.{depth}.updates.{index}.{parts[symbol]}"] = value
            outgoing = [layer["relations"][relation[1]] for relation in schema.out_of(name)]
            for symbol in outgoing[0].keys() & {"u", "v"}:
                named[f"layers.{depth}.within.{index}.{symbol}"] = [r[symbol] for r in outgoing]
    return {name: double(value) for name, value in named.items()}


def build(case, device):
    edges = {
        (r["source"], r["name"], r["target"]): (r["src"], r["dst"]) for r in VALUES["relations"]
    }
    labels, features = (
        torch.tensor(VALUES["paper_labels"]),
        {"paper": double(VALUES["paper_features"])},
    )
    dataset = dataset_of(VALUES["nodes"], edges, features, labels=labels)
    settings = small_settings(input_width=5, width=4, head=False, **CASES[case])
    graph = DeviceGraph.of(dataset, device)
    network = build_network(dataset, graph, settings).double()
    stored = VALUES["cases"][case]["parameters"]
    network.load_state_dict(by_our_names(stored, graph.schema, network.inputs.table_types))
    return network, graph, dataset.task, labels.to(device), settings


@pytest.mark.parametrize("edge_cost", [0, 1e9], ids=["cheapest order", "transform first"])
@pytest.mark.parametrize("case", CASES)
def test_outputs_and_gradients(case, edge_cost, kernel_device, monkeypatch):
    monkeypatch.setattr(messages, "EDGE_COST", edge_cost)
    (network, graph, task, labels, _), expected = build(case, kernel_device), VALUES["cases"][case]
    batch = graph.full_batch("paper", 2)
    for logits in (network(batch), infer(network, graph).logits):
        assert_close(logits.log_softmax(1), double(expected["paper_log_probabilities"]), **CLOSE)

    loss = batch_loss(network, task, labels, batch, {}, None)
    assert_close(loss, double(expected["loss"]), **CLOSE)
    grads = torch.autograd.grad(loss, list(network.parameters()), materialize_grads=True)
    ours = dict(zip(network.state_dict(), grads, strict=True))
    assert_close(
        ours, by_our_names(expected["gradients"], graph.schema, network.inputs.table_types), **CLOSE
    )


@pytest.mark.parametrize("case", CASES)
def test_five_optimiser_steps(case, device):
    network, graph, task, labels, settings = build(case, device)
    step = Step(network, task, labels, Optimizer(network, settings.optimizer, 5))
    losses = torch.stack([step(graph.full_batch("paper", 2)) for _ in range(5)])
    assert_close(losses, double(VALUES["cases"][case]["trajectory"]), **CLOSE)
