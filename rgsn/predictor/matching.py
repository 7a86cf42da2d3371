"""Which nodes of a newer graph are those of training.

Learned vectors and training labels belong to nodes, so a wrong match gives wrong predictions
without any error. Where ids leave room for doubt, the edges that the two graphs share decide.
"""

import warnings
from dataclasses import replace

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from rgsn.data.names import lookalikes
from rgsn.dataset import Dataset
from rgsn.errors import DataError
from rgsn.graph.attributed import Earlier
from rgsn.graph.edges import keys_of
from rgsn.graph.features import dense, fetch
from rgsn.graph.ids import Ids
from rgsn.predictor.frames import ids_of
from rgsn.predictor.known import positions_by_order
from rgsn.temporal.timing import added_types

NEARLY_ALL = 0.9  # the share of new nodes from which a warning is given
COMPARED_ROWS = 100  # of features

Places = dict[str, Tensor]  # for each node of each type: its number in training, or -1


def places_in(trained_on: Dataset, newer: Dataset, node_type: str) -> Tensor:
    """Each newer node's number in training, by its id; -1 for a new one."""
    if node_type in trained_on.ids or node_type in newer.ids:
        ids, known = ids_of(newer, node_type), ids_of(trained_on, node_type)
        return torch.from_numpy(positions_by_order(ids, known))
    numbers = torch.arange(newer.counts[node_type])
    return numbers.masked_fill(numbers >= trained_on.counts[node_type], -1)


def matched(newer: Dataset, trained_on: Dataset) -> Dataset:
    """`newer` with `earlier` set, and with a note of how many nodes of each type are new."""
    places, notes = _all_places(trained_on, newer), list(newer.notes)
    for name, count in newer.counts.items():
        if name in added_types(newer):  # which hold nothing that was learned
            places[name] = torch.full((count,), -1)
            continue
        if name in newer.ids:
            check_spelling(ids_of(newer, name), places[name], trained_on, name)
        elif name not in newer.features:
            _check_numbering(newer, trained_on, name, places)
        elif name == newer.target and not _are_same_nodes(newer, trained_on, name, places):
            places[name] = torch.full((count,), -1)  # so they inherit no labels
        notes += note_new_nodes(name, places[name])
    return replace(newer, notes=notes, earlier=Earlier(trained_on, places[newer.target]))


def note_new_nodes(name: str, places: Tensor) -> list[str]:
    """Says how many nodes of a type are new, if any are. Warns if nearly all are."""
    if not (new := int((places < 0).sum())):
        return []
    note = f"{new:,} of {len(places):,} {name} nodes are new since training."
    if new >= NEARLY_ALL * len(places):
        warnings.warn(note, stacklevel=5)
    return [note]


def with_training_ids(newer: Dataset, trained_on: Dataset) -> Dataset:
    """Corrects the ids of a DGL or PyG graph, where its edges show that they count otherwise.

    A subgraph's ids are node numbers in its parent. If the parent is the graph of training and a
    subgraph itself, they are translated. If training kept no ids of the very same subgraph, as a
    graph saved in format 1 did not, they are dropped.
    """
    if not (newer.ids or trained_on.ids):
        return newer
    ids = {}
    for name, known in trained_on.ids.items():
        numbers = ids_of(newer, name).cast(pa.int64()).to_numpy()
        if ((numbers < 0) | (numbers >= trained_on.counts[name])).any():
            return newer
        ids[name] = Ids.of(known.text().take(numbers))
    other = replace(newer, ids=ids)
    as_given, corrected = (
        _shared_edges(graph, trained_on, _all_places(trained_on, graph)) for graph in (newer, other)
    )
    return other if corrected > max(as_given, 0.5) else newer


def _all_places(trained_on: Dataset, newer: Dataset) -> Places:
    return {name: places_in(trained_on, newer, name) for name in newer.counts}


def _shared_edges(
    newer: Dataset, trained_on: Dataset, places: Places, node_type: str | None = None
) -> float:
    """The share of the smaller graph's edges that both have, of all or of those at one type."""
    shared = most = 0
    for relation in newer.schema.relations:
        if node_type in (None, relation[0], relation[2]):
            old = np.sort(keys_of(*trained_on.edges[relation]).numpy())
            sources, targets = newer.edges[relation]
            new = keys_of(places[relation[0]][sources], places[relation[2]][targets]).numpy()
            shared += int((old.searchsorted(new, "right") - old.searchsorted(new)).sum())
            most += min(len(old), len(new))
    return shared / most if most else 0.0


def check_spelling(ids: pa.Array, places: Tensor, trained_on: Dataset, name: str) -> None:
    """Refuses ids that were rewritten, as when a spreadsheet turns 007 into 7."""
    gone, is_new = np.ones(trained_on.counts[name], bool), (places < 0).numpy()
    gone[places.numpy()[~is_new]] = False
    new, old = ids.filter(is_new), ids_of(trained_on, name).filter(gone)
    alike = lookalikes(new, old) if len(new) and len(old) else {}
    if len(alike) > min(len(new), len(old)) / 2:
        now, before = next(iter(alike.items()))
        raise DataError(
            f"{len(new):,} of {len(places):,} {name} ids are new since training, and "
            f"{len(alike):,} of them differ from a known one only in form: {now!r} was {before!r}. "
            "Write the ids as they were in training."
        )


def _check_numbering(newer: Dataset, trained_on: Dataset, name: str, places: Places) -> None:
    """Refuses a subgraph that was renumbered without keeping its original ids."""
    count, before = newer.counts[name], trained_on.counts[name]
    if 0 < count < before and _shared_edges(newer, trained_on, places, name) <= 0.5:
        raise DataError(
            f"This graph has {count:,} {name} nodes where training had {before:,}, and other edges "
            "at them, so they may have been renumbered. Put each one's id in training into the "
            "node data dgl.NID or, in PyG, n_id."
        )


def _are_same_nodes(newer: Dataset, trained_on: Dataset, name: str, places: Places) -> bool:
    """Whether equal numbers mean the same nodes: if most kept their features, or their edges."""
    rows = (places[name] >= 0).nonzero()[:, 0]
    rows = rows[:: len(rows) // COMPARED_ROWS + 1]
    now = dense(fetch(newer.features[name], rows, torch.device("cpu")))
    before = dense(fetch(trained_on.features[name], places[name][rows], torch.device("cpu")))
    unchanged = int(torch.isclose(now, before.to(now)).all(dim=1).sum())
    return unchanged > len(rows) / 2 or _shared_edges(newer, trained_on, places, name) > 0.5
