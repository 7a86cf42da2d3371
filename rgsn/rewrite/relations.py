"""New relations for a data set, each defined by a pattern. Any model can then train on them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from torch import Tensor

from rgsn.dataset import Dataset
from rgsn.errors import SettingError
from rgsn.graph import Relation, Topology, metapaths
from rgsn.graph.build import both_ways, connect
from rgsn.graph.schema import REVERSE
from rgsn.rewrite.errors import BudgetError, RuleError
from rgsn.rewrite.graph import ROW_BUDGET, Graph
from rgsn.rewrite.language.syntax import quoted
from rgsn.rewrite.language.typegraph import Attribute, TypeGraph, choices
from rgsn.rewrite.rules import Pattern

Definition = Pattern | str | Sequence[str] | Mapping[str, Any]
Ends = dict[Relation, tuple[Tensor, Tensor]]
LINES = ("match", "exists", "unless", "forall", "where")  # keys that become a pattern's lines


class _Options(NamedTuple):
    source: str = "source"
    target: str = "target"
    reverse: bool = True
    row_budget: int = ROW_BUDGET


def types_of(dataset: Dataset) -> TypeGraph:
    """The types that a pattern sees in `dataset`: given edges, attributes and years; no labels."""
    return _types(dataset, dataset.given_edges())


def with_relations(dataset: Dataset, relations: Mapping[str, Definition]) -> Dataset:
    """Returns `dataset` with new relations, each linking the pairs that a pattern matches.

    Args:
        dataset: it is left as it is.
        relations: each new relation's definition, by its name. That is a meta-path such as
            `movie/actor/movie`; a pattern, as text, a list of lines or a `Pattern`; or a mapping
            with the keys in docs/rewriting.md. It may use the relations before it.
    """
    for name, definition in relations.items():
        try:
            dataset = _with_relation(dataset, name, definition)
        except (RuleError, BudgetError, SettingError) as error:
            raise SettingError(f"The relation {name}: {error}") from None
    return dataset


def _with_relation(dataset: Dataset, name: str, definition: Definition) -> Dataset:
    if not isinstance(name, str) or not name or name.startswith(REVERSE):
        raise RuleError(f"Its name must be text that does not start with {REVERSE}.")
    if any(name == relation[1] for relation in dataset.edges):
        raise RuleError("The data set already has a relation of that name.")
    body, options = _pattern_and_options(definition)
    # The text is kept for newer data. It is of no use without the names that Python gave it.
    if not (isinstance(body, Pattern) and body.names):
        plain = {"pattern": str(body), **options._asdict()}
        dataset = replace(dataset, patterns=dataset.patterns | {name: plain})
    edges = dataset.given_edges()
    if isinstance(body, str) and re.fullmatch(r"[^/\n:<>]+(/[^/\n:<>]+)+", body.strip()):
        # As in `model.metapaths`, a step may follow an edge either way.
        edges = dataset.edges
        body = _metapath_pattern(metapaths.parse(dataset.schema, body.strip()))
    types = _types(dataset, edges)
    pattern = body if isinstance(body, Pattern) else Pattern(types, body)
    if not {options.source, options.target} <= pattern.variables.keys():
        raise RuleError(
            f"Its pattern must name the new edges' ends {options.source} and {options.target}, "
            f"but names {', '.join(pattern.variables)}."
        )
    graph = Graph(types, options.row_budget)
    for node_type, columns in _attributes(dataset).items():
        graph.add(node_type, dataset.counts[node_type], **columns)
    for relation in pattern.relations & edges.keys():
        graph.link(relation, *edges[relation])
    ends = pattern.pairs(graph, options.source, options.target)
    relation = pattern.variable(options.source).type, name, pattern.variable(options.target).type
    return _with_edges(dataset, relation, ends, options.reverse)


def _pattern_and_options(definition: Definition) -> tuple[Pattern | str, _Options]:
    """Separates a definition's pattern from its options."""
    if not isinstance(definition, Mapping):
        definition = {"pattern": definition}
    known = ("pattern", *LINES, *_Options._fields)
    if unknown := [key for key in definition if key not in known]:
        raise RuleError(f"There is no key {unknown[0]}. {choices(known)}")
    options = _Options(**{key: definition[key] for key in _Options._fields if key in definition})
    for key, value, default in zip(options._fields, options, _Options(), strict=True):
        if type(value) is not type(default):
            raise RuleError(f"{key} must be like {default!r}, not {value!r}.")
    lines = [f"{key} {text}" for key in LINES for text in _texts(key, definition.get(key, []))]
    if ("pattern" in definition) == bool(lines):
        raise RuleError("Give either `pattern`, or `match` with its conditions.")
    if lines:
        return "\n".join(line.replace("\n", " ") for line in lines), options
    body = definition["pattern"]
    return body if isinstance(body, Pattern) else "\n".join(_texts("A pattern", body)), options


def _texts(what: str, given: Any) -> list[str]:
    texts = list(given) if isinstance(given, Sequence) and not isinstance(given, str) else [given]
    if not all(isinstance(text, str) for text in texts):
        raise RuleError(f"{what} must be text or a list of texts, not {given!r:.80}.")
    return texts


def _metapath_pattern(path: Sequence[Relation]) -> str:
    """The text of the pattern that follows a meta-path."""
    names = ["_"] * (len(path) - 1) + ["target"]
    steps = (f"-{quoted(r[1])}-> {n}:{quoted(r[2])}" for r, n in zip(path, names, strict=True))
    return f"match source:{quoted(path[0][0])} {' '.join(steps)}"


def _attributes(dataset: Dataset) -> dict[str, dict[str, Tensor]]:
    columns = {name: dict(dataset.attributes.get(name, {})) for name in dataset.counts}
    if dataset.years is not None:
        columns[dataset.target].setdefault("year", dataset.years)
    return columns


def _types(dataset: Dataset, edges: Ends) -> TypeGraph:
    columns = _attributes(dataset)
    nodes = {t: {k: Attribute.of(v) for k, v in columns[t].items()} for t in columns}
    return TypeGraph(nodes, edges)


def _with_edges(
    dataset: Dataset, relation: Relation, ends: tuple[Tensor, Tensor], reverse: bool
) -> Dataset:
    new = {relation: (ends[0].numpy(), ends[1].numpy())}
    added = connect(dataset.counts, new, both_ways(new, one_way=() if reverse else new))
    topology = Topology(dataset.counts, dataset.edges | added["topology"].edges)
    given = dataset.given | added["given"]
    return replace(dataset, topology=topology, given=given)
