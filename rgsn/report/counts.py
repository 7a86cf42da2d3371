"""Tables 1 and 2: a graph's nodes and edges, counted from the loaded data."""

from typing import Any

from rgsn.records import Statistics
from rgsn.report.page import NOT_RUN, OURS, PAPER, Grid, Page
from rgsn.report.results import ORIGINS
from rgsn.report.spec import TableSpec

CAPTIONS = {
    "nodes": "Counted from the loaded graph.",
    "edges": "Counted from the loaded graph, without the reverses that training adds.",
}


def page(spec: TableSpec, dataset: str, found: Statistics | None) -> Page:
    beside_paper = dataset in spec.datasets and (found is None or found.origin == "published")
    title = dataset + ORIGINS.get(found.origin if found else "", "")
    counts = {}
    if found:
        counts = (
            found.nodes if spec.layout == "nodes" else {" ".join(r): n for *r, n in found.edges}
        )
    lines: list[dict[str, Any]] = []
    for name in spec.counts if beside_paper else counts:
        line = {"type": name, "count": counts.get(name, NOT_RUN)}
        if spec.layout == "nodes":
            line["features"] = found.features.get(name, "none") if found else NOT_RUN
            line["classes"] = (found.classes if name == found.target else "") if found else NOT_RUN
        lines.append(line | ({"paper_count": spec.counts[name]} if beside_paper else {}))
    ours = [name.title() for name in lines[0] if name not in ("type", "paper_count")]
    columns = [("", ["Type"]), (OURS, ours), *[(PAPER, ["Count"])] * beside_paper]
    rows = [[f"{v:,}" if isinstance(v, int) else v for v in line.values()] for line in lines]
    grid = Grid(columns, "l" + "r" * (len(rows[0]) - 1), rows)
    data = [line | {"data": title} for line in lines]
    return Page(
        spec.heading(title).replace(" on ", " of ", 1), [grid], CAPTIONS[spec.layout], [], data
    )
