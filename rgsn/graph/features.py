"""A node type's features: a dense matrix, or sparse rows such as word counts."""

import math
from typing import NamedTuple

import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from rgsn.errors import SettingError
from rgsn.ops import Adjacency

MOST_DENSE_VALUES = 2**30


class SparseRows(NamedTuple):
    """Each row as weighted edges from its columns, so that a product with it is an `ops.spmm`."""

    entries: Adjacency
    width: int

    @staticmethod
    def of(matrix: sparse.sparray | sparse.spmatrix) -> "SparseRows":
        """From a SciPy matrix."""
        rows = sparse.csr_array(matrix)
        offsets, columns, values = map(torch.tensor, (rows.indptr, rows.indices, rows.data))
        return SparseRows(Adjacency.of_offsets(offsets, columns, values.float()), rows.shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        """(rows, columns)."""
        return len(self.entries.starts), self.width

    def dense(self) -> Tensor:
        """As a dense matrix, unless that would be too large."""
        check_dense(math.prod(self.shape))
        entries, rows = self.entries.edge_list()
        assert entries.weights is not None
        return entries.weights.new_zeros(self.shape).index_put_(
            (rows, entries.sources), entries.weights, True
        )

    def to(self, device: torch.device) -> "SparseRows":
        """A copy on `device`."""
        return SparseRows(self.entries.to(device), self.width)


Features = Tensor | SparseRows


def check_dense(values: int) -> None:
    """Refuses a dense matrix of so many values, if it would be too large."""
    if values > MOST_DENSE_VALUES:
        raise SettingError(
            "This model reads its features as one dense matrix, which would take "
            f"{values / 2**28:,.1f} GiB; the limit is {MOST_DENSE_VALUES // 2**28}. Lower "
            "`vocabulary` in graph.yaml, or choose a model that projects its features first, "
            "such as model=rgsn with model.input_width set."
        )


def dense(features: Features) -> Tensor:
    """As a dense matrix."""
    return features.dense() if isinstance(features, SparseRows) else features


def fetch(features: Features, ids: Tensor | None, device: torch.device) -> Features:
    """Gathers some rows in host memory, and sends just those to `device`."""
    return (features if ids is None else select_rows(features, ids.cpu())).to(device)


def with_rows(features: Features, ids: Tensor, rows: Features) -> Features:
    """A copy in which the distinct nodes `ids` have `rows`. Ids past the end make it longer."""
    count = max([features.shape[0], *(ids + 1).tolist()])
    order = torch.arange(count).index_put((ids,), features.shape[0] + torch.arange(len(ids)))
    if isinstance(features, Tensor):
        return torch.cat([features, dense(rows).to(features)])[order]
    both = sparse.vstack([sparse.csr_array(to_matrix(part)) for part in (features, rows)], "csr")
    return SparseRows.of(both[order.numpy()])


def select_rows(features: Features, ids: Tensor) -> Features:
    """The rows of the nodes `ids`. Those of padding, which is -1, mean nothing."""
    if isinstance(features, SparseRows):
        return SparseRows(features.entries.select(ids).edge_list()[0], features.width)
    return features.index_select(0, ids.clamp(min=0))


def to_matrix(features: Features) -> NDArray | sparse.csr_array:
    """As NumPy's or SciPy's float32 matrix."""
    if isinstance(features, Tensor):
        return features.float().numpy()
    entries, rows = features.entries.edge_list()
    assert entries.weights is not None
    places = rows.numpy(), entries.sources.numpy()
    return sparse.csr_array((entries.weights.float().numpy(), places), features.shape)


def column_means(features: Features) -> Tensor:
    """The mean row."""
    if isinstance(features, Tensor):
        return features.mean(0)
    return torch.from_numpy(to_matrix(features).mean(axis=0))
