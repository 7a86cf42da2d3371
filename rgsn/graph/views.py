"""The graph as each family of models sees it. Views are made on the CPU and learn nothing."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from rgsn.errors import SettingError
from rgsn.graph import metapaths
from rgsn.graph.attributed import AttributedGraph
from rgsn.graph.blocks import Block
from rgsn.graph.build import heterograph
from rgsn.graph.device import DeviceGraph
from rgsn.graph.features import Features, check_dense, dense
from rgsn.graph.schema import Metapath, Relation, Schema, reverse_of
from rgsn.graph.summaries import summary_matrices
from rgsn.ops import Adjacency, Instances
from rgsn.settings import Tricks

if TYPE_CHECKING:
    from dgl import DGLGraph

MOST_INSTANCES = 10**7  # that are ever listed


class Options(NamedTuple):
    """What a view depends on besides the graph."""

    target: str
    metapaths: tuple[str, ...] = ()
    hops: int = 1
    full_batch: bool = False
    tricks: Tricks = Tricks()  # for the meta-paths of rgsn-plus
    plain_means: bool = False  # whether neighbours are weighed by their edges alone


View = Callable[[AttributedGraph, Options], DeviceGraph]


def with_edge_inputs(
    graph: DeviceGraph, dataset: AttributedGraph, degrees: bool, sums: bool
) -> DeviceGraph:
    """A view of `dataset`, with what some settings need besides.

    Args:
        degrees: adds the summaries of each node's edges, unless the view has meta-path features.
        sums: gives every edge a weight, which samplers scale up for the edges that they leave out.
    """
    if degrees and not graph.paths:
        graph = replace(graph, summaries=summary_matrices(dataset, graph.schema.node_types))
    return replace(graph, whole=graph.whole.with_weights()) if sums else graph


def heterogeneous(dataset: AttributedGraph, options: Options) -> DeviceGraph:
    """Every type and relation."""
    return DeviceGraph.of(dataset)


def edgeless(dataset: AttributedGraph, options: Options) -> DeviceGraph:
    """The target type alone."""
    return _among_targets(dataset, options, {})


def homogeneous(dataset: AttributedGraph, options: Options) -> DeviceGraph:
    """The target type with one relation: its own edges or, if it has none, its meta-paths' ends."""
    matrix = _links(dataset, options)
    links = metapaths.adjacency_of(matrix)
    links = links._replace(weights=None) if (matrix.data == 1).all() else links
    return _among_targets(dataset, options, {"links": links})


def gcn_normalized(dataset: AttributedGraph, options: Options) -> DeviceGraph:
    """`homogeneous` with self-loops, weighted as D^-½ A D^-½."""
    links = _links(dataset, options)
    links = links + sparse.eye_array(links.shape[0], dtype=np.float32)
    scales = sparse.diags_array(links.sum(axis=1) ** -0.5)
    return _among_targets(
        dataset, options, {"links": metapaths.adjacency_of(scales @ links @ scales)}
    )


def metapath_counts(dataset: AttributedGraph, options: Options) -> DeviceGraph:
    """A relation for each of the target type's meta-paths, weighted by its instances."""
    whole, paths = dataset.block(), _paths_back(dataset, options)
    edges = {n: metapaths.counted(whole, path, options.plain_means) for n, path in paths.items()}
    return _among_targets(dataset, options, edges)


def metapath_pairs(dataset: AttributedGraph, options: Options) -> DeviceGraph:
    """Like `metapath_counts`, but each pair of ends is one edge, and each node has a loop."""
    matrices = _path_matrices(dataset, options)
    edges = {name: metapaths.adjacency_of(_with_loops(m)) for name, m in matrices.items()}
    return _among_targets(dataset, options, edges)


def metapath_instances(dataset: AttributedGraph, options: Options) -> DeviceGraph:
    """Meta-paths whose inner nodes count too. Only the target type keeps its features.

    For full batches an edge is an instance. Otherwise the block holds the plain relations, from
    which a sampler draws instances.
    """
    paths = metapaths.choose(dataset.schema, options.target, options.metapaths)
    relations = tuple((path[0][0], name, path[-1][2]) for name, path in paths.items())
    schema = Schema(dataset.schema.node_types, relations, tuple(paths.values()))
    whole = Block.of(dataset.graph)
    if options.full_batch:
        listed = {
            r: _all_instances(whole, r, path)
            for r, path in zip(relations, schema.paths, strict=True)
        }
        edges = {relation: pair[0] for relation, pair in listed.items()}
        whole = Block(whole.sizes, edges, instances={r: pair[1] for r, pair in listed.items()})
    return DeviceGraph(schema, whole, _target_features(dataset, options))


def sign_features(dataset: AttributedGraph, options: Options) -> DeviceGraph:
    """SIGN's input: the features, and their means over 1, 2… hops of the merged graph."""
    graph = DeviceGraph.of(dataset)
    x = _filled(dataset, options, graph, options.hops + 1)
    width = x[options.target].shape[1]
    hops = torch.zeros(dataset.counts[options.target], (options.hops + 1) * width).to(
        x[options.target]
    )
    for hop, columns in enumerate(hops.split(width, dim=1)):
        columns.copy_(x[options.target])
        x = {
            name: graph.neighbour_means(into, x, 1e-30)
            if (into := graph.schema.into(name))
            else x[name] * 0
            for name in (x if hop < options.hops else [])
        }
    return replace(edgeless(dataset, options), features={options.target: hops})


