import sys
from pathlib import Path

import numpy as np
import pytest

import rgsn
from rgsn.cli.main import main
from rgsn.errors import SettingError
from tests import archives

RNG = np.random.default_rng(0)
ENDS, FEATURES = RNG.integers(30, size=(2, 80)), RNG.normal(size=(30, 4)).astype(np.float32)
LABELS = (np.arange(30) % 3)[:, None]
SPLITS = {"train": np.arange(20), "valid": np.arange(20, 24), "test": np.arange(24, 29)}


@pytest.mark.parametrize("typed", [False, True])
def test_what_ogb_s_own_saver_writes_loads_by_name(monkeypatch, typed):
    monkeypatch.setitem(sys.modules, "outdated", None)  # no online version check
    from ogb.io import DatasetSaver

    saver, labels = DatasetSaver("ogbn-mine", typed, 1, "saved"), np.where(LABELS < 9, LABELS, 0.0)
    labels[29] = np.nan
    if typed:
        graph = {"edge_index_dict": {("a", "r", "b"): ENDS}, "node_feat_dict": {"b": FEATURES}}
        saver.save_graph_list([graph | {"num_nodes_dict": {"a": 30, "b": 30}}])
    else:
        saver.save_graph_list([{"edge_index": ENDS, "node_feat": FEATURES, "num_nodes": 30}])
    saver.save_target_labels({"b": labels} if typed else labels)
    saver.save_split({s: {"b": ids} if typed else ids for s, ids in SPLITS.items()}, "mine")
    Path("data").mkdir()
    Path(saver.dataset_dir).rename("data/ogbn-mine")

    dataset = rgsn.load_dataset("ogbn-mine")
    ((sources, targets),) = dataset.given_edges().values()
    assert set(zip(sources.tolist(), targets.tolist(), strict=True)) == set(map(tuple, ENDS.T))
    assert np.array_equal(dataset.features[dataset.target], FEATURES)
    assert dataset.labels.tolist() == [*LABELS[:29, 0], -1]
    assert dataset.splits["valid"].tolist() == [20, 21, 22, 23]
    assert main(["train", "dataset=ogbn-mine", "train.epochs=1"]) == 0
    with pytest.raises(SettingError, match="not a folder in OGB's format"):
        rgsn.load_dataset("ogbn-yours")


def test_ogbn_proteins_has_several_labels_and_the_means_of_its_edges_features():
    labels, values = RNG.integers(2, size=(30, 112)), RNG.random((80, 8))
    files = {"edge": ENDS.T, "edge-feat": values, "num-node-list": [30], "node-label": labels}
    for name, rows in files.items():
        archives.write_csv(Path(f"data/ogbn-proteins/raw/{name}.csv.gz"), rows)
    for split, ids in SPLITS.items():
        archives.write_csv(Path(f"data/ogbn-proteins/split/species/{split}.csv.gz"), ids)
    dataset = rgsn.load_dataset("ogbn-proteins")
    assert (dataset.task.classes, dataset.labels.tolist()) == (112, labels.tolist())
    assert dataset.task.metrics[0].name == "roc_auc"
    expected = np.concatenate([values[ends == 3] for ends in ENDS]).mean(0)
    np.testing.assert_allclose(dataset.features["node"][3], expected, rtol=1e-5)
