"""What every model of links offers, and how a split is scored through it."""

from collections.abc import Callable, Iterator
from typing import Protocol

import torch
from torch import Tensor

from rgsn.graph.edges import EdgeTable
from rgsn.tasks.links import Episode, LinkRanking, LinkTask
from rgsn.tasks.ranking import Lists, Queries, in_chunks, ranking_scores


class Scorer(Protocol):
    """A trained model on one snapshot."""

    width: int  # the numbers that `lists` holds for each source

    def lists(self, queries: Queries) -> Lists:
        """The targets that it scores for each source."""

    def outputs(self, links: EdgeTable) -> Tensor:
        """A column with each link's standardised value."""


def ranked(scorer: Scorer, queries: Queries) -> Iterator[tuple[Lists, Queries]]:
    """The scorer's lists, a chunk of sources at a time."""
    return ((scorer.lists(part), part) for part in in_chunks(queries, scorer.width))


def score_split(
    task: LinkTask, split: str, scorer_at: Callable[[Episode], Scorer], most: int | None = None
) -> dict[str, float]:
    """The task's metrics on a split, as a record names them. `most` limits an episode's sources."""
    episodes = task.episodes(split)
    if isinstance(task, LinkRanking):
        lists = (
            pair for e in episodes for pair in ranked(scorer_at(e), task.queries(e, most=most))
        )
        return {
            f"{split}_{name}": value for name, value in ranking_scores(lists, task.map_k).items()
        }
    outputs = [scorer_at(e).outputs(task.table.select(e.asked)).cpu() for e in episodes]
    return task.score_split(split, torch.cat(outputs), torch.cat([e.asked for e in episodes]))
