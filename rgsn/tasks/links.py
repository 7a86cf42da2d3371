"""Link prediction: ranking the targets of a relation for each source, or a number on each link."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from rgsn.errors import DataError
from rgsn.graph import Relation
from rgsn.graph.arrays import pack, ranked
from rgsn.graph.edges import EdgeTable
from rgsn.metric import Metric
from rgsn.tasks.base import SPLITS, Task
from rgsn.tasks.ranking import (
    Lists,
    Queries,
    in_chunks,
    link_matrix,
    ranking_metrics,
    ranking_scores,
)
from rgsn.tasks.regression import Regression

FOLDS = 6  # of the training links, each of which is hidden in turn
MOST_TIMES = 16  # at which training asks for links; the latest are taken
SHORTLIST = 150  # the most targets that a model of two stages scores for a source
EMBEDDING_WIDTH = 64


class Episode(NamedTuple):
    """One state of the graph, and the links that are predicted from it. Links are row numbers."""

    shown: Tensor  # the links in the graph
    known: Tensor  # those that are left out of the ranking
    asked: Tensor
    at: float = np.inf  # the latest time that is visible


@dataclass(frozen=True, eq=False)
class LinkTask(Task):
    """A task whose examples are the rows of one relation. `labels` and `splits` count those.

    The data set's graph holds the training links alone. `target` is the type of the sources.

    Args:
        relation: the one that is predicted.
        links: all of its rows, as the fields of an `EdgeTable`. Times say when each is known.
        sizes: the numbers of sources and of targets.
        read: the names of the relations that were read, as against made by patterns.
        at: under a split by time, when each link is asked for; NaN if never.
        dated: whether those times are seconds since 1970, or else plain numbers.
        repeats: whether known links are ranked too, since they may happen again.
    """

    relation: Relation = field(kw_only=True)
    links: dict[str, Tensor] = field(kw_only=True)
    sizes: tuple[int, int] = field(kw_only=True)
    read: list[str] = field(kw_only=True)
    at: Tensor | None = field(default=None, kw_only=True)
    dated: bool = field(default=False, kw_only=True)
    repeats: bool = field(default=False, kw_only=True)

    @property
    def table(self) -> EdgeTable:
        """`links` as a table."""
        return EdgeTable(**self.links)

    @property
    def outputs(self) -> int:
        """The width of a node's embedding. A link's score is the dot product of its ends'."""
        return EMBEDDING_WIDTH

    def episodes(self, split: str, seed: int = 0) -> list[Episode]:
        """How the links of a split are asked for. No episode shows a link that it asks for.

        Training hides each fold in turn, or asks at earlier times, the latest first. Validation
        and the test see the training links or, by time, all that are known by then.
        """
        rows, earlier = self.splits[split], [self.splits[s] for s in SPLITS[: SPLITS.index(split)]]
        if self.at is not None:
            seen, at = torch.cat([*earlier, rows]).sort().values, self.at[rows]
            moments = at[at.isfinite()].unique().flip(0)[: MOST_TIMES if split == "train" else None]
            pasts = [seen[self.links["times"][seen] <= moment] for moment in moments]
            return [
                Episode(past, past, rows[at == moment], float(moment))
                for past, moment in zip(pasts, moments, strict=True)
            ]
        if earlier:
            return [Episode(earlier[0], torch.cat(earlier), rows)]
        ends = self.links["sources"][rows].numpy(), self.links["targets"][rows].numpy()
        folds = torch.from_numpy(pair_order(*ends, self.relation, seed) % FOLDS)
        rests = ((rows[folds != fold], rows[folds == fold]) for fold in folds.unique())
        return [Episode(rest, rest, hidden) for rest, hidden in rests]

    def everything(self, at: float = np.inf) -> Episode:
        """The episode of predictions: it shows every link that is known by `at`."""
        shown = self.is_labelled(self.labels)
        rows = (shown if self.at is None else shown & (self.links["times"] <= at)).nonzero()[:, 0]
        return Episode(rows, rows, rows[:0], at)

    def unlabelled(self, count: int) -> Self:
        """Itself: the links of a newer graph are inputs."""
        return self

    def check(self, count: int) -> None:
        for split, rows in self.splits.items():
            if not len(rows):
                raise DataError(f"no {self.relation[1]} link is in the {split} split.")


