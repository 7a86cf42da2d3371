"""Seeded, stratified splits for users who bring none, or only part of one."""

import numpy as np
from numpy.typing import NDArray

from rgsn.errors import DataError


def complete_splits(
    given: dict[str, NDArray],
    labels: NDArray,
    shares: tuple[float, float] = (0.2, 0.2),
    seed: int = 0,
) -> dict[str, NDArray]:
    """Draws the validation and the test split from the training nodes, where they are empty.

    Args:
        given: the node numbers of "train", "valid" and "test".
        labels: of all nodes. Each class gives its share, and keeps a node for training. Floats
            are values, whose whole range gives its share.
        shares: of the training nodes, for validation and for the test.
        seed: of the draw.
    """
    wanted = {n: s for n, s in zip(("valid", "test"), shares, strict=True) if not len(given[n])}
    if not wanted:
        return given
    nodes = np.random.default_rng(seed).permutation(given["train"])
    strata = labels[nodes]
    if strata.ndim == 2:  # by each node's rarest label
        rarest_first = np.argsort((strata == 1).sum(axis=0), kind="stable")
        strata = (strata == 1)[:, rarest_first].argmax(axis=1)
    order = np.argsort(strata, kind="stable")
    nodes, strata = nodes[order], strata[order]
    # Steps of the golden ratio fill the unit interval evenly over any run of nodes.
    places = np.arange(len(nodes)) * (5**0.5 - 1) / 2 % 1
    if labels.dtype.kind != "f":
        places[np.diff(strata, prepend=-1) != 0] = 1  # every class is trained on
    ranked, splits = nodes[np.argsort(places, kind="stable")], dict(given)
    for name, share in wanted.items():
        count = max(round(share * len(nodes)), 1)
        splits[name], ranked = np.sort(ranked[:count]), ranked[count:]
    if not len(ranked):
        raise DataError(f"{len(nodes)} labelled nodes are too few to train, validate and test on.")
    return splits | {"train": np.sort(ranked)}
