"""A graph's node types and relations."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from dgl import DGLGraph


Relation = tuple[str, str, str]  # source type, name, target type
Metapath = tuple[Relation, ...]  # from the far end to the target
REVERSE = "rev_"  # begins the name of a relation that was added as another's reverse
SYMMETRIC = "sym_"  # likewise, of one that holds a relation within one type and its reverse


class Origin(NamedTuple):
    """The given relation whose edges a relation holds, and in which directions."""

    relation: Relation
    forward: bool
    backward: bool


def reverse_of(relation: Relation) -> Relation:
    """The relation that is added to hold its edges backwards."""
    return relation[2], REVERSE + relation[1], relation[0]


def symmetric_of(relation: Relation) -> Relation:
    """The relation that is added to hold its edges in both directions."""
    return relation[0], SYMMETRIC + relation[1], relation[2]


def origins_of(
    relations: Collection[Relation], symmetric: Collection[Relation]
) -> dict[Relation, Origin]:
    """Each relation's origin, by their names. `symmetric` were made so under their own name."""
    origins = {relation: Origin(relation, True, relation in symmetric) for relation in relations}
    for relation in relations:
        if reverse_of(relation) in relations:
            origins[reverse_of(relation)] = Origin(relation, False, True)
            if relation[0] == relation[2] and symmetric_of(relation) in relations:
                origins[symmetric_of(relation)] = Origin(relation, True, True)
    return origins


@dataclass(frozen=True)
class Schema:
    """The node types and the relations, in the order that a network's parameters follow."""

    node_types: tuple[str, ...]
    relations: tuple[Relation, ...]
    paths: tuple[Metapath, ...] = ()  # each relation's steps, if layers read its inner nodes too

    @staticmethod
    def of(graph: "DGLGraph") -> "Schema":
        """That of a DGL graph."""
        return Schema(tuple(dict.fromkeys(graph.ntypes)), tuple(graph.canonical_etypes))

    def into(self, node_type: str) -> list[Relation]:
        """The relations whose targets are of this type."""
        return [relation for relation in self.relations if relation[2] == node_type]

    def out_of(self, node_type: str) -> list[Relation]:
        """The relations whose sources are of this type."""
        return [relation for relation in self.relations if relation[0] == node_type]

    def inputs_of(self, node_types: Collection[str]) -> list[str]:
        """The types that a layer reads in order to update `node_types`."""
        sources = [source for source, _, target in self.relations if target in node_types]
        sources += [step[0] for path in self.paths if path[-1][2] in node_types for step in path]
        return [name for name in self.node_types if name in node_types or name in sources]

    def reach(self, target: str, depth: int) -> list[list[str]]:
        """The types that can affect `target`: at the input, then after each layer."""
        levels = [[target]]
        for _ in range(depth):
            levels.insert(0, self.inputs_of(levels[0]))
        return levels
