"""`make gpu-check` runs whole on a CPU, survives its parts, and shows only a GPU's figures."""

import json
import os
import time
from pathlib import Path

import pytest
import torch

from scripts.benchmark import headlines, page
from scripts.gpu_check import __main__ as gpu_check
from scripts.gpu_check import parts
from scripts.gpu_check.processes import attempt, run_together
from tests.processes import Process

STORED = page.RESULTS / page.GPU_CHECK
PARTS = {
    "rows": {"state": "failed", "seconds": 3.2, "cases": [{"name": "HGT", "error": "OOM"}]},
    "timing": {
        "state": "timed out",
        "seconds": 9,
        "cases": [
            {"name": "a", "rows": [{"work": "step", "system": "rgsn", "seconds": 0.002}]},
            {"name": "b", "rows": [{"work": "step", "system": "PyG", "seconds": 0.008}]},
            {"name": "c", "rows": [{"work": "FLAG", "system": "PyG", "seconds": 0.03}]},
        ],
    },
}


@pytest.fixture(autouse=True)
def blank_page():
    headlines.PAGE.parent.mkdir()
    headlines.PAGE.write_text(f"{headlines.BEGIN}\n{headlines.END}")


def gpu_section():
    assert gpu_check.main(["--page-only"]) == 0
    return headlines.ALL_TABLES.read_text().partition("## On a CPU")[0]


def test_the_whole_check_passes_on_a_cpu_and_leaves_a_gpu_s_result_alone():
    pytest.importorskip("torch_geometric")
    page.store_check(STORED, PARTS, torch.device("cuda"))
    before = STORED.read_text(), headlines.PAGE.read_text()
    assert "no GPU result" in Process(gpu_check.main, ["--device", "cpu"]).succeeds().out
    assert (STORED.read_text(), headlines.PAGE.read_text()) == before
    result = json.loads(gpu_check.CPU_RESULT.read_text())
    assert (result["format"], result["device"]) == (1, "cpu")
    assert {part["state"] for part in result["parts"].values()} == {"passed"}
    assert len(result["parts"]["rows"]["cases"]) == 10 + 7 + 6 + 2 * 8
    rows = [row for case in result["parts"]["timing"]["cases"] for row in case["rows"]]
    compared = [work for work, systems in page.by_work(rows).items() if page.gain(systems)]
    assert {"R-GSN(2+), tiny", "R-GSN(3+), with FLAG, tiny", "exact evaluation, tiny"} <= {
        *compared
    }


def test_the_page_shows_a_gpu_s_result_and_no_other():
    assert "Not measured." in gpu_section()
    page.store_check(STORED, PARTS, torch.device("cpu"))
    assert "Not measured." in gpu_section()
    page.store_check(STORED, PARTS, torch.device("cuda"))
    section = gpu_section()
    assert "Not measured." not in section
    for line in [
        "| rows | failed | 0 of 1 | 3 |",
        "| timing | timed out | 3 of 3 | 9 |",
        "- Failed: `HGT`",
        "| step | 2.00 ms | 8.00 ms | **4.0×** |",
        "| FLAG |  | 30.0 ms |  |",
    ]:
        assert line in section
    STORED.write_text('{"format": 2}')
    with pytest.raises(SystemExit, match="has format 2"):
        gpu_section()


def test_without_a_gpu_the_check_does_not_fall_back_to_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit, match="sees no GPU"):
        gpu_check.main([])
    assert not Path("results").exists()


def each_kind_of_part():
    def ending_in(end):
        def part(report):
            for name, work in {"first": lambda: None, "second": end, "third": lambda: None}.items():
                with attempt(name, report):
                    work()

        return part

    ends = {
        "passed": lambda: None,
        "failed": lambda: 1 / 0,
        "crashed": lambda: os._exit(139),
        "timed out": lambda: time.sleep(100),
    }
    outcomes = run_together({name: ending_in(end) for name, end in ends.items()}, 3, "fork")
    assert [outcome["state"] for outcome in outcomes.values()] == list(ends)
    assert [len(outcome["cases"]) for outcome in outcomes.values()] == [3, 3, 1, 1]
    assert outcomes["failed"]["cases"][1]["error"] == "ZeroDivisionError: division by zero"
    assert run_together({"idle": lambda report: None}, 60, "fork")["idle"]["state"] == "failed"


def test_a_part_that_fails_crashes_or_hangs_costs_no_other():
    Process(each_kind_of_part).succeeds()


@pytest.mark.parametrize(("last", "passes"), [(1.01, True), (1.1, False), (torch.nan, False)])
def test_a_loss_that_strays_from_the_cpu_s_fails(last, passes, monkeypatch):
    losses, cases = iter([torch.ones(2), torch.tensor([1, last])]), []
    monkeypatch.setattr(parts, "STEP_VARIANTS", {"plain": ""})
    monkeypatch.setattr(parts, "_losses", lambda *_: next(losses))
    parts.compare_with_cpu(torch.device("cpu"), cases.append)
    assert ["error" not in case for case in cases] == [passes]


def run_a_broken_test_file():
    parts.TESTS, cases = Path("broken").absolute(), []
    (parts.TESTS / "ops").mkdir(parents=True)
    (parts.TESTS / "ops/test_sampling.py").write_text("import no_such_package")
    parts.run_tests(torch.device("cpu"), cases.append)
    assert ["no_such_package" in case["error"] for case in cases] == [True, False]


def test_a_test_file_that_cannot_be_imported_fails_the_check():
    Process(run_a_broken_test_file).succeeds()


def test_the_gpu_tests_are_found():
    names = {path.name for path in parts.gpu_test_files()}
    assert {"test_host.py", "test_sparse.py", "test_step.py", "test_launch.py"} <= names
    assert "test_gpu_check.py" not in names
