"""The page's sections: what each one shows, where it is listed, and its lasting address."""

import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rgsn.identity import by_graph
from rgsn.metric import ACCURACY, Metric
from rgsn.records import Record, Statistics
from rgsn.report import cells, effects, scores
from rgsn.report.comparison import Comparison, Design
from rgsn.report.page import Page
from rgsn.report.render import table_page
from rgsn.report.results import ORIGINS, Results
from rgsn.report.scores import Series


class Group(NamedTuple):
    """A part of the overview."""

    key: str
    heading: str
    meaning: str


RUNS = Group("own", "Your runs", "The finished runs in the runs folder, a section for each graph.")
REPRODUCED = Group(
    "reproduced", "Run on the paper's data", "Our scores stand beside the paper's in these."
)
OTHER_DATA = Group(
    "other",
    "Run on other real data",
    "The paper's experiments, but on other data than it ran them on. These are not reproductions.",
)
STAND_IN = Group(
    "stand-in",
    "Run on a generated stand-in",
    "These show that the code runs. Their numbers say nothing about real data.",
)
UNRUN = Group("unrun", "Not run", "The only numbers in these are the paper's own.")
COMPARISONS = Group("own", "Comparisons", "Made by rgsn compare. They are not in the paper.")
GRAPHS = Group("own", "Graphs", "Each graph's types of node and edge.")
GROUPS = [RUNS, REPRODUCED, OTHER_DATA, STAND_IN, UNRUN, COMPARISONS, GRAPHS]


class Section(NamedTuple):
    """One screen of the page."""

    id: str  # made of names alone, so that a link outlives the page that it was copied from
    group: Group
    name: str  # in the menu, before the data set
    dataset: str
    page: Page
    rows: Sequence[Series] = ()
    metric: Metric = ACCURACY  # the one that is shown first
    standing: str = ""  # how a table relates to the paper's
    picture: bytes = b""  # a PNG

    @property
    def records(self) -> list[Record]:
        """The runs of all rows."""
        return [record for row in self.rows for record in row.runs]

    @property
    def status(self) -> str:
        """For the overview: how much was run, and how far that is from the paper."""
        trained, count = [row for row in self.rows if row.runs], len(self.records)
        if not trained:
            return ""
        status = f"{count:,} run{'s' * (count > 1)}"
        if len(trained) < len(self.rows):
            status += f" in {len(trained)} of {len(self.rows)} rows"
        if self.group == RUNS:
            last = max(record.finished for record in self.records)[:16].replace("T", " ")
            status += f", by {self.metric.words}; the last ended {last} UTC"
        gaps = [
            statistics.mean(scores.by_seed(Metric(name), row.runs).values()) - printed[0]
            for row in trained
            for name, printed in row.paper.items()
        ]
        if gaps:
            span = f"{min(gaps):+.1f} to {max(gaps):+.1f}".replace("-", "−")
            status += f", {span} points from the paper"
        return status


def of_table(results: Results) -> Section:
    """One of the paper's tables, listed by what data it ran on."""
    spec, used = results.spec, " and ".join(results.spec.datasets)
    if not results.origins:
        group, standing = UNRUN, f"Every number of {spec.label} here is the paper's."
    elif results.beside_paper:
        group, standing = REPRODUCED, f"This repeats the paper's {spec.label}."
    else:
        group = STAND_IN if "stand-in" in results.origins else OTHER_DATA
        standing = (
            f"This is not a reproduction: the paper's {spec.label} is on {used}, as published."
        )
    address, page = f"{spec.name}/{results.dataset}", table_page(results)
    rows, metric = results.series, results.metric
    return Section(address, group, spec.label, results.dataset, page, rows, metric, standing)


def of_comparison(name: str, comparison: Comparison) -> Section:
    """A comparison that is stored under `name`."""
    graph, page = comparison.graph, effects.page(comparison)
    rows, metric = comparison.series, comparison.metric
    return Section(f"compare/{name}/{graph}", COMPARISONS, name, graph, page, rows, metric)


def of_schema(name: str, counts: Statistics, picture: bytes) -> Section:
    """A graph's picture."""
    title = f"The schema of {name}{ORIGINS.get(counts.origin, '')}"
    page = Page(title, [], "Counted from the loaded graph.", [], [])
    return Section(f"schema/{name}", GRAPHS, "Schema", name, page, picture=picture)


def of_runs(records: list[Record]) -> Iterator[Section]:
    """A section for each version of each graph. Runs from older code get rows of their own."""
    for dataset, named in cells.by_dataset(records).items():
        graphs = by_graph(named)
        for key, runs in graphs.items():
            graph = dataset if len(graphs) == 1 or key.id == dataset else f"{dataset}-{key.id[:8]}"
            for age, (fingerprint, version) in enumerate(cells.by_fingerprint(runs).items()):
                rows, notes = cells.discover(version, by_code=True)
                notes += cells.left_out(version, rows)
                name, address = "Runs", f"runs/{dataset}/{key.id}"
                if age:
                    name, address = "Earlier runs", f"{address}/{fingerprint[:12]}"
                    notes.append("Later runs had another version of this data.")
                section = of_comparison(name, Comparison(Design(name, notes=notes), rows, graph))
                yield section._replace(id=address, group=RUNS)
