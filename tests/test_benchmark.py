"""The benchmark compares like with like, and its page shows what it measured. Nothing is timed."""

import functools
import json
from pathlib import Path

import dgl
import pytest
import torch
from torch.testing import assert_close

import rgsn
from rgsn import ops
from rgsn.cli.main import main
from rgsn.graph import DeviceGraph
from rgsn.settings import SamplerSettings
from rgsn.train.build import build_sampler
from scripts.benchmark import __main__ as benchmark
from scripts.benchmark import (
    commands,
    graphs,
    harness,
    headlines,
    inference,
    kernels,
    loading,
    models,
    page,
    rewriting,
    training,
    updates,
)
from scripts.benchmark.graphs import Job
from scripts.benchmark.harness import CPU, OURS, Entry, Suite
from scripts.benchmark.peers import libraries
from scripts.benchmark.peers.batches import targets_first
from scripts.benchmark.peers.twin import Twin
from tests.graphs import RGCN, network_on, random_dataset, small_settings
from tests.processes import start_server
from tests.sampling.test_neighbour import hops_of

pytest.importorskip("torch_geometric")
ROOT = Path(__file__).parents[1]
PEERS = [libraries.DGL, libraries.PYG, libraries.SPARSE]


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    monkeypatch.setattr(harness, "BUDGET", 0)
    monkeypatch.setattr(training, "LONGEST", 0)


def run(entries, device=CPU):
    return [row for entry in entries for row in harness.measure_here(entry, str(device))]


def twin_of(network, library, dataset, graph, settings):
    """With the network's weights outside its layers."""
    twin = Twin(library, dataset, graph, settings)
    twin.head, twin.norm = network.head, network.inputs.norm or twin.norm
    for name, table in network.inputs.tables.items():
        twin.tables[name].weight = table
    return twin


def assert_same_logits(twin, library, network, dataset, graph, settings):
    draws = build_sampler(dataset, graph, settings)
    batch = draws.sample(draws.epoch(torch.Generator())[0])
    nodes, hops = targets_first(batch, graph)
    logits = twin(nodes, list(map(library.convert, hops)))
    assert_close(logits, network(batch), atol=1e-4, rtol=1e-4)


def test_peers_are_given_the_very_batches_that_rgsn_trains_on():
    dataset = random_dataset()
    sampler = build_sampler(dataset, graph := DeviceGraph.of(dataset), small_settings())
    batch = sampler.sample(sampler.epoch(torch.Generator())[0])
    nodes, hops = targets_first(batch, graph)
    assert_close(nodes["paper"][: len(batch.seeds)], batch.seeds.long())
    for hop, (_, expected) in zip(reversed(hops), hops_of(batch), strict=True):
        given = {
            (r, int(nodes[r[0]][s]), int(nodes[r[2]][t]))
            for r in hop.pairs
            for s, t in hop.pairs[r].T
        }
        assert given == set(expected)


@pytest.mark.parametrize("peer", PEERS)
@pytest.mark.parametrize("sampler", ["neighbour", "full", "seeds"])
def test_a_peer_s_r_gcn_is_rgsn_s(peer, sampler):
    dataset, library = random_dataset(dtype=torch.float32), libraries.library_of(peer)
    settings = small_settings(norm=False, sampler=SamplerSettings(sampler, 8, [3, 2]), **RGCN)
    network, graph = network_on(dataset, settings, dtype=torch.float32)
    twin = twin_of(network, library, dataset, graph, settings)
    for ours, theirs in zip(network.layers, twin.layers, strict=True):
        theirs.roots.update(
            zip(graph.schema.node_types, (u.own for u in ours.updates), strict=True)
        )
        for transform, weight in zip(ours.transforms, theirs.messages.parameters(), strict=True):
            weight.data = transform.weight.T if peer == libraries.DGL else transform.weight
    assert_same_logits(twin, library, network, dataset, graph, settings)


FOUR_STEPS = {
    "R-GSN": {},
    "GSN": {"across": "sum", "own": "tied", "input_norm": False},
    "M-GSN": {"norm": False, "within": "sim", "own": "none", "unit": "output"},
}


