"""Each baseline's layer against DGL's own, or against its equations one edge at a time."""

import math
from types import SimpleNamespace

import dgl
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from rgsn.graph import metapaths, views
from rgsn.nn import Mean, RelationalLayer, Sim, SimAttention, SimNeighbours, Sum
from rgsn.nn.baselines import magnn
from rgsn.nn.baselines.gat import GatLayer, HanLayer
from rgsn.nn.baselines.gcn import GcnLayer
from rgsn.nn.baselines.hgt import HgtLayer
from rgsn.nn.baselines.magnn import MagnnLayer
from tests.graphs import random_dataset
from tests.oracle import instances_of, n

DATASET = random_dataset()
CITATIONS = dgl.remove_self_loop(dgl.graph(DATASET.graph.edges(etype="cites"), num_nodes=40))
PATHS = ("paper/author/paper", "paper/field/paper")


@pytest.fixture(autouse=True, params=[0, 2], ids=["as matrices", "as edges"])
def storage(request, monkeypatch):
    monkeypatch.setattr(metapaths, "DENSE_SHARE", request.param)


def randomised(layer):
    with torch.no_grad():
        for parameter in layer.double().parameters():
            parameter.add_(0.3 * torch.randn_like(parameter))
    return layer


def inputs(width, counts=None):
    counts = counts or {"paper": 40}
    return {
        name: torch.randn(n, width, dtype=torch.float64, requires_grad=True)
        for name, n in counts.items()
    }


def assert_same(ours, expected, layer, x, tolerance=1e-9):
    """Outputs, and the gradients of the inputs and of `layer`'s parameters."""
    push, leaves = torch.randn_like(ours), [*x.values(), *layer.parameters()]
    assert_close(ours, expected, atol=tolerance, rtol=0)
    grads = [torch.autograd.grad(y, leaves, push, materialize_grads=True) for y in (ours, expected)]
    assert_close(*grads, atol=10 * tolerance, rtol=0)


def through(module, parameters, *arguments):
    return torch.func.functional_call(module.double(), parameters, arguments)


@pytest.mark.parametrize("widths", [(6, 3), (3, 6)])
@pytest.mark.parametrize("hops", [1, 2])
def test_gcn_and_sgc(widths, hops):
    layer, x = randomised(GcnLayer(*widths, hops)), inputs(widths[0])
    weight, bias, graph = layer.linear.weight, layer.linear.bias, dgl.add_self_loop(CITATIONS)
    expected = through(
        dgl.nn.SGConv(*widths, hops), {"fc.weight": weight, "fc.bias": bias}, graph, x["paper"]
    )
    if hops == 1:
        expected = through(
            dgl.nn.GraphConv(*widths), {"weight": weight.T, "bias": bias}, graph, x["paper"]
        )
    block = views.gcn_normalized(
        DATASET,
        views.Options(
            "paper",
        ),
    ).whole
    assert_same(layer(block, x)["paper"], expected, layer, x, 1e-5)  # Â is in single precision


def test_graphsage():
    view, x = (
        views.homogeneous(
            DATASET,
            views.Options(
                "paper",
            ),
        ),
        inputs(6),
    )
    layer = randomised(RelationalLayer(view.schema, 6, 4, Mean, Sum, norm=False))
    own = layer.updates[0].own
    parameters = {
        "fc_neigh.weight": layer.transforms[0].weight,
        "fc_self.weight": own.weight,
        "fc_self.bias": own.bias,
    }
    expected = through(dgl.nn.SAGEConv(6, 4, "mean"), parameters, CITATIONS, x["paper"])
    assert_same(layer(view.whole, x)["paper"], expected, layer, x)


def dgl_gat(layer, graph, x):
    parameters = {
        "fc.weight": layer.linear.weight,
        "attn_l": layer.source[None],
        "attn_r": layer.target[None],
        "bias": layer.bias,
    }
    looped = dgl.add_self_loop(dgl.remove_self_loop(dgl.graph(graph.edges(), num_nodes=len(x))))
    return through(
        dgl.nn.GATConv(x.shape[1], *reversed(layer.source.shape)), parameters, looped, x
    ).flatten(1)


