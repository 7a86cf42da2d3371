"""Live states that earlier releases wrote.

Format 1 is for R-GCN and R-GSN alone, without weights and degrees. Formats 1 and 2 hold edges as
CSR arrays in one direction, and each type's ids as one text.
"""

from typing import Any

from rgsn.graph import Block
from rgsn.graph.editable import EditableGraph, Lists
from rgsn.infer.incremental import growing
from rgsn.ops import Adjacency
from rgsn.predictor.known import IdList

FORMAT = 3


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """The state in the current format. That of a model which makes full passes has not changed."""
    if state["format"] == FORMAT or "engine" not in state:
        return state
    engine, tallies = state["engine"], state.get("tallies")
    edges = {r: Adjacency.of_offsets(*parts) for r, parts in engine.pop("edges").items()}
    sizes = {name: len(rows) for name, rows in engine["present"].items()}
    engine["graph"] = EditableGraph.of(Block(sizes, edges)).state()
    for part in ("present", "vectors", "summaries"):
        engine[part] = growing(engine.get(part, {}))
    for part in ("outputs", "messages"):
        engine[part] = list(map(growing, engine[part]))
    if tallies:
        pairs = {r: vars(Lists.of(Adjacency.of_offsets(*p))) for r, p in tallies["pairs"].items()}
        tallies = {"pairs": pairs, "totals": growing(tallies["totals"])}
    ids = {name: IdList.of(text.split("\0")[1:]).state() for name, text in state["ids"].items()}
    return state | {"engine": engine, "ids": ids, "tallies": tallies}
