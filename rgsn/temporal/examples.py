"""Adding the rows that a timed task needs to its graph: examples, and known outcomes."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from rgsn.dataset import Dataset
from rgsn.graph import AttributedGraph, Relation, Topology
from rgsn.graph.attributed import Earlier, EdgeTable
from rgsn.graph.ids import Ids
from rgsn.tasks import Task
from rgsn.temporal.timing import Seeds, timing_of


def with_examples(dataset: Dataset, seeds: Seeds, task: Task) -> Dataset:
    """`dataset` with `seeds` as its only examples. Each has its entity's id."""
    timing = timing_of(dataset)._replace(at=seeds.at)
    table = EdgeTable(seeds.nodes, torch.arange(len(seeds.nodes)), times=seeds.until)
    ids = Ids.of(dataset.ids[timing.entity].text().take(seeds.nodes.numpy()))
    return replace(
        dataset,
        **_with_rows(dataset, timing.target, timing.example_relation, table),
        ids=dataset.ids | {timing.target: ids},
        timing=timing._asdict(),
        task=replace(task, target=timing.target),
    )


def with_outcomes(
    dataset: Dataset, encoder: dict[str, Any], nodes: Tensor, times: Tensor, x: Tensor
) -> Dataset:
    """`dataset` with a row of features `x` that each of the entities `nodes` gets at `times`."""
    timing = timing_of(dataset)
    name, table = timing.outcome_relation[0], EdgeTable(torch.arange(len(x)), nodes, times=times)
    return replace(
        dataset,
        **_with_rows(dataset, name, timing.outcome_relation, table),
        features=dataset.features | {name: x},
        encoders=dataset.encoders | {name: [encoder]},
    )


def as_of(dataset: Dataset, at: float) -> Dataset:
    """`dataset` with one example, at the time `at`, for each entity that exists by then.

    Where the nodes themselves are the examples, each keeps its own time, so nothing changes.
    """
    if timing_of(dataset).at is None:
        return dataset
    entity = timing_of(dataset).entity
    nodes = torch.arange(dataset.counts[entity])
    if entity in dataset.times:
        nodes = nodes[dataset.times[entity] <= at]
    times = torch.full((len(nodes),), at, dtype=torch.float64)
    moved = with_examples(dataset, Seeds(nodes, times, times), dataset.task.unlabelled(len(nodes)))
    trained = dataset.earlier.dataset if dataset.earlier else dataset
    return replace(moved, earlier=Earlier(trained, torch.full((len(nodes),), -1)))


def as_of_end(dataset: Dataset) -> Dataset:
    """`as_of` the latest time in the data. A graph without times stays as it is."""
    return as_of(dataset, timing_of(dataset).end) if dataset.timing else dataset


def _with_rows(
    graph: AttributedGraph, name: str, relation: Relation, table: EdgeTable
) -> dict[str, Any]:
    """The fields that change when the type `name` gets one node for each edge of `table`."""
    counts = graph.counts | {name: len(table.sources)}
    return {
        "topology": Topology(counts, graph.edges | {relation: table[:2]}),
        "edge_tables": graph.edge_tables | {relation: table},
        "times": graph.times | {name: table.times},
    }