def pair_order(sources: NDArray, targets: NDArray, relation: Relation, seed: int | None) -> NDArray:
    """Numbers the distinct pairs, at random with a `seed`. Within one type, (a, b) is (b, a)."""
    if relation[0] == relation[2]:
        sources, targets = np.minimum(sources, targets), np.maximum(sources, targets)
    numbers, pairs = ranked(pack([sources.astype(np.int64), targets]))
    return numbers if seed is None else np.random.default_rng(seed).permutation(len(pairs))[numbers]


@dataclass(frozen=True, eq=False)
class LinkRanking(LinkTask):
    """Every target is ranked for each source, less its known links. `labels` holds only 1s.

    Args:
        map_k: the length of the list whose mean average precision is scored.
    """

    map_k: int = field(default=10, kw_only=True)

    name = "links"

    @property
    def metrics(self) -> list[Metric]:
        return self._main_first(ranking_metrics(self.map_k))

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Softmax over each row's candidates, of which `labels` says the true one's column."""
        return F.cross_entropy(outputs, labels)

    def score(self, outputs: Tensor, labels: Tensor) -> dict[str, float]:
        """Of rows that score every target, and rows that are true where a link is."""
        true = sparse.csr_array(labels.numpy() > 0)
        known, popularity = sparse.csr_array(true.shape, dtype=bool), np.zeros(true.shape[1])
        queries = Queries(np.arange(len(labels)), known, true, popularity)
        return ranking_scores([(Lists.of_all(outputs.numpy(), known), queries)], self.map_k)

    def constant_output(self, labels: Tensor) -> Tensor:
        """Each target's popularity: how often it is among `labels`, which are targets."""
        return labels.bincount(minlength=self.sizes[1])

    def predictions(self, outputs: Tensor, top: int | None) -> tuple[Tensor, dict[str, NDArray]]:
        """`rank` and `score`, from each source's best scores in order; -inf is padding."""
        rows, places = (outputs[:, :top] != -torch.inf).nonzero().unbind(1)
        return rows, {"rank": places.numpy() + 1, "score": outputs[rows, places].numpy()}

    def matrix(self, rows: Tensor) -> sparse.csr_array:
        """(sources, targets): true for the pairs of these rows."""
        return link_matrix(self.links["sources"][rows], self.links["targets"][rows], self.sizes)

    def queries(
        self, episode: Episode, sources: NDArray | None = None, most: int | None = None
    ) -> Queries:
        """For `sources`, or for up to `most` of those that have a link to be found.

        Within one type, a source itself and the reverses of its known links are known too.
        """
        known = self.matrix(episode.known[:0] if self.repeats else episode.known)
        if self.relation[0] == self.relation[2]:
            known = known + known.T + sparse.eye_array(self.sizes[0], dtype=bool, format="csr")
        true = self.matrix(episode.asked) > known
        if sources is None:
            sources = np.flatnonzero(np.diff(true.indptr))
            sources = np.sort(np.random.default_rng(0).permutation(sources)[:most])
        popularity = self.constant_output(self.links["targets"][episode.shown]).numpy()
        return Queries(sources, known[sources], true[sources], popularity)

    def baseline(self) -> dict[str, float]:
        """The scores of ranking by popularity."""
        scores: dict[str, float] = {}
        for split in ("valid", "test"):
            chunks = (q for e in self.episodes(split) for q in in_chunks(self.queries(e), 64))
            found = ranking_scores(((Lists.empty(len(q.sources)), q) for q in chunks), self.map_k)
            scores |= {f"{split}_{name}": value for name, value in found.items()}
        return scores


@dataclass(frozen=True, eq=False)
class LeastSquares(Regression):
    """Regression to the mean: values are standardised, and the loss is their squared error."""

    def scaled(self, values: Tensor) -> Tensor:
        return (values - self.scaling["centre"]) / self._unit

    def values(self, outputs: Tensor) -> Tensor:
        """The inverse of `scaled`, held to the range of the training values."""
        values = outputs[:, 0].double() * self._unit + self.scaling["centre"]
        return values.clamp(self.scaling["least"], self.scaling["most"])

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        known, wanted = ~labels.isnan(), self.scaled(labels).nan_to_num().to(outputs)
        return ((outputs[:, 0] - wanted).square() * known).sum() / known.sum().clamp(min=1)

    @property
    def _unit(self) -> float:
        return self.scaling["spread"] * float(np.sinh(self.scaling["scale"]))


@dataclass(frozen=True, eq=False)
class LinkValues(LinkTask, LeastSquares):
    """`labels` holds each link's value as a float64, or NaN where it is to be predicted."""

    name = "link values"

    def check(self, count: int) -> None:
        LinkTask.check(self, count)
        LeastSquares.check(self, len(self.labels))
