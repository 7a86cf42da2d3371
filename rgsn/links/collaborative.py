"""Collaborative filtering from a matrix of links: RP3β, and EASE through a low-rank factor."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rgsn.links.products import KEPT, Matrix, extend_lists, normalized, product, scaled
from rgsn.tasks.ranking import Lists, Queries

BETA = 0.5  # the power of a target's popularity that RP3β divides by
MOST_RANK, FACTOR_WORK = 256, 3 * 10**8  # the latter is the rank times the number of links
LEAST_RANK, ITERATIONS = 32, 2


def similar_targets(links: Matrix) -> Matrix:
    """RP3β (Paudel et al., 2016): two steps of a walk between targets, less the popular ones."""
    popularity = np.maximum(links.sum(axis=0), 1)
    onward = scaled(normalized(links), columns=popularity**-BETA)
    return normalized(product(normalized(links.T.tocsr()), onward))


def balanced(links: Matrix, power: float) -> Matrix:
    """Each link divided by a power of both its ends' degrees, so that hubs dominate no factor."""
    rows, columns = (np.maximum(links.sum(axis=axis), 1) ** -power for axis in (1, 0))
    return scaled(links, rows, columns)


def rank_for(links: int) -> int:
    """The rank of a factor that is quick to find for so many links."""
    return int(np.clip(FACTOR_WORK // max(links, 1), LEAST_RANK, MOST_RANK))


class Factor(NamedTuple):
    """A matrix's leading right singular vectors. Those beyond its rank are zero."""

    vectors: Tensor  # (columns, rank)
    energies: Tensor  # the squared singular values, in descending order

    @staticmethod
    def of(matrix: Matrix, rank: int) -> "Factor":
        """By subspace iteration. Empty rows and columns play no part, even in its random start."""
        used = np.flatnonzero(np.bincount(matrix.indices, minlength=matrix.shape[1]))
        vectors, energies = torch.zeros(matrix.shape[1], rank), torch.zeros(rank)
        if not len(used):
            return Factor(vectors, energies)
        x, width = matrix[:, used], min(rank, len(used))
        basis = torch.randn(len(used), width, generator=torch.Generator().manual_seed(0))
        for _ in range(ITERATIONS + 1):
            basis = torch.linalg.qr(torch.from_numpy(x.T @ (x @ basis.numpy()))).Q.contiguous()
        gram = basis.T @ torch.from_numpy(x.T @ (x @ basis.numpy()))
        values, turn = (part.flip(-1).float() for part in torch.linalg.eigh(gram.double()))
        real = values > 1e-5 * values[0]
        vectors[used, :width], energies[:width] = basis @ turn * real, values * real
        return Factor(vectors, energies)

    def ridge(self, strength: float) -> Tensor:
        """How much of each component a ridge penalty keeps. `strength` is in units of the 32nd."""
        real = self.energies[self.energies > 0]
        unit = float(real[:32][-1]) if len(real) else 1.0
        return self.energies / (self.energies + strength * unit)

    def ease(self, rows: Matrix, lists: NDArray, strengths: tuple[float, ...]) -> list[NDArray]:
        """EASE's scores (Steck, 2019) of each row's listed columns, for each ridge penalty.

        They are exact for the columns that a row lacks, once the rank is the matrix's own.
        """
        kept = torch.stack([self.ridge(strength) for strength in strengths], 1)
        mixes = torch.from_numpy(rows @ self.vectors.numpy())[:, :, None] * kept
        size, parts = max(2**20 // (lists.shape[1] * len(kept)), 1), []
        for ids, mix in zip(
            torch.from_numpy(lists).clamp(min=0).split(size), mixes.split(size), strict=True
        ):
            vectors = torch.nn.functional.embedding(ids, self.vectors)
            parts.append(vectors @ mix / (1 - vectors.square_() @ kept).clamp(min=1e-3))
        return list(torch.cat(parts).permute(2, 0, 1).numpy())


class CollaborativeScorer:
    """A ranking that needs no training: EASE's scores, of the targets that RP3β shortlists."""

    width = KEPT * 8

    def __init__(self, links: Matrix) -> None:
        self.links = links.astype(np.float32).sign()
        self.similar = similar_targets(self.links)
        self.factor = Factor.of(self.links, rank_for(links.nnz))

    def lists(self, queries: Queries) -> Lists:
        """The targets that it scores for each source."""
        targets = np.full((len(queries.sources), KEPT), -1, np.int32)
        extend_lists(targets, KEPT, self.links[queries.sources], self.similar, queries.known)
        return Lists(targets, self.scores(queries.sources, targets))

    def scores(self, sources: NDArray, targets: NDArray) -> NDArray:
        """Of each source's row of `targets`."""
        return self.factor.ease(self.links[sources], targets, (2.0,))[0]
