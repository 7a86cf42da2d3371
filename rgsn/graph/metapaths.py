"""Meta-paths: reading their names, and counting their instances by sparse products."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse

from rgsn.errors import SettingError
from rgsn.graph.blocks import Block
from rgsn.graph.schema import Metapath, Schema
from rgsn.ops import Adjacency

MOST_PAIRS = 2 * 10**8  # that a product may join
# A relation is also kept as a matrix when this share of its pairs are edges, up to this size.
DENSE_SHARE, MOST_CELLS = 1 / 12, 2**26
LEAST_SAVING = 8  # times as many pairs as its halves have edges, for a meta-path to be halved


def parse(schema: Schema, text: str) -> Metapath:
    """Reads `movie/actor/movie`. Where two relations join the same types, name the relation."""
    here, *words = text.split("/")
    if here not in schema.node_types or not words:
        raise SettingError(
            f"The meta-path {text} must start with one of {', '.join(schema.node_types)} "
            "and go on, as in movie/actor/movie."
        )
    steps = []
    for word in words:
        leaving = schema.out_of(here)
        found = [r for r in leaving if r[1] == word] or [r for r in leaving if r[2] == word]
        if len(found) != 1:
            choices = ", ".join(f"{name} (to {target})" for _, name, target in found or leaving)
            problem = "is ambiguous" if found else "cannot be reached"
            raise SettingError(
                f"In the meta-path {text}, {word} {problem} from {here}. "
                f"Its relations are: {choices or 'none'}."
            )
        steps.append(found[0])
        here = found[0][2]
    return tuple(steps)


def choose(schema: Schema, target: str, texts: Sequence[str]) -> dict[str, Metapath]:
    """The named meta-paths; by default the shortest way out to each neighbouring type and back."""
    paths = {text: parse(schema, text) for text in texts}
    for first in [] if texts else schema.out_of(target):
        ways = [(first, back) for back in schema.out_of(first[2]) if back[2] == target]
        for path in [(first,)] if first[2] == target else ways:
            paths["/".join([target, *(step[1] for step in path)])] = path
    if not any(path[0][0] == path[-1][2] == target for path in paths.values()):
        raise SettingError(f"This model needs a meta-path from {target} back to {target}.")
    return paths


def matrix_of(block: Block, path: Metapath) -> sparse.csr_array:
    """(targets, far ends): the instances that join each pair, each as its weights' product."""
    if len(path) == 1:
        (source, _, target), edges = path[0], block.edges[path[0]].compact()
        # SciPy would widen the sources to the offsets' type. It may sort them, so they are copied.
        kind = np.int32 if len(edges.sources) < 2**31 else np.int64
        offsets = np.append(edges.starts.numpy(), len(edges.sources)).astype(kind)
        weights = torch.ones(len(edges.sources)) if edges.weights is None else edges.weights.clone()
        parts = weights.float().numpy(), edges.sources.numpy().astype(kind), offsets
        return sparse.csr_array(parts, shape=(block.sizes[target], block.sizes[source]))
    # Halves first: a product along the path would pass through a far denser matrix.
    far, near = matrix_of(block, path[: len(path) // 2]), matrix_of(block, path[len(path) // 2 :])
    reach = near.astype(bool) @ np.diff(far.indptr).astype(np.int64)
    pairs = np.minimum(reach, far.shape[1]).sum()
    if pairs > MOST_PAIRS:
        raise SettingError(
            f"The meta-path through {', '.join(step[1] for step in path)} may join {pairs:,} pairs "
            f"of nodes; the limit is {MOST_PAIRS:,}. Set model.metapaths to ones without a hub."
        )
    return near @ far


def counted(block: Block, path: Metapath, halved: bool) -> Adjacency:
    """The meta-path's `matrix_of` as edges; if `halved`, with any `halves` that are far sparser."""
    edges = adjacency_of(matrix_of(block, path))
    if not (halved and (middle := len(path) // 2)):
        return edges
    far, near = (matrix_of(block, half).astype(float) for half in (path[:middle], path[middle:]))
    if (far.nnz + near.nnz) * LEAST_SAVING > len(edges.sources):
        return edges
    totals = near @ far.sum(axis=1)
    near.data /= np.where(totals > 0, totals, 1).repeat(np.diff(near.indptr))
    first, second = (
        Adjacency.of_offsets(*map(torch.from_numpy, (m.indptr, m.indices, m.data)))
        for m in (far, near)
    )
    return edges._replace(halves=(first, second))


def adjacency_of(matrix: sparse.csr_array) -> Adjacency:
    """The weighted edges of a (targets, sources) matrix."""
    matrix.sum_duplicates()  # also sorts each row
    cells = matrix.shape[0] * matrix.shape[1]
    edges = Adjacency.of_offsets(
        torch.from_numpy(matrix.indptr),
        torch.from_numpy(np.append(matrix.indices, np.int32(-1))),  # as in `Block.of`
        torch.from_numpy(np.append(matrix.data, np.float32(0))).float(),
    )
    if cells <= MOST_CELLS and matrix.nnz >= DENSE_SHARE * cells:
        return edges._replace(matrix=torch.from_numpy(matrix.toarray()).float())
    return edges
