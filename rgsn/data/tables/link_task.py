"""A link task from tables: its links, their split, and a graph that holds none of the held-out."""

from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray

from rgsn.data.raw import RawGraph
from rgsn.data.tables import link_leaks, values
from rgsn.data.tables.file import File
from rgsn.data.tables.read import Table
from rgsn.data.tables.spec import Spec
from rgsn.data.tables.task import named_splits, splits_by_time
from rgsn.data.tables.times import (
    Clock,
    are_dates,
    links_of,
    parse_duration,
    parse_time,
    time_columns,
)
from rgsn.dataset import Dataset
from rgsn.errors import DataError
from rgsn.graph import Relation
from rgsn.graph.edges import EdgeTable
from rgsn.tasks import SPLITS
from rgsn.tasks.links import LinkRanking, LinkTask, LinkValues, pair_order

# By time, training asks for each of the last tenths of its links, from the graph before it.
CUTS = np.arange(2, 10) / 10
MOST_MOMENTS = 500  # at which a table may ask for validation and test links


def link_columns(spec: Spec, like: Dataset | None) -> Iterator[tuple[File, str]]:
    """The columns that a link task reads besides features and ends."""
    yield from time_columns(spec) if spec.timed else ()
    columns = filter(None, [spec.task.label, None if like else spec.task.split.column])
    yield from ((e.file, c) for c in columns for e in spec.edges if e.relation == spec.task.link)


def check_same_task(spec: Spec, like: Dataset) -> None:
    """Refuses newer tables whose `predict` is not that of training, if either is about links."""
    task, wanted = like.task, None
    if isinstance(task, LinkTask):
        wanted = task.relation, isinstance(task, LinkValues), task.at is not None
    if wanted != (spec.task.link and (spec.task.link, spec.task.numeric, spec.timed)):
        raise DataError(f"{spec.title}: give `predict`, and any split by time, as in training.")


