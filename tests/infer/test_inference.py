import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from rgsn.infer import infer, infer_batched, layerwise, local
from rgsn.nn import chunked, streamed
from rgsn.sampling import NeighbourSampler, Request
from tests.graphs import RGCN, network_on, random_dataset, small_settings

MODELS = {
    "rgcn": {"norm": False, **RGCN},
    "rgsn": {},
    "sim-attn": {"across": "sum", "head": False},
    "sim without norm": {"within": "mean", "norm": False},
}
CLOSE = {"atol": 1e-10, "rtol": 0}


def all_neighbours(network, graph, nodes, fanout=-1):
    sampler = NeighbourSampler(graph, "paper", nodes, [fanout] * len(network.layers), len(nodes))
    return sampler.sample(
        Request(nodes.int().to(graph.device), torch.tensor([0], device=graph.device))
    )


@pytest.mark.parametrize("depth", [1, 2, 3])
@pytest.mark.parametrize("model", MODELS)
def test_layerwise_full_batch_and_all_neighbours_agree(model, depth, device):
    network, graph = network_on(
        random_dataset(), small_settings(depth=depth, **MODELS[model]), device
    )
    nodes, exact = torch.tensor([31, 2, 17, 5]), infer(network, graph)
    assert_close(network(graph.full_batch("paper", depth)), exact.logits, **CLOSE)
    for fanout in (-1, 200):
        batch = all_neighbours(network, graph, nodes, fanout)
        assert_close(network(batch, weights=exact.weights), exact.logits[nodes], **CLOSE)
        # Left to itself a batch finds its own SIM weights, and only those can make it differ.
        same = torch.allclose(network(batch), exact.logits[nodes], **CLOSE)
        assert same == (MODELS[model].get("across") == "sum")


@pytest.mark.parametrize("model", ["rgsn", "sim without norm"])
def test_a_widening_layer_s_weights_come_from_narrow_messages(model, device):
    network, graph = network_on(
        random_dataset(), small_settings(depth=1, width=20, **MODELS[model]), device
    )
    batch, nodes = graph.full_batch("paper", 1), torch.tensor([9, 3])
    block, (layer,) = batch.blocks[0], network.layers
    assert not layer.transform(block, network.read(batch)).transformed  # so it can narrow them
    assert_close(infer(network, graph, nodes).logits, network(batch)[nodes], **CLOSE)


@pytest.mark.parametrize("kept", [0, 10**9])
def test_neither_chunks_nor_the_nodes_asked_for_change_a_prediction(kept, device, monkeypatch):
    network, graph = network_on(random_dataset(), small_settings(dropout=0.5), device)
    whole = infer(network, graph)
    monkeypatch.setattr(chunked, "CHUNK_VALUES", 100)
    monkeypatch.setattr(chunked, "KEPT_VALUES", kept)
    assert_close(infer(network, graph), whole, **CLOSE)
    assert_close(infer(network, graph, torch.tensor([9])).logits, whole.logits[[9]], **CLOSE)
    assert_close(infer(network, graph, weights=whole.weights), whole, **CLOSE)


@pytest.mark.parametrize("kept", [0, 10**9])
@pytest.mark.parametrize("width", [3, 12])
@pytest.mark.parametrize("model", MODELS)
def test_a_large_graph_s_way_gives_what_a_small_one_s_does(model, width, kept, monkeypatch):
    settings = small_settings(depth=3, width=width, **MODELS[model])
    settings.tricks.degrees = True
    network, graph = network_on(random_dataset(), settings)
    for projection in network.inputs.summary_maps:
        projection.weight.data.normal_()
    whole, nodes, calls, send = (
        infer(network, graph),
        torch.tensor([9, 3]),
        [],
        streamed.write_means,
    )
    monkeypatch.setattr(streamed, "write_means", lambda *given: calls.append(send(*given)))
    monkeypatch.setattr(streamed, "FEWEST_VALUES", 0)
    monkeypatch.setattr(streamed, "CHUNK_VALUES", 50)
    monkeypatch.setattr(streamed, "FEW_SOURCES", 1.2)
    monkeypatch.setattr(chunked, "KEPT_VALUES", kept)
    assert_close(infer(network, graph), whole, **CLOSE)
    assert_close(infer(network, graph, nodes).logits, whole.logits[nodes], **CLOSE)
    assert_close(infer(network, graph, weights=whole.weights), whole, **CLOSE)
    assert calls


