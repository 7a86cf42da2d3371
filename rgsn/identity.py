"""Telling apart graphs that have the same name, as all that come from tables do by default.

A graph keeps its id when its tables are edited, and its fingerprint when they are moved.
"""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from rgsn.files import write_text
from rgsn.records import STATISTICS, Record, Statistics

OWNER, FORMAT = ".rgsn-graph", 1  # in a folder of results: the key of the graph that they are of


class GraphKey(NamedTuple):
    """Which graph some data is, and which version of it."""

    id: str  # a published graph's name, or else `id_of_path`
    fingerprint: str

    @staticmethod
    def of(record: Record) -> "GraphKey":
        """A user's graph whose record has no id is known by its contents alone."""
        fingerprint = record.provenance.get("data_fingerprint", "")
        fallback = fingerprint[:12] if record.data["origin"] == "user" else record.data["name"]
        return GraphKey(record.data.get("graph") or fallback, fingerprint)


def id_of_path(path: Path | str) -> str:
    """A hash of where a graph's description is, which gives the place itself away to nobody."""
    place = Path(path).expanduser()
    place = place / "graph.yaml" if place.is_dir() else place
    return hashlib.sha256(bytes(place.resolve())).hexdigest()[:12]


def by_graph(records: Iterable[Record]) -> dict[GraphKey, list[Record]]:
    """Groups the records of one name by graph, oldest first. A key has the latest fingerprint.

    An exact copy of a graph counts as the graph that was trained on first.
    """
    ids, groups = dict[str, str](), dict[str, list[Record]]()
    ordered = sorted(records, key=lambda record: record.finished)
    for record in sorted(ordered, key=lambda record: "graph" not in record.data):
        ids.setdefault(GraphKey.of(record).fingerprint, GraphKey.of(record).id)
    for record in ordered:
        groups.setdefault(ids[GraphKey.of(record).fingerprint], []).append(record)
    return {GraphKey.of(runs[-1])._replace(id=graph): runs for graph, runs in groups.items()}


def results_folder(parent: Path, name: str, key: GraphKey) -> Path:
    """Claims a folder for one graph's results: `name`, or `name-<id>` if another graph has that."""
    plain = parent / name
    if key.id == name and not (plain / OWNER).exists():
        return plain
    own = parent / f"{name}-{key.id[:8]}"
    owners = {folder: _owner(folder) for folder in (plain, own, *parent.glob(f"{name}-{'?' * 8}"))}
    same_id = [folder for folder, owner in owners.items() if owner and owner.id == key.id]
    copies = [f for f, owner in owners.items() if owner and owner.fingerprint == key.fingerprint]
    folder = [
        *(f for f in same_id if f in copies),
        *copies,
        *same_id,
        own if owners[plain] else plain,
    ][0]
    if folder in same_id or not (folder / OWNER).exists():
        write_text(folder / OWNER, json.dumps({"format": FORMAT} | key._asdict()) + "\n")
    return folder


def _owner(folder: Path) -> GraphKey | None:
    if (folder / OWNER).exists():
        stored = json.loads((folder / OWNER).read_bytes())
        return GraphKey(stored["id"], stored["fingerprint"])
    if (folder / STATISTICS).exists():
        return GraphKey("", Statistics.read(folder / STATISTICS).fingerprint)
    if record := next(folder.glob("records/*/*.json"), None):
        return GraphKey.of(Record.read(record))
    return GraphKey(folder.name, "") if (folder / "records.json").exists() else None
