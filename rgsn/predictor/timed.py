"""A trained model on a timed graph: it predicts, embeds and explains as of a time."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor

from rgsn.data.tables.times import parse_time
from rgsn.errors import DataError, SettingError
from rgsn.infer.occlusion import Omission
from rgsn.infer.timed_occlusion import occlude_sampled
from rgsn.predictor import frames
from rgsn.predictor.explanation import Explanation
from rgsn.predictor.predictor import Predictor
from rgsn.temporal.examples import as_of
from rgsn.temporal.features import asof_features
from rgsn.temporal.sampler import TimedGraph
from rgsn.temporal.timing import Timing, seeds_of, timing_of

EXAMPLES = "examples"  # for `at`: each example of the task, at its own time


class TimedPredictor(Predictor):
    """What `Predictor.fit` and `Predictor.load` give for a timed graph.

    Without a call of `at`, it works as of the latest time in the data.
    """

    moment: float | None = None  # what `at` chose; infinite for all examples
    source: "TimedPredictor | None" = None  # the one that `at` was called on

    def at(self, time: object = None) -> "TimedPredictor":
        source, timing = self.source or self, self.timing
        dataset, moment = source.dataset, math.inf
        if time != EXAMPLES:
            moment = timing.end if time is None else parse_time(str(time), timing.dated, "at")
            dataset = as_of(dataset, moment)
        elif not dataset.counts[dataset.target]:
            raise SettingError("Newer tables get no forecast examples. Give `at` a time.")
        moved = TimedPredictor(self.network, self.weights, dataset, self.settings, self.readout)
        moved.original, moved.source, moved.moment = self.original, source, moment
        return moved

    def predict(self, nodes: object = None, top: int | None = None) -> pd.DataFrame:
        """As `Predictor.predict`, with each row's time in the column `at`."""
        now = self._now
        numbers = now._examples(nodes)
        rows, logits = pa.array(np.arange(len(numbers))), now.infer(numbers).logits
        frame = frames.predictions(self.task, rows, now.places(numbers), logits, top)
        return now._with_ids(frame.drop(columns="id"), numbers[frame["id"].to_numpy().copy()])

    def embed(self, nodes: object = None, type: str | None = None) -> pd.DataFrame:
        """As `Predictor.embed`, with the column `at`. Only the predicted type has vectors."""
        if type not in (None, self.timing.entity):
            raise SettingError(f"On a timed graph only {self.timing.entity} nodes have vectors.")
        numbers = self._now._examples(nodes)
        rows = self._now.infer(numbers).embeddings.cpu().numpy()
        return self._now._with_ids(pd.DataFrame(rows).add_prefix("e"), numbers)

    def explain(self, node: object, label: object = None) -> Explanation:
        """As `Predictor.explain`, among what the node could see; for its latest example."""
        now = self._now
        numbers, times = now._examples([node]), seeds_of(now.dataset).at
        number = int(numbers[times[numbers].argmax()])
        if isinstance(now.graph, TimedGraph):
            omissions, outputs = occlude_sampled(self.network, now.graph, self.weights, number)
            outputs = self.readout.blend(
                now.dataset, self.settings.tricks, torch.full((len(outputs),), number), outputs
            )
        else:
            omissions, outputs = now._without_each_cause(number)
        found = Explanation.of(now.dataset, self.task, number, omissions, outputs.cpu(), label)
        title = f"{self.timing.entity} {node} at {self.timing.show(float(times[number]))}"
        return replace(found, node=title)

    def places(self, numbers: Tensor) -> Tensor:
        """The number that each of these examples had in training, by its id and time; or -1."""
        trained = self.original.dataset
        if self.dataset is trained:
            return numbers
        known, wanted = (
            pd.MultiIndex.from_arrays(
                [frames.ids_of(it, it.target).to_pandas().iloc[rows], seeds_of(it).at.numpy()[rows]]
            )
            for it, rows in ((trained, slice(None)), (self.dataset, numbers.numpy()))
        )
        firsts = np.flatnonzero(~known.duplicated())
        return torch.from_numpy(np.append(firsts, -1)[known[firsts].get_indexer(wanted)])

    @cached_property
    def timing(self) -> Timing:
        """Of its graph."""
        return timing_of(self.dataset)

    @property
    def _now(self) -> "TimedPredictor":
        return self._latest if self.moment is None else self

    @cached_property
    def _latest(self) -> "TimedPredictor":
        return self.at()

    def _examples(self, nodes: object) -> Tensor:
        """The examples up to this predictor's moment: of these entities, or of all."""
        assert self.moment is not None
        seeds, entity = seeds_of(self.dataset), self.timing.entity
        present = seeds.at.isfinite() & (seeds.at <= self.moment)
        if nodes is None:
            return present.nonzero()[:, 0]
        owners = torch.arange(len(present))
        if self.timing.at is not None:
            owners = self.dataset.edge_tables[self.timing.example_relation].sources
        wanted = frames.numbers_of(self.dataset, entity, nodes)
        rows = pd.DataFrame({"node": wanted.numpy()}).merge(
            pd.DataFrame({"node": owners[present].numpy(), "example": present.nonzero()[:, 0]}),
            how="left",
        )
        for node in rows["node"][rows["example"].isna()][:1]:
            why = "has no example" if self.moment == math.inf else "does not exist yet"
            when = "" if self.moment == math.inf else f" at {self.timing.show(self.moment)}"
            raise DataError(
                f"The {entity} {frames.ids_of(self.dataset, entity)[node]} {why}{when}."
            )
        return torch.tensor(rows["example"].to_numpy(np.int64))

    def _with_ids(self, frame: pd.DataFrame, numbers: Tensor) -> pd.DataFrame:
        """`frame` after the columns `id` and `at` of the examples `numbers`."""
        ids = frames.ids_of(self.dataset, self.dataset.target).take(numbers.numpy()).to_pandas()
        times = self.timing.column(seeds_of(self.dataset).at[numbers].numpy())
        return pd.concat([pd.DataFrame({"id": ids, "at": times}), frame], axis=1)

    @torch.no_grad()
    def _without_each_cause(self, example: int) -> tuple[list[Omission], Tensor]:
        """Sets each path's columns, and each subject's, to their means before validation."""
        values, fitted = asof_features(self.dataset)
        groups = [(feature.path, feature.cause) for feature in fitted.features]
        causes = list(dict.fromkeys(cause for pair in groups for cause in pair))
        gone = torch.tensor([[cause in pair for pair in groups] for cause in [None, *causes]])
        rows, target = torch.where(gone, fitted.means, values[example]), self.network.target
        batch = self.graph.rows_batch(target, 1, torch.arange(len(rows), device=self.device))
        batch = batch._replace(features={target: fitted.standardised(rows).to(self.device)})
        outputs = self.network(batch, weights=self.weights).cpu()
        if self.readout.trees:
            outputs = self.readout.with_trees(self.task, rows, outputs)
        return [Omission(cause) for cause in causes], outputs
