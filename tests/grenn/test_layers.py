import pytest
import torch
from hypothesis import given, settings
from torch.testing import assert_close

from rgsn.errors import SettingError
from rgsn.graph import Schema
from rgsn.grenn import LayerRules
from rgsn.nn import Mean, RelationalLayer, Sim, SimAttention, Sum
from tests.graphs import random_dataset
from tests.nn.test_layer import graphs, inputs


@pytest.mark.parametrize(
    "parts",
    [
        (Mean, Sum, False),
        (SimAttention, Sim, True),
        (Mean, Sim, False),
        (SimAttention, Sum, False),
        (Mean, Sum, True),
    ],
    ids=["rgcn", "rgsn", "sim", "attention", "norm"],
)
@settings(max_examples=10)
@given(graph=graphs())
def test_two_layers_as_rules_match_rgsn_nn_in_outputs_and_gradients(parts, graph):
    torch.manual_seed(0)
    layers = [RelationalLayer(Schema.of(graph), *w, *parts).double() for w in ((6, 4), (4, 3))]
    x = {name: rows.requires_grad_() for name, rows in inputs(graph, 6).items()}
    leaves = [*x.values(), *(p for layer in layers for p in layer.parameters())]
    with torch.no_grad():
        for leaf in leaves:
            leaf.add_(0.3 * torch.randn_like(leaf))

    def results(first, second):
        out = second(graph, first(graph, x))
        loss = sum(rows.sin().sum() for rows in out.values())
        return out, torch.autograd.grad(loss, leaves, materialize_grads=True)

    assert_close(results(*map(LayerRules, layers)), results(*layers), atol=1e-9, rtol=0)


def test_the_rules_follow_the_parameters_as_they_are_trained():
    graph = random_dataset().graph
    layer, x = (
        RelationalLayer(Schema.of(graph), 6, 4),
        {k: v.float() for k, v in inputs(graph, 6).items()},
    )
    rules, optimiser = LayerRules(layer), torch.optim.SGD(layer.parameters(), 0.1)
    for _ in range(2):
        rules(graph, x)["paper"].sin().sum().backward()
        optimiser.step()
    assert_close(rules(graph, x), layer(graph, x), atol=1e-4, rtol=0)


def test_other_parts_are_refused():
    with pytest.raises(SettingError, match="Only the parts"):
        LayerRules(RelationalLayer(Schema.of(random_dataset().graph), 6, 6, own="tied"))
