"""Random rules, and what they do when matches are tried one at a time on Python dictionaries."""

import copy
import itertools
import math
from collections import Counter
from dataclasses import dataclass, field

from rgsn.rewrite import ConflictError, Graph, NoMatch, TypeGraph

RELATIONS = [("A", "r", "A"), ("A", "s", "B"), ("B", "t", "A"), ("A", "u", "B")]
TYPES = TypeGraph({name: {"x": int, "y": int} for name in "AB"}, RELATIONS)


@dataclass
class Plain:
    nodes: dict  # (type, id) → attributes
    edges: Counter  # (source, name, target) → how many
    made: Counter  # ids given out, by type

    @staticmethod
    def of(graph):
        nodes = {
            (t, i): {a: int(graph.get(t, a, i)) for a in "xy" if graph.has(t, a, i)}
            for t in "AB"
            for i in graph.nodes(t).tolist()
        }
        edges = Counter(
            ((r[0], s), r[1], (r[2], t))
            for r in RELATIONS
            for s, t in zip(*(end.tolist() for end in graph.edges(r)), strict=True)
        )
        return Plain(nodes, edges, Counter({t: graph.store.alive[t].length for t in "AB"}))

    def add(self, node_type, attributes):
        node = node_type, self.made[node_type]
        self.made[node_type] += 1
        self.nodes[node] = attributes
        return node


def random_graph(random):
    graph = Graph(TYPES)
    for name in "AB":
        for _ in range(random.randint(2, 4)):
            graph.add(name, 1, **{a: random.randint(0, 2) for a in "xy" if random.random() < 0.9})
    for relation in RELATIONS:
        for _ in range(random.randint(2, 7)):
            graph.link(relation, *(random.choice(graph.nodes(t).tolist()) for t in relation[::2]))
    return graph


@dataclass(eq=False)
class Level:
    kind: str
    variables: dict = field(default_factory=dict)  # name → type
    edges: list = field(default_factory=list)
    guards: list = field(default_factory=list)
    children: list = field(default_factory=list)
    effects: list = field(default_factory=list)
    reads: set = field(default_factory=set)


@dataclass
class Match:
    nodes: dict
    inner: dict  # level → matches
    outer: "Match | None"

    def around(self, level):
        return self.inner[level] if level in self.inner else self.outer.around(level)


class Writer:
    """An expression is its text together with a function of (graph, match)."""

    def __init__(self, random):
        self.random, self.names = random, (f"v{i}" for i in itertools.count())

    def level(self, kind, outer, depth=0, changes=True, beside=()):
        random, level = self.random, Level(kind)
        for _ in range(random.randint(1, 2)):
            level.variables[next(self.names)] = random.choice("AB")
        seen = outer | level.variables
        for _ in range(random.randint(0, 3 if depth else 2)):
            source, name, target = random.choice(RELATIONS)
            ends = [[v for v in seen if seen[v] == t] for t in (source, target)]
            if all(ends):
                level.edges.append((random.choice(ends[0]), name, random.choice(ends[1])))
        changes &= kind != "unless"
        for _ in range(random.choice([[1, 1, 2], [0, 1, 2], [0]][depth])):
            kind = random.choice(["forall", "forall", "forall>", "exists", "unless"])
            level.children.append(self.level(kind, seen, depth + 1, changes, _open(level)))
        level.guards = [self.guard(level, seen) for _ in range(random.choice([0, 0, 1]))]
        if changes and random.random() < 0.6:
            level.effects = [self.effect(level, seen, [*_open(level), *beside])]
        return level

    def read(self, level, seen):
        name, attribute = self.random.choice(list(seen)), self.random.choice("xy")
        level.reads.add((name, attribute))
        return f"{name}.{attribute}", lambda graph, m: graph.nodes[m.nodes[name]][attribute]

    def value(self, level, seen, over):
        if not over or self.random.random() < 0.3:
            return self.read(level, seen)
        inner, name = self.random.choice(over), self.random.choice(["sum", "max", "min", "count"])
        text, first = self.read(inner, inner.variables)
        mixed = inner in level.children
        other, second = self.value(inner, seen if mixed else inner.variables, _open(inner))
        reduce = {"sum": sum, "max": max, "min": min, "count": len}[name]

        def aggregate(graph, match):
            values = [first(graph, m) - second(graph, m) for m in match.around(inner)]
            return reduce(values) if values else 0

        return f"{name}({text} - {other})", aggregate

    def guard(self, level, seen):
        one, other = self.random.choice(list(seen)), self.random.choice(list(seen))
        if one != other and seen[one] == seen[other]:
            return f"{one} != {other}", lambda graph, m: m.nodes[one] != m.nodes[other]
        (left, first), (right, second) = (
            self.read(level, seen),
            self.value(level, seen, _open(level)),
        )
        return f"{left} >= {right}", lambda graph, m: first(graph, m) >= second(graph, m)

    def effect(self, level, seen, over):
        random = self.random
        kind, name = (
            random.choice(["set", "set", "create", "ensure", "delete"]),
            random.choice(list(seen)),
        )
        if kind == "delete":
            if level.edges and random.random() < 0.7:
                return "unlink", random.choice(level.edges)
            return kind, name
        return kind, name, seen[name], self.value(level, seen, over)


