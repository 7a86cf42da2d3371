"""A node type's features: a dense matrix, or sparse rows such as word counts."""

from typing import NamedTuple

import torch
from scipy import sparse
from torch import Tensor

from rgsn.ops import Adjacency


class SparseRows(NamedTuple):
    """Each row as weighted edges from its columns, so that a product with it is an `ops.pool`."""

    entries: Adjacency
    width: int

    @staticmethod
    def of(matrix: sparse.sparray | sparse.spmatrix) -> "SparseRows":
        rows = sparse.csr_array(matrix)
        offsets, columns, values = map(torch.tensor, (rows.indptr, rows.indices, rows.data))
        return SparseRows(Adjacency.of_offsets(offsets, columns, values.float()), rows.shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.entries.starts), self.width

    def dense(self) -> Tensor:
        entries, rows = self.entries.listed()
        assert entries.weights is not None
        return entries.weights.new_zeros(self.shape).index_put_(
            (rows, entries.sources), entries.weights, True
        )

    def to(self, device: torch.device) -> "SparseRows":
        return SparseRows(self.entries.to(device), self.width)


Features = Tensor | SparseRows


def dense(features: Features) -> Tensor:
    return features.dense() if isinstance(features, SparseRows) else features