def directed(dataset: AttributedGraph, options: Options) -> DeviceGraph:
    """HGT's input: every relation and its reverse apart; features filled in, with log₁₀ degree."""
    graph = DeviceGraph.of(dataset)
    split = Block.of(directed_graph(dataset))
    schema, features = Schema(graph.schema.node_types, tuple(split.edges)), dict[str, Features]()
    for name, rows in _filled(dataset, options, graph).items():
        degrees = sum((split.edges[r].degrees for r in schema.into(name)), torch.zeros(len(rows)))
        features[name] = torch.cat([rows, degrees.clamp(min=1).log10()[:, None].to(rows)], dim=1)
    years = {} if dataset.years is None else {options.target: dataset.years}
    return DeviceGraph(schema, split._replace(years=years), features)


def directed_graph(dataset: AttributedGraph) -> "DGLGraph":
    """The published edges and a reverse of each relation, citations included."""
    edges = dataset.given_edges()
    reverses = {reverse_of(relation): ends[::-1] for relation, ends in edges.items()}
    return heterograph(dataset.counts, edges | reverses)


def _target_features(dataset: AttributedGraph, options: Options) -> dict[str, Features]:
    return {name: rows for name, rows in dataset.features.items() if name == options.target}


def _among_targets(
    dataset: AttributedGraph, options: Options, relations: dict[str, Adjacency]
) -> DeviceGraph:
    target = options.target
    edges = {(target, name, target): adjacency for name, adjacency in relations.items()}
    whole = Block({target: dataset.counts[target]}, edges)
    return DeviceGraph(Schema((target,), tuple(edges)), whole, _target_features(dataset, options))


def _paths_back(dataset: AttributedGraph, options: Options) -> dict[str, Metapath]:
    paths = metapaths.choose(dataset.schema, options.target, options.metapaths)
    return {
        name: path for name, path in paths.items() if path[0][0] == path[-1][2] == options.target
    }


def _path_matrices(dataset: AttributedGraph, options: Options) -> dict[str, sparse.csr_array]:
    whole, paths = dataset.block(), _paths_back(dataset, options)
    return {name: metapaths.matrix_of(whole, path) for name, path in paths.items()}


def _links(dataset: AttributedGraph, options: Options) -> sparse.csr_array:
    """A relation's edges keep their weights; the ends of a longer meta-path are joined once."""
    target = options.target
    own = tuple(
        f"{target}/{name}" for source, name, _ in dataset.schema.into(target) if source == target
    )
    matrices = _path_matrices(dataset, options._replace(metapaths=options.metapaths or own))
    parts = (m if name.count("/") == 1 else m.astype(bool) for name, m in matrices.items())
    links = sparse.csr_array(reduce(sparse.csr_array.maximum, parts), dtype=np.float32)
    return links - sparse.diags_array(links.diagonal())


def _with_loops(matrix: sparse.csr_array) -> sparse.csr_array:
    both = matrix + sparse.eye_array(matrix.shape[0], dtype=np.float32)
    return sparse.csr_array(both.astype(bool), dtype=np.float32)


def _all_instances(whole: Block, relation: Relation, path: Metapath) -> tuple[Adjacency, Tensor]:
    instances = Instances([whole.edges[step] for step in path], whole.sizes[relation[0]])
    if (count := int(instances.counts.sum())) > MOST_INSTANCES:
        raise SettingError(
            f"The meta-path {relation[1]} has {count:,} instances, and a full batch takes up to "
            f"{MOST_INSTANCES:,}. Use sampler.name=instances evaluation.protocol=sampled."
        )
    return instances.all_into(torch.arange(whole.sizes[relation[2]]))


def _filled(
    dataset: AttributedGraph, options: Options, graph: DeviceGraph, copies: int = 1
) -> dict[str, Tensor]:
    """Features of one width for every type: its own, its neighbours' mean, or zeros.

    The width is the target's, or else another type's. A graph without any gets its log degrees.
    """
    given = dataset.features or _degrees(graph)
    like = given.get(options.target, max(given.values(), key=lambda rows: rows.shape[1]))
    width = like.shape[1]
    check_dense(width * max(sum(dataset.counts.values()), copies * dataset.counts[options.target]))
    x = {name: dense(rows) for name, rows in given.items() if rows.shape[1] == width}
    x |= graph.spread(x)
    first = next(iter(x.values()))
    return {
        name: x[name] if name in x else first.new_zeros(n, width)
        for name, n in dataset.counts.items()
    }


def _degrees(graph: DeviceGraph) -> dict[str, Features]:
    sizes, edges = graph.whole.sizes, graph.whole.edges
    degrees = {name: torch.zeros(size, len(edges)) for name, size in sizes.items()}
    for column, relation in enumerate(edges):
        degrees[relation[2]][:, column] = edges[relation].degrees.log1p()
    return dict(degrees)