def _open(level):
    return [child for child in level.children if child.kind != "unless"]


def text_of(level, depth=1):
    pad = "    " * depth
    parts = [f"{v}:{t}" for v, t in level.variables.items()]
    picture = ", ".join(parts + [f"{s} -{name}-> {t}" for s, name, t in level.edges])
    lines = ["rule random", f"{pad}match {picture}"]
    lines = lines if depth == 1 else [f"{pad[4:]}{level.kind} {picture}"]
    lines += [text_of(child, depth + 1) for child in level.children]
    lines += [f"{pad}where {text}" for text, _ in level.guards]
    for effect in level.effects:
        match effect:
            case "set", name, _, (text, _):
                lines.append(f"{pad}set {name}.y = {text}")
            case kind, name, node_type, (text, _):
                arrow = "-r->" if node_type == "A" else "-s->"
                lines.append(f"{pad}{kind} :A(x={text}) {arrow} {name}")
            case "unlink", (source, name, target):
                lines.append(f"{pad}delete {source} -{name}-> {target}")
            case _, name:
                lines.append(f"{pad}delete {name}")
    return "\n".join(lines)


def matches(graph, level, outer):
    found = []
    options = [[node for node in graph.nodes if node[0] == t] for t in level.variables.values()]
    for chosen in itertools.product(*options):
        nodes = (outer.nodes if outer else {}) | dict(zip(level.variables, chosen, strict=True))
        times = math.prod(graph.edges[nodes[s], name, nodes[t]] for s, name, t in level.edges)
        if not times or any(a not in graph.nodes[nodes[v]] for v, a in level.reads):
            continue
        match = Match(nodes, {}, outer)
        match.inner = {child: matches(graph, child, match) for child in level.children}
        wanted = {"forall>": True, "exists": True, "unless": False}
        if all(wanted.get(c.kind, bool(ms)) == bool(ms) for c, ms in match.inner.items()):
            found += [match] * times * all(test(graph, match) for _, test in level.guards)
    return found[:1] if level.kind == "exists" else found


def apply(old, root):
    """The graph after the rule."""
    new, writes, doomed, cut, linked = copy.deepcopy(old), {}, set(), set(), set()

    def visit(level, found):
        for effect, match in itertools.product(level.effects, found):
            match effect:
                case "set", name, _, (_, value):
                    if writes.setdefault(match.nodes[name], x := value(old, match)) != x:
                        raise ConflictError
                case kind, name, node_type, (_, value):
                    anchor, x = match.nodes[name], value(old, match)
                    label = "r" if node_type == "A" else "s"
                    same = (n for n, known in new.nodes.items() if known.get("x") == x)
                    if kind == "create" or not any(new.edges[n, label, anchor] for n in same):
                        new.edges[new.add("A", {"x": x}), label, anchor] += 1
                        linked.add(anchor)
                case "unlink", (source, name, target):
                    cut.add((match.nodes[source], name, match.nodes[target]))
                case _, name:
                    doomed.add(match.nodes[name])
        for child in level.children:
            visit(child, [inner for match in found for inner in match.inner[child]])

    if not (found := matches(old, root, None)):
        raise NoMatch
    visit(root, found)
    if doomed & (writes.keys() | linked):
        raise ConflictError
    for node, y in writes.items():
        new.nodes[node]["y"] = y
    new.nodes = {node: known for node, known in new.nodes.items() if node not in doomed}
    new.edges = Counter(
        {e: n for e, n in new.edges.items() if e not in cut and not doomed & {e[0], e[2]}}
    )
    return new
