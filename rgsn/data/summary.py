"""What a data set was understood to hold, in words."""

from collections.abc import Iterator, Sequence

import torch

from rgsn.graph import Dataset
from rgsn.graph.dataset import labelled
from rgsn.graph.schema import REVERSE

SHOWN = 12  # classes, and columns of each kind


def summary(dataset: Dataset) -> str:
    title = f"{dataset.name} ({dataset.origin}), fingerprint {dataset.fingerprint[:12]}"
    parts = _nodes(dataset), _edges(dataset), _task(dataset), _splits(dataset)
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
            "no features, so each learns its own" if rows is None else f"{rows.shape[1]:,} features"
        )
        yield _line(count, f"{name}: {inputs}; {count - int(linked[name].sum()):,} isolated")
        columns: dict[str, list[str]] = {}
        for fitted in dataset.encoders.get(name, []):
            size = fitted.get("vocabulary", fitted.get("centre"))
            note = f" ({len(size):,})" if isinstance(size, list) else " (gaps)" * fitted["gaps"]
            columns.setdefault(fitted["kind"], []).append(fitted["column"] + note)
        yield from (f"{'':16}{kind}: {_some(names)}" for kind, names in columns.items())


def _edges(dataset: Dataset) -> Iterator[str]:
    yield "Edges; training also follows each backwards"
    for (source, name, target), (sources, _) in dataset.given_edges().items():
        mirrored = (target, REVERSE + name, source) in dataset.schema.relations
        one_way = not (mirrored or (source, name, target) in dataset.given)
        yield _line(len(sources), f"{source} {name} {target}" + " (this way only)" * one_way)


def _task(dataset: Dataset) -> Iterator[str]:
    labels, names = dataset.labels, dataset.class_names or range(dataset.classes)
    yield (
        f"Task: {dataset.classes} classes of {dataset.target}"
        + ", several each" * dataset.multi_label
    )
    if dataset.multi_label:
        sizes = (labels == 1).sum(0)
    else:
        sizes = labels[labels >= 0].bincount(minlength=dataset.classes)
    order = sizes.argsort(descending=True, stable=True).tolist()
    yield from (_line(int(sizes[index]), str(names[index])) for index in order[:SHOWN])
    if rest := order[SHOWN:]:
        yield _line(int(sizes[rest].sum()), f"in {len(rest):,} smaller classes")


def _splits(dataset: Dataset) -> Iterator[str]:
    yield "Split"
    yield from (_line(len(ids), split) for split, ids in dataset.splits.items())
    known = int(labelled(dataset.labels.numpy()).sum())
    unused = known - sum(map(len, dataset.splits.values()))
    for count, text in [(unused, "in no split"), (len(dataset.labels) - known, "without a label")]:
        yield from [_line(count, text)] if count else []
