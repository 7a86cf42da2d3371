import itertools
from dataclasses import replace

import pytest
import torch

from experiments import readings
from experiments.instances import instance_family, instance_means
from rgsn.graph import metapaths
from rgsn.models.families import FAMILIES
from rgsn.settings import SamplerSettings
from tests.graphs import COUNTS, random_dataset, small_settings


@pytest.mark.parametrize("seed", range(3))
def test_instance_means_are_those_of_the_listed_instances(seed):
    dataset = random_dataset(seed)
    x = {name: torch.randn(n, 3, dtype=torch.float64) for name, n in dataset.counts.items()}
    for path in metapaths.choose(dataset.schema, dataset.target, []).values():
        steps = [torch.stack(dataset.graph.edges(etype=step), 1).tolist() for step in path]
        found = [[] for _ in x[dataset.target]]
        for walk in itertools.product(*steps):
            if all(a[1] == b[0] for a, b in itertools.pairwise(walk)):
                rows = [x[step[2]][edge[1]] for step, edge in zip(path, walk, strict=True)]
                found[walk[-1][1]].append(torch.stack([x[path[0][0]][walk[0][0]], *rows]).mean(0))
        expected = torch.stack([sum(f, torch.zeros(3).double()) / max(len(f), 1) for f in found])
        assert expected.any()
        torch.testing.assert_close(instance_means(dataset.block(), path, x), expected)


@pytest.mark.parametrize("swap", [False, True])
def test_no_test_node_is_left_in_any_split(swap):
    dataset = random_dataset()
    splits = readings.without_test(dataset, swap).splits
    known = torch.cat([dataset.splits["train"], dataset.splits["valid"]])
    assert sorted(torch.cat(list(splits.values())).tolist()) == sorted(known.tolist())
    assert splits["train"].equal(dataset.splits["valid" if swap else "train"])


def test_the_probe_does_not_depend_on_test_labels(monkeypatch):
    dataset = random_dataset(counts=COUNTS | {"paper": 120}, dtype=torch.float32)
    monkeypatch.setitem(FAMILIES, "instances", instance_family(dataset))
    settings = small_settings(norm=False, family="instances", sampler=SamplerSettings("full"))
    labels, test = dataset.labels.clone(), dataset.splits["test"]
    labels[test] = (labels[test] + 1) % dataset.task.outputs
    relabelled = replace(dataset, task=replace(dataset.task, labels=labels))
    first, second = (
        readings.probe(readings.without_test(each), settings) for each in (dataset, relabelled)
    )
    assert first == second