def test_gat():
    layer, x = randomised(GatLayer(6, 8, 2, 0.0)), inputs(6)
    ours = layer(
        views.gcn_normalized(
            DATASET,
            views.Options(
                "paper",
            ),
        ).whole,
        x,
    )["paper"]
    assert_same(ours, dgl_gat(layer, CITATIONS, x["paper"]), layer, x)


def semantic_by_the_book(semantic, paths):
    z = torch.stack(paths, 1)
    return (semantic.query(semantic.hidden(z).tanh()).mean(0).softmax(0) * z).sum(1)


def test_han():
    view, x = views.metapath_pairs(DATASET, views.Options("paper", PATHS)), inputs(6)
    layer = randomised(HanLayer(view.schema, 6, 8, 2, 0.0, 0.0))
    graphs = [
        dgl.metapath_reachable_graph(DATASET.graph, list(metapaths.parse(DATASET.schema, p)))
        for p in PATHS
    ]
    paths = [
        F.elu(dgl_gat(gat, graph, x["paper"]))
        for gat, graph in zip(layer.paths, graphs, strict=True)
    ]
    assert_same(
        layer(view.whole, x)["paper"], semantic_by_the_book(layer.semantic, paths), layer, x
    )


def test_gsn_has_one_matrix():
    view, x = (
        views.homogeneous(
            DATASET,
            views.Options(
                "paper",
            ),
        ),
        inputs(6),
    )
    layer, rows = randomised(RelationalLayer(view.schema, 6, 4, SimAttention, Sum, own="tied")), []
    update, h = layer.updates[0], x["paper"]
    for node, z in enumerate(update.own(h)):
        near = h[CITATIONS.predecessors(node)]
        message = n((n(near) @ layer.within[0].u[0]).softmax(0) @ near @ update.own.weight.T)
        rows.append(update.norm(z + update.scale * z.norm() * message))
    assert_same(layer(view.whole, x)["paper"], torch.stack(rows), layer, x)


@pytest.mark.parametrize("within", [Mean, SimNeighbours])
@pytest.mark.parametrize(
    ("unit", "own", "width"),
    [("none", "separate", 4), ("messages", "none", 9), ("output", "separate", 6)],
)
def test_m_gsn_counts_every_instance(within, unit, own, width):
    view, x = views.metapath_counts(DATASET, views.Options("paper", PATHS)), inputs(6)
    layer, messages = (
        randomised(RelationalLayer(view.schema, 6, width, within, Sim, False, own, unit)),
        [],
    )
    for text, transform in zip(PATHS, layer.transforms, strict=True):
        listed, rows = instances_of(DATASET.graph, metapaths.parse(DATASET.schema, text)), []
        for node in range(40):
            ends = x["paper"][[walk[0] for walk in listed if walk[-1] == node]]
            scores = n(ends) @ n(ends.sum(0)) * (within is SimNeighbours)
            rows.append(scores.softmax(0) @ transform(ends))
        messages.append(n(torch.stack(rows)) if unit == "messages" else torch.stack(rows))
    beta = layer.across(torch.stack(messages).mean(1))
    h = layer.updates[0].own(x["paper"]) + beta[0] * messages[0] + beta[1] * messages[1]
    assert_same(layer(view.whole, x)["paper"], n(h) if unit == "output" else h, layer, x)


