"""One type's features as a narrow dense matrix: balanced, and cut to their main directions."""

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from rgsn import ops
from rgsn.graph.features import Features, SparseRows, to_matrix

# Columns of zeros and positive values are weighted like words, if at most this share is non-zero.
FILLED = 1 / 4
ITERATIONS = 3


class Condenser(NamedTuple):
    """Called on a type's features, it gives them as a narrow dense matrix.

    It is fitted without labels, and is continuous in the features, so any machine fits the same.
    """

    wordlike: Tensor  # each column's idf, or 0
    common: Tensor  # each other column's scale, or 0
    basis: Tensor | None  # (features, width), if they are wider than that

    @staticmethod
    def fit(features: Features, width: int) -> "Condenser":
        """For these features, so that they come out at most `width` wide."""
        x, count = to_matrix(features), features.shape[0]
        filled = np.asarray((x != 0).sum(axis=0))
        wordlike = (filled < count) & (np.asarray((x < 0).sum(axis=0)) == 0)
        wordlike &= filled[wordlike].sum() <= FILLED * count * wordlike.sum()
        idf = np.where(wordlike, np.log((1 + count) / (1 + filled)) + 1, 0)
        energy = np.asarray((x * x).sum(axis=0))[~wordlike].sum() / max(count, 1)
        scales = ~wordlike / np.sqrt(energy or 1)
        fitted = Condenser(torch.tensor(idf).float(), torch.tensor(scales).float(), None)
        if x.shape[1] <= width:
            return fitted
        return fitted._replace(basis=_main_directions(fitted._balanced(x), width))

    @staticmethod
    def standardising(x: Tensor, width: int) -> "Condenser":
        """Gives each column one deviation. Beyond `width`, the last columns are dropped."""
        scales = (1 / x.std(0, correction=0)).masked_fill(x.amin(0) == x.amax(0), 0)
        return Condenser(torch.zeros_like(scales), scales, torch.eye(len(scales))[:, :width])

    def __call__(self, features: Features) -> Tensor:
        x = self._balanced(to_matrix(features))
        if self.basis is not None:
            return _product(x, self.basis)
        return torch.from_numpy(x if isinstance(x, np.ndarray) else x.toarray())

    def _balanced(self, x: np.ndarray | sparse.csr_array) -> np.ndarray | sparse.csr_array:
        """A row's word-like columns get length 1 together, as do its others on average."""
        if not self.wordlike.any():
            return x * self.common.numpy()
        words = x * self.wordlike.numpy()
        lengths = np.sqrt(np.asarray((words * words).sum(axis=1))).clip(min=1e-12)
        return words * (1 / lengths[:, None]) + x * self.common.numpy()


def _product(x: np.ndarray | sparse.sparray, basis: Tensor) -> Tensor:
    if sparse.issparse(x):
        return ops.spmm(basis, [SparseRows.of(x).entries], mean=False)[0]
    return torch.from_numpy(x) @ basis


def _main_directions(x: np.ndarray | sparse.csr_array, width: int) -> Tensor:
    """By subspace iteration. The stronger a direction, the more it is stretched."""
    basis = torch.randn(x.shape[1], width, generator=torch.Generator().manual_seed(0))
    for _ in range(ITERATIONS):
        turned = _product(x.T, _product(x, basis))
        # A trace of the old basis keeps the new one defined where `x` has a lower rank.
        turned += basis * (1e-4 * turned.norm() / basis.norm() + 1e-12)
        basis, triangle = torch.linalg.qr(turned)
        basis = basis * triangle.diagonal().sign()
    projected = _product(x, basis)
    strengths, directions = torch.linalg.eigh((projected.T @ projected).double())
    stretch = (strengths.clamp(min=0) / strengths.mean().clamp(min=1e-30)) ** 0.25
    return basis @ (directions * stretch @ directions.T).float()