def test_steep_attention_does_not_overflow_on_a_large_graph(monkeypatch):
    network, graph = network_on(random_dataset(), small_settings())
    network.float()
    graph = replace(graph, features={name: x.float() for name, x in graph.features.items()})
    for length in (14.9, 200):
        for within in network.layers[0].within:
            within.u.data *= length / within.u.data.norm(dim=1, keepdim=True)
        with monkeypatch.context() as patch:
            patch.setattr(streamed, "FEWEST_VALUES", 0)
            found = infer(network, graph).logits
        assert_close(found, infer(network, graph).logits, atol=1e-4, rtol=0)


OTHER_VIEWS = {"m-gsn": {"family": "metapath", "within": "sim"}, "side": {"side": True, "depth": 1}}


@pytest.mark.parametrize("model", MODELS | OTHER_VIEWS)
def test_a_few_nodes_are_predicted_from_their_neighbourhood_alone(model, device, monkeypatch):
    settings = small_settings(**(MODELS | OTHER_VIEWS)[model])
    network, graph = network_on(random_dataset(), settings, device)
    whole, nodes = infer(network, graph), torch.tensor([31, 2, 31, 5])
    monkeypatch.setattr(local, "LOCAL_SHARE", 1)
    monkeypatch.setattr(layerwise, "over", None)  # the pass over the whole graph
    few = infer(network, graph, nodes, whole.weights)
    assert_close(few[:2], (whole.logits[nodes], whole.embeddings[nodes]), **CLOSE)


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_the_batched_protocol_is_the_network_on_shuffled_full_neighbourhoods(depth, device):
    network, graph = network_on(random_dataset(), small_settings(depth=depth), device)
    nodes = torch.arange(10, 30)
    logits = infer_batched(network, graph, nodes, batch_size=6, seed=3)
    for places in torch.randperm(20, generator=torch.Generator().manual_seed(3)).split(6):
        assert_close(
            logits[places], network(all_neighbours(network, graph, nodes[places])), **CLOSE
        )


HUB = """
import numpy as np, torch
from rgsn.infer import infer
from rgsn.runs.provenance import peak_memory
from tests.graphs import dataset_of, network_on, small_settings, with_reverses

def peak_after(papers):
    ends = np.arange(papers).repeat(40), np.tile(np.arange(40), papers)
    edges = with_reverses({("paper", "about", "field"): ends})
    dataset = dataset_of({"paper": papers, "field": 40}, edges, {})
    settings = small_settings(input_width=64, width=64)
    network, graph = network_on(dataset, settings, dtype=torch.float32)
    before = peak_memory(graph.device)["host"]
    assert infer(network, graph).logits.isfinite().all()
    return peak_memory(graph.device)["host"] - before

peak_after(10)
print(peak_after(100_000))
"""


def test_memory_stays_bounded_with_hubs_of_100_000_neighbours():
    root = Path(__file__).parents[2]
    growth = int(subprocess.check_output([sys.executable, "-c", HUB], cwd=root))
    one_vector_an_edge = 100_000 * 40 * 64 * 4
    assert 0 < growth < one_vector_an_edge / 3


@pytest.mark.parametrize(
    "model", [{"family": "mlp"}, {"family": "sign", "depth": 1, "input_width": None}]
)
def test_a_model_without_edges_reads_only_the_nodes_asked_for_in_chunks(model, device, monkeypatch):
    network, graph = network_on(random_dataset(), small_settings(**model), device)
    whole, sizes = network(graph.full_batch("paper", len(network.layers))), []
    monkeypatch.setattr(layerwise, "CHUNK_NODES", 3)
    network.layers[0].register_forward_hook(lambda _, __, out: sizes.append(len(out["paper"])))
    nodes = torch.tensor([31, 2, 17, 5])
    assert_close(infer(network, graph, nodes).logits, whole[nodes], **CLOSE)
    assert sizes == [3, 1]
    assert_close(infer(network, graph).logits, whole, **CLOSE)
