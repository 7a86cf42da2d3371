import json
from pathlib import Path

import dgl
import pytest
import torch
from torch.testing import assert_close

import rgsn
from rgsn.graph import DeviceGraph
from rgsn.train.build import build_sampler
from scripts import benchmark, importing, peers, updates
from tests.graphs import random_dataset, small_settings
from tests.sampling.test_neighbour import hops_of

pytest.importorskip("torch_geometric")


def test_pyg_is_given_the_very_batches_that_rgsn_trains_on():
    dataset = random_dataset()
    sampler = build_sampler(dataset, DeviceGraph.of(dataset), small_settings())
    batch = sampler.sample(sampler.epoch(torch.Generator())[0])
    nodes, blocks = peers._targets_first(batch)
    assert_close(nodes["paper"][: len(batch.seeds)], batch.seeds.long())
    for (_, edges), (_, expected) in zip(reversed(blocks), hops_of(batch), strict=True):
        given = {
            (r, int(nodes[r[0]][s]), int(nodes[r[2]][t])) for r in edges for s, t in edges[r].T
        }
        assert given == set(expected)


def test_every_contender_runs_and_is_reported(device):
    benchmark.main(["--dataset", "mini-mag", "--steps", "2", f"device={device}"])
    rows = json.loads(Path(f"results/benchmark/mini-mag/{device}.json").read_text())["rows"]
    table = Path(f"results/benchmark/mini-mag/{device}.md").read_text().replace("\\", "")
    assert len(rows) == (6 if device.type == "cpu" else 4)
    assert all(f"| {row['system']} | {row['step_ms']:.1f} |" in table for row in rows)
    assert "generated stand-in" in table


def test_both_readers_are_given_one_graph():
    importing.write_tables(Path(), 2000)
    ours, (theirs,) = rgsn.from_tables("graph.yaml"), dgl.data.CSVDataset(".", verbose=False)
    assert ours.counts == {name: theirs.num_nodes(name) for name in theirs.ntypes}
    distinct = dgl.to_simple(theirs).in_degrees().sort().values
    assert_close(ours.graph.in_degrees(etype="likes").sort().values, distinct)


def test_the_updates_benchmark_changes_the_graph():
    updates.main(["--dataset", "mini-mag"])
    rows = json.loads(Path("results/benchmark/mini-mag/updates-cpu.json").read_text())["rows"]
    one, hundred, hub = (row["recomputed"] for row in rows[2:])
    assert 0 < one < hundred
    assert hub > 4000  # every paper
