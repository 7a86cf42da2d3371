"""Works out the types of a picture's nodes and arrows from those that it names."""

from rgsn.rewrite.errors import RuleError
from rgsn.rewrite.language.ir import Edge, Variable
from rgsn.rewrite.language.syntax import Arrow
from rgsn.rewrite.language.typegraph import TypeGraph, arrow, choices


def infer_edges(types: TypeGraph, nodes: list[Variable], arrows: list[Arrow]) -> list[Edge]:
    """Returns the edges, and fills in each variable's type, by constraint propagation."""
    possible = {node: {node.type} if node.type else set(types.nodes) for node in nodes}
    relations = [[r for r in types.edges if label in (None, r[1])] for _, label, _ in arrows]
    narrowed = True
    while narrowed:
        narrowed = False
        for place, (start, label, end) in enumerate(arrows):
            source, target = nodes[start], nodes[end]
            relations[place] = [
                relation
                for relation in relations[place]
                if relation[0] in possible[source]
                and relation[2] in possible[target]
                and (source is not target or relation[0] == relation[2])
            ]
            if not relations[place]:
                ends = (_shown(node, possible[node]) for node in (source, target))
                wanted = f" -{label or ''}-> ".join(ends)
                raise RuleError(f"No edge type fits {wanted}. {choices(map(arrow, types.edges))}")
            for node, side in (source, 0), (target, 2):
                left = {relation[side] for relation in relations[place]}
                narrowed |= left != possible[node]
                possible[node] = left
    for node, left in possible.items():
        if len(left) != 1:
            raise RuleError(
                f"Say what {node.name} is, as in {node.name}:Type. {choices(sorted(left))}"
            )
        (node.type,) = left
    for left_over in relations:
        if len(left_over) > 1:
            raise RuleError(f"Name the arrow. {choices(map(arrow, left_over))}")
    return [
        Edge(nodes[start], relation, nodes[end])
        for (start, _, end), (relation,) in zip(arrows, relations, strict=True)
    ]


def _shown(node: Variable, possible: set[str]) -> str:
    return f"{node.name}:{min(possible)}" if len(possible) == 1 else node.name
