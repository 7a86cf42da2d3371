"""Runs the GReNN paper's control program, and sets its values beside the paper's Figure 3."""

from pathlib import Path
from typing import NamedTuple

from rgsn.grenn import paper
from rgsn.rewrite import Graph, Rule, TypeGraph, draw

NAMES = {"User": "ABCD", "Post": ("P1", "P2", "P3", "P4")}


class Printed(NamedTuple):
    """A value as the paper's figure prints it."""

    stage: str
    node_type: str
    node: int
    attribute: str
    value: float


PRINTED = (
    Printed("middle", "Post", 0, "weight", 1.1052602669266818),
    Printed("middle", "Post", 1, "weight", 0.3684200889755602),
    Printed("middle", "Post", 2, "weight", 0.9995341044238061),
    Printed("middle", "Engagement", 0, "error", 0.33333496810693597),
    Printed("middle", "Engagement", 1, "error", -0.06666503189306405),
    Printed("middle", "Engagement", 2, "error", -0.26666503189306406),
    Printed("middle", "Engagement", 3, "error", 0.00044371007256560624),
    Printed("middle", "Engagement", 4, "error", 0.10016639127721211),
    Printed("middle", "Engagement", 5, "error", -0.0998336087227879),
    Printed("middle", "Error", 0, "error", 0.8671927035145985),
    Printed("middle", "Error", 0, "delta", 0.0000998716869673455),
    Printed("final", "Post", 3, "weight", 0.7569918244742426),
    Printed("final", "Engagement", 10, "error", -0.019887414661838215),
    Printed("final", "Engagement", 11, "error", 0.1801125853381618),
    Printed("final", "Engagement", 12, "strength", 0.2270975473422728),
)


class Study(NamedTuple):
    """The graphs that the control program passes through."""

    graphs: dict[str, Graph]  # start, middle, final
    cycles: dict[str, int]  # of the training before the middle and the final graph

    def value(self, printed: Printed) -> float:
        """Our result for a value that the paper prints."""
        graph = self.graphs[printed.stage]
        return float(graph.get(printed.node_type, printed.attribute, printed.node))

    def name(self, printed: Printed) -> str:
        """The value's name in the paper's terms, such as `P1.weight`."""
        graph, (_, node_type, node, attribute, _) = self.graphs[printed.stage], printed
        if node_type != "Engagement":
            return f"{NAMES.get(node_type, [node_type])[node]}.{attribute}"
        reader, post = (int(graph.edges(edge)[1][node]) for edge in ("of", "with"))
        observed = graph.get(node_type, "obs", node)
        kind = f"{float(graph.get(node_type, 'strength', node))}" if observed else "inferred"
        return f"({NAMES['User'][reader]}, {NAMES['Post'][post]}, {kind}).{attribute}"

    def report(self) -> str:
        """A table of our values beside the paper's."""
        lines = []
        for stage, cycles in self.cycles.items():
            lines += [f"The {stage} graph, after {cycles} cycles of training"]
            lines += [f"  {'':28}{'ours':>23}{'the paper':>23}"]
            lines += [
                f"  {self.name(printed):28}{self.value(printed)!r:>23}{printed.value!r:>23}"
                for printed in PRINTED
                if printed.stage == stage
            ]
            lines += [""]
        gap = max(abs(self.value(printed) - printed.value) for printed in PRINTED)
        return "\n".join(
            [*lines, f"Largest difference in these {len(PRINTED)} values: {gap:.1e}\n"]
        )

    def figures(self) -> dict[str, TypeGraph | Graph | Rule]:
        """What is drawn, by the name of its file."""
        rules = {f"rule-{rule.name}": rule for rule in paper.RULES}
        return {"types": paper.TYPES, **self.graphs, **rules}

    def draw(self, folder: Path, suffix: str = ".png") -> None:
        """Saves the figures in `folder`."""
        for name, subject in self.figures().items():
            title = f"The {name} graph" if name in self.graphs else None
            draw(subject, folder / f"{name}{suffix}", title, NAMES | {"Error": ["total"]})


def run() -> Study:
    """Runs the paper's program: training, inference, an update, training, inference."""
    graph = paper.start_graph()
    start = graph.copy()
    first = paper.training(graph)
    middle = graph.copy()
    paper.infer(graph)
    paper.update(graph)
    second = paper.training(graph)
    paper.infer(graph)
    graphs = {"start": start, "middle": middle, "final": graph}
    return Study(graphs, {"middle": first, "final": second})
