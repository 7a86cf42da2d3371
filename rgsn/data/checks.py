"""Checks that a task is worth learning, for graphs from any source.

Labels are an int array of classes, or a matrix of 0s and 1s for several labels, with -1 where
unknown; or an array of floats to predict, with NaN.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse

from rgsn.errors import DataError
from rgsn.graph import AttributedGraph, Features, Relation, SparseRows
from rgsn.graph.edges import EdgeTable

ODDS = 1000  # against a match by chance, from which it counts as a copy
LEAST_SHARE = 0.1  # of the labelled nodes that a partial copy must cover
SLIPS = 0.01  # the share of a class that a copy may get wrong, as real tables do
RESCALED = 0.9999  # the rank correlation from which a column counts as a copy of a number
SAMPLE = 256  # nodes on which most feature columns are ruled out
EDGE_SAMPLE = 100_000
FEWEST_MEASUREMENTS = 20


class Input(NamedTuple):
    """Something that a model is given, as pairs of a node and one of its values or neighbours."""

    name: str  # of the relation or, for a feature, of the node type
    description: str
    nodes: NDArray
    values: NDArray  # ints numbered from 0; or floats, which are compared by their order


# From a node type and its nodes' classes, its columns as they were before encoding.
Columns = Callable[[str, NDArray], Iterable[Input]]


def check_classes(labels: NDArray, place: str) -> None:
    """Refuses labels that are all alike, or nearly all different. `place` names them."""
    known = labels[has_label(labels)]
    if (known == known[:1]).all():
        why = "every labelled node has the same label" if len(known) else "no node has a label"
        raise DataError(f"{place}: {why}, so there is nothing to tell apart.")
    alone = (np.bincount(known) == 1).sum() if known.ndim == 1 and not _is_float(known) else 0
    if len(known) >= FEWEST_MEASUREMENTS and alone > len(known) / 2:
        raise DataError(
            f"{place}: {alone:,} of {len(known):,} labels occur only once, so they look like "
            "measurements or ids, and not like classes."
        )


def find_leak(
    graph: AttributedGraph,
    target: str,
    labels: NDArray,
    columns: Columns = lambda *_: (),
    allowed: Collection[str] = (),
) -> Input | None:
    """An input that is the label under another name, or None.

    That is a column whose values, or a relation whose neighbours, match the classes one to one.
    For a number to predict, it is also a column that puts the nodes in the same order.
    An input that merely predicts well is no copy: four stores for each class, or a threshold on a
    number. Rows that each belong to one labelled node, such as its orders, are searched too,
    and so are the columns of edges.

    Args:
        graph: the features and edges to search.
        target: the node type that has the labels.
        labels: one for each of its nodes.
        columns: further inputs of each type, which are searched first.
        allowed: the relations, and the types whose features, are known to be honest.
    """
    edges = {r: (s.numpy(), t.numpy()) for r, (s, t) in graph.given_edges().items()}
    # Each type's labels, those as classes, and the relation through which it has them.
    owners: list[tuple[str, NDArray, NDArray, Relation | None]]
    owners = [(target, labels, _as_classes(labels), None)]
    for node, known, classes, through in owners:  # grows while it is walked
        links = [
            (relation, side, ends[side], ends[1 - side])
            for relation, ends in edges.items()
            for side in (0, 1)
            if relation[2 * side] == node and relation[1] not in allowed and relation != through
        ]
        inputs = chain(
            columns(node, classes),
            _features(node, graph.features.get(node), classes),
            _rescaled_features(node, graph.features.get(node), known),
            (_neighbours(r, n, m, len(known)) for r, _, n, m in links),
        )
        truth = _Truth(classes)
        for given in inputs if has_label(known).any() else ():
            floats = _is_float(given.values)
            copied = _is_rescaled(given, known) if floats else truth.is_copied_by(given)
            if copied and given.name not in allowed:
                return given
        for relation, side, nodes, rows in links:
            table, other = graph.edge_tables.get(relation), relation[2 - 2 * side]
            if table and _has_copy(table, side, known, classes):
                return Input(relation[1], f"a column of the {relation[1]} edges", nodes, rows)
            if all(other != o[0] for o in owners) and np.bincount(rows, minlength=1).max() == 1:
                owner = np.full(graph.counts[other], -1)
                owner[rows] = nodes
                owners.append((other, _inherit(known, owner), _inherit(classes, owner), relation))
    return None


def _inherit(labels: NDArray, owners: NDArray) -> NDArray:
    """The label of each row's owner. A row whose owner is -1 gets none."""
    inherited = labels[owners]
    inherited[owners < 0] = np.nan if _is_float(labels) else -1
    return inherited


