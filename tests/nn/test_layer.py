import dgl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from rgsn.graph import Schema
from rgsn.nn import Mean, RelationalLayer, Sim, SimAttention, Sum, messages
from tests.graphs import random_dataset
from tests.oracle import layer_by_the_book

# Names that would break an nn.ModuleDict.
TYPES = ["train", "a.b", "items"]


def inputs(graph, width):
    return {t: torch.randn(graph.num_nodes(t), width, dtype=torch.float64) for t in graph.ntypes}


@st.composite
def graphs(draw):
    """Any schema: loops, parallel relations, empty relations, types that only send or receive."""
    counts = {name: draw(st.integers(4, 9)) for name in TYPES[: draw(st.integers(1, 3))]}
    ends = st.sampled_from(list(counts))
    relations = draw(st.lists(st.tuples(ends, ends, st.integers(0, 15)), min_size=1, max_size=5))
    edges = {(source, f"r.{i}", target): n for i, (source, target, n) in enumerate(relations)}
    return random_dataset(draw(st.integers(0, 99)), counts, edges, widths={}, reverse=False).graph


@pytest.mark.parametrize("attention", [False, True])
@pytest.mark.parametrize("similarity", [False, True])
@pytest.mark.parametrize("norm", [False, True])
@given(graph=graphs(), widths=st.sampled_from([(6, 3), (3, 6)]), least=st.sampled_from([0, 1e9]))
def test_any_parts_on_any_schema_follow_the_equations(
    attention, similarity, norm, monkeypatch, graph, widths, least
):
    monkeypatch.setattr(messages, "LEAST_SAVING", least)  # 0 lets small relations transform first
    torch.manual_seed(0)
    parts = SimAttention if attention else Mean, Sim if similarity else Sum
    layer, x = (
        RelationalLayer(Schema.of(graph), *widths, *parts, norm).double(),
        inputs(graph, widths[0]),
    )
    ours, expected = (
        layer(graph, x),
        layer_by_the_book(layer, graph, x, attention, similarity, norm),
    )
    assert_close(ours, expected, atol=1e-10, rtol=0)

    def gradients(out):
        loss = sum(rows.sin().sum() for rows in out.values())
        return torch.autograd.grad(loss, list(layer.parameters()), materialize_grads=True)

    assert_close(gradients(ours), gradients(expected), atol=1e-8, rtol=0)


@pytest.mark.parametrize("sampled", [False, True])
def test_rgcn_matches_dgl_s_layers_on_its_graphs_and_blocks(sampled):
    graph = random_dataset().graph
    schema, x = Schema.of(graph), inputs(graph, 6)
    layer = RelationalLayer(schema, 6, 4, Mean, Sum, norm=False).double()
    if sampled:
        seeds = {"paper": torch.tensor([7, 3, 20]), "author": torch.tensor([1, 9])}
        nodes, _, (graph,) = dgl.dataloading.NeighborSampler([2]).sample_blocks(graph, seeds)
        x = {name: x[name][ids] for name, ids in nodes.items()}
    convolutions = {
        name: dgl.nn.GraphConv(6, 4, "right", bias=False).double()
        for _, name, _ in schema.relations
    }
    for convolution, transform in zip(convolutions.values(), layer.transforms, strict=True):
        convolution.weight.data = transform.weight.T
    sums = dgl.nn.HeteroGraphConv(convolutions)(graph, x)

    out = layer(graph, x)
    for name, update in zip(schema.node_types, layer.updates, strict=True):
        own = x[name][: graph.num_dst_nodes(name)]
        assert_close(out[name], update.own(own) + sums.get(name, 0))


def test_a_type_that_only_sends_is_updated_from_its_own_term():
    graph = random_dataset(edges={("author", "writes", "paper"): 30}, reverse=False).graph
    layer, x = RelationalLayer(Schema.of(graph), 6, 6).double(), inputs(graph, 6)
    update = layer.updates[graph.ntypes.index("author")]
    twice = update.norm(update.own(update.norm(update.own(x["author"]))))
    assert_close(layer(graph, layer(graph, x))["author"], twice)
