"""Tables 1 and 2: a graph's nodes and edges, counted from the loaded data."""

from typing import Any

from rgsn.report.page import NOT_RUN, OURS, PAPER, Grid, Page
from rgsn.report.results import Results

CAPTIONS = {
    "nodes": "Counted from the loaded graph.",
    "edges": "Counted from the loaded graph, without the reverses that training adds.",
}
NOT_LOADED = "The graph has not been loaded, so the only counts are the paper's."


def page(results: Results) -> Page:
    """The table of counts, with the paper's if the graph is the paper's."""
    spec, found, title = results.spec, results.counts, results.data_title
    beside_paper = results.beside_paper
    counts = found.nodes if found else {}
    if found and spec.layout == "edges":
        counts = {" ".join(relation): count for *relation, count in found.edges}
    ours = ["Count", "Features", "Classes"] if spec.layout == "nodes" else ["Count"]
    lines: list[dict[str, Any]] = []
    for name in spec.counts if beside_paper else counts:
        line = {"type": name, "count": counts.get(name, NOT_RUN)}
        if spec.layout == "nodes" and found:
            line["features"] = found.features.get(name, "none")
            line["classes"] = (found.classes or "none") if name == found.target else ""
        elif spec.layout == "nodes":
            line |= {"features": NOT_RUN, "classes": NOT_RUN}
        lines.append(line | ({"paper_count": spec.counts[name]} if beside_paper else {}))
    columns = [("", ["Type"]), (OURS, ours)] + ([(PAPER, ["Count"])] if beside_paper else [])
    rows = [[f"{v:,}" if isinstance(v, int) else v for v in line.values()] for line in lines]
    return Page(
        spec.heading(title).replace(" on ", " of ", 1),
        [Grid(columns, "l" + "r" * (len(ours) + beside_paper), rows)],
        CAPTIONS[spec.layout] if found else NOT_LOADED,
        [],
        [line | {"data": title} for line in lines],
    )
