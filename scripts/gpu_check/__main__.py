"""Runs the GPU tests, trains every row of Tables 3 to 6 briefly, compares a short run with the
CPU's, and times the step, FLAG and evaluation beside stock PyG. It downloads nothing.

It writes results/benchmark/cuda/check.json, and from that the GPU's figures in the docs.
"""

import argparse
import functools
import sys
import time
from pathlib import Path

from rgsn.device import choose_device
from rgsn.errors import SettingError
from scripts.benchmark import headlines, page
from scripts.benchmark.__main__ import SUITES
from scripts.gpu_check import parts
from scripts.gpu_check.processes import Outcome, run_together

CPU_RESULT = Path("runs/gpu-check-on-cpu.json")  # apart from results/, where it could mislead
# The parts of a stage run side by side, until this share of the time is gone. Timing runs alone.
STAGES = [
    (
        0.55,
        {
            "tests": parts.run_tests,
            "rows": parts.train_rows,
            "agreement": parts.compare_with_cpu,
            "data": parts.build_timed_graph,
        },
    ),
    (1.0, {"timing": parts.time_all}),
]
OVERHEAD = 20  # seconds, for starting Python and writing the result
# A fork starts sooner, but cannot use CUDA.
START_METHODS = {"cpu": "fork", "cuda": "spawn"}


def main(argv: list[str] | None = None) -> int:
    """Returns 0 if every part passed."""
    started, arguments = time.monotonic(), _parser().parse_args(argv)
    if arguments.page_only:
        headlines.publish(page.RESULTS, list(SUITES))
        return 0
    try:
        device = choose_device(arguments.device)
    except SettingError as error:
        sys.exit(f"{error}\nWith --device cpu the check itself is tried, at a small size.")
    on_gpu = device.type == "cuda"
    path = page.RESULTS / page.GPU_CHECK if on_gpu else CPU_RESULT
    outcomes: dict[str, Outcome] = {
        name: {"state": "not run", "seconds": 0, "cases": []}
        for _, stage in STAGES
        for name in stage
    }
    for share, stage in STAGES:
        limit = started + share * (60 * arguments.minutes - OVERHEAD) - time.monotonic()
        print(f"Running {', '.join(stage)} on {device}, for at most {limit:.0f} s.", flush=True)
        bound = {name: functools.partial(part, device) for name, part in stage.items()}
        outcomes |= run_together(dict(bound), limit, START_METHODS[device.type])
        page.store_check(path, outcomes, device)
    print("", *page.check_tables(outcomes), "", sep="\n")
    if on_gpu and headlines.PAGE.exists():
        headlines.publish(page.RESULTS, list(SUITES))
    print(f"Written to {path}." + ("" if on_gpu else " This ran on a CPU: it is no GPU result."))
    return int(any(outcome["state"] != "passed" for outcome in outcomes.values()))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("make gpu-check", description=__doc__)
    parser.add_argument("--device", default="cuda", help="cuda, cuda:N, or cpu for a small trial")
    parser.add_argument("--minutes", type=float, default=8, help="the time limit (default: 8)")
    parser.add_argument(
        "--page-only", action="store_true", help="only write the pages from the stored result"
    )
    return parser


if __name__ == "__main__":
    sys.exit(main())