@pytest.mark.parametrize("peer", PEERS)
@pytest.mark.parametrize("model", FOUR_STEPS)
def test_a_peer_s_four_steps_are_rgsn_s(peer, model):
    dataset, library = random_dataset(dtype=torch.float32), libraries.library_of(peer)
    settings = small_settings(**FOUR_STEPS[model])
    if library.layer_for(settings) is None:
        assert (peer, model) == (libraries.SPARSE, "M-GSN")
        return
    network, graph = network_on(dataset, settings, dtype=torch.float32)
    twin, schema = twin_of(network, library, dataset, graph, settings), graph.schema
    for ours, theirs in zip(network.layers, twin.layers, strict=True):
        if ours.transforms:
            theirs.transforms = ours.transforms
        for name, within, update in zip(schema.node_types, ours.within, ours.updates, strict=True):
            for relation, u in zip(schema.out_of(name), getattr(within, "u", []), strict=False):
                theirs.directions[schema.relations.index(relation)].data = u
            theirs.roots[name] = update.own
            if update.norm is not None:
                theirs.norms[name], theirs.scales[name] = update.norm, update.scale
    assert_same_logits(twin, library, network, dataset, graph, settings)


SMALL = "model.width=16 model.heads=2 sampler.batch_size=64 sampler.steps=1"
TWINS = {
    "rgsn tricks.flag=true": 3,
    "mgsn dataset.metapaths=[paper/paper]": 2,
    "gcn": 3,
    "gat": 2,
    "han dataset.metapaths=[paper/paper]": 2,
    "magnn dataset.metapaths=[paper/paper]": 1,
    "hgt sampler.hops=1 model.depth=1": 1,
    "mlp": 1,
    "sign": 1,
}


@pytest.mark.parametrize("model", TWINS)
def test_each_twin_trains_on_about_as_many_edges(model, device):
    entries = training.entries("work", Job("tiny", f"model={model} {SMALL}"), PEERS, device)
    ours, *peers = run(entries, device)
    assert len(peers) == TWINS[model] or device.type == "cuda"
    assert [row["edges"] for row in peers] == pytest.approx([ours["edges"]] * len(peers), rel=0.2)
    assert max(ours["profile_ms"].values()) > 0


def test_every_job_s_options_are_valid(monkeypatch):
    monkeypatch.setattr(graphs.jobs, "load", lambda config: None)
    monkeypatch.setattr(graphs, "SHAPES", dict.fromkeys(graphs.SHAPES, lambda: None))
    entries = [*models.steps(torch.device("cuda")), *models.shapes(CPU), *models.others(CPU)]
    jobs = {a for entry in entries for a in entry.measure.args if isinstance(a, Job)}
    names = {job.load()[1].model.name for job in jobs if "plus" not in job.options}
    offered = {path.stem for path in ROOT.glob("conf/model/*.yaml")}
    assert names == offered - {"rgcn", "rgsn-plus", "auto"}  # auto's network is rgsn-plus


def test_each_prediction_has_its_peers(monkeypatch, device):
    monkeypatch.setattr(inference, "JOBS", {"tiny": Job("tiny", "model=rgsn")})
    monkeypatch.setattr(inference, "PROBED", ())
    works = page.by_work(run(inference.entries(device), device))
    assert [len(systems) for systems in works.values()] == (
        [3, 3, 2] * 2 if device == CPU else [2, 2, 1] * 2
    )


def test_the_plain_probe_scores_as_rgsn_s():
    labels = torch.arange(120) % 3
    embeddings = torch.randn(120, 5) + labels[:, None]
    assert inference.svm_scores(embeddings, labels) == pytest.approx(
        inference.plain_probe(embeddings, labels)
    )


def test_both_readers_are_given_one_graph():
    loading.write_tables(Path(), 2000)
    ours, (theirs,) = rgsn.from_tables("graph.yaml"), dgl.data.CSVDataset(".", verbose=False)
    assert ours.counts == {name: theirs.num_nodes(name) for name in theirs.ntypes}
    distinct = dgl.to_simple(theirs).in_degrees().sort().values
    assert_close(ours.graph.in_degrees(etype="likes").sort().values, distinct)


