"""Writes docs/api.md from the docstrings: `python -m scripts.api_docs`."""

import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

PAGE = Path(__file__).parents[1] / "docs/api.md"

OPENING = """\
# Python reference

<!-- `make docs` writes this page from the docstrings. Edit those. -->

[From Python](library.md) and [Graph rewriting](rewriting.md) show these in use.
[Commands and options](usage.md#options) lists the fields of `Settings`."""

# The names under each heading, by the module that users import them from.
CHAPTERS = {
    "Data": {
        "rgsn": "from_tables from_dgl from_pyg load_dataset Dataset",
        "rgsn.data.relbench": "load_relbench",
    },
    "Training and predicting": {
        "rgsn": "Predictor Live Settings auto_settings plus_settings",
        "rgsn.predictor.explanation": "Explanation",
        "rgsn.predictor.live": "Update",
    },
    "Runs and bare networks": {
        "rgsn": "run fit load_checkpoint build_graph",
        "rgsn.infer": "infer",
    },
    "Layers and tasks": {
        "rgsn.nn": "RelationalLayer Within Reduction Across Layer",
        "rgsn.tasks": "Task",
    },
    "Graph rewriting": {
        "rgsn.rewrite": "TypeGraph vector Graph Rule Pattern sequence repeat alap try_else choice "
        "program draw from_dgl to_dgl save_graph load_graph with_relations types_of quoted",
    },
}
# Users get these from a function, so their constructors are left out.
NOT_CONSTRUCTED = {"Dataset", "Predictor", "Live", "Explanation", "Update"}
# Public members that only the package itself calls.
INTERNAL = {
    "Predictor": "suits infer task device graph",
    "Explanation": "of",
    "Reduction": "aggregate",
    "Task": "metric training_labels unlabelled split_names score_split check to_plain from_plain",
    "TypeGraph": "attributes attribute relation includes",
    "Graph": "check to_plain from_plain",
    "Pattern": "variable",
}
# Of these classes, only the named members are for users.
ONLY = {"Dataset": "", "RelationalLayer": "forward"}


def entries() -> Iterator[tuple[str, str]]:
    """Each chapter's title with each of its dotted names."""
    for title, modules in CHAPTERS.items():
        for module, names in modules.items():
            yield from ((title, f"{module}.{name}") for name in names.split())


def call(name: str, function: Any) -> str:
    """How to call a function or class: its parameters and defaults, without annotations."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    text = re.sub(r"<class '[\w.]*?(\w+)'>", r"\1", str(inspect.Signature(parameters)))
    return name + re.sub(r"<factory>|<function .*? at \w+>", "...", text)


def describe(subject: Any) -> str:
    """A docstring as Markdown: a section such as `Args:` becomes a list."""
    text = inspect.getdoc(subject)
    if not text:
        raise ValueError(f"{subject} has no docstring.")

    def as_list(section: re.Match[str]) -> str:
        items = re.sub(r"\n {8,}", " ", section[2])
        items = re.sub(r"(?m)^ {4}([\w*, ]+): ", r"- `\1`: ", items)
        return items if section[1] == "Args" else f"{section[1]}:\n\n{items}"

    return re.sub(r"(?m)^(Args|Attributes|Raises):\n((?: {4}.*\n?)+)", as_list, text)


def members(cls: type) -> Iterator[str]:
    """A heading and a description for each public method and property that a class defines."""
    name = cls.__name__
    public = [member for member in vars(cls) if member == "__call__" or member[0] != "_"]
    public = [member for member in public if member not in INTERNAL.get(name, "").split()]
    for member in ONLY[name].split() if name in ONLY else public:
        value, label = getattr(cls, member), f"{name}.{member}"
        if isinstance(value, property | cached_property):
            yield f"#### `{label}`\n\n{describe(value)}"
        elif inspect.isroutine(value):
            yield f"#### `{call(label, value)}`\n\n{describe(value)}"


def render() -> str:
    """The whole page."""
    parts = [OPENING, " · ".join(f"[{t}](#{t.lower().replace(' ', '-')})" for t in CHAPTERS)]
    for title, name in entries():
        if f"## {title}" not in parts:
            parts.append(f"## {title}")
        subject = resolve_name(name)
        parts.append(f"### `{name}`")
        constructed = "__init__" in vars(subject) and subject.__name__ not in NOT_CONSTRUCTED
        if inspect.isfunction(subject) or constructed:
            parts.append(f"`{call(subject.__name__, subject)}`")
        parts.append(describe(subject))
        if inspect.isclass(subject):
            parts += members(subject)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())