def _has_copy(table: EdgeTable, side: int, labels: NDArray, classes: NDArray) -> bool:
    """Whether the weight or a feature of a sample of edges is the label of their one end."""
    if not (parts := [x for x in (table.weights, table.features) if x is not None]):
        return False
    nodes = (table.sources, table.targets)[side].numpy()
    rows = np.flatnonzero(has_label(labels)[nodes])
    rows = rows[:: len(rows) // EDGE_SAMPLE + 1]
    enough = np.clip(LEAST_SHARE * has_label(labels).sum(), FEWEST_MEASUREMENTS, SAMPLE)
    if len(np.unique(nodes := nodes[rows])) < enough:
        return False
    x, labels, classes = torch.column_stack([x[rows] for x in parts]), labels[nodes], classes[nodes]
    return any(map(_Truth(classes).is_copied_by, _features("", x, classes))) or any(
        _is_rescaled(given, labels) for given in _rescaled_features("", x, labels)
    )


def has_label(labels: NDArray) -> NDArray:
    """Which nodes have a label."""
    if _is_float(labels):
        return ~np.isnan(labels)
    return (labels if labels.ndim == 1 else labels[:, 0]) >= 0


def _as_classes(labels: NDArray) -> NDArray:
    """Numbers that mostly repeat, such as stars, as classes. Other numbers are in no class."""
    if not _is_float(labels):
        return labels
    _, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    known = has_label(labels)
    return np.where(known & ((counts == 1).sum() <= known.sum() / 2), codes, -1)


def _is_float(values: NDArray) -> bool:
    return values.dtype.kind == "f"


def _is_rescaled(given: Input, labels: NDArray) -> bool:
    """Whether a column is the number to predict in other units, or its logarithm or the like."""
    pairs = np.column_stack([labels[given.nodes], given.values])
    pairs = pairs[~np.isnan(pairs).any(axis=1)]
    if len(pairs) < max(FEWEST_MEASUREMENTS, LEAST_SHARE * has_label(labels).sum()):
        return False
    first = _rank_correlations(pairs[:SAMPLE, 0], pairs[:SAMPLE, 1:])[0]
    return bool(not first < 0.9 and _rank_correlations(pairs[:, 0], pairs[:, 1:])[0] >= RESCALED)


def _rank_correlations(values: NDArray, columns: NDArray) -> NDArray:
    """The size of Spearman's correlation of `values` with each column; NaN for a constant one."""
    from scipy.stats import rankdata  # slow to import

    ranks = rankdata(np.column_stack([values, columns]), axis=0) - (len(values) + 1) / 2
    lengths = np.linalg.norm(ranks, axis=0)
    with np.errstate(invalid="ignore"):
        return abs(ranks[:, 0] @ ranks[:, 1:]) / (lengths[0] * lengths[1:])


def _rescaled_features(node: str, features: Features | None, labels: NDArray) -> Iterator[Input]:
    """The dense features that follow a number to predict on a sample of the nodes."""
    if _is_float(labels) and features is not None and not isinstance(features, SparseRows):
        sample, matrix = _sample(labels), features.numpy()
        for at in np.flatnonzero(_rank_correlations(labels[sample], matrix[sample]) >= 0.9):
            yield Input(node, f"the features of {node}", np.arange(len(labels)), matrix[:, at])


def _sample(labels: NDArray) -> NDArray:
    return np.random.default_rng(0).permutation(np.flatnonzero(has_label(labels)))[:SAMPLE]


class _Truth:
    """Each class's members, to compare with the nodes that have each value of an input."""

    def __init__(self, labels: NDArray) -> None:
        self.known, self.several = has_label(labels), labels.ndim == 2
        self.count = int(self.known.sum())
        nodes = np.flatnonzero(self.known)
        nodes, classes = np.nonzero(labels == 1) if self.several else (nodes, labels[nodes])
        shape = classes.max(initial=0) + 1, len(labels)
        self.members = sparse.csr_array((np.ones(len(nodes), np.int32), (classes, nodes)), shape)
        self.sizes = np.diff(self.members.indptr)

    def is_copied_by(self, given: Input) -> bool:
        """Whether a value marks each class, among all nodes or those that have a value."""
        covered = np.zeros(len(self.known), bool)
        covered[given.nodes] = True
        covered &= self.known
        if (count := int(covered.sum())) == 0:
            return False
        sizes, frequencies = self.members @ covered.astype(int), np.bincount(given.values)
        # A class of one node matches any value of its own. Rare values cannot mark large classes.
        least = np.sort(sizes[sizes > 1]) * (1 - SLIPS)
        if not len(least) or frequencies.max() < (least if self.several else least[-2:])[0]:
            return False
        kept = covered[given.nodes] & (frequencies >= least[0])[given.values]
        marked = self._marked(given.nodes[kept], given.values[kept], sizes, count)
        rivals = int(np.count_nonzero(frequencies))
        whole = marked & (sizes >= (1 - SLIPS) * self.sizes)
        # One of several labels is a leak by itself. The last class follows from the others.
        others = np.sort(self.sizes[~whole & (self.sizes > 1)])[:-1].sum()
        enough = self.several or others <= SLIPS * self.count
        if enough and _is_no_chance(self.count, sizes[whole], rivals):
            return True
        partial = sizes[~marked & (sizes > 1)].sum() <= SLIPS * count
        partial &= count >= LEAST_SHARE * self.count
        return bool(partial and _is_no_chance(count, sizes[marked], rivals))

    def _marked(self, nodes: NDArray, values: NDArray, sizes: NDArray, count: int) -> NDArray:
        """The classes whose members, `sizes` of `count` nodes, are the holders of some value."""
        shape = len(self.known), values.max(initial=0) + 1
        holders = sparse.csr_array((np.ones(len(nodes), bool), (nodes, values)), shape)
        shared = (self.members @ holders).tocoo()
        size, held = sizes[shared.row], np.bincount(holders.indices)[shared.col]
        alike = size + held - 2 * shared.data <= SLIPS * np.minimum(size, count - size)
        return np.isin(np.arange(len(sizes)), shared.row[alike])


def _is_no_chance(count: int, sizes: NDArray, rivals: int) -> bool:
    """Whether `rivals` random sets of `count` nodes would hardly hit a class of these sizes."""
    gammaln = np.vectorize(math.lgamma, [float])  # scipy.special is slow to import
    log_sets = gammaln(count + 1) - gammaln(sizes + 1) - gammaln(count - sizes + 1)
    return bool(log_sets.max(initial=0) >= np.log(ODDS * rivals))


def _neighbours(relation: Relation, nodes: NDArray, neighbours: NDArray, count: int) -> Input:
    if relation[0] == relation[2]:  # with itself, a node that is joined to all its class marks it
        linked = np.flatnonzero(np.bincount(neighbours, minlength=count))
        nodes, neighbours = np.r_[nodes, linked], np.r_[neighbours, linked]
    return Input(relation[1], f"the relation {relation[1]}", nodes, neighbours)


def _features(node: str, features: Features | None, labels: NDArray) -> Iterator[Input]:
    """Which features are not zero; and the values of those that may depend on the class alone."""
    description, sample = f"the features of {node}", _sample(labels)
    if features is None or not len(sample):
        return
    if isinstance(features, SparseRows):
        entries, rows = features.entries.edge_list()
        assert entries.weights is not None
        triples = entries.weights.numpy(), (rows.numpy(), entries.sources.numpy())
        matrix = sparse.csr_array(triples, features.shape)
        yield Input(node, description, *matrix.nonzero())
        candidates = np.flatnonzero(np.bincount(matrix[sample].indices) > 1)
        seen = matrix[sample][:, candidates].toarray()
    else:
        matrix, candidates = features.numpy(), np.arange(features.shape[1])
        seen = matrix[sample]
    classes = labels[sample].reshape(len(sample), -1)
    _, first, group = np.unique(classes, axis=0, return_index=True, return_inverse=True)
    typical = seen[first[group.ravel()]]  # the row of the first node of the same class
    varied = (seen != seen[:1]).any(axis=0)
    if isinstance(matrix, np.ndarray):
        steady = varied & ((seen == 0) == (typical == 0)).all(axis=0) & (seen == 0).any(axis=0)
        yield Input(node, description, *matrix[:, steady].nonzero())
    steady = candidates[varied & (seen == typical).all(axis=0)]
    if len(steady) and len(first) < len(sample):
        values = (
            matrix[:, steady] if isinstance(matrix, np.ndarray) else matrix[:, steady].toarray()
        )
        codes = np.unique(values + 1j * np.arange(len(steady)), return_inverse=True)[1]
        yield Input(node, description, np.arange(len(labels)).repeat(len(steady)), codes.ravel())
