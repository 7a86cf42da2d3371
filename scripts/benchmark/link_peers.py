"""Other systems that rank links. Each learns from a task's training links, and returns a ranker."""

from collections.abc import Callable
from itertools import islice

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse

from rgsn.links.products import times
from rgsn.tasks.links import LinkRanking
from rgsn.tasks.ranking import Lists, Queries

Ranker = Callable[[Queries, int], Lists]  # each source's best targets that are not known
PENALTY = 200  # EASE's: the best on the validation links of movielens-directors
LIGHTGCN_TENS = 4  # of epochs


def als(task: LinkRanking) -> Ranker:
    """implicit's ALS with its defaults, but for 64 factors and a confidence of 10."""
    return als_on(task.matrix(task.splits["train"]))


def als_on(links: sparse.csr_array) -> Ranker:
    """`als`, from a matrix of links."""
    from implicit.als import AlternatingLeastSquares
    from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

    pools = ThreadpoolController()
    with pools.limit(limits=1, user_api="blas"):  # as the library asks: it has threads of its own
        model = AlternatingLeastSquares(64, alpha=10, random_state=0)
        model.fit(sparse.csr_matrix(links, dtype=np.float32), show_progress=False)

    def rank(queries: Queries, count: int) -> Lists:
        known = sparse.csr_matrix(queries.known, dtype=np.float32)  # the only form that it takes
        with pools.limit(limits=1, user_api="blas"):
            return Lists(*model.recommend(queries.sources, known, count))

    return rank


def ease(task: LinkRanking) -> Ranker:
    """Exact EASE (Steck, 2019), which inverts a matrix as wide as the shorter side of the links."""
    links = task.matrix(task.splits["train"]).astype(np.float32)
    wide = links.shape[0] < links.shape[1]
    gram = torch.from_numpy((links @ links.T if wide else links.T @ links).toarray())
    factor = torch.linalg.cholesky(gram + PENALTY * torch.eye(len(gram)))
    if wide:  # by Woodbury's identity
        x = torch.from_numpy(links.toarray())
        solved = torch.cholesky_solve(x, factor)
        weights = solved / (1 - (x * solved).sum(0))
        return _by_scores(lambda sources: gram[sources] @ weights)
    inverse = torch.cholesky_inverse(factor).contiguous()
    weights = inverse / -inverse.diagonal()  # its diagonal scores only known targets
    return _by_scores(lambda sources: times(links[sources], weights))


def lightgcn(task: LinkRanking) -> Ranker:
    """PyG's LightGCN as `make links` trains it, but for fewer epochs."""
    from experiments import links

    _, scores = next(islice(links.lightgcn(task), LIGHTGCN_TENS - 1, None))
    return _by_scores(lambda sources: torch.from_numpy(scores[sources]))


def _by_scores(scores_of: Callable[[NDArray], torch.Tensor]) -> Ranker:
    def rank(queries: Queries, count: int) -> Lists:
        scores = scores_of(queries.sources)
        scores.numpy()[queries.known.nonzero()] = -np.inf
        values, targets = scores.topk(count)
        return Lists(targets.numpy(), values.numpy())

    return rank
