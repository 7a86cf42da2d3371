"""The figures that open docs/speed.md, picked from the stored measurements."""

from pathlib import Path
from typing import NamedTuple

from rgsn.files import write_text
from scripts.benchmark import page
from scripts.benchmark.harness import OURS, Timing

BEGIN, END = "<!-- make benchmark writes from here -->", "<!-- to here -->"
PAGE, ALL_TABLES = Path("docs/speed.md"), page.RESULTS / "README.md"
CHECK = "check"  # stands for `make gpu-check` among the suites
DEVICES = {"cuda": "GPU", "cpu": "CPU"}


class Headline(NamedTuple):
    """A row of the opening table: what it is called there, and where it was measured."""

    label: str
    device: str
    suite: str
    work: str


MAG_STEP, MAG_EVALUATION = "R-GSN(2+), synthetic-mag", "exact evaluation, synthetic-mag"
HEADLINES = [
    Headline("An R-GSN step at ogbn-mag's size, beside R-GCN", "cpu", "steps", MAG_STEP),
    Headline("The same on a small graph", "cpu", "steps", "R-GSN(2+), mini-mag"),
    Headline("Exact evaluation at ogbn-mag's size", "cpu", "inference", MAG_EVALUATION),
    Headline("Updating its predictions for a new edge", "cpu", "updates", "one author-paper edge"),
    Headline("75 epochs on IMDB, as a command", "cpu", "commands", "75 epochs on imdb"),
    Headline(
        "Loading ten million edges from CSV", "cpu", "loading", "CSV files with 10,000,000 edges"
    ),
    Headline(
        "As-of features from ten million events",
        "cpu",
        "temporal",
        "10,000,000 events, 1,000,000 examples",
    ),
    Headline(
        "The default model on 200,000 customers (ROC AUC)",
        "cpu",
        "tables",
        "two classes, 200,000 customers",
    ),
    Headline("Learning MovieLens's links (NDCG@20)", "cpu", "links", "train, movielens-directors"),
    Headline(
        "`rgsn predict` on small tables, as a command",
        "cpu",
        "commands",
        "`rgsn predict run=runs`, the default model, 10,000 edges",
    ),
    Headline(
        "Rewriting a million engagements: set-up and a cycle",
        "cpu",
        "rewriting",
        "set-up and first cycle, 1,000,000 even",
    ),
    Headline("An R-GSN step at ogbn-mag's size, beside R-GCN", "cuda", CHECK, MAG_STEP),
    Headline("All 70 runs of Table 4 at that size", "cuda", "table4", "Table 4, 70 runs"),
]


def summary(results: Path, suites: list[str]) -> str:
    """Returns the table of `HEADLINES`, and the hardware behind it."""
    stored, hardware = page.read(results, suites), dict[str, str]()
    if check := page.read_check(results):
        stored["cuda"][CHECK] = check | {"rows": page.check_rows(check["parts"])}
    lines = ["| Work | On | rgsn | Fastest peer | Gain |", "| :-- | :-- | --: | :-- | --: |"]
    for label, device, suite, work in HEADLINES:
        found = stored[device].get(suite)
        systems = page.by_work(found["rows"] if found else []).get(work, {})
        lines.append(f"| {label} | {DEVICES[device]} | {' | '.join(_cells(systems))} |")
        if found:
            hardware.setdefault(device, f"- {DEVICES[device]}: {page.hardware_of(found)}.")
    return "\n".join([*lines, "", *hardware.values()])


def _cells(systems: dict[str, Timing]) -> list[str]:
    if OURS not in systems:
        return ["not measured", "", ""]
    ours, peer, gain = systems[OURS], page.fastest_peer(systems), page.gain(systems)
    if peer is None or gain is None:
        return [page.format_cell(ours), "", ""]
    theirs = f"{peer['system']}, {page.format_cell(peer)}"
    return [page.format_cell(ours), theirs, f"**{page.format_gain(gain)}×**"]


def publish(results: Path, suites: list[str]) -> None:
    """Writes all tables beside the measurements, and the headlines into `PAGE`."""
    write_text(ALL_TABLES, page.all_tables(results, suites))
    before, rest = PAGE.read_text().split(BEGIN)
    write_text(PAGE, f"{before}{BEGIN}\n\n{summary(results, suites)}\n\n{END}{rest.split(END)[1]}")
