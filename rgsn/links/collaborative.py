"""Collaborative filtering from a matrix of links: RP3β, and EASE through a low-rank factor."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import embedding

from rgsn.links import products
from rgsn.links.products import KEPT, Matrix, normalized, product, scaled, times
from rgsn.tasks.ranking import Lists, Queries

BETA = 0.5  # the power of a target's popularity that RP3β divides by
MOST_RANK, FACTOR_WORK = 256, 3 * 10**8  # the latter is the rank times the number of links
LEAST_RANK, ITERATIONS = 32, 2


def similar_targets(links: Matrix, rows: NDArray | None = None) -> Matrix:
    """RP3β (Paudel et al., 2016): two steps of a walk between targets, less the popular ones."""
    popularity = np.maximum(links.sum(axis=0), 1)
    onward = scaled(normalized(links), columns=popularity**-BETA)
    return normalized(product(normalized(links.T.tocsr()), onward, rows=rows))


def balanced(links: Matrix, power: float) -> Matrix:
    """Each link divided by a power of both its ends' degrees, so that hubs dominate no factor."""
    rows, columns = (np.maximum(links.sum(axis=axis), 1) ** -power for axis in (1, 0))
    return scaled(links, rows, columns)


def rank_for(links: int) -> int:
    """The rank of a factor that is quick to find for so many links."""
    return int(np.clip(FACTOR_WORK // max(links, 1), LEAST_RANK, MOST_RANK))


@dataclass(eq=False)
class Factor:
    """A matrix's leading right singular vectors. Those beyond its rank are zero."""

    vectors: Tensor  # (columns, rank)
    energies: Tensor  # the squared singular values, in descending order
    _diagonals: dict[tuple[float, ...], Tensor] = field(default_factory=dict)

    @staticmethod
    def of(matrix: Matrix, rank: int) -> "Factor":
        """By subspace iteration. Empty rows and columns play no part, even in its random start."""
        used = np.flatnonzero(np.bincount(matrix.indices, minlength=matrix.shape[1]))
        vectors, energies = torch.zeros(matrix.shape[1], rank), torch.zeros(rank)
        if not len(used):
            return Factor(vectors, energies)
        x = matrix[:, used]
        forth, back = x, x.T.tocsr()
        seeded = torch.Generator().manual_seed(0)
        basis = torch.randn(len(used), min(rank, len(used)), generator=seeded)
        # Dense work is done on the shorter side. The subspace is the same.
        if wide := x.shape[0] < x.shape[1]:
            basis, forth, back = times(x, basis), back, forth
        else:
            basis = times(back, times(forth, basis))
        for _ in range(ITERATIONS + 1):
            spanned = torch.linalg.qr(basis).Q.contiguous()
            basis = times(back, times(forth, spanned))
        if wide:  # `forth @ spanned` spans the columns' subspace; this makes it orthonormal
            lengths, axes = _components(spanned.double().T @ basis.double())
            unit = axes[:, lengths > 0] * lengths[lengths > 0].rsqrt()
            values, turn = _components(unit.T @ (basis.double().T @ basis.double()) @ unit)
            found = times(forth, spanned @ (unit @ turn).float())
        else:
            values, turn = _components((spanned.T @ basis).double())
            found = spanned @ turn.float()
        vectors[used, : len(values)], energies[: len(values)] = found, values.float()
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
        mixes, ids = times(rows, self.vectors), torch.from_numpy(lists).clamp(min=0)
        scores = products.dots_at(mixes[:, None] * kept.T, self.vectors, ids)
        if lists.size > len(self.vectors) // 8 and strengths not in self._diagonals:
            self._diagonals[strengths] = _diagonal(self.vectors, kept)
        if strengths in self._diagonals:
            scores /= embedding(ids, self._diagonals[strengths]).permute(2, 0, 1)
        else:  # for a few columns, it is not worth knowing all
            scores /= _diagonal(embedding(ids, self.vectors), kept).permute(2, 0, 1)
        return list(scores.numpy())


def _diagonal(vectors: Tensor, kept: Tensor) -> Tensor:
    """What EASE divides each column's scores by."""
    return (1 - vectors.square() @ kept).clamp(min=1e-3)


def _components(gram: Tensor) -> tuple[Tensor, Tensor]:
    """A symmetric matrix's eigenvalues, descending, and their vectors. Tiny ones are made 0."""
    values, vectors = (part.flip(-1) for part in torch.linalg.eigh(gram))
    real = values > 1e-5 * values[:1]
    return values * real, vectors * real


class CollaborativeScorer:
    """A ranking that needs no training: EASE's scores, of the targets that RP3β shortlists."""

    width = KEPT * 8

    def __init__(self, links: Matrix) -> None:
        self.links, self._asked = links.astype(np.float32).sign(), False

    @cached_property
    def similar(self) -> Matrix:
        """Each target's most similar ones."""
        return similar_targets(self.links)

    @cached_property
    def factor(self) -> Factor:
        """Of the links."""
        return Factor.of(self.links, rank_for(self.links.nnz))

    def lists(self, queries: Queries) -> Lists:
        """The targets that it scores for each source."""
        targets, own = (
            np.full((len(queries.sources), KEPT), -1, np.int32),
            self.links[queries.sources],
        )
        if self._asked or len(targets) > 1:
            products.extend_lists(targets, KEPT, own, self.similar, queries.known)
        else:  # which may be the only list that is wanted
            similar = similar_targets(self.links, own.indices)
            products.fill_few_lists(targets, Matrix(own.data[None]), similar, queries.known)
        self._asked = True
        return Lists(targets, self.scores(queries.sources, targets))

    def scores(self, sources: NDArray, targets: NDArray) -> NDArray:
        """Of each source's row of `targets`."""
        return self.factor.ease(self.links[sources], targets, (2.0,))[0]
