"""A trained model of links: each source's best new targets, or the values of links."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from rgsn.data.newer import read_like
from rgsn.data.tables.times import parse_time
from rgsn.dataset import Dataset
from rgsn.errors import SettingError
from rgsn.graph.edges import EdgeTable
from rgsn.links.embeddings import EmbeddingScorer
from rgsn.links.inputs import Plan
from rgsn.links.ranker import PathScorer, first_stage
from rgsn.links.scorer import ranked
from rgsn.links.snapshot import Snapshot
from rgsn.predictor import frames
from rgsn.predictor.link_causes import LinkExplanation, explain_link
from rgsn.predictor.live import Live
from rgsn.predictor.network_transfer import transfer
from rgsn.predictor.predictor import Predictor
from rgsn.predictor.transfer import Newer, read_newer
from rgsn.settings import check_choice, check_range
from rgsn.tasks.links import Episode, LinkRanking, LinkTask
from rgsn.tasks.ranking import Lists, best_targets
from rgsn.train.build import build_graph

TOP, MOST_ROWS = 10, 5 * 10**8


class LinkPredictor(Predictor):
    """What `Predictor.fit` and `Predictor.load` give for a link task.

    It reads every link that the tables hold, whatever its split, unless `at` says otherwise.
    """

    episode: Episode | None = None  # what `at` chose

    @property
    def links(self) -> LinkTask:
        """The task of the graph that it predicts on."""
        return cast(LinkTask, self.dataset.task)

    def on(self, newer: Newer, features: str | None = None) -> "LinkPredictor":
        old = self.original
        read = newer if isinstance(newer, Dataset) else read_like(newer, old.dataset, features)
        dataset = replace(read_newer(read, old.dataset), task=read.task)
        moved = LinkPredictor(old.network, old.weights, dataset, old.settings, old.readout)
        if moved._embeds:
            moved.network = transfer(old.network, old.settings, old.dataset, dataset, moved.graph)
        moved.original = old
        return moved

    def at(self, time: object = None) -> "LinkPredictor":
        """The same model on the graph as it was.

        Args:
            time: a date or number, under a split by time. "valid" and "test" give the graph on
                which that split was scored, or the last of them.
        """
        task = self.links
        moved = LinkPredictor(self.network, self.weights, self.dataset, self.settings, self.readout)
        moved.original = self.original
        if time in ("valid", "test") and task.splits:
            moved.episode = task.episodes(str(time))[0]
        elif time is not None and task.at is None:
            raise SettingError(
                "Without a split by time, at is valid or test, on the run's own graph."
            )
        elif time is not None:
            moved.episode = task.everything(parse_time(str(time), task.dated, "at"))
        return moved

    def predict(self, nodes: object = None, top: int | None = None) -> pd.DataFrame:
        """A frame with `source` and `target`, then `rank` and `score`, or `value`.

        A target that only its popularity placed has no score. Values are given for the rows that
        were not trained on, with their split and true value.

        Args:
            nodes: the ids of some sources; by default all.
            top: how many targets each source gets; by default 10.
        """
        task, episode = self.links, self.episode or self.links.everything()
        if not isinstance(task, LinkRanking):
            return self._values(None if nodes is None else self._sources(nodes), top)
        check_range("top", top := TOP if top is None else top, 1)
        snapshot = Snapshot(self.dataset, episode)
        everyone = np.flatnonzero(snapshot.exists(task.target))
        sources = everyone if nodes is None else self._sources(nodes).numpy()
        check_range("sources times top", len(sources) * min(top, task.sizes[1]), 0, MOST_ROWS)
        queries = task.queries(episode, sources)
        queries.popularity[~snapshot.exists(task.relation[2])] = -1
        scorer = self.scorer(snapshot)
        parts = [best_targets(lists, part, top) for lists, part in ranked(scorer, queries)]
        targets, scores = map(np.concatenate, zip(*parts or [Lists.empty(0)], strict=True))
        padded = torch.from_numpy(np.where(targets >= 0, scores, -np.inf))
        rows, columns = task.predictions(padded, top)
        return self._frame(
            torch.from_numpy(sources)[rows], torch.from_numpy(targets[targets >= 0]), columns
        )

    def embed(self, nodes: object = None, type: str | None = None) -> pd.DataFrame:
        """As `Predictor.embed`, for either end's type. A link's score is its ends' dot product."""
        if not self._embeds:
            raise SettingError("This model scores paths, and has no vectors. Train model=rgsn.")
        check_choice(
            "type", type := type or self.links.target, dict.fromkeys(self.links.relation[::2])
        )
        scorer = self.scorer(Snapshot(self.dataset, self.episode or self.links.everything()))
        numbers = self._numbers(nodes, type)
        rows = cast(EmbeddingScorer, scorer).vectors[type][numbers].cpu().numpy()
        ids = frames.ids_of(self.dataset, type).take(numbers.numpy()).to_pandas().rename("id")
        return pd.concat([ids, pd.DataFrame(rows).add_prefix("e")], axis=1)

    def explain(self, node: object, label: object = None) -> LinkExplanation:
        """The paths behind one link. If the link is known, it is hidden first.

        Args:
            node: the id of its source.
            label: the id of its target; by default the source's best.
        """
        task, episode = self.links, self.episode or self.links.everything()
        if label is None and not isinstance(task, LinkRanking):
            raise SettingError("Say which link to explain, as in node=SOURCE target=TARGET.")
        if label is None and not len(label := self.predict([node], 1)["target"]):
            raise SettingError(f"{node} is linked to every target. Give one as target=….")
        (source,), (target,) = self._sources([node]), self._numbers(label, task.relation[2])[:1]
        same = (task.table.sources == source) & (task.table.targets == target)
        own = task.table.select(same.nonzero()[-1:, 0])
        if task.relation[0] == task.relation[2]:
            same |= (task.table.sources == target) & (task.table.targets == source)
        if not task.repeats:
            shown, known = (rows[~same[rows]] for rows in (episode.shown, episode.known))
            episode = episode._replace(shown=shown, known=known)
        if not len(own.sources):  # a new link, whose columns are typical
            columns = {name: x.new_zeros(1, *x.shape[1:]) for name, x in own.columns.items()}
            own = EdgeTable(source[None], target[None], **columns)
        snapshot = Snapshot(self.dataset, episode)
        return explain_link(self.scorer, snapshot, self.task, own)

    def live(self) -> Live:
        raise SettingError("A model of links does not follow changes. Predict on the newer tables.")

    def scorer(self, snapshot: Snapshot) -> PathScorer | EmbeddingScorer:
        """The model on one state of the graph."""
        if self._embeds:
            graph = build_graph(snapshot.dataset, self.settings, self.device)
            return EmbeddingScorer(self.network, snapshot, graph, self.weights)
        stage = first_stage(cast(LinkPredictor, self.original)._plan, snapshot, self.task)
        return PathScorer(stage, self.network, self.readout, self.task)

    @property
    def _embeds(self) -> bool:
        return self.settings.model.family == "relational"

    @cached_property
    def _plan(self) -> Plan:
        return Plan.of(self.dataset)

    def _sources(self, nodes: object) -> Tensor:
        return self._numbers(nodes, self.links.target)

    def _frame(self, sources: Tensor, targets: Tensor, columns: dict) -> pd.DataFrame:
        ends = zip(("source", "target"), self.links.relation[::2], (sources, targets), strict=True)
        ids = {
            side: frames.ids_of(self.dataset, t).take(x.numpy()).to_pandas() for side, t, x in ends
        }
        return pd.DataFrame(ids | columns)

    def _values(self, sources: Tensor | None, top: int | None) -> pd.DataFrame:
        task, rows, outputs = self.links, [torch.arange(0)], [torch.zeros(0, 1)]
        self.task.predictions(outputs[0], top)  # which refuses a `top`
        for episode in self._value_episodes():
            asked = episode.asked
            asked = (
                asked if sources is None else asked[torch.isin(task.table.sources[asked], sources)]
            )
            if len(asked):
                scorer = self.scorer(Snapshot(self.dataset, episode))
                rows.append(asked)
                outputs.append(scorer.outputs(task.table.select(asked)).cpu())
        listed, order = torch.cat(rows).sort()
        _, columns = self.task.predictions(torch.cat(outputs)[order], None)
        columns |= {"split": task.split_names[listed.numpy()]} | task.truth(task.labels[listed])
        return self._frame(task.table.sources[listed], task.table.targets[listed], columns)

    def _value_episodes(self) -> Iterator[Episode]:
        """Held-out values are predicted as they were scored, and blank ones from all the others."""
        task = self.links
        yield from (e for split in ("valid", "test") if task.splits for e in task.episodes(split))
        blank = (~task.is_labelled(task.labels)).nonzero()[:, 0]
        yield (self.episode or task.everything())._replace(asked=blank)
