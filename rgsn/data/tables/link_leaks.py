"""Inputs that would give the held-out links, or their values, away."""

from collections.abc import Collection, Sequence
from typing import cast

import numpy as np
import torch

from rgsn.data.tables.columns import key_of
from rgsn.data.tables.spec import End, Spec
from rgsn.data.tables.times import Links
from rgsn.dataset import Dataset
from rgsn.errors import DataError
from rgsn.graph import Relation
from rgsn.tasks.links import LinkRanking, LinkTask
from rgsn.tasks.ranking import link_matrix

NEARLY_ALL, FEWEST = 0.9, 10  # a share of links that is no accident, among at least so many
SAME, COMPARED = 0.999, 10_000  # the rank correlation of a copy, on so many rows


def relations_beside(spec: Spec) -> list[Relation]:
    """The other relations that are read from a table of the predicted one."""
    files = {entry.file for entry in spec.edges if entry.relation == spec.task.link}
    others = (e.relation for e in spec.edges if e.file in files and e.relation != spec.task.link)
    return list(dict.fromkeys(others))


def check_ends_are_no_features(spec: Spec) -> None:
    """Refuses a node's feature that is the column from which its link is read."""
    for entry in (entry for entry in spec.edges if entry.relation == spec.task.link):
        for name, nodes in spec.nodes.items():
            ends = {key_of(end.column or "") for end in entry.ends} - {key_of(nodes.id or "")}
            for _, column in nodes.features if nodes.file is entry.file else ():
                if key_of(column) in ends and name in entry.relation[::2]:
                    raise DataError(
                        f"{entry.file.title}, column {column}: this is the link to predict, so it "
                        f"cannot also be a feature of {name}. The model would be handed the answer."
                    )


def check_shared_rows(spec: Spec, entries: Sequence[Links]) -> None:
    """Refuses a relation from the links' table that says something of the link in each row.

    An item's brand is the same in each of the item's rows. The brands of a user's rows are not.
    """

    def column(end: End) -> tuple[str, str]:
        return end.node, key_of(end.column or spec.nodes[end.node].id or "")

    used = {
        (e.file, column(end)) for e in spec.edges if e.relation == spec.task.link for end in e.ends
    }
    for entry, links in zip(spec.edges, entries, strict=True):
        sides = [side for side in (0, 1) if (entry.file, column(entry.ends[side])) in used]
        name = entry.relation[1]
        if not sides or entry.relation == spec.task.link or name in spec.task.allow:
            continue
        own, other = links[sides[0]].astype(np.int64) << 32, links[1 - sides[0]]
        rows_of = np.bincount(np.unique(own | links.rows) >> 32)
        pairs, counts = np.unique(own | other, return_counts=True)
        if sides[1:] or (counts >= rows_of[pairs >> 32]).sum() < NEARLY_ALL * len(pairs):
            raise DataError(
                f"{entry.file.title}: {name} comes from the same rows as the links to predict, and "
                f"differs among the rows of one {entry.ends[sides[0]].node}, so it gives held-out "
                f"links away. Leave it out, split by time, or set `allow: [{name}]` under predict."
            )


def check_links(dataset: Dataset, allow: Collection[str]) -> list[str]:
    """Refuses a copy of the links or of their values. Returns notes on unscored links."""
    task = cast(LinkTask, dataset.task)
    (source, name, target), train = task.relation, task.splits["train"]
    if not isinstance(task, LinkRanking):
        for x in filter(torch.is_tensor, [task.table.features, task.table.weights]):
            rows = train[:: len(train) // COMPARED + 1]
            columns = [task.labels[rows], *cast(torch.Tensor, x)[rows].view(len(rows), -1).T]
            ranks = torch.stack([column.unique(return_inverse=True)[1] for column in columns])
            alike = torch.corrcoef(ranks.double())[0, 1:].abs()
            if len(train) >= FEWEST and (alike > SAME).any() and name not in allow:
                raise DataError(
                    f"A column of {name} copies the value to predict, so the model would be handed "
                    f"the answer. Leave it out, or set `allow: [{name}]` under predict."
                )
        return []
    if task.at is not None:
        return [note for split in ("valid", "test") for note in _repeats(task, split)]
    held = task.matrix(torch.cat([task.splits["valid"], task.splits["test"]]))
    for (start, other, end), ends in dataset.given_edges().items():
        ways = [ends] * ((start, end) == (source, target)) + [ends[::-1]] * (
            (end, start) == (source, target)
        )
        for way in ways if other in task.read and other not in {name, *allow} else ():
            shared = held.multiply(link_matrix(*way, task.sizes)).count_nonzero()
            if shared >= max(NEARLY_ALL * held.nnz, FEWEST):
                raise DataError(
                    f"The relation {other} holds {shared:,} of the {held.nnz:,} held-out links, "
                    "so the model would be handed the answer. Leave it out or, if it is truly "
                    f"known before they are, set `allow: [{other}]` under predict."
                )
    return []


def _repeats(task: LinkRanking, split: str) -> list[str]:
    episodes = task.episodes(split)
    pairs = sum(task.matrix(episode.asked).nnz for episode in episodes)
    new = sum(task.queries(episode).true.nnz for episode in episodes)
    text = (
        f"{pairs - new:,} of the {pairs:,} {split} links were known before, so they are not "
        "scored. To rank known links too, set `repeats: true` under predict"
    )
    if not new:
        raise DataError(f"{text}.")
    return [text] * (new < pairs)
