"""A draft as the text of a `graph.yaml`, and as a summary for the terminal."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import wrap
from typing import Any

import yaml

from rgsn.data.draft.keys import VALUES
from rgsn.data.draft.kinds import ONE_VALUE
from rgsn.data.draft.plan import Plan, display_name
from rgsn.data.draft.source import Link, Source
from rgsn.data.draft.task import relation_name
from rgsn.data.tables.columns import key_of
from rgsn.data.tables.spec import KINDS

WIDTH = 100
MANY = 10  # numbered columns that are worth a pattern
SHOWN = 20  # columns in a line of the summary


def as_yaml(plan: Plan, folder: Path) -> str:
    """The text of a `graph.yaml` that is kept in `folder`."""
    lines = ["# Drafted by `rgsn init`. Every line is a guess that you may change.", "nodes:"]
    for source in plan.sources:
        if not source.is_junction:
            lines += [f"  {_flow(source.name)}:  # {len(source.cells):,} rows"]
            lines += _block(_node(plan, source, folder), "    ") + _unused(source, "    ")
    bare = dict.fromkeys(link.node for s in plan.sources for link in s.links if not link.parent)
    lines += [f"  {_flow(name)}: {{}}  # no table: its ids come from the edges" for name in bare]
    lines += ["edges:"]
    for source in plan.sources:
        for links, entry in _edges(plan, source, folder):
            first, *rest = _block(entry, "    ")
            evidence = "; ".join(dict.fromkeys(link.evidence for link in links))
            lines += [f"  - {first.strip()}  # {evidence}", *rest]
        lines += _unused(source, "    ") * source.is_junction
    for names in _by_reason(plan.left_out):
        lines += _comment(f"Tables left out: {names}")
    if plan.task:
        lines += ["predict:", *_block(plan.task, "  ")]
    else:
        lines += [
            "# Say what to predict, as these lines do. A label or value cannot stay a feature."
        ]
        lines += [f"# predict: {_flow(task)}" for task, _ in hints(plan)]
    return "\n".join(lines) + "\n"


def summary(plan: Plan) -> str:
    """What was guessed: a line for each table, the task, and what deserves a second look."""
    width, lines = max(len(source.name) for source in plan.sources), []
    for source in plan.sources:
        facts = ["edges" if source.is_junction else f"id {', '.join(source.key) or 'by row'}"]
        facts += [f"links to {', '.join(dict.fromkeys(k.node for k in source.links))}"] * bool(
            source.links
        )
        if isinstance(source.time, Link):
            facts += [f"time from {source.time.node}"]
        elif source.time:
            facts += [f"time {' and '.join(source.time)}"]
        facts += (
            [f"{count} feature{'s' * (count > 1)}"] if (count := len(source.features())) else []
        )
        lines += [f"  {source.name:{width}} {len(source.cells):>9,} rows  {'; '.join(facts)}"]
    lines += [f"Left out: {names}" for names in _by_reason(plan.left_out)]
    for source in plan.sources:
        leaks = [(column, kind.why) for column, kind in source.kinds.items() if " away" in kind.why]
        lines += [f"Left out: {source.name}.{column} ({why})" for column, why in leaks]
    lines += [f"Predict: {_flow(plan.task)}"] * bool(plan.task)
    return "\n".join(map(_printable, [*lines, *(f"Check: {doubt}" for doubt in _doubts(plan))]))


def hints(plan: Plan) -> list[tuple[dict[str, Any], list[str]]]:
    """A class, a number and a forecast that the tables offer, each with its options of init."""
    named = [link.parent for source in plan.sources for link in source.links]
    nodes = [source for source in plan.sources if not source.is_junction]
    nodes.sort(
        key=lambda source: (source not in named, source.times is not None, -len(source.cells))
    )
    found: list[tuple[dict[str, Any], list[str]]] = []
    for key, kind in (("label", "categorical"), ("value", "numeric")):
        for source, column in [(s, c) for s in nodes for c in s.features(kind)][:1]:
            found += [({"node": source.name, key: column}, [f"predict={source.name}.{column}"])]
    pairs = [
        (link.parent, events)
        for events in plan.sources
        for link in events.links
        if link.parent and link.parent is not events and link is not events.time
        if events.times is not None
    ]
    pairs.sort(key=lambda pair: (-len(pair[0].cells), -len(pair[1].links), -len(pair[1].cells)))
    for entity, events in pairs[:1]:
        forecast = {"of": events.name, "take": "any", "within": "30 days"}
        options = [f"predict={entity.name}", f"forecast={events.name}"]
        found += [({"node": entity.name, "forecast": forecast}, options)]
    return found


def _doubts(plan: Plan) -> Iterator[str]:
    for source in plan.sources:
        for link in source.links:
            column = f"{source.name}.{', '.join(link.columns)}"
            if link.evidence == VALUES:
                yield f"{column} names {link.node}, by its values alone."
            if link.dangling:
                yield f"{link.dangling:,} ids in {column} are not in {link.node}: no edge."
    following = [source.name for source in plan.sources if isinstance(source.time, Link)]
    if plan.task and plan.is_timed and following:
        yield f"the rows of {', '.join(following)} have no dates, so they take a linked row's."
    static = [s.name for s in plan.sources if not s.time and any(k.parent for k in s.links)]
    if plan.task and plan.is_timed and static:
        yield f"the rows of {', '.join(static)} have no dates, so every example sees them all."
    if plan.task and (target := plan.target) and (columns := target.features()):
        when = "from the start" if "forecast" in plan.task else "before the answer is"
        listed = ", ".join(columns[:SHOWN]) + (", …" if columns[SHOWN:] else ".")
        yield f"these columns of {target.name} must be known {when}: {listed}"


def _place(source: Source, folder: Path) -> dict[str, Any]:
    """A path is relative if the two are near each other, so that they can move together."""
    path = Path(os.path.abspath(str(source.file.source)))  # noqa: PTH100 - a link stays a link
    relative = Path(os.path.relpath(path, folder.resolve()))
    is_near = relative.parts.count("..") <= 1 and (folder / relative).exists()
    file = (relative if is_near else path).as_posix()
    file = f"./{file}" if file.startswith("~") else file
    return {"file": file, "table": source.file.table, "sheet": source.file.sheet}


def _columns(plan: Plan, source: Source) -> dict[str, Any]:
    """The keys that nodes and edges share: the time and the features."""
    time = {"from": source.time.node} if isinstance(source.time, Link) else _one(source.time)
    features = {kind: _shortened(source, kind) for kind in KINDS}
    return {"time": time or ("static" if plan.is_timed else None)} | features


def _shortened(source: Source, kind: str) -> list[str]:
    """The columns of one kind, with `word_*` for many such as `word_1` and `word_2`."""
    columns = source.features(kind)
    stems = Counter(column.rstrip("0123456789") for column in columns)
    harmless = {*columns, *(c for c, own in source.kinds.items() if own.why == ONE_VALUE)}
    for stem in (stem for stem, count in stems.items() if stem and count >= MANY):
        alike = {name for name in source.cells.header if key_of(name).startswith(key_of(stem))}
        if alike <= harmless:
            columns = [column for column in columns if column not in alike] + [f"{stem}*"]
    return columns


def _node(plan: Plan, source: Source, folder: Path) -> dict[str, Any]:
    own = {"id": _one(source.key), "name": display_name(source)}
    return _place(source, folder) | own | _columns(plan, source)


def _edges(plan: Plan, source: Source, folder: Path) -> Iterator[tuple[list[Link], dict[str, Any]]]:
    """A table's entries under `edges`, each with the links that it is made of."""
    if source.is_junction:
        ends = {
            side: _end(source, k)
            for side, k in zip(("source", "target"), source.links, strict=True)
        }
        own = {"relation": source.name} | _place(source, folder)
        yield source.links, own | ends | _columns(plan, source)
        return
    for link in source.links:
        own = {"relation": relation_name(source, link.columns)} | _place(source, folder)
        yield [link], own | {"source": {"node": source.name}, "target": _end(source, link)}


