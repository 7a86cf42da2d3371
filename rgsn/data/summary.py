"""What a data set was understood to hold, in words."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch

from rgsn.dataset import Dataset
from rgsn.graph.schema import reverse_of
from rgsn.tasks import Task
from rgsn.tasks.classes import ClassTask
from rgsn.tasks.links import LinkRanking, LinkTask
from rgsn.temporal.timing import describe_times

SHOWN = 12  # classes, and columns of each kind


def summary(dataset: Dataset) -> str:
    """The text that `rgsn data` prints: nodes, edges, task, split, and what was not used."""
    title = f"{dataset.name} ({dataset.origin}), fingerprint {dataset.fingerprint[:12]}"
    parts = [_nodes(dataset), _edges(dataset), _task(dataset.task), _splits(dataset.task)]
    parts += [iter(describe_times(dataset))] if dataset.timing else []
    parts += [iter(["Notes", *(f"  {note}" for note in dataset.notes)])] if dataset.notes else []
    return "\n\n".join([title, *map("\n".join, parts)])


def _line(count: int, text: str) -> str:
    return f"{count:>12,}  {text}"


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:SHOWN]) + f" and {len(names) - SHOWN:,} more" * (len(names) > SHOWN)


def _nodes(dataset: Dataset) -> Iterator[str]:
    yield "Nodes"
    linked = {name: torch.zeros(count, dtype=torch.bool) for name, count in dataset.counts.items()}
    for (source, _, target), (sources, targets) in dataset.given_edges().items():
        linked[source][sources], linked[target][targets] = True, True
    for name, count in dataset.counts.items():
        rows = dataset.features.get(name)
        inputs = (
            "no features" + ", so each learns its own" * (not dataset.timing)
            if rows is None
            else f"{rows.shape[1]:,} features"
        )
        yield _line(count, f"{name}: {inputs}; {count - int(linked[name].sum()):,} isolated")
        yield from _columns(dataset.encoders.get(name, []))


def _columns(encoders: list[dict[str, Any]]) -> Iterator[str]:
    columns: dict[str, list[str]] = {}
    for fitted in encoders:
        columns.setdefault(fitted["kind"], []).append(_column(fitted))
    yield from (f"{'':16}{kind}: {_some(names)}" for kind, names in columns.items())


def _column(fitted: dict[str, Any]) -> str:
    """An encoder's column, with its width or its cycles, and whether it has gaps."""
    values = fitted.get("vocabulary", fitted.get("centre"))
    width = len(values) if isinstance(values, list) else fitted.get("width")
    details = [f"{width:,}"] if width is not None else fitted.get("cycles", [])
    details = [*details, "gaps"] if fitted.get("gaps") else details
    return fitted["column"] + (f" ({', '.join(details)})" if details else "")


def _edges(dataset: Dataset) -> Iterator[str]:
    yield "Edges; training also follows each backwards"
    for relation, (distinct, _) in dataset.given_edges().items():
        table = dataset.edge_tables.get(relation)
        repeats = len(table.sources) - len(distinct) if table else 0
        two_way = reverse_of(relation) in dataset.schema.relations or relation in dataset.given
        details = " (this way only)" * (not two_way) + f"; {repeats:,} are repeats" * bool(repeats)
        yield _line(len(distinct) + repeats, " ".join(relation) + details)
        yield from _columns(dataset.edge_encoders.get(relation, []))


def _task(task: Task) -> Iterator[str]:
    labels = task.labels[task.is_labelled(task.labels)]
    about = " ".join(task.relation) if isinstance(task, LinkTask) else task.target
    if isinstance(task, LinkRanking):
        ranked = "every target" if task.repeats else "every target but the known ones"
        yield f"Task: the links {about}, ranking {ranked}. Only training links are edges"
        return
    if not isinstance(task, ClassTask):
        yield f"Task: {task.name} on {about}"
        low, middle, high = (
            float(value) for value in (labels.min(), labels.median(), labels.max())
        )
        yield _line(len(labels), f"values from {low:,g} to {high:,g}, with the median {middle:,g}")
        return
    names, several = task.class_names or range(task.classes), labels.dim() == 2
    yield f"Task: {task.classes} classes of {task.target}" + ", several each" * several
    sizes = (labels == 1).sum(0) if several else labels.bincount(minlength=task.classes)
    order = sizes.argsort(descending=True, stable=True).tolist()
    yield from (_line(int(sizes[index]), str(names[index])) for index in order[:SHOWN])
    if rest := order[SHOWN:]:
        yield _line(int(sizes[rest].sum()), f"in {len(rest):,} smaller classes")


def _splits(task: Task) -> Iterator[str]:
    yield "Split"
    yield from (_line(len(ids), split) for split, ids in task.splits.items())
    known = int(task.is_labelled(task.labels).sum())
    unused = known - sum(map(len, task.splits.values()))
    for count, text in [(unused, "in no split"), (len(task.labels) - known, "without a label")]:
        yield from [_line(count, text)] if count else []
