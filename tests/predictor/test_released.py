"""Files of release 920d656 still open, and give what they gave."""

import shutil
from dataclasses import asdict, replace
from pathlib import Path

import pandas as pd
import pytest
import torch
from torch.testing import assert_close

import rgsn
from rgsn.cli.main import main
from rgsn.dataset import open_dataset
from rgsn.graph import Block, Schema
from rgsn.infer import infer
from rgsn.models import Layout, Network
from rgsn.ops import Adjacency
from rgsn.paths.features import path_features
from rgsn.settings import config_of
from tests.graphs import random_dataset

SAMPLES = Path(__file__).parents[3] / "shared/released/920d656"


@pytest.mark.skipif(not SAMPLES.exists(), reason="needs the release's sample files")
@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("predict run=runs-rgsn", "rgsn"),
        ("predict run=runs-plus", "plus"),
        ("predict run=runs-rgsn dataset.path=newer/graph.yaml", "rgsn-newer"),
        ("update run=runs-rgsn dataset.path=newer/graph.yaml all=true", "rgsn-newer"),
    ],
)
def test_the_release_s_runs_predict_as_they_did(command, expected):
    shutil.copytree(SAMPLES, ".", dirs_exist_ok=True, copy_function=shutil.copyfile)
    for folder in [Path(), *filter(Path.is_dir, Path().rglob("*"))]:
        folder.chmod(0o755)
    assert main([*command.split(), "out=found.csv"]) == 0
    expected = pd.read_csv(f"expected/{expected}.csv")
    pd.testing.assert_frame_equal(pd.read_csv("found.csv")[list(expected)], expected, atol=1e-5)


def test_a_graph_of_format_1_opens_with_its_task():
    plain = {"name": "g", "origin": "user", "given": {}, "years": None, "features": {}}
    plain |= {"counts": {"v": 3}, "edges": {("v", "e", "v"): (torch.tensor([0]),) * 2}}
    plain |= {"target": "v", "classes": 2, "class_names": ["no", "yes"]}
    plain["splits"] = dict(zip(("train", "valid", "test"), torch.arange(3).split(1), strict=True))
    for labels, name in [(torch.tensor([0, 1, 1]), "classification"), (torch.eye(3, 2), "multi")]:
        stored = {"format": 1, "key": "", "fingerprint": "f", "dataset": plain | {"labels": labels}}
        torch.save(stored, "graph.pt")
        task = open_dataset(Path("graph.pt")).task
        assert (task.name[: len(name)], task.class_names) == (name, ["no", "yes"])
        assert torch.equal(task.labels, labels)


@pytest.mark.parametrize(
    ("norm", "options"),
    [
        (False, {}),
        (True, {"own": "separate", "input_width": 5}),
        (False, {"own": "tied", "within": "sim_attn"}),
        (False, {"across": "sum", "unit": "output"}),
    ],
)
def test_rgsn_plus_of_format_2_gives_the_outputs_of_its_four_step_layer(norm, options):
    """That format held each path as a node type, with an edge from its row to the target's."""
    dataset = random_dataset(dtype=torch.float32)
    settings = rgsn.plus_settings(dataset)
    settings.model = replace(settings.model, **options)
    settings.tricks = replace(settings.tricks, norm=norm, labels=False, degrees=False)
    settings.tricks.path_length, settings.tricks.feature_paths = 2, []
    names, values, _ = path_features(dataset, "paper", settings.tricks)
    features = dict(zip(["paper", *names[1:]], values.unbind(1), strict=True))
    own_row = Adjacency.of_grid(torch.arange(40)[:, None])
    edges = {(name, name, "paper"): own_row for name in features}
    projected = dict.fromkeys(sorted(features), 7) if "input_width" in options else {}
    schema, width = Schema(tuple(features), tuple(edges)), options.get("input_width", 7)
    layout = Layout(schema, {}, projected, width, "paper", 3)
    old = Network(layout, replace(settings.model, family="relational"), settings.tricks).eval()
    for parameter in old.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    graph = rgsn.graph.DeviceGraph(schema, Block(dict.fromkeys(features, 40), edges), features)
    expected = infer(old, graph)

    fields = "schema", "table_rows", "projected_widths", "input_width", "target", "appended"
    layout = {name: asdict(layout)[name] for name in fields}
    layout |= {"classes": 3, "multi_label": False, "side_width": 0, "side_labels": None}
    stored = {"format": 2, "layout": layout, "state": old.state_dict(), "weights": expected.weights}
    torch.save(stored | {"settings": config_of(settings), "plugins": {}, "graph": "g.pt"}, "old.pt")
    network, weights = rgsn.load_checkpoint("old.pt")
    graph = rgsn.build_graph(dataset, settings)
    assert_close(infer(network, graph, weights=weights).logits, expected.logits)
    assert_close(infer(network, graph), expected)
    assert_close(network(graph.full_batch("paper", 1)), expected.logits)