def _end(source: Source, link: Link) -> dict[str, Any]:
    key = link.key if link.parent and link.key != link.parent.key else ()
    named = (
        source.cells.items(link.columns[0], None)[1]
        if link.rows is None
        else link.rows[link.rows >= 0]
    )
    is_lenient = link.dangling or (source.is_junction and len(named) < len(source.cells))
    end = {"node": link.node, "column": _one(link.columns), "key": _one(key)}
    return end | {"separator": link.separator, "dangling": "skip" if is_lenient else None}


def _one(columns: Sequence[str]) -> str | list[str]:
    return columns[0] if len(columns) == 1 else list(columns)


def _by_reason(reasons: dict[str, str]) -> list[str]:
    """Lines such as `phone, fax (nearly all different)`."""
    names = defaultdict(list)
    for name, why in reasons.items():
        names[why].append(name)
    return [f"{', '.join(own)} ({why})" for why, own in names.items()]


def _unused(source: Source, indent: str) -> list[str]:
    shown = None if source.is_junction else display_name(source)
    reasons = {c: kind.why for c, kind in source.kinds.items() if not kind.key and c != shown}
    return [
        line for names in _by_reason(reasons) for line in _comment(f"left out: {names}", indent)
    ]


def _block(entry: dict[str, Any], indent: str) -> list[str]:
    """A line for each key that has a value. A long list goes on in further lines."""
    lines = []
    for key, value in entry.items():
        pieces = _flow(value).split(", ") if value else []
        if isinstance(value, list) and not any(", " in item for item in value) and pieces:
            lines.append(f"{indent}{key}: {pieces[0]}")
            for piece in pieces[1:]:
                fits = len(lines[-1]) + len(piece) + 3 <= WIDTH
                lines[-1:] = (
                    [f"{lines[-1]}, {piece}"] if fits else [f"{lines[-1]},", f"{indent}  {piece}"]
                )
        elif value:
            lines.append(f"{indent}{key}: {_flow(value)}")
    return lines


def _flow(value: Any) -> str:
    """A value on one line of YAML. Text has quotes only where it needs them."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow(item)}" for key, item in value.items() if item) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    is_plain = re.fullmatch(r"[\w./]([\w./ -]*[\w./-])?", value)
    if is_plain and not isinstance(yaml.safe_load(f"[{value}]")[0], bool | type(None)):
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=2**30).strip()


def _comment(text: str, indent: str = "") -> list[str]:
    marks = {"initial_indent": f"{indent}# ", "subsequent_indent": f"{indent}#   "}
    return wrap(_printable(text), WIDTH, **marks)  # type: ignore[arg-type]


def _printable(text: str) -> str:
    """A name may hold a line break, which would end a comment, or a terminal's control codes."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