def test_the_updates_change_the_graph():
    _, _, one, hundred, hub = updates.time_updates(Job("mini-mag"), CPU).values()
    assert 0 < one["recomputed"] < hundred["recomputed"]
    assert hub["recomputed"] > 4000  # every paper


def test_the_engine_and_pandas_come_to_the_same_numbers(monkeypatch):
    monkeypatch.setattr(rewriting, "SIZES", [(2000, "long-tail")])
    monkeypatch.setattr(rewriting, "UPDATES", 1)
    rows = run(rewriting.entries(CPU))
    assert sum("check" in row for row in rows) == 5
    benchmark.check_agreement(rows)
    rows[-1]["check"] *= 1.001
    with pytest.raises(SystemExit, match="different numbers on refit"):
        benchmark.check_agreement(rows)


def test_a_failing_command_is_not_timed():
    with pytest.raises(commands.subprocess.CalledProcessError):
        commands.time_commands(["work"], commands.Sequence(["rgsn no-such-command"]), CPU)


@pytest.mark.parametrize("sequence", [commands.with_tables(2000), commands.with_engagements(2000)])
def test_the_timed_commands_work_on_their_files(sequence):
    sequence.prepare(Path())
    assert {main(command.split()[1:]) for command in sequence.commands} == {0}


def test_a_suite_s_figures_reach_the_page(monkeypatch):
    def entry(system, seconds):
        return Entry("work", system, lambda device: {"work": {"seconds": seconds}})

    entries = [entry(OURS, 0.0021), entry("slow", 30.0), entry("fast", 0.0105)]
    monkeypatch.setattr(benchmark, "SUITES", {"toy": Suite("A toy", lambda device: entries)})
    monkeypatch.setattr(benchmark, "measure_in_process", lambda entry, device: run([entry]))
    Path("docs").mkdir()
    Path("docs/speed.md").write_text(f"before\n{headlines.BEGIN}\nstale\n{headlines.END}\nafter\n")
    shown = [headlines.Headline("Some work", device, "toy", "work") for device in ("cuda", "cpu")]
    monkeypatch.setattr(headlines, "HEADLINES", shown)
    benchmark.main(["--device", "cpu"])
    assert "| work | 2.10 ms | 30.0 s | 10.5 ms | **5.0×** |" in headlines.ALL_TABLES.read_text()
    text = Path("docs/speed.md").read_text()
    assert "| Some work | GPU | not measured |  |  |" in text
    assert "| Some work | CPU | 2.10 ms | fast, 10.5 ms | **5.0×** |" in text
    assert (text[:6], "stale" in text, text[-6:]) == ("before", False, "after\n")
    assert len(json.loads(Path("results/benchmark/cpu/toy.json").read_text())["rows"]) == 3
    assert Path("results/benchmark/cpu/chart.png").exists()


def test_a_peer_that_fails_is_reported_and_passed_over():
    start_server()  # or the benchmark would start it, without the imports that later tests need
    entry = Entry("work", "peer", functools.partial(divmod, 1), huge_pages=False)
    rows = [
        {"work": "work", "system": OURS, "seconds": 1.0},
        *harness.measure_in_process(entry, CPU),
    ]
    assert page.table(rows)[-1] == "| work | 1.00 s | failed |  |"


def test_the_committed_page_shows_the_committed_measurements():
    stored = ROOT / page.RESULTS, list(benchmark.SUITES)
    assert headlines.summary(*stored) in (ROOT / headlines.PAGE).read_text()
    assert page.all_tables(*stored) == (ROOT / headlines.ALL_TABLES).read_text()


def test_launches_and_bytes_are_counted_without_a_gpu():
    x, weight, norm = torch.ones(1000, 64), torch.ones(64, 32), torch.nn.LayerNorm(64)
    rows = torch.arange(10, dtype=torch.int32)
    with kernels.counting() as counted:
        ops.gather_scaled(x, rows, None, 0.0, norm).rows.view(10, 64) @ weight
    # Ten ids, rows, results and their factors; then the product's two inputs and its result.
    values = (10 + 640 + 640 + 10) + (640 + 64 * 32 + 320)
    assert (counted.launches, counted.bytes) == (2, 4 * values)
