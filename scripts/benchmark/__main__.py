"""Times what users call, beside the fastest peers that run, each in a process of its own.

python -m scripts.benchmark [SUITE ...] [--device cpu] [--only TEXT]
"""

import argparse

import numpy as np

from rgsn.device import choose_device
from scripts.benchmark import (
    chart,
    commands,
    headlines,
    inference,
    kernels,
    links,
    loading,
    models,
    page,
    rewriting,
    table4,
    tables,
    temporal,
    updates,
)
from scripts.benchmark.harness import Timing, measure_in_process

SUITES = {
    "steps": models.STEPS,
    "shapes": models.ODD_SHAPES,
    "models": models.OTHERS,
    "inference": inference.INFERENCE,
    "updates": updates.UPDATES,
    "tables": tables.TABLES,
    "loading": loading.LOADING,
    "rewriting": rewriting.REWRITING,
    "links": links.LINK_PREDICTION,
    "temporal": temporal.TEMPORAL,
    "commands": commands.COMMANDS,
    "table4": table4.TABLE4,
    "kernels": kernels.KERNELS,
    "memory": models.MEMORY,
}


def check_agreement(rows: list[Timing]) -> None:
    """Exits if two systems computed different numbers for the same work."""
    for work in {row["work"] for row in rows}:
        checks = {r["system"]: r["check"] for r in rows if r["work"] == work and "check" in r}
        if not np.allclose(values := list(checks.values()), values[:1], rtol=1e-6):
            raise SystemExit(f"The systems came to different numbers on {work}: {checks}.")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("make benchmark", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--only", default="", help="print just the work with this in its name")
    arguments = parser.parse_args(argv)
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"{min(unknown)} is unknown. Choose from: {', '.join(SUITES)}.")
    device = choose_device(arguments.device)
    for name in arguments.suites or SUITES:
        suite, rows = SUITES[name], list[Timing]()
        for entry in suite.entries(device):
            if arguments.only in entry.about:
                rows += (found := measure_in_process(entry, device))
                for row in found:
                    print(f"{row['work']}: {row['system']} {page.format_cell(row)}", flush=True)
        check_agreement(rows)
        if not arguments.only:
            page.store(page.RESULTS / device.type / f"{name}.json", suite.title, rows, device)
            for kind, stored in page.read(page.RESULTS, list(SUITES)).items():
                chart.draw(page.RESULTS / kind / "chart", stored)
            headlines.publish(page.RESULTS, list(SUITES))


if __name__ == "__main__":
    main()
