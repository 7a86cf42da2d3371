"""The meta-paths into one type, and carrying a matrix along each. No path is ever a matrix."""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice

from torch import Tensor

from rgsn.graph.schema import REVERSE, Metapath, Relation, Schema

MOST_PATHS = 32  # a longer length is taken only if all of its paths fit
MOST_SHORTEST = 128  # the shortest are cut to this many instead
MOST_VALUES = 2**30  # in all the results together
MOST_TRIED = 10**5


def paths_into(
    schema: Schema, target: str, sources: Collection[str], length: int, values_each: int
) -> list[Metapath]:
    """From `sources` to `target`, of 1 to `length` steps, the shortest first."""
    room, chosen = max(MOST_VALUES // max(values_each, 1), 1), list[Metapath]()
    level: list[Metapath] = [()]
    for _ in range(length):
        longer = ((r, *p) for p in level for r in schema.into(p[0][0] if p else target))
        level = list(islice(longer, MOST_TRIED))
        found = [path for path in level if path[0][0] in sources]
        if chosen and len(chosen) + len(found) > min(MOST_PATHS, room):
            break
        chosen += sorted(found, key=_is_lopsided)[: min(MOST_SHORTEST, room)]
    return chosen


def _is_lopsided(path: Metapath) -> bool:
    names = [name.removeprefix(REVERSE) for _, name, _ in path]
    return names != names[::-1]


def name_of(path: Metapath, schema: Schema) -> str:
    """As `model.metapaths` spells it: by types, or by a relation where two join the same types."""
    ends = [relation[::2] for relation in schema.relations]
    steps = (r[2] if ends.count(r[::2]) == 1 else r[1] for r in path)
    return "/".join([path[0][0], *steps])


def carry(
    paths: Sequence[Metapath],
    start: Callable[[str], Tensor],
    step: Callable[[Tensor, Relation], Tensor],
) -> Iterator[tuple[int, Tensor]]:
    """Each path's index and result. Paths that begin alike share those steps."""
    done: Metapath = ()
    results: list[Tensor] = []
    for index in sorted(range(len(paths)), key=paths.__getitem__):
        path = paths[index]
        while done != path[: len(done)]:
            done = done[:-1]
            results.pop()
        for relation in path[len(done) :]:
            results.append(step(results[-1] if results else start(relation[0]), relation))
        done = path
        yield index, results[-1]