@pytest.mark.parametrize("fused", [True, False])
def test_magnn(fused, monkeypatch):
    if not fused:  # as on a GPU
        monkeypatch.setattr(magnn, "backend", SimpleNamespace(use_cpu_kernel=lambda _: False))
    texts = ("paper/paper", "paper/author/institution/author/paper")
    view, x = (
        views.metapath_instances(DATASET, views.Options("paper", texts, full_batch=True)),
        inputs(4, DATASET.counts),
    )
    layer, paths = randomised(MagnnLayer(view.schema, 4, 4, 3, 0.0)), []
    turns = dict(zip(layer.edge_types, torch.view_as_complex(n(layer.rotations)), strict=True))
    turns |= {f"rev_{name}": turn.conj() for name, turn in turns.items()}
    for path, attention in zip(view.schema.paths, layer.attention, strict=True):
        received = [[] for _ in range(40)]
        for walk in instances_of(DATASET.graph, path):
            total = torch.view_as_complex(x[path[0][0]][walk[0]].view(2, 2))
            for (_, name, kind), node in zip(path, walk[1:], strict=True):  # RotatE's recurrence
                total = total * turns[name] + torch.view_as_complex(x[kind][node].view(2, 2))
            received[walk[-1]].append(torch.view_as_real(total).flatten() / len(walk))
        encoded = [torch.stack(rows) if rows else x["paper"][:0] for rows in received]
        paths.append(
            torch.stack(
                [
                    F.elu(F.leaky_relu(attention @ e.T, 0.01).softmax(1) @ e).flatten()
                    for e in encoded
                ]
            )
        )
    expected = F.elu(layer.output(semantic_by_the_book(layer.semantic[3], paths)))
    assert_same(layer(view.whole, x)["paper"], expected, layer, x)


def test_magnn_s_kernel_drops_the_attention_that_the_plain_way_drops(monkeypatch):
    options = views.Options("paper", ("paper/author/paper",), full_batch=True)
    view, x = views.metapath_instances(DATASET, options), inputs(4, DATASET.counts)
    layer = randomised(MagnnLayer(view.schema, 4, 4, 3, 0.5))
    torch.manual_seed(0)
    fused = layer(view.whole, x)["paper"]
    monkeypatch.setattr(magnn, "backend", SimpleNamespace(use_cpu_kernel=lambda _: False))
    torch.manual_seed(0)
    assert_same(fused, layer(view.whole, x)["paper"], layer, x)


def hgt_on(years):
    view, x = (
        views.directed(
            DATASET,
            views.Options(
                "paper",
            ),
        ),
        inputs(6, DATASET.counts),
    )
    layer = randomised(HgtLayer(view.schema, 6, 2, 0.0))
    return layer, view.schema, x, layer(view.whole._replace(years=years), x)


def test_hgt():
    years = {name: torch.randint(2010, 2020, (count,)) for name, count in DATASET.counts.items()}
    (layer, schema, x, ours), graph = hgt_on(years), views.directed_graph(DATASET)
    maps, rows = dict(zip(schema.node_types, layer.maps, strict=True)), []
    for node in range(40):
        edges = [
            (i, r[0], int(s))
            for i, r in enumerate(schema.relations)
            if r[2] == "paper"
            for s in graph.predecessors(node, r)
        ]
        query, scores, messages = maps["paper"].query(x["paper"][node]).view(2, 1, 3), [], []
        for index, kind, source in [*edges, (-1, "paper", node)]:
            h = x[kind][source] + layer.time_map(
                layer.time_table[years["paper"][node] - years[kind][source] + 120]
            )
            key, value = maps[kind].key(h).view(2, 1, 3), maps[kind].value(h).view(2, 1, 3)
            scores.append(
                (query * (key @ layer.attention[index])).sum(2, True)
                * layer.prior[index]
                / math.sqrt(3)
            )
            messages.append(value @ layer.message[index])
        update = maps["paper"].output(
            F.gelu((torch.stack(scores).softmax(0) * torch.stack(messages)).sum(0).flatten())
        )
        gate = maps["paper"].gate.sigmoid()
        rows.append(maps["paper"].norm(gate * update + (1 - gate) * x["paper"][node]))
    assert_same(ours["paper"], torch.stack(rows), layer, x)
