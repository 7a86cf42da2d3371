from dataclasses import replace

import numpy as np
import pytest
import torch

from rgsn.dataset import Dataset
from rgsn.errors import DataError
from rgsn.graph import heterograph, with_reverses
from tests.graphs import random_dataset, with_task

CITES = ("paper", "cites", "paper")


@pytest.mark.parametrize("bad", [-1, 3, 0.5, np.nan, np.inf])
def test_a_bad_id_never_reaches_dgl(bad):
    with pytest.raises(DataError, match="The targets of cites, row 2"):
        heterograph({"paper": 3}, {CITES: ([0, 1], [2, bad])})


def test_mutual_citations_and_loops_are_not_doubled():
    graph = heterograph({"paper": 3}, with_reverses({CITES: ([0, 1, 1, 2], [1, 0, 2, 2])}))
    assert torch.stack(graph.edges()).T.tolist() == [[1, 0], [0, 1], [2, 1], [1, 2], [2, 2]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda d: {"task": replace(d.task, splits=d.splits | {"test": d.splits["train"][:1]})},
            "more than once",
        ),
        (
            lambda d: {"task": replace(d.task, splits=d.splits | {"valid": d.splits["valid"][:0]})},
            "valid split is empty",
        ),
        (
            lambda d: {"task": replace(d.task, splits=d.splits | {"valid": torch.tensor([40])})},
            "valid split, row 1",
        ),
        (lambda d: {"task": replace(d.task, labels=d.labels - 1)}, "train split's labels"),
        (lambda d: {"task": replace(d.task, labels=d.labels[1:])}, "40 paper nodes, but 39 labels"),
        (lambda d: {"features": {"paper": d.features["paper"][1:]}}, "39 feature rows"),
        (lambda d: {"features": {"paper": d.features["paper"].log()}}, "blank or infinite"),
    ],
)
def test_an_inconsistent_data_set_is_refused(change, message):
    dataset = random_dataset()
    with pytest.raises(DataError, match=message):
        replace(dataset, **change(dataset))


def test_the_fingerprint_follows_the_content_alone():
    dataset = random_dataset(widths={"paper": 3, "field": -5})
    same = replace(Dataset.from_plain(dataset.to_plain()), name="other")
    swapped = dataset.splits | {"valid": dataset.splits["test"], "test": dataset.splits["valid"]}
    others = [
        replace(dataset, topology=random_dataset(seed=1).topology),
        replace(dataset, features=dataset.features | {"paper": dataset.features["paper"] + 1e-9}),
        with_task(dataset, labels=dataset.labels.roll(1)),
        with_task(dataset, splits=swapped),
    ]
    assert same.fingerprint == dataset.fingerprint
    assert len({dataset.fingerprint, *(other.fingerprint for other in others)}) == 5
