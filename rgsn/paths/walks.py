"""The meta-paths into one type, and carrying a matrix along each. No path is ever a matrix."""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice

from torch import Tensor

from rgsn.errors import SettingError
from rgsn.graph.schema import REVERSE, Metapath, Relation, Schema

MOST_PATHS = 32  # a longer length is taken only if all of its paths fit
MOST_SHORTEST = 128  # the shortest are cut to this many instead
MOST_VALUES = 2**30  # in all the results together
MOST_TRIED = 10**5


def paths_by_length(
    schema: Schema, target: str, sources: Collection[str], length: int
) -> Iterator[list[Metapath]]:
    """The paths from `sources` to `target` of 1 step, then of 2, and so on up to `length`.

    Those that go out and back by the same relations come first in each list.
    """
    level: list[Metapath] = [()]
    for _ in range(length):
        longer = ((r, *p) for p in level for r in schema.into(p[0][0] if p else target))
        level = list(islice(longer, MOST_TRIED))
        yield sorted((path for path in level if path[0][0] in sources), key=_is_lopsided)


def paths_into(
    schema: Schema, target: str, sources: Collection[str], length: int, values_each: int
) -> list[Metapath]:
    """The shortest paths from `sources` to `target`: as many whole lengths as the limits allow."""
    most, chosen = max(MOST_VALUES // max(values_each, 1), 1), list[Metapath]()
    for found in paths_by_length(schema, target, sources, length):
        if chosen and len(chosen) + len(found) > min(MOST_PATHS, most):
            break
        chosen += found[: min(MOST_SHORTEST, most)]
    return chosen


def _is_lopsided(path: Metapath) -> bool:
    names = [name.removeprefix(REVERSE) for _, name, _ in path]
    return names != names[::-1]


def name_of(path: Metapath, schema: Schema) -> str:
    """As `model.metapaths` spells it: by types, or by a relation where two join the same types."""
    return "/".join([path[0][0], *(_step_name(relation, schema) for relation in path)])


def _step_name(relation: Relation, schema: Schema) -> str:
    twins = [r for r in schema.out_of(relation[0]) if r[2] == relation[2]]
    return relation[2] if len(twins) == 1 else relation[1]


def named_paths(
    schema: Schema, names: Sequence[str], sources: Collection[str], target: str, length: int
) -> list[Metapath]:
    """The paths that `name_of` gives these names, less those of over `length` steps."""
    paths = []
    for name in names:
        start, *words = name.split("/")
        ways: list[Metapath] = [()]
        for word in words:
            leaving = (
                (way, r) for way in ways for r in schema.out_of(way[-1][2] if way else start)
            )
            ways = [(*way, r) for way, r in leaving if word in (_step_name(r, schema), r[1])]
        ways = [way for way in ways if way and way[-1][2] == target and start in sources]
        if not ways:
            raise SettingError(
                f"{name} is not a meta-path from {' or '.join(sources)} to {target}, "
                "such as movie/actor/movie."
            )
        paths.append(min(ways, key=lambda way: name_of(way, schema) != name))
    return [path for path in paths if len(path) <= length]


def carry(
    paths: Sequence[Metapath],
    start: Callable[[str], Tensor],
    step: Callable[[Tensor, Relation], Tensor],
) -> Iterator[tuple[int, Tensor]]:
    """Takes each path's `start` matrix through its steps. Yields the path's index and result.

    Paths that begin alike share those steps.
    """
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