class LinkReader:
    """Reads a link task. `hide` takes the held-out links out of the graph, and `finish` adds it.

    Args:
        edges: each relation's ends, and `rows` each entry's table rows, as `link` gives them.
        like: the data set of training, if these are newer tables. Then no split is made.
    """

    def __init__(
        self,
        spec: Spec,
        tables: Mapping[File, Table],
        ids: Mapping[str, Sized],
        edges: Mapping[Relation, tuple[NDArray, NDArray]],
        rows: Sequence[NDArray],
        like: Dataset | None,
    ) -> None:
        assert spec.task.link is not None
        self.spec, self.like, self.relation = spec, like, spec.task.link
        self.entries, self.ends = links_of(spec, edges, rows), edges[self.relation]
        own = [index for index, entry in enumerate(spec.edges) if entry.relation == self.relation]
        self.parts = [(tables[spec.edges[index].file], rows[index]) for index in own]
        self.title, self.notes = " and ".join(table.title for table, _ in self.parts), list[str]()
        self.labels: NDArray = np.ones(len(self.ends[0]), np.int8)
        if spec.task.numeric:
            self.labels = self._column(values.numbers, spec.task.label, spec.decimal)
        self.clock: Clock | None = None
        self.at, self.valid_from = np.zeros(0), np.inf
        if spec.timed:
            self._read_times(tables, {name: len(text) for name, text in ids.items()}, own)
        self.splits = {} if like else self._split()
        if not (like or spec.task.numeric):
            link_leaks.check_ends_are_no_features(spec)
        if not (like or spec.timed or spec.task.numeric):
            link_leaks.check_shared_rows(spec, self.entries)

    def early_nodes(self, node_type: str) -> NDArray | None:
        """Which nodes exist when validation begins: the rows that scalers are fitted on."""
        return self.clock.nodes[node_type] < self.valid_from if self.clock else None

    def early_edges(self, relation: Relation) -> NDArray | None:
        """Likewise for a relation's rows. Of the predicted one, these are the training links."""
        if relation == self.relation and self.splits:
            return np.bincount(self.splits["train"], minlength=len(self.labels)) > 0
        return None if (times := self.edge_times(relation)) is None else times < self.valid_from

    def edge_times(self, relation: Relation) -> NDArray | None:
        """When a relation's edges are known, entry after entry."""
        if self.clock is None:
            return None
        pairs = zip(self.spec.edges, self.clock.edges, strict=True)
        return np.concatenate([times for entry, times in pairs if entry.relation == relation])

    def hide(self, raw: RawGraph) -> RawGraph:
        """`raw` with the training links alone.

        Other relations from the links' table lose their repeats, which would count the links.
        """
        edges, columns = dict(raw.edges), dict(raw.edge_columns or {})
        ends = (torch.from_numpy(side.astype(np.int64)) for side in self.ends)
        self.links = dict(zip(EdgeTable._fields, ends, strict=False)) | dict(
            columns.get(self.relation, {})
        )
        kept = {self.relation: self.splits.get("train", np.flatnonzero(self.labels == self.labels))}
        for relation in () if self.clock else link_leaks.relations_beside(self.spec):
            keys = edges[relation][0].astype(np.int64) << 32 | edges[relation][1]
            kept[relation] = np.unique(keys, return_index=True)[1]
        for relation, rows in kept.items():
            edges[relation] = edges[relation][0][rows], edges[relation][1][rows]
            columns[relation] = {name: x[rows] for name, x in columns.get(relation, {}).items()}
        return raw._replace(edges=edges, edge_columns=columns)

    def finish(self, dataset: Dataset) -> Dataset:
        """`dataset`, which was built from what `hide` gave, with this task."""
        (source, _, target), clock = self.relation, self.clock
        options: dict[str, Any] = {
            "relation": self.relation,
            "links": self.links,
            "sizes": (dataset.counts[source], dataset.counts[target]),
            "read": sorted({entry.relation[1] for entry in self.spec.edges}),
            "at": torch.from_numpy(self.at) if clock else None,
            "dated": bool(clock and clock.dated),
            "repeats": self.spec.task.repeats,
        }
        splits = {name: torch.from_numpy(rows) for name, rows in self.splits.items()}
        kind = LinkValues if self.spec.task.numeric else LinkRanking
        try:
            task = kind(source, torch.tensor(self.labels), splits, **options)
        except DataError as error:
            raise DataError(f"{self.title}: {error}") from None
        times = {name: torch.from_numpy(own) for name, own in clock.nodes.items()} if clock else {}
        dataset = replace(
            dataset, task=task, times=times, notes=list(dict.fromkeys(dataset.notes + self.notes))
        )
        if not self.like:
            dataset.notes.extend(link_leaks.check_links(dataset, self.spec.task.allow))
        return dataset

    def _column(self, read: Any, *arguments: object) -> NDArray:
        """For each link, what `read` gives for its row."""
        return np.concatenate([read(table, *arguments)[rows] for table, rows in self.parts])

    def _read_times(
        self, tables: Mapping[File, Table], counts: dict[str, int], own: list[int]
    ) -> None:
        spec, starts = self.spec, self.spec.task.split.starts
        first = spec.edges[own[0]]
        if self.like:
            dated = cast(LinkTask, self.like.task).dated
        elif first.time and first.time.columns:
            dated = are_dates(tables[first.file], first.time, starts[0] if starts else None)
        else:
            dated = bool(starts) and not str(starts and starts[0]).replace(".", "", 1).isdecimal()
        self.clock = clock = Clock(spec, tables, counts, self.entries, dated)
        self.notes, self.at = clock.notes, np.full(len(self.labels), np.nan)
        if spec.task.known_after:  # a table of links, whose `time` says when they are asked for
            assert first.time is not None
            if not (delay := parse_duration(spec.task.known_after, dated, "known_after")):
                raise DataError("known_after must be above 0, or links would be their own inputs.")
            self.at = clock.read(tables[first.file], first.time)[self.parts[0][1]]
            clock.edges[own[0]] = np.maximum(clock.edges[own[0]], self.at + delay)
            clock.date_by_first_edges()

    def _split(self) -> dict[str, NDArray]:
        split = self.spec.task.split
        if self.clock and split.starts:
            parts = self._by_time(split.starts, self.clock.dated)
        elif split.starts:
            how = split.column, split.starts, split.format, self.spec.decimal
            parts = self._column(splits_by_time, *how)
        elif split.column:
            parts = self._column(named_splits, split.column)
        else:
            parts = np.zeros(len(self.labels), int)
        parts = np.where(self.labels == self.labels, parts, -1)  # a blank value is to be predicted
        if not self.clock:
            self._by_pairs(parts)
        splits = {name: np.flatnonzero(parts == index) for index, name in enumerate(SPLITS)}
        for name in (name for name, rows in splits.items() if not len(rows)):
            raise DataError(f"{self.title}: no {self.relation[1]} link is in the {name} split.")
        if self.clock:
            self._choose_moments(splits)
        return splits

    def _by_pairs(self, parts: NDArray) -> None:
        """Draws the splits that are empty. A pair's repeats and reverse are never in two splits."""
        split = self.spec.task.split
        pairs = pair_order(*self.ends, self.relation, split.seed)
        first = np.full(pairs.max(initial=-1) + 1, len(SPLITS))
        np.minimum.at(first, pairs[parts >= 0], parts[parts >= 0])
        if late := int((repeated := parts > first[pairs]).sum()):
            why = "repeat or reverse a link of an earlier split, so they are not scored"
            self.notes.append(f"{self.title}: {late:,} validation and test links {why}")
        trained, start = np.flatnonzero(first == 0), 0
        for index, share in enumerate(split.shares, start=1):
            if not (split.starts or (parts == index).any()):
                stop = start + max(round(share * len(trained)), 1)
                first[trained[start:stop]], start = index, stop
        parts[:] = np.where(repeated | (parts < 0), -1, first[pairs])

    def _by_time(self, typed: tuple[str, str], dated: bool) -> NDArray:
        starts = parse_time(typed[0], dated, "valid_from"), parse_time(typed[1], dated, "test_from")
        if starts[0] >= starts[1]:
            raise DataError(f"valid_from must be before test_from, not {' and '.join(typed)}.")
        times = (
            self.at if self.spec.task.known_after else cast(NDArray, self.edge_times(self.relation))
        )
        parts, self.valid_from = np.searchsorted(starts, times, "right"), starts[0]
        if not self.spec.task.known_after:
            self.at = np.append(np.nan, np.nextafter(starts, -np.inf))[parts]
        return np.where(times < np.inf, parts, -1)

    def _choose_moments(self, splits: dict[str, NDArray]) -> None:
        """Sets when training asks for its links: only for those that are known by validation."""
        train, times = splits["train"], cast(NDArray, self.edge_times(self.relation))
        if not self.spec.task.known_after:
            dated = times[train][np.isfinite(times[train])]
            cuts = np.unique(np.quantile(dated, CUTS, method="lower")) if len(dated) else dated
            self.at[train] = np.append(np.nan, cuts)[np.searchsorted(cuts, times[train])]
        else:
            held = self.at[np.concatenate([splits["valid"], splits["test"]])]
            if len(np.unique(held)) > MOST_MOMENTS:
                raise DataError(
                    f"{self.title}: links are asked for at {len(np.unique(held)):,} times after "
                    f"training; the limit is {MOST_MOMENTS}. List single events under edges."
                )
            if self.spec.task.split.frozen and len(np.unique(held)) > 2:
                raise DataError(
                    f"{self.title}: frozen needs one time for validation, and one for the test."
                )
            begins = float(self.at[splits["valid"]].min())
            self.valid_from = min(self.valid_from, np.nextafter(begins, np.inf))
            self.at[train[times[train] > begins]] = np.nan
        if not np.isfinite(self.at[train]).any():
            raise DataError(
                f"{self.title}: training needs links at two or more times, all known before "
                "validation begins. Choose a later valid_from."
            )
