import getpass
import json
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import rgsn
from rgsn.errors import DataError
from rgsn.graph import DeviceGraph
from rgsn.infer import infer
from rgsn.records import Record
from rgsn.runs import provenance
from tests.graphs import random_dataset, small_settings, with_task


@pytest.fixture
def dataset():
    return random_dataset(dtype=torch.float32, widths={"paper": 4, "field": -9})


@pytest.fixture
def finished(dataset):
    return rgsn.run(dataset, small_settings(), "runs")


def test_a_run_leaves_its_record_checkpoint_and_log(finished, dataset, tmp_path):
    assert {path.name for path in finished.folder.iterdir()} == {
        "record.json",
        "checkpoint.pt",
        f"graph-{dataset.fingerprint[:16]}.pt",
        "log.txt",
    }
    text = (finished.folder / "record.json").read_text()
    record = json.loads(text)
    assert (record["format"], record["config"]["train"]["epochs"], len(record["history"])) == (
        2,
        2,
        2,
    )
    assert record["provenance"]["data_fingerprint"] == dataset.fingerprint
    assert {"valid_accuracy", "test_accuracy", "test_macro_f1"} <= set(record["metrics"])
    assert (record["task"]["name"], record["baseline"]) == (
        "classification",
        dataset.task.baseline(),
    )
    assert Record.read(finished.folder / "record.json") == finished.record
    for private in (
        str(tmp_path),
        str(provenance.PACKAGE),
        f'"{socket.gethostname()}"',
        f'"{getpass.getuser()}"',
        '"/',
    ):
        assert private not in text


def test_the_checkpoint_gives_the_recorded_scores_on_the_cpu(dataset, device):
    done = rgsn.run(dataset, small_settings(device=device), "runs")
    network, weights = rgsn.load_checkpoint(done.folder / "checkpoint.pt")
    test, calibrated = dataset.splits["test"], rgsn.Predictor.load(done.folder, "cpu").task
    scores = calibrated.score(
        infer(network, DeviceGraph.of(dataset), test, weights).logits, dataset.labels[test]
    )
    assert scores["loss"] == pytest.approx(
        done.record.metrics["test_loss"], rel=1e-2 if device.type == "cuda" else 1e-6
    )
    assert sum(parameter.numel() for parameter in network.parameters()) == done.record.parameters


def test_a_run_is_reused_only_with_the_same_settings_data_and_code(finished, dataset, monkeypatch):
    assert rgsn.run(dataset, small_settings(), "runs") == finished._replace(reused=True)
    relabelled = with_task(dataset, labels=dataset.labels.roll(1))
    others = [
        rgsn.run(dataset, replace(small_settings(), seed=1), "runs"),
        rgsn.run(dataset, small_settings(width=4), "runs"),
        rgsn.run(relabelled, small_settings(), "runs"),
    ]
    monkeypatch.setattr(provenance, "SOURCE_HASH", "edited")
    others.append(rgsn.run(dataset, small_settings(), "runs"))
    assert not any(other.reused for other in others)
    assert [other.record.recipe == finished.record.recipe for other in others] == [
        True,
        False,
        False,
        False,
    ]


def test_the_source_hash_covers_everything_that_trains():
    hashed = {path for files in provenance.TRAINING_CODE for path in provenance.PACKAGE.glob(files)}
    left_out = {
        path.relative_to(provenance.PACKAGE).parts[0]
        for path in set(provenance.PACKAGE.rglob("*.py")) - hashed
    }
    packages = "cli data drawing grenn install predictor report rewrite runs"
    modules = "api dataset device errors files identity metric outputs records spreadsheet"
    modules += " environment lazy __init__ __main__"
    assert left_out <= {*packages.split(), *(f"{name}.py" for name in modules.split())}


def test_a_run_kept_without_weights_is_trained_again_when_they_are_wanted(dataset):
    first = rgsn.run(dataset, small_settings(), "runs", checkpoint=False)
    assert not (first.folder / "checkpoint.pt").exists()
    second = rgsn.run(dataset, small_settings(), "runs")
    assert (second.folder, second.record.metrics) == (first.folder, first.record.metrics)
    assert (second.folder / "checkpoint.pt").exists()


def test_a_run_that_fails_while_saving_is_not_finished(dataset, monkeypatch):
    def full_disk(_, file):
        file.write(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(torch, "save", full_disk)
    with pytest.raises(OSError, match="No space"):
        rgsn.run(dataset, small_settings(), "runs")
    assert [path.name for path in Path("runs/toy").glob("*/*")] == ["log.txt"]


def test_peak_memory_is_not_inherited_from_the_launching_process():
    ballast = torch.ones(2**28)
    program = "from rgsn.runs.provenance import _host_peak; print(_host_peak())"
    assert 0 < int(subprocess.check_output([sys.executable, "-c", program])) < ballast.nbytes


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


@pytest.mark.parametrize("damage", ["cut", "flipped", "code", "newer"])
def test_a_bad_checkpoint_is_refused_by_name(finished, damage):
    path = finished.folder / "checkpoint.pt"
    content, stored = path.read_bytes(), torch.load(path)
    if damage == "cut":
        path.write_bytes(content[: len(content) // 2])
    elif damage == "flipped":
        at = content.index(stored["state"]["head.weight"].numpy().tobytes())
        path.write_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
    else:
        torch.save(stored | ({"weights": Trap()} if damage == "code" else {"format": 99}), path)
    with pytest.raises(
        DataError, match="newer rgsn" if damage == "newer" else r"checkpoint\.pt is damaged"
    ):
        rgsn.load_checkpoint(path)
    assert not Path("sprung").exists()


@pytest.mark.parametrize("content", ["", "[]", '{"format": 1}', '{"format": 1, "rec'])
def test_a_damaged_record_is_refused_by_name(finished, dataset, content):
    (finished.folder / "record.json").write_text(content)
    with pytest.raises(DataError, match=r"record\.json is damaged"):
        rgsn.run(dataset, small_settings(), "runs")


def test_the_batched_protocol_changes_scores_but_not_training(dataset):
    settings = small_settings(epochs=1)
    whole = rgsn.fit(dataset, settings)
    settings.evaluation.protocol, settings.evaluation.batch_size = "batched", 3
    batched = rgsn.fit(dataset, settings)
    assert_close(batched.network.state_dict(), whole.network.state_dict(), atol=0, rtol=0)
    assert batched.metrics["test_loss"] != whole.metrics["test_loss"]
