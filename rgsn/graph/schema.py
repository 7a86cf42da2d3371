"""A graph's node types and relations."""

from collections.abc import Collection
from dataclasses import dataclass

from dgl import DGLGraph

Relation = tuple[str, str, str]  # source type, name, target type
Metapath = tuple[Relation, ...]  # from the far end to the target
REVERSE = "rev_"  # begins the name of a relation that was added as another's reverse


@dataclass(frozen=True)
class Schema:
    node_types: tuple[str, ...]
    relations: tuple[Relation, ...]
    paths: tuple[Metapath, ...] = ()  # each relation's steps, if layers read its inner nodes too

    @staticmethod
    def of(graph: DGLGraph) -> "Schema":
        return Schema(tuple(dict.fromkeys(graph.ntypes)), tuple(graph.canonical_etypes))

    def into(self, node_type: str) -> list[Relation]:
        return [relation for relation in self.relations if relation[2] == node_type]

    def out_of(self, node_type: str) -> list[Relation]:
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
